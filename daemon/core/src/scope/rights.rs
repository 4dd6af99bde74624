//! What work may do, which a person can change while it runs.

use std::sync::Arc;

use tokio::sync::watch;
use wstack_api::protocol::AgentMode;
use wstack_sandbox::Sandbox;

use crate::permission::Policy;

/// The policy, the mode and the sandbox. They change together, because a policy may let a command
/// through only for the sandbox that comes with it.
#[derive(Clone)]
pub struct ScopeRights {
    /// Decides which calls pass, which need approval and which are denied.
    pub policy: Arc<dyn Policy>,
    /// The mode, such as `plan`, unless it is the default one.
    pub mode: Option<AgentMode>,
    /// Confines every program that a tool or a hook runs.
    pub sandbox: Option<Arc<Sandbox>>,
}

impl ScopeRights {
    /// Returns the rights of this policy, in the default mode and without a sandbox.
    pub fn of(policy: Arc<dyn Policy>) -> Self {
        Self {
            policy,
            mode: None,
            sandbox: None,
        }
    }
}

/// Holds the present rights. Its clones share them, so all parts of a turn see a switch at once.
#[derive(Clone)]
pub struct LiveRights(watch::Sender<Arc<ScopeRights>>);

impl LiveRights {
    /// Returns a cell that shares its rights with no other.
    pub fn new(rights: ScopeRights) -> Self {
        Self(watch::Sender::new(Arc::new(rights)))
    }

    /// Returns the rights as they are at this moment.
    pub fn get(&self) -> Arc<ScopeRights> {
        self.0.borrow().clone()
    }

    /// Replaces the rights, but never takes a sandbox away: a call that was approved because it
    /// would be confined may be yet to start its programs.
    pub(super) fn switch(&self, mut next: ScopeRights) {
        self.0.send_modify(|present| {
            if present.sandbox.is_some() {
                next.sandbox.clone_from(&present.sandbox);
            }
            *present = Arc::new(next);
        });
    }

    /// Waits until the rights are no longer `known`, and returns them.
    pub(crate) async fn other_than(&self, known: &Arc<ScopeRights>) -> Arc<ScopeRights> {
        let mut switches = self.0.subscribe();
        // Waiting cannot fail, since this holds the sender.
        _ = switches
            .wait_for(|rights| !Arc::ptr_eq(rights, known))
            .await;
        self.get()
    }
}
