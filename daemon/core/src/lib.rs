//! The agent: its loop, tool pipeline, permissions and events. It knows no socket, no HTTP and no
//! globals, so it also runs inside other programs: start at [`Agent::builder`].

mod agent;
mod approval;
mod backoff;
mod buffers;
mod call_order;
pub mod commands;
pub mod compaction;
mod config;
mod control;
mod dispatch;
mod editor;
mod events;
mod front_matter;
mod idle_context;
mod known_addresses;
mod middleware;
mod model_call;
pub mod models;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod observer;
mod origins;
mod parts;
pub mod permission;
mod pipeline;
mod plugins;
pub mod process;
pub mod prompt;
mod recorder;
pub mod retry;
mod sandbox;
mod scrub;
mod session;
mod setup;
mod sightings;
pub mod skills;
mod spending;
mod state;
mod steps;
mod team;
#[cfg(test)]
mod tests;
mod tokens;
mod turn;
mod verify;
mod writes;

pub use agent::{Agent, AgentBuilder};
pub use backoff::Backoff;
pub use config::{Config, ConfigStore};
pub use control::{Cleanup, Control};
pub use editor::EditorSeat;
pub use events::{EventBus, Listening};
pub use middleware::{Boundary, Middleware, Next, Pipeline};
pub use observer::{CallObserver, ObservedCall};
pub use parts::Parts;
pub use plugins::Selected;
pub use recorder::{Feed, SessionStore};
pub use sandbox::Sandbox;
pub use scrub::{KnownSecrets, SecretScrubber};
pub use session::{Accepted, Resources, Session};
pub use setup::{
    Attachments, Audience, Author, CallSetup, Guidance, Model, ScopeSettings, TurnSetup,
};
pub use spending::{Caps, Ledger};
pub use state::summarize;
pub use team::{Inbound, Sponsor};
pub use tokens::{ByteCounter, TokenCounter};
use turn::Setup;
pub use verify::Verify;
pub use writes::PathLocks;
pub use wstack_api as api;

/// An identifier that is short enough to type.
pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
