//! Config files, and trust in those of a repository.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ConfigReport, TrustStatus};

table! {
    methods {
        "trust/get": GetTrust => TrustStatus,
        "trust/set": SetTrust => TrustStatus,
        "config/get": GetConfig => ConfigReport,
        "config/set": SetConfig => FileChanged,
    }
    subscriptions {}
}

wire_structs! {
    /// Shows what trusting a project would admit.
    pub struct GetTrust {
        pub cwd: PathBuf,
    }

    /// Trusts a project with the config that `digest` identifies, or without `digest` revokes
    /// trust.
    pub struct SetTrust {
        pub cwd: PathBuf,
        pub digest: Option<String>,
    }

    /// Returns the config that a turn in this directory would use.
    pub struct GetConfig {
        pub cwd: PathBuf,
    }

    /// Changes one key of a config file and leaves the rest as written. Without `value`, removes
    /// it.
    pub struct SetConfig {
        pub cwd: PathBuf,
        /// The names that lead to the key, outermost first.
        pub key: Vec<String>,
        pub value: Option<Value>,
        #[serde(default)]
        pub scope: Scope,
    }

    pub struct FileChanged {
        pub file: PathBuf,
        /// Why the change may not have the effect that was meant.
        #[serde(default)]
        pub warnings: Vec<String>,
    }
}

/// Which config file to change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    #[default]
    User,
    /// The user's own settings for one project, kept outside the repository.
    Project,
}
