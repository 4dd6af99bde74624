use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::BeforeTool;
use wstack_api::{
    Access, Context, Counter, Effect, Error, Health, Hook, Host, Matcher, Output, Plan, Plugin,
    ProjectPath, Registry, Result, Snapshot, Tool, Verdict,
};

use super::shelf::{Caps, Cause, Entry, Shelf};

pub struct Checkpoint {
    config: Config,
    shelf: Shelf,
    health: Arc<Health>,
    saved: Counter,
    restored: Counter,
    too_large: Counter,
}

/// Saves files before they are changed, and lets the agent put them back.
#[derive(Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The calls before which files are saved: `*`, or tool names joined by `|`. `write` and `edit`
    /// mean any call that is known to change a file, commands included.
    #[default(Matcher::new("write|edit"))]
    matcher: Matcher,
    /// With false, only `checkpoint_create` saves files.
    #[default(true)]
    auto_capture: bool,
    /// How many checkpoints a session keeps. The oldest go first.
    #[default(NonZeroUsize::new(50).unwrap())]
    max_snapshots: NonZeroUsize,
    /// Files larger than this are not saved.
    #[default(1 << 20)]
    max_file_bytes: u64,
    /// How many bytes of files a session's checkpoints hold together.
    #[default(64 << 20)]
    max_total_bytes: u64,
    /// Older checkpoints are no longer offered, and their copies go.
    #[default(NonZeroU32::new(14).unwrap())]
    max_age_days: NonZeroU32,
}

impl Plugin for Checkpoint {
    const NAME: &str = "checkpoint";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let age = Duration::from_secs(86_400) * config.max_age_days.get();
        let caps = Caps {
            count: config.max_snapshots.get(),
            bytes: config.max_total_bytes,
            age,
        };
        Ok(Self {
            config,
            shelf: Shelf {
                store: host.session_store().verbatim(),
                caps,
            },
            health: host.health().clone(),
            saved: host.counter("saved"),
            restored: host.counter("restored"),
            too_large: host.counter("tooLarge"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .tool::<Create>()
            .tool::<List>()
            .tool::<Restore>();
    }
}

impl Hook<BeforeTool> for Checkpoint {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        if !self.config.auto_capture || !self.config.matcher.matches(&call.tool, &call.effects) {
            return Ok(Verdict::Continue);
        }
        let mut files = Vec::new();
        for path in call
            .effects
            .written_paths()
            .filter(|path| path.is_in_project())
        {
            // Commands also name folders and files that they have yet to make; those hold nothing
            // to save.
            let has_state =
                path.absolute().is_file() || call.effects.writes().any(|it| it.path == *path);
            if has_state && !self.is_too_large(path) {
                files.extend(cx.load(path.absolute()).await);
            }
        }
        if files.is_empty() {
            return Ok(Verdict::Continue);
        }
        let is_restore = call.tool == <Self as Tool<Restore>>::NAME;
        let cause = if is_restore {
            Cause::BeforeRestore
        } else {
            Cause::BeforeChange
        };
        // A missing copy is worth a warning, but is no reason to stop the work.
        match self
            .save(&files, format!("before {}", call.tool), cause, cx)
            .await
        {
            Ok(_) => self.health.recovered("saving"),
            Err(error) => {
                self.health.failed("saving", &error.message);
                cx.warn(format!(
                    "checkpoint saved no copy before `{}`: {}",
                    call.tool, error.message
                ));
            }
        }
        Ok(Verdict::Continue)
    }
}

impl Checkpoint {
    fn is_too_large(&self, path: &ProjectPath) -> bool {
        let is = path
            .absolute()
            .metadata()
            .is_ok_and(|it| it.len() > self.config.max_file_bytes);
        self.too_large.add(is.into());
        is
    }

    async fn save(
        &self,
        files: &[Snapshot],
        label: String,
        cause: Cause,
        cx: &Context,
    ) -> Result<String> {
        let id = self.shelf.add(files, label, cause, cx).await?;
        self.saved.increment();
        Ok(id)
    }

    async fn find(
        &self,
        id: Option<&str>,
        path: Option<&ProjectPath>,
        cx: &Context,
    ) -> Result<Entry> {
        let is_meant = |entry: &Entry| {
            // Otherwise a second restore would take back the first.
            id.map_or(entry.cause != Cause::BeforeRestore, |id| entry.id == id)
                && path.is_none_or(|path| entry.sizes.contains_key(path.relative()))
        };
        self.shelf.entries(cx).await?.into_iter().find(is_meant).ok_or_else(|| {
            let id = id.map(|id| format!(" `{id}`")).unwrap_or_default();
            let path = path.map(|path| format!(" that holds `{path}`")).unwrap_or_default();
            Error::not_found(format!("there is no checkpoint{id}{path}")).hint(
                "`checkpoint_list` shows what is kept; files over `checkpoint.maxFileBytes` are not saved",
            )
        })
    }
}

/// Saves files as they are now, so that `checkpoint_restore` can put them back.
#[derive(Deserialize, JsonSchema)]
struct Create {
    paths: Vec<String>,
    /// What to know it by, such as "before refactor".
    label: Option<String>,
}

impl Tool<Create> for Checkpoint {
    const NAME: &str = "checkpoint_create";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Create { paths, label }: Create, cx: &Context) -> Result<Plan<'_>> {
        if paths.is_empty() {
            return Err(Error::invalid("`paths` is empty").hint("name the files to save"));
        }
        let paths: Vec<_> = paths.iter().map(|path| cx.resolve(path)).collect();
        let plan = paths
            .iter()
            .cloned()
            .map(Effect::Read)
            .fold(Plan::new(), Plan::and);
        Ok(plan.then(async move |cx| {
            let (mut files, mut large) = (Vec::new(), Vec::new());
            for path in paths {
                match path.absolute().is_file() && self.is_too_large(&path) {
                    true => large.push(path.to_string()),
                    false => files.push(cx.load(path.absolute()).await?),
                }
            }
            let large = listed("not saved, being over `checkpoint.maxFileBytes`", &large);
            if files.is_empty() {
                return Err(Error::limit(large.unwrap_or_default())
                    .hint("copy or commit such files instead"));
            }
            let id = self
                .save(&files, label.unwrap_or_default(), Cause::Asked, &cx)
                .await?;
            let names = |exists| -> Vec<_> {
                files
                    .iter()
                    .filter(|it| it.bytes.is_some() == exists)
                    .map(|it| it.path.to_string())
                    .collect()
            };
            let saved =
                listed(&format!("Saved {id}"), &names(true)).unwrap_or(format!("Saved {id}."));
            Ok(Output::from(saved)
                .with_note(listed("does not exist", &names(false)))
                .with_note(large))
        }))
    }
}

/// Lists this session's checkpoints, newest first.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// 20 by default.
    limit: Option<NonZeroUsize>,
}

impl Tool<List> for Checkpoint {
    const NAME: &str = "checkpoint_list";

    async fn prepare(&self, List { limit }: List, cx: &Context) -> Result<Plan<'_>> {
        let entries = self.shelf.entries(cx).await?;
        let describe = |entry: &Entry| {
            let file = |(path, size): (_, &Option<u64>)| json!({ "path": path, "existed": size.is_some(), "bytes": size });
            let files: Vec<_> = entry.sizes.iter().map(file).collect();
            json!({ "id": entry.id, "label": entry.label, "at": entry.at, "files": files })
        };
        let shown: Vec<_> = entries
            .iter()
            .take(limit.map_or(20, NonZeroUsize::get))
            .map(describe)
            .collect();
        Ok(Plan::new().say(Output::json(
            &json!({ "total": entries.len(), "checkpoints": shown }),
        )?))
    }
}

/// Puts files back as a checkpoint has them. It never deletes a file.
#[derive(Deserialize, JsonSchema)]
struct Restore {
    /// Such as `cp-3`. The newest, if left out.
    id: Option<String>,
    /// Restore only this file.
    path: Option<String>,
}

impl Tool<Restore> for Checkpoint {
    const NAME: &str = "checkpoint_restore";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, Restore { id, path }: Restore, cx: &Context) -> Result<Plan<'_>> {
        let only = path.map(|path| cx.resolve(path));
        let entry = self.find(id.as_deref(), only.as_ref(), cx).await?;
        let mut contents = self.shelf.contents(&entry, cx).await?;
        contents.retain(|name, _| only.as_ref().is_none_or(|only| only.relative() == name));

        let (mut plan, mut changed, mut same, mut absent) =
            (Plan::new(), Vec::new(), Vec::new(), Vec::new());
        for (name, bytes) in contents {
            let path = cx.resolve(cx.workspace().root.join(name));
            let Some(bytes) = bytes else {
                absent.push(path.to_string());
                continue;
            };
            let file = cx.load(path.absolute()).await?;
            if file.bytes.as_deref() == Some(&bytes) {
                same.push(path.to_string());
            } else {
                changed.push(path.to_string());
                plan = plan.and_write(file, bytes);
            }
        }
        Ok(plan.then(async move |_| {
            self.restored.add(changed.len() as u64);
            let done = listed(&format!("Restored from {}", entry.id), &changed);
            Ok(
                Output::from(done.unwrap_or(format!("Nothing was restored from {}.", entry.id)))
                    .with_note(listed("already as saved", &same))
                    .with_note(listed(
                        "did not exist at the checkpoint, and was not deleted",
                        &absent,
                    )),
            )
        }))
    }
}

fn listed(what: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
}
