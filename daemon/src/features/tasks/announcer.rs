//! Tells the daemon's subscribers when a task's state changes.

use std::collections::HashMap;
use std::sync::Arc;

use wstack_protocol::Timestamp;
use wstack_protocol::methods::DaemonEvent;

use super::book::Entry;
use super::standing::{Standing, Standings};
use super::task::Task;
use super::{Services, board};

/// Remembers what has been told.
pub struct Announcer {
    services: Arc<Services>,
    began: Timestamp,
    /// The last state of each task, by its id.
    told: HashMap<String, String>,
}

impl Announcer {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            began: Timestamp::now(),
            told: HashMap::new(),
        }
    }

    /// Sends an event for each task whose state has changed. One that a person must act on is not
    /// sent again after a restart.
    pub async fn announce(
        &mut self,
        tasks: &[(Arc<Entry>, Standing)],
        standings: &mut Standings<'_>,
    ) {
        let book = &self.services.book;
        self.told.retain(|id, _| book.get(id).is_some());
        for (entry, standing) in tasks {
            let task = entry.task();
            let state = state_of(&task, standing);
            let before = self.told.insert(task.id.clone(), state.clone());
            if before.as_ref() == Some(&state) || task.is_halted {
                continue;
            }
            let info = board::describe(entry, standings, &self.services);
            // A session that gets its record late has no news.
            let is_old =
                !task.is_handed_out && task.announced.is_none() && info.updated_at < self.began;
            let is_repeated = task.announced.as_ref() == Some(&state);
            if !is_old && !is_repeated {
                let event = DaemonEvent::TaskState { task: info.into() };
                self.services.sessions.registry().publish(event);
            }
            if standing.is_settled() && !is_repeated {
                // If this is lost, the state is only told once more.
                _ = book
                    .update(&task.id, |task| task.announced = Some(state))
                    .await;
            }
        }
    }
}

/// Returns a text that differs whenever there is something new to tell.
fn state_of(task: &Task, standing: &Standing) -> String {
    let requests = standing
        .activity
        .iter()
        .flat_map(|activity| activity.requests.first());
    let request = String::from_iter(requests.map(|request| request.request_id.as_str()));
    let returns = task
        .rejection
        .as_ref()
        .map_or(0, |rejection| rejection.count);
    let turn = task.last_turn().unwrap_or_default();
    format!(
        "{:?} {:?} {turn} {returns} {request}",
        standing.state, standing.reason
    )
}
