//! A daemon that is killed while files are being changed.

use super::*;

const FILES: usize = 900;

fn many_files(world: &World) {
    for file in 0..FILES {
        world.write(&format!("src/{file:03}.txt"), "old name\n");
    }
}

/// Kills the daemon as soon as one of the files holds `text`.
fn kill_once_written(world: &World, daemon: u32, text: &str) {
    let has_begun = || {
        ["000", "450", "899"]
            .iter()
            .any(|file| world.read(&format!("src/{file}.txt")) == text)
    };
    eventually("the first file is written", || has_begun().then_some(()));
    signal(daemon, Signal::KILL);
    eventually("the daemon is dead", || (!is_alive(daemon)).then_some(()));
}

/// Returns what all the files hold, which must be one text, with no other file among them.
#[track_caller]
fn common_text(world: &World) -> String {
    let mut texts: Vec<_> = files_under(&world.path("src"))
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    assert_eq!(texts.len(), FILES);
    texts.dedup();
    assert_eq!(texts.len(), 1, "the change is half done");
    texts.remove(0)
}

#[test]
fn a_change_to_many_files_is_whole_or_gone_at_the_next_start_and_its_turn_is_the_one_undone() {
    let world = World::new();
    many_files(&world);
    world
        .model
        .calls("write", json!({ "path": "earlier", "content": "1" }));
    let session = turn(&world, &[]);
    let daemon = world.daemon_pid();
    world.model.calls(
        "replace",
        json!({ "pattern": "old", "replacement": "new", "files": "src/*", "dry_run": false }),
    );
    // On a quick disk the kill may come after the last file, and the turn must still be running
    // then.
    world
        .model
        .answers_with(|_| Reply::call("bash", json!({ "command": WAIT_FOR_GO })));
    world.detach(&["--yolo", "--continue"], "rename");
    kill_once_written(&world, daemon, "new name\n");

    world.wstack(&["cancel", &session]).ok();
    let was_rolled_back = common_text(&world) == "old name\n";
    let told = undo(&world, &session).exits(0).stdout;
    assert_has(&told, "the daemon died during the turn");
    assert_eq!(
        told.contains("its change to 900 files was half done, and was rolled back"),
        was_rolled_back
    );
    assert_eq!(
        (common_text(&world), world.read("earlier")),
        ("old name\n".into(), "1".into())
    );
}

#[test]
fn an_undo_that_is_killed_is_whole_or_gone_and_loses_nothing() {
    let world = World::new();
    many_files(&world);
    world.model.runs("sed -i s/old/new/ src/*");
    let session = turn(&world, &[]);
    let daemon = world.daemon_pid();
    let undoing = world.spawn(&["undo", &session, "--yes"]);
    kill_once_written(&world, daemon, "old name\n");
    undoing.finish();

    world.daemon();
    if common_text(&world) == "new name\n" {
        undo(&world, &session).ok();
    }
    assert_eq!(common_text(&world), "old name\n");
    redo(&world, &session).ok();
    assert_eq!(common_text(&world), "new name\n");
}

#[test]
fn what_a_command_had_changed_when_the_daemon_died_is_undone() {
    let world = repository(&[
        ("written", "0"),
        ("committed", "0"),
        (".gitignore", "pid\ngo\n*.db\n"),
    ]);
    world.write("shop.db", "rows");
    overwrites(&world, "written", "1");
    world.model.runs(&opaque(
        &world,
        &format!("echo 1 > committed; rm shop.db; touch new; {WAIT_FOR_GO}"),
    ));
    let session = world.detach(&["--yolo"], "work");
    world.pid_in("pid");
    world.kill_daemon();
    world.wstack(&["cancel", &session]).ok();

    assert_has(
        undo(&world, &session).ok(),
        "the daemon died during the turn",
    );
    assert_eq!(
        ["written", "committed", "shop.db"].map(|name| world.read(name)),
        ["0", "0", "rows"]
    );
    assert!(!world.has("new"));
}

#[test]
fn after_a_crash_another_sessions_write_is_still_not_the_turns() {
    let world = repository(&[("ours", "0"), ("theirs", "0"), (".gitignore", "pid\ngo\n")]);
    world
        .model
        .runs(&opaque(&world, &format!("echo 1 > ours; {WAIT_FOR_GO}")));
    let session = world.detach(&["--yolo"], "work");
    world.pid_in("pid");
    wait_for_the_clock(&world);
    overwrites(&world, "theirs", "1");
    turn(&world, &[]);
    world.kill_daemon();
    world.wstack(&["cancel", &session]).ok();

    assert_has(
        undo(&world, &session).ok(),
        "not by the turn's calls: theirs",
    );
    assert_eq!([world.read("ours"), world.read("theirs")], ["0", "1"]);
}
