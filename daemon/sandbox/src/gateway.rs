//! What a host provides so that a sandbox's programs can reach other hosts.

use wstack_api::{BoxFuture, SandboxNetwork};

use crate::Layout;

/// One turn's way out of its enclosure's loopback.
pub trait Gateway: SandboxNetwork {
    /// Gives programs the variables that lead them to the proxy.
    fn lay_out(&self, layout: &mut Layout);

    /// Has this turn's rules judge the session's connections from now on, those of its earlier
    /// programs too. A turn that is only queued must not call it.
    fn take_over(&self);

    /// Waits until it is known which hosts are open, and the ways to them are ready.
    fn ready(&self) -> BoxFuture<'_, ()>;

    /// Returns the connections that have been refused since it was last asked.
    fn take_blocked(&self) -> Vec<Blocked>;

    /// Returns a sentence for each server that has begun to listen on the enclosure's own loopback
    /// since it was last asked.
    fn take_new_servers(&self) -> Vec<String>;
}

/// A connection that a gateway has refused, or could not make.
#[derive(Debug, Clone, PartialEq)]
pub struct Blocked {
    /// The host's name or number.
    pub host: String,
    /// A sentence that says what was blocked, and how to allow it.
    pub explanation: String,
    /// The rule that a person could have agreed to, if it was refused for want of one.
    pub unasked_rule: Option<String>,
}
