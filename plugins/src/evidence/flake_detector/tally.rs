//! How each test fared over several runs.

use std::collections::BTreeMap;

use wstack_api::Result;
use wstack_toolchain::TestReport;

use crate::outcome;
use crate::report::counted;

const MAX_SHOWN: usize = 20;

#[derive(Default)]
pub struct Tally {
    pub runs: u32,
    /// By suite and name.
    tests: BTreeMap<(String, String), Record>,
    /// Build errors, timeouts and the like, by what failed.
    troubles: BTreeMap<String, Record>,
    /// The command's output is not understood, so all of it counts as one test.
    is_by_status: bool,
}

#[derive(Default)]
struct Record {
    runs: u32,
    failures: u32,
    /// A retry passed, so it is flaky even if every first attempt failed.
    has_passed: bool,
    first_failure: String,
}

impl Tally {
    pub fn add(&mut self, report: Result<TestReport>) {
        self.runs += 1;
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                let hint = error.hint.map(|it| format!("; {it}")).unwrap_or_default();
                return self
                    .troubles
                    .entry("the run".into())
                    .or_default()
                    .add(Some(&(error.message + &hint)));
            }
        };
        if report.passed.is_none() {
            self.is_by_status = true;
            let whole = self
                .tests
                .entry((String::new(), "the command".into()))
                .or_default();
            return whole.add(
                report
                    .failures
                    .first()
                    .map(|it| it.detail.lines().last().unwrap_or_default()),
            );
        }
        let troubles = report
            .failures
            .iter()
            .filter(|it| !it.is_of_a_test)
            .map(|it| (&it.name, &it.message));
        for (name, message) in BTreeMap::from_iter(troubles) {
            self.troubles
                .entry(name.clone())
                .or_default()
                .add(Some(message));
        }
        // Tests that share a name, or a test and its teardown, are one: it fails if any of them
        // does.
        let mut outcomes = BTreeMap::<_, (Option<String>, bool)>::new();
        for attempt in report.attempts {
            let (failure, passed_on_retry) =
                outcomes.entry((attempt.suite, attempt.name)).or_default();
            *passed_on_retry |= attempt.passed_on_retry;
            *failure = failure.take().or(attempt.failure);
        }
        for (key, (failure, passed_on_retry)) in outcomes {
            let record = self.tests.entry(key).or_default();
            record.add(failure.as_deref());
            record.has_passed |= passed_on_retry;
        }
    }

    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }

    pub fn flaky(&self) -> usize {
        self.tests.values().filter(|it| it.is_flaky()).count()
    }

    pub fn describe(&self, command: &str) -> String {
        let lines = |is_wanted: &dyn Fn(&Record) -> bool| {
            let mut chosen = Vec::from_iter(self.tests.iter().filter(|(_, it)| is_wanted(it)));
            chosen.sort_by(|a, b| b.1.rate().total_cmp(&a.1.rate()));
            Vec::from_iter(chosen.into_iter().map(|((suite, name), it)| {
                it.describe(
                    &if suite.is_empty() {
                        name.clone()
                    } else {
                        format!("{suite} > {name}")
                    },
                    it.runs,
                )
            }))
        };
        let (flaky, failing) = (
            lines(&Record::is_flaky),
            lines(&|it| !it.has_passed && it.runs > 1),
        );
        let once = lines(&|it| it.runs == 1 && !it.is_flaky());
        let passing = self.tests.len() - flaky.len() - failing.len() - once.len();
        let runs = counted(self.runs as usize, "run");
        let mut summary = match self.has_tests() {
            true => {
                let (flaky, failing) = (flaky.len(), failing.len());
                format!(
                    "{flaky} flaky, {failing} always failing and {passing} always passing in {runs} of `{command}`."
                )
            }
            false => format!(
                "No test ran in {runs} of `{command}`, so nothing is known about flakiness."
            ),
        };
        if self.is_by_status {
            summary += " Only its exit status is known; JUnit XML would give single tests.";
        }
        let troubles = self
            .troubles
            .iter()
            .map(|(name, it)| it.describe(name, self.runs))
            .collect();
        let sections = [
            ("Flaky:", flaky),
            ("Always failing:", failing),
            ("Failures outside any test:", troubles),
            ("Ran only once, which proves nothing:", once),
        ];
        let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        sections.fold(summary, |text, (heading, lines)| {
            text + "\n" + &outcome::list(heading, lines.into_iter(), MAX_SHOWN)
        })
    }
}

impl Record {
    fn add(&mut self, failure: Option<&str>) {
        self.runs += 1;
        self.has_passed |= failure.is_none();
        if let Some(failure) = failure {
            self.failures += 1;
            if self.first_failure.is_empty() {
                self.first_failure = failure.into();
            }
        }
    }

    fn is_flaky(&self) -> bool {
        self.has_passed && self.failures > 0
    }

    fn rate(&self) -> f64 {
        f64::from(self.failures) / f64::from(self.runs)
    }

    fn describe(&self, name: &str, runs: u32) -> String {
        let percent = 100.0 * f64::from(self.failures) / f64::from(runs);
        let reason = if self.first_failure.is_empty() {
            String::new()
        } else {
            format!(": {}", self.first_failure)
        };
        format!(
            "  {name} failed {} of {runs} ({percent:.0}%){reason}",
            self.failures
        )
    }
}
