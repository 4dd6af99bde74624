mod changes;
mod message;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::{
    Access, Context, Counter, Effect, Error, Host, ModelChoice, Output, Plan, Plugin, Registry,
    Result, Tool,
};

use self::changes::Changes;
use self::message::Kind;
use super::history::History;
use super::steps::Steps;
use crate::report::counted;

pub struct GitAutocommit {
    config: Config,
    commits: Counter,
}

/// Commits chosen files, with a message made from their diff.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Start each message with a type, as in `fix: …`.
    #[default(true)]
    conventional_commits: bool,
    /// Commit all changes when a call names no files and none are staged.
    auto_stage: bool,
    /// The type when neither the call, the model nor the paths give one.
    default_type: Kind,
    /// Have the session's model, if it has one, write the message. The session pays for the call.
    #[default(true)]
    use_llm: bool,
    /// Another `provider` or `model` for that.
    llm: ModelChoice,
}

impl Plugin for GitAutocommit {
    const NAME: &str = "git-autocommit";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            commits: host.counter("commits"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Commit>();
    }
}

/// Commits the given files and no others. Without a `message`, it writes one from their diff.
#[derive(Deserialize, JsonSchema)]
struct Commit {
    /// Files or folders. An empty list is every change; leave it out to commit what is staged.
    files: Option<Vec<String>>,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    /// The part of the project, as in `fix(parser): …`.
    scope: Option<String>,
    /// The first line.
    message: Option<String>,
    /// What follows the first line.
    body: Option<String>,
    /// Whether a model writes the message, taking any `message` as a hint.
    generate: Option<bool>,
    /// Only show the message and the files.
    #[serde(default)]
    dry_run: bool,
}

impl Tool<Commit> for GitAutocommit {
    const NAME: &str = "git_autocommit";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["git", "commit"];

    async fn prepare(&self, input: Commit, cx: &Context) -> Result<Plan<'_>> {
        let history = History::around(&cx.resolve("."), cx).await?;
        let changes =
            Changes::choose(input.files.as_deref(), self.config.auto_stage, &history, cx).await?;
        if !changes.is_staged_only && history.find("MERGE_HEAD").await?.is_some() {
            return Err(
                Error::conflict("a merge is under way, and git commits only all of it")
                    .hint("stage the files, and call this without `files`"),
            );
        }
        let (message, remark) = message::compose(&input, &self.config, &changes, cx).await;
        let remarks = [remark, changes.remark()]
            .into_iter()
            .flatten()
            .chain(cautions(&history, cx).await?);
        let remarks = Vec::from_iter(remarks);
        let listing = format!("{}\n\n{}", message, changes.listing());
        let say = move |start: String| {
            remarks.into_iter().fold(
                Output::from(format!("{start}\n\n{listing}")),
                Output::with_note,
            )
        };
        if input.dry_run {
            return Ok(Plan::new().unasked().say(say("Would commit:".into())));
        }

        let root = cx.resolve(&history.git.root);
        let mut steps = Steps::within(root.clone());
        // Should the commit fail, none of their content is left staged.
        let new = changes.pathspecs(|it| it.is_untracked);
        if !new.is_empty() {
            steps.add(&["git", "add", "--intent-to-add"], &new);
        }
        steps.add(
            &["git", "commit", "-m", &message],
            &changes.pathspecs(|_| !changes.is_staged_only),
        );
        let files = changes
            .files
            .iter()
            .map(|it| Effect::Read(cx.resolve(root.absolute().join(&it.path))));
        let plan = steps
            .effect(cx)?
            .into_iter()
            .chain(files)
            .fold(Plan::new(), Plan::and);
        let subject = if changes.is_staged_only {
            format!("{}\n{}", steps.text(cx)?, changes.listing())
        } else {
            steps.text(cx)?
        };
        Ok(plan.about(subject).then(async move |cx| {
            let history = History::around(&root, &cx).await?;
            changes.check_unchanged(&history, &cx).await?;
            steps.run(&cx).await?;
            self.commits.increment();
            let hash = history
                .git
                .text(&["rev-parse", "--short", "HEAD"], &cx)
                .await?;
            let branch = history
                .branch()
                .await?
                .map(|it| format!(" on {it}"))
                .unwrap_or_default();
            Ok(say(format!("Committed {hash}{branch}:")))
        }))
    }
}

async fn cautions(history: &History<'_>, cx: &Context) -> Result<Vec<String>> {
    let is_detached = history.branch().await?.is_none();
    let listed = history
        .git
        .text(&["worktree", "list", "--porcelain"], cx)
        .await?;
    let others = listed
        .split("\n\n")
        .filter(|it| !it.contains("\nprunable") && !it.ends_with("\nbare"))
        .count()
        .max(1)
        - 1;
    let cautions = [
        is_detached.then(|| {
            "HEAD is detached, so the commit is on no branch; `git switch -c <name>` keeps it"
                .into()
        }),
        (others > 0).then(|| {
            format!(
                "this repository has {}, where other agents may be working",
                counted(others, "other worktree")
            )
        }),
    ];
    Ok(cautions.into_iter().flatten().collect())
}
