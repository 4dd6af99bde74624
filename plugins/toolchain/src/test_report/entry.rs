//! The values that the parsers of test output return.

use crate::diagnostic::{clip, clip_to};

/// The most lines that are kept of a failure's detail.
pub(super) const MAX_DETAIL_LINES: usize = 30;
const MAX_DETAIL_LINE_BYTES: usize = 300;

/// One thing that a test runner has reported.
pub(super) enum Entry {
    /// A test passed, perhaps only on a retry.
    Passed {
        suite: String,
        name: String,
        on_retry: bool,
    },
    /// A test failed.
    Failed { suite: String, failure: TestFailure },
    /// A test failed only because one of its subtests did.
    SubtestFailed { suite: String, name: String },
    /// Something that is not a test failed, such as the build.
    Broken(TestFailure),
    /// This many tests were skipped.
    Skipped(u64),
    /// Coverage was measured.
    Coverage(Coverage),
}

impl Entry {
    /// Makes the entry for a test that passed.
    pub fn passed(suite: &str, name: &str, on_retry: bool) -> Self {
        Self::Passed {
            suite: suite.into(),
            name: name.trim().into(),
            on_retry,
        }
    }

    /// Makes the entry for a test that failed, and shortens its message and detail.
    pub fn failed(suite: &str, name: &str, message: &str, detail: &str) -> Self {
        let mut failure = TestFailure::new(name, message, detail);
        failure.is_of_a_test = true;
        Self::Failed {
            suite: suite.into(),
            failure,
        }
    }

    /// Makes the entry for a failure outside any test, and shortens its message and detail.
    pub fn broken(name: &str, message: &str, detail: &str) -> Self {
        Self::Broken(TestFailure::new(name, message, detail))
    }

    /// Whether the entry explains why a runner exited with an error.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::Broken(_))
    }
}

/// Something that failed in a run of tests.
#[derive(Debug)]
pub struct TestFailure {
    /// Whether a test failed, and not the build, the loading of a file or the like.
    pub is_of_a_test: bool,
    /// The name of what failed.
    pub name: String,
    /// The reason, in one short line.
    pub message: String,
    /// Some lines more, with the place where it failed.
    pub detail: String,
}

impl TestFailure {
    fn new(name: &str, message: &str, detail: &str) -> Self {
        Self {
            is_of_a_test: false,
            name: name.trim().into(),
            message: clip(message),
            detail: shorten(detail),
        }
    }
}

/// The share of statements that ran.
#[derive(Debug, PartialEq)]
pub struct Coverage {
    /// A file, a Go package, or `None` for the total.
    pub name: Option<String>,
    /// The share, from 0 to 100.
    pub percent: f64,
}

/// Keeps the first and the last lines of a failure's detail. The reason comes first in some
/// languages and last in others.
fn shorten(detail: &str) -> String {
    let mut lines = Vec::new();
    for line in detail.lines() {
        if line.trim().is_empty() {
            continue;
        }
        if line.len() > MAX_DETAIL_LINE_BYTES {
            lines.push(clip_to(line, MAX_DETAIL_LINE_BYTES));
        } else {
            lines.push(line.trim_end().into());
        }
    }
    if lines.len() > MAX_DETAIL_LINES {
        let start = MAX_DETAIL_LINES / 2;
        let end = lines.len() - MAX_DETAIL_LINES / 2;
        lines.splice(start..end, [format!("[{} lines left out]", end - start)]);
    }
    lines.join("\n")
}
