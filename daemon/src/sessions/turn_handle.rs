//! The service through which the daemon's own tools reach their session.

use std::sync::{Arc, Weak};

use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Error, Result, Rights};

use super::OpenSession;

/// The session, options and rights of a turn or a direct call. A plugin may keep it, since it does
/// not hold the session in memory.
#[derive(Clone)]
pub struct TurnHandle {
    pub(super) session: Weak<OpenSession>,
    /// The options, with the whole environment. Whatever the turn starts may have no more rights
    /// than these give.
    pub options: Arc<TurnOptions>,
    /// The rights that go with the mail that it sends.
    pub rights: Rights,
}

impl TurnHandle {
    /// Returns the session, unless it has left memory.
    pub fn session(&self) -> Result<Arc<OpenSession>> {
        self.session
            .upgrade()
            .ok_or_else(|| Error::unavailable("the session has ended"))
    }
}
