//! What plugins, tools and providers are written against.
//!
//! A plugin is a value, one for each session. Its config is a typed struct, its hooks and tools
//! are trait implementations, and dropping it is all the teardown there is.
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use wstack_api::hooks::BeforeTool;
//! use wstack_api::*;
//!
//! struct Freeze {
//!     config: Config,
//!     blocked: Counter,
//! }
//!
//! /// Keeps the agent out of folders that are being released.
//! #[derive(Default, Deserialize, JsonSchema)]
//! #[serde(default, rename_all = "camelCase")]
//! struct Config {
//!     /// Folders that must not change.
//!     folders: Vec<String>,
//! }
//!
//! impl Plugin for Freeze {
//!     const NAME: &str = "freeze";
//!     type Config = Config;
//!
//!     fn start(config: Config, host: &Host) -> Result<Self> {
//!         Ok(Self { config, blocked: host.counter("blocked") })
//!     }
//!
//!     fn register(plugin: &mut Registry<Self>) {
//!         plugin.hook::<BeforeTool>().tool::<Notice>().status_tool("freeze_status");
//!     }
//! }
//!
//! impl Hook<BeforeTool> for Freeze {
//!     async fn on(&self, call: &BeforeTool, _: &Context) -> Result<Verdict<serde_json::Value>> {
//!         let frozen = |path: &&ProjectPath| {
//!             let relative = std::path::Path::new(path.relative());
//!             self.config.folders.iter().any(|folder| relative.starts_with(folder))
//!         };
//!         let Some(path) = call.effects.written_paths().find(frozen) else {
//!             return Ok(Verdict::Continue);
//!         };
//!         self.blocked.increment();
//!         Ok(Verdict::Block(format!("`{path}` is frozen; describe the change instead")))
//!     }
//! }
//!
//! /// Writes a file that lists the frozen folders.
//! #[derive(Deserialize, JsonSchema)]
//! struct Notice {
//!     path: String,
//! }
//!
//! impl Tool<Notice> for Freeze {
//!     const NAME: &str = "freeze_notice";
//!     const ACCESS: Access = Access::CONFIRM;
//!
//!     async fn prepare(&self, Notice { path }: Notice, cx: &Context) -> Result<Plan<'_>> {
//!         let file = cx.load(&path).await?;
//!         Ok(Plan::new().and_replace(file, self.config.folders.join("\n")).say(format!("Wrote {path}.")))
//!     }
//! }
//!
//! let definition = PluginDefinition::of::<Freeze>();
//! assert_eq!(definition.description(), "Keeps the agent out of folders that are being released.");
//! assert!(definition.check(&serde_json::json!({ "folders": 3 })).is_err());
//! ```

mod command;
mod context;
mod definition;
mod dynamic;
mod effect;
mod environment;
mod file;
pub mod git;
mod guidance;
mod health;
pub mod hooks;
mod host;
mod http;
mod instance;
pub mod jobs;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod options;
mod path;
mod plan;
mod plugin;
mod pricing;
mod process;
mod programs;
mod provider;
mod reach;
mod replace;
pub mod resolved;
pub mod schema;
pub mod secrets;
mod service;
pub mod shell;
mod store;
mod system_shell;
mod tool;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use futures_util::future::BoxFuture;
pub use tokio_util::sync::CancellationToken;
pub use wstack_protocol as protocol;
pub use wstack_protocol::{
    Block, Error, ErrorKind, Event, EventKind, Permission, Presentation, Profile, Result, Spend,
    StopReason, ToolCall, Usage,
};

pub use self::command::*;
pub use self::context::*;
pub use self::definition::*;
pub use self::dynamic::*;
pub use self::effect::*;
pub use self::environment::*;
pub use self::file::*;
pub use self::guidance::*;
pub use self::health::*;
pub use self::hooks::{Hook, Verdict};
pub use self::host::*;
pub use self::http::*;
pub use self::instance::*;
pub use self::options::*;
pub use self::path::*;
pub use self::plan::*;
pub use self::plugin::*;
pub use self::pricing::*;
pub use self::process::*;
pub use self::programs::*;
pub use self::provider::*;
pub use self::reach::Reach;
pub use self::replace::{remove_leftovers, replace_file, replace_file_with};
pub use self::service::*;
pub use self::store::*;
pub use self::system_shell::*;
pub use self::tool::*;

/// Locks a mutex even after a panic under it, so that one failed turn does not fail all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs file or CPU work off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::failed(format!("internal error: {cause}")))?
}

/// Runs a future, turning a panic into an error.
pub async fn contain<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    use futures_util::FutureExt;

    std::panic::AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(panicked(&*panic)))
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    Error::failed(format!("internal error: {}", text.unwrap_or("a panic")))
        .hint("this is a bug; `wstack daemon logs` has the details")
}

/// Returns the candidate that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Returns a hint that names the [`nearest`] candidate, or `otherwise` if none is close.
pub fn suggest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    nearest(name, candidates).map_or_else(
        || otherwise.into(),
        |near| format!("did you mean `{near}`?"),
    )
}
