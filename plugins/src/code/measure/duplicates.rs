use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_analysis::clones::{Corpus, Fingerprints, Group, Limits, Place};
use wstack_analysis::flow::is_test_or_showcase as is_test;
use wstack_analysis::{Facet, Index, Source, extensions, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::{Context, Hook, Host, Output, Plan, Plugin, Registry, Result, Tool, Verdict};

use super::{FIRST_INDEXING, listed};
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding, counted};

const RULE: &str = "duplicate-code";
const PLACES_SHOWN: usize = 5;

pub struct DuplicateCodeDetector {
    index: Arc<Index>,
    selection: Selection,
    limits: Limits,
    max_findings: usize,
    reporter: Reporter,
}

/// Finds copied code, also with other names and small changes, and says when an edit repeats code
/// that exists.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The fewest lines of code that a copy has; at least 3. A signature counts for 1, and a
    /// statement for at most 4.
    #[default(MinLines(8))]
    min_lines: MinLines,
    /// How alike two places must be, from 0.5 to 1. At 1 they differ only in names and literals.
    #[default(Threshold(0.8))]
    threshold: Threshold,
    /// The endings of the files to compare.
    #[default(extensions())]
    extensions: Vec<String>,
    /// Folders to leave out, by name or by path.
    #[default(usual_excluded_folders())]
    exclude_dirs: Vec<String>,
    /// The most groups of copies to list.
    #[default(20)]
    max_findings: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
struct MinLines(u32);

impl TryFrom<u32> for MinLines {
    type Error = &'static str;

    fn try_from(lines: u32) -> Result<Self, Self::Error> {
        if lines >= 3 {
            Ok(Self(lines))
        } else {
            Err("must be at least 3, since less code is alike by chance")
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Threshold(f64);

impl TryFrom<f64> for Threshold {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if (0.5..=1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err("must be from 0.5 to 1; 0.8 means 80% alike")
        }
    }
}

impl Plugin for DuplicateCodeDetector {
    const NAME: &str = "duplicate-code-detector";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            index: host.project_shared(),
            selection: Selection::new(&config.extensions, &config.exclude_dirs),
            limits: Limits {
                min_lines: config.min_lines.0,
                threshold: config.threshold.0,
            },
            max_findings: config.max_findings,
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Detect>()
            .status_tool("duplicate_code_status");
    }

    fn hook_time_limit(&self) -> Duration {
        FIRST_INDEXING
    }
}

/// Lists groups of copied code, the largest first. Names and literals may differ between the
/// copies.
#[derive(Deserialize, JsonSchema)]
struct Detect {
    /// A file or a folder, which is compared with the whole project. By default, all of it. Tests
    /// are compared only if this holds nothing else.
    path: Option<String>,
}

impl Tool<Detect> for DuplicateCodeDetector {
    const NAME: &str = "detect_duplicate_code";

    async fn prepare(&self, Detect { path }: Detect, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(path.as_deref(), cx)?;
        Ok(scope
            .plan()
            .then(async move |cx| self.detect(scope, cx).await))
    }
}

impl DuplicateCodeDetector {
    async fn detect(&self, scope: Scope, cx: Context) -> Result<Output> {
        let (selection, is_asked, limits) = (
            self.selection.clone(),
            scope.filter(&self.selection),
            self.limits,
        );
        let is_in_scope = is_asked.clone();
        let files = self
            .index
            .files::<Fingerprints>(&cx, move |it| selection.admits(it) || is_asked(it))
            .await?;
        let asked: Vec<_> = files
            .iter()
            .map(|it| it.0)
            .filter(|it| is_in_scope(it))
            .collect();
        let (analysed, tests) = (asked.len(), asked.iter().filter(|it| is_test(it)).count());
        let mut gaps = files.gaps.clone();
        gaps.retain(|path, _| scope.contains(path));
        scope.expect_files(analysed, &gaps)?;

        let (cancel, with_tests) = (cx.cancellation().clone(), tests == analysed);
        let groups =
            off_thread(move || Corpus::new(&files, limits, with_tests).groups(&cancel)).await?;
        let finding = |mut group: Group| {
            let first = group.places.iter().position(|it| is_in_scope(&it.path))?;
            group.places[..=first].rotate_right(1);
            Some(describe(
                &group,
                "are also at",
                "keep one, and call it from the others",
                &cx,
            ))
        };
        let findings: Vec<_> = groups.into_iter().filter_map(finding).collect();
        let left_out = if with_tests { 0 } else { tests };
        let note = format!(
            "Tests and examples were not compared ({}); give their path to do that.",
            counted(tests, "file")
        );
        Ok(report::output(
            &findings,
            self.max_findings,
            analysed - left_out,
            &gaps,
            &cx,
        )
        .with_note((left_out > 0).then_some(note)))
    }
}

impl Hook<AfterTool> for DuplicateCodeDetector {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let is_compared =
            |it: &str| self.selection.admits(it) && Fingerprints::wants(it) && !is_test(it);
        let changes = Change::made(call, cx, is_compared).await?;
        if changes.is_empty() {
            return Ok(Verdict::Continue);
        }
        let (selection, limits, context) = (self.selection.clone(), self.limits, cx.clone());
        let files = self
            .index
            .files::<Fingerprints>(cx, move |it| selection.admits(it) && !is_test(it))
            .await?;
        let corpus = off_thread(move || Ok(Corpus::new(&files, limits, false))).await?;
        let introduced = Introduced::comparing(changes, move |before: Option<&Source>, after| {
            let before = before.map(Fingerprints::of).unwrap_or_default();
            let copies = corpus.added_to(&after.path, &before, context.cancellation());
            copies
                .iter()
                .map(|it| describe(it, "repeat", "call that code, or share it", &context))
                .collect()
        })
        .await?;
        let heading = "This change repeats code that the project has:";
        Ok(self
            .reporter
            .verdict(heading, &introduced, self.max_findings, Severity::Warn, cx))
    }
}

/// As a finding at its first place.
fn describe(group: &Group, verb: &str, advice: &str, cx: &Context) -> Finding {
    let span = |it: &Place| {
        format!(
            "{}-{}",
            report::place(&it.path, it.first_line, cx),
            it.last_line
        )
    };
    let (first, others) = (
        &group.places[0],
        listed(group.places[1..].iter().map(span), PLACES_SHOWN),
    );
    let (lines, percent) = (
        format!("lines {}-{}", first.first_line, first.last_line),
        (group.similarity * 100.0).floor(),
    );
    let message =
        format!("{lines} {verb} {others} ({percent}% alike, names and literals aside); {advice}");
    Finding::new(&first.path, first.first_line, RULE, message)
}
