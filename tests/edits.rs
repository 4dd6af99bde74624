//! The write pipeline, with the real linters, formatters, type checkers and test runners.

mod config_validator;
mod diff_summary;
mod error_lens;
mod formatting;
mod lint_gate;
mod shell_check;
mod test_runner_gate;
mod type_gate;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

const CARGO_TOML: &str = "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
const GO_MOD: &str = "module demo\n\ngo 1.20\n";

/// A trusted project with these plugins. `None`, and the test is left out, if a program is not
/// installed.
fn project(programs: &[&str], plugins: Value) -> Option<World> {
    // Rustup's proxies do not work with a scratch home, so the toolchain's own programs come first.
    let path = format!(
        "{}:{}",
        Path::new(env!("CARGO")).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    if !are_installed(programs, &path) {
        return None;
    }
    let mut world = World::new();
    world.env.retain(|(name, _)| *name != "PATH");
    world.env.push(("PATH", path));
    // Go would otherwise compile its standard library again for each test.
    world.env.push((
        "GOCACHE",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache").into(),
    ));
    enable(&world, plugins);
    world.wstack(&["trust", "--yes"]).ok();
    Some(world)
}

/// Timeouts are raised, so that a busy machine fails no test.
fn enable(world: &World, mut plugins: Value) {
    for (name, options) in plugins.as_object_mut().unwrap() {
        let runs_programs =
            !["diff-summary", "config-validator", "error-lens"].contains(&name.as_str());
        if runs_programs && options.get("timeoutMs").is_none() {
            options["timeoutMs"] = json!(PATIENCE.as_millis() as u64);
        }
        options["enabled"] = json!(true);
    }
    world.configure(json!({ "plugins": plugins }));
}

fn file(path: &str, content: &str) -> Value {
    json!({ "path": path, "content": content })
}

#[track_caller]
fn save(world: &World, path: &str, content: &str) -> String {
    world.tool("write", file(path, content)).ok()
}

/// Gives the project a program of its own.
fn install(world: &World, name: &str, script: &str) {
    let path = format!("node_modules/.bin/{name}");
    world.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(world.path(&path), std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn health(world: &World, plugin: &str) -> Value {
    let all: Value =
        serde_json::from_str(&world.wstack(&["plugins", "health", "--json"]).stdout).unwrap();
    all.as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == plugin)
        .unwrap()
        .clone()
}
