use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_analysis::flags::{Channel, Facts, Flag, Inventory, Spot, Standing};
use wstack_analysis::{Facet, Files, Gap, Index, Input, Source, Text, extensions, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::{Context, Hook, Host, Output, Plan, Plugin, Registry, Result, Tool, Verdict};

use super::{FIRST_INDEXING, flag_files, listed};
use crate::code::changes::{Change, Introduced, Reporter, Severity, newly};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding, counted};

const UNDECLARED: &str = "undeclared-flag";
const UNUSED: &str = "unused-flag";
const READS_SHOWN: usize = 8;

pub struct FeatureFlagTracker {
    index: Arc<Index>,
    selection: Selection,
    patterns: Arc<[Regex]>,
    max_findings: usize,
    reporter: Reporter,
}

/// Lists feature flags and where each is read, and says when an edit leaves one undeclared or
/// unused.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the source files to look at. Manifests and flag files are always read.
    #[default(extensions())]
    extensions: Vec<String>,
    /// Regular expressions for further calls or members that read a flag, such as `gates\.check`.
    /// The key is what the first group captures, or else the first argument or the member's name.
    patterns: Vec<Pattern>,
    /// The most flags to list.
    #[default(50)]
    max_findings: usize,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text)
            .map(Self)
            .map_err(|cause| format!("not a valid regular expression: {cause}"))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}

impl Plugin for FeatureFlagTracker {
    const NAME: &str = "feature-flag-tracker";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            index: host.project_shared(),
            selection: Selection::new(&config.extensions, &usual_excluded_folders()),
            patterns: config.patterns.into_iter().map(|it| it.0).collect(),
            max_findings: config.max_findings,
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Scan>()
            .status_tool("feature_flag_status");
    }

    fn hook_time_limit(&self) -> Duration {
        FIRST_INDEXING
    }
}

/// Lists feature flags, Cargo features and Go build tags with the places that read them. Undeclared
/// and unused ones come first.
#[derive(Deserialize, JsonSchema)]
struct Scan {
    /// A file or a folder, whose flags are compared with the whole project's. By default, all of
    /// it.
    path: Option<String>,
}

impl Tool<Scan> for FeatureFlagTracker {
    const NAME: &str = "scan_feature_flags";

    async fn prepare(&self, Scan { path }: Scan, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(path.as_deref(), cx)?;
        Ok(scope
            .plan()
            .then(async move |cx| self.scan(scope, cx).await))
    }
}

impl FeatureFlagTracker {
    async fn scan(&self, scope: Scope, cx: Context) -> Result<Output> {
        let (selection, is_asked, limit) = (
            self.selection.clone(),
            scope.filter(&self.selection),
            self.max_findings,
        );
        let files = self
            .facts(move |it| selection.admits(it) || is_asked(it), &cx)
            .await?;
        let analysed = files.iter().filter(|it| scope.contains(it.0)).count();
        let mut own_gaps = files.gaps.clone();
        own_gaps.retain(|path, _| scope.contains(path));
        scope.expect_files(analysed, &own_gaps)?;
        off_thread(move || {
            let inventory = Inventory::of(&files);
            let flags = inventory
                .flags
                .iter()
                .filter_map(|it| describe(it, &inventory, |it| scope.contains(it), &cx));
            let computed = inventory
                .computed
                .iter()
                .filter(|it| scope.contains(&it.at.path))
                .map(|it| {
                    let message = format!("the key `{}` could not be resolved", it.expression);
                    Finding::new(&it.at.path, it.at.line, "computed-flag", message)
                });
            let mut findings: Vec<_> = flags.chain(computed).collect();
            findings.sort_by_key(|it| {
                [UNDECLARED, UNUSED, "flag"]
                    .iter()
                    .take_while(|rule| **rule != it.rule)
                    .count()
            });
            // A gap anywhere may hide a read or a declaration.
            Ok(report::output(&findings, limit, analysed, &files.gaps, &cx))
        })
        .await
    }

    /// Of the sources that `admits` takes, and of all files that declare flags.
    async fn facts(
        &self,
        admits: impl Fn(&str) -> bool + Send + 'static,
        cx: &Context,
    ) -> Result<Files<Arc<Facts>>> {
        let (patterns, anywhere) = (
            self.patterns.clone(),
            Selection::new(&[], &usual_excluded_folders()),
        );
        let mut files = if patterns.is_empty() {
            self.index.files::<Facts>(cx, admits).await?
        } else {
            let read = move |source: &Source| Arc::new(Facts::with_patterns(source, &patterns));
            self.index
                .scan(cx, move |it| Facts::wants(it) && admits(it), read)
                .await?
        };

        let lists = self
            .index
            .files::<Declarations>(cx, move |it| anywhere.admits(it))
            .await?;
        let unread = lists
            .gaps
            .iter()
            .filter(|it| Declarations::wants(it.0) && lists.get(it.0).is_none());
        files.found.extend(
            unread.map(|(path, gap)| (path.into(), Facts::unknown_list(path, gap.clone()).into())),
        );
        files
            .found
            .extend(lists.iter().map(|(path, it)| (path.clone(), it.0.clone())));
        files.gaps.extend(lists.gaps);

        files.found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }
}

/// A manifest or a flag file.
struct Declarations(Arc<Facts>);

impl Input for Declarations {
    fn from_text(text: Text) -> Result<Self, Gap> {
        Ok(Self(flag_files::read(&text).into()))
    }

    fn flaw(&self) -> Option<Gap> {
        self.0.flaw.clone()
    }
}

impl Facet for Declarations {
    type Input = Self;
    const READS_GENERATED: bool = true;

    fn of(input: &Self) -> Self {
        Self(input.0.clone())
    }

    fn wants(path: &str) -> bool {
        flag_files::declares_flags(path)
    }
}

impl Hook<AfterTool> for FeatureFlagTracker {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let admits = |it: &str| {
            self.selection.admits(it) && Facts::wants(it) || flag_files::declares_flags(it)
        };
        let (changes, patterns) = (Change::made(call, cx, admits).await?, self.patterns.clone());
        if changes.is_empty() {
            return Ok(Verdict::Continue);
        }
        let (earlier, mut introduced) =
            off_thread(move || Ok(earlier_facts(&changes, &patterns))).await?;
        if !earlier.is_empty() {
            let (selection, context) = (self.selection.clone(), cx.clone());
            let files = self.facts(move |it| selection.admits(it), cx).await?;
            introduced.findings =
                off_thread(move || Ok(new_problems(files, earlier, &context))).await?;
        }
        let heading = "After this change, flags and their declarations disagree:";
        Ok(self
            .reporter
            .verdict(heading, &introduced, self.max_findings, Severity::Warn, cx))
    }
}

/// A file's path, and what it said before a change.
type Earlier = (Arc<str>, Option<Arc<Facts>>);

/// Of the changes that can bear on flags, along with the gaps that all of them open.
fn earlier_facts(changes: &[Change], patterns: &[Regex]) -> (Vec<Earlier>, Introduced) {
    let (mut earlier, mut introduced) = (Vec::new(), Introduced::default());
    for change in changes {
        let of_source = |it: Source| (it.flaw(), Arc::new(Facts::with_patterns(&it, patterns)));
        let of_list = |it: Declarations| (it.flaw(), it.0);
        let [before, after] = if Facts::wants(&change.path) {
            [change.before(), change.after()].map(|it| it.map(|it| it.map(of_source)))
        } else {
            [change.before(), change.after()].map(|it| it.map(|it| it.map(of_list)))
        };
        let (old_flaw, before) = before.ok().flatten().unzip();
        let (flaw, after) = after.map_or_else(|gap| (Some(Some(gap)), None), Option::unzip);
        if let Some(gap) = flaw.flatten().filter(|_| old_flaw.flatten().is_none()) {
            // What is missing from a broken file has not been removed.
            introduced.gaps.add(change.path.clone(), gap);
            continue;
        }
        let constants = |it: &Option<Arc<Facts>>| {
            it.as_ref()
                .map(|it| it.constants.clone())
                .unwrap_or_default()
        };
        let has_flags = [&before, &after]
            .into_iter()
            .flatten()
            .any(|it| !it.reads.is_empty() || !it.declared.is_empty());
        if has_flags || constants(&before) != constants(&after) {
            earlier.push((change.path.clone(), before));
        }
    }
    (earlier, introduced)
}

fn new_problems(mut files: Files<Arc<Facts>>, earlier: Vec<Earlier>, cx: &Context) -> Vec<Finding> {
    let mut after = Inventory::of(&files);
    earlier
        .into_iter()
        .for_each(|(path, facts)| files.set(&path, facts));
    let before = Inventory::of(&files);
    // A flag that was just declared is about to be used.
    let were_read: HashSet<_> = before
        .flags
        .iter()
        .filter(|it| !it.reads.is_empty())
        .map(|it| (&it.manifest, &it.name))
        .collect();
    after
        .flags
        .retain(|it| !it.reads.is_empty() || were_read.contains(&(&it.manifest, &it.name)));
    let problems = |inventory: &Inventory| {
        let mut found = Vec::new();
        for flag in &inventory.flags {
            match flag.standing {
                Standing::Unused(_) => found.extend(describe(flag, inventory, |_| true, cx)),
                Standing::Undeclared => {
                    found.extend(flag.reads.chunk_by(|a, b| a.path == b.path).map(|reads| {
                        Finding::new(
                            &reads[0].path,
                            reads[0].line,
                            UNDECLARED,
                            undeclared(flag, cx),
                        )
                        .about(&flag.name)
                    }))
                }
                _ => {}
            }
        }
        found
    };
    newly(problems(&before), problems(&after))
}

/// `None` if it is neither read nor declared in a file that `is_asked`.
fn describe(
    flag: &Flag,
    inventory: &Inventory,
    is_asked: impl Fn(&str) -> bool,
    cx: &Context,
) -> Option<Finding> {
    let place = |it: &Spot| report::place(&it.path, it.line, cx);
    let first = flag.reads.iter().find(|it| is_asked(&it.path));
    let reads = format!(
        "read at {}",
        listed(flag.reads.iter().map(place), READS_SHOWN)
    );
    let (at, rule, message) = match &flag.standing {
        Standing::Unused(at) => {
            let doubt = match inventory
                .computed
                .iter()
                .filter(|it| it.manifest == flag.manifest)
                .count()
            {
                count if count > 0 => {
                    format!(
                        ", unless by {} that could not be resolved",
                        counted(count, "key")
                    )
                }
                _ => "; remove it, or use it".into(),
            };
            (
                Some(at).filter(|it| is_asked(&it.path))?,
                UNUSED,
                format!("{} is declared and never read{doubt}", title(flag)),
            )
        }
        Standing::Declared(at) => {
            let message = format!("{} is declared at {} and {reads}", title(flag), place(at));
            (
                first.or(Some(at).filter(|it| is_asked(&it.path)))?,
                "flag",
                message,
            )
        }
        Standing::Undeclared => (
            first?,
            UNDECLARED,
            format!("{}; it is {reads}", undeclared(flag, cx)),
        ),
        Standing::Unchecked => (
            first?,
            "flag",
            format!(
                "{} is {reads}; there is no full list to check it against",
                title(flag)
            ),
        ),
        Standing::Doubtful => (
            first?,
            "possible-flag",
            format!("`{}` may be a feature flag, {reads}", flag.name),
        ),
    };
    Some(Finding::new(&at.path, at.line, rule, message).about(&flag.name))
}

fn title(flag: &Flag) -> String {
    match flag.channel {
        Some(Channel::Service(kind) | Channel::Build(kind)) => format!("`{}` ({kind})", flag.name),
        _ => format!("`{}`", flag.name),
    }
}

fn undeclared(flag: &Flag, cx: &Context) -> String {
    let list = flag.manifest.as_ref().map_or_else(
        || "any of the project's flag lists".into(),
        |it| report::shown(it, cx),
    );
    format!(
        "{} is not declared in {list}; declare it, or correct its name",
        title(flag)
    )
}
