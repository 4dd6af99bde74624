//! The sandbox, tried only on files and listeners that each test makes.

#[cfg(target_os = "linux")]
mod caches;
#[cfg(target_os = "linux")]
mod daemon_side;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod git;
#[cfg(target_os = "linux")]
mod lifecycle;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod packages;
#[cfg(target_os = "linux")]
mod protected;
#[cfg(target_os = "linux")]
mod registries;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod smoke;
#[cfg(target_os = "linux")]
mod weak;
#[cfg(target_os = "linux")]
mod worktrees;

use crate::support::*;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
#[test]
fn other_systems_refuse() {
    World::new()
        .run(&["--sandbox"], "work")
        .fails(2, "cannot be enforced");
}

/// Runs one turn in which the model gives these commands, and returns what it is told of each.
#[cfg(any(target_os = "linux", target_os = "macos"))]
#[track_caller]
fn results(world: &World, flags: &[&str], commands: &[&str]) -> Vec<String> {
    for command in commands {
        world.model.runs(command);
    }
    world.model.says("done");
    world.run(flags, "work").ok();
    let mut results = world.model.last_request().results();
    results.split_off(results.len() - commands.len())
}

/// Does as [`results`], with each command in a script that the guards cannot see into. So it is the
/// sandbox that refuses, if anything does.
#[cfg(any(target_os = "linux", target_os = "macos"))]
#[track_caller]
fn results_past_guards(world: &World, flags: &[&str], scripts: &[&str]) -> Vec<String> {
    let folder = user_home(world).join("scripts");
    std::fs::create_dir_all(&folder).unwrap();
    let mut commands = Vec::new();
    for (number, script) in scripts.iter().enumerate() {
        std::fs::write(folder.join(format!("{number}.sh")), script).unwrap();
        commands.push(format!("bash ~/scripts/{number}.sh"));
    }
    let commands = Vec::from_iter(commands.iter().map(String::as_str));
    results(world, flags, &commands)
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn user_home(world: &World) -> std::path::PathBuf {
    world.project.with_file_name("user")
}

/// Returns a world whose project is a repository with one commit on `main`.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn repository() -> World {
    let world = World::new();
    let identity = "[user]\nname = Test\nemail = test@example.invalid\n";
    world.write("../user/.gitconfig", identity);
    world.write("README.md", "A project.\n");
    world.git("init -q -b main");
    world.git("add .");
    world.git("commit -qm start");
    world
}

/// Starts the daemon as another user if the tests run as root, since root gets past the modes of
/// files. That user owns root's files, and so can still run the programs in root's home.
#[cfg(target_os = "linux")]
fn daemon_that_is_not_root(world: &World) -> Option<Running> {
    let as_other = ["--map-user=1000", "--map-group=1000"];
    let is_root = rustix::process::geteuid().is_root();
    is_root.then(|| world.daemon_under("unshare", &as_other))
}

/// Returns a digest of each file under a folder, but for the scripts of [`results_past_guards`].
#[cfg(target_os = "linux")]
fn contents_of(folder: &std::path::Path) -> std::collections::BTreeMap<std::path::PathBuf, u64> {
    use std::hash::{DefaultHasher, Hasher};

    let mut contents = std::collections::BTreeMap::new();
    for file in files_under(folder) {
        if !file.starts_with(folder.join("scripts")) {
            let mut hasher = DefaultHasher::new();
            hasher.write(&std::fs::read(&file).unwrap_or_default());
            contents.insert(file, hasher.finish());
        }
    }
    contents
}
