//! Reads the config files that hold in a project.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use wstack_api::{PluginDefinition, schema, suggest};
use wstack_core::permission::Rule;
use wstack_protocol::{Home, Result};

use super::loaded::ConfiguredRule;
use super::merger::Merger;
use super::{Config, ConfigFile, Loaded, Sections};
use crate::base::project::Project;

/// Loads config, and knows the plugins that config may name.
pub struct ConfigLoader {
    home: Home,
    plugins: Plugins,
    sections: Sections,
    schema: OnceLock<Value>,
}

/// The plugins that config and rules may name.
pub struct Plugins {
    /// The tools that are always there.
    pub built_in: Vec<Arc<PluginDefinition>>,
    /// The plugins that come with wstack.
    pub first_party: Vec<Arc<PluginDefinition>>,
    /// The plugins that the user has added.
    pub installed: Arc<dyn InstalledPlugins>,
    /// The names of guards that are not plugins, and that a rule can lift all the same.
    pub other_guards: Vec<&'static str>,
}

/// The source of the user's own plugins, which come and go while the daemon runs.
pub trait InstalledPlugins: Send + Sync {
    /// Returns the plugins that are installed at present, in the order in which they were added.
    fn definitions(&self) -> Vec<Arc<PluginDefinition>>;
}

impl ConfigLoader {
    /// Creates the loader of a home. It reads nothing yet.
    pub fn new(home: &Home, plugins: Plugins, sections: Sections) -> Self {
        Self {
            home: home.clone(),
            plugins,
            sections,
            schema: OnceLock::new(),
        }
    }

    /// Reads, checks and merges the files of the user and of this project.
    pub fn load(&self, project: &Project) -> Result<Loaded> {
        let mut merger = self.merger();
        merger.add_users_files()?;
        if let Some(file) = ConfigFile::read(&project.local_config())? {
            merger.add(&file)?;
        }
        merger.add_repositorys_files(project)?;

        let mut loaded = merger.finish()?;
        for ConfiguredRule { rule, file, .. } in &loaded.rules {
            if let Some(warning) = self.validate_rule(rule, &loaded.catalog) {
                loaded
                    .warnings
                    .push(format!("{}: {warning}", file.display()));
            }
        }
        Ok(loaded)
    }

    /// Checks one file alone, and returns its warnings.
    pub fn check(&self, file: &ConfigFile) -> Result<Vec<String>> {
        let mut merger = self.merger();
        merger.add(file)?;
        Ok(merger.into_warnings())
    }

    /// Returns the JSON schema of a config file, the sections included.
    pub fn schema(&self) -> &Value {
        self.schema.get_or_init(|| {
            let (_, mut schema) = schema::describe::<Config>();
            if let Some(properties) = schema["properties"].as_object_mut() {
                self.sections.describe(properties);
            }
            schema
        })
    }

    /// Returns the tools that are always there.
    pub fn built_in(&self) -> &[Arc<PluginDefinition>] {
        &self.plugins.built_in
    }

    /// Returns the plugins that come with wstack.
    pub fn first_party(&self) -> &[Arc<PluginDefinition>] {
        &self.plugins.first_party
    }

    /// Returns the first-party plugins, and then the installed ones.
    pub fn catalog(&self) -> Vec<Arc<PluginDefinition>> {
        let mut catalog = self.plugins.first_party.clone();
        catalog.extend(self.plugins.installed.definitions());
        catalog
    }

    /// Returns a warning if the rule names what looks like a misspelt tool.
    pub fn validate_rule(&self, rule: &Rule, catalog: &[Arc<PluginDefinition>]) -> Option<String> {
        let tool = rule.tool();
        let lifts_a_guard = self.plugins.other_guards.contains(&tool)
            || catalog.iter().any(|plugin| plugin.name() == tool);
        if lifts_a_guard
            || tool == "host"
            || tool.contains('*')
            || tool.starts_with(wstack_mcp::TOOL_PREFIX)
            || self.tool_names().any(|name| name == tool)
        {
            return None;
        }
        // A script's tools are known only once it runs.
        let has_scripts = catalog.iter().any(|plugin| plugin.is_dynamic());
        let is_one_slip_away = |name| strsim::damerau_levenshtein(name, tool) == 1;
        if has_scripts && !self.tool_names().any(is_one_slip_away) {
            return None;
        }
        let guess = suggest(tool, self.tool_names(), "`wstack tool list` has the names");
        Some(format!("the rule `{rule}` names no tool; {guess}"))
    }

    fn merger(&self) -> Merger<'_> {
        Merger::new(&self.home, &self.sections, self.schema(), self.catalog())
    }

    fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.built_in()
            .iter()
            .chain(self.first_party())
            .flat_map(|plugin| plugin.tools())
            .map(|tool| tool.name.as_str())
    }
}
