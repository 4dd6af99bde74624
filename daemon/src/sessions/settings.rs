//! What a session keeps from one turn to the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wstack_api::{Environment, blocking, lock};
use wstack_protocol::methods::{TurnOptions, Variables};
use wstack_protocol::{Approvals, Result};

use super::Base;
use super::terms::Terms;
use crate::base::config::Config;
use crate::base::storage::document;

const FILE_NAME: &str = "settings.json";

/// The content of a session's `settings.json`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The directory that it works in.
    pub cwd: PathBuf,
    /// The last turn's variables, without the secret ones.
    pub env: Variables,
    /// The model that it was made with, or last used.
    pub model: Option<String>,
    /// Whether its turns need no approvals, unless they say otherwise.
    pub yolo: bool,
    /// Whether its turns run as under `--auto`, unless they say otherwise.
    #[serde(default)]
    pub auto: bool,
    /// Whether its turns run in the sandbox, unless they say otherwise.
    #[serde(default)]
    pub sandbox: bool,
    /// Replaces the first part of the system prompt.
    #[serde(default)]
    pub role: Option<String>,
    /// The last turn's approvals and limits, for a turn that mail starts.
    #[serde(default)]
    pub last_turn: TurnOptions,
    /// How many turns agents' mail has started since a person last wrote.
    #[serde(default)]
    pub wakes: u32,
    /// The check and limits of its turns. A file of version 0.1 has none; see [`Settings::terms`].
    #[serde(default)]
    pub terms: Option<Terms>,
    /// Set in a subagent's session once a person has given it a prompt of their own.
    #[serde(default)]
    pub prompted_by_person: bool,
    /// Where its own worktree began, if it has one. A file of version 0.1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
}

impl Settings {
    /// Reads the settings in a session's folder. May block.
    pub fn load(session: &Path) -> Result<Option<Self>> {
        document::read(&session.join(FILE_NAME))
    }

    pub(super) fn working_in(cwd: &Path) -> Self {
        Self {
            cwd: cwd.into(),
            ..Self::default()
        }
    }

    /// Returns a turn's options with the approvals and the sandbox that they leave to the session
    /// and to config filled in.
    pub fn complete(&self, options: &TurnOptions, config: &Config) -> TurnOptions {
        let usual = Approvals::from_keys(self.auto, self.yolo)
            .or(Approvals::from_keys(config.auto, config.yolo))
            .unwrap_or_default();
        let mut complete = options.clone();
        complete.set_approvals(options.approvals_or(usual));
        complete.sandbox = options.sandbox.or(Some(self.sandbox || config.sandbox));
        complete
    }

    /// Returns the terms that the next turn gets, unless it names its own.
    pub(super) fn terms(&self) -> Terms {
        match &self.terms {
            Some(terms) => terms.clone(),
            None if self.last_turn.for_parent => Terms::default(),
            None => Terms::of(&self.last_turn),
        }
    }

    /// Replaces these settings, which belong to the session in this folder, on disk first.
    pub(super) async fn replace(&mut self, next: Self, session: &Path) -> Result<()> {
        if next != *self {
            let session = session.to_owned();
            *self = blocking(move || next.save(&session).map(|()| next)).await?;
        }
        Ok(())
    }

    pub(super) fn save(&self, session: &Path) -> Result<()> {
        document::write(&session.join(FILE_NAME), self)
    }
}

/// Each session's secret variables. They outlast its stay in memory, but never reach the disk.
#[derive(Default)]
pub struct Secrets(Mutex<HashMap<String, Variables>>);

impl Secrets {
    /// Keeps the secrets in `env` for a session that has none, as after a restart.
    pub fn offer(&self, session_id: &str, env: &Environment) {
        let mut all = lock(&self.0);
        let kept = all.entry(session_id.into()).or_default();
        if kept.is_empty() {
            kept.clone_from(env.secrets());
        }
    }

    pub(super) fn keep(&self, session_id: &str, env: &Environment) {
        lock(&self.0).insert(session_id.into(), env.secrets().clone());
    }

    pub(super) fn forget(&self, session_id: &str) {
        lock(&self.0).remove(session_id);
    }

    /// Returns a session's whole environment, given the part that is stored.
    pub fn restore(&self, session_id: &str, public: &Variables) -> Variables {
        let mut variables = lock(&self.0).get(session_id).cloned().unwrap_or_default();
        variables.extend(public.clone());
        variables
    }
}
