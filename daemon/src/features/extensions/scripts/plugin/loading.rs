//! Starting a script's process, and starting it again after it was stopped or its settings changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Error, Result, lock, schema};

use super::Script;
use crate::features::extensions::Terms;
use crate::features::extensions::scripts::Limits;
use crate::features::extensions::scripts::capabilities::Capabilities;
use crate::features::extensions::scripts::engine::{Engine, Thrown};

/// After that many in one turn, it is not started again until the next.
const MAX_STOPS: u32 = 3;
/// Added to the time limit while the process starts and compiles.
const TIME_TO_COMPILE: Duration = Duration::from_secs(5);

/// A script whose `setup` has run.
pub(super) struct Loaded {
    /// Its process.
    pub engine: Engine,
    /// How long it may take to answer.
    pub limit: Duration,
    /// If these change, it is loaded anew.
    given: (Limits, BTreeMap<String, Option<String>>),
    seat: Mutex<Option<tokio::sync::OwnedMutexGuard<()>>>,
}

/// A lock for each plugin of each session, so that `setup` finds what its predecessor's `teardown`
/// stored.
#[derive(Default)]
pub(super) struct Seats(Mutex<HashMap<(String, String), Weak<Seat>>>);

type Seat = tokio::sync::Mutex<()>;

impl Seats {
    fn of(&self, session: &str, plugin: &str) -> Arc<Seat> {
        let key = (session.to_owned(), plugin.to_owned());
        let mut seats = lock(&self.0);
        seats.retain(|_, seat| seat.strong_count() > 0);
        let seat = seats.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        seats.insert(key, Arc::downgrade(&seat));
        seat
    }
}

impl Loaded {
    /// Calls one of the script's handlers.
    pub async fn run(&self, handler: u64, value: &Value) -> Result<Result<Value, Thrown>> {
        #[derive(Serialize)]
        struct Run<'a> {
            handler: u64,
            value: &'a Value,
        }
        self.engine
            .ask("run", &Run { handler, value }, self.limit)
            .await
    }

    /// Runs the script's `teardown`, and stops its process.
    pub async fn unload(&self, plugin: &Capabilities) {
        if let Ok(Err(thrown)) = self.engine.ask("teardown", &(), self.limit).await {
            plugin.report("teardown", thrown.located).await;
        }
        self.engine.stop("it was unloaded");
        lock(&self.seat).take();
    }
}

impl Script {
    /// Returns the running script, which it loads if need be. After a failure it does not try again
    /// in the same turn.
    pub(super) async fn running(&self, cx: &Context) -> Result<Arc<Loaded>> {
        if let Ok(plugin) = self.capabilities() {
            *lock(&plugin.rights) = Some(cx.idle_context());
        }
        let _alone = self.loading.lock().await;
        if let Some(loaded) = self.if_running() {
            return Ok(loaded);
        }
        if let Some(error) = lock(&self.failure).clone() {
            return Err(error);
        }
        let mut loaded = self.load(cx).await.map(Arc::new);
        match &mut loaded {
            Ok(loaded) => *lock(&self.loaded) = Some(loaded.clone()),
            Err(error) => {
                error.message = cx.scrub(error.message.clone()).await;
                let name = &self.package.name;
                let why = &error.message;
                tracing::warn!(plugin = name, "did not load: {why}");
                cx.warn(format!(
                    "the plugin {name} is not running: {why}; once it is mended, \
                     `wstack plugins reload {name}`"
                ));
                *lock(&self.failure) = Some(error.clone());
            }
        }
        self.health.note("load", &loaded);
        loaded
    }

    async fn load(&self, cx: &Context) -> Result<Loaded> {
        let plugin = self.capabilities()?;
        let terms = cx.service::<Terms>()?;
        if plugin.stops.load(Ordering::Relaxed) >= MAX_STOPS {
            return Err(Error::failed(format!(
                "it was stopped {MAX_STOPS} times in this turn"
            )));
        }
        let global = terms.limits.max_execution_time_ms;
        let own = plugin.manifest.max_execution_time_ms.unwrap_or(global);
        let limit = Duration::from_millis(own.min(global).get().into());
        if let Some(stopped) = &*lock(&self.loaded) {
            *lock(&stopped.seat) = None;
        }
        let seat = self.seats.of(cx.session_id(), &plugin.name);
        let seat = tokio::time::timeout(limit, seat.lock_owned()).await.ok();

        let engine = Engine::start(&self.package, plugin.clone(), terms.limits).await?;
        let module = engine.ask("import", &(), limit + TIME_TO_COMPILE).await??;
        engine.offer().description =
            headline(module["description"].as_str().unwrap_or_default(), 200);
        engine.limit_time(limit);
        let variables = plugin.variables(cx, &terms);
        let session = json!({
            "id": cx.session_id(),
            "projectRoot": cx.workspace().root.to_string_lossy(),
            "transcriptPath": terms.transcript.to_string_lossy(),
        });
        let surroundings = json!({
            "name": plugin.name,
            "config": self.config(&module)?,
            "env": variables,
            "session": session,
        });
        engine.ask("setup", &surroundings, limit).await??;
        let refused = engine.offer().refused_hook.take();
        match refused.map(|why| format!("one of its hooks was refused: {why}")) {
            Some(problem) if self.package.is_required => return Err(Error::failed(problem)),
            Some(problem) => cx.warn(
                cx.scrub(format!("the plugin {}: {problem}", plugin.name))
                    .await,
            ),
            None => {}
        }
        Ok(Loaded {
            engine,
            limit,
            given: (terms.limits, variables),
            seat: Mutex::new(seat),
        })
    }

    /// The user's options over the module's defaults, checked against the module's schema.
    fn config(&self, module: &Value) -> Result<Value> {
        let mut config = module
            .get("defaultConfig")
            .filter(|defaults| defaults.is_object())
            .cloned()
            .unwrap_or(json!({}));
        crate::base::config::merge(&mut config, &self.options);
        if let Some(schema) = module
            .get("configSchema")
            .filter(|schema| !schema.is_null())
        {
            let checker = schema::Checker::new(schema)
                .map_err(|why| Error::failed(format!("its `configSchema` is wrong: {why}")))?;
            checker.check(&config).map_err(|why| {
                Error::config(format!(
                    "`extensions.{}` is wrong: {why}",
                    self.package.name
                ))
            })?;
        }
        Ok(config)
    }

    /// Gives the script a fresh chance, and loads it anew if its settings have changed. It fails
    /// only if a required plugin does not load.
    pub(super) async fn begin_turn(&self, cx: &Context) -> Result<()> {
        *lock(&self.failure) = None;
        *lock(&self.last_used) = Some(Instant::now());
        let loaded = lock(&self.loaded).clone();
        let terms = cx.service::<Terms>()?;
        if let Ok(plugin) = self.capabilities() {
            plugin.stops.store(0, Ordering::Relaxed);
            if let Some(outdated) =
                loaded.filter(|loaded| loaded.given != (terms.limits, plugin.variables(cx, &terms)))
            {
                outdated.unload(plugin).await;
            }
        }
        if let Err(error) = self.running(cx).await
            && self.package.is_required
        {
            let name = &self.package.name;
            let message = format!("the guard {name} did not load: {}", error.message);
            let hint = format!("mend and reload it, or run `wstack plugins disable {name}`");
            return Err(Error::config(message).hint(hint));
        }
        Ok(())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let loaded = lock(&self.loaded).take();
        if let Some(loaded) = loaded
            && let Ok(plugin) = self.capabilities.clone()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { loaded.unload(&plugin).await });
        }
    }
}
