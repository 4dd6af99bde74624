use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_analysis::modules::Project;
use wstack_analysis::surface::{Break, Difference, Entries, differences};
use wstack_analysis::{Gap, Index, language_of, off_thread};
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{Context, Counter, Hook, Host, Plugin, Registry, Result, Verdict};

use super::edit::Edit;
use super::{HOOK_TIME, head};
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Selection, usual_excluded_folders};
use crate::options::globs;
use crate::report::Finding;

const USUAL_ENTRY_POINTS: [&str; 4] = [
    "**/index.ts",
    "**/index.js",
    "**/src/index.ts",
    "src/index.ts",
];
const MAX_SHOWN: usize = 20;

pub struct ApiGate {
    severity: Severity,
    entries: Entries,
    tracks_git: bool,
    selection: Selection,
    index: Arc<Index>,
    reporter: Reporter,
    compared: Counter,
}

/// Tells the model when a change breaks what a package exports: a removed name, a narrowed one, or
/// an incompatible signature.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` refuses a breaking change before it is written.
    severity: Severity,
    /// Globs of entry points, besides those that manifests name. The defaults apply only to a
    /// package whose manifest names none; a list of your own always applies.
    #[default(USUAL_ENTRY_POINTS.map(String::from).into())]
    entry_point_patterns: Vec<String>,
    /// Only what git's `HEAD` exports is promised. With false, all that was public before the
    /// change is, and git is not run.
    #[default(true)]
    track_git_history: bool,
}

impl Plugin for ApiGate {
    const NAME: &str = "api-compatibility-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let is_usual = config.entry_point_patterns == USUAL_ENTRY_POINTS;
        let patterns = globs(
            "entryPointPatterns",
            config.entry_point_patterns.into_iter(),
            false,
        )?;
        let admits = Arc::new(move |path: &str| patterns.is_match(path));
        Ok(Self {
            severity: config.severity,
            // The usual patterns also match a package's inner `index` files.
            entries: if is_usual {
                Entries::Otherwise(admits)
            } else {
                Entries::Also(admits)
            },
            tracks_git: config.track_git_history,
            selection: Selection::new(&wstack_analysis::extensions(), &usual_excluded_folders()),
            index: host.project_shared(),
            reporter: Reporter::new(host),
            compared: host.counter("compared"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .status_tool("api_compat_status");
    }

    fn hook_time_limit(&self) -> Duration {
        HOOK_TIME
    }
}

impl Hook<BeforeTool> for ApiGate {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        match self.severity {
            Severity::Block => {
                self.judge(Change::proposed(call, cx, |it| self.watches(it)), cx)
                    .await
            }
            Severity::Warn => Ok(Verdict::Continue),
        }
    }
}

impl Hook<AfterTool> for ApiGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        match self.severity {
            Severity::Warn => {
                self.judge(Change::made(call, cx, |it| self.watches(it)).await?, cx)
                    .await
            }
            Severity::Block => Ok(Verdict::Continue),
        }
    }
}

impl ApiGate {
    fn watches(&self, path: &str) -> bool {
        self.selection.admits(path) && language_of(path).is_some_and(|it| !it.is_test_file(path))
    }

    async fn judge<T>(&self, changes: Vec<Change>, cx: &Context) -> Result<Verdict<T>> {
        let (edit, gaps) = Edit::of(changes, &self.index, cx).await?;
        let (mut introduced, mut found) = (
            Introduced {
                findings: Vec::new(),
                gaps,
            },
            Vec::new(),
        );
        if let Some(edit) = edit {
            self.compared.increment();
            found = self.breaks(edit, &mut introduced, cx).await?;
        }
        let severity = if found.iter().any(|it| it.doubt.is_none()) {
            self.severity
        } else {
            Severity::Warn
        };
        let is_gone = found
            .iter()
            .any(|it| matches!(it.kind, Break::Removed | Break::Narrowed));
        let advice = match (is_gone, severity) {
            (false, _) => "",
            (true, Severity::Warn) => {
                " If you are moving something, export it under its old name again."
            }
            (true, Severity::Block) => {
                " To move something, first add it and export it from its new place."
            }
        };
        // A name that several entry points lose is one loss.
        let mut seen = HashSet::new();
        found.retain(|it| {
            it.kind != Break::Removed || seen.insert((it.path.clone(), it.line, it.title()))
        });
        found.sort_by_key(|it| (it.path.clone(), it.line));
        introduced.findings = found.iter().map(finding).collect();
        let heading = format!(
            "This change breaks the public API. Keep it compatible, or tell the user.{advice}"
        );
        Ok(self
            .reporter
            .verdict(&heading, &introduced, MAX_SHOWN, severity, cx))
    }

    async fn breaks(
        &self,
        edit: Edit,
        introduced: &mut Introduced,
        cx: &Context,
    ) -> Result<Vec<Difference>> {
        let Edit {
            mut before,
            after,
            files,
        } = edit;
        let direct = self.compare(&before, &after, cx).await?;
        // Something that comes back after a move may come back changed.
        let is_public = async || -> Result<bool> {
            let is_mended = files.iter().any(|it| it.is_mended);
            Ok(!direct.is_empty()
                || is_mended
                || !self.compare(&after, &before, cx).await?.is_empty())
        };
        if !self.tracks_git || !is_public().await? {
            return Ok(direct);
        }
        let head = match head::project(
            &before,
            files.iter().map(|it| it.path.clone()).collect(),
            cx,
        )
        .await
        {
            Ok(Some(head)) => head,
            Ok(None) => return Ok(direct),
            Err(error) => {
                let gap = Gap::Other(format!(
                    "compared with its previous text and not with HEAD: {}",
                    error.message
                ));
                direct
                    .iter()
                    .take(1)
                    .for_each(|it| introduced.gaps.add(it.path.clone(), gap.clone()));
                return Ok(direct);
            }
        };
        for file in files.iter().filter(|it| it.is_mended) {
            before
                .outlines
                .set(&file.path, head.outlines.get(&file.path).cloned());
        }
        let mut found = self.compare(&head, &after, cx).await?;
        if !found.is_empty() {
            let old: HashSet<_> = self
                .compare(&head, &before, cx)
                .await?
                .into_iter()
                .map(|it| it.subject)
                .collect();
            found.retain(|it| !old.contains(&it.subject));
        }
        Ok(found)
    }

    async fn compare(&self, old: &Project, new: &Project, cx: &Context) -> Result<Vec<Difference>> {
        let (old, new, entries, cancel) = (
            old.clone(),
            new.clone(),
            self.entries.clone(),
            cx.cancellation().clone(),
        );
        off_thread(move || differences(&old, &new, &entries, &cancel)).await
    }
}

fn finding(difference: &Difference) -> Finding {
    let rule = match difference.kind {
        Break::Removed => "api-removed",
        Break::Narrowed => "api-narrowed",
        Break::Signature => "api-signature",
        Break::Obligation => "api-obligation",
    };
    Finding::new(
        &difference.path,
        difference.line,
        rule,
        difference.describe(),
    )
}
