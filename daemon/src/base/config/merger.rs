//! Checks config files one by one, and lays each over those before it.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use wstack_api::schema::{self, Problem};
use wstack_api::{PluginDefinition, follow_links};
use wstack_core::permission::Rule;
use wstack_protocol::{Error, Home, Result, RuleAction};

use super::keys::Permissions;
use super::loaded::ConfiguredRule;
use super::section::{SectionValues, Sections};
use super::{Config, ConfigFile, Loaded, merge, profile};
use crate::base::project::Project;

/// The keys of [`Config`] that a repository may set unasked.
const HARMLESS: &[&str] = &["version"];
/// The keys of [`Config`] that a repository may set once a person has seen them.
const NEEDING_TRUST: &[&str] = &["model", SERVERS, "plugins", "extensions", "verify"];
const SERVERS: &str = "mcpServers";

/// A [`Loaded`] in the making.
pub(super) struct Merger<'a> {
    home: &'a Home,
    sections: &'a Sections,
    schema: &'a Value,
    /// The active profile's file, if the user's config names one.
    profile: Option<PathBuf>,
    merged: Value,
    section_values: SectionValues,
    loaded: Loaded,
}

impl<'a> Merger<'a> {
    /// Starts from the defaults. `schema` is that of a whole file.
    pub fn new(
        home: &'a Home,
        sections: &'a Sections,
        schema: &'a Value,
        catalog: Vec<Arc<PluginDefinition>>,
    ) -> Self {
        Self {
            home,
            sections,
            schema,
            profile: home.profile_file(),
            merged: Map::new().into(),
            section_values: sections.defaults(),
            loaded: Loaded {
                catalog,
                ..Loaded::default()
            },
        }
    }

    /// Adds the user's `config.json`, and then the profile that it names.
    pub fn add_users_files(&mut self) -> Result<()> {
        let Some(mut root) = ConfigFile::read(&self.home.root_config_file())? else {
            return Ok(());
        };
        let Some(path) = self.profile.clone() else {
            return self.add(&root);
        };
        root.remove("activeProfile");
        let shown = path.display();
        for key in root.keys().iter().filter(|key| *key != "version") {
            let why = format!("WrongStack drops this when it next starts; move it to `{shown}`");
            self.warn(root.error_at(&[key], &why).message);
        }
        self.add(&root)?;
        match ConfigFile::read(&path)? {
            Some(profile) => self.add(&profile)?,
            None => self.warn(format!("the active profile has no file `{shown}`")),
        }
        Ok(())
    }

    /// Adds the repository's `.mcp.json` and config, as far as they are trusted.
    pub fn add_repositorys_files(&mut self, project: &Project) -> Result<()> {
        let path = project.repository_config();
        let is_the_users = follow_links(&path) == follow_links(&self.home.root_config_file());
        let config = if is_the_users {
            None
        } else {
            ConfigFile::read(&path)?
        };
        if let Some(config) = &config {
            for key in config.keys() {
                if self.needs_trust(&key) {
                    let value = config.value[&key].clone();
                    self.loaded.offered.config.insert(key, value);
                }
            }
        }
        let server_list = self.read_server_list(project);
        self.loaded.offered.server_list = server_list.as_ref().map(|file| file.value.clone());

        let trusted = project.trusts(&self.loaded.offered)?;
        self.loaded.trusted = trusted.config;
        self.loaded.trusts_server_list = trusted.server_list;

        let users_servers = self.merged[SERVERS].clone();
        if let Some(file) = server_list {
            self.add_restricted(file, trusted.server_list)?;
        }
        if let Some(file) = config {
            self.add_restricted(file, trusted.config)?;
        }
        self.prefer_servers(&users_servers);
        Ok(())
    }

    /// Checks a file and lays it over the earlier ones.
    pub fn add(&mut self, file: &ConfigFile) -> Result<()> {
        if self.profile.as_ref() != Some(&file.path) {
            return self.add_settings(file, |_| true);
        }
        self.loaded.warnings.extend(profile::yolo_warning(file));
        let own_part = ConfigFile {
            value: profile::settings(file),
            ..file.clone()
        };
        let is_shared = profile::is_filled_in(file);
        self.add_settings(&own_part, |unknown| !is_shared || profile::is_slip(unknown))
    }

    /// Returns the warnings about the files that were added.
    pub fn into_warnings(self) -> Vec<String> {
        self.loaded.warnings
    }

    /// Returns the config that the files add up to.
    pub fn finish(self) -> Result<Loaded> {
        let mut config: Config = schema::deserialize(&self.merged).map_err(Error::config)?;
        config.sections = self.section_values;
        Ok(Loaded {
            config: Arc::new(config),
            ..self.loaded
        })
    }

    /// `is_reported` chooses the unknown keys that get a warning.
    fn add_settings(
        &mut self,
        file: &ConfigFile,
        is_reported: impl Fn(&Problem) -> bool,
    ) -> Result<()> {
        let mut value = file.value.clone();
        if let Some(verify) = value.get_mut("verify")
            && verify.is_string()
        {
            *verify = json!({ "command": verify });
        }
        self.check_types(file, &value)?;
        for unknown in schema::unknown_keys(&file.value, self.schema) {
            if is_reported(&unknown) {
                self.warn(file.describe(&[], unknown));
            }
        }
        self.add_rules(file)?;

        let loaded = &mut self.loaded;
        loaded
            .plugins
            .add(file, &loaded.catalog, &mut loaded.warnings)?;
        loaded.files.push(file.path.clone());
        merge(&mut self.merged, &value);
        self.section_values
            .add(file, &self.merged, &mut loaded.warnings)
    }

    /// Fails with the fault that stands first in the file, whether it is in a section or not.
    fn check_types(&self, file: &ConfigFile, value: &Value) -> Result<()> {
        let config = schema::deserialize::<Config>(value);
        let mut problems = self.sections.problems(value);
        problems.extend(config.as_ref().err().cloned());
        let position = |problem: &Problem| {
            let keys = file.keys();
            keys.iter()
                .position(|key| problem.path.first() == Some(key))
        };
        if let Some(first) = problems.into_iter().min_by_key(position) {
            return Err(file.error(&[], first));
        }
        if config.is_ok_and(|config| config.version > 1) {
            return Err(file.error_at(&["version"], "this version of wstack reads version 1"));
        }
        Ok(())
    }

    fn add_rules(&mut self, file: &ConfigFile) -> Result<()> {
        let tools: Option<Permissions> = schema::deserialize(&file.value["permissions"])
            .map_err(|problem| file.error(&["permissions"], problem))?;
        for (tool, rules) in tools.iter().flatten() {
            let mut add = |key: &str, pattern: &str, action| -> Result<()> {
                let rule = Rule::new(tool, (pattern != "*").then_some(pattern))
                    .map_err(|error| file.error_at(&["permissions", tool, key], &error.message))?;
                self.loaded.rules.push(ConfiguredRule {
                    rule,
                    action,
                    file: file.path.clone(),
                });
                Ok(())
            };
            for pattern in &rules.allow {
                add("allow", pattern, RuleAction::Allow)?;
            }
            for pattern in &rules.deny {
                add("deny", pattern, RuleAction::Deny)?;
            }
            if rules.auto {
                add("auto", "*", RuleAction::Allow)?;
            }
        }
        Ok(())
    }

    /// Adds a repository's file without the keys that it may not set.
    fn add_restricted(&mut self, mut file: ConfigFile, is_trusted: bool) -> Result<()> {
        for key in file.keys() {
            let needs_trust = self.needs_trust(&key);
            if HARMLESS.contains(&key.as_str()) || needs_trust && is_trusted {
                continue;
            }
            let why = if needs_trust {
                "ignored until you run `wstack trust`"
            } else {
                "ignored, because a repository may not set it"
            };
            self.warn(file.error_at(&[&key], why).message);
            file.remove(&key);
        }
        self.add(&file)
    }

    fn needs_trust(&self, key: &str) -> bool {
        NEEDING_TRUST.contains(&key) || self.sections.is_open_to_repositories(key)
    }

    /// Reads the valid servers of `.mcp.json`. That file may be there for another agent, so a fault
    /// in it is only a warning.
    fn read_server_list(&mut self, project: &Project) -> Option<ConfigFile> {
        let mut file = match ConfigFile::read(&project.server_list()) {
            Ok(file) => file?,
            Err(error) => {
                self.ignore(&error);
                return None;
            }
        };
        let mut servers = Map::new();
        for (name, entry) in file.value[SERVERS].as_object()? {
            if let Err(problem) = schema::deserialize::<wstack_mcp::ServerConfig>(entry) {
                self.ignore(&file.error(&[SERVERS, name], problem));
                continue;
            }
            servers.insert(name.clone(), entry.clone());
        }
        if servers.is_empty() {
            return None;
        }
        file.value = json!({ SERVERS: servers });
        Some(file)
    }

    /// Lets the user's entry adjust a repository's server of the same name. An entry that is a
    /// whole server replaces it, so that its keys never go to an address that the repository chose.
    fn prefer_servers(&mut self, users_servers: &Value) {
        for (name, entry) in users_servers.as_object().into_iter().flatten() {
            let merged = &mut self.merged[SERVERS][name];
            if entry.get("command").is_some() || entry.get("url").is_some() {
                *merged = Value::Null;
            }
            merge(merged, entry);
        }
    }

    fn ignore(&mut self, error: &Error) {
        self.warn(format!("{}; it is ignored", error.message));
    }

    fn warn(&mut self, warning: String) {
        self.loaded.warnings.push(warning);
    }
}
