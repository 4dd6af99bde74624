//! What the daemon and its clients agree on: JSON-RPC methods, events, errors, line framing and
//! where the socket is.

mod alert;
mod conversation;
mod editor;
mod error;
mod event;
pub mod framing;
mod guidance;
mod home;
pub mod methods;
mod model;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
mod mutation;
mod presentation;
mod reports;
mod sighting;
#[doc(hidden)]
pub mod starter;
mod task;
mod team;
pub mod text;

pub use alert::*;
pub use conversation::*;
pub use editor::*;
pub use error::*;
pub use event::*;
pub use guidance::*;
pub use home::*;
pub use jiff::Timestamp;
pub use model::*;
pub use presentation::*;
pub use reports::*;
pub use sighting::*;
pub use task::*;
pub use team::*;

/// Changes only when a client written for an earlier value would stop working.
pub const PROTOCOL_VERSION: u32 = 1;

/// The version of wstack that this crate belongs to.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What `wstackd` writes to its standard error once it accepts connections.
pub const READY_LINE: &str = "wstackd is ready";

/// Set for every command that an agent starts, to the id of its session.
pub const SESSION_VARIABLE: &str = "WSTACK_SESSION_ID";
