//! The outcome of loading a project's config.

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::secrets::Scanner;
use wstack_api::{PluginDefinition, schema};
use wstack_core::permission::{Rule, Rules};
use wstack_protocol::RuleAction;

use super::Config;
use super::plugins::Choices;
use crate::base::project::Offered;

/// The config that holds in a project, with where it came from and what is doubtful in it.
#[derive(Default)]
pub struct Loaded {
    /// The merged keys.
    pub config: Arc<Config>,
    /// The first-party plugins, then the installed ones.
    pub catalog: Vec<Arc<PluginDefinition>>,
    /// Which plugins are on, and with which options.
    pub plugins: Choices,
    /// The permission rules of every file. A later file cannot take back a deny rule.
    pub rules: Vec<ConfiguredRule>,
    /// The files that were read, in the order in which they were merged.
    pub files: Vec<PathBuf>,
    /// What was ignored or looks like a mistake.
    pub warnings: Vec<String>,
    /// Whether a person has trusted the repository's config as it is.
    pub trusted: bool,
    /// Whether a person has trusted the repository's `.mcp.json` as it is.
    pub trusts_server_list: bool,
    /// The repository's settings that need trust.
    pub offered: Offered,
}

/// A permission rule that stands in a config file.
pub struct ConfiguredRule {
    /// The calls that it is about.
    pub rule: Rule,
    /// Whether it allows or denies them.
    pub action: RuleAction,
    /// The file.
    pub file: PathBuf,
}

impl Loaded {
    /// Returns whether a plugin of the catalog is on.
    pub fn is_enabled(&self, plugin: &PluginDefinition) -> bool {
        self.config.features.plugins && self.plugins.is_enabled(plugin)
    }

    /// Returns the permission rules in the form that a policy takes.
    pub fn rule_set(&self) -> Rules {
        let with_action = |wanted| {
            self.rules
                .iter()
                .filter(|configured| configured.action == wanted)
                .map(|configured| configured.rule.clone())
                .collect()
        };
        Rules {
            allow: with_action(RuleAction::Allow),
            deny: with_action(RuleAction::Deny),
        }
    }

    /// Returns the keys that config holds for providers, MCP servers and plugins.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = self.config.secrets();
        for server in self.config.mcp_servers.values() {
            secrets.extend(server.secrets());
        }
        for plugin in &self.catalog {
            secrets.extend(plugin.secrets(&self.plugins.options(plugin)));
        }
        secrets
    }

    /// Returns a scanner for the built-in kinds of secret and secret-scanner's `customPatterns`. A
    /// wrong pattern is reported when that plugin starts.
    pub fn scanner(&self) -> Scanner {
        let options = self
            .catalog
            .iter()
            .find(|plugin| plugin.name() == "secret-scanner")
            .map(|plugin| self.plugins.options(plugin))
            .unwrap_or_default();
        let patterns = options
            .get("customPatterns")
            .and_then(|patterns| schema::deserialize(patterns).ok());
        Scanner::with(patterns.unwrap_or_default())
    }
}
