//! Trying one plugin at a time.

use super::*;

/// A project of these files, with one plugin on and no other.
pub fn project(plugin: &str, options: Value, files: &[(&str, &str)]) -> World {
    let world = World::new();
    let others = [
        "loop-breaker",
        "checkpoint",
        "config-validator",
        "error-lens",
        "secret-scanner",
        "injection-shield",
    ];
    let mut plugins: Value = others.into_iter().map(|name| (name, false)).collect();
    plugins[plugin] = options;
    world.configure(json!({ "plugins": plugins }));
    files
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    world
}

/// Replaces a file through the pipeline.
#[track_caller]
pub fn rewrite(world: &World, path: &str, content: &str) -> Ran {
    if world.has(path) {
        world.tool("read", json!({ "path": path })).ok();
    }
    world.tool("write", json!({ "path": path, "content": content }))
}

/// What the plugin adds to the result of a write that succeeds; empty if it is silent.
#[track_caller]
pub fn note_after(world: &World, path: &str, content: &str) -> String {
    rewrite(world, path, content)
        .ok()
        .split_once("\n\n[")
        .map(|(_, note)| format!("[{note}"))
        .unwrap_or_default()
}
