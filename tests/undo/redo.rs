//! `wstack redo`, single paths, and `--force`.

use super::*;

#[test]
fn a_file_that_you_saved_during_a_command_comes_back_with_redo() {
    let world = repository(&[(".gitignore", "pid\ngo\n")]);
    world.model.runs(WAIT_FOR_GO).says("done");
    let session = world.detach(&["--yolo"], "work");
    world.pid_in("pid");
    world.write("notes.md", "my notes");
    world.let_command_finish();
    world.wstack(&["wait", &session]).ok();

    assert_has(undo(&world, &session).exits(0).stderr, "`wstack redo");
    assert!(!world.has("notes.md"));
    world.kill_daemon();
    assert_has(redo(&world, &session).ok(), "restored    notes.md");
    assert_eq!(world.read("notes.md"), "my notes");
    redo(&world, &session).fails(1, "no file changes left to redo");

    turn(&world, &["--continue"]);
    assert_has(
        world.model.last_request().prompts().concat(),
        "put back file changes that they had undone",
    );
}

#[test]
fn undos_and_redos_walk_back_and_forth_also_past_a_new_turn() {
    let world = World::new();
    world.write("a", "0");
    overwrites(&world, "a", "1");
    let session = turn(&world, &[]);
    overwrites(&world, "a", "2");
    turn(&world, &["--continue"]);
    for (command, expected) in [
        ("undo", "1"),
        ("undo", "0"),
        ("redo", "1"),
        ("redo", "2"),
        ("undo", "1"),
    ] {
        world.wstack(&[command, &session, "--yes"]).ok();
        assert_eq!(world.read("a"), expected);
    }

    overwrites(&world, "a", "3");
    turn(&world, &["--continue"]);
    assert_has(
        redo(&world, &session).fails(1, "--force").stdout,
        "conflict    a",
    );
    undo(&world, &session).ok();
    redo(&world, &session).ok();
    assert_eq!(world.read("a"), "3");
    world.wstack(&["redo", &session, "--yes", "--force"]).ok();
    assert_eq!(world.read("a"), "2");
}

#[test]
fn single_paths_are_undone_from_the_last_turn_that_changed_them() {
    let world = repository(&[
        ("src/a", "0"),
        ("src/b", "0"),
        ("srcs", "0"),
        ("early", "0"),
    ]);
    world.model.runs("printf 1 > early");
    let session = turn(&world, &[]);
    world.model.runs("printf 1 | tee src/a src/b srcs");
    turn(&world, &["--continue"]);
    let contents = || {
        ["src/a", "src/b", "srcs", "early"]
            .map(|name| world.read(name))
            .concat()
    };

    Running::start(
        world
            .command(&["undo", &session, "../src/./a", "--yes"])
            .current_dir(world.path("src")),
    )
    .finish()
    .ok();
    assert_eq!(contents(), "0111");
    assert_has(
        world.wstack(&["undo", &session, "early", "--yes"]).ok(),
        "passed over 1 later turn",
    );
    assert_eq!(contents(), "0110");
    assert_has(
        world
            .wstack(&["undo", &session, "src/", "typo", "--yes"])
            .ok(),
        "no change to typo",
    );
    assert_eq!(contents(), "0010");
    world
        .wstack(&["undo", &session, "typo", "--yes"])
        .fails(1, "no changes to typo left to undo");

    let report = world.rpc().call(
        "turn/redo",
        json!({ "sessionId": session, "paths": ["early"] }),
    );
    assert_eq!(
        report["files"],
        json!([{ "path": "early", "action": "restore" }])
    );
    undo(&world, &session).ok();
    assert_eq!(contents(), "0001");
}

#[test]
fn force_replaces_a_later_edit_and_redo_brings_that_back() {
    let world = World::new();
    world.write("a", "0");
    overwrites(&world, "a", "1");
    let session = turn(&world, &[]);
    world.write("a", "mine");

    world
        .wstack(&["undo", &session, "--yes", "--keep-conflicts"])
        .ok();
    world
        .wstack(&["undo", &session, "a", "--yes"])
        .fails(1, "--force");
    world
        .wstack(&["undo", &session, "a", "--yes", "--force"])
        .ok();
    assert_eq!(world.read("a"), "0");
    redo(&world, &session).ok();
    assert_eq!(world.read("a"), "mine");
}

#[test]
fn nothing_is_undone_if_what_is_there_cannot_be_saved() {
    let world = World::new();
    world
        .model
        .calls("write", json!({ "path": "a", "content": "new" }));
    let session = turn(&world, &[]);
    let store = store(&world, &session);
    fs::remove_dir_all(&store).unwrap();
    fs::write(&store, "not a folder").unwrap();

    undo(&world, &session).fails(1, "nothing was changed");
    assert_eq!(world.read("a"), "new");
}
