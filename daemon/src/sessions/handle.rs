use std::sync::{Arc, Weak};

use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Error, Result, Rights};

use super::Live;
use crate::daemon::Daemon;

/// How the daemon's own tools, and what it lends to plugins, reach their session.
#[derive(Clone)]
pub struct Handle {
    pub(super) daemon: Weak<Daemon>,
    pub(super) live: Weak<Live>,
    /// The turn's options, with its whole environment. Whatever it starts may have no more rights
    /// than these.
    pub options: Arc<TurnOptions>,
    /// The rights that go with the mail that it sends.
    pub rights: Rights,
}

impl Handle {
    pub fn get(&self) -> Result<(Arc<Daemon>, Arc<Live>)> {
        self.daemon
            .upgrade()
            .zip(self.live.upgrade())
            .ok_or_else(|| Error::unavailable("the session has ended"))
    }
}
