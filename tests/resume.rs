//! Unattended turns that go on after their daemon has died or been stopped.

mod crash_loops;
mod keys;
mod usage_limits;

use crate::support::*;

/// Returns a world whose key outlasts a daemon, because it is in config.
fn with_lasting_key() -> World {
    let world = World::new();
    world.configure(lasting_key());
    world
}

fn lasting_key() -> Value {
    json!({ "providers": { "anthropic": { "apiKey": "configured-key-0123456789" } } })
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

/// Starts a turn over JSON-RPC in a new session, and returns the session's id.
fn start_turn(world: &World, mut params: Value) -> String {
    let mut rpc = world.rpc();
    let session = world.create_session(&mut rpc);
    params["sessionId"] = session.clone();
    rpc.call("turn/start", params);
    text(&session).into()
}

/// Waits until a session shows a pause, and returns that.
fn pause_of(world: &World, session: &str) -> Value {
    let mut rpc = world.rpc();
    eventually("the turn is paused", || {
        let all = rpc.call("session/activity", json!({}));
        let mut activities = all.as_array().unwrap().iter();
        let own = activities.find(|activity| activity["session"]["id"] == session)?;
        own["pause"].is_object().then(|| own["pause"].clone())
    })
}

fn terminate_daemon(world: &World) {
    let pid = world.daemon_pid();
    signal(pid, Signal::TERM);
    eventually("the daemon has gone", || (!is_alive(pid)).then_some(()));
}

#[test]
fn a_turn_goes_on_unasked_with_its_steering_and_its_queue_and_no_call_runs_twice() {
    for end_daemon in [World::kill_daemon, terminate_daemon] {
        let world = with_lasting_key();
        let calls = bash("echo one >> ran; echo done")
            .and_call(
                "bash",
                json!({ "command": format!("echo two >> ran; {WAIT_FOR_GO}") }),
            )
            .and_call("bash", json!({ "command": "echo three >> ran" }));
        world.model.replies(calls).runs("echo four >> ran");
        world.model.says("First.").says("Second.");
        let session = world.detach(&["--yolo"], "first");
        world.pid_in("pid");
        world.detach(&["--continue", "--steer"], "steering");
        world.detach(&["--continue"], "second");

        end_daemon(&world);
        world.daemon();
        world.model.wait_for_requests(4);

        assert_eq!(world.wstack(&["wait", &session]).ok(), "Second.\n");
        assert_eq!(world.read("ran"), "one\ntwo\nfour\n");
        let request = world.model.last_request();
        let results = request.results();
        assert_eq!(results[0], "done\n");
        assert_has(&results[1], "interrupted and may have had effects");
        assert_has(&results[2], "did not run");
        assert!(request.prompts().contains(&"steering"));
        let events = world.events(&session);
        assert_numbered(&events);
        assert_eq!(of_type(&events, "tool.result").len(), 4);
        let ends = of_type(&events, "turn.completed");
        assert_eq!(ends.len(), 2);
        assert_eq!(
            ends[0]["turnId"],
            of_type(&events, "turn.queued")[0]["turnId"]
        );
        assert_eq!(ends[0]["outcome"], "completed");
        assert_eq!(ends[0]["spend"]["calls"], 3);
        eventually("no record is left", || {
            files_under(&world.home.join("resume"))
                .is_empty()
                .then_some(())
        });
    }
}

#[test]
fn attach_follows_a_turn_through_a_crash() {
    let world = with_lasting_key();
    world.model.runs(WAIT_FOR_GO).says("Done.");
    let session = world.detach(&["--yolo"], "go");
    world.pid_in("pid");
    let attached = world.spawn(&["attach", &session]);
    attached.wait_for("until [ -e go ]");

    signal(world.daemon_pid(), Signal::KILL);

    assert_has(attached.finish().ok(), "Done.");
}

#[test]
fn a_call_that_waited_for_approval_is_asked_about_again() {
    for end_daemon in [World::kill_daemon, terminate_daemon] {
        let world = with_lasting_key();
        world.model.runs("echo once >> ran").says("Done.");
        let session = world.detach(&[], "go");
        world
            .subscribe(&session)
            .events_until("permission.requested");

        end_daemon(&world);
        let mut events = world.subscribe(&session);
        events.events_until("turn.resumed");
        events.events_until("permission.requested");
        world.wstack(&["approve", &session]).ok();

        assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
        assert_eq!(world.read("ran"), "once\n");
        assert_eq!(world.model.requests().len(), 2);
    }
}

#[test]
fn an_answer_that_was_being_verified_is_verified_again_without_the_model() {
    let world = with_lasting_key();
    world.model.says("Done.");
    let session = world.detach(&["--yolo", "--verify", WAIT_FOR_GO], "go");
    world.subscribe(&session).events_until("provider.response");
    world.pid_in("pid");
    let activity = world.rpc().call("session/activity", json!({}));
    assert_eq!(activity[0]["verifying"], WAIT_FOR_GO);

    world.kill_daemon();
    world.let_command_finish();

    let report = world.wstack(&["wait", &session, "--json"]).json();
    assert_eq!(report["answer"], "Done.");
    assert_eq!(report["verified"], true);
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_turn_keeps_its_own_terms_and_a_missed_approval() {
    let world = with_lasting_key();
    let gate = Gate::default();
    world.model.runs("touch x");
    world
        .model
        .replies(Reply::text("Lost.").held_at("message_stop", &gate));
    world.model.says("First.").says("Second.");
    let first = json!({ "prompt": "go", "unattended": true, "yolo": false, "noPrompts": true });
    let session = start_turn(&world, first);
    world.model.wait_for_requests(2);
    world.detach(&["--session", &session, "--verify", "true"], "second");

    world.kill_daemon();
    world.wstack(&["wait", &session]).ok();

    let events = world.events(&session);
    let ends = of_type(&events, "turn.completed");
    assert_eq!(ends[0]["outcome"], "stopped");
    assert_has(text(&ends[0]["error"]["message"]), "needed approval");
    assert_eq!(ends[0]["verified"], Value::Null);
    assert_eq!(ends[1]["verified"], true);
}

#[test]
fn a_switch_of_approvals_outlasts_a_crash() {
    let world = with_lasting_key();
    world.model.runs(WAIT_FOR_GO).runs("touch x");
    let session = world.detach(&["--yolo"], "go");
    world.pid_in("pid");
    let switch = json!({ "sessionId": session, "approvals": "ask" });
    world.rpc().call("turn/switch", switch);

    world.kill_daemon();

    world
        .subscribe(&session)
        .events_until("permission.requested");
    assert!(!world.has("x"));
}

#[test]
fn an_attended_turn_is_interrupted_and_its_prompt_does_not_join_the_resumed_one() {
    let world = with_lasting_key();
    world.model.runs(WAIT_FOR_GO).says("Done.");
    let session = world.detach(&["--yolo"], "unattended");
    world.pid_in("pid");
    let attended = json!({ "sessionId": session, "prompt": "attended" });
    let attended = world.rpc().call("turn/start", attended);

    world.kill_daemon();

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
    assert!(!world.model.last_request().prompts().contains(&"attended"));
    let events = world.events(&session);
    let end = of_type(&events, "turn.completed")[0];
    assert_eq!(end["turnId"], attended["turnId"]);
    assert_eq!(end["outcome"], "interrupted");
}

#[test]
fn stopping_the_daemon_interrupts_all_but_durable_turns() {
    let world = with_lasting_key();
    world.model.runs(WAIT_FOR_GO);
    let plain = world.detach(&["--yolo"], "plain");
    world.pid_in("pid");
    world.model.runs("echo $$ > other; sleep 600").says("Done.");
    let durable = json!({ "prompt": "durable", "unattended": true, "durable": true });
    let durable = start_turn(&world, durable);
    world.pid_in("other");

    world.wstack(&["daemon", "stop"]).ok();

    world
        .wstack(&["wait", &plain])
        .fails(1, "the daemon was stopped");
    assert_eq!(world.wstack(&["wait", &durable]).ok(), "Done.\n");
    assert_has(world.model.last_result(), "may have had effects");
}

#[cfg(target_os = "linux")]
#[test]
fn time_without_a_daemon_does_not_use_up_a_timeout() {
    let world = with_lasting_key();
    world.model.runs(WAIT_FOR_GO).says("Done.");
    let turn = json!({ "prompt": "go", "unattended": true, "durable": true, "timeoutMs": 600_000 });
    let session = start_turn(&world, turn);
    world.pid_in("pid");
    world.kill_daemon();

    let _daemon = world.daemon_with_clock_ahead(86_400);

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
}

/// Has a parent delegate to a subagent that runs a long command, and returns the parent's id.
fn delegate_long_work(world: &World) -> String {
    world.model.answers_with(|request| {
        let is_parent = request.prompts()[0] == "parent";
        match request.results().len() {
            0 if is_parent => Reply::call("delegate", json!({ "task": "child" })),
            1 if is_parent => Reply::call("await_tasks", json!({})),
            _ if is_parent => Reply::text(&request.results()[1]),
            0 => bash(WAIT_FOR_GO),
            _ => Reply::text("Finished."),
        }
    });
    let session = world.detach(&["--yolo"], "parent");
    world.pid_in("pid");
    eventually("the parent has stored the task", || {
        let mut files = files_under(&world.home).into_iter();
        let fleet = files.find(|file| file.to_string_lossy().contains("fleet"))?;
        std::fs::read_to_string(fleet)
            .ok()?
            .contains("collected")
            .then_some(())
    });
    session
}

#[test]
fn a_subagent_goes_on_with_its_parent() {
    for end_daemon in [World::kill_daemon, terminate_daemon] {
        let world = with_lasting_key();
        let session = delegate_long_work(&world);

        end_daemon(&world);

        assert_has(world.wstack(&["wait", &session]).ok(), "> Finished.");
        let prompts = world.model.last_request().prompts().join("\n");
        assert_has(prompts, "Your subagents go on");
    }
}
