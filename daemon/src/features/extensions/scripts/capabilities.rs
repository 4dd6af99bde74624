//! All that a script can ask of the world, each held to its manifest and to its session's rights.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::protocol::text::headline;
use wstack_api::{
    Context, Counter, Error, ErrorKind, Health, Host, IdleContext, Mailbox, Result, Store,
    ToolSpec, lock,
};
use wstack_protocol::Draft;

use super::fetch::{self, Fetch};
use super::files;
use super::installed::Launcher;
use super::manifest::Manifest;
use crate::features::extensions::Terms;

const MAX_STATE_BYTES: usize = 1 << 20;
const MAX_COUNTERS: usize = 50;
const STATE: &str = "state";

/// Something that a script asks the daemon to do.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum HostCall {
    ReadFile {
        path: String,
    },
    WriteFile {
        path: String,
        text: String,
        append: Option<bool>,
    },
    Fetch(Fetch),
    /// It was given the variables that it may have when it started, and has asked for another.
    MissVariable {
        name: String,
    },
    GetState {
        scope: Scope,
        key: String,
    },
    SetState {
        scope: Scope,
        key: String,
        value: Option<Value>,
    },
    SendMail {
        draft: Draft,
    },
    ReadMail,
    Count {
        name: String,
        amount: u64,
    },
    Log {
        level: String,
        message: String,
    },
    Uncaught {
        message: String,
    },
}

/// Whose state a script reads or writes.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Project,
    Session,
}

/// What one script can do in one session.
pub struct Capabilities {
    /// The plugin's name.
    pub name: String,
    /// What the plugin has been allowed.
    pub manifest: Arc<Manifest>,
    /// What starts its process.
    pub launcher: Arc<Launcher>,
    /// Where its problems are shown.
    pub health: Arc<Health>,
    /// The rights of the turn that last called on the plugin.
    pub rights: Mutex<Option<Arc<dyn IdleContext>>>,
    /// How often its process was stopped since the turn began.
    pub stops: AtomicU32,
    project_store: Store,
    session_store: Store,
    refused: Counter,
    stopped: Counter,
    log_lines: RateLimit,
    letters: RateLimit,
}

impl Capabilities {
    /// Creates the capabilities of a plugin, which has no rights until a turn calls on it.
    pub fn new(name: &str, manifest: Arc<Manifest>, launcher: Arc<Launcher>, host: &Host) -> Self {
        Self {
            name: name.into(),
            manifest,
            launcher,
            health: host.health().clone(),
            rights: Mutex::default(),
            stops: AtomicU32::new(0),
            project_store: host.project_store(),
            session_store: host.session_store(),
            refused: host.counter("refused"),
            stopped: host.counter("stopped"),
            log_lines: RateLimit::per_minute(1000),
            letters: RateLimit::per_minute(60),
        }
    }

    /// Carries out a call. A refusal is reported, and answered with a value that says "no". Only
    /// other failures are errors.
    pub async fn grant(&self, call: HostCall) -> Result<Value> {
        let refusal: fn(&str) -> Value = match call {
            HostCall::Fetch(_) => fetch::refusal,
            HostCall::WriteFile { .. } | HostCall::SetState { .. } => |_| false.into(),
            HostCall::ReadMail => |_| json!([]),
            _ => |_| Value::Null,
        };
        match self.carry_out(call).await {
            Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Limit) => {
                self.refuse(&error.message).await;
                Ok(refusal(&error.message))
            }
            outcome => outcome,
        }
    }

    async fn carry_out(&self, call: HostCall) -> Result<Value> {
        Ok(match call {
            HostCall::ReadFile { path } => {
                files::read(&path, &self.manifest, &self.context()?).await?
            }
            HostCall::WriteFile { path, text, append } => {
                files::write(
                    &path,
                    text,
                    append == Some(true),
                    &self.manifest,
                    &self.context()?,
                )
                .await?
            }
            HostCall::Fetch(request) => {
                fetch::fetch(request, &self.manifest, &self.context()?).await?
            }
            HostCall::MissVariable { name } if self.manifest.permissions.env.contains(&name) => {
                return Err(Error::denied(format!(
                    "the variable {name}, because it holds a provider's key"
                )));
            }
            HostCall::MissVariable { name } => {
                return Err(Error::denied(format!(
                    "the variable {name}, which is not in `permissions.env`"
                )));
            }
            HostCall::GetState { scope, key } => self
                .store(&scope)
                .get::<Value>(STATE)
                .await?
                .and_then(|mut all| all.get_mut(key).map(Value::take))
                .into(),
            HostCall::SetState { scope, key, value } => self.remember(&scope, key, value).await?,
            HostCall::SendMail { mut draft } => {
                let mailbox = self.mailbox()?;
                if !self.letters.take() {
                    return Err(Error::limit(format!(
                        "more than {} messages in a minute",
                        self.letters.most
                    )));
                }
                draft.subject = self.scrub(draft.subject).await;
                draft.body = self.scrub(draft.body).await;
                json!(mailbox.send(&self.name, draft).await?.mail)
            }
            HostCall::ReadMail => json!(self.mailbox()?.inbox(50).await?),
            HostCall::Count { name, amount } => self.count(&name, amount)?,
            HostCall::Log { level, message } => {
                self.log(&level, message).await;
                Value::Null
            }
            HostCall::Uncaught { message } => self.report("uncaught", message).await.into(),
        })
    }

    /// Returns the variables that the manifest names, but never a provider's key.
    pub fn variables(&self, cx: &Context, terms: &Terms) -> BTreeMap<String, Option<String>> {
        let mut variables = BTreeMap::new();
        for name in &self.manifest.permissions.env {
            let value = cx.env().get(name).map(String::from);
            let is_key = value
                .as_ref()
                .is_some_and(|value| terms.provider_keys.contains(value));
            if !is_key {
                variables.insert(name.clone(), value);
            }
        }
        variables
    }

    /// Returns the session's tools that this plugin did not add.
    pub fn tools_of_others(&self) -> Vec<Arc<ToolSpec>> {
        let all = self.context().map(|cx| cx.tools()).unwrap_or_default();
        all.into_iter()
            .filter(|tool| tool.tags != [self.name.as_str()])
            .collect()
    }

    /// Counts and reports something that the plugin was not allowed to do.
    pub async fn refuse(&self, what: &str) {
        self.refused.increment();
        self.report("refused", what.into()).await;
    }

    /// Shows a problem in health and in the log, and returns it without secrets.
    pub async fn report(&self, part: &str, problem: String) -> String {
        let problem = headline(&self.scrub(problem).await, 1000);
        self.health.failed(part, &problem);
        if self.log_lines.take() {
            tracing::warn!(plugin = self.name, "{part}: {problem}");
        }
        problem
    }

    /// Counts and reports a stop of the plugin's process.
    pub fn note_stop(&self, why: &str) {
        self.stopped.increment();
        self.stops.fetch_add(1, Ordering::Relaxed);
        self.health.failed("stopped", why);
        tracing::warn!(plugin = self.name, "stopped: {why}");
    }

    /// Takes the session's secrets out of a text.
    pub async fn scrub(&self, text: String) -> String {
        match self.context() {
            Ok(cx) => cx.scrub(text).await,
            Err(_) => "[not shown, because the session has left memory]".into(),
        }
    }

    fn context(&self) -> Result<Context> {
        let rights = lock(&self.rights).clone();
        rights
            .and_then(|rights| rights.context())
            .ok_or_else(|| Error::unavailable("the session has left memory"))
    }

    fn store(&self, scope: &Scope) -> &Store {
        match scope {
            Scope::Project => &self.project_store,
            Scope::Session => &self.session_store,
        }
    }

    async fn remember(&self, scope: &Scope, key: String, value: Option<Value>) -> Result<Value> {
        let change = move |all: &mut serde_json::Map<String, Value>| {
            match value {
                Some(value) => all.insert(key, value),
                None => all.shift_remove(&key),
            };
            let text = json!([[[all]]]).to_string();
            // Stored within other objects, it must still be shallow enough to be read back.
            if text.len() > MAX_STATE_BYTES || serde_json::from_str::<Value>(&text).is_err() {
                return Err(Error::limit(
                    "state that is over 1 MiB, or nested over 120 deep",
                ));
            }
            Ok(true.into())
        };
        self.store(scope).update(STATE, change).await
    }

    fn mailbox(&self) -> Result<Arc<dyn Mailbox>> {
        if !self.manifest.permissions.mail {
            return Err(Error::denied(
                "the mailbox, because `permissions.mail` is false",
            ));
        }
        self.context()?.service()
    }

    fn count(&self, name: &str, amount: u64) -> Result<Value> {
        let known = self.health.report(&self.name).counters;
        let is_name = name.len() <= 64
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if !is_name || known.len() >= MAX_COUNTERS && !known.contains_key(name) {
            return Err(Error::limit(format!(
                "the counter `{name}`: there may be {MAX_COUNTERS}, with plain names"
            )));
        }
        self.health.counter(name).add(amount);
        Ok(Value::Null)
    }

    async fn log(&self, level: &str, message: String) {
        if level == "debug" && !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        if !self.log_lines.take() {
            return self.health.counter("logLinesDropped").increment();
        }
        // On one line, so that it cannot pass for another entry.
        let line = self.scrub(message).await.replace(char::is_control, " ");
        let text = headline(&line, 2000);
        let plugin = &self.name;
        match level {
            "debug" => tracing::debug!(plugin, "{text}"),
            "warn" => tracing::warn!(plugin, "{text}"),
            "error" => tracing::error!(plugin, "{text}"),
            _ => tracing::info!(plugin, "{text}"),
        }
    }
}

/// Allows something a number of times a minute.
struct RateLimit {
    most: u32,
    used_since: Mutex<(u32, Instant)>,
}

impl RateLimit {
    fn per_minute(most: u32) -> Self {
        Self {
            most,
            used_since: Mutex::new((0, Instant::now())),
        }
    }

    /// Counts one use, and returns whether it is within the limit.
    fn take(&self) -> bool {
        let (used, since) = &mut *lock(&self.used_since);
        if since.elapsed() > Duration::from_secs(60) {
            *used = 0;
            *since = Instant::now();
        }
        *used = used.saturating_add(1);
        *used <= self.most
    }
}
