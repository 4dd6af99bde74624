//! Plugins that read what tests, benchmarks and schemas show of a change.

mod coverage;
mod flakes;
mod openapi;
mod performance;
mod schemas;

use crate::project::{CARGO_TOML, GO_MOD, assert_has_all};
use crate::support::*;

/// A project with one plugin, and with real programs. `None` if one of those is not installed.
fn with_programs(
    programs: &[&str],
    plugin: &str,
    options: Value,
    files: &[(&str, &str)],
) -> Option<World> {
    let mut world = project(plugin, options, files);
    let tools = crate::project::project(programs, &[])?;
    world.env.retain(|(name, _)| *name != "PATH");
    world.env.extend(
        tools
            .env
            .iter()
            .filter(|(name, _)| ["PATH", "GOCACHE"].contains(name))
            .cloned(),
    );
    Some(world)
}
