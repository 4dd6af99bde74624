//! The config files of a user and a project, checked and merged. They are read anew for each turn.

pub mod edit;
mod file;
mod keys;
mod plugins;
mod servers;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value};
use wstack_api::{PluginDefinition, schema};
use wstack_core::permission::{Rule, Rules};
use wstack_protocol::{Error, Home, Result, RuleAction};

pub use self::file::ConfigFile;
pub use self::keys::Config;
pub use self::plugins::{Choices, no_such_plugin};
use crate::daemon::Daemon;
use crate::extensions::shell_hooks::{self, ShellHook};
use crate::project::{Offered, Project};

/// What a repository's config may set unasked.
const HARMLESS: &[&str] = &["version"];
/// What it may set once a person has seen it.
const NEEDING_TRUST: &[&str] =
    &["model", "hooks", "mcpServers", "plugins", "extensions", "worktree", "verify"];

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
    merged: Value,
}

impl Loaded {
    pub fn for_project(daemon: &Daemon, project: &Project) -> Result<Self> {
        let mut loaded = Self::empty(daemon);
        for path in [daemon.home.config_file(), project.local_config()] {
            ConfigFile::read(&path)?.map_or(Ok(()), |file| loaded.add(&file))?;
        }
        // WrongStack's own file of saved answers, which we only read.
        if let Some(file) = ConfigFile::read(&project.shared_state.join("trust.json"))? {
            loaded.add_rules(&file, &file.value, &[])?;
        }
        let path = project.repository_config();
        let is_the_users =
            wstack_api::follow_links(&path) == wstack_api::follow_links(&daemon.home.config_file());
        let repository = if is_the_users { None } else { ConfigFile::read(&path)? };
        for (key, value) in repository.iter().flat_map(|file| file.value.as_object()).flatten() {
            if NEEDING_TRUST.contains(&key.as_str()) {
                loaded.offered.config.insert(key.clone(), value.clone());
            }
        }
        let server_list = loaded.read_server_list(project);
        (loaded.trusted, loaded.trusts_server_list) = project.trusts(&loaded.offered)?;
        let own_servers = loaded.merged["mcpServers"].clone();
        for (file, is_trusted) in [(server_list, loaded.trusts_server_list), (repository, loaded.trusted)] {
            let Some(mut file) = file else { continue };
            loaded.restrict(&mut file, is_trusted);
            loaded.add(&file)?;
        }
        loaded.prefer_servers(&own_servers);
        let doubts = loaded.rules.iter().filter_map(|(rule, _, file)| {
            Some(format!("{}: {}", file.display(), daemon.doubt(rule, &loaded.catalog)?))
        });
        loaded.warnings.extend(doubts);
        loaded.config = schema::deserialize(&loaded.merged).map_err(Error::config)?;
        Ok(loaded)
    }

    /// Checks one file alone, and returns its warnings.
    pub fn check(file: &ConfigFile, daemon: &Daemon) -> Result<Vec<String>> {
        let mut loaded = Self::empty(daemon);
        loaded.add(file).map(|()| loaded.warnings)
    }

    fn empty(daemon: &Daemon) -> Self {
        let catalog = [daemon.catalog.clone(), daemon.scripts.definitions()].concat();
        Self { catalog, merged: Map::new().into(), ..Self::default() }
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
        Rules { allow: with(RuleAction::Allow), deny: with(RuleAction::Deny) }
    }

    fn add(&mut self, file: &ConfigFile) -> Result<()> {
        let mut value = file.value.clone();
        if let Some(command) = value.get_mut("verify").filter(|it| it.is_string()) {
            *command = serde_json::json!({ "command": command });
        }
        let config: Config = schema::deserialize(&value).map_err(|problem| file.error(&[], problem))?;
        if config.version > 1 {
            return Err(file.error_at(&["version"], "this version of wstack reads version 1"));
        }
        self.warnings
            .extend(schema::unknown_keys(&file.value, &SCHEMA).into_iter().map(|it| file.describe(&[], it)));
        self.add_rules(file, &file.value["permissions"], &["permissions"])?;
        self.plugins.add(file, &self.catalog, &mut self.warnings)?;
        for hook in shell_hooks::read(file, &mut self.warnings)? {
            self.hooks.extend((!self.hooks.contains(&hook)).then_some(hook));
        }
        for (event, entries) in value.get_mut("hooks").and_then(Value::as_object_mut).into_iter().flatten() {
            let earlier = self.merged["hooks"][event].as_array().into_iter().flatten();
            *entries = earlier.chain(entries.as_array().into_iter().flatten()).cloned().collect();
        }
        self.files.push(file.path.clone());
        merge(&mut self.merged, &value);
        Ok(())
    }

    fn add_rules(&mut self, file: &ConfigFile, permissions: &Value, place: &[&str]) -> Result<()> {
        let tools: Option<keys::Permissions> =
            schema::deserialize(permissions).map_err(|it| file.error(place, it))?;
        for (tool, rules) in tools.iter().flatten() {
            let lists = [("allow", &rules.allow, RuleAction::Allow), ("deny", &rules.deny, RuleAction::Deny)];
            let listed = lists
                .into_iter()
                .flat_map(|(key, list, action)| list.iter().map(move |it| (key, Some(it.as_str()), action)));
            for (key, pattern, action) in
                listed.chain(rules.auto.then_some(("auto", None, RuleAction::Allow)))
            {
                let rule = Rule::new(tool, pattern.filter(|pattern| *pattern != "*"));
                let rule =
                    rule.map_err(|error| file.error_at(&[place, &[tool, key]].concat(), &error.message))?;
                self.rules.push((rule, action, file.path.clone()));
            }
        }
        Ok(())
    }

    fn restrict(&mut self, file: &mut ConfigFile, is_trusted: bool) {
        let keys: Vec<_> = file.value.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect();
        for key in keys {
            let why = match NEEDING_TRUST.contains(&key.as_str()) {
                _ if HARMLESS.contains(&key.as_str()) => continue,
                true if is_trusted => continue,
                true => "ignored until you run `wstack trust`",
                false => "ignored, because a repository may not set it",
            };
            self.warnings.push(file.error_at(&[&key], why).message);
            file.value.as_object_mut().map(|fields| fields.shift_remove(&key));
        }
    }
}

/// A broken config must not keep the daemon from starting and saying what is wrong with it.
pub fn log_level(home: &Home) -> tracing::Level {
    let level = |path: &Path| ConfigFile::read(path).ok()??.value["log"]["level"].as_str()?.parse().ok();
    level(&home.config_file()).unwrap_or(tracing::Level::INFO)
}

/// Objects merge key by key; anything else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}
