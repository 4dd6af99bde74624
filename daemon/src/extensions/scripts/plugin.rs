//! A script as one of a session's plugins: loading it, calling on it, and loading it again after it was stopped.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::hooks::{Point, SystemPrompt};
use wstack_api::protocol::text::headline;
use wstack_api::{
    BoxFuture, Context, Dynamic, Effect, Error, Hook, Host, Occasion, Output, Plan, Response, Result,
    ToolSpec, lock, schema,
};

use super::Limits;
use super::capabilities::Capabilities;
use super::engine::{Engine, Thrown};
use super::installed::Launcher;
use super::offer::{Offer, ScriptHook};
use super::package::Package;
use crate::extensions::Terms;
use crate::extensions::outcome::{Chain, Conclusion, FailurePolicy, Outcome, Rewrites};
use crate::extensions::payloads::{self, Shown};

/// After that many in one turn, it is not started again until the next.
const MAX_STOPS: u32 = 3;
/// Added to the time limit while the process starts and compiles.
const TIME_TO_COMPILE: Duration = Duration::from_secs(5);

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

#[derive(Clone)]
pub struct Said {
    pub ok: bool,
    pub message: String,
    pub last_used: Option<Instant>,
}

struct Loaded {
    engine: Engine,
    limit: Duration,
    /// If these change, it is loaded anew.
    given: (Limits, BTreeMap<String, Option<String>>),
    seat: Mutex<Option<tokio::sync::OwnedMutexGuard<()>>>,
}

/// One for each plugin of each session, so that `setup` finds what its predecessor's `teardown` stored.
#[derive(Default)]
struct Seats(Mutex<HashMap<(String, String), Weak<Seat>>>);

type Seat = tokio::sync::Mutex<()>;

impl Seats {
    fn of(&self, session: &str, plugin: &str) -> Arc<Seat> {
        let (mut seats, key) = (lock(&self.0), (session.to_owned(), plugin.to_owned()));
        seats.retain(|_, seat| seat.strong_count() > 0);
        let seat = seats.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        seats.insert(key, Arc::downgrade(&seat));
        seat
    }
}

impl Loaded {
    async fn run(&self, handler: u64, value: &Value) -> Result<Result<Value, Thrown>> {
        #[derive(Serialize)]
        struct Run<'a> {
            handler: u64,
            value: &'a Value,
        }
        self.engine.ask("run", &Run { handler, value }, self.limit).await
    }

    async fn unload(&self, plugin: &Capabilities) {
        if let Ok(Err(thrown)) = self.engine.ask("teardown", &(), self.limit).await {
            plugin.report("teardown", thrown.located).await;
        }
        self.engine.stop("it was unloaded");
        lock(&self.seat).take();
    }
}

impl Script {
    pub(super) fn new(package: Arc<Package>, launcher: Arc<Launcher>, options: &Value, host: &Host) -> Self {
        let capabilities = package
            .manifest()
            .map(|it| Arc::new(Capabilities::new(&package.name, it.clone(), launcher, host)));
        let (loaded, failure, loading, rewrites, last_used, said) = Default::default();
        let (health, seats) = (host.health().clone(), host.daemon_shared());
        Self {
            package,
            options: options.clone(),
            capabilities,
            health,
            seats,
            loaded,
            failure,
            loading,
            rewrites,
            last_used,
            said,
        }
    }

    /// Adds what is known only once it has loaded.
    pub fn describe(&self, info: &mut wstack_protocol::PluginInfo) {
        self.offered(|offer| {
            info.tools = offer.tools.values().map(|it| it.name.clone()).collect();
            info.hooks = offer.hooks.values().map(|it| it.spelling.clone()).collect();
            if info.description.is_empty() {
                info.description = offer.description.clone();
            }
        });
    }

    /// Its last answer to [`ask_health`](Self::ask_health).
    pub fn said(&self) -> Option<Said> {
        lock(&self.said).clone()
    }

    pub fn is_loaded(&self) -> bool {
        lock(&self.loaded).is_some()
    }

    fn offered<T: Default>(&self, look: impl FnOnce(&Offer) -> T) -> T {
        lock(&self.loaded).as_ref().map(|it| look(&it.engine.offer())).unwrap_or_default()
    }

    fn capabilities(&self) -> Result<&Arc<Capabilities>> {
        self.capabilities.as_ref().map_err(Error::clone)
    }

    async fn running(&self, cx: &Context) -> Result<Arc<Loaded>> {
        if let Ok(plugin) = self.capabilities() {
            *lock(&plugin.rights) = Some(cx.standby());
        }
        let _alone = self.loading.lock().await;
        if let Some(loaded) = lock(&self.loaded).clone().filter(|it| it.engine.is_running()) {
            return Ok(loaded);
        }
        lock(&self.failure).clone().map_or(Ok(()), Err)?;
        let mut loaded = self.load(cx).await.map(Arc::new);
        match &mut loaded {
            Ok(loaded) => *lock(&self.loaded) = Some(loaded.clone()),
            Err(error) => {
                error.message = cx.scrub(error.message.clone()).await;
                let (name, why) = (&self.package.name, &error.message);
                tracing::warn!(plugin = name, "did not load: {why}");
                cx.warn(format!("the plugin {name} is not running: {why}; once it is mended, `wstack plugins reload {name}`"));
                *lock(&self.failure) = Some(error.clone());
            }
        }
        self.health.note("load", &loaded);
        loaded
    }

    async fn load(&self, cx: &Context) -> Result<Loaded> {
        let (plugin, terms) = (self.capabilities()?, cx.service::<Terms>()?);
        if plugin.stops.load(Ordering::Relaxed) >= MAX_STOPS {
            return Err(Error::failed(format!("it was stopped {MAX_STOPS} times in this turn")));
        }
        let global = terms.limits.max_execution_time_ms;
        let limit = Duration::from_millis(
            plugin.manifest.max_execution_time_ms.map_or(global, |own| own.min(global)).get().into(),
        );
        lock(&self.loaded).iter().for_each(|stopped| drop(lock(&stopped.seat).take()));
        let seat =
            tokio::time::timeout(limit, self.seats.of(cx.session_id(), &plugin.name).lock_owned()).await.ok();

        let engine = Engine::start(&self.package, plugin.clone(), terms.limits).await?;
        let module = engine.ask("import", &(), limit + TIME_TO_COMPILE).await??;
        engine.offer().description = headline(module["description"].as_str().unwrap_or_default(), 200);
        engine.limit_time(limit);
        let variables = plugin.variables(cx, &terms);
        let session = json!({
            "id": cx.session_id(),
            "projectRoot": cx.workspace().root.to_string_lossy(),
            "transcriptPath": terms.transcript.to_string_lossy(),
        });
        let surroundings = json!({ "name": plugin.name, "config": self.config(&module)?, "env": variables, "session": session });
        engine.ask("setup", &surroundings, limit).await??;
        let refused = engine.offer().refused_hook.take();
        match refused.map(|why| format!("one of its hooks was refused: {why}")) {
            Some(problem) if self.package.is_required => return Err(Error::failed(problem)),
            Some(problem) => cx.warn(cx.scrub(format!("the plugin {}: {problem}", plugin.name)).await),
            None => {}
        }
        Ok(Loaded { engine, limit, given: (terms.limits, variables), seat: Mutex::new(seat) })
    }

    /// The user's options over the module's defaults, checked against the module's schema.
    fn config(&self, module: &Value) -> Result<Value> {
        let mut config =
            module.get("defaultConfig").filter(|it| it.is_object()).cloned().unwrap_or(json!({}));
        crate::config::merge(&mut config, &self.options);
        if let Some(schema) = module.get("configSchema").filter(|it| !it.is_null()) {
            let checker = schema::Checker::new(schema)
                .map_err(|it| Error::failed(format!("its `configSchema` is wrong: {it}")))?;
            checker
                .check(&config)
                .map_err(|it| Error::config(format!("`extensions.{}` is wrong: {it}", self.package.name)))?;
        }
        Ok(config)
    }

    async fn begin_turn(&self, cx: &Context) -> Result<()> {
        *lock(&self.failure) = None;
        *lock(&self.last_used) = Some(Instant::now());
        let (loaded, terms) = (lock(&self.loaded).clone(), cx.service::<Terms>()?);
        if let Ok(plugin) = self.capabilities() {
            plugin.stops.store(0, Ordering::Relaxed);
            if let Some(outdated) =
                loaded.filter(|it| it.given != (terms.limits, plugin.variables(cx, &terms)))
            {
                outdated.unload(plugin).await;
            }
        }
        let name = &self.package.name;
        self.running(cx).await.err().filter(|_| self.package.is_required).map_or(Ok(()), |error| {
            Err(Error::config(format!("the guard {name} did not load: {}", error.message))
                .hint(format!("mend and reload it, or run `wstack plugins disable {name}`")))
        })
    }

    pub async fn ask_health(&self) -> Result<()> {
        let Some(loaded) = lock(&self.loaded).clone().filter(|it| it.engine.is_running()) else {
            return Ok(());
        };
        let (plugin, said) = (self.capabilities()?, loaded.engine.ask("health", &(), loaded.limit).await?);
        let said = said.unwrap_or_else(|thrown| json!({ "ok": false, "message": thrown.located }));
        let message = headline(&plugin.scrub(said["message"].as_str().unwrap_or_default().into()).await, 300);
        *lock(&self.said) =
            Some(Said { ok: said["ok"] != false, message, last_used: *lock(&self.last_used) });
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
            Error::failed(format!("the plugin {} failed: {}", self.package.name, error.message))
        };
        let loaded = self.running(cx).await.map_err(failed)?;
        let handler =
            find(&loaded.engine.offer()).ok_or_else(|| Error::not_found("the plugin has withdrawn it"))?;
        let Some(ran) = cx.cancellation().run_until_cancelled(loaded.run(handler, argument)).await else {
            // It would otherwise go on writing and fetching.
            loaded.engine.stop("its call was cancelled");
            return Err(Error::cancelled("the call was interrupted, and may have had effects"));
        };
        match ran.map_err(failed)? {
            Err(thrown) if thrown.is_fault => {
                Err(failed(Error::failed(self.capabilities()?.report("call", thrown.located).await)))
            }
            ran => ran.map_err(|thrown| Error::failed(thrown.message)),
        }
    }

    async fn ask_hook<E: Shown>(
        loaded: &Loaded,
        (handler, hook): (u64, &ScriptHook),
        chain: &mut Chain<'_, E>,
        cx: &Context,
    ) -> Result<()> {
        let mut payload = payloads::payload(chain.event(), &hook.spelling, cx);
        // A tool's output has not had its secrets removed yet.
        if let Some(Value::String(output)) = payload.get_mut("output") {
            let clean = cx.scrub(std::mem::take(output)).await;
            payload.pointer_mut("/toolResult/content").into_iter().for_each(|it| *it = clean.as_str().into());
            payload["output"] = clean.into();
        }
        // WrongStack's hooks block by their answer, so there a throw is only a failure.
        let blocks_by_throwing = E::Verdict::CAN_BLOCK && hook.spelling.starts_with(char::is_lowercase);
        chain.add(match loaded.run(handler, &payload).await? {
            Err(thrown) if blocks_by_throwing && !thrown.is_fault => Outcome::blocking(thrown.message),
            answer => Outcome::read(answer?, &payload)?,
        })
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
        offer.hooks.values().any(|it| it.point == point)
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
            self.tools().iter().filter(|it| it.name == tool).try_for_each(|spec| spec.check(input))?;
            let find =
                move |offer: &Offer| offer.tools.iter().find(|(_, it)| it.name == tool).map(|(id, _)| *id);
            Ok(Plan::new().and(Effect::Opaque).about(input.to_string()).then(async move |cx| {
                match self.call(find, input, &cx).await? {
                    Value::String(text) => Ok(text.into()),
                    Value::Null => Ok("Done.".into()),
                    other => Output::json(&other),
                }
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
            let find = |offer: &Offer| offer.commands.iter().find(|(_, it)| it.0 == name).map(|(id, _)| *id);
            let answer = self.call(find, &arguments.into(), cx).await?;
            Ok(match (answer["prompt"].as_str(), answer.as_str().or(answer["message"].as_str())) {
                (Some(prompt), _) => Response::Prompt(prompt.into()),
                (_, text) => Response::Show(text.unwrap_or("Done.").into()),
            })
        })
    }
}

impl<E: Shown> Hook<E> for Script {
    async fn on(&self, event: &E, cx: &Context) -> Result<E::Verdict> {
        let (running, mut chain) = (self.running(cx).await, Chain::new(event, &self.rewrites));
        if let (Err(error), true) = (&running, E::GUARDS && self.package.is_required) {
            chain.add(Outcome::blocking(format!("it is not running: {}", error.message)))?;
        }
        let hooks: Vec<_> = self.offered(|offer| {
            offer
                .hooks
                .iter()
                .filter(|(_, it)| it.point == E::NAME)
                .map(|(id, it)| (*id, it.clone()))
                .collect()
        });
        for (handler, hook) in hooks {
            if hook.matcher.as_ref().is_some_and(|it| !chain.event().matches(it)) || !chain.turn_to(handler) {
                continue;
            }
            let asked = match &running {
                Ok(loaded) => Self::ask_hook(loaded, (handler, &hook), &mut chain, cx).await,
                Err(error) => Err(error.clone()),
            };
            let Err(error) = asked else { continue };
            // A stop is in its health already.
            let problem = match running.as_ref().is_ok_and(|it| it.engine.is_running()) {
                true => self.capabilities()?.report(&format!("{} hook", hook.spelling), error.message).await,
                false => error.message,
            };
            cx.warn(format!("the plugin {} failed at {}: {problem}", self.package.name, hook.spelling));
            if E::GUARDS && hook.failure_policy != Some(FailurePolicy::Open) {
                chain.add(Outcome::blocking(format!("its {} hook failed: {problem}", hook.spelling)))?;
            }
        }
        if (event as &dyn Any).is::<SystemPrompt>() {
            chain.add(Outcome { context: self.tool_notice(), ..Outcome::default() })?;
        }
        Ok(chain.verdict())
    }
}

impl Script {
    /// Its tools are deferred, and a model would not know to search for them.
    fn tool_notice(&self) -> Option<String> {
        let line = |tool: &Arc<ToolSpec>| {
            format!(
                "\n- {} {}: {}",
                tool.name,
                schema::signature(&tool.input_schema),
                headline(&tool.description, 120)
            )
        };
        let lines: String = self.tools().iter().take(20).map(line).collect();
        (!lines.is_empty())
            .then(|| format!("The plugin {} adds tools for `tool_use`:{lines}", self.package.name))
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let (loaded, runtime) = (lock(&self.loaded).take(), tokio::runtime::Handle::try_current());
        if let (Some(loaded), Ok(plugin), Ok(runtime)) = (loaded, self.capabilities.clone(), runtime) {
            runtime.spawn(async move { loaded.unload(&plugin).await });
        }
    }
}
