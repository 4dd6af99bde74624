//! What a session keeps from the turn that gave it: its check and its limits, but never its
//! approvals.

use crate::support::*;

fn world_that_verifies_once() -> World {
    let world = World::new();
    world.configure(json!({ "verify": { "maxAttempts": 1 } }));
    world.model.answers_with(|_| Reply::text("Done."));
    world
}

fn go_on(world: &World, flags: &[&str]) -> Ran {
    world.run(&[&["--session", "task"], flags].concat(), "mend it")
}

#[test]
fn a_session_keeps_its_check_until_it_is_changed_or_dropped() {
    let world = world_that_verifies_once();
    world
        .run(&["--name", "task", "--verify", "cat proof"], "go")
        .fails(3, "`cat proof` exited");
    world.wstack(&["daemon", "stop"]).ok();

    go_on(&world, &[]).fails(3, "`cat proof` exited");
    go_on(&world, &["--verify", "cat other"]).fails(3, "`cat other` exited");
    go_on(&world, &["--no-limits"]).fails(3, "`cat other` exited");
    world.run(&[], "another session").ok();
    go_on(&world, &["--no-verify"]).ok();
    go_on(&world, &[]).ok();
}

#[test]
fn the_check_in_config_is_back_after_one_turn_without_it() {
    let world = world_that_verifies_once();
    world.configure(json!({ "verify": { "command": "cat usual", "maxAttempts": 1 } }));
    world
        .run(&["--name", "task", "--verify", "true"], "go")
        .ok();
    go_on(&world, &[]).ok();

    go_on(&world, &["--verify", ""]).ok();

    go_on(&world, &[]).fails(3, "`cat usual` exited");
}

#[test]
fn a_session_of_the_first_release_keeps_the_check_of_its_last_turn() {
    let world = world_that_verifies_once();
    world
        .run(&["--name", "task", "--verify", "cat proof"], "go")
        .exits(3);
    let file = world
        .journal(&world.latest_session())
        .with_file_name("settings.json");
    world.wstack(&["daemon", "stop"]).ok();
    let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    settings.as_object_mut().unwrap().remove("terms").unwrap();
    std::fs::write(file, settings.to_string()).unwrap();

    go_on(&world, &[]).fails(3, "`cat proof` exited");
}

#[test]
fn a_turn_that_mail_starts_has_the_check_that_a_slash_command_gave() {
    let world = world_that_verifies_once();
    world.run(&["--name", "task"], "go").ok();
    world
        .run(&["--session", "task", "--verify", "cat proof"], "/cost")
        .ok();

    world
        .wstack(&["mail", "send", "--to", "task", "--type", "assign", "more"])
        .ok();

    world
        .wstack(&["wait", "task"])
        .fails(3, "`cat proof` exited");
}

#[test]
fn a_session_keeps_its_cap_for_each_turn_until_it_is_dropped() {
    let world = World::new();
    world
        .model
        .calls("todo", json!({}))
        .calls("todo", json!({}));
    world
        .run(&["--name", "task", "--max-cost", "0.001"], "go")
        .fails(3, "the cap is $0.001");

    go_on(&world, &[])
        .fails(3, "the cap is $0.001")
        .fails(3, "--no-limits");

    for flags in [&["--no-limits"][..], &[]] {
        world.model.calls("todo", json!({})).says("Done.");
        go_on(&world, flags).ok();
    }
}

#[test]
fn a_session_keeps_its_time_limit() {
    let world = World::new();
    world
        .model
        .answers_with(|_| Reply::call("bash", json!({ "command": WAIT_FOR_GO })));
    world
        .run(&["--name", "task", "--yolo", "--timeout", "0.2"], "go")
        .fails(3, "time limit of 200ms");

    go_on(&world, &["--yolo"]).fails(3, "time limit of 200ms");
}

#[test]
fn a_restart_does_not_start_the_clock_again() {
    let (world, gate) = (World::new(), Gate::default());
    world
        .model
        .replies(Reply::call("todo", json!({})).held_at("todo", &gate));
    let session = world.detach(&["--timeout", "1h"], "go");
    world.model.wait_for_requests(1);
    let journal = world.journal(&session);
    let daemon = world.daemon_pid();
    let mut observer = world.rpc();
    let mut rpc = world.rpc();
    let stopping =
        std::thread::spawn(move || rpc.call("daemon/stop", json!({ "mode": "suspend" })));
    let probe = json!({ "cwd": world.project, "env": world.variables() });
    eventually("the daemon is stopping", || {
        observer.try_call("session/create", probe.clone()).err()
    });
    gate.open();
    let suspended = stopping.join().unwrap()["suspended"][0].take();
    eventually("the daemon has gone", || (!is_alive(daemon)).then_some(()));
    let started = text(&of_type(&read_events(&journal), "turn.started")[0]["at"]).to_owned();
    let backdated = std::fs::read_to_string(&journal)
        .unwrap()
        .replace(&started, "2020-01-01T00:00:00Z");
    std::fs::write(&journal, backdated).unwrap();
    world
        .model
        .answers_with(|_| Reply::call("bash", json!({ "command": "true" })));

    world.rpc().call("turn/resume", suspended);

    world
        .wstack(&["wait", &session])
        .fails(3, "time limit of 3600s");
}

fn read_events(journal: &std::path::Path) -> Vec<Value> {
    std::fs::read_to_string(journal)
        .unwrap()
        .lines()
        .flat_map(serde_json::from_str)
        .collect()
}

#[test]
fn approvals_are_not_kept() {
    let world = World::new();
    world
        .model
        .says("Ready.")
        .runs("touch made")
        .says("Refused.");
    world
        .run(
            &[
                "--name",
                "task",
                "--yolo",
                "--allow",
                "bash(touch)",
                "--verify",
                "true",
            ],
            "go",
        )
        .ok();

    go_on(&world, &[]).exits(3);

    assert!(!world.has("made"));
}

#[test]
fn a_subagent_keeps_neither_its_parents_check_nor_a_tasks_limits() {
    let world = World::new();
    world.model.calls(
        "delegate",
        json!({ "task": "look", "name": "task", "maxIterations": 1 }),
    );
    world.model.says("Seen.").says("Done.");
    world
        .run(&["--yolo", "--verify", "echo ran >> checks"], "go")
        .ok();
    world.model.calls("todo", json!({})).says("More.");

    go_on(&world, &[]).ok();

    assert_eq!(world.read("checks"), "ran\n");
}
