//! Asking a person.

use crate::support::*;

#[test]
fn a_terminal_shows_the_diff_and_takes_each_kind_of_answer() {
    let world = World::new();
    world.write("src/a.txt", "same\nold\n");
    let write = |name: &str| json!({ "path": name, "content": "same\nnew\n" });
    world
        .model
        .reads("src/a.txt")
        .calls("write", write("src/a.txt"))
        .calls("write", write("src/b.txt"));
    world.model.runs("touch once").runs("rm once").says("Done.");

    let mut client = Running::on_terminal(world.turn(&[], "go"));
    assert_has(
        client.wait_for("Allow?"),
        "  -old\r\n  +new\r\n  always allows write(src/**) in this project",
    );
    client.type_line("a");
    client.wait_for("bash(touch) in this project\r\nAllow?");
    client.type_line("y");
    client.wait_for("bash(rm once $) in this project\r\nAllow?");
    client.type_line("n I still need it");

    client.finish().ok();
    assert!(world.has("src/b.txt") && world.has("once"));
    assert_has(
        world.model.last_result(),
        "the user refused this call: I still need it",
    );
}

#[test]
fn with_nobody_there_the_call_is_refused_and_the_model_is_told() {
    let world = World::new();
    world.model.runs("touch x").says("I could not.");

    let ran = world.run(&[], "go").fails(3, "--allow 'bash(touch)'");

    assert_eq!(ran.stdout, "I could not.\n");
    assert_has(world.model.last_result(), "nobody is there");
    assert!(!world.has("x"));
}

#[test]
fn every_attached_client_sees_the_request_and_the_first_answer_wins() {
    let world = World::new();
    world.model.runs("echo ran >> log").says("ok");
    let session = world.detach(&[], "go");
    let (mut one, mut two) = (world.subscribe(&session), world.subscribe(&session));
    let (mut seen_by_one, mut seen_by_two) = (
        one.events_until("permission.requested"),
        two.events_until("permission.requested"),
    );
    let terminal = Running::on_terminal(world.command(&["attach", &session]));
    terminal.wait_for("Allow?");
    assert_eq!(world.sessions()[0]["status"], "waiting");

    let answer = |decision: &str| json!({ "sessionId": session, "requestId": seen_by_one.last().unwrap()["requestId"], "decision": decision });
    one.call("permission/respond", answer("once"));
    assert_eq!(
        two.try_call("permission/respond", answer("deny"))
            .unwrap_err()["data"]["kind"],
        "conflict"
    );

    seen_by_one.extend(one.events_until("turn.completed"));
    seen_by_two.extend(two.events_until("turn.completed"));
    assert_eq!(seen_by_one, seen_by_two);
    assert_numbered(&seen_by_one);
    assert_has(terminal.finish().ok(), "no longer waiting");
    assert_eq!(world.read("log"), "ran\n");
}

#[test]
fn always_is_saved_for_the_project_and_its_worktrees() {
    let world = World::new();
    [
        "init -q",
        "commit -q --allow-empty -m start",
        "worktree add -q ../linked",
    ]
    .iter()
    .for_each(|it| world.git(it));
    world.model.runs("git add -n .").says("ok");
    let session = world.detach(&[], "go");
    world
        .subscribe(&session)
        .events_until("permission.requested");

    assert_has(
        world
            .wstack(&["approve", "--always", &session])
            .exits(0)
            .stderr,
        "Saved: bash(git add)",
    );
    world.wstack(&["wait", &session]).ok();
    world.kill_daemon();

    world
        .model
        .runs("git add -v .")
        .says("ok")
        .runs("git add .")
        .says("ok");
    Running::start(world.turn(&[], "go").current_dir(world.path("../linked")))
        .finish()
        .ok();
    assert_eq!(
        world.wstack(&["permissions", "list", "--json"]).json()[0]["rule"],
        "bash(git add)"
    );
    world.wstack(&["permissions", "rm", "bash(git add)"]).ok();
    world.run(&[], "go").exits(3);
}

#[test]
fn deny_tells_the_model_why_and_cancel_withdraws_a_request() {
    let world = World::new();
    world.model.runs("touch x").runs("touch y");
    let session = world.detach(&[], "go");
    let mut watcher = world.subscribe(&session);

    let first = watcher.events_until("permission.requested").pop().unwrap()["requestId"].take();
    assert_has(
        world.wstack(&["sessions", "show", &session]).stderr,
        "? bash touch x",
    );
    world
        .wstack(&["deny", &session, "--reason", "not today"])
        .ok();
    watcher.events_until("permission.requested");
    world
        .wstack(&["approve", &session, "--request", text(&first)])
        .fails(1, "is not waiting for that answer");
    world.wstack(&["cancel", &session]).ok();

    assert_has(world.model.last_result(), "not today");
    world
        .wstack(&["approve", &session])
        .fails(1, "is not waiting");
    assert!(!world.has("x") && !world.has("y"));
    assert_eq!(world.sessions()[0]["status"], "idle");
}

#[test]
fn a_restart_does_not_wait_for_an_answer() {
    let world = World::new();
    world.write("data", "");
    let calls = Reply::call("bash", json!({ "command": "cp data backup" }))
        .and_call("bash", json!({ "command": "rm data" }));
    world.model.replies(calls).says("I will ask later.");
    let session = world.detach(&["--allow", "bash(rm)"], "go");
    world
        .subscribe(&session)
        .events_until("permission.requested");

    world.wstack(&["daemon", "restart"]).ok();

    world.wstack(&["wait", &session]).ok();
    assert_has(
        &world.model.last_request().results()[0],
        "make the same call again",
    );
    assert!(
        world.has("data"),
        "a call ran that counted on the one before it"
    );
}

#[test]
fn yolo_lasts_one_turn_unless_config_sets_it() {
    let world = World::new();
    world
        .model
        .says("ok")
        .runs("touch x")
        .says("ok")
        .runs("touch x")
        .says("ok");
    world.run(&["--yolo"], "go").ok();

    world.run(&["--continue"], "go").exits(3);
    world.configure(json!({ "yolo": true }));
    world.run(&["--continue"], "go").ok();
}
