//! Generates the pages of `docs/reference` that the programs can describe themselves.
//!
//! Each test fails if its page is stale. `UPDATE_DOCS=1 cargo e2e reference::` rewrites the pages.

mod command_line;
mod plugins;
mod rpc_methods;

use crate::support::*;

const TOOLS_INTRODUCTION: &str = "\
This page lists every built-in tool with its inputs, in the words that the model is given.
[Tools](tools.md) describes their behaviour and limits, and the
[plugin reference](plugins/options.md) lists the tools that plugins add.

The words in brackets after a description give the tool's [permission](permissions.md). An `auto`
tool runs without approval, a `confirm` tool asks first, and a `mutating` tool can change something.
";

#[test]
fn the_tool_reference_is_what_the_tools_say_of_themselves() {
    let world = world_with_plugins(false);
    let tools = world
        .tool("tool_help", json!({ "format": "markdown" }))
        .ok();
    assert_lacks(&tools, "bytes left out]");

    let opening = opening(
        "Tool reference",
        TOOLS_INTRODUCTION,
        "the tools' doc comments",
    );
    assert_generated(
        "docs/reference/tool-inputs.md",
        &format!("{opening}\n{tools}"),
    );
}

/// Returns a world in which every built-in plugin is on, or every one is off.
fn world_with_plugins(enabled: bool) -> World {
    let mut plugins = json!({});
    for plugin in wstack_plugins::catalog() {
        plugins[plugin.name()] = json!(enabled);
    }
    let world = World::new();
    world.configure(json!({ "plugins": plugins }));
    world
}

/// Returns the start of a page: its title, what it covers, and how to renew it.
fn opening(title: &str, introduction: &str, source: &str) -> String {
    format!(
        "# {title}\n\n{introduction}\n\
         This page is generated from {source}, so do not edit it by hand.\n\
         `UPDATE_DOCS=1 cargo e2e reference::` renews it.\n"
    )
}

/// A Markdown table that is being filled.
struct Table {
    columns: &'static [&'static str],
    rows: String,
}

impl Table {
    fn new(columns: &'static [&'static str]) -> Self {
        Self {
            columns,
            rows: String::new(),
        }
    }

    fn add_row(&mut self, cells: &[&str]) {
        for cell in cells {
            let escaped = cell.replace('|', "\\|").replace('\n', " ");
            self.rows.push_str(&format!("| {escaped} "));
        }
        self.rows.push_str("|\n");
    }

    /// Returns the table after a blank line, or nothing if it has no rows.
    fn render(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let header = self.columns.join(" | ");
        let rule = "|---".repeat(self.columns.len());
        format!("\n| {header} |\n{rule}|\n{}", self.rows)
    }
}
