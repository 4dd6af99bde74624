//! What a session keeps from one turn to the next.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use wstack_api::{Environment, blocking, lock};
use wstack_protocol::methods::{TurnOptions, Variables};
use wstack_protocol::{Amount, Approvals, Result};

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
    /// The US dollars that all of its turns may spend, until a person gives it a prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<Amount>,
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
pub struct Secrets {
    /// By session id. A job keeps its own here too, so that a restart hands them on.
    kept: Mutex<HashMap<String, Kept>>,
    changes: watch::Sender<()>,
    /// Fires once the last daemon's secrets have come, or will not.
    settled: CancellationToken,
}

#[derive(Default)]
struct Kept {
    variables: Variables,
    /// Whether they came with the session's own prompt, and were not only offered afterwards.
    is_own: bool,
}

impl Secrets {
    /// Keeps the secrets in `env` for a session that has none of its own, as after a crash. It
    /// replaces none that was offered before.
    pub fn offer(&self, session_id: &str, env: &Environment) {
        self.add(session_id, env.secrets().clone());
        self.announce_change();
    }

    /// Returns a receiver that hears of each offer, and of each key that is stored.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Has the work that waits for a key look again.
    pub fn announce_change(&self) {
        self.changes.send_replace(());
    }

    /// Returns all secrets by session id, for the next daemon's [`take_over`](Self::take_over).
    pub fn hand_over(&self) -> BTreeMap<String, Variables> {
        let mut all = BTreeMap::new();
        for (session_id, kept) in lock(&self.kept).iter() {
            if !kept.variables.is_empty() {
                all.insert(session_id.clone(), kept.variables.clone());
            }
        }
        all
    }

    /// Keeps the secrets that the last daemon held.
    pub fn take_over(&self, all: BTreeMap<String, Variables>) {
        for (session_id, variables) in all {
            self.add(&session_id, variables);
        }
        self.settle();
        self.announce_change();
    }

    /// Waits until a restart has brought the last daemon's secrets, if one is under way. Work that
    /// starts by itself would otherwise get ahead of its key.
    pub async fn settled(&self) {
        self.settled.cancelled().await;
    }

    pub(super) fn settle(&self) {
        self.settled.cancel();
    }

    fn add(&self, session_id: &str, variables: Variables) {
        let mut all = lock(&self.kept);
        let kept = all.entry(session_id.into()).or_default();
        if kept.is_own {
            return;
        }
        for (name, value) in variables {
            kept.variables.entry(name).or_insert(value);
        }
    }

    /// Keeps the secrets in `env` in place of any earlier ones.
    pub fn keep(&self, session_id: &str, env: &Environment) {
        let kept = Kept {
            variables: env.secrets().clone(),
            is_own: !env.secrets().is_empty(),
        };
        lock(&self.kept).insert(session_id.into(), kept);
    }

    /// Drops a session's secrets.
    pub fn forget(&self, session_id: &str) {
        lock(&self.kept).remove(session_id);
    }

    /// Returns a session's whole environment, given the part that is stored.
    pub fn restore(&self, session_id: &str, public: &Variables) -> Variables {
        let all = lock(&self.kept);
        let kept = all.get(session_id).map(|kept| kept.variables.clone());
        let mut variables = kept.unwrap_or_default();
        variables.extend(public.clone());
        variables
    }
}
