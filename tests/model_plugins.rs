//! The plugins that shape model calls, and those that remember things for the prompt.

mod budget;
mod cache;
mod firewall;
mod memory;
mod routing;
mod stack;
mod throttle;

use crate::support::*;

/// `plugins` has the options of each plugin to turn on.
fn world_with(plugins: Value) -> World {
    let world = World::new();
    configure(&world, plugins);
    world
}

fn configure(world: &World, plugins: Value) {
    world.configure(json!({ "plugins": plugins }));
}

/// What a tool without input says in the latest session.
#[track_caller]
fn status(world: &World, tool: &str) -> Value {
    world
        .wstack(&["tool", "call", tool, "--session", &world.latest_session()])
        .json()
}

/// Runs `work` in a second project of the same daemon.
fn elsewhere<T>(world: &mut World, work: impl FnOnce(&World) -> T) -> T {
    let other = world.project.with_file_name("other");
    std::fs::create_dir_all(&other).unwrap();
    let usual = std::mem::replace(&mut world.project, other);
    let result = work(world);
    world.project = usual;
    result
}

#[test]
fn bad_options_are_named() {
    let world = World::new();
    for (plugins, complaint) in [
        (
            json!({ "token-budget": { "stopPercent": 0 } }),
            "must be more than 0",
        ),
        (json!({ "llm-cache": { "maxEntries": 0 } }), "maxEntries"),
        (
            json!({ "model-router": { "rules": [{ "minChars": 1 }] } }),
            "missing field `model`",
        ),
        (
            json!({ "model-router": { "rules": [{ "model": "a", "minChars": 2, "maxChars": 1 }] } }),
            "fits no request",
        ),
        (
            json!({ "auto-escalate": { "escalation": [""] } }),
            "expected MODEL or PROVIDER/MODEL",
        ),
        (
            json!({ "auto-escalate": { "retryablePatterns": ["("] } }),
            "invalid regex",
        ),
        (
            json!({ "prompt-firewall": { "mode": "block", "allow": ["("] } }),
            "invalid regex",
        ),
        (
            json!({ "token-throttle": { "charsPerToken": -1 } }),
            "must be more than 0",
        ),
    ] {
        configure(&world, plugins);
        world.run(&[], "go").fails(2, complaint);
    }
}

#[test]
fn unused_default_plugins_leave_the_request_as_it_is() {
    let world = World::new();
    world.model.says("ok").says("ok");
    world.run(&[], "go").ok();
    configure(
        &world,
        json!({ "token-budget": false, "context-pins": false }),
    );
    world.run(&[], "go").ok();

    let requests = world.model.requests();
    assert_eq!(requests[0].body, requests[1].body);
}
