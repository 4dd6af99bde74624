//! Tasks and sessions whose key was lost with an earlier daemon, and the giving of another.

use std::sync::Arc;

use wstack_protocol::methods::{Pause, Supplied, SupplySecrets, Variables};
use wstack_protocol::{Result, TaskReason};

use super::Services;
use super::book::Entry;
use super::roll::{Found, Roll};
use super::task::Task;
use crate::sessions::EarlierWork;

/// Gives a terminal's secrets to the work that waits for them.
pub struct Supplier {
    services: Arc<Services>,
    roll: Roll,
}

impl Supplier {
    pub(super) fn new(services: Arc<Services>, roll: Roll) -> Self {
        Self { services, roll }
    }

    /// Carries out `turn/supply`. Whatever can go on no longer counts as waiting when it returns.
    pub async fn supply(&self, request: SupplySecrets) -> Result<Vec<Supplied>> {
        if request.names.is_empty() {
            return Ok(self.supply_all(&request.env).await);
        }
        let main = self.roll.main_of(&request.cwd)?;
        let mut ids = Vec::new();
        for name in &request.names {
            ids.push(match self.roll.find(name, &main).await? {
                Found::Task(entry) => entry.task().id.clone(),
                Found::Session(session) => session.id,
            });
        }
        let mut all = Vec::new();
        for id in ids {
            all.extend(self.supply_one(&id, &request.env, true).await?);
        }
        Ok(all)
    }

    /// Has all that waits for a key look again, with these variables and the stored keys.
    pub async fn supply_all(&self, variables: &Variables) -> Vec<Supplied> {
        let mut ids = self.services.sessions.with_resumable_turns();
        for task in self.services.book.all().iter().map(|entry| entry.task()) {
            if !task.messages.is_empty() {
                ids.insert(task.id.clone());
            }
        }
        let mut all = Vec::new();
        for id in ids {
            // One project's broken config must not keep the others waiting.
            match self.supply_one(&id, variables, false).await {
                Ok(supplied) => all.extend(supplied),
                Err(error) => tracing::warn!("cannot resume session {id}: {}", error.message),
            }
        }
        all
    }

    async fn supply_one(
        &self,
        id: &str,
        variables: &Variables,
        is_named: bool,
    ) -> Result<Option<Supplied>> {
        let Services { book, sessions, .. } = &*self.services;
        let queued = book
            .get(id)
            .filter(|entry| !entry.task().messages.is_empty());
        let mut supplied = match &queued {
            Some(entry) => self.supply_queued(entry, variables, is_named).await?,
            None => None,
        };
        if sessions.registry().has(id) {
            let session = sessions.open(id).await?;
            let of_turn = session.supply(variables.clone(), is_named).await?;
            if supplied.as_ref().is_none_or(|task| !task.was_waiting) {
                supplied = of_turn.or(supplied);
            }
        }
        Ok(supplied)
    }

    /// Supplies a task whose next turn has not begun, whether or not it has found out that it lacks
    /// its key.
    async fn supply_queued(
        &self,
        entry: &Entry,
        variables: &Variables,
        is_named: bool,
    ) -> Result<Option<Supplied>> {
        let services = &*self.services;
        let task = entry.task();
        let is_held = entry
            .hold()
            .is_some_and(|hold| hold.reason == TaskReason::Key);
        let was_waiting = is_held || lack_of(&task, services).await?.is_some();
        if !was_waiting && !is_named {
            return Ok(None);
        }
        let env = services
            .config_of(&task)?
            .config
            .environment(variables.clone());
        services.setups.secrets.offer(&task.id, &env);
        let pause = lack_of(&task, services).await?;
        if is_held && pause.is_none() {
            services.book.lift(entry);
        }
        Ok(Some(Supplied {
            session_id: task.id.clone(),
            name: Some(task.name.clone()),
            was_waiting,
            pause,
        }))
    }
}

/// Returns what a task's next turn would have to wait for, if its model cannot be reached. Broken
/// config is an error, and not a missing key.
pub(super) async fn lack_of(task: &Task, services: &Services) -> Result<Option<Pause>> {
    let (model, public) = match &task.order {
        Some(order) => (
            order.options.model.clone(),
            order.options.env.clone().unwrap_or_default(),
        ),
        None => {
            let settings = services.sessions.open(&task.id).await?.settings().await;
            (settings.model, settings.env)
        }
    };
    let setups = &services.setups;
    let project = services.projects.at(task.main.clone());
    let variables = setups.secrets.restore(&task.id, &public);
    let work = EarlierWork {
        project: &project,
        model: model.as_deref(),
        variables: variables.clone(),
        secret_names: &task.secret_names,
    };
    if let Some(pause) = setups.missing_key(work).await? {
        return Ok(Some(pause));
    }
    let chosen = setups.choose_model(&project, model.as_deref(), variables);
    let hint = "`wstack resume` gives it this terminal's keys, and `wstack auth set` stores one";
    Ok(chosen.await.err().map(|error| Pause {
        message: format!("waiting for a key: {}", error.message),
        hint: Some(hint.into()),
        until: None,
    }))
}
