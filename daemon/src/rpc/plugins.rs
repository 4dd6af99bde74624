use std::path::Path;
use std::sync::Arc;

use wstack_api::{Host, Instance, Occasion, PluginDefinition, Store, blocking};
use wstack_protocol::methods::{
    AddPlugin, DisablePlugin, EnablePlugin, ExaminePlugin, FileChanged, GetHealth, ListPlugins,
    ReloadPlugins, Reloaded, RemovePlugin, Scope, Variables,
};
use wstack_protocol::{Error, PluginHealth, PluginInfo, Result, ScriptInfo};

use super::Call;
use super::settings::config_file;
use crate::base::config::edit;
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::features::extensions::scripts::Script;
use crate::sessions::selection;

pub async fn list(call: Call, ListPlugins { cwd, env }: ListPlugins) -> Result<Vec<PluginInfo>> {
    let (running, daemon) = (
        call.dynamic_plugins(&cwd, env, Occasion::Look).await?,
        &call.daemon,
    );
    let loaded = daemon.configs.load(&*daemon.projects.of(&cwd)?)?;
    let describe = |plugin: &Arc<PluginDefinition>| {
        let mut info = PluginInfo {
            name: plugin.name().into(),
            description: plugin.description().into(),
            enabled: loaded.is_enabled(plugin),
            tools: plugin.tools().map(|tool| tool.name.clone()).collect(),
            hooks: plugin
                .hook_names()
                .filter(|_| !plugin.is_dynamic())
                .map(String::from)
                .collect(),
            options: plugin.with_defaults(&loaded.plugins.options(plugin)),
            options_schema: plugin.options_schema().clone(),
            script: daemon.scripts.info(plugin.name()),
        };
        let instance = running.iter().find(|it| it.name() == plugin.name());
        instance
            .and_then(|it| it.value::<Script>())
            .into_iter()
            .for_each(|script| script.describe(&mut info));
        info
    };
    Ok(loaded.catalog.iter().map(describe).collect())
}

pub async fn health(call: Call, GetHealth { cwd, env }: GetHealth) -> Result<Vec<PluginHealth>> {
    let (daemon, project) = (&call.daemon, call.daemon.projects.of(&cwd)?);
    let loaded = daemon.configs.load(&project)?;
    let mut plugins = selection(daemon, &loaded);
    plugins.retain(|it| {
        !daemon
            .configs
            .built_in()
            .iter()
            .any(|built_in| Arc::ptr_eq(built_in, &it.definition))
    });

    // Starting a plugin shows whether it can start, even before any session has used it.
    let mut scripts = running_scripts(daemon, &project, &plugins);
    let is_unused = |plugin: &PluginDefinition| {
        plugin.is_third_party() && !scripts.iter().any(|it| it.name() == plugin.name())
    };
    if plugins.iter().any(|it| is_unused(&it.definition)) {
        call.dynamic_plugins(&cwd, env, Occasion::Look).await?;
        scripts = running_scripts(daemon, &project, &plugins);
    }
    for plugin in plugins.iter().filter(|it| !it.definition.is_dynamic()) {
        let host = Host::new(
            plugin.definition.name(),
            &Store::in_memory(),
            &project.scope,
        );
        _ = plugin.definition.start(plugin.options.clone(), host);
    }
    let asking = scripts
        .iter()
        .filter_map(|it| it.value::<Script>())
        .map(Script::ask_health);
    futures_util::future::join_all(Vec::from_iter(asking)).await;
    Ok(plugins
        .iter()
        .map(|it| it.definition.name())
        .map(|name| health_of(&project, name, &scripts))
        .collect())
}

/// What a script says of itself differs by session. One that is unwell counts, else the one that
/// ran last.
fn health_of(project: &Project, name: &str, scripts: &[Arc<Instance>]) -> PluginHealth {
    let total = project.scope.health(name);
    let said = scripts
        .iter()
        .filter(|it| it.name() == name)
        .filter_map(|it| it.value::<Script>()?.said());
    match said.max_by_key(|it| (!it.ok, it.last_used)) {
        Some(said) if !said.ok => total.failed("health", &said.message),
        Some(said) => {
            total.recovered("health");
            total.remark(Some(said.message.as_str()).filter(|it| !it.is_empty()));
        }
        None => {}
    }
    total.report(name)
}

/// Without those that an idle session still has with other options.
fn running_scripts(
    daemon: &Daemon,
    project: &Project,
    wanted: &[wstack_core::Selected],
) -> Vec<Arc<Instance>> {
    let sessions = daemon
        .sessions
        .loaded()
        .into_iter()
        .filter(|live| live.project.root == project.root);
    let plugins = sessions.flat_map(|live| live.agent.plugins().to_vec());
    let current = plugins.filter(|plugin| {
        wanted
            .iter()
            .any(|it| plugin.is(&it.definition, &it.options))
    });
    current
        .filter(|it| it.value::<Script>().is_some_and(Script::is_loaded))
        .collect()
}

pub async fn enable(Call { daemon, .. }: Call, params: EnablePlugin) -> Result<FileChanged> {
    blocking(move || switch(&daemon, &params.cwd, &params.name, params.scope, true)).await
}

pub async fn disable(Call { daemon, .. }: Call, params: DisablePlugin) -> Result<FileChanged> {
    blocking(move || switch(&daemon, &params.cwd, &params.name, params.scope, false)).await
}

pub async fn reload(
    call: Call,
    ReloadPlugins { cwd, name, env }: ReloadPlugins,
) -> Result<Reloaded> {
    let (daemon, project) = (&call.daemon, call.daemon.projects.of(&cwd)?);
    let loaded = daemon.configs.load(&project)?;
    let mut meant = loaded.catalog.clone();
    meant.extend(crate::features::extensions::selection(&loaded).map(|it| it.definition));
    if let Some(name) = &name {
        meant = vec![find(&meant, name)?];
    }
    let (mut warnings, mut failure) = (Vec::new(), None);
    for script in meant.clone().iter().filter(|it| it.is_third_party()) {
        match daemon
            .scripts
            .reload(script.name(), *loaded.config.section())
            .await
        {
            Ok(warning) => warnings.extend(warning),
            Err(error) => {
                meant.retain(|it| it.name() != script.name());
                failure =
                    failure.or((name.is_some() || loaded.is_enabled(script)).then_some(error));
            }
        }
    }
    meant
        .iter()
        .for_each(|it| project.scope.health(it.name()).forget_problems());
    apply(daemon, &project, |name| {
        meant.iter().any(|it| it.name() == name)
    })?;
    if meant.iter().any(|it| it.is_third_party()) {
        warnings.extend(apply_everywhere(daemon));
    }
    for script in meant
        .iter()
        .filter(|it| it.is_third_party() && loaded.is_enabled(it))
    {
        warnings.extend(try_out(&call, &cwd, env.clone(), script.name()).await?);
    }
    failure.map_or(Ok(Reloaded { warnings }), Err)
}

pub async fn examine(
    Call { daemon, .. }: Call,
    ExaminePlugin { cwd, folder }: ExaminePlugin,
) -> Result<ScriptInfo> {
    let limits = *daemon
        .configs
        .load(&*daemon.projects.of(&cwd)?)?
        .config
        .section();
    Ok(daemon
        .scripts
        .examine(&cwd.join(folder), limits)
        .await?
        .info())
}

pub async fn add(
    call: Call,
    AddPlugin {
        cwd,
        env,
        plugin,
        link,
        scope,
    }: AddPlugin,
) -> Result<FileChanged> {
    let (daemon, project) = (call.daemon.clone(), call.daemon.projects.of(&cwd)?);
    let limits = *daemon.configs.load(&project)?.config.section();
    let package = daemon
        .scripts
        .examine(&cwd.join(&plugin.folder), limits)
        .await?;
    if package.info() != plugin {
        return Err(
            Error::conflict("the manifest changed while you were looking at it")
                .hint("add the plugin again"),
        );
    }
    daemon.scripts.install(package, link).await?;
    project.scope.health(&plugin.name).forget_problems();
    let (place, name) = (cwd.clone(), plugin.name.clone());
    let mut change = blocking(move || switch(&daemon, &place, &name, scope, true)).await?;
    change
        .warnings
        .extend(try_out(&call, &cwd, env, &plugin.name).await?);
    Ok(change)
}

pub async fn remove(
    Call { daemon, .. }: Call,
    RemovePlugin { cwd, name }: RemovePlugin,
) -> Result<Reloaded> {
    blocking(move || {
        let project = daemon.projects.of(&cwd)?;
        let loaded = daemon.configs.load(&project)?;
        if !find(&loaded.catalog, &name)?.is_third_party() {
            return Err(Error::invalid(format!("{name} is part of wstack"))
                .hint(format!("`wstack plugins disable {name}` turns it off")));
        }
        for file in [Scope::User, Scope::Project]
            .map(|it| config_file(&daemon, &project, it))
            .iter()
            .filter(|it| it.exists())
        {
            edit::edit(file, &daemon.configs, |root| {
                edit::forget_plugin(root, &name);
                Ok(())
            })?;
        }
        daemon.scripts.remove(&name)?;
        Ok(Reloaded {
            warnings: apply_everywhere(&daemon),
        })
    })
    .await
}

/// Loads a script, and returns what is wrong with it.
async fn try_out(
    call: &Call,
    cwd: &Path,
    env: Option<Variables>,
    name: &str,
) -> Result<Option<String>> {
    let running = call.dynamic_plugins(cwd, env, Occasion::Look).await?;
    let health = running
        .iter()
        .find(|it| it.name() == name)
        .map(|it| it.health().report(name));
    Ok(health
        .filter(|it| !it.ok)
        .map(|it| format!("{name} is unhealthy: {}", it.message)))
}

fn switch(daemon: &Daemon, cwd: &Path, name: &str, scope: Scope, on: bool) -> Result<FileChanged> {
    let project = daemon.projects.of(cwd)?;
    let plugin = find(&daemon.configs.catalog(), name)?;
    let file = config_file(daemon, &project, scope);
    let mut warnings = edit::edit(&file, &daemon.configs, |root| {
        edit::switch_plugin(root, name, on)
    })?;
    if daemon.configs.load(&project)?.is_enabled(&plugin) != on {
        warnings.push(format!(
            "other config still keeps {name} {} here; `wstack config check` lists the files",
            if on { "off" } else { "on" }
        ));
    }
    warnings.extend(apply_everywhere(daemon));
    Ok(FileChanged { file, warnings })
}

/// Returns what went wrong.
fn apply_everywhere(daemon: &Daemon) -> Vec<String> {
    let mut projects: Vec<_> = daemon
        .sessions
        .loaded()
        .iter()
        .map(|live| live.project.clone())
        .collect();
    projects.sort_by(|a, b| a.root.cmp(&b.root));
    projects.dedup_by(|a, b| a.root == b.root);
    projects
        .iter()
        .filter_map(|project| apply(daemon, project, |_| false).err())
        .map(|error| error.message)
        .collect()
}

/// Brings the project's sessions in line with its config.
pub fn apply(daemon: &Daemon, project: &Project, restart: impl Fn(&str) -> bool) -> Result<()> {
    let selection = selection(daemon, &daemon.configs.load(project)?);
    let sessions = daemon
        .sessions
        .loaded()
        .into_iter()
        .filter(|live| live.project.root == project.root);
    sessions
        .into_iter()
        .try_for_each(|live| live.agent.use_plugins(&selection, &restart))
}

fn find(plugins: &[Arc<PluginDefinition>], name: &str) -> Result<Arc<PluginDefinition>> {
    plugins
        .iter()
        .find(|plugin| plugin.name() == name)
        .cloned()
        .ok_or_else(|| crate::base::config::no_such_plugin(name, plugins))
}
