//! The project tools, on real linters, checkers, test runners and package managers.

mod audit;
mod checks;
mod declared;
mod document;
mod format;
mod install;
mod logs;
mod outdated;
mod permissions;
pub mod registry;
mod scaffold;
mod testing;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Once;

use crate::support::*;

pub const CARGO_TOML: &str =
    "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
pub const GO_CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache");
pub const GO_MOD: &str = "module demo\n\ngo 1.20\n";
pub const PACKAGE_JSON: &str =
    "{ \"name\": \"demo\", \"version\": \"1.0.0\", \"license\": \"MIT\" }\n";
pub const PYPROJECT: &str =
    "[project]\nname = \"demo\"\nversion = \"1\"\nrequires-python = \">=3.8\"\n";

/// An untrusted project with these files. `None`, and the test is left out, if a program is not
/// installed.
pub fn project(programs: &[&str], files: &[(&str, &str)]) -> Option<World> {
    // Rustup's proxies do not work with a scratch home, so the toolchain's own programs come first.
    let cargo = Path::new(env!("CARGO")).parent().unwrap().display();
    let path = format!("{cargo}:{}", std::env::var("PATH").unwrap());
    if !are_installed(programs, &path) {
        return None;
    }
    let mut world = World::new();
    set(&mut world, "PATH", path);
    set(&mut world, "GOCACHE", GO_CACHE);
    if programs.contains(&"go") {
        fill_go_cache(&world);
    }
    // It repeats parts of a long failure, and these tests compare whole results.
    world.configure(json!({ "plugins": { "error-lens": { "enabled": false } } }));
    files
        .iter()
        .for_each(|(name, content)| world.write(name, content));
    Some(world)
}

/// On a busy machine, compiling Go's standard library takes longer than a test waits for a call.
fn fill_go_cache(world: &World) {
    static FILLED: Once = Once::new();
    FILLED.call_once(|| {
        let folder = tempfile::tempdir().unwrap();
        let test = "package demo\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n";
        for (name, content) in [("go.mod", GO_MOD), ("a_test.go", test)] {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        for arguments in [&["vet"][..], &["test", "-cover"]] {
            _ = world.program("go", arguments).current_dir(&folder).output();
        }
    });
}

pub fn set(world: &mut World, name: &'static str, value: impl Into<String>) {
    world.env.retain(|(other, _)| *other != name);
    world.env.push((name, value.into()));
}

/// A script in place of a program.
pub fn stand_in(world: &World, path: &str, script: &str) {
    world.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(world.path(path), std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// The result of a call that succeeds.
#[track_caller]
fn passes(world: &World, tool: &str, input: Value) -> String {
    world.tool(tool, input).ok().trim_end().into()
}

/// The result of a call that finds problems or is refused.
#[track_caller]
fn fails(world: &World, tool: &str, input: Value) -> String {
    world.tool(tool, input).exits(1).stderr.trim_end().into()
}

#[track_caller]
pub fn assert_has_all(text: impl AsRef<str>, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(&text, part));
}
