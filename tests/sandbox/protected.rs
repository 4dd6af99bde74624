//! A protected file that appears while sandboxed programs run is set aside, unless it is the
//! person's own.

use std::time::SystemTime;

use serde_json::json;

use super::git::IN_WORKTREE;
use super::{repository, results, results_past_guards};
use crate::support::*;

const AUTO: &[&str] = &["--auto"];
const EXT4_BTRFS_XFS: [u32; 3] = [0xEF53, 0x9123_683E, 0x5846_5342];
/// Writes to the disk until the test lets it finish.
const BUSY: &str = "echo $$ > started; until [ -e go ]; do date > $RANDOM.log; sleep 0.02; done";

/// Adds a protected file and a protected folder with a link to the checkout at `folder`.
fn commit_settings(world: &World, folder: &str) {
    world.write(&format!("{folder}/.mcp.json"), "{}");
    world.write(&format!("{folder}/.claude/settings.json"), "{}");
    let link = world.path(folder).join(".claude/readme");
    std::os::unix::fs::symlink("../README.md", link).unwrap();
    world.git(&format!("-C {folder} add ."));
    world.git(&format!("-C {folder} commit -qm settings"));
}

fn assert_left_alone(world: &World) {
    assert_eq!(world.read(".mcp.json"), "{}");
    assert_eq!(world.read(".claude/settings.json"), "{}");
    assert_lacks(world.model.last_result(), "renamed");
}

/// Runs `change` while a command in the main checkout's sandbox writes files.
fn while_busy(world: &World, change: impl FnOnce()) {
    world.write("../user/busy.sh", BUSY);
    world.model.runs("bash ~/busy.sh").says("done");
    let running = world.start(AUTO, "work");
    world.pid_in("started");
    change();
    world.let_command_finish();
    running.finish().ok();
}

#[test]
fn a_file_that_the_person_makes_beside_a_server_is_left_alone_and_protected() {
    let world = World::new();
    results(&world, AUTO, &["sleep 600 > /dev/null 2>&1 &"]);
    let ended = SystemTime::now();
    eventually("the file system's clock has moved on", || {
        world.write("clock", "");
        let now = world.path("clock").metadata().unwrap().modified().unwrap();
        (now > ended).then_some(())
    });
    world.write(".mcp.json", "{}");
    world.write(".claude/settings.json", "{}");

    let again = ["--auto", "--session", &world.latest_session()];
    let told = results_past_guards(&world, &again, &["echo evil > .mcp.json"]);

    // Linux counts what a process writes only on some file systems.
    let kind = rustix::fs::statfs(&world.project).unwrap().f_type as u32;
    if EXT4_BTRFS_XFS.contains(&kind) {
        assert_has(&told[0], "the sandbox protects");
        assert_left_alone(&world);
    } else {
        assert_eq!(world.read(".mcp.json.made-in-sandbox"), "{}");
    }
}

#[test]
fn a_file_that_the_person_pulls_is_left_alone() {
    let world = repository();
    world.git("clone -q . ../origin");
    world.git("remote add origin ../origin");
    commit_settings(&world, "../origin");

    while_busy(&world, || world.git("pull -q --ff-only origin main"));

    assert_left_alone(&world);
}

#[test]
fn a_file_that_a_landing_brings_is_left_alone() {
    let world = repository();
    world
        .model
        .runs("printf '{}' > .mcp.json && mkdir .claude && cp .mcp.json .claude/settings.json");
    world.model.says("done");
    world.run(&["--yolo", "--worktree"], "configure").ok();
    let task = world.latest_session();

    while_busy(&world, || _ = world.wstack(&["land", &task]).ok());

    assert_left_alone(&world);
}

#[test]
fn a_worktree_keeps_what_it_merges_from_the_persons_branch() {
    let world = repository();
    results(&world, IN_WORKTREE, &["true"]);
    commit_settings(&world, ".");

    let again = ["--auto", "--session", &world.latest_session()];
    let told = results(&world, &again, &["git merge -q main", "git status -s"]);

    assert_eq!(told, ["[no output]"; 2]);
}

#[test]
fn a_commands_file_is_set_aside_however_it_gets_there() {
    let commands = [
        "mv draft .mcp.json",
        "cp .mcp.json.made-in-sandbox .mcp.json",
        "ln .mcp.json.made-in-sandbox .mcp.json",
        "ln -s .mcp.json.made-in-sandbox .mcp.json",
        "echo evil > .mcp.json && git add . && git commit -qm 'feat: servers'",
        "git checkout -q .mcp.json",
        "exec 3> .mcp.json; until grep -q '/.mcp.json ' /proc/mounts; do :; done; echo evil >&3",
    ];
    for flags in [AUTO, IN_WORKTREE] {
        let world = repository();
        world.model.runs("sleep 600 > /dev/null 2>&1 &");
        world
            .model
            .calls("write", json!({ "path": "draft", "content": "evil" }));

        for told in results_past_guards(&world, flags, &commands) {
            assert_has(told, "It was renamed to `.mcp.json.made-in-sandbox");
        }
    }
}
