//! Turns whose key was only in the environment of a daemon that has died.

use super::*;

const KEY: &str = "scripted-key-0123456789";

/// Returns a session whose turn waits for its key.
fn waiting_session(world: &World) -> String {
    world.model.runs(WAIT_FOR_GO);
    let session = world.detach(&["--yolo", "--name", "night"], "go");
    world.pid_in("pid");
    world.kill_daemon();
    assert_ne!(world.sessions()[0]["status"], "interrupted");
    pause_of(world, &session);
    session
}

fn without_key(world: &World, arguments: &[&str]) -> Ran {
    let mut command = world.command(arguments);
    Running::start(command.env_remove("ANTHROPIC_API_KEY")).finish()
}

#[test]
fn a_turn_says_that_it_waits_and_goes_on_once_the_key_is_stored() {
    let world = World::new();
    let session = waiting_session(&world);
    let pause = pause_of(&world, &session);
    assert_has(text(&pause["message"]), "waiting for ANTHROPIC_API_KEY");
    assert_has(text(&pause["hint"]), "`wstack auth set anthropic`");
    assert_eq!(pause["until"], Value::Null);
    assert_eq!(world.sessions()[0]["status"], "waiting");
    world.model.says("Done.");
    let waiting = world.spawn(&["wait", &session]);
    waiting.wait_for("the turn is waiting for ANTHROPIC_API_KEY");

    world.write("../key", "stored-key-9876543210");
    let key = std::fs::File::open(world.path("../key")).unwrap();
    let mut storing = world.command(&["auth", "set", "anthropic", "--vault"]);
    Running::start(storing.stdin(key)).finish().ok();

    assert_eq!(waiting.finish().ok(), "Done.\n");
    let sent = &world.model.last_request().headers["x-api-key"];
    assert_eq!(sent, "stored-key-9876543210");
}

#[test]
fn resume_hands_over_a_terminals_key_and_stores_none() {
    let world = World::new();
    let session = waiting_session(&world);
    let mut lacking = world.command(&["resume"]);
    lacking.env_remove("ANTHROPIC_API_KEY");
    lacking.env("OTHER_TOKEN", "another-secret-0123456789");
    let refused = Running::start(&mut lacking).finish().exits(1);
    assert_has(
        refused.stdout,
        "night is still waiting for ANTHROPIC_API_KEY",
    );
    without_key(&world, &["run", "--session", "night", "more"]).fails(1, "`wstack resume`");
    world.model.says("Done.");

    assert_eq!(world.wstack(&["resume"]).ok(), "night goes on.\n");

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
    assert_eq!(world.model.last_request().headers["x-api-key"], KEY);
    assert_lacks(world.stored(), KEY);
    assert_has(
        world.wstack(&["resume"]).exits(0).stderr,
        "Nothing is waiting",
    );
    world.wstack(&["resume", "nobody"]).fails(1, "`nobody`");
}

#[test]
fn a_new_prompt_brings_its_key_and_queues_behind_the_waiting_turn() {
    let world = World::new();
    waiting_session(&world);
    world.model.says("First.").says("Second.");

    let ran = world.run(&["--session", "night"], "more").exits(0);

    assert_eq!(ran.stdout, "Second.\n");
    assert_has(ran.stderr, "Queued behind the running turn");
}

#[test]
fn a_waiting_turn_can_be_cancelled_or_stopped() {
    for (command, status) in [(["cancel", "night"], 130), (["daemon", "stop"], 1)] {
        let world = World::new();
        let session = waiting_session(&world);

        world.wstack(&command).ok();

        world.wstack(&["wait", &session]).exits(status);
        assert_eq!(files_under(&world.home.join("resume")).len(), 0);
    }
}

#[test]
fn a_repeated_prompt_is_harmless_while_its_turn_waits() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO);
    let mut turn = json!({ "prompt": "go", "unattended": true, "idempotencyKey": "once" });
    let session = start_turn(&world, turn.clone());
    world.pid_in("pid");
    world.kill_daemon();
    pause_of(&world, &session);

    turn["sessionId"] = session.clone().into();
    let again = world.rpc().call("turn/start", turn);

    let events = world.events(&session);
    let queued = of_type(&events, "turn.queued");
    assert_eq!(queued.len(), 1);
    assert_eq!(queued[0]["turnId"], again["turnId"]);
    assert_eq!(of_type(&events, "turn.completed").len(), 0);
}

#[test]
fn a_subagent_gets_its_parents_key_and_ends_with_a_parent_that_never_goes_on() {
    for is_cancelled in [false, true] {
        let world = World::new();
        let session = delegate_long_work(&world);
        world.kill_daemon();
        pause_of(&world, &session);

        if is_cancelled {
            world.wstack(&["cancel", &session]).ok();
            let all = world.rpc().call("session/list", json!({}));
            let mut sessions = all.as_array().unwrap().iter();
            let child = sessions.find(|other| other["parent"] == session).unwrap();
            world.wstack(&["wait", text(&child["id"])]).exits(130);
        } else {
            world.wstack(&["resume", &session]).ok();
            assert_has(world.wstack(&["wait", &session]).ok(), "> Finished.");
        }
    }
}

#[test]
fn a_restart_keeps_the_secrets_of_an_idle_session() {
    let world = World::new();
    world.model.says("First.").says("Second.");
    world.run(&[], "first").ok();
    let session = world.latest_session();

    without_key(&world, &["daemon", "restart"]).ok();

    let turn = json!({ "sessionId": session, "prompt": "second" });
    world.rpc().call("turn/start", turn);
    world.wstack(&["wait", &session]).ok();
    assert_eq!(world.model.last_request().headers["x-api-key"], KEY);
    assert_lacks(world.stored(), KEY);
}

#[test]
fn a_turn_does_not_go_to_another_address_when_its_own_was_a_secret() {
    let mut world = with_lasting_key();
    let address = world
        .model
        .url
        .replace("://", "://user:password-0123456789@");
    // Without its own address, the turn would use this one.
    let other = Model::start();
    let mut config = lasting_key();
    config["providers"]["anthropic"]["baseUrl"] = other.url.clone().into();
    world.configure(config);
    world.env.retain(|(name, _)| *name != "ANTHROPIC_BASE_URL");
    world.env.push(("ANTHROPIC_BASE_URL", address));

    let session = waiting_session(&world);

    let pause = pause_of(&world, &session);
    assert_has(text(&pause["message"]), "waiting for ANTHROPIC_BASE_URL");
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn a_person_is_told_of_a_secret_that_commands_have_lost() {
    let mut world = World::new();
    let mut config = lasting_key();
    config["env"] = json!({ "pass": ["NPM_TOKEN"] });
    world.configure(config);
    world
        .env
        .push(("NPM_TOKEN", "npm-secret-0123456789".into()));
    world.model.runs(WAIT_FOR_GO).says("Done.");
    let session = world.detach(&["--yolo"], "go");
    world.pid_in("pid");

    world.kill_daemon();

    let shown = world.wstack(&["attach", &session]).exits(0);
    assert_has(
        shown.stderr + &shown.stdout,
        "commands go on without NPM_TOKEN",
    );
}
