//! The checkpoint plugin, and the store that it shares with undo.

use super::*;

fn checkpoints(world: &World) -> Vec<String> {
    let listed = world.tool("checkpoint_list", json!({})).json();
    listed["checkpoints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["id"]).into())
        .collect()
}

#[test]
fn a_checkpoint_survives_reload_and_restart_and_never_deletes() {
    let world = World::new();
    world.write("a", b"caf\xe9");
    world.write("b", "b");
    let saved = world
        .tool(
            "checkpoint_create",
            json!({ "paths": ["a", "b", "new"], "label": "early" }),
        )
        .ok();
    assert_has(saved, "Saved cp-1: a, b");
    ["a", "b", "new"]
        .iter()
        .for_each(|name| world.write(name, "later"));
    world.wstack(&["plugins", "reload"]).ok();
    world.kill_daemon();

    assert_has(
        world.tool("checkpoint_list", json!({ "limit": 1 })).ok(),
        "early",
    );
    world
        .tool("checkpoint_restore", json!({ "path": "b" }))
        .ok();
    assert_eq!([world.read("a"), world.read("b")], ["later", "b"]);
    assert_has(
        world.tool("checkpoint_restore", json!({})).ok(),
        "was not deleted: new",
    );
    assert_eq!(fs::read(world.path("a")).unwrap(), b"caf\xe9");
    assert_eq!(world.read("new"), "later");
    // What a restore replaced is a checkpoint too.
    world
        .tool("checkpoint_restore", json!({ "id": "cp-3" }))
        .ok();
    assert_eq!(world.read("a"), "later");
    let missing = world
        .tool("checkpoint_restore", json!({ "id": "cp-9" }))
        .exits(1);
    assert_has(missing.stdout + &missing.stderr, "no checkpoint `cp-9`");
}

#[test]
fn the_model_can_take_back_its_own_write_or_command() {
    let world = World::new();
    world.write("a", "keep");
    overwrites(&world, "a", "oops");
    world.model.calls("checkpoint_restore", json!({}));
    world
        .model
        .runs("rm a")
        .calls("checkpoint_restore", json!({}));
    turn(&world, &[]);
    assert_eq!(world.model.last_result(), "Restored from cp-3: a");
    assert_eq!(world.read("a"), "keep");
}

#[test]
fn each_checkpoint_option_has_its_effect() {
    let kept = |options: Value| {
        let world = World::new();
        world.configure(json!({ "extensions": { "checkpoint": options } }));
        world.write("a", "1234");
        (0..3).for_each(|step| _ = world.bash(&format!("echo {step} >> a")).ok());
        (checkpoints(&world), world)
    };
    assert_eq!(kept(json!({ "autoCapture": false })).0, [""; 0]);
    assert_eq!(kept(json!({ "matcher": "checkpoint_restore" })).0, [""; 0]);
    assert_eq!(kept(json!({ "maxFileBytes": 6 })).0, ["cp-2", "cp-1"]);
    assert_eq!(kept(json!({ "maxTotalBytes": 14 })).0, ["cp-3", "cp-2"]);
    let (ids, world) = kept(json!({ "maxSnapshots": 1, "maxAgeDays": 1 }));
    assert_eq!(ids, ["cp-3"]);

    let session = world
        .wstack(&["sessions", "list", "--all", "--json"])
        .json()[0]["id"]
        .take();
    let folder = world.journal(text(&session)).with_file_name("plugin-data");
    let file = folder.join("checkpoint.index.json");
    let mut index: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    index["value"]["entries"][0]["at"] = json!("2020-01-01T00:00:00Z");
    fs::write(file, index.to_string()).unwrap();
    assert_eq!(checkpoints(&world), [""; 0]);
}

fn bytes_under(folder: &std::path::Path) -> u64 {
    files_under(folder)
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum()
}

#[test]
fn undo_and_checkpoints_keep_one_private_copy_of_each_version_which_gc_removes() {
    let world = World::new();
    let text: String = (0..20_000).map(|line| format!("line {line};\n")).collect();
    world.write("a", &text);
    for line in 0..5 {
        world.model.runs(&format!("sed -i s/{line}/x/ a"));
    }
    let session = turn(&world, &[]);
    let copies = files_under(&store(&world, &session));
    assert_eq!(copies.len(), 6, "the first version and five more");
    assert!(
        copies
            .iter()
            .all(|copy| copy.metadata().unwrap().permissions().mode() & 0o777 == 0o600)
    );
    assert!(bytes_under(world.journal(&session).parent().unwrap()) < text.len() as u64 / 4);

    world.wstack(&["gc", "--yes"]).ok();
    assert_eq!(files_under(&store(&world, &session)).len(), 6);
    world.wstack(&["gc", "--yes", "--keep-days", "0"]).ok();
    assert_eq!(bytes_under(&store(&world, &session)), 0);
    assert_has(
        undo(&world, &session).exits(1).stdout,
        "its copy has expired",
    );
    let listed = world.wstack(&[
        "tool",
        "call",
        "checkpoint_list",
        "--input",
        "{}",
        "--session",
        &session,
    ]);
    assert_eq!(listed.json()["total"], 0);
}

#[test]
fn a_removed_session_takes_its_copies_with_it_and_leaves_those_of_others() {
    let world = World::new();
    world.write("a", "first");
    overwrites(&world, "a", "second");
    let kept = turn(&world, &[]);
    overwrites(&world, "a", "third");
    let removed = turn(&world, &[]);
    undo(&world, &removed).ok();

    world.wstack(&["sessions", "rm", &removed]).ok();
    assert_eq!(files_under(&store(&world, &kept)).len(), 1);
    undo(&world, &kept).ok();
    assert_eq!(world.read("a"), "first");
}

#[test]
fn a_copy_that_nothing_names_expires_and_one_that_undo_needs_does_not() {
    let world = World::new();
    world.write("a", "0");
    overwrites(&world, "a", "1");
    let session = turn(&world, &[]);
    world.wstack(&["daemon", "stop"]).ok();
    let store = store(&world, &session);
    let forgotten = store.join("0".repeat(64));
    fs::write(&forgotten, "old").unwrap();
    for copy in files_under(&store) {
        fs::File::open(copy)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
    }

    world.model.runs("touch b");
    turn(&world, &[]);
    eventually("the store is swept", || (!forgotten.exists()).then_some(()));
    undo(&world, &session).ok();
    assert_eq!(world.read("a"), "0");
}

#[test]
fn a_file_of_secrets_is_not_kept_unless_a_turn_changes_it() {
    let world = repository(&[(".gitignore", ".env\n")]);
    world.write(".env", "DB_PASSWORD=plum-Harbor-7741\n");
    world.model.runs(&opaque(&world, "true"));
    let session = turn(&world, &[]);
    assert_eq!(bytes_under(&store(&world, &session)), 0);

    world.model.runs(&opaque(&world, "rm .env"));
    turn(&world, &["--continue"]);
    undo(&world, &session).ok();
    assert_eq!(world.read(".env"), "DB_PASSWORD=plum-Harbor-7741\n");
}
