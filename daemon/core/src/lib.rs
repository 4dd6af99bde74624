//! The agent: its loop, tool pipeline, permissions and events.
//!
//! It knows no socket, no HTTP and no globals, so it also runs inside other programs. To use it,
//! start at [`Agent::builder`].
//!
//! # How it is put together
//!
//! A [`Session`] holds what lasts: the journal, the plugins and the people who are attached. For
//! each turn, direct tool call or other piece of work, a runtime is assembled from parts that each
//! have one job. A module imports only from the rows below its own.
//!
//! | Modules | Job |
//! |---|---|
//! | `agent` | Runs one session inside another program |
//! | `entry_points` | What a host asks of a session: accept a prompt, run a turn, call a tool |
//! | `agent_loop` | Our own [`TurnDriver`]: ask the model, run its calls, repeat |
//! | `turn` | Opens and closes a turn, whoever drives it |
//! | `runtime` | Assembles the parts, and is the [`Context`](api::Context) that plugins get |
//! | `tool_pipeline`, `model_client` | The one way of every tool call, and of every model call |
//! | `basics` | Builds the parts that those two share |
//! | `setup` | What the host gives to a turn or a call |
//! | `prompt` | Writes the system prompt |
//! | `guidance`, `notices` | Finds skills and commands; tells the person and the model |
//! | `scope` | Workspace, environment, rights, sandbox and scrubbing |
//! | `hooks` | Asks or tells the plugins |
//! | `session` | What lasts from turn to turn |
//! | `journal` | Stores events, and folds them into a state |
//!
//! The other modules need nothing of a session.

mod agent;
mod agent_loop;
mod basics;
pub mod compaction;
mod config;
mod control;
mod editors;
mod entry_points;
mod guidance;
mod hooks;
mod journal;
mod model_client;
pub mod models;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod notices;
mod observer;
pub mod permission;
pub mod process;
pub mod prompt;
pub mod retry;
mod runtime;
mod scope;
mod session;
mod setup;
mod spending;
#[cfg(test)]
mod tests;
mod tool_pipeline;
mod turn;
mod writes;

pub use agent::{Agent, AgentBuilder, Boundary, EventBus, Listening, Middleware, Next, Pipeline};
pub use compaction::tokens::{ByteCounter, TokenCounter};
pub use config::{Config, ConfigStore, Verify};
pub use control::{Cleanup, Control};
pub use editors::EditorSeat;
pub use guidance::{Guidance, commands, skills};
pub use journal::{Accepted, Feed, SessionStore, Suspicion, summarize};
pub use observer::{CallObserver, ObservedCall};
pub use retry::backoff::Backoff;
pub use scope::{KnownSecrets, LiveRights, ScopeRights, ScopeSettings, SecretScrubber};
pub use session::{Resources, Selected, Session, Sponsor};
pub use setup::{Attachments, Audience, Author, CallSetup, Inbound, Model, Parts, TurnSetup};
pub use spending::{Caps, Ledger};
pub use tool_pipeline::{HostAnswer, HostQuestion};
pub use turn::{Ending, Turn, TurnDriver};
pub use writes::PathLocks;
pub use wstack_api as api;
pub use wstack_sandbox as sandbox;

/// Returns a random identifier that is short enough to type.
pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
