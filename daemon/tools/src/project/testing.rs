use std::num::NonZeroU64;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Error, Plan, Presentation, Result, Tool};
use wstack_toolchain::{
    Coverage, Language, TestFailure, TestReport, TestRunner, TestSelection, Tests,
};

use super::jobs::{self, DEFAULT_TIMEOUT, Jobs, Section, Wording};
use super::scope::Scope;
use super::{ASKS_ONLY, Project};
use crate::input::{self, List};

/// Later failures get one line each.
const DETAILED_FAILURES: usize = 5;
const LEAST_COVERED: usize = 15;
const WORDING: Wording = Wording {
    not_done: "not tested",
    more: "narrow the run with `files` or `grep`",
};

/// Runs the project's unit tests, and reports the counts and each failed test with its message.
/// Uses vitest, jest, mocha, pytest, cargo test or go test, as each package asks.
#[derive(Deserialize, JsonSchema)]
pub struct Test {
    /// Test files, directories or globs. In Go, a file stands for its package. All tests by
    /// default.
    files: Option<List>,
    /// Naming one leaves out the other languages.
    runner: Option<Choice>,
    /// Run only tests whose names match this regex. pytest and cargo take parts of names, with `|`
    /// between them.
    grep: Option<String>,
    /// Refused, since it never ends: start a watcher with `bash` and `background`.
    #[serde(default)]
    watch: bool,
    /// Also report the share of statements that ran. Not for mocha and cargo.
    #[serde(default)]
    coverage: bool,
    /// Also name the tests that passed.
    #[serde(default)]
    verbose: bool,
    /// In milliseconds, for each package; 30 minutes by default.
    timeout: Option<NonZeroU64>,
    /// Where to look for packages and `files`.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    Auto,
    Vitest,
    Jest,
    Mocha,
    Pytest,
    Cargo,
    Go,
}

impl Tool<Test> for Project {
    const NAME: &str = "test";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = ASKS_ONLY;
    const TAGS: &[&str] = &["tests", "coverage"];

    async fn prepare(&self, input: Test, cx: &Context) -> Result<Plan<'_>> {
        if input.watch {
            return Err(
                Error::invalid("`watch` never ends, so there would be no result")
                    .hint("leave it out, or start the runner with `bash` and `background: true`"),
            );
        }
        super::off_thread(plan, input, cx).await
    }
}

fn plan(input: Test, cx: &Context) -> Result<Plan<'static>> {
    let Test {
        coverage, verbose, ..
    } = input;
    let (runner, pattern) = (
        input.runner.and_then(Choice::runner),
        input.grep.as_deref().filter(|it| !it.is_empty()),
    );
    pattern.map(input::regex).transpose()?;
    let scope = Scope::new(input.cwd.as_deref(), input.files, cx)?;
    let targets = scope.targets(runner.map(TestRunner::language), Language::of)?;
    let timeout = input
        .timeout
        .map_or(DEFAULT_TIMEOUT, |it| Duration::from_millis(it.get()));
    let jobs = Jobs::new(&targets, cx, |tools, target| {
        let selection = TestSelection {
            paths: &target.paths,
            pattern,
            coverage,
        };
        Tests { tools, runner }.selected(&selection)
    })?
    .within(timeout, "`timeout` allows longer");
    Ok(jobs
        .state(scope.plan(false), false, cx)
        .then(async move |cx| {
            Ok(jobs::report(jobs.run(&cx).await?, &WORDING, &cx, |it| {
                section(it, coverage, verbose)
            }))
        }))
}

fn section(report: TestReport, coverage: bool, verbose: bool) -> Section {
    let failed = !report.failures.is_empty();
    let mut summary = match &report.passed {
        Some(passed) => {
            let counts = [
                (report.failures.len() as u64, "failed"),
                (passed.len() as u64, "passed"),
                (report.skipped, "skipped"),
            ];
            let counts = counts.iter().filter(|(number, _)| *number > 0);
            Vec::from_iter(counts.map(|(number, what)| format!("{number} {what}"))).join(", ")
        }
        None => format!(
            "{}, by its exit status; single tests are not known",
            if failed { "failed" } else { "passed" }
        ),
    };
    let mut entries: Vec<_> = report
        .failures
        .iter()
        .enumerate()
        .map(|(at, it)| failure(it, at < DETAILED_FAILURES))
        .collect();
    if coverage {
        summary += &match report.coverage.iter().find(|it| it.name.is_none()) {
            Some(total) => format!("; {:.1}% of statements covered", total.percent),
            None if report.coverage.is_empty() => "; the runner reported no coverage".into(),
            None => String::new(),
        };
        entries.extend(least_covered(report.coverage));
    }
    entries.extend(
        report
            .passed
            .iter()
            .flatten()
            .filter(|_| verbose)
            .map(|name| format!("ok {name}")),
    );
    Section {
        summary,
        entries,
        failed,
    }
}

fn failure(failure: &TestFailure, in_detail: bool) -> String {
    match in_detail {
        true => failure
            .detail
            .lines()
            .fold(format!("FAILED {}", failure.name), |text, line| {
                text + "\n  " + line
            }),
        false => format!("FAILED {}: {}", failure.name, failure.message),
    }
}

fn least_covered(mut parts: Vec<Coverage>) -> Vec<String> {
    parts.sort_by(|a, b| a.percent.total_cmp(&b.percent));
    let mut lines: Vec<_> = parts
        .into_iter()
        .filter_map(|it| Some(format!("{:.1}% {}", it.percent, it.name?)))
        .collect();
    if lines.len() > LEAST_COVERED {
        let rest = lines.split_off(LEAST_COVERED).len();
        lines.push(format!("[{rest} more are covered at least as well]"));
    }
    lines
}

impl Choice {
    fn runner(self) -> Option<TestRunner> {
        Some(match self {
            Self::Auto => return None,
            Self::Vitest => TestRunner::Vitest,
            Self::Jest => TestRunner::Jest,
            Self::Mocha => TestRunner::Mocha,
            Self::Pytest => TestRunner::Pytest,
            Self::Cargo => TestRunner::Cargo,
            Self::Go => TestRunner::Go,
        })
    }
}
