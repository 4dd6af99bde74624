use std::collections::HashMap;

use super::TestReport;
use crate::Ran;

impl TestReport {
    pub(super) fn cargo(&mut self, ran: &Ran) {
        let (output, so_far) = (&ran.stdout, self.failures.len());
        let (mut position, mut suite, sections) = (0, String::new(), sections(output));
        // Cargo names each program on one stream, and the program counts its tests on the other.
        let mut programs = ran.stderr.lines().filter_map(program);
        for line in output.split_inclusive('\n') {
            position += line.len();
            if matches!(
                Vec::from_iter(line.split_whitespace())[..],
                ["running", _, "test" | "tests"]
            ) {
                suite = programs.next().unwrap_or(suite);
            }
            let result = line
                .trim_end()
                .strip_prefix("test ")
                .and_then(|it| it.rsplit_once(" ... "));
            let Some((name, result)) = result else {
                continue;
            };
            let name = name.trim_end_matches(" - should panic");
            match result {
                "ok" => self.pass(&suite, name),
                "FAILED" => {
                    let starts = sections.get(name).map_or(&[][..], Vec::as_slice);
                    let start = starts.get(starts.partition_point(|it| *it < position));
                    let printed = start.map(|it| section(&output[*it..])).unwrap_or_default();
                    let reason = printed
                        .find("panicked at")
                        .map_or(&*printed, |start| &printed[start..]);
                    self.fail(Some(&suite), name, reason, &printed);
                }
                _ => self.skipped += u64::from(result.starts_with("ignored")),
            }
        }
        // Tests that no longer compile are the code's doing, not a broken runner.
        if self.failures.len() == so_far && ran.stderr.contains("error: could not compile") {
            let errors = ran.stderr.split("\n\n").filter_map(|it| {
                let start = if it.starts_with("error") {
                    0
                } else {
                    it.find("\nerror")? + 1
                };
                Some(&it[start..])
            });
            let errors = Vec::from_iter(errors).join("\n");
            self.fail(
                None,
                "the build",
                errors.lines().next().unwrap_or_default(),
                &errors,
            );
        }
    }
}

/// `demo src/lib.rs` for `Running unittests src/lib.rs (target/debug/deps/demo-1a2b)`.
fn program(line: &str) -> Option<String> {
    if let Some(name) = line.trim().strip_prefix("Doc-tests ") {
        return Some(format!("{name} docs"));
    }
    let (source, binary) = line.trim().strip_prefix("Running ")?.rsplit_once(" (")?;
    let name = binary.rsplit(['/', '\\']).next()?.rsplit_once('-')?.0;
    Some(
        source
            .strip_prefix("unittests ")
            .map_or(source.into(), |source| format!("{name} {source}")),
    )
}

/// Where the text after each `---- name stdout ----` starts. Several programs may have a test of
/// one name.
fn sections(output: &str) -> HashMap<&str, Vec<usize>> {
    let (mut found, mut end) = (HashMap::<_, Vec<_>>::new(), 0);
    for line in output.split_inclusive('\n') {
        end += line.len();
        if let Some(name) = line
            .trim_end()
            .strip_prefix("---- ")
            .and_then(|it| it.strip_suffix(" stdout ----"))
        {
            found.entry(name).or_default().push(end);
        }
    }
    found
}

fn section(printed: &str) -> String {
    let is_end = |line: &str| {
        ["---- ", "failures:", "note: run", "stack backtrace"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    Vec::from_iter(printed.lines().take_while(|it| !is_end(it))).join("\n")
}
