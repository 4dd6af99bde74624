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
        let (cwd, env) = (cx.cwd()?, Some(cx.env()));
        match self.action.unwrap_or(Action::List) {
            Action::New(command) => command.run(cx),
            Action::Add(command) => command.run(cx).await,
            Action::Remove(command) => command.run(cx).await,
            Action::List => {
                let row =
                    |it: &PluginInfo| [it.name.clone(), state(it).into(), it.description.clone()];
                let plugins = cx.connect().await?.call(ListPlugins { cwd, env }).await?;
                cx.report(&plugins, |plugins| {
                    output::table(["NAME", "STATE", "DESCRIPTION"], plugins.iter().map(row))
                })
            }
            Action::Info { name } => {
                let plugin = cx
                    .connect()
                    .await?
                    .call(ListPlugins { cwd, env })
                    .await?
                    .into_iter()
                    .find(|it| it.name == name);
                let unknown = || {
                    Error::invalid(format!("there is no plugin `{name}`"))
                        .hint("`wstack plugins list` has the names")
                };
                cx.report(&plugin.ok_or_else(unknown)?, describe)
            }
            Action::Enable { name, scope } => {
                let change = cx
                    .connect()
                    .await?
                    .call(EnablePlugin {
                        cwd,
                        name: name.clone(),
                        scope: scope.scope(),
                    })
                    .await?;
                cx.report_change(&change, &format!("Enabled {name}"))
            }
            Action::Disable { name, scope } => {
                let change = cx
                    .connect()
                    .await?
                    .call(DisablePlugin {
                        cwd,
                        name: name.clone(),
                        scope: scope.scope(),
                    })
                    .await?;
                cx.report_change(&change, &format!("Disabled {name}"))
            }
            Action::Reload { name } => {
                let reloaded = cx
                    .connect()
                    .await?
                    .call(ReloadPlugins { cwd, name, env })
                    .await?;
                reloaded.warnings.iter().for_each(output::warning);
                cx.report(&reloaded, |_| output::note("Reloaded."))
            }
            Action::Health => {
                let health = cx.connect().await?.call(GetHealth { cwd, env }).await?;
                cx.report(&health, |health| {
                    output::table(
                        ["NAME", "HEALTH", "COUNTERS"],
                        health.iter().map(health_row),
                    )
                })?;
                return Ok(u8::from(health.iter().any(|plugin| !plugin.ok)).into());
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn state(plugin: &PluginInfo) -> &'static str {
    if plugin.enabled { "on" } else { "off" }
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
    Stream::Out.line(BOLD, format!("{} ({})", plugin.name, state(plugin)));
    Stream::Out.line(
        PLAIN,
        format!(
            "{}\n\nTools: {}\nHooks: {}",
            plugin.description,
            plugin.tools.join(", "),
            plugin.hooks.join(", ")
        ),
    );
    if let Some(script) = &plugin.script {
        let (folder, rights) = (
            script.folder.display(),
            third_party::describe(&script.permissions),
        );
        Stream::Out.line(
            PLAIN,
            format!(
                "\nVersion {}, from {folder}. It may:\n{rights}",
                script.version
            ),
        );
        return Stream::Out.line(
            PLAIN,
            format!(
                "\nOptions, under extensions.{}: {}",
                plugin.name, plugin.options
            ),
        );
    }
    Stream::Out.line(
        PLAIN,
        format!("\nOptions, under extensions.{}:", plugin.name),
    );
    for (key, schema) in plugin.options_schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
    {
        let value = plugin
            .options
            .get(key)
            .map(|value| format!(" = {value}"))
            .unwrap_or_default();
        Stream::Out.line(BOLD, format!("  {key}{value}"));
        Stream::Out.line(
            PLAIN,
            format!(
                "      {}",
                schema["description"].as_str().unwrap_or_default()
            ),
        );
    }
}
