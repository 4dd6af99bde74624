//! Third-party plugins in JavaScript or TypeScript.
//!
//! Each runs in a process of its own for each session, so that one can be killed and nobody else
//! notices. That process can only compute. Whatever else the plugin does is a request, judged here
//! against its manifest.

mod capabilities;
mod engine;
mod fetch;
mod files;
mod installed;
mod manifest;
mod offer;
mod package;
mod plugin;

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::installed::Installed;
pub use self::plugin::Script;

use crate::base::config::ConfigSection;

/// The `scripts` key of a config file.
#[derive(Debug, Clone, Copy, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    #[default(NonZeroU32::new(30_000).unwrap())]
    max_execution_time_ms: NonZeroU32,
    #[default(NonZeroU32::new(128).unwrap())]
    max_memory_mb: NonZeroU32,
}

impl ConfigSection for Limits {
    const KEY: &'static str = "scripts";
}
