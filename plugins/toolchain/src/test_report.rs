//! What test runners report.

mod cargo;
mod go;
mod javascript;
mod junit;
mod pytest;
#[cfg(test)]
mod tests;

use std::path::Path;

use wstack_api::{Error, Result};

use crate::diagnostic::clip_to;
use crate::{Ran, TestRunner, clip};

const MAX_DETAIL_LINES: usize = 30;

#[derive(Debug, Default)]
pub struct TestReport {
    /// Their names. `None` for a command whose output is not understood.
    pub passed: Option<Vec<String>>,
    pub failures: Vec<TestFailure>,
    pub skipped: u64,
    /// Empty unless it was measured.
    pub coverage: Vec<Coverage>,
    /// How each test's first attempt ended.
    pub attempts: Vec<Attempt>,
}

#[derive(Debug)]
pub struct Attempt {
    /// The file, package or test program; empty if the name says it.
    pub suite: String,
    pub name: String,
    /// One short line, unless it passed.
    pub failure: Option<String>,
    pub passed_on_retry: bool,
}

#[derive(Debug)]
pub struct TestFailure {
    /// False for a build error, a file that does not load and the like.
    pub is_of_a_test: bool,
    pub name: String,
    /// One short line.
    pub message: String,
    /// Some lines more, with the place where it failed.
    pub detail: String,
}

/// The share of statements that ran.
#[derive(Debug, PartialEq)]
pub struct Coverage {
    /// A file, a Go package, or `None` for the total.
    pub name: Option<String>,
    pub percent: f64,
}

impl TestReport {
    pub(crate) fn read(runner: Option<TestRunner>, runs: &[Ran], base: &Path) -> Result<Self> {
        let mut report = Self {
            passed: runner.map(|_| Vec::new()),
            ..Self::default()
        };
        for ran in runs {
            let so_far = report.failures.len();
            match runner {
                Some(TestRunner::Vitest) => report.vitest(ran, base),
                Some(TestRunner::Jest) => report.jest(&ran.stdout, base),
                Some(TestRunner::Mocha) => report.mocha(&ran.stdout, base),
                Some(TestRunner::Pytest) => report.pytest(&ran.stdout),
                Some(TestRunner::Cargo) => report.cargo(ran),
                Some(TestRunner::Go) => report.go(&ran.stdout),
                None if ran.status == 0 => {}
                None => report.unknown(ran),
            }
            if report.failures.len() == so_far && ran.status != 0 {
                return Err(unexplained(runner, ran));
            }
        }
        match runs.first() {
            Some(ran)
                if report.failures.is_empty()
                    && report.passed.as_ref().is_some_and(Vec::is_empty) =>
            {
                Err(no_tests(ran))
            }
            _ => Ok(report),
        }
    }

    /// For a report that a command wrote by itself.
    pub(crate) fn explaining(self, ran: &Ran) -> Result<Self> {
        match self.failures.is_empty() {
            true if ran.status != 0 => Err(ran.failure()),
            true if self.attempts.is_empty() => Err(no_tests(ran)),
            _ => Ok(self),
        }
    }

    /// Runners sum up at the end.
    fn unknown(&mut self, ran: &Ran) {
        let printed = format!("{}\n{}", ran.stdout, ran.stderr);
        let lines: Vec<_> = printed.lines().filter(|it| !it.trim().is_empty()).collect();
        let end = lines[lines.len().saturating_sub(MAX_DETAIL_LINES)..].join("\n");
        self.fail(None, &ran.program, &printed, &end);
    }

    fn record(&mut self, suite: &str, name: &str, failure: Option<&str>) {
        let (suite, name) = (suite.into(), name.trim().into());
        self.attempts.push(Attempt {
            suite,
            name,
            failure: failure.map(clip),
            passed_on_retry: false,
        });
    }

    fn skip(&mut self, count: u64) {
        self.skipped = self.skipped.saturating_add(count);
    }

    fn pass_after(&mut self, retries: bool, suite: &str, name: &str) {
        self.pass(suite, name);
        if let Some(attempt) = self.attempts.last_mut().filter(|_| retries) {
            (attempt.failure, attempt.passed_on_retry) =
                (Some("it passed only on a retry".into()), true);
        }
    }

    fn pass(&mut self, suite: &str, name: &str) {
        self.record(suite, name, None);
        self.passed.get_or_insert_default().push(name.trim().into());
    }

    /// Without a `suite`, what failed is not a test.
    fn fail(&mut self, suite: Option<&str>, name: &str, message: &str, detail: &str) {
        suite
            .into_iter()
            .for_each(|suite| self.record(suite, name, Some(message)));
        let lines: Vec<_> = detail.lines().filter(|it| !it.trim().is_empty()).collect();
        let shorten = |line: &&str| {
            if line.len() > 300 {
                clip_to(line, 300)
            } else {
                line.trim_end().into()
            }
        };
        let mut kept: Vec<_> = lines.iter().map(shorten).collect();
        if kept.len() > MAX_DETAIL_LINES {
            // The reason comes first in some languages and last in others.
            let (start, end) = (MAX_DETAIL_LINES / 2, kept.len() - MAX_DETAIL_LINES / 2);
            kept.splice(start..end, [format!("[{} lines left out]", end - start)]);
        }
        self.failures.push(TestFailure {
            is_of_a_test: suite.is_some(),
            name: name.trim().into(),
            message: clip(message),
            detail: kept.join("\n"),
        });
    }
}

/// The runner failed, though no test did.
fn unexplained(runner: Option<TestRunner>, ran: &Ran) -> Error {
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
