use std::collections::{HashMap, HashSet};

use super::{Coverage, TestReport};
use crate::parse::{json, text};

impl TestReport {
    /// `go test -json`, in which packages take turns and may have tests of the same name.
    pub(super) fn go(&mut self, output: &str) {
        let (mut printed, mut explained) =
            (HashMap::<(String, String), String>::new(), HashSet::new());
        for event in output.lines().map(json) {
            let (name, line) = (text(&event["Test"]), text(&event["Output"]));
            let package = event["Package"]
                .as_str()
                .unwrap_or(text(&event["ImportPath"]));
            let key = (package.to_owned(), name.to_owned());
            match (text(&event["Action"]), name) {
                ("output" | "build-output", _) => {
                    self.coverage
                        .extend(coverage(package, line).filter(|_| name.is_empty()));
                    if !line.starts_with("=== ") && !line.trim_start().starts_with("--- ") {
                        printed.entry(key).or_default().push_str(line);
                    }
                }
                ("fail", "") if !explained.contains(package) => {
                    let built = (text(&event["FailedBuild"]).to_owned(), String::new());
                    // A test that ends the process has no result of its own.
                    let mut parts: Vec<_> = printed
                        .iter()
                        .filter(|(it, _)| it.0 == package || **it == built)
                        .collect();
                    parts.sort_by_key(|(it, _)| (**it != built, it.1.is_empty(), *it));
                    let said: String = parts.into_iter().map(|(_, text)| &**text).collect();
                    self.fail(None, &format!("the package {package}"), &said, &said);
                }
                (_, "") => {}
                ("fail", _) => {
                    let said = printed.remove(&key).unwrap_or_default();
                    // A parent with nothing to say fails only because its subtests did.
                    let subtest = format!("{name}/");
                    if !said.is_empty()
                        || !self.failures.iter().any(|it| it.name.starts_with(&subtest))
                    {
                        let lines = said.lines().map(|it| it.strip_prefix("    ").unwrap_or(it));
                        self.fail(
                            Some(package),
                            name,
                            &said,
                            &format!("{}\nin {package}", Vec::from_iter(lines).join("\n")),
                        );
                    } else {
                        self.record(package, name, Some("a subtest failed"));
                    }
                    explained.insert(key.0);
                }
                ("pass", _) => {
                    printed.remove(&key);
                    self.pass(package, name);
                }
                ("skip", _) => {
                    printed.remove(&key);
                    self.skipped += 1;
                }
                _ => {}
            }
        }
        self.coverage.sort_by(|a, b| a.name.cmp(&b.name));
        self.coverage.dedup();
    }
}

fn coverage(package: &str, line: &str) -> Option<Coverage> {
    let (percent, _) = line
        .split_once("coverage: ")?
        .1
        .split_once("% of statements")?;
    Some(Coverage {
        name: Some(package.into()),
        percent: percent.parse().ok()?,
    })
}
