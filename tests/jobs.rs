//! Schedules, watchers and clean-up.

mod agents;
mod gc;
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
