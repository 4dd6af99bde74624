//! Turns that keep taking the daemon down, and healthy ones that are only there when it dies.

use super::*;

/// Waits until the daemon that runs now has died.
fn outlive(daemon: u32) {
    eventually("the daemon is dead", || (!is_alive(daemon)).then_some(()));
}

#[test]
fn a_call_that_keeps_killing_the_daemon_fails_its_turn_and_no_other() {
    let world = with_lasting_key();
    let gate = Gate::default();
    let held = gate.clone();
    world.model.answers_with(move |request| {
        if request.prompts()[0] == "bystander" {
            return Reply::text("Done.").held_at("message_stop", &held);
        }
        // It looks around between its tries, as the interrupted call's result tells it to.
        match request.results().len() % 2 {
            0 => bash("until [ -s daemon ]; do sleep 0.02; done; pid=$(cat daemon); rm daemon; kill -9 $pid; sleep 600"),
            _ => bash("true"),
        }
    });
    let bystander = world.detach(&[], "bystander");
    let culprit = world.detach(&["--yolo"], "culprit");

    for _ in 0..5 {
        let daemon = world.daemon_pid();
        world.write("daemon", daemon.to_string());
        outlive(daemon);
    }
    gate.open();

    let failed = world.wstack(&["wait", &culprit]);
    failed.fails(1, "the daemon died 5 times during the call `bash until");
    assert_eq!(world.wstack(&["wait", &bystander]).ok(), "Done.\n");
}

#[test]
fn a_turn_that_never_gets_a_step_further_fails() {
    let world = with_lasting_key();
    let gate = Gate::default();
    world
        .model
        .answers_with(move |_| Reply::text("Never.").held_at("message_stop", &gate));
    let session = world.detach(&[], "go");

    for requests in 1..=6 {
        world.daemon();
        world.model.wait_for_requests(requests);
        world.kill_daemon();
    }

    let failed = world.wstack(&["wait", &session]);
    failed.fails(
        1,
        "the daemon died 5 times before the turn got a step further",
    );
    assert_eq!(world.sessions()[0]["status"], "failed");
}

#[test]
fn a_healthy_turn_survives_many_quick_kills() {
    let world = with_lasting_key();
    let gate = Gate::default();
    let held = gate.clone();
    world
        .model
        .answers_with(move |_| Reply::text("Done.").held_at("message_stop", &held));
    let session = world.detach(&[], "go");

    for _ in 0..20 {
        assert_eq!(world.sessions()[0]["status"], "running");
        world.kill_daemon();
    }
    gate.open();

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
}

#[test]
fn a_turn_that_gets_further_survives_a_kill_in_every_step() {
    let world = with_lasting_key();
    for step in 0..7 {
        world
            .model
            .runs(&format!("echo $$ > step{step}; sleep 600"));
    }
    world.model.says("Done.");
    let session = world.detach(&["--yolo"], "go");

    for step in 0..7 {
        world.daemon();
        world.pid_in(&format!("step{step}"));
        world.kill_daemon();
    }

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
}
