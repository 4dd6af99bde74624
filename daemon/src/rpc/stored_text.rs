//! The one place where text that a client wants stored loses its secrets, before any handler sees
//! it.
//!
//! The only other way for text into the daemon is a turn, which scrubs its prompt, its replies and
//! its tools' output.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use wstack_api::blocking;
use wstack_api::secrets::Scrubber;
use wstack_protocol::Result;
use wstack_protocol::methods::{
    AcknowledgeMail, AddJob, ClaimLease, CreateSession, CreateTasks, EditJob, JoinAsGuest,
    LandTasks, Method, ResumeTurn, SendMail, SetRule, StartTurn, TellTask,
};

use crate::base::project::Project;
use crate::daemon::Daemon;

/// What is done about a secret in one parameter.
#[derive(Clone, Copy)]
enum Remedy {
    /// Prose reads well enough with a marker in it.
    Scrub,
    /// A name, a command or a rule would not work with one. The text is what the error calls the
    /// parameter.
    Refuse(&'static str),
}

use Remedy::{Refuse, Scrub};

const VERIFY: (&str, Remedy) = ("verify", Refuse("`--verify`"));
const ALLOW: (&str, Remedy) = ("allow", Refuse("a rule"));
const JOB_PROMPT: (&str, Remedy) = ("prompt", Refuse("the prompt"));
const NAME: (&str, Remedy) = ("name", Refuse("the name"));

/// Returns the parameters of a method that end up on disk.
fn stored_parameters(method: &str, params: &Value) -> &'static [(&'static str, Remedy)] {
    match method {
        SendMail::NAME => &[
            ("subject", Scrub),
            ("body", Scrub),
            ("idempotencyKey", Refuse("`idempotencyKey`")),
        ],
        AcknowledgeMail::NAME => &[("outcome", Scrub)],
        ClaimLease::NAME => &[("reason", Scrub), ("paths", Refuse("a path"))],
        CreateSession::NAME | JoinAsGuest::NAME => &[NAME],
        StartTurn::NAME | ResumeTurn::NAME => &[VERIFY, ALLOW],
        AddJob::NAME => &[NAME, JOB_PROMPT, VERIFY, ALLOW],
        EditJob::NAME => &[JOB_PROMPT, VERIFY, ALLOW],
        CreateTasks::NAME => &[
            ("tasks/name", NAME.1),
            ("tasks/prompt", Scrub),
            VERIFY,
            ALLOW,
        ],
        TellTask::NAME => &[("text", Scrub)],
        LandTasks::NAME => &[VERIFY],
        // Without an action, the rule is being removed.
        SetRule::NAME if !params["action"].is_null() => &[("rule", Refuse("the rule"))],
        _ => &[],
    }
}

/// Returns the parameters without secrets, or refuses them.
pub async fn admit(daemon: &Arc<Daemon>, method: &'static str, mut params: Value) -> Result<Value> {
    let mut stored = stored_parameters(method, &params).to_vec();
    stored.retain(|(name, _)| !texts_in(&mut params, name).is_empty());
    if stored.is_empty() {
        return Ok(params);
    }
    let daemon = daemon.clone();
    blocking(move || {
        let scrubber = scrubber_for(&daemon, &params);
        for (name, remedy) in stored {
            for text in texts_in(&mut params, name) {
                match remedy {
                    Scrub => *text = scrubber.scrub(std::mem::take(text)),
                    Refuse(what) => scrubber.refuse(what, text)?,
                }
            }
        }
        Ok(params)
    })
    .await
}

/// Returns a parameter's text, or those in its list. One of another type is left for the method to
/// refuse. `list/field` stands for that field of each object in a list.
fn texts_in<'a>(params: &'a mut Value, name: &str) -> Vec<&'a mut String> {
    if let Some((list, field)) = name.split_once('/') {
        let items = params.get_mut(list).and_then(Value::as_array_mut);
        let items = items.into_iter().flatten();
        return items.flat_map(|item| texts_in(item, field)).collect();
    }
    let values = match params.get_mut(name) {
        Some(Value::Array(items)) => items.iter_mut().collect(),
        other => Vec::from_iter(other),
    };
    let text = |value: &'a mut Value| {
        if let Value::String(text) = value {
            Some(text)
        } else {
            None
        }
    };
    values.into_iter().filter_map(text).collect()
}

/// Returns the scrubber of the project that the request is about, with all that the request itself
/// tells of secrets.
fn scrubber_for(daemon: &Daemon, params: &Value) -> Arc<Scrubber> {
    let Some(project) = project_of(daemon, params) else {
        return Arc::default();
    };
    let scrubber = project.scope.scrubber().clone();
    // Mail has to work while config is broken, and is then scrubbed with what was known before.
    if let Ok(loaded) = daemon.configs.load(&project) {
        scrubber.use_scanner(loaded.scanner());
        scrubber.learn(
            loaded
                .secrets()
                .iter()
                .map(|value| ("config", value.as_str())),
        );
        let env = loaded
            .config
            .environment(serde_json::from_value(params["env"].clone()).unwrap_or_default());
        scrubber.learn(
            env.secrets()
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        );
    }
    scrubber.refresh();
    scrubber
}

fn project_of(daemon: &Daemon, params: &Value) -> Option<Arc<Project>> {
    match params["cwd"].as_str() {
        Some(cwd) => daemon.projects.of(Path::new(cwd)).ok(),
        None => {
            let session = daemon
                .registry
                .find(params["sessionId"].as_str()?, None)
                .ok()?;
            Some(daemon.projects.at(session.project))
        }
    }
}
