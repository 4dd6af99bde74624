//! Lists, switches, reloads, adds and removes plugins, and brings running sessions in line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use wstack_api::{Host, Instance, Occasion, PluginDefinition, Store, ToolSpec, blocking};
use wstack_core::Selected;
use wstack_protocol::methods::{FileChanged, Need, Scope, Variables};
use wstack_protocol::{Error, PluginHealth, PluginInfo, Result, ScriptInfo, ToolInfo};

use super::extensions;
use super::extensions::scripts::{Installed, Limits, Script};
use crate::base::children::Agent;
use crate::base::config::{ConfigLoader, edit, no_such_plugin};
use crate::base::project::{Project, Projects};
use crate::sessions::{OpenSession, Sessions, SetupBuilder};

/// Manages the plugins of every project.
pub struct PluginManager {
    /// The sessions that plugins run in.
    pub sessions: Arc<Sessions>,
    /// Says which plugins a config selects.
    pub setups: Arc<SetupBuilder>,
    /// Says which project a directory belongs to.
    pub projects: Arc<Projects>,
    /// Loads and checks config.
    pub configs: Arc<ConfigLoader>,
    /// The plugins that the user has added.
    pub scripts: Arc<Installed>,
}

/// Who asks about plugins, and from where. What scripts and MCP servers offer is known only once
/// they run, and this decides the session that they run in.
pub struct Asker {
    /// The asker's working directory.
    pub cwd: PathBuf,
    /// The asker's variables, if it sent them.
    pub env: Option<Variables>,
    /// Set for a process that an agent started.
    pub agent: Option<Agent>,
}

impl PluginManager {
    /// Describes every plugin that could be enabled in the asker's project.
    pub async fn list(&self, asker: &Asker) -> Result<Vec<PluginInfo>> {
        let running = self.dynamic(asker, Occasion::Look).await?;
        let loaded = self.configs.load(&*self.projects.of(&asker.cwd)?)?;
        let describe = |plugin: &Arc<PluginDefinition>| {
            let known_hooks = plugin.hook_names().filter(|_| !plugin.is_dynamic());
            let mut info = PluginInfo {
                name: plugin.name().into(),
                description: plugin.description().into(),
                enabled: loaded.is_enabled(plugin),
                tools: plugin.tools().map(|tool| tool.name.clone()).collect(),
                hooks: known_hooks.map(String::from).collect(),
                options: plugin.with_defaults(&loaded.plugins.options(plugin)),
                options_schema: plugin.options_schema().clone(),
                script: self.scripts.info(plugin.name()),
            };
            let instance = running.iter().find(|other| other.name() == plugin.name());
            if let Some(script) = instance.and_then(|instance| instance.value::<Script>()) {
                script.describe(&mut info);
            }
            info
        };
        Ok(loaded.catalog.iter().map(describe).collect())
    }

    /// Describes every tool in the asker's project, those of scripts and servers included.
    pub async fn tools(&self, asker: &Asker) -> Result<Vec<ToolInfo>> {
        let project = self.projects.of(&asker.cwd)?;
        let mut tools = self.first_party_tools(&project, |_, _| true)?;
        for plugin in self.dynamic(asker, Occasion::Search).await? {
            for tool in plugin.tools().iter() {
                tools.push(describe_tool(tool, Some(plugin.name())));
            }
        }
        Ok(tools)
    }

    /// Describes the project's first-party tools that `is_wanted` picks. It is also given the name
    /// of each one's plugin, built in or not.
    pub fn first_party_tools(
        &self,
        project: &Project,
        is_wanted: fn(&str, &ToolInfo) -> bool,
    ) -> Result<Vec<ToolInfo>> {
        let mut tools = Vec::new();
        for selected in self.selection(project)? {
            let plugin = selected.definition;
            let shown_name = (!self.is_built_in(&plugin)).then(|| plugin.name());
            let described = plugin.tools().map(|tool| describe_tool(tool, shown_name));
            tools.extend(described.filter(|tool| is_wanted(plugin.name(), tool)));
        }
        Ok(tools)
    }

    /// Returns the project's scripts, servers and shell hooks, running in its session for typed
    /// calls or in the asking agent's own.
    pub async fn dynamic(
        &self,
        asker: &Asker,
        mut occasion: Occasion<'_>,
    ) -> Result<Vec<Arc<Instance>>> {
        let project = self.projects.of(&asker.cwd)?;
        let selection = self.selection(&project)?;
        if !selection
            .iter()
            .any(|plugin| plugin.definition.is_dynamic())
        {
            return Ok(Vec::new());
        }
        // A server started without the user's variables would not be found, or lack its keys.
        if asker.env.is_none() && occasion == Occasion::Search {
            occasion = Occasion::Look;
        }
        let (session, setup) = if let Some(agent) = &asker.agent {
            let Some((session, turn)) = self.sessions.registry().turn_of(agent) else {
                return Ok(Vec::new());
            };
            (session, turn.setup.call)
        } else {
            let session = self.sessions.for_typed_calls(project).await?;
            let cwd = asker.cwd.clone();
            let env = asker.env.clone().unwrap_or_default();
            let setup = self.setups.for_call(&session, cwd, env, None).await?;
            (session, setup)
        };
        session.agent.wake_plugins(occasion, setup).await;
        let mut plugins = session.agent.plugins().to_vec();
        plugins.retain(|plugin| plugin.is_dynamic());
        Ok(plugins)
    }

    /// Asks each plugin whether the programs and files that it needs are there.
    pub async fn check_up(&self, cwd: PathBuf, env: Variables) -> Result<Vec<Need>> {
        let project = self.projects.of(&cwd)?;
        let session = self.sessions.for_typed_calls(project).await?;
        let setup = self.setups.for_call(&session, cwd, env, None).await?;
        let mut needs = Vec::new();
        for (plugin, answers) in session.agent.check_up(setup).await {
            let mut built_in = self.configs.built_in().iter();
            let optional = built_in.any(|tool| tool.name() == plugin);
            needs.extend(answers.into_iter().map(|answer| Need {
                plugin: plugin.clone(),
                optional,
                found: answer.clone().ok(),
                problem: answer.err(),
            }));
        }
        Ok(needs)
    }

    /// Reports the health of each enabled plugin. Starting one shows whether it can start, even
    /// before any session has used it.
    pub async fn health(&self, asker: &Asker) -> Result<Vec<PluginHealth>> {
        let project = self.projects.of(&asker.cwd)?;
        let mut plugins = self.selection(&project)?;
        plugins.retain(|plugin| !self.is_built_in(&plugin.definition));

        let mut scripts = self.running_scripts(&project, &plugins);
        let is_unused = |plugin: &Selected| {
            let name = plugin.definition.name();
            plugin.definition.is_third_party() && !scripts.iter().any(|other| other.name() == name)
        };
        if plugins.iter().any(is_unused) {
            self.dynamic(asker, Occasion::Look).await?;
            scripts = self.running_scripts(&project, &plugins);
        }
        for plugin in &plugins {
            let definition = &plugin.definition;
            if !definition.is_dynamic() {
                let host = Host::new(definition.name(), &Store::in_memory(), &project.scope);
                _ = definition.start(plugin.options.clone(), host);
            }
        }
        let asking = scripts.iter().filter_map(|script| script.value::<Script>());
        join_all(Vec::from_iter(asking.map(Script::ask_health))).await;

        let health = |plugin: &Selected| health_of(&project, plugin.definition.name(), &scripts);
        Ok(plugins.iter().map(health).collect())
    }

    /// Returns the scripts that are loaded in the project's sessions, without those that an idle
    /// session still has with other options.
    fn running_scripts(&self, project: &Project, wanted: &[Selected]) -> Vec<Arc<Instance>> {
        let mut scripts = Vec::new();
        for session in self.sessions_in(project) {
            scripts.extend_from_slice(&session.agent.plugins());
        }
        scripts.retain(|plugin| {
            let is_it = |selected: &Selected| plugin.is(&selected.definition, &selected.options);
            wanted.iter().any(is_it) && plugin.value::<Script>().is_some_and(Script::is_loaded)
        });
        scripts
    }

    /// Enables or disables a plugin in a config file, and in the running sessions. May block.
    pub fn switch(&self, cwd: &Path, name: &str, scope: Scope, on: bool) -> Result<FileChanged> {
        let project = self.projects.of(cwd)?;
        let plugin = find(&self.configs.catalog(), name)?;
        let file = project.config_file(scope);
        let mut warnings = edit::edit(&file, &self.configs, |root| {
            edit::switch_plugin(root, name, on)
        })?;
        if self.configs.load(&project)?.is_enabled(&plugin) != on {
            let state = if on { "off" } else { "on" };
            warnings.push(format!(
                "other config still keeps {name} {state} here; `wstack config check` lists the \
                 files"
            ));
        }
        warnings.extend(self.apply_everywhere());
        Ok(FileChanged { file, warnings })
    }

    /// Restarts one plugin or all of them, and reads scripts anew. Returns warnings.
    pub async fn reload(&self, asker: &Asker, name: Option<&str>) -> Result<Vec<String>> {
        let project = self.projects.of(&asker.cwd)?;
        let loaded = self.configs.load(&project)?;
        let mut meant = loaded.catalog.clone();
        meant.extend(extensions::selection(&loaded).map(|selected| selected.definition));
        if let Some(name) = name {
            meant = vec![find(&meant, name)?];
        }

        let limits = *loaded.config.section::<Limits>();
        let mut warnings = Vec::new();
        let mut failure = None;
        let mut to_restart = Vec::new();
        for plugin in meant {
            if plugin.is_third_party() {
                match self.scripts.reload(plugin.name(), limits).await {
                    Ok(warning) => warnings.extend(warning),
                    Err(error) => {
                        if name.is_some() || loaded.is_enabled(&plugin) {
                            failure.get_or_insert(error);
                        }
                        continue;
                    }
                }
            }
            to_restart.push(plugin);
        }

        for plugin in &to_restart {
            project.scope.health(plugin.name()).forget_problems();
        }
        self.apply(&project, |name| {
            to_restart.iter().any(|plugin| plugin.name() == name)
        })?;
        to_restart.retain(|plugin| plugin.is_third_party());
        if !to_restart.is_empty() {
            warnings.extend(self.apply_everywhere());
        }
        for script in to_restart {
            if loaded.is_enabled(&script) {
                warnings.extend(self.try_out(asker, script.name()).await?);
            }
        }
        failure.map_or(Ok(warnings), Err)
    }

    /// Describes the script plugin in a folder, for a person who is about to add it.
    pub async fn examine(&self, cwd: &Path, folder: &Path) -> Result<ScriptInfo> {
        let limits = self.script_limits(&*self.projects.of(cwd)?)?;
        let package = self.scripts.examine(&cwd.join(folder), limits).await?;
        Ok(package.info())
    }

    /// Installs and enables a script plugin, if it is still as the person was shown it.
    pub async fn add(
        self: &Arc<Self>,
        asker: &Asker,
        shown: ScriptInfo,
        link: bool,
        scope: Scope,
    ) -> Result<FileChanged> {
        let project = self.projects.of(&asker.cwd)?;
        let limits = self.script_limits(&project)?;
        let folder = asker.cwd.join(&shown.folder);
        let package = self.scripts.examine(&folder, limits).await?;
        if package.info() != shown {
            let message = "the manifest changed while you were looking at it";
            return Err(Error::conflict(message).hint("add the plugin again"));
        }
        self.scripts.install(package, link).await?;
        project.scope.health(&shown.name).forget_problems();

        let manager = self.clone();
        let cwd = asker.cwd.clone();
        let name = shown.name.clone();
        let mut change = blocking(move || manager.switch(&cwd, &name, scope, true)).await?;
        let problem = self.try_out(asker, &shown.name).await?;
        change.warnings.extend(problem);
        Ok(change)
    }

    /// Uninstalls a script plugin, and takes it out of config. Returns warnings. May block.
    pub fn remove(&self, cwd: &Path, name: &str) -> Result<Vec<String>> {
        let project = self.projects.of(cwd)?;
        let loaded = self.configs.load(&project)?;
        if !find(&loaded.catalog, name)?.is_third_party() {
            return Err(Error::invalid(format!("{name} is part of wstack"))
                .hint(format!("`wstack plugins disable {name}` turns it off")));
        }
        for scope in [Scope::User, Scope::Project] {
            let file = project.config_file(scope);
            if file.exists() {
                edit::edit(&file, &self.configs, |root| {
                    edit::forget_plugin(root, name);
                    Ok(())
                })?;
            }
        }
        self.scripts.remove(name)?;
        Ok(self.apply_everywhere())
    }

    /// Brings the project's sessions in line with its config, and restarts the plugins so named.
    pub fn apply(&self, project: &Project, restart: impl Fn(&str) -> bool) -> Result<()> {
        let selection = self.selection(project)?;
        for session in self.sessions_in(project) {
            session.agent.use_plugins(&selection, &restart)?;
        }
        Ok(())
    }

    /// Brings every session in line with its config, and returns what went wrong.
    fn apply_everywhere(&self) -> Vec<String> {
        let mut projects = BTreeMap::new();
        for session in self.sessions.registry().loaded() {
            projects.insert(session.project.root.clone(), session.project.clone());
        }
        projects
            .values()
            .filter_map(|project| self.apply(project, |_| false).err())
            .map(|error| error.message)
            .collect()
    }

    /// Loads a script, and returns what is wrong with it.
    async fn try_out(&self, asker: &Asker, name: &str) -> Result<Option<String>> {
        let running = self.dynamic(asker, Occasion::Look).await?;
        let Some(script) = running.iter().find(|plugin| plugin.name() == name) else {
            return Ok(None);
        };
        let health = script.health().report(name);
        Ok((!health.ok).then(|| format!("{name} is unhealthy: {}", health.message)))
    }

    fn selection(&self, project: &Project) -> Result<Vec<Selected>> {
        Ok(self.setups.plugins(&self.configs.load(project)?))
    }

    fn script_limits(&self, project: &Project) -> Result<Limits> {
        Ok(*self.configs.load(project)?.config.section())
    }

    fn is_built_in(&self, plugin: &Arc<PluginDefinition>) -> bool {
        let mut built_in = self.configs.built_in().iter();
        built_in.any(|tool| Arc::ptr_eq(tool, plugin))
    }

    fn sessions_in(&self, project: &Project) -> Vec<Arc<OpenSession>> {
        let mut sessions = self.sessions.registry().loaded();
        sessions.retain(|session| session.project.root == project.root);
        sessions
    }
}

/// Returns a plugin's health. What a script says of itself differs by session: one that is unwell
/// counts, or else the one that ran last.
fn health_of(project: &Project, name: &str, scripts: &[Arc<Instance>]) -> PluginHealth {
    let total = project.scope.health(name);
    let statements = scripts
        .iter()
        .filter(|script| script.name() == name)
        .filter_map(|script| script.value::<Script>()?.said());
    match statements.max_by_key(|said| (!said.ok, said.last_used)) {
        Some(said) if !said.ok => total.failed("health", &said.message),
        Some(said) => {
            total.recovered("health");
            total.remark((!said.message.is_empty()).then_some(said.message.as_str()));
        }
        None => {}
    }
    total.report(name)
}

fn describe_tool(tool: &ToolSpec, plugin: Option<&str>) -> ToolInfo {
    ToolInfo {
        name: tool.name.clone(),
        description: tool.description.clone(),
        permission: tool.access.permission,
        mutating: tool.access.mutating,
        plugin: plugin.map(String::from),
        input_schema: tool.input_schema.clone(),
    }
}

fn find(plugins: &[Arc<PluginDefinition>], name: &str) -> Result<Arc<PluginDefinition>> {
    let found = plugins.iter().find(|plugin| plugin.name() == name);
    found.cloned().ok_or_else(|| no_such_plugin(name, plugins))
}
