//! Schedules, watchers and clean-up.

mod agents;
mod edits;
mod gc;
mod restarts;
mod schedules;
mod watchers;

use std::fs;
use std::time::Duration;

use crate::support::*;

fn add(world: &World, command: &str, arguments: &[&str]) -> Ran {
    world.wstack(&[&[command, "add", "--model", world.wire.model()], arguments].concat())
}

fn list(world: &World, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_value(world.wstack(&[arguments, &["--json"]].concat()).json()).unwrap()
}

/// Waits until the job's run of this number has ended, and checks that it is the last.
#[track_caller]
fn ended(world: &World, job: &str, number: u64) -> Value {
    let (mut rpc, request) = (world.rpc(), json!({ "cwd": world.project, "name": job }));
    let last = eventually("the run has ended", || {
        let last = rpc.call("job/runs", request.clone())[0].clone();
        (last["number"].as_u64() >= Some(number) && !last["outcome"].is_null()).then_some(last)
    });
    assert_eq!(last["number"], number, "{last}");
    last
}

fn on_terminal(world: &World, arguments: &[&str]) -> String {
    Running::on_terminal(world.command(arguments)).finish().ok()
}

fn watching(glob: &str) -> World {
    let world = World::new();
    world.configure(json!({ "jobs": { "debounceMs": 200 } }));
    world.write("src/a.rs", "");
    world.write(".gitignore", "built/\n*.gen.rs\n");
    add(&world, "watch", &[glob, "--yolo", "Check."]).ok();
    world
}

/// What the run of this number was told has changed.
#[track_caller]
fn files_of(world: &World, number: u64) -> String {
    let events = world.events(text(&ended(world, "watch-1", number)["sessionId"]));
    let prompt = text(&of_type(&events, "turn.started")[0]["prompt"]);
    prompt
        .split_once("files:\n")
        .unwrap()
        .1
        .trim_end_matches(']')
        .into()
}

/// Waits until a file that is written next is dated after all that has happened so far. File times
/// lag by a tick.
fn let_file_times_move_on(world: &World) {
    let now = std::time::SystemTime::now();
    eventually("file times have moved on", || {
        world.write("tick", "x");
        (world.path("tick").metadata().ok()?.modified().ok()? > now).then_some(())
    });
}
