//! Generates `plugins/options.md` from the catalog of built-in plugins.

use wstack_core::api::PluginDefinition;
use wstack_core::api::schema;

use super::{Table, opening, world_with_plugins};
use crate::support::*;

const INTRODUCTION: &str = "\
This page lists every built-in plugin with its hooks, options and tools. A plugin's options go under
`extensions.<name>` in config. [Plugins](README.md) says how to turn a plugin on, and links to the
page that describes its behaviour and limits.
";

#[test]
fn the_page_is_what_the_plugins_say_of_themselves() {
    let world = world_with_plugins(true);
    let mut plugins = wstack_plugins::catalog();
    plugins.sort_by(|a, b| a.name().cmp(b.name()));

    let mut page = opening(
        "Plugin reference",
        INTRODUCTION,
        "the plugins' doc comments",
    );
    for plugin in &plugins {
        page.push_str(&format!("\n## {}\n\n{}\n", plugin.name(), summary(plugin)));
        page.push_str(&options_table(plugin).render());
        for tool in plugin.tools() {
            let input = json!({ "tool": tool.name, "format": "markdown" });
            page.push('\n');
            page.push_str(&world.tool("tool_help", input).ok());
        }
    }
    assert_generated("docs/reference/plugins/options.md", &page);
}

/// Says what a plugin does, whether it is on by default, and which hooks it uses.
fn summary(plugin: &PluginDefinition) -> String {
    let state = if plugin.on_by_default() { "on" } else { "off" };
    let mut summary = format!("{} It is {state} by default.", plugin.description());
    let hooks: Vec<String> = plugin
        .hook_names()
        .map(|hook| format!("`{hook}`"))
        .collect();
    if !hooks.is_empty() {
        summary.push_str(&format!(" Hooks: {}.", hooks.join(", ")));
    }
    summary
}

fn options_table(plugin: &PluginDefinition) -> Table {
    let mut table = Table::new(&["Option", "Type", "Default", "Meaning"]);
    for option in schema::fields(plugin.options_schema()) {
        let is_nested = option.name.contains('.');
        assert!(
            !option.about.is_empty() || is_nested,
            "`{}` of {} needs a doc comment",
            option.name,
            plugin.name()
        );
        let name = format!("`{}`", option.name);
        let default = match &option.default {
            Some(value) if !is_blank(value) => format!("`{value}`"),
            _ => String::new(),
        };
        table.add_row(&[&name, &option.kind, &default, &option.about]);
    }
    table
}

/// Whether a default is not worth showing. The keys of an object have rows of their own.
fn is_blank(default: &Value) -> bool {
    *default == "" || *default == json!([]) || default.is_object()
}
