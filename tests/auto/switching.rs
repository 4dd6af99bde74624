//! `turn/switch`, which changes what turns may do after they have been accepted.

use super::{WHERE, bash, fate_of_last_call, world};
use crate::support::*;

fn switch(world: &World, session: &str, mut change: Value) {
    change["sessionId"] = session.into();
    world.rpc().call("turn/switch", change);
}

/// Has the model's next reply wait for the gate that is returned.
fn hold(world: &World, reply: Reply) -> Gate {
    let gate = Gate::default();
    let reply = Reply {
        text: "Held.".into(),
        ..reply
    };
    world.model.replies(reply.held_at("Held", &gate));
    gate
}

fn wait_for_request(world: &World, session: &str) -> Value {
    let mut events = world
        .subscribe(session)
        .events_until("permission.requested");
    events.pop().unwrap()
}

#[test]
fn a_waiting_command_goes_through_and_runs_in_the_sandbox() {
    let world = world();
    world.model.runs(WHERE).runs(WHERE).says("Done.");
    let session = world.detach(&[], "work");
    assert_eq!(wait_for_request(&world, &session)["autoAllows"], true);

    switch(&world, &session, json!({ "approvals": "acceptEdits" }));
    assert!(of_type(&world.events(&session), "permission.resolved").is_empty());
    switch(&world, &session, json!({ "approvals": "auto" }));

    world.wstack(&["wait", &session]).ok();
    assert_eq!(world.model.last_request().results(), ["sandboxed\n"; 2]);
    let events = world.events(&session);
    assert_eq!(of_type(&events, "permission.requested").len(), 1);
    assert_eq!(
        of_type(&events, "permission.resolved")[0]["decision"],
        "once"
    );
}

#[test]
fn a_waiting_write_that_the_new_sandbox_protects_goes_on_waiting() {
    let world = world();
    let write = json!({ "path": ".codex/config.toml", "content": "" });
    world.model.calls("write", write).says("Done.");
    let session = world.detach(&[], "work");
    wait_for_request(&world, &session);

    switch(&world, &session, json!({ "approvals": "auto" }));

    world.wstack(&["deny", &session]).ok();
    world.wstack(&["wait", &session]).ok();
    assert!(!world.has(".codex/config.toml"));
}

#[test]
fn a_running_turn_keeps_its_sandbox_and_a_queued_one_drops_it() {
    let world = world();
    let gate = hold(&world, bash(WHERE));
    world.model.says("One.").runs(WHERE).says("Two.");
    let session = world.detach(&["--auto"], "first");
    world.detach(&["--auto", "--session", &session], "second");

    switch(&world, &session, json!({ "approvals": "yolo" }));
    gate.open();

    world.wstack(&["wait", &session]).ok();
    let results = world.model.last_request().results();
    assert_eq!(results, ["sandboxed\n", "unconfined\n"]);
}

#[test]
fn plan_mode_refuses_the_next_call_and_the_model_hears_of_its_start_and_end() {
    let world = world();
    let first = hold(&world, bash("touch early"));
    let second = hold(&world, bash("touch late"));
    world.model.says("Done.");
    let session = world.detach(&["--auto"], "work");
    world.model.wait_for_requests(1);

    switch(&world, &session, json!({ "mode": "plan" }));
    first.open();
    world.model.wait_for_requests(2);
    assert_has(world.model.last_result(), "plan mode is read-only");
    let told = || world.model.last_request().prompts().join("\n");
    assert_has(told(), "You are in plan mode.");
    assert_eq!(world.sessions()[0]["mode"], "plan");

    switch(&world, &session, json!({ "mode": "default" }));
    second.open();
    world.wstack(&["wait", &session]).ok();
    assert_has(
        told(),
        "The \"mode\" part of your instructions no longer applies.",
    );
    assert!(!world.has("early") && world.has("late"));
}

#[test]
fn plan_mode_refuses_a_request_that_waits() {
    let world = world();
    world.model.runs("touch made").says("Done.");
    let session = world.detach(&[], "work");
    wait_for_request(&world, &session);

    switch(&world, &session, json!({ "mode": "plan" }));

    world.wstack(&["wait", &session]).ok();
    assert_has(world.model.last_result(), "plan mode is read-only");
    assert!(!world.has("made"));
}

#[test]
fn a_running_subagent_narrows_and_widens_with_its_parent() {
    let world = world();
    world.model.calls("delegate", json!({ "task": "child" }));
    let gate = hold(&world, bash(WHERE));
    world.model.says("Looked.").says("Done.");
    let session = world.detach(&["--yolo"], "parent");
    world.model.wait_for_requests(2);

    switch(&world, &session, json!({ "approvals": "ask" }));
    gate.open();
    assert_has(
        text(&wait_for_request(&world, &session)["agent"]),
        "subagent@",
    );
    switch(&world, &session, json!({ "approvals": "auto" }));

    world.wstack(&["wait", &session]).ok();
    assert_eq!(world.model.requests()[2].results(), ["sandboxed\n"]);
}

#[test]
fn a_turn_that_a_restart_resumes_keeps_what_it_was_switched_to() {
    let world = world();
    // This call waits for approval under `--auto` too, and a restart withdraws its request.
    let memory = json!({ "text": "Tests are slow." });
    world
        .model
        .calls("remember", memory)
        .runs(WHERE)
        .says("Done.");
    let session = world.detach(&[], "work");
    assert!(wait_for_request(&world, &session)["autoAllows"].is_null());
    switch(&world, &session, json!({ "approvals": "auto" }));

    world.wstack(&["daemon", "restart"]).ok();

    world.wstack(&["wait", &session]).ok();
    assert_eq!(of_type(&world.events(&session), "turn.resumed").len(), 1);
    assert_eq!(fate_of_last_call(&world), "sandboxed");
}

#[test]
fn an_idle_session_is_woken_with_what_it_was_switched_to() {
    let world = world();
    world.model.says("Ready.");
    world.run(&["--name", "worker", "--yolo"], "stand by").ok();

    switch(&world, "worker", json!({ "approvals": "auto" }));

    world.model.runs(WHERE).says("Done.");
    let mail = ["mail", "send", "--type", "ask", "--to", "worker", "well?"];
    world.wstack(&mail).ok();
    world.wstack(&["wait", "worker"]).ok();
    assert_eq!(fate_of_last_call(&world), "sandboxed");
}

#[test]
fn mail_carries_the_rights_that_its_sender_was_switched_to() {
    let world = world();
    world.model.says("Ready.");
    world.run(&["--name", "worker", "--yolo"], "stand by").ok();
    let mail = json!({ "to": "worker", "type": "assign", "subject": "a", "body": "do it" });
    let gate = hold(&world, Reply::call("mail_send", mail));
    world.model.says("Sent.");
    let session = world.detach(&["--yolo"], "work");

    switch(&world, &session, json!({ "approvals": "auto" }));
    gate.open();

    world.wstack(&["wait", &session]).ok();
    assert_has(world.model.last_result(), "the sender is in a sandbox");
}

#[test]
fn an_unknown_mode_changes_nothing() {
    let world = world();
    world.model.runs(WHERE).says("Done.");
    let session = world.detach(&[], "work");
    wait_for_request(&world, &session);

    let change = json!({ "sessionId": session, "approvals": "yolo", "mode": "plna" });
    let error = world.rpc().try_call("turn/switch", change).unwrap_err();

    assert_has(error.to_string(), "did you mean `plan`");
    world.wstack(&["deny", &session]).ok();
    world.wstack(&["wait", &session]).ok();
}
