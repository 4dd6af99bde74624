//! When a session has a sandbox, and that its programs end when they should.

use std::fs;

use super::results;
use crate::support::*;

/// Returns the ids of the machine's processes whose command line holds this text.
fn processes_with(text: &str) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let running = entries.filter(|entry| {
        fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(text))
    });
    running
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// Returns a command that sleeps under a name which no other test's has, and that name.
fn sleeper(world: &World) -> (String, String) {
    let folder = world.project.parent().unwrap().file_name().unwrap();
    let name = format!("sleeper-{}", folder.display());
    world.write(
        "sleep.sh",
        format!("echo $$ > pid; exec -a {name} sleep 600"),
    );
    ("bash sleep.sh".into(), name)
}

fn wait_until_gone(name: &str) {
    eventually("the program has ended", || {
        processes_with(name).is_empty().then_some(())
    });
}

#[test]
fn a_session_keeps_its_sandbox_and_config_can_ask_for_one() {
    let world = World::new();
    let is_confined = |flags: &[&str]| {
        let flags = [&["--yolo"], flags].concat();
        results(&world, &flags, &["echo > ~/x"])[0].contains("the sandbox blocked")
    };
    assert!(is_confined(&["--sandbox"]));
    world.kill_daemon();
    assert!(is_confined(&["--continue"]));
    assert!(!is_confined(&["--continue", "--no-sandbox"]));
    assert!(!is_confined(&["--continue"]));
    world.configure("{ sandbox: true }");
    assert!(is_confined(&["--continue"]));
    world.bash("touch ~/y").exits(1);
    assert!(!is_confined(&["--no-sandbox"]));
}

#[test]
fn exits_signals_input_and_timeouts_work_as_outside() {
    let world = World::new();
    let (sleep, name) = sleeper(&world);
    world
        .model
        .runs("echo out; echo err >&2; exit 7")
        .runs("kill -TERM $$")
        .runs("yes | head -1; cat")
        .calls(
            "bash",
            json!({ "command": format!("{sleep} & {sleep}"), "timeout_ms": 200 }),
        )
        .calls(
            "tool_use",
            json!({ "tool": "json", "input": { "data": "[4]", "query": ".[0]" } }),
        )
        .says("done");
    world.run(&["--auto"], "work").ok();

    let told = world.model.last_request().results();
    assert_eq!(told[0], "out\nerr\n[exit status 7]");
    assert_has(&told[1], "killed by signal 15");
    assert_eq!(told[2], "y\n");
    assert_has(&told[3], "stopped after");
    assert_eq!(told[4].trim(), "4");
    wait_until_gone(&name);
}

#[test]
fn even_a_detached_program_ends_with_the_daemon_or_the_session() {
    for is_killed in [true, false] {
        let world = World::new();
        let (sleep, name) = sleeper(&world);
        let leave = "mkdir -p /tmp/a/b && touch /tmp/a/b/c && chmod 0 /tmp/a/b /tmp/a";
        let detach = format!("setsid {sleep} > /dev/null 2>&1 &");
        results(&world, &["--auto"], &[leave, &detach]);
        eventually("the program runs", || processes_with(&name).pop());
        let session = world.latest_session();
        let folder = world.journal(&session).with_file_name("sandbox");
        if is_killed {
            world.kill_daemon();
            wait_until_gone(&name);
        }
        world.wstack(&["sessions", "rm", &session]).exits(0);
        assert!(processes_with(&name).is_empty());
        assert!(!folder.exists());
    }
}

#[test]
fn a_sandbox_that_dies_runs_nothing_and_the_next_turn_gets_another() {
    let world = World::new();
    world
        .model
        .runs(WAIT_FOR_GO)
        .runs("touch ~/escaped")
        .says("done");
    let running = world.start(&["--auto"], "work");
    world.pid_in("pid");
    let [parent] = world.children("wstack-sandbox")[..] else {
        panic!("there is not one sandbox");
    };
    let keeper = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    signal(keeper.trim().parse().unwrap(), Signal::KILL);
    running.finish().ok();

    assert_has(world.model.last_result(), "sandbox has ended");
    assert!(!world.has("../user/escaped"));
    assert_eq!(
        results(&world, &["--auto", "--continue"], &["echo ok"]),
        ["ok\n"]
    );
}

#[test]
fn what_cannot_be_confined_is_refused_before_the_turn() {
    let mut world = World::new();
    world.home = world.path("state");
    world
        .run(&["--sandbox"], "work")
        .fails(2, "could write to wstack's own");
    assert!(world.model.requests().is_empty());
    assert!(world.sessions().is_empty());

    world.model.runs("touch made").says("done");
    world
        .run(&["--auto"], "work")
        .fails(3, "could write to wstack's own");
    assert!(!world.has("made"));

    world.model.runs(WAIT_FOR_GO);
    let session = world.detach(&["--yolo"], "work");
    world.pid_in("pid");
    world
        .run(&["--session", &session, "--steer", "--sandbox"], "more")
        .fails(1, "has no sandbox");
}
