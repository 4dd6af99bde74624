//! Parses the output of `go test -json`, in which packages take turns and may have tests of the
//! same name.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::parse::{json, text};
use crate::test_report::entry::{Coverage, Entry};

/// Reads one event from each line.
pub(super) fn parse(output: &str) -> Vec<Entry> {
    let mut parser = Parser::default();
    for line in output.lines() {
        parser.read(&json(line));
    }
    let mut coverage = parser.coverage;
    coverage.sort_by(|first, second| first.name.cmp(&second.name));
    coverage.dedup();
    let mut entries = parser.entries;
    entries.extend(coverage.into_iter().map(Entry::Coverage));
    entries
}

/// What an event is about.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Source {
    package: String,
    /// The test's name, which is empty for the package itself.
    test: String,
}

#[derive(Default)]
struct Parser {
    entries: Vec<Entry>,
    coverage: Vec<Coverage>,
    /// The output of the packages, and of the tests that have not ended.
    printed: HashMap<Source, String>,
    /// The packages in which a test has failed, so that their own failure needs no entry.
    explained: HashSet<String>,
}

impl Parser {
    fn read(&mut self, event: &Value) {
        let package = event["Package"]
            .as_str()
            .unwrap_or(text(&event["ImportPath"]));
        let test = text(&event["Test"]);
        let source = Source {
            package: package.into(),
            test: test.into(),
        };
        match text(&event["Action"]) {
            "output" | "build-output" => self.add_output(source, text(&event["Output"])),
            "fail" if test.is_empty() => self.fail_package(package, text(&event["FailedBuild"])),
            _ if test.is_empty() => {}
            "fail" => self.fail_test(source),
            "pass" => {
                self.printed.remove(&source);
                self.entries.push(Entry::passed(package, test, false));
            }
            "skip" => {
                self.printed.remove(&source);
                self.entries.push(Entry::Skipped(1));
            }
            _ => {}
        }
    }

    fn add_output(&mut self, source: Source, line: &str) {
        if source.test.is_empty() {
            self.coverage.extend(parse_coverage(&source.package, line));
        }
        if !line.starts_with("=== ") && !line.trim_start().starts_with("--- ") {
            self.printed.entry(source).or_default().push_str(line);
        }
    }

    fn fail_test(&mut self, source: Source) {
        let printed = self.printed.remove(&source).unwrap_or_default();
        let Source { package, test } = source;
        // A parent with nothing to say fails only because its subtests did.
        if printed.is_empty() && self.has_failed_subtest(&test) {
            self.entries.push(Entry::SubtestFailed {
                suite: package.clone(),
                name: test.trim().into(),
            });
        } else {
            let lines: Vec<_> = printed
                .lines()
                .map(|line| line.strip_prefix("    ").unwrap_or(line))
                .collect();
            let detail = format!("{}\nin {package}", lines.join("\n"));
            self.entries
                .push(Entry::failed(&package, &test, &printed, &detail));
        }
        self.explained.insert(package);
    }

    fn has_failed_subtest(&self, test: &str) -> bool {
        let prefix = format!("{test}/");
        self.entries.iter().rev().any(|entry| match entry {
            Entry::Failed { failure, .. } => failure.name.starts_with(&prefix),
            _ => false,
        })
    }

    /// Reports a package that failed though none of its tests did. Its build may have failed, or a
    /// test may have ended the process, which leaves that test without a result.
    fn fail_package(&mut self, package: &str, failed_build: &str) {
        if self.explained.contains(package) {
            return;
        }
        let build = Source {
            package: failed_build.into(),
            test: String::new(),
        };
        let mut sources: Vec<_> = self
            .printed
            .keys()
            .filter(|source| source.package == package || **source == build)
            .collect();
        // The build's output comes first, then that of the tests, and then the package's own.
        sources.sort_by_key(|source| (**source != build, source.test.is_empty(), *source));
        let printed: String = sources
            .into_iter()
            .map(|source| &*self.printed[source])
            .collect();
        let name = format!("the package {package}");
        self.entries.push(Entry::broken(&name, &printed, &printed));
    }
}

fn parse_coverage(package: &str, line: &str) -> Option<Coverage> {
    let (_, rest) = line.split_once("coverage: ")?;
    let (percent, _) = rest.split_once("% of statements")?;
    Some(Coverage {
        name: Some(package.into()),
        percent: percent.parse().ok()?,
    })
}
