//! The built-in tools beyond the everyday ones.

mod background;
mod control;
mod exec;
mod fetch;
mod git;
mod growth;
mod images;
mod json;
mod patch;
mod permissions;
mod replace;
mod replacing;
mod tracked;
mod tree;
mod web_search;

use crate::support::*;

/// Has the model make one call in a turn with these flags, and returns what it is told.
fn told(world: &World, flags: &[&str], tool: &str, input: Value) -> String {
    world.model.calls(tool, input).says("ok");
    world.run(flags, "go");
    world.model.last_result()
}

/// Adds `link`, which leads to a folder outside the project that holds `secret.txt`.
fn add_way_out(world: &World) {
    world.write("../outside/secret.txt", "one\n");
    std::os::unix::fs::symlink(world.path("../outside"), world.path("link")).unwrap();
}
