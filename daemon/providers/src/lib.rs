//! The wire formats that models are reached through, and the choice of a model when none is named.
//!
//! ```no_run
//! # async fn embed(env: wstack_api::Environment) -> wstack_api::Result<()> {
//! let chosen = wstack_providers::Switchboard::new(env).choose(None).await?;
//! // `chosen.provider` serves `chosen.name`, and every other `provider/model`.
//! # Ok(()) }
//! ```
//!
//! A module imports only from those that are listed below it.
//!
//! | Module | Job |
//! |---|---|
//! | `switchboard` | Sends each request to the provider that its model names |
//! | `chooser` | Turns a partial name, or none, into a provider and a model |
//! | `directory` | Finds a provider's address and key in the config and the environment |
//! | `presets` | Lists the providers that work without config |
//! | `remote` | Joins a wire format to the transport |
//! | `fallback` | Simplifies a conversation that a server would refuse |
//! | `local_server` | Asks a server that the user runs for the size of its context |
//! | `formats` | Holds one module for each wire format. None of them does I/O |
//! | `wire` | Defines the trait of a wire format, and the helpers that the formats share |
//! | `transport` | Speaks HTTP, and knows no wire format |
//! | `settings`, `json`, `digest` | Hold the config types and small helpers |

mod chooser;
mod digest;
mod directory;
mod fallback;
mod formats;
mod json;
mod local_server;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod presets;
mod remote;
mod settings;
mod switchboard;
mod transport;
mod wire;

pub use reqwest::Client as HttpClient;

pub use directory::STARTER_MODEL;
pub use presets::{KnownProvider, key_variable, key_variables, known_providers};
pub use settings::{
    Cache, Effort, Family, ProfileChoice, ProviderConfig, Reasoning, ReasoningMode, Runtime,
    Settings, Ttl,
};
pub use switchboard::{Chosen, Switchboard};
pub use transport::connections::Connections;
pub use transport::download::Download;
