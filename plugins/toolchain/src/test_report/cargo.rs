//! Parses the output of `cargo test`.

use std::collections::HashMap;

use crate::test_report::entry::Entry;

/// The starts of the lines that end what a failed test printed.
const SECTION_ENDS: [&str; 4] = ["---- ", "failures:", "note: run", "stack backtrace"];

/// Reads both streams. Cargo names each test program on standard error, and the program reports its
/// tests on standard output.
pub(super) fn parse(stdout: &str, stderr: &str) -> Vec<Entry> {
    let sections = Sections::find(stdout);
    let mut programs = stderr.lines().filter_map(program_name);
    let mut entries = Vec::new();
    let mut suite = String::new();
    let mut position = 0;
    for line in stdout.split_inclusive('\n') {
        position += line.len();
        if starts_program(line) {
            suite = programs.next().unwrap_or(suite);
        }
        let Some(test) = line.trim_end().strip_prefix("test ") else {
            continue;
        };
        let Some((name, result)) = test.rsplit_once(" ... ") else {
            continue;
        };
        let name = name.trim_end_matches(" - should panic");
        if result == "ok" {
            entries.push(Entry::passed(&suite, name, false));
        } else if result == "FAILED" {
            let printed = sections.first_after(position, name).unwrap_or_default();
            let panic = printed.find("panicked at").unwrap_or(0);
            entries.push(Entry::failed(&suite, name, &printed[panic..], &printed));
        } else if result.starts_with("ignored") {
            entries.push(Entry::Skipped(1));
        }
    }
    // Tests that do not compile are the code's doing, and not a broken runner.
    if !entries.iter().any(Entry::is_failure) && stderr.contains("error: could not compile") {
        entries.push(build_failure(stderr));
    }
    entries
}

fn starts_program(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    matches!(words[..], ["running", _, "test" | "tests"])
}

/// Returns `demo src/lib.rs` for `Running unittests src/lib.rs (target/debug/deps/demo-1a2b)`.
fn program_name(line: &str) -> Option<String> {
    if let Some(name) = line.trim().strip_prefix("Doc-tests ") {
        return Some(format!("{name} docs"));
    }
    let (source, binary) = line.trim().strip_prefix("Running ")?.rsplit_once(" (")?;
    let (name, _hash) = binary.rsplit(['/', '\\']).next()?.rsplit_once('-')?;
    match source.strip_prefix("unittests ") {
        Some(source) => Some(format!("{name} {source}")),
        None => Some(source.into()),
    }
}

fn build_failure(stderr: &str) -> Entry {
    let mut errors = Vec::new();
    for paragraph in stderr.split("\n\n") {
        if paragraph.starts_with("error") {
            errors.push(paragraph);
        } else if let Some(newline) = paragraph.find("\nerror") {
            errors.push(&paragraph[newline + 1..]);
        }
    }
    let errors = errors.join("\n");
    let first_line = errors.lines().next().unwrap_or_default();
    Entry::broken("the build", first_line, &errors)
}

/// What the failed tests printed, each under a line `---- name stdout ----`.
struct Sections<'a> {
    output: &'a str,
    /// Where the sections start, by name. Several programs may have a test of one name.
    starts: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Sections<'a> {
    fn find(output: &'a str) -> Self {
        let mut starts = HashMap::<_, Vec<_>>::new();
        let mut position = 0;
        for line in output.split_inclusive('\n') {
            position += line.len();
            if let Some(heading) = line.trim_end().strip_prefix("---- ")
                && let Some(name) = heading.strip_suffix(" stdout ----")
            {
                starts.entry(name).or_default().push(position);
            }
        }
        Self { output, starts }
    }

    /// Returns the text of the first section for the test `name` from `position` on.
    fn first_after(&self, position: usize, name: &str) -> Option<String> {
        let starts = self.starts.get(name)?;
        let start = *starts.get(starts.partition_point(|start| *start < position))?;
        let lines: Vec<_> = self.output[start..]
            .lines()
            .take_while(|line| !SECTION_ENDS.iter().any(|end| line.starts_with(end)))
            .collect();
        Some(lines.join("\n"))
    }
}
