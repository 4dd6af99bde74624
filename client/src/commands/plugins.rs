//! `wstack plugins`: lists, switches, reloads and checks plugins.

mod third_party;

use std::process::ExitCode;

use clap::{Args, Subcommand};
use wstack_protocol::methods::{
    DisablePlugin, EnablePlugin, GetHealth, ListPlugins, ReloadPlugins,
};
use wstack_protocol::{Error, PluginHealth, PluginInfo, Result};

use super::{Context, ScopeFlag};
use crate::output::{self, BOLD, PLAIN, Stream};

#[derive(Args)]
pub struct Plugins {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List every plugin (the default)
    List,
    /// Show a plugin's tools, hooks and options
    Info { name: String },
    /// Turn a plugin on, also in running sessions
    Enable {
        name: String,
        #[command(flatten)]
        scope: ScopeFlag,
    },
    /// Turn a plugin off, also in running sessions
    Disable {
        name: String,
        #[command(flatten)]
        scope: ScopeFlag,
    },
    /// Make a folder with a small TypeScript plugin to start from
    New(third_party::New),
    /// Show what a third-party plugin may do, then install and enable it
    Add(third_party::Add),
    /// Uninstall a third-party plugin
    #[command(visible_alias = "rm")]
    Remove(third_party::Remove),
    /// Restart one plugin, or all, with its code and config as they are now
    Reload { name: Option<String> },
    /// Show the enabled plugins' problems and counters; exits 1 if one is unhealthy
    Health,
}

impl Plugins {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let cwd = cx.cwd()?;
        let env = Some(cx.env());
        match self.action.unwrap_or(Action::List) {
            Action::New(command) => command.run(cx)?,
            Action::Add(command) => command.run(cx).await?,
            Action::Remove(command) => command.run(cx).await?,
            Action::List => {
                let plugins = cx.call(ListPlugins { cwd, env }).await?;
                let header = ["NAME", "STATE", "DESCRIPTION"];
                cx.report(&plugins, |plugins| {
                    output::table(header, plugins.iter().map(row))
                })?;
            }
            Action::Info { name } => {
                let plugins = cx.call(ListPlugins { cwd, env }).await?;
                let Some(plugin) = plugins.iter().find(|plugin| plugin.name == name) else {
                    return Err(Error::invalid(format!("there is no plugin `{name}`"))
                        .hint("`wstack plugins list` has the names"));
                };
                cx.report(plugin, describe)?;
            }
            Action::Enable { name, scope } => {
                let what = format!("Enabled {name}");
                let scope = scope.scope();
                let change = cx.call(EnablePlugin { cwd, name, scope }).await?;
                cx.report_change(&change, &what)?;
            }
            Action::Disable { name, scope } => {
                let what = format!("Disabled {name}");
                let scope = scope.scope();
                let change = cx.call(DisablePlugin { cwd, name, scope }).await?;
                cx.report_change(&change, &what)?;
            }
            Action::Reload { name } => {
                let reloaded = cx.call(ReloadPlugins { cwd, name, env }).await?;
                output::warnings(&reloaded.warnings);
                cx.report(&reloaded, |_| output::note("Reloaded."))?;
            }
            Action::Health => {
                let health = cx.call(GetHealth { cwd, env }).await?;
                let header = ["NAME", "HEALTH", "COUNTERS"];
                cx.report(&health, |health| {
                    output::table(header, health.iter().map(health_row))
                })?;
                return Ok(super::failure_if(health.iter().any(|plugin| !plugin.ok)));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn state(plugin: &PluginInfo) -> &'static str {
    if plugin.enabled { "on" } else { "off" }
}

fn row(plugin: &PluginInfo) -> [String; 3] {
    [
        plugin.name.clone(),
        state(plugin).into(),
        plugin.description.clone(),
    ]
}

fn health_row(plugin: &PluginHealth) -> [String; 3] {
    let counters: Vec<_> = plugin
        .counters
        .iter()
        .map(|(name, count)| format!("{name} {count}"))
        .collect();
    [
        plugin.name.clone(),
        plugin.message.clone(),
        counters.join(", "),
    ]
}

fn describe(plugin: &PluginInfo) {
    let out = Stream::Out;
    let name = &plugin.name;
    out.line(BOLD, format!("{name} ({})", state(plugin)));
    let tools = plugin.tools.join(", ");
    let hooks = plugin.hooks.join(", ");
    out.line(
        PLAIN,
        format!("{}\n\nTools: {tools}\nHooks: {hooks}", plugin.description),
    );
    if let Some(script) = &plugin.script {
        let version = &script.version;
        let folder = script.folder.display();
        let rights = third_party::describe(&script.permissions);
        out.line(
            PLAIN,
            format!("\nVersion {version}, from {folder}. It may:\n{rights}"),
        );
        out.line(
            PLAIN,
            format!("\nOptions, under extensions.{name}: {}", plugin.options),
        );
        return;
    }
    out.line(PLAIN, format!("\nOptions, under extensions.{name}:"));
    let options = plugin.options_schema["properties"].as_object();
    for (key, schema) in options.into_iter().flatten() {
        match plugin.options.get(key) {
            Some(value) => out.line(BOLD, format!("  {key} = {value}")),
            None => out.line(BOLD, format!("  {key}")),
        }
        let description = schema["description"].as_str().unwrap_or_default();
        out.line(PLAIN, format!("      {description}"));
    }
}
