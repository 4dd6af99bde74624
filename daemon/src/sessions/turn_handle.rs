//! The service through which the daemon's own tools reach their session.

use std::sync::{Arc, Mutex, Weak};

use wstack_api::lock;
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Error, Result, Rights};

use super::OpenSession;

/// The session, options and rights of a turn or a direct call. A plugin may keep it, since it does
/// not hold the session in memory.
#[derive(Clone)]
pub struct TurnHandle {
    session: Weak<OpenSession>,
    /// Shared by all clones, since a person can switch a running turn.
    standing: Arc<Mutex<Standing>>,
}

/// What a turn may do at present.
#[derive(Clone)]
pub(super) struct Standing {
    pub options: Arc<TurnOptions>,
    pub rights: Rights,
}

impl TurnHandle {
    pub(super) fn new(session: &Arc<OpenSession>, standing: Standing) -> Self {
        Self {
            session: Arc::downgrade(session),
            standing: Arc::new(Mutex::new(standing)),
        }
    }

    /// Returns the present options, with the whole environment. Whatever the turn starts may have
    /// no more rights than these give.
    pub fn options(&self) -> Arc<TurnOptions> {
        lock(&self.standing).options.clone()
    }

    /// Returns the rights that go with the mail that it sends at this moment.
    pub fn rights(&self) -> Rights {
        lock(&self.standing).rights.clone()
    }

    pub(super) fn switch(&self, standing: Standing) {
        *lock(&self.standing) = standing;
    }

    /// Returns the session, unless it has left memory.
    pub fn session(&self) -> Result<Arc<OpenSession>> {
        self.session
            .upgrade()
            .ok_or_else(|| Error::unavailable("the session has ended"))
    }
}
