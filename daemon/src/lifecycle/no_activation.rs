//! Nothing on Windows passes a socket, or listens for readiness.

use super::{Home, Listener, Lock, Result};

/// A socket from a service manager, of which there is never one.
pub enum Inherited {}

impl Inherited {
    /// Returns `None`.
    pub fn take(_: &Home) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Cannot be called.
    pub fn take_over(self, _: &Home, _: &Lock) -> Result<Option<Self>> {
        match self {}
    }

    /// Cannot be called.
    pub fn listen(self) -> std::io::Result<Listener> {
        match self {}
    }
}

/// Does nothing.
pub fn add_second_name(_: &Home) {}

/// Does nothing.
pub fn say_ready() {}

/// Does nothing.
pub fn say_stopping(_: &Home) {}
