//! Things are deleted under a running daemon.

use std::fs;

use super::*;

#[test]
fn a_deleted_socket_or_lock_is_put_back_and_no_second_daemon_starts() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO).says("Done.");
    let (turn, before) = (world.start(&["--yolo"], "go"), world.pid_in("pid"));
    let daemon = world.daemon();

    fs::remove_file(text(&daemon["socket"])).unwrap();
    assert_eq!(world.daemon()["pid"], daemon["pid"]);
    fs::remove_dir_all(world.home.join("run")).unwrap();
    assert_eq!(world.daemon()["pid"], daemon["pid"]);

    eventually("it has its lock again", || {
        (world.wstack(&["daemon", "status"]).status == Some(0)).then_some(())
    });
    assert!(is_alive(before));
    world.let_command_finish();
    assert_eq!(turn.finish().ok(), "Done.\n");
}

#[test]
fn a_daemon_whose_home_is_deleted_stops_with_its_commands() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO);
    world.detach(&["--yolo"], "go");
    let (command, daemon) = (world.pid_in("pid"), world.daemon_pid());

    fs::rename(&world.home, world.path("../trash")).unwrap();

    assert_ne!(world.daemon_pid(), daemon);
    eventually("both have ended", || {
        (!is_alive(daemon) && !is_alive(command)).then_some(())
    });
    assert_eq!(world.sessions().len(), 0);
}

#[test]
fn a_session_outlasts_its_project() {
    let world = World::new();
    let session = world.create_session(&mut world.rpc());
    world
        .model
        .runs(WAIT_FOR_GO)
        .runs("echo lost")
        .calls("write", json!({ "path": "a.txt", "content": "a" }));
    world.model.says("It is gone.");
    let mut rpc = world.subscribe(text(&session));
    rpc.call(
        "turn/start",
        json!({ "sessionId": session, "prompt": "go" }),
    );
    let command = world.pid_in("pid");

    fs::remove_dir_all(&world.project).unwrap();
    signal(command, Signal::KILL);

    assert_eq!(
        rpc.events_until("turn.completed").pop().unwrap()["answer"],
        "It is gone."
    );
    for result in &world.model.last_request().results()[1..] {
        assert_has(result, "no longer exists");
    }
    assert!(!world.project.exists());
    let refusal = rpc
        .try_call(
            "turn/start",
            json!({ "sessionId": session, "prompt": "more" }),
        )
        .unwrap_err();
    assert_has(
        text(&refusal["message"]),
        &world.project.display().to_string(),
    );
    assert!(refusal["data"]["hint"].is_string());
    let shown = Running::start(
        world
            .command(&["sessions", "show", text(&session)])
            .current_dir(&world.home),
    );
    assert_has(shown.finish().ok(), "It is gone.");

    fs::create_dir(&world.project).unwrap();
    world.model.says("It is back.");
    assert_eq!(
        take_turn(&world, &session, "again").unwrap()["answer"],
        "It is back."
    );
}
