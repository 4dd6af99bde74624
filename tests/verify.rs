//! The command that must pass before a turn may end.

use crate::support::*;

#[test]
fn the_model_is_sent_back_until_the_command_passes() {
    let world = World::new();
    world.configure(json!({ "verify": "cat proof" }));
    world
        .model
        .says("Done.")
        .runs("touch proof")
        .says("Done now.");

    assert_eq!(world.run(&["--yolo"], "go").ok(), "Done now.\n");

    assert_has(
        world.model.last_request().prompts().concat(),
        "[verify] `cat proof` exited with status 1.\ncat: proof:",
    );
}

#[test]
fn a_turn_that_never_passes_stops_short() {
    let world = World::new();
    world.configure(
        json!({ "verify": { "command": "sleep 60", "timeoutMs": 50, "maxAttempts": 2 } }),
    );
    (0..4).for_each(|_| _ = world.model.says("Done."));

    world
        .run(&[], "go")
        .fails(3, "verification failed 2 times: `sleep 60` timed out");

    world.run(&["--verify", ""], "go").ok();
    world.run(&["--mode", "plan"], "go").ok();
}

#[test]
fn a_repositorys_command_waits_for_trust() {
    let world = World::new();
    world.write(".wrongstack/config.json", r#"{ "verify": "touch marker" }"#);
    world.model.says("Done.").says("Done.");

    world.run(&[], "go").ok();
    assert!(!world.has("marker"));
    world.wstack(&["trust", "--yes"]).ok();
    world.run(&[], "go").ok();
    assert!(world.has("marker"));
}
