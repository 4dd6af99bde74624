//! The alerts that no terminal has shown, which outlast the daemon in `alerts.json`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wstack_api::blocking;
use wstack_protocol::{Alert, Home};

use super::lookout::Concern;
use crate::base::storage::document;

/// How many are kept for someone who only ever runs scripts. The oldest go first.
const MAX_KEPT: usize = 200;

/// The alerts that wait for the person's next command, oldest first.
pub struct Unheard {
    path: PathBuf,
    concerns: Vec<Concern>,
    /// Whether the file is behind.
    is_changed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    alerts: Vec<Concern>,
}

impl Unheard {
    /// Reads what the last daemon left. A damaged file counts as empty, since `status` shows all
    /// that it held.
    pub fn load(home: &Home) -> Self {
        let path = home.path().join("alerts.json");
        let stored: Stored = document::read(&path).ok().flatten().unwrap_or_default();
        Self {
            path,
            concerns: stored.alerts,
            is_changed: false,
        }
    }

    pub fn add(&mut self, concern: Concern) {
        self.is_changed |= outlasts_daemon(&concern);
        self.concerns.push(concern);
        if self.concerns.len() > MAX_KEPT {
            self.concerns.remove(0);
        }
    }

    pub fn remove(&mut self, is_obsolete: impl Fn(&Concern) -> bool) {
        for concern in self.concerns.extract_if(.., |concern| is_obsolete(concern)) {
            self.is_changed |= outlasts_daemon(&concern);
        }
    }

    /// Returns all of them and forgets them. Those that need a person most come first.
    pub fn take(&mut self) -> Vec<Alert> {
        let mut alerts = Vec::from_iter(self.concerns.iter().map(|concern| concern.alert.clone()));
        alerts.sort_by_key(|alert| alert.kind);
        self.remove(|_| true);
        alerts
    }

    /// Brings the file up to date.
    pub async fn save(&mut self) {
        if !std::mem::take(&mut self.is_changed) {
            return;
        }
        let mut alerts = self.concerns.clone();
        alerts.retain(outlasts_daemon);
        let path = self.path.clone();
        let writing = blocking(move || {
            // A daemon whose home has been deleted must not bring it back.
            if !path.parent().is_some_and(|home| home.is_dir()) {
                return Ok(());
            }
            document::write(&path, &Stored { alerts })
        });
        if let Err(error) = writing.await {
            tracing::warn!("{}", error.message);
        }
    }
}

/// Returns whether an alert still holds for the next daemon. What a running turn waits for does
/// not, and is told again if the resumed turn waits for it too.
fn outlasts_daemon(concern: &Concern) -> bool {
    !concern.is_of_running_turn()
}
