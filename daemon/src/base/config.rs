//! The config files of a user and a project, checked and merged. They are read anew for each turn.
//!
//! The keys that every turn needs are the fields of [`Config`]. A feature keeps its own keys in a
//! [`ConfigSection`], so that nothing here depends on it.

pub mod edit;
mod file;
mod keys;
mod loaded;
mod loader;
mod merger;
mod plugins;
pub mod profile;
mod section;
mod user_rules;

use serde_json::Value;
use wstack_protocol::Home;

pub use self::file::ConfigFile;
pub use self::keys::Config;
pub use self::loaded::Loaded;
pub use self::loader::{ConfigLoader, InstalledPlugins, Plugins};
pub use self::plugins::no_such_plugin;
pub use self::section::{ConfigSection, Layer, Sections};
pub use self::user_rules::UserRules;

/// Returns the level of the daemon's log. It reads that one key and ignores every fault, since a
/// broken config must not keep the daemon from starting and saying what is wrong with it.
pub fn log_level(home: &Home) -> tracing::Level {
    let Ok(Some(file)) = ConfigFile::read(&home.config_file()) else {
        return tracing::Level::INFO;
    };
    let settings = if home.profile_file().is_some() {
        profile::settings(&file)
    } else {
        file.value
    };
    let level = settings["log"]["level"].as_str();
    level
        .and_then(|level| level.parse().ok())
        .unwrap_or(tracing::Level::INFO)
}

/// Lays `over` on `base`. Objects merge key by key, and anything else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
