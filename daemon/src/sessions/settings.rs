//! What a session keeps from one turn to the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wstack_api::{Environment, lock};
use wstack_protocol::Result;
use wstack_protocol::methods::{TurnOptions, Variables};

use super::terms::Terms;
use crate::base::storage::document;

const FILE_NAME: &str = "settings.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub cwd: PathBuf,
    /// Without its secrets.
    pub env: Variables,
    pub model: Option<String>,

    pub yolo: bool,
    #[serde(default)]
    pub sandbox: bool,
    /// Replaces the first part of the system prompt.
    #[serde(default)]
    pub role: Option<String>,
    /// The last turn's approvals and limits, for a turn that mail starts.
    #[serde(default)]
    pub last_turn: TurnOptions,
    /// Turns that agents' mail has started since a person last wrote.
    #[serde(default)]
    pub wakes: u32,
    /// Missing in a file of version 0.1; [`Settings::terms`] makes up for that.
    #[serde(default)]
    pub terms: Option<Terms>,
    /// Set in a subagent's session once a person has given it a prompt of their own.
    #[serde(default)]
    pub prompted_by_person: bool,
}

impl Settings {
    /// The terms that the next turn gets, unless it names its own.
    pub(super) fn terms(&self) -> Terms {
        match &self.terms {
            Some(terms) => terms.clone(),
            None if self.last_turn.for_parent => Terms::default(),
            None => Terms::of(&self.last_turn),
        }
    }

    /// The last turn's approvals, for a turn that mail starts. Its terms are the session's, like
    /// any turn's.
    pub fn options_for_waking(&self) -> TurnOptions {
        let last = &self.last_turn;
        TurnOptions {
            yolo: last.yolo,
            accept_edits: last.accept_edits,
            allow: last.allow.clone(),
            no_prompts: last.no_prompts,
            approval_timeout_ms: last.approval_timeout_ms,
            // A slash command may have put the session in the sandbox since.
            sandbox: if self.sandbox {
                Some(true)
            } else {
                last.sandbox
            },
            umask: last.umask,
            unattended: true,
            ..TurnOptions::default()
        }
    }

    /// Reads the settings in a session's folder. May block.
    pub fn load(session: &Path) -> Result<Option<Self>> {
        document::read(&session.join(FILE_NAME))
    }

    pub(super) fn save(&self, session: &Path) -> Result<()> {
        document::write(&session.join(FILE_NAME), self)
    }
}

/// Each session's secret variables. They outlast its stay in memory, but never reach the disk.
#[derive(Default)]
pub struct Secrets(Mutex<HashMap<String, Variables>>);

impl Secrets {
    pub fn keep(&self, session_id: &str, env: &Environment) {
        lock(&self.0).insert(session_id.into(), env.secrets().clone());
    }

    /// Leaves a session that has secrets as it is.
    pub fn offer(&self, session_id: &str, env: &Environment) {
        let mut all = lock(&self.0);
        let kept = all.entry(session_id.into()).or_default();
        if kept.is_empty() {
            kept.clone_from(env.secrets());
        }
    }

    pub fn forget(&self, session_id: &str) {
        lock(&self.0).remove(session_id);
    }

    pub(super) fn restore(&self, session_id: &str, public: &Variables) -> Variables {
        lock(&self.0)
            .get(session_id)
            .into_iter()
            .flatten()
            .chain(public)
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    }
}
