//! Plugins that commit, version and describe the work, in real git repositories.

mod autocommit;
mod changelog;
mod notes;
mod pull_requests;
mod versions;

use crate::support::*;

/// A repository on `main` with no commit yet, and one plugin beside the default ones.
fn repository(plugin: &str, options: Value) -> World {
    let world = World::new();
    configure(&world, plugin, options);
    world.write(
        "../user/.gitconfig",
        "[user]\nname = Test\nemail = test@example.invalid\n",
    );
    world.git("init -q -b main");
    world
}

fn configure(world: &World, plugin: &str, options: Value) {
    let mut plugins = json!({ "loop-breaker": false, "error-lens": false });
    plugins[plugin] = options;
    world.configure(json!({ "plugins": plugins }));
}

#[track_caller]
fn git(world: &World, arguments: &[&str]) -> String {
    Running::start(&mut world.program("git", arguments))
        .finish()
        .ok()
        .trim_end()
        .into()
}

/// Commits all changes, and a new file so that there is one. Returns the short hash.
#[track_caller]
fn commit(world: &World, message: &str) -> String {
    world.write(&format!("log/{}", fastrand::u64(..)), message);
    world.git("add -A");
    git(world, &["commit", "-q", "-m", message]);
    git(world, &["rev-parse", "--short", "HEAD"])
}

/// Goes on in a clone that has only the last commits.
fn make_shallow(world: &mut World, depth: u32) {
    world.git(&format!(
        "clone -q --depth {depth} file://{} ../shallow",
        world.project.display()
    ));
    world.project.set_file_name("shallow");
}

/// Calls tools in a session that has had a turn, and so has a model.
fn with_model(world: &World) -> impl Fn(&str, Value) -> Ran {
    world.model.says("Hello.");
    world.run(&[], "hello").ok();
    let session = world.latest_session();
    move |name, input| {
        world.wstack(&[
            "tool",
            "call",
            name,
            "--session",
            &session,
            "--input",
            &input.to_string(),
        ])
    }
}
