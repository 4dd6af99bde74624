//! A script as one of a session's plugins, with its tools and commands.

mod hooks;
mod loading;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};
use wstack_api::hooks::{Point, SystemPrompt};
use wstack_api::protocol::text::headline;
use wstack_api::{
    BoxFuture, Context, Dynamic, Effect, Error, Host, Occasion, Output, Plan, Response, Result,
    ToolSpec, lock,
};

use self::loading::{Loaded, Seats};
use super::capabilities::Capabilities;
use super::installed::Launcher;
use super::offer::Offer;
use super::package::Package;
use crate::features::extensions::outcome::Rewrites;

/// One script plugin in one session. Its process starts when it is first needed.
pub struct Script {
    package: Arc<Package>,
    options: Value,
    /// An error if the manifest is wrong.
    capabilities: Result<Arc<Capabilities>>,
    health: Arc<wstack_api::Health>,
    seats: Arc<Seats>,
    /// The last one that loaded. If it has stopped, it still says which hooks are going unasked.
    loaded: Mutex<Option<Arc<Loaded>>>,
    /// Why it did not load in this turn.
    failure: Mutex<Option<Error>>,
    loading: tokio::sync::Mutex<()>,
    rewrites: Rewrites,
    last_used: Mutex<Option<Instant>>,
    said: Mutex<Option<Said>>,
}

/// What a script said of its own health.
#[derive(Clone)]
pub struct Said {
    /// Whether it is well.
    pub ok: bool,
    /// Its own words, without secrets.
    pub message: String,
    /// When a turn last used it.
    pub last_used: Option<Instant>,
}

impl Script {
    /// Creates the plugin with the user's options. Its process is not started yet.
    pub(super) fn new(
        package: Arc<Package>,
        launcher: Arc<Launcher>,
        options: &Value,
        host: &Host,
    ) -> Self {
        let capabilities = package.manifest().map(|manifest| {
            Arc::new(Capabilities::new(
                &package.name,
                manifest.clone(),
                launcher,
                host,
            ))
        });
        Self {
            package,
            options: options.clone(),
            capabilities,
            health: host.health().clone(),
            seats: host.daemon_shared(),
            loaded: Mutex::default(),
            failure: Mutex::default(),
            loading: Default::default(),
            rewrites: Rewrites::default(),
            last_used: Mutex::default(),
            said: Mutex::default(),
        }
    }

    /// Adds what is known only once it has loaded.
    pub fn describe(&self, info: &mut wstack_protocol::PluginInfo) {
        self.offered(|offer| {
            info.tools = offer.tools.values().map(|tool| tool.name.clone()).collect();
            info.hooks = offer
                .hooks
                .values()
                .map(|hook| hook.spelling.clone())
                .collect();
            if info.description.is_empty() {
                info.description = offer.description.clone();
            }
        });
    }

    /// Returns its last answer to [`ask_health`](Self::ask_health).
    pub fn said(&self) -> Option<Said> {
        lock(&self.said).clone()
    }

    /// Returns whether it has loaded in this session.
    pub fn is_loaded(&self) -> bool {
        lock(&self.loaded).is_some()
    }

    fn if_running(&self) -> Option<Arc<Loaded>> {
        let loaded = lock(&self.loaded).clone();
        loaded.filter(|loaded| loaded.engine.is_running())
    }

    fn offered<T: Default>(&self, look: impl FnOnce(&Offer) -> T) -> T {
        lock(&self.loaded)
            .as_ref()
            .map(|loaded| look(&loaded.engine.offer()))
            .unwrap_or_default()
    }

    fn capabilities(&self) -> Result<&Arc<Capabilities>> {
        self.capabilities.as_ref().map_err(Error::clone)
    }

    /// Asks the script how it is, if it is running.
    pub async fn ask_health(&self) -> Result<()> {
        let Some(loaded) = self.if_running() else {
            return Ok(());
        };
        let plugin = self.capabilities()?;
        let said = loaded.engine.ask("health", &(), loaded.limit).await?;
        let said = said.unwrap_or_else(|thrown| json!({ "ok": false, "message": thrown.located }));
        let message = said["message"].as_str().unwrap_or_default();
        let message = headline(&plugin.scrub(message.into()).await, 300);
        *lock(&self.said) = Some(Said {
            ok: said["ok"] != false,
            message,
            last_used: *lock(&self.last_used),
        });
        Ok(())
    }

    /// Runs a tool or a command.
    async fn call(
        &self,
        find: impl FnOnce(&Offer) -> Option<u64>,
        argument: &Value,
        cx: &Context,
    ) -> Result<Value> {
        let failed = |error: Error| {
            Error::failed(format!(
                "the plugin {} failed: {}",
                self.package.name, error.message
            ))
        };
        let loaded = self.running(cx).await.map_err(failed)?;
        let handler = find(&loaded.engine.offer())
            .ok_or_else(|| Error::not_found("the plugin has withdrawn it"))?;
        let Some(ran) = cx
            .cancellation()
            .run_until_cancelled(loaded.run(handler, argument))
            .await
        else {
            // It would otherwise go on writing and fetching.
            loaded.engine.stop("its call was cancelled");
            return Err(Error::cancelled(
                "the call was interrupted, and may have had effects",
            ));
        };
        match ran.map_err(failed)? {
            Err(thrown) if thrown.is_fault => Err(failed(Error::failed(
                self.capabilities()?.report("call", thrown.located).await,
            ))),
            ran => ran.map_err(|thrown| Error::failed(thrown.message)),
        }
    }
}

impl Dynamic for Script {
    fn wake<'a>(&'a self, occasion: Occasion<'a>, cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match occasion {
                Occasion::Turn => return self.begin_turn(cx).await,
                _ if !self.is_loaded() => _ = self.running(cx).await,
                _ => {}
            }
            Ok(())
        })
    }

    /// Until it has loaded, as after a reload in the middle of a turn, it may have a hook anywhere.
    fn listens(&self, point: &str) -> bool {
        let Some(loaded) = lock(&self.loaded).clone() else {
            return lock(&self.failure).is_none() || self.package.is_required;
        };
        let offer = loaded.engine.offer();
        offer.hooks.values().any(|hook| hook.point == point)
            || point == SystemPrompt::NAME && !offer.tools.is_empty()
    }

    fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        self.offered(|offer| offer.tools.values().cloned().collect())
    }

    fn commands(&self) -> Vec<(String, String)> {
        self.offered(|offer| offer.commands.values().cloned().collect())
    }

    fn prepare<'a>(
        &'a self,
        tool: &'a str,
        input: &'a Value,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Plan<'a>>> {
        Box::pin(async move {
            for spec in self.tools().iter().filter(|spec| spec.name == tool) {
                spec.check(input)?;
            }
            let find = move |offer: &Offer| {
                offer
                    .tools
                    .iter()
                    .find(|(_, spec)| spec.name == tool)
                    .map(|(id, _)| *id)
            };
            Ok(Plan::new()
                .and(Effect::Opaque)
                .about(input.to_string())
                .then(async move |cx| match self.call(find, input, &cx).await? {
                    Value::String(text) => Ok(text.into()),
                    Value::Null => Ok("Done.".into()),
                    other => Output::json(&other),
                }))
        })
    }

    fn run_command<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a str,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Response>> {
        Box::pin(async move {
            let find = |offer: &Offer| {
                offer
                    .commands
                    .iter()
                    .find(|(_, (command, _))| command == name)
                    .map(|(id, _)| *id)
            };
            let answer = self.call(find, &arguments.into(), cx).await?;
            if let Some(prompt) = answer["prompt"].as_str() {
                return Ok(Response::Prompt(prompt.into()));
            }
            let text = answer.as_str().or(answer["message"].as_str());
            Ok(Response::Show(text.unwrap_or("Done.").into()))
        })
    }
}
