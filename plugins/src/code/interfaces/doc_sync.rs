use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use globset::GlobSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_analysis::modules::Project;
use wstack_analysis::outline::Outline;
use wstack_analysis::surface::{Break, Entries, Mentions, Outdated, differences};
use wstack_analysis::{Index, language_of, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict, lock};

use super::HOOK_TIME;
use super::edit::Edit;
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Selection, usual_excluded_folders};
use crate::options::globs;
use crate::report::Finding;
use crate::status::Status;

const MAX_SHOWN: usize = 15;

pub struct DocSyncGuard {
    config: Config,
    sources: Selection,
    pages: Pages,
    index: Arc<Index>,
    /// Each file as it was before the session first changed something public in it. The latest is
    /// last.
    tracked: Mutex<VecDeque<Tracked>>,
    /// The stale lines that an edit of their page has already brought up.
    recalled: Mutex<HashSet<(String, String)>>,
    reporter: Reporter,
    status: Status,
}

type Tracked = (Arc<str>, Option<Arc<Outline>>);

/// Points out the lines of documentation that still show a public name or signature which the
/// session has changed.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the source files to watch.
    #[default(wstack_analysis::extensions())]
    source_extensions: Vec<String>,
    /// The Markdown files to check: names in any folder, or globs such as `docs/**/*.md`. Case is
    /// ignored.
    #[default(["README.md", "README", "CONTRIBUTING.md", "CHANGELOG.md"].map(String::from).into())]
    doc_names: Vec<String>,
    /// How many changed source files are remembered for a later edit of the documentation, for as
    /// long as the session is in memory.
    #[default(20)]
    max_tracked_files: usize,
}

#[derive(Clone)]
struct Pages {
    names: GlobSet,
    folders: Selection,
}

impl Pages {
    fn admits(&self, path: &str) -> bool {
        self.names.is_match(path) && self.folders.admits(path)
    }
}

impl Plugin for DocSyncGuard {
    const NAME: &str = "doc-sync-guard";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let anywhere = |name: &String| {
            if name.contains('/') {
                name.clone()
            } else {
                format!("**/{name}")
            }
        };
        let names = globs("docNames", config.doc_names.iter().map(anywhere), true)?;
        Ok(Self {
            sources: Selection::new(&config.source_extensions, &usual_excluded_folders()),
            pages: Pages {
                names,
                folders: Selection::new(&[], &usual_excluded_folders()),
            },
            config,
            index: host.project_shared(),
            tracked: Mutex::default(),
            recalled: Mutex::default(),
            reporter: Reporter::new(host),
            status: Status::of::<Self>(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<AfterTool>().tool::<Show>();
    }

    fn hook_time_limit(&self) -> Duration {
        HOOK_TIME
    }
}

impl Hook<AfterTool> for DocSyncGuard {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let is_source = |path: &str| {
            self.sources.admits(path) && language_of(path).is_some_and(|it| !it.is_test_file(path))
        };
        let (edit, gaps) =
            Edit::of(Change::made(call, cx, is_source).await?, &self.index, cx).await?;
        let mut introduced = Introduced {
            findings: Vec::new(),
            gaps,
        };
        if let Some(edit) = edit {
            self.after_source(edit, &mut introduced, cx).await?;
        }
        let pages = Change::made(call, cx, |it| self.pages.admits(it)).await?;
        if !pages.is_empty() {
            self.after_pages(
                pages.into_iter().map(|it| it.path).collect(),
                &mut introduced,
                cx,
            )
            .await?;
        }
        let heading = "The documentation shows code as it no longer is. Update it, unless you are about to restore that code.";
        Ok(self
            .reporter
            .verdict(heading, &introduced, MAX_SHOWN, Severity::Warn, cx))
    }
}

impl DocSyncGuard {
    async fn after_source(
        &self,
        edit: Edit,
        introduced: &mut Introduced,
        cx: &Context,
    ) -> Result<()> {
        let Edit {
            mut before,
            after,
            files,
        } = edit;
        for file in files.iter().filter(|it| it.is_mended) {
            if let Some((_, first)) = lock(&self.tracked).iter().find(|it| it.0 == file.path) {
                before.outlines.set(&file.path, first.clone());
            }
        }
        let outdated = outdated(before, after.clone(), cx).await?;
        if outdated.is_empty() {
            return Ok(());
        }
        files
            .into_iter()
            .for_each(|it| self.track((it.path, it.before)));
        let pages = self.pages.clone();
        let found = self
            .stale_lines(outdated, after, move |it| pages.admits(it), cx)
            .await?;
        introduced.findings.extend(found.findings);
        introduced.gaps.extend(found.gaps);
        Ok(())
    }

    fn track(&self, file: Tracked) {
        let mut tracked = lock(&self.tracked);
        let known = tracked
            .iter()
            .position(|it| it.0 == file.0)
            .and_then(|at| tracked.remove(at));
        tracked.push_back(known.unwrap_or(file));
        if tracked.len() > self.config.max_tracked_files {
            tracked.pop_front();
        }
    }

    /// Compares with the code as it is now, so that what has been restored or moved is not held
    /// against a page.
    async fn after_pages(
        &self,
        pages: Vec<Arc<str>>,
        introduced: &mut Introduced,
        cx: &Context,
    ) -> Result<()> {
        let tracked = lock(&self.tracked).clone();
        if tracked.is_empty() {
            return Ok(());
        }
        let now = Project::load(&self.index, cx).await?;
        let mut first = now.clone();
        tracked
            .into_iter()
            .for_each(|(path, outline)| first.outlines.set(&path, outline));
        let outdated = outdated(first, now.clone(), cx).await?;
        let mut found = self
            .stale_lines(
                outdated,
                now,
                move |it| pages.iter().any(|page| **page == *it),
                cx,
            )
            .await?;
        let mut recalled = lock(&self.recalled);
        found
            .findings
            .retain(|it| recalled.insert((it.path.clone(), it.subject.clone())));
        found.findings.retain(|it| {
            !introduced
                .findings
                .iter()
                .any(|old| (&old.path, old.line) == (&it.path, it.line))
        });
        introduced.findings.extend(found.findings);
        introduced.gaps.extend(found.gaps);
        Ok(())
    }

    async fn stale_lines(
        &self,
        outdated: Vec<Outdated>,
        project: Project,
        admits: impl Fn(&str) -> bool + Send + 'static,
        cx: &Context,
    ) -> Result<Introduced> {
        let check = move |page: &wstack_analysis::Text| {
            let (mentions, mut seen, mut found) = (Mentions::of(page), HashSet::new(), Vec::new());
            for change in &outdated {
                let (difference, mut lines) = (&change.difference, change.lines_in(&mentions));
                lines.retain(|line, _| {
                    change.concerns(&page.path, &project) && seen.insert((*line, &difference.name))
                });
                let rule = if difference.kind == Break::Signature {
                    "stale-signature"
                } else {
                    "stale-name"
                };
                found.extend(lines.into_iter().map(|(line, text)| {
                    let message = format!(
                        "{}, but this line reads: {}",
                        difference.describe(),
                        headline(text, 120)
                    );
                    Finding::new(&page.path, line, rule, message)
                        .about(format!("{} {text}", difference.title()))
                }));
            }
            found.sort_by_key(|it| it.line);
            found
        };
        let files = self.index.scan(cx, admits, check).await?;
        Ok(Introduced {
            findings: files.found.into_iter().flat_map(|it| it.1).collect(),
            gaps: files.gaps,
        })
    }
}

/// A project without entry points may still document what its files export.
async fn outdated(old: Project, new: Project, cx: &Context) -> Result<Vec<Outdated>> {
    let (entries, cancel) = (
        Entries::Otherwise(Arc::new(|_| true)),
        cx.cancellation().clone(),
    );
    off_thread(move || {
        Ok(Outdated::among(
            differences(&old, &new, &entries, &cancel)?,
            &new,
        ))
    })
    .await
}

/// Shows the health, counters and options of the doc-sync-guard plugin, and the source files that
/// it remembers.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for DocSyncGuard {
    const NAME: &str = "doc_sync_status";

    async fn prepare(&self, _: Show, _: &Context) -> Result<Plan<'_>> {
        let tracked = Vec::from_iter(lock(&self.tracked).iter().map(|it| it.0.to_string()));
        self.status
            .show(&self.config, json!({ "trackedFiles": tracked }))
    }
}
