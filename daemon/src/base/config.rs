//! The config files of a user and a project, checked and merged. They are read anew for each turn.

pub mod edit;
mod file;
mod keys;
mod loader;
mod plugins;
pub mod profile;
mod secrets;
mod servers;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value};
use wstack_api::{PluginDefinition, schema};
use wstack_core::permission::{Rule, Rules};
use wstack_protocol::{Error, Home, Result, RuleAction};

pub use self::file::ConfigFile;
pub use self::keys::Config;
pub use self::loader::{ConfigLoader, InstalledPlugins, Plugins};
pub use self::plugins::{Choices, no_such_plugin};
use crate::base::project::{Offered, Project};
use crate::features::extensions::shell_hooks::{self, ShellHook};

/// What a repository's config may set unasked.
const HARMLESS: &[&str] = &["version"];
/// What it may set once a person has seen it.
const NEEDING_TRUST: &[&str] = &[
    "model",
    "hooks",
    "mcpServers",
    "plugins",
    "extensions",
    "worktree",
    "verify",
];

pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| schema::describe::<Config>().1);

#[derive(Default)]
pub struct Loaded {
    pub config: Arc<Config>,
    /// The first-party plugins, then the installed ones.
    pub catalog: Vec<Arc<PluginDefinition>>,
    pub plugins: Choices,
    /// From every file.
    pub hooks: Vec<ShellHook>,
    /// From every file: a later one cannot take back a deny rule.
    pub rules: Vec<(Rule, RuleAction, PathBuf)>,
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub trusted: bool,
    pub trusts_server_list: bool,
    pub offered: Offered,
    /// The active profile's file, if the user's config names one.
    profile: Option<PathBuf>,
    merged: Value,
}

impl Loaded {
    fn for_project(loader: &ConfigLoader, home: &Home, project: &Project) -> Result<Self> {
        let mut loaded = Self::empty(loader, home);
        loaded.add_users_files(home)?;
        if let Some(file) = ConfigFile::read(&project.local_config())? {
            loaded.add(&file)?;
        }
        let path = project.repository_config();
        let is_the_users =
            wstack_api::follow_links(&path) == wstack_api::follow_links(&home.root_config_file());
        let repository = if is_the_users {
            None
        } else {
            ConfigFile::read(&path)?
        };
        for (key, value) in repository
            .iter()
            .flat_map(|file| file.value.as_object())
            .flatten()
        {
            if NEEDING_TRUST.contains(&key.as_str()) {
                loaded.offered.config.insert(key.clone(), value.clone());
            }
        }
        let server_list = loaded.read_server_list(project);
        (loaded.trusted, loaded.trusts_server_list) = project.trusts(&loaded.offered)?;
        let own_servers = loaded.merged["mcpServers"].clone();
        for (file, is_trusted) in [
            (server_list, loaded.trusts_server_list),
            (repository, loaded.trusted),
        ] {
            let Some(mut file) = file else { continue };
            loaded.restrict(&mut file, is_trusted);
            loaded.add(&file)?;
        }
        loaded.prefer_servers(&own_servers);
        let doubts = loaded.rules.iter().filter_map(|(rule, _, file)| {
            Some(format!(
                "{}: {}",
                file.display(),
                loader.validate_rule(rule, &loaded.catalog)?
            ))
        });
        loaded.warnings.extend(doubts);
        loaded.config = schema::deserialize(&loaded.merged).map_err(Error::config)?;
        Ok(loaded)
    }

    fn empty(loader: &ConfigLoader, home: &Home) -> Self {
        let catalog = loader.catalog();
        Self {
            catalog,
            profile: home.profile_file(),
            merged: Map::new().into(),
            ..Self::default()
        }
    }

    /// Adds `config.json`, and then the profile that it names.
    fn add_users_files(&mut self, home: &Home) -> Result<()> {
        let Some(mut root) = ConfigFile::read(&home.root_config_file())? else {
            return Ok(());
        };
        let Some(path) = self.profile.clone() else {
            return self.add(&root);
        };
        if let Some(keys) = root.value.as_object_mut() {
            keys.shift_remove("activeProfile");
        }
        let settings = root
            .value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key != "version");
        for (key, _) in settings {
            let why = format!(
                "WrongStack drops this when it next starts; move it to `{}`",
                path.display()
            );
            self.warnings.push(root.error_at(&[key], &why).message);
        }
        self.add(&root)?;
        match ConfigFile::read(&path)? {
            Some(profile) => self.add(&profile)?,
            None => self.warnings.push(format!(
                "the active profile has no file `{}`",
                path.display()
            )),
        }
        Ok(())
    }

    pub fn is_enabled(&self, plugin: &PluginDefinition) -> bool {
        self.config.features.plugins && self.plugins.is_enabled(plugin)
    }

    pub fn rule_set(&self) -> Rules {
        let with = |wanted| {
            self.rules
                .iter()
                .filter(|(_, action, _)| *action == wanted)
                .map(|(rule, ..)| rule.clone())
                .collect()
        };
        Rules {
            allow: with(RuleAction::Allow),
            deny: with(RuleAction::Deny),
        }
    }

    fn add(&mut self, file: &ConfigFile) -> Result<()> {
        let is_profile = self.profile.as_ref() == Some(&file.path);
        let is_shared = is_profile && profile::is_filled_in(file);
        let own_part;
        let file = if is_profile {
            self.warnings.extend(profile::doubt(file));
            own_part = ConfigFile {
                value: profile::settings(file),
                ..file.clone()
            };
            &own_part
        } else {
            file
        };
        let mut value = file.value.clone();
        if let Some(command) = value.get_mut("verify").filter(|it| it.is_string()) {
            *command = serde_json::json!({ "command": command });
        }
        let config: Config =
            schema::deserialize(&value).map_err(|problem| file.error(&[], problem))?;
        if config.version > 1 {
            return Err(file.error_at(&["version"], "this version of wstack reads version 1"));
        }
        for unknown in schema::unknown_keys(&file.value, &SCHEMA) {
            if !is_shared || profile::is_slip(&unknown) {
                self.warnings.push(file.describe(&[], unknown));
            }
        }
        self.add_rules(file)?;
        self.plugins.add(file, &self.catalog, &mut self.warnings)?;
        for hook in shell_hooks::read(file, &mut self.warnings)? {
            self.hooks
                .extend((!self.hooks.contains(&hook)).then_some(hook));
        }
        for (event, entries) in value
            .get_mut("hooks")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let earlier = self.merged["hooks"][event].as_array().into_iter().flatten();
            *entries = earlier
                .chain(entries.as_array().into_iter().flatten())
                .cloned()
                .collect();
        }
        self.files.push(file.path.clone());
        merge(&mut self.merged, &value);
        Ok(())
    }

    fn add_rules(&mut self, file: &ConfigFile) -> Result<()> {
        let tools: Option<keys::Permissions> = schema::deserialize(&file.value["permissions"])
            .map_err(|problem| file.error(&["permissions"], problem))?;
        for (tool, rules) in tools.iter().flatten() {
            let lists = [
                ("allow", &rules.allow, RuleAction::Allow),
                ("deny", &rules.deny, RuleAction::Deny),
            ];
            let listed = lists.into_iter().flat_map(|(key, list, action)| {
                list.iter().map(move |it| (key, Some(it.as_str()), action))
            });
            for (key, pattern, action) in
                listed.chain(rules.auto.then_some(("auto", None, RuleAction::Allow)))
            {
                let rule = Rule::new(tool, pattern.filter(|pattern| *pattern != "*"));
                let rule = rule
                    .map_err(|error| file.error_at(&["permissions", tool, key], &error.message))?;
                self.rules.push((rule, action, file.path.clone()));
            }
        }
        Ok(())
    }

    fn restrict(&mut self, file: &mut ConfigFile, is_trusted: bool) {
        let keys: Vec<_> = file
            .value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.clone())
            .collect();
        for key in keys {
            let why = match NEEDING_TRUST.contains(&key.as_str()) {
                _ if HARMLESS.contains(&key.as_str()) => continue,
                true if is_trusted => continue,
                true => "ignored until you run `wstack trust`",
                false => "ignored, because a repository may not set it",
            };
            self.warnings.push(file.error_at(&[&key], why).message);
            file.value
                .as_object_mut()
                .map(|fields| fields.shift_remove(&key));
        }
    }
}

/// A broken config must not keep the daemon from starting and saying what is wrong with it.
pub fn log_level(home: &Home) -> tracing::Level {
    let file = ConfigFile::read(&home.config_file()).ok().flatten();
    let is_profile = home.profile_file().is_some();
    let settings = file.map(|file| {
        if is_profile {
            profile::settings(&file)
        } else {
            file.value
        }
    });
    let level = settings.and_then(|settings| settings["log"]["level"].as_str()?.parse().ok());
    level.unwrap_or(tracing::Level::INFO)
}

/// Objects merge key by key; anything else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}
