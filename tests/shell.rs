//! `bash`.

use crate::support::*;

/// Leaves a child that ignores SIGTERM, and one in a process group of its own.
const STUBBORN: &str = r#"echo partial; sh -c 'trap "" TERM; echo $$ > deaf; sleep 600' &
    set -m; sh -c 'echo $$ > apart; sleep 600' & wait"#;

fn wait_until_gone(pids: &[u32]) {
    eventually("the processes are gone", || {
        (!pids.iter().any(|pid| is_alive(*pid))).then_some(())
    });
}

#[test]
fn a_call_ends_with_its_process_and_leaves_background_work_running() {
    let world = World::new();

    assert_eq!(world.bash("(until [ -e go ]; do sleep 0.02; done; echo late; echo $BASHPID > spoke; sleep 600) & echo ok").ok(), "ok\n");

    world.let_command_finish();
    let background = world.pid_in("spoke");
    world.wstack(&["daemon", "stop"]).ok();
    wait_until_gone(&[background]);
}

#[test]
fn nothing_waits_for_input_an_editor_or_a_pager() {
    let mut world = World::new();
    world
        .env
        .extend(["EDITOR", "GIT_EDITOR", "PAGER"].map(|name| (name, "sleep 600".into())));
    world.git("init -q");

    assert_eq!(world.bash("cat").ok(), "[no output]\n");
    world
        .bash("git -c user.name=a -c user.email=a@example.invalid commit --allow-empty")
        .fails(1, "empty commit message");
    world.bash("cat /dev/tty").fails(1, "exit status 1");
}

#[test]
fn output_is_merged_in_order_and_a_failure_gives_its_status() {
    let ran = World::new()
        .bash("echo one; echo two >&2; echo three; exit 7")
        .exits(1);

    assert_eq!(ran.stderr, "one\ntwo\nthree\n[exit status 7]\n");
}

#[test]
fn a_flood_keeps_its_ends_in_flat_memory() {
    let world = World::new();

    let output = world.bash("yes | head -c 500000000; echo END").ok();

    let dropped: usize = output
        .split_once('[')
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(output.starts_with("y\ny\n") && output.ends_with("y\nEND\n") && output.len() < 31_000);
    assert!((499_960_000..500_000_000).contains(&dropped), "{dropped}");
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", world.daemon_pid())) {
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap();
        assert!(
            peak.parse::<u64>().unwrap() < 200_000,
            "the daemon held {peak} kB"
        );
    }
}

#[test]
fn cuts_never_split_a_character() {
    let world = World::new();
    world.write("wide", "日".repeat(50_000));

    for padding in ["", "x", "xx"] {
        let output = world
            .bash(&format!("printf '{padding}'; cat wide; printf '{padding}'"))
            .ok();
        assert_has(&output, "日\n[1200");
        assert_lacks(&output, "\u{fffd}");
    }
    assert_lacks(
        world.tool("grep", json!({ "pattern": "日" })).ok(),
        "\u{fffd}",
    );
}

#[test]
fn a_timeout_ends_every_process_of_the_call() {
    let world = World::new();

    let ran = world
        .tool("bash", json!({ "command": STUBBORN, "timeout_ms": 3000 }))
        .fails(1, "stopped after 3s");

    assert_has(ran.stderr, "partial");
    wait_until_gone(&[world.pid_in("deaf"), world.pid_in("apart")]);
}

#[test]
fn cancel_and_stop_end_every_process_and_keep_the_output() {
    for (cancels, status) in [(true, 130), (false, 1)] {
        let world = World::new();
        world.model.runs(STUBBORN);
        let session = world.detach(&["--yolo"], "go");
        let children = [world.pid_in("deaf"), world.pid_in("apart")];

        world
            .wstack(&if cancels {
                ["cancel", &session]
            } else {
                ["daemon", "stop"]
            })
            .ok();

        wait_until_gone(&children);
        world.wstack(&["wait", &session]).exits(status);
        assert_has(
            text(&of_type(&world.events(&session), "tool.result")[0]["content"]),
            "partial",
        );
    }
}

#[test]
fn no_process_outlives_a_killed_daemon() {
    let world = World::new();
    world
        .bash("set -m; sh -c 'echo $$ > orphan; sleep 600' > /dev/null 2>&1 &")
        .ok();
    world.model.runs(STUBBORN);
    world.detach(&["--yolo"], "go");
    let children = ["deaf", "apart", "orphan"].map(|name| world.pid_in(name));

    world.kill_daemon();

    wait_until_gone(&children);
}

#[test]
fn ctrl_c_ends_a_typed_call() {
    let world = World::new();
    let client = world.spawn(&[
        "tool",
        "call",
        "bash",
        "--input",
        &json!({ "command": WAIT_FOR_GO }).to_string(),
    ]);
    let command = world.pid_in("pid");

    client.signal(Signal::INT);

    client.finish().fails(130, "interrupted");
    assert!(!is_alive(command));
}

#[test]
fn secrets_are_withheld_until_config_passes_them() {
    let mut world = World::new();
    let names = [
        "GIT_AUTHOR_NAME",
        "SSH_AUTH_SOCK",
        "VIRTUAL_ENV",
        "NPM_TOKEN",
    ];
    world
        .env
        .extend(names.map(|name| (name, format!("my-{}", &name[..3]))));
    let show = "echo $GIT_AUTHOR_NAME $SSH_AUTH_SOCK $VIRTUAL_ENV $NPM_TOKEN $ANTHROPIC_API_KEY";

    assert_eq!(world.bash(show).ok(), "my-GIT my-SSH my-VIR\n");
    world.write(
        "publish.sh",
        "echo 'npm error: NPM_TOKEN is not set'; exit 1",
    );
    assert_has(
        world
            .bash("sh publish.sh")
            .fails(1, "NPM_TOKEN is set, but withheld")
            .stderr,
        "`env.pass`",
    );

    world.configure(json!({ "env": { "pass": ["NPM_*"] } }));
    assert_eq!(
        world.bash(show).ok(),
        "my-GIT my-SSH my-VIR [REDACTED:NPM_TOKEN]\n"
    );
}
