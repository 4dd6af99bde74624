//! What a fresh report says about a session's edits.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use wstack_analysis::language_of;
use wstack_api::Context;
use wstack_toolchain::{CoverageReport, FileCoverage};

use super::Config;
use crate::report::{self, Finding, shown};

const MAX_SHOWN: usize = 10;
const DIFF_TIME: Duration = Duration::from_millis(200);

/// By the file's path from the project's root.
pub type Figures = BTreeMap<String, Share>;

/// What ran, and what there is.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Share(u64, u64);

/// A hash of each line, so that no code is stored. Indentation does not count.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Lines(Vec<u32>);

#[derive(Default)]
pub struct Judgement {
    drops: Vec<String>,
    /// Why the drops may be the run's doing, and not that of the edits.
    pub doubt: Option<String>,
    /// Worth knowing, and no failure.
    pub remarks: Vec<String>,
}

impl Judgement {
    /// `changed` has the lines of each edited file that are new.
    pub fn of(
        report: &CoverageReport,
        baseline: &Figures,
        changed: &BTreeMap<String, BTreeSet<u32>>,
        run_failed: bool,
        config: &Config,
        cx: &Context,
    ) -> Self {
        if changed.is_empty() {
            return Self::default();
        }
        let fall = |path: &String| {
            let (was, is) = (*baseline.get(path)?, Share::of(report.0.get(path)?));
            (was.loss(is) > config.delta_threshold).then(|| format!("fell from {was} to {is}"))
        };
        let (mut fallen, mut untested, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for (path, lines) in changed {
            let Some(file) = report.0.get(path) else {
                absent.extend(
                    (!lines.is_empty() && is_expected(path, report))
                        .then(|| format!("`{}`", shown(path, cx))),
                );
                continue;
            };
            let missed = Vec::from_iter(
                file.lines_without_hits
                    .iter()
                    .flat_map(|it| it.intersection(lines))
                    .copied(),
            );
            let line = missed.first().or(lines.first()).copied().unwrap_or(1);
            fallen.extend(
                fall(path)
                    .map(|it| Finding::new(path, line, "coverage-drop", format!("coverage {it}"))),
            );
            if !missed.is_empty() {
                let message = format!("changed lines with no hits: {}", ranges(&missed));
                untested.push(Finding::new(path, line, "coverage-untested", message));
            }
        }
        let mut drops = report::lines(&fallen, MAX_SHOWN, cx);
        drops.extend(overall(report, baseline, config));

        let mut remarks = report::lines(&untested, MAX_SHOWN, cx);
        if !absent.is_empty() {
            remarks.push(format!(
                "Not in the report, so no test loads it or it is not measured: {}",
                absent.join(", ")
            ));
        }
        let others = report.0.keys().filter(|it| !changed.contains_key(*it));
        let others = Vec::from_iter(
            others
                .filter_map(|it| Some(format!("`{}` {}", shown(it, cx), fall(it)?)))
                .take(3),
        );
        let doubt = match others.join(", ") {
            _ if run_failed => Some("The run failed, which may be the cause.".into()),
            others if others.is_empty() => None,
            others if changed.keys().any(|it| is_test(it)) => {
                remarks.extend(
                    (!drops.is_empty())
                        .then(|| format!("Among the files that were not edited, {others}.")),
                );
                None
            }
            others => Some(format!(
                "Files that were not edited lost coverage too: {others}. If only some tests ran, run all."
            )),
        };
        Self {
            drops,
            doubt,
            remarks,
        }
    }

    pub fn failure(&self) -> Option<String> {
        let lines = ["Code is less tested than it should be after your edits:"].into_iter();
        let lines = lines.chain(self.drops.iter().chain(&self.doubt).map(String::as_str));
        (!self.drops.is_empty()).then(|| Vec::from_iter(lines).join("\n"))
    }
}

/// Over the files of this report, so that one of another package, or a removed file, changes
/// nothing.
fn overall(report: &CoverageReport, baseline: &Figures, config: &Config) -> Option<String> {
    let is: Share = report.0.values().map(Share::of).sum();
    let was: Share = report
        .0
        .keys()
        .filter_map(|it| baseline.get(it))
        .copied()
        .sum();
    let (is_low, threshold) = (is.percent()? < config.threshold, config.threshold);
    let text = match (was.percent(), was.loss(is)) {
        (None, _) if is_low => {
            format!(
                "is {is}, below `threshold` ({threshold}%), with no earlier report [coverage-threshold]"
            )
        }
        // A smaller loss would not show in the figures.
        (_, loss) if is_low && loss >= 0.1 => {
            format!(
                "fell from {was} to {is}, below `threshold` ({threshold}%) [coverage-threshold]"
            )
        }
        (_, loss) if loss > config.delta_threshold => {
            format!("fell from {was} to {is} [coverage-drop]")
        }
        _ => return None,
    };
    Some(format!("Overall coverage {text}"))
}

fn is_test(path: &str) -> bool {
    language_of(path).is_some_and(|it| it.is_test_file(path))
}

/// Whether the report has such files from the same folder.
fn is_expected(path: &str, report: &CoverageReport) -> bool {
    let kind = |path| (Path::parent(path), Path::extension(path));
    !is_test(path)
        && report
            .0
            .keys()
            .any(|it| kind(Path::new(it)) == kind(Path::new(path)))
}

/// Such as `3-5, 9`.
fn ranges(lines: &[u32]) -> String {
    let runs = Vec::from_iter(lines.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    }));
    let more = if runs.len() > 2 * MAX_SHOWN {
        ", …"
    } else {
        ""
    };
    runs[..runs.len().min(2 * MAX_SHOWN)].join(", ") + more
}

impl Share {
    pub fn of(file: &FileCoverage) -> Self {
        Self(file.covered, file.total)
    }

    pub fn percent(self) -> Option<f64> {
        (self.1 > 0).then(|| 100.0 * self.0 as f64 / self.1 as f64)
    }

    /// In percentage points. To remove tested code lowers the share, and leaves no more code
    /// untested.
    fn loss(self, now: Self) -> f64 {
        let is_worse = now.1 - now.0 > self.1 - self.0;
        let points = self
            .percent()
            .zip(now.percent())
            .filter(|_| is_worse)
            .map_or(0.0, |(was, is)| was - is);
        (points * 1e6).round() / 1e6
    }
}

impl std::iter::Sum for Share {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| {
            Self(sum.0.saturating_add(it.0), sum.1.saturating_add(it.1))
        })
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}%",
            (self.percent().unwrap_or(100.0) * 10.0).round() / 10.0
        )
    }
}

impl Lines {
    pub fn of(bytes: &[u8]) -> Self {
        let hash = |line: &[u8]| {
            let mut hasher = DefaultHasher::new();
            line.trim_ascii().hash(&mut hasher);
            hasher.finish() as u32
        };
        Self(bytes.split_inclusive(|it| *it == b'\n').map(hash).collect())
    }

    /// They count from 1.
    pub fn changed_since(&self, before: &Self) -> BTreeSet<u32> {
        let deadline = Some(Instant::now() + DIFF_TIME);
        let changes =
            capture_diff_slices_deadline(Algorithm::Patience, &before.0, &self.0, deadline);
        let new = changes
            .iter()
            .filter(|it| it.tag() != DiffTag::Equal)
            .flat_map(|it| it.new_range());
        new.map(|at| at as u32 + 1).collect()
    }
}
