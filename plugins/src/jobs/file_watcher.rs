use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::hooks::AgentStart;
use wstack_api::jobs::{FileEvent, NewWatch, Watches};
use wstack_api::{
    Access, CancellationToken, Context, Counter, Effect, Error, Health, Hook, Host, Output, Plan,
    Plugin, Registry, Result, Tool,
};

pub struct FileWatcher {
    config: Config,
    health: Arc<Health>,
    has_set_up: AtomicBool,
    unloaded: CancellationToken,
    started: Counter,
}

/// Watches files for an agent, which hears of changes by mail, and reports changed dependency
/// manifests.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Changes are reported together once files have been quiet this long.
    #[default(500)]
    debounce_ms: u64,
    /// Files, folders or globs, from the project's root, that each session watches from its first
    /// turn on.
    watch_on_startup: Vec<String>,
    /// End a session's watches when it leaves memory or the plugin is reloaded. With false they
    /// last until the daemon stops.
    #[default(true)]
    auto_unwatch_on_exit: bool,
    /// Keep an index of up to 1,000 files that have changed during the session, which `watch_list`
    /// shows.
    auto_index: bool,
    /// The folder that `autoIndex` covers, from the project's root.
    index_project_root: String,
    /// Mails changes of `package.json`, `go.mod`, `Cargo.toml` and other manifests.
    dep_watcher: DepWatcher,
}

/// Mails changes of `package.json`, `go.mod` and the like.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct DepWatcher {
    /// Watch the manifests.
    enabled: bool,
    /// The agent that is told. If there is none of this name, the user is.
    #[default("tech-stack")]
    target_agent: String,
    /// How long the manifests must be quiet before mail is sent.
    #[default(3000)]
    debounce_ms: u64,
}

impl Plugin for FileWatcher {
    const NAME: &str = "file-watcher";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let (health, started) = (host.health().clone(), host.counter("started"));
        Ok(Self {
            config,
            health,
            started,
            has_set_up: false.into(),
            unloaded: CancellationToken::new(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .tool::<Start>()
            .tool::<Stop>()
            .tool::<List>();
    }
}

impl Drop for FileWatcher {
    fn drop(&mut self) {
        if self.config.auto_unwatch_on_exit {
            self.unloaded.cancel();
        }
    }
}

impl Hook<AgentStart> for FileWatcher {
    async fn on(&self, _: &AgentStart, cx: &Context) -> Result<()> {
        if self.has_set_up.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let Config {
            watch_on_startup,
            auto_index,
            index_project_root,
            dep_watcher,
            ..
        } = &self.config;
        if !watch_on_startup.is_empty() {
            self.set_up("watchOnStartup", watch_on_startup, false, cx)
                .await;
        }
        if *auto_index {
            self.set_up(
                "autoIndex",
                std::slice::from_ref(index_project_root),
                true,
                cx,
            )
            .await;
        }
        if dep_watcher.enabled {
            let (to, debounce) = (
                dep_watcher.target_agent.clone(),
                Duration::from_millis(dep_watcher.debounce_ms),
            );
            if let Err(error) = watches(cx)?.report_manifests(to, debounce).await {
                self.complain("depWatcher", &error.message, cx);
            }
        }
        Ok(())
    }
}

impl FileWatcher {
    fn watch(&self, paths: Vec<String>) -> NewWatch {
        let (debounce, until) = (
            Duration::from_millis(self.config.debounce_ms),
            self.unloaded.clone(),
        );
        NewWatch {
            paths,
            events: FileEvent::ALL.into(),
            recursive: true,
            debounce,
            index: false,
            until,
        }
    }

    async fn set_up(&self, option: &str, paths: &[String], index: bool, cx: &Context) {
        // Config means the same wherever in the project a session starts.
        let from_root = |path| {
            cx.workspace()
                .root
                .join(path)
                .to_string_lossy()
                .into_owned()
        };
        let watch = NewWatch {
            index,
            ..self.watch(paths.iter().map(from_root).collect())
        };
        let started = async { watches(cx)?.start(watch).await }.await;
        if let Some(problem) =
            started.map_or_else(|error| Some(error.message), |watch| watch.problem)
        {
            self.complain(option, &problem, cx);
        }
    }

    fn complain(&self, option: &str, problem: &str, cx: &Context) {
        self.health.failed(option, problem);
        cx.warn(format!("`file-watcher.{option}`: {problem}"));
    }
}

fn watches(cx: &Context) -> Result<Arc<dyn Watches>> {
    cx.service()
}

/// Watches files. What others change there reaches you as mail, at your next step.
#[derive(Deserialize, JsonSchema)]
struct Start {
    /// Files, folders or globs. Ignored files are left out.
    paths: Vec<String>,
    /// All three by default.
    events: Option<Vec<FileEvent>>,
    /// Whether a folder's subfolders count; true by default.
    recursive: Option<bool>,
}

impl Tool<Start> for FileWatcher {
    const NAME: &str = "watch_start";
    const ACCESS: Access = super::ASKS;

    async fn prepare(
        &self,
        Start {
            paths,
            events,
            recursive,
        }: Start,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let events = events.unwrap_or(FileEvent::ALL.into());
        if paths.is_empty() || events.is_empty() {
            return Err(Error::invalid("there is nothing to watch")
                .hint("give at least one path and one event"));
        }
        let plan = paths.iter().fold(Plan::new(), |plan, path| {
            plan.and(Effect::Read(cx.resolve(path)))
        });
        let watch = NewWatch {
            events,
            recursive: recursive.unwrap_or(true),
            ..self.watch(paths)
        };
        Ok(plan.then(async move |cx| {
            let watch = watches(&cx)?.start(watch).await?;
            self.started.increment();
            Output::json(&watch)
        }))
    }
}

/// Ends one of this session's file watches.
#[derive(Deserialize, JsonSchema)]
struct Stop {
    watch_id: String,
}

impl Tool<Stop> for FileWatcher {
    const NAME: &str = "watch_stop";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Stop { watch_id }: Stop, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().about(&watch_id).then(async move |cx| {
            watches(&cx)?.stop(&watch_id)?;
            Ok(Output::from(format!("Stopped {watch_id}.")))
        }))
    }
}

/// Lists this session's file watches.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<List> for FileWatcher {
    const NAME: &str = "watch_list";

    async fn prepare(&self, _: List, cx: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().say(Output::json(&watches(cx)?.list()?)?))
    }
}
