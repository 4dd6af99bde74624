//! What a run of tests came to.
//!
//! Each runner has a parser that turns its output into a list of entries, and a [`TestReport`] sums
//! those up.

mod cargo;
pub(crate) mod entry;
mod go;
mod javascript;
mod junit;
mod pytest;
#[cfg(test)]
mod tests;

use std::path::Path;

use wstack_api::{Error, Result};

use self::entry::{Coverage, Entry, MAX_DETAIL_LINES, TestFailure};
use crate::ran::Ran;
use crate::test_runner::TestRunner;

/// The results of a run of tests.
#[derive(Debug, Default)]
pub struct TestReport {
    /// The names of the tests that passed, or `None` for a command whose output is not understood.
    pub passed: Option<Vec<String>>,
    /// The tests that failed, and whatever else failed around them.
    pub failures: Vec<TestFailure>,
    /// The number of tests that were skipped.
    pub skipped: u64,
    /// The coverage, which is empty unless it was measured.
    pub coverage: Vec<Coverage>,
    /// How each test's first attempt ended.
    pub attempts: Vec<Attempt>,
}

/// The first attempt at one test.
#[derive(Debug)]
pub struct Attempt {
    /// The test's file, package or program. It is empty if the name includes that.
    pub suite: String,
    /// The test's name.
    pub name: String,
    /// The reason in one short line, unless the attempt passed.
    pub failure: Option<String>,
    /// Whether a later attempt passed.
    pub passed_on_retry: bool,
}

impl TestReport {
    /// Reads the output of a runner's commands. Paths in it are shown from `base`.
    ///
    /// It is an error if a command failed though no test did, or if no test ran.
    pub(crate) fn read(runner: Option<TestRunner>, runs: &[Ran], base: &Path) -> Result<Self> {
        let mut entries = Vec::new();
        for ran in runs {
            let parsed = parse(runner, ran, base);
            if ran.status != 0 && !parsed.iter().any(Entry::is_failure) {
                return Err(unexplained_failure(runner, ran));
            }
            entries.extend(parsed);
        }
        let mut report = Self::from_entries(entries);
        if runner.is_none() {
            report.passed = None;
        } else if let Some(ran) = runs.first()
            && report.has_no_results()
        {
            return Err(no_tests(ran));
        }
        Ok(report)
    }

    /// Reads JUnit XML, or says what is wrong with it.
    pub(crate) fn from_junit(text: &str) -> Result<Self, String> {
        Ok(Self::from_entries(junit::parse(text)?))
    }

    /// Checks a report that a command wrote by itself. It must have results, and must explain why
    /// the command failed.
    pub(crate) fn check_against(self, ran: &Ran) -> Result<Self> {
        if self.failures.is_empty() && ran.status != 0 {
            return Err(ran.failure());
        }
        if self.has_no_results() {
            return Err(no_tests(ran));
        }
        Ok(self)
    }

    fn has_no_results(&self) -> bool {
        self.failures.is_empty() && self.attempts.is_empty()
    }

    fn from_entries(entries: Vec<Entry>) -> Self {
        let mut report = Self::default();
        let mut passed = Vec::new();
        for entry in entries {
            match entry {
                Entry::Passed {
                    suite,
                    name,
                    on_retry,
                } => {
                    passed.push(name.clone());
                    report.attempts.push(Attempt {
                        suite,
                        name,
                        failure: on_retry.then(|| "it passed only on a retry".into()),
                        passed_on_retry: on_retry,
                    });
                }
                Entry::Failed { suite, failure } => {
                    report.attempts.push(Attempt {
                        suite,
                        name: failure.name.clone(),
                        failure: Some(failure.message.clone()),
                        passed_on_retry: false,
                    });
                    report.failures.push(failure);
                }
                Entry::SubtestFailed { suite, name } => report.attempts.push(Attempt {
                    suite,
                    name,
                    failure: Some("a subtest failed".into()),
                    passed_on_retry: false,
                }),
                Entry::Broken(failure) => report.failures.push(failure),
                Entry::Skipped(count) => report.skipped = report.skipped.saturating_add(count),
                Entry::Coverage(coverage) => report.coverage.push(coverage),
            }
        }
        report.passed = Some(passed);
        report
    }
}

fn parse(runner: Option<TestRunner>, ran: &Ran, base: &Path) -> Vec<Entry> {
    match runner {
        Some(TestRunner::Vitest) => javascript::parse_vitest(&ran.stdout, &ran.stderr, base),
        Some(TestRunner::Jest) => javascript::parse_jest(&ran.stdout, base),
        Some(TestRunner::Mocha) => javascript::parse_mocha(&ran.stdout, base),
        Some(TestRunner::Pytest) => pytest::parse(&ran.stdout),
        Some(TestRunner::Cargo) => cargo::parse(&ran.stdout, &ran.stderr),
        Some(TestRunner::Go) => go::parse(&ran.stdout),
        None if ran.status == 0 => Vec::new(),
        None => vec![failure_of_unknown_runner(ran)],
    }
}

/// Keeps the end of the output as the detail, because runners sum up there.
fn failure_of_unknown_runner(ran: &Ran) -> Entry {
    let printed = format!("{}\n{}", ran.stdout, ran.stderr);
    let lines: Vec<_> = printed
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let end = &lines[lines.len().saturating_sub(MAX_DETAIL_LINES)..];
    Entry::broken(&ran.program, &printed, &end.join("\n"))
}

/// Returns the error for a runner that failed though no test did.
fn unexplained_failure(runner: Option<TestRunner>, ran: &Ran) -> Error {
    match runner {
        Some(TestRunner::Pytest) if ran.status == 5 => no_tests(ran),
        Some(TestRunner::Pytest) if ran.stderr.contains("unrecognized arguments: --cov") => {
            Error::not_found("pytest needs pytest-cov for `coverage`")
                .hint("install it with `pip install pytest-cov`")
        }
        Some(TestRunner::Vitest)
            if ran.stdout.contains(r#""testResults":[]"#) && ran.stderr.trim().is_empty() =>
        {
            no_tests(ran)
        }
        Some(TestRunner::Vitest) if ran.stderr.contains("'@vitest/coverage-") => {
            Error::not_found("vitest needs a provider for `coverage`")
                .hint("install it with `npm install --save-dev @vitest/coverage-v8`")
        }
        _ => ran.failure(),
    }
}

fn no_tests(ran: &Ran) -> Error {
    Error::failed(format!("`{}` ran no tests", ran.program))
        .hint("check its config, and which tests were asked for")
}
