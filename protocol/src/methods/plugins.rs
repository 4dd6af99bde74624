//! Built-in and third-party plugins.

use std::path::PathBuf;

use super::{FileChanged, Scope, Variables};
use crate::{Error, PluginHealth, PluginInfo, ScriptInfo};

table! {
    methods {
        "plugins/list": ListPlugins => Vec<PluginInfo>,
        "plugins/health": GetHealth => Vec<PluginHealth>,
        "plugins/check": CheckPlugins => Vec<Need>,
        "plugins/enable": EnablePlugin => FileChanged,
        "plugins/disable": DisablePlugin => FileChanged,
        "plugins/reload": ReloadPlugins => Reloaded,
        "plugins/examine": ExaminePlugin => ScriptInfo,
        "plugins/add": AddPlugin => FileChanged,
        "plugins/remove": RemovePlugin => Reloaded,
    }
    subscriptions {}
}

wire_structs! {
    /// Lists every plugin, enabled or not.
    pub struct ListPlugins {
        pub cwd: PathBuf,
        /// For scripts, which are loaded to find out what they offer.
        pub env: Option<Variables>,
    }

    /// Reports on a project's enabled plugins, counting since the daemon started.
    pub struct GetHealth {
        pub cwd: PathBuf,
        /// For scripts that no session has loaded yet.
        pub env: Option<Variables>,
    }

    /// Looks for the programs that a project's enabled plugins need. It runs none of them.
    pub struct CheckPlugins {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    pub struct Need {
        pub plugin: String,
        /// What was found.
        pub found: Option<String>,
        /// What is missing, and how to get it.
        pub problem: Option<Error>,
        /// Only some tools cannot be used without it.
        pub optional: bool,
    }

    /// Turns a plugin on, in config and in running sessions.
    pub struct EnablePlugin {
        pub cwd: PathBuf,
        pub name: String,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Turns a plugin off, in config and in running sessions.
    pub struct DisablePlugin {
        pub cwd: PathBuf,
        pub name: String,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Restarts one plugin, or all, in a project's sessions with the config and a script's code as
    /// they are now.
    pub struct ReloadPlugins {
        pub cwd: PathBuf,
        pub name: Option<String>,
        pub env: Option<Variables>,
    }

    pub struct Reloaded {
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    /// Reads and compiles a third-party plugin, and runs none of it.
    pub struct ExaminePlugin {
        pub cwd: PathBuf,
        pub folder: PathBuf,
    }

    /// Installs and enables a third-party plugin.
    pub struct AddPlugin {
        pub cwd: PathBuf,
        pub env: Option<Variables>,
        /// As `plugins/examine` returned it. If the manifest has changed since, nothing is
        /// installed.
        pub plugin: ScriptInfo,
        /// Read its code from its folder at each reload, instead of copying it.
        #[serde(default)]
        pub link: bool,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Uninstalls a third-party plugin. What it has stored stays.
    pub struct RemovePlugin {
        pub cwd: PathBuf,
        pub name: String,
    }
}
