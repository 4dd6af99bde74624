mod branch;
mod page;
mod test_runs;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, BeforeTool, Stop, StopVerdict};
use wstack_api::protocol::digest;
use wstack_api::{
    Access, Context, Counter, Error, Health, Hook, Host, ModelChoice, Output, Plan, Plugin,
    Registry, Result, Snapshot, Store, Tool, Verdict, blocking, replace_file,
};

use self::branch::Branch;
use self::test_runs::TestRuns;
use super::history::History;
use crate::answer::ask_within;

/// The commit at which the session first changed something; null before a repository's first.
const START: &str = "start";
/// Within a hook's time limit, so that a draft is written even if the model hangs.
const SUMMARY_TIME: Duration = Duration::from_secs(20);

pub struct PrDrafter {
    config: Config,
    session: Store,
    /// Has the digest of each draft as it was written.
    project: Store,
    tests: TestRuns,
    knows_start: AtomicBool,
    has_news: AtomicBool,
    health: Arc<Health>,
    drafts: Counter,
}

/// Keeps a pull request's description ready to paste, from the branch's commits and the tests that
/// were run.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The draft, from the project's root. If empty, each branch has one in wstack's state
    /// directory.
    output_path: String,
    /// Write the draft after each turn that changed something or ran tests.
    #[default(true)]
    write_on_stop: bool,
    /// Count the lines that were added and removed.
    #[default(true)]
    include_diff: bool,
    /// List the commits.
    #[default(true)]
    include_commits: bool,
    /// List the changed files.
    #[default(true)]
    include_files: bool,
    /// The branch that the pull request is for. If empty, the nearest of the usual ones.
    base_branch: String,
    /// Have a model write the summary. The session pays for the call.
    ai_summary: bool,
    /// Another `provider` or `model` for that summary.
    llm: ModelChoice,
}

impl Plugin for PrDrafter {
    const NAME: &str = "pr-drafter";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            session: host.session_store(),
            project: host.project_store(),
            tests: TestRuns::new(host.session_store()),
            knows_start: AtomicBool::default(),
            has_news: AtomicBool::default(),
            health: host.health().clone(),
            drafts: host.counter("drafts"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<Stop>()
            .tool::<Request>();
    }
}

impl Hook<BeforeTool> for PrDrafter {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        if call.effects.may_change_files()
            && is_in_repository(cx)
            && !self.knows_start.swap(true, Ordering::Relaxed)
        {
            // An error here would block the call.
            self.health.note("start", &self.remember_start(cx).await);
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterTool> for PrDrafter {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        if call.tool != <Self as Tool<Request>>::NAME
            && (self.tests.follow(call, cx).await? || call.effects.may_change_files())
        {
            self.has_news.store(true, Ordering::Relaxed);
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<Stop> for PrDrafter {
    async fn on(&self, _: &Stop, cx: &Context) -> Result<StopVerdict> {
        let is_due = self.config.write_on_stop
            && self.has_news.swap(false, Ordering::Relaxed)
            && is_in_repository(cx);
        let Some(branch) = (if is_due { self.branch(cx).await? } else { None }) else {
            return Ok(StopVerdict::Finish);
        };
        let (text, place) = (
            self.text(&branch, cx).await?,
            self.place(&branch, cx).await?,
        );
        if place.file.bytes.as_deref() != Some(text.as_bytes()) {
            match self.config.output_path.is_empty() {
                true => write_privately(&place.file, &text).await?,
                false => cx.write_private(place.file.clone(), text.clone()).await?,
            }
            cx.inform(self.saved(&place, &text).await?);
        }
        Ok(StopVerdict::Finish)
    }
}

/// Drafts the description of a pull request for this branch, saves it and returns it. Opens none.
#[derive(Deserialize, JsonSchema)]
struct Request {
    /// Only return the text.
    #[serde(default)]
    preview: bool,
}

impl Tool<Request> for PrDrafter {
    const NAME: &str = "pr_draft";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["git", "pull request"];

    async fn prepare(&self, Request { preview }: Request, cx: &Context) -> Result<Plan<'_>> {
        let branch = self.branch(cx).await?.ok_or_else(|| {
            Error::invalid("there are no commits or changes beyond the base branch")
                .hint("if the base is another, the user can set `extensions.pr-drafter.baseBranch`")
        })?;
        let text = self.text(&branch, cx).await?;
        if preview {
            return Ok(Plan::new().unasked().say(text));
        }
        let (place, is_private) = (
            self.place(&branch, cx).await?,
            self.config.output_path.is_empty(),
        );
        let plan = if is_private {
            Plan::new()
        } else {
            Plan::write(place.file.clone(), &*text)
        };
        Ok(plan.then(async move |_| {
            if is_private {
                write_privately(&place.file, &text).await?;
            }
            let saved = self.saved(&place, &text).await?;
            Ok(Output::from(text).with_note(saved))
        }))
    }
}

/// Where a draft goes.
struct Place {
    file: Snapshot,
    /// The usual file, if a person has edited it.
    instead_of: Option<PathBuf>,
}

impl PrDrafter {
    async fn remember_start(&self, cx: &Context) -> Result<()> {
        if self.session.get::<Option<String>>(START).await?.is_none() {
            let head = History::around(&cx.resolve("."), cx)
                .await?
                .find("HEAD")
                .await?;
            self.session.put(START, &head).await?;
        }
        Ok(())
    }

    /// `None` if there is nothing to describe.
    async fn branch(&self, cx: &Context) -> Result<Option<Branch>> {
        let mut branch =
            Branch::read(&self.config.base_branch, self.session.get(START).await?, cx).await?;
        let drafts = self
            .configured_files(cx)
            .map(|it| cx.resolve(it).relative().to_owned());
        branch.files.retain(|it| !drafts.contains(&it.path));
        Ok(Some(branch).filter(|it| !it.commits.is_empty() || !it.files.is_empty()))
    }

    async fn text(&self, branch: &Branch, cx: &Context) -> Result<String> {
        let mut summary = None;
        if self.config.ai_summary {
            let written = self.summarise(branch, cx).await;
            self.health.note("aiSummary", &written);
            summary = written.ok();
        }
        let text = page::write(
            branch,
            summary,
            &self.tests.lines().await?,
            &self.config,
            cx,
        )
        .await?;
        Ok(cx.scrub(text).await)
    }

    async fn summarise(&self, branch: &Branch, cx: &Context) -> Result<String> {
        let system = "Write the summary of a pull request, in one short paragraph without a heading: what changes, \
                      and why. Say nothing about tests.";
        let prompt = format!(
            "Task: {}\n\n{}",
            cx.summary().title,
            branch.for_a_model(cx).await?
        );
        ask_within(SUMMARY_TIME, &self.config.llm, system, &prompt, cx).await
    }

    fn configured_files(&self, cx: &Context) -> [PathBuf; 2] {
        with_spare(cx.workspace().root.join(&self.config.output_path))
    }

    async fn place(&self, branch: &Branch, cx: &Context) -> Result<Place> {
        let files = match (self.config.output_path.is_empty(), self.project.folder()) {
            (false, _) => self.configured_files(cx),
            (true, Some(folder)) => with_spare(folder.join(format!("{}.md", branch.file_name(cx)))),
            (true, None) => {
                return Err(Error::config("there is no state directory").hint("set `outputPath`"));
            }
        };
        for (at, path) in files.iter().enumerate() {
            let path = cx.resolve(path);
            let file = blocking(move || Snapshot::take(path)).await?;
            if file.bytes.is_none() || file.digest() == self.project.get(&key(&file)).await? {
                return Ok(Place {
                    file,
                    instead_of: (at > 0).then(|| files[0].clone()),
                });
            }
        }
        Err(Error::conflict(format!(
            "both `{}` and `{}` were edited by hand",
            files[0].display(),
            files[1].display()
        ))
        .hint("remove one to get a new draft"))
    }

    /// Records the draft as ours, and says where it is.
    async fn saved(&self, place: &Place, text: &str) -> Result<String> {
        self.project
            .put(&key(&place.file), &digest(text.as_bytes()))
            .await?;
        self.drafts.increment();
        let kept = place
            .instead_of
            .as_ref()
            .map(|it| format!("; {} was edited by hand, and is kept", it.display()));
        Ok(format!(
            "The pull request's draft is in {}{}",
            place.file.path,
            kept.unwrap_or_default()
        ))
    }
}

fn with_spare(file: PathBuf) -> [PathBuf; 2] {
    [file.clone(), file.with_extension("new.md")]
}

fn key(file: &Snapshot) -> String {
    format!(
        "written-{}",
        &digest(file.path.absolute().as_os_str().as_encoded_bytes())[..16]
    )
}

fn is_in_repository(cx: &Context) -> bool {
    cx.workspace().root.join(".git").exists()
}

async fn write_privately(file: &Snapshot, text: &str) -> Result<()> {
    let (path, text) = (file.path.clone(), text.to_owned());
    blocking(move || {
        replace_file(path.absolute(), text.as_bytes(), 0o600)
            .map_err(|cause| Error::io(format!("write `{path}`"), cause))
    })
    .await
}
