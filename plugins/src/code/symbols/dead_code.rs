use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::uses::{Unused, Usage};
use wstack_analysis::{Gap, Gaps, Index, Input, Source, language_of, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::{
    CancellationToken, Context, Error, Hook, Host, Output, Plan, Plugin, Registry, Result, Tool,
    Verdict,
};

use crate::code::changes::{Change, Introduced, Reporter, Severity, newly};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding};

const MAX_DEPTH: usize = 10;
const MAX_LISTED: usize = 200;
const MAX_LISTED_AFTER_EDIT: usize = 10;

pub struct DeadCodeDetector {
    selection: Selection,
    default_depth: usize,
    index: Arc<Index>,
    reporter: Reporter,
}

/// Finds declarations that nothing uses, and tells the model of those that an edit leaves unused.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to report on. Uses are sought in all files.
    #[default(wstack_analysis::extensions())]
    extensions: Vec<String>,
    /// How many levels of folders a scan reports on when it is given no `depth`.
    #[default(3)]
    #[schemars(range(max = 10))]
    default_depth: usize,
    /// Folders not to report on. What they use is in use.
    #[default(usual_excluded_folders())]
    exclude_dirs: Vec<String>,
}

impl Plugin for DeadCodeDetector {
    const NAME: &str = "dead-code-detector";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        if config.default_depth > MAX_DEPTH {
            return Err(
                Error::config(format!("`defaultDepth` is {}", config.default_depth))
                    .hint(format!("set it to at most {MAX_DEPTH}")),
            );
        }
        Ok(Self {
            selection: Selection::new(&config.extensions, &config.exclude_dirs),
            default_depth: config.default_depth,
            index: host.project_shared(),
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<AfterTool>().tool::<Scan>();
    }

    fn hook_time_limit(&self) -> Duration {
        Duration::from_secs(120)
    }
}

/// Lists the functions, types and constants that nothing in the project uses. Entry points, a
/// library's public names, tests and the methods of interfaces count as used.
#[derive(Deserialize, JsonSchema)]
struct Scan {
    /// The file or folder to report on; by default the project. Uses are always sought in the whole
    /// project.
    path: Option<String>,
    /// How many levels of folders below `path` to report on. 0 is only the files in it.
    #[schemars(range(max = 10))]
    depth: Option<usize>,
}

impl Tool<Scan> for DeadCodeDetector {
    const NAME: &str = "dead_code_scan";
    const TAGS: &[&str] = &["unused", "unreferenced", "cleanup"];

    async fn prepare(&self, Scan { path, depth }: Scan, cx: &Context) -> Result<Plan<'_>> {
        let (scope, depth) = (
            Scope::new(path.as_deref(), cx)?,
            depth.unwrap_or(self.default_depth),
        );
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "`depth` is {depth}, and can be at most {MAX_DEPTH}"
            ))
            .hint("give a deeper folder as `path`"));
        }
        Ok(scope.plan().then(move |cx| self.scan(scope, depth, cx)))
    }
}

impl DeadCodeDetector {
    async fn scan(&self, scope: Scope, depth: usize, cx: Context) -> Result<Output> {
        let (usage, is_selected) = (
            Usage::load(&self.index, &cx).await?,
            scope.filter(&self.selection),
        );
        let own = scope.path.relative();
        let deepest = depth
            + if own == "." {
                0
            } else {
                own.split('/').count()
            };
        let is_shallow = move |path: &str| path.matches('/').count() <= deepest;
        let (shallow, deeper): (Vec<_>, Vec<_>) = usage
            .names
            .iter()
            .map(|(path, _)| path)
            .filter(|it| is_selected(it))
            .partition(|it| is_shallow(it));
        let (analysed, deeper, mut gaps) = (shallow.len(), deeper.len(), usage.gaps());
        let mut own_gaps = gaps.clone();
        own_gaps.retain(|path, _| is_selected(path));
        scope.expect_files(analysed + deeper, &own_gaps)?;
        for (path, _) in usage
            .project
            .outlines
            .iter()
            .filter(|(path, it)| it.is_generated && is_selected(path))
        {
            gaps.add(path.clone(), Gap::Generated);
        }
        let stop = cx.cancellation().clone();
        let found =
            off_thread(move || findings(&usage, |it| is_selected(it) && is_shallow(it), &stop))
                .await?;
        let cut = (deeper > 0).then(|| {
            format!(
                "not reported on: {} below depth {depth}; raise `depth` or narrow `path`",
                report::counted(deeper, "file")
            )
        });
        Ok(report::output(&found, MAX_LISTED, analysed, &gaps, &cx).with_note(cut))
    }
}

impl Hook<AfterTool> for DeadCodeDetector {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let changes = Change::made(call, cx, |path| language_of(path).is_some()).await?;
        if changes.is_empty() {
            return Ok(Verdict::Continue);
        }
        let (usage, selection, stop) = (
            Usage::load(&self.index, cx).await?,
            self.selection.clone(),
            cx.cancellation().clone(),
        );
        let introduced =
            off_thread(move || left_unused(usage, &changes, &selection, &stop)).await?;
        let heading = "After this change, nothing uses:";
        Ok(self.reporter.verdict(
            heading,
            &introduced,
            MAX_LISTED_AFTER_EDIT,
            Severity::Warn,
            cx,
        ))
    }
}

/// Anywhere in the project, since a change may take away the last use of something in another file.
fn left_unused(
    mut usage: Usage,
    changes: &[Change],
    selection: &Selection,
    stop: &CancellationToken,
) -> Result<Introduced> {
    let (mut gaps, mut earlier) = (Gaps::default(), Vec::new());
    for change in changes {
        let before = change.before::<Source>();
        let gap = match usage.names.gaps.get(&change.path) {
            // The encoding alone does not make a file broken.
            Some(Gap::NotUtf8) => match change.after::<Source>() {
                Ok(after) => after.and_then(|source| source.flaw()),
                Err(gap) => Some(gap),
            },
            gap => gap.cloned(),
        };
        let is_old = before
            .as_ref()
            .map_or(true, |it| it.as_ref().is_some_and(|it| it.flaw().is_some()));
        gap.filter(|_| !is_old)
            .into_iter()
            .for_each(|gap| gaps.add(change.path.clone(), gap));
        earlier.extend(before.ok().map(|it| (&change.path, it)));
    }
    // A file that is broken has lost its uses only for the moment.
    if !gaps.is_empty() {
        gaps.retain(|path, _| selection.admits(path));
        return Ok(Introduced {
            findings: Vec::new(),
            gaps,
        });
    }
    let language = |path: &str| language_of(path).map(|it| it.name());
    let changed = Vec::from_iter(changes.iter().map(|it| language(&it.path)));
    let after = findings(
        &usage,
        |it| selection.admits(it) && changed.contains(&language(it)),
        stop,
    )?;
    earlier
        .iter()
        .for_each(|(path, source)| usage.set(path, source.as_ref()));
    let affected = HashSet::<_>::from_iter(after.iter().map(|it| &*it.path));
    let before = findings(&usage, |it| affected.contains(it), stop)?;
    Ok(Introduced {
        findings: newly(before, after),
        gaps,
    })
}

fn findings(
    usage: &Usage,
    is_reported: impl Fn(&str) -> bool,
    stop: &CancellationToken,
) -> Result<Vec<Finding>> {
    let describe = |Unused {
                        path,
                        line,
                        kind,
                        title,
                        is_exported,
                    }| {
        let exported = if is_exported { "exported " } else { "" };
        let message = match &*title {
            "default" => "the default export is never used".into(),
            _ => format!("{exported}{} `{title}` is never used", kind.noun()),
        };
        Finding::new(&path, line, "dead-code", message).about(title)
    };
    Ok(usage
        .unused(is_reported, stop)?
        .into_iter()
        .map(describe)
        .collect())
}
