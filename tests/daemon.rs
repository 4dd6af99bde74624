//! Starting, stopping, replacing and overloading the daemon.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::support::*;

#[test]
fn status_starts_nothing_and_any_other_command_replaces_a_killed_daemon() {
    let world = World::new();
    world
        .wstack(&["daemon", "status"])
        .fails(1, "No daemon is running");
    let first = world.daemon_pid();

    world.kill_daemon();
    world.wstack(&["daemon", "status"]).exits(1);
    world.wstack(&["sessions", "list"]).ok();

    let status = world.wstack(&["daemon", "status", "--json"]).json();
    assert_ne!(status["pid"], first);
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(
        world
            .wstack(&["daemon", "logs"])
            .ok()
            .matches("started")
            .count(),
        2
    );
}

#[test]
fn twenty_clients_at_once_share_one_daemon() {
    let world = World::new();

    let clients: Vec<_> = (0..20)
        .map(|_| world.spawn(&["daemon", "start", "--json"]))
        .collect();

    let mut pids: Vec<_> = clients
        .into_iter()
        .map(|client| client.finish().json()["pid"].take())
        .collect();
    pids.dedup();
    assert_eq!(pids.len(), 1);
}

#[test]
fn a_slow_daemon_is_waited_for_and_never_displaced() {
    let world = World::new();
    let pid = world.daemon_pid();
    signal(pid, Signal::STOP);

    let client = world.spawn(&["daemon", "start", "--json"]);
    let second = Running::start(&mut world.program(env!("CARGO_BIN_EXE_wstackd"), &[])).finish();
    signal(pid, Signal::CONT);

    second.fails(1, "already running");
    assert_eq!(client.finish().json()["pid"], pid);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_inherits_no_descriptor_of_the_daemon() {
    assert_eq!(World::new().bash("ls /proc/$$/fd; true").ok(), "0\n1\n2\n");
}

#[test]
fn a_turn_has_its_own_terminals_environment() {
    let mut world = World::new();
    Running::start(
        world
            .command(&["daemon", "start"])
            .env("A", "1")
            .env("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"),
    )
    .finish()
    .ok();
    world.write("bin/only-here", "#!/bin/sh\necho found\n");
    fs::set_permissions(
        world.path("bin/only-here"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    world.env.push((
        "PATH",
        format!("{}:/usr/bin:/bin", world.path("bin").display()),
    ));
    world.model.runs("echo A=$A; only-here").says("ok");

    world.run(&["--yolo"], "go").ok();
    assert_eq!(world.model.last_result(), "A=\nfound\n");

    let other = Model::start();
    other.says("From the other.");
    let continued = Running::start(
        world
            .turn(&["--continue"], "again")
            .env("ANTHROPIC_BASE_URL", &other.url),
    );
    assert_eq!(continued.finish().ok(), "From the other.\n");
}

#[test]
fn restart_lets_the_step_finish_and_resumes_the_turns() {
    let world = World::new();
    world
        .model
        .runs(&format!("{WAIT_FOR_GO}; echo whole"))
        .runs("echo after")
        .says("First.")
        .says("Second.");
    let (client, old) = (world.start(&["--yolo"], "first"), world.daemon_pid());
    world.pid_in("pid");
    let session = world.detach(&["--continue"], "second");
    let mut rpc = world.rpc();

    let restart = world.spawn(&["daemon", "restart"]);
    eventually("the daemon is stopping", || {
        rpc.try_call("session/create", json!({ "cwd": world.project, "env": {} }))
            .err()
    });
    world.let_command_finish();

    restart.finish().ok();
    assert_eq!(client.finish().ok(), "First.\n");
    assert_eq!(world.wstack(&["wait", &session]).ok(), "Second.\n");
    assert_ne!(world.daemon_pid(), old);
    let request = world.model.last_request();
    assert_eq!(request.results(), ["whole\n", "after\n"]);
    assert_eq!(request.headers["x-api-key"], "scripted-key-0123456789");
    assert_eq!(of_type(&world.events(&session), "turn.resumed").len(), 1);
}

#[test]
fn a_turn_that_is_paused_for_a_restart_can_still_be_cancelled_or_stopped() {
    for stops in [false, true] {
        let world = World::new();
        world.model.runs(WAIT_FOR_GO).runs("touch x");
        world.detach(&["--yolo"], "holds the restart up");
        world.pid_in("pid");
        let paused = world.detach(&[], "is paused at its request");
        let mut watcher = world.subscribe(&paused);
        watcher.events_until("permission.requested");
        let restart = world.spawn(&["daemon", "restart"]);
        watcher.events_until("turn.suspended");

        restart.signal(Signal::HUP);
        restart.signal(Signal::INT);
        restart.wait_for("leaving now would end the paused turns");
        world
            .wstack(&if stops {
                ["daemon", "stop"]
            } else {
                ["cancel", &paused]
            })
            .ok();
        if !stops {
            world.model.says("Only this one goes on.");
            world.let_command_finish();
        }

        restart.finish().ok();
        world
            .wstack(&["wait", &paused])
            .exits(if stops { 1 } else { 130 });
        world.model.wait_for_requests(if stops { 2 } else { 3 });
    }
}

#[test]
fn a_missing_approval_still_counts_after_a_restart() {
    let world = World::new();
    let gate = Gate::default();
    world
        .model
        .replies(
            Reply::call("bash", json!({ "command": "touch x" })).held_at("message_stop", &gate),
        )
        .says("ok");
    let (client, mut rpc) = (world.start(&[], "go"), world.rpc());
    world.model.wait_for_requests(1);

    let restart = world.spawn(&["daemon", "restart"]);
    eventually("the daemon is stopping", || {
        rpc.try_call("session/create", json!({ "cwd": world.project, "env": {} }))
            .err()
    });
    gate.open();

    restart.finish().ok();
    assert_has(
        client.finish().fails(3, "needed approval").stderr,
        "paused while the daemon restarts",
    );
}

#[test]
fn files_and_commands_get_the_clients_umask() {
    let world = World::new();
    let under = |umask: &str, arguments: &[&str]| {
        let mut shell = world.program("sh", &["-c", &format!("umask {umask}; exec \"$@\""), "sh"]);
        Running::start(shell.arg(&world.program).args(arguments))
            .finish()
            .ok();
    };
    under("0", &["daemon", "start"]);

    under(
        "077",
        &[
            "tool",
            "call",
            "write",
            "--input",
            r#"{"path":"new/written","content":""}"#,
        ],
    );
    under(
        "077",
        &[
            "tool",
            "call",
            "bash",
            "--input",
            r#"{"command":"touch touched"}"#,
        ],
    );

    let mode = |name| world.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["new", "new/written", "touched"].map(mode),
        [0o700, 0o600, 0o600]
    );
}

#[test]
fn after_an_upgrade_a_busy_daemon_serves_on_and_an_idle_one_is_replaced() {
    let mut world = World::new();
    let install = |world: &World| {
        let script = "mkdir -p ../bin && cp \"$1\" \"$2\" ../user && mv ../user/wstack ../user/wstackd ../bin";
        let binaries = [env!("CARGO_BIN_EXE_wstack"), env!("CARGO_BIN_EXE_wstackd")];
        Running::start(world.program("sh", &["-c", script, "sh"]).args(binaries))
            .finish()
            .ok();
    };
    install(&world);
    world.program = world.path("../bin/wstack");
    world.model.runs(WAIT_FOR_GO).says("ok");
    let (client, old) = (world.start(&["--yolo"], "go"), world.daemon_pid());
    world.pid_in("pid");

    install(&world);
    assert_has(
        world.wstack(&["sessions", "list"]).exits(0).stderr,
        "is busy and keeps serving",
    );
    assert_eq!(world.daemon_pid(), old);

    world.let_command_finish();
    client.finish().ok();
    eventually("the daemon is replaced", || {
        (world.daemon_pid() != old).then_some(())
    });
}

/// Stands in for a daemon of an earlier protocol, and returns the mode in which it was stopped.
fn serve_as_old_daemon(listener: UnixListener) -> Value {
    let (stream, _) = listener.accept().unwrap();
    for line in BufReader::new(&stream).lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let refusal = json!({ "code": -32008, "message": "no", "data": { "kind": "handshake", "message": "no" } });
        let status = json!({ "pid": 1, "socket": "", "version": "0.0.1", "uptimeMs": 0, "loadedSessions": 0, "activeSessions": 0 });
        let (key, value) = match text(&request["method"]) {
            "initialize" => ("error", refusal),
            "daemon/status" => ("result", status),
            _ => {
                drop(listener);
                writeln!(
                    &stream,
                    "{}",
                    json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} })
                )
                .unwrap();
                return request["params"]["mode"].clone();
            }
        };
        writeln!(
            &stream,
            "{}",
            json!({ "jsonrpc": "2.0", "id": request["id"], key: value })
        )
        .unwrap();
    }
    panic!("the client left without stopping the daemon");
}

#[test]
fn a_daemon_of_another_protocol_can_be_stopped_or_replaced() {
    let world = World::new();
    let socket = text(&world.daemon()["socket"]).to_owned();
    for (command, mode, says) in [
        (["daemon", "stop"], "interrupt", "has stopped"),
        (
            ["sessions", "list"],
            "ifIdle",
            "Replacing the idle daemon (0.0.1)",
        ),
    ] {
        world.wstack(&["daemon", "stop"]).ok();
        _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).unwrap();
        let lock = fs::File::create(world.home.join("run/wstackd.lock")).unwrap();
        lock.lock().unwrap();
        let old = std::thread::spawn(move || {
            let _held = lock;
            serve_as_old_daemon(listener)
        });

        assert_has(world.wstack(&command).exits(0).stderr, says);
        assert_eq!(old.join().unwrap(), mode);
    }
}

#[test]
fn a_subscriber_that_does_not_read_holds_up_nothing_and_misses_nothing() {
    let world = World::new();
    let (mut rpc, reply) = (world.rpc(), "word ".repeat(20_000));
    let session = world.create_session(&mut rpc);
    let mut sleeper = world.subscribe(text(&session));
    world
        .model
        .replies(Reply::text(&reply).and_call("bash", json!({ "command": "echo hi" })))
        .says("Done.");

    rpc.call(
        "turn/start",
        json!({ "sessionId": session, "prompt": "go" }),
    );
    assert_eq!(world.wstack(&["wait", text(&session)]).ok(), "Done.\n");

    let events = sleeper.events_until("turn.completed");
    assert_numbered(&events);
    assert!(
        of_type(&events, "text.delta").len() < 20_000,
        "the queue was not bounded"
    );
    assert_eq!(
        of_type(&events, "provider.response")[0]["content"][0]["text"],
        reply
    );
}

#[test]
#[cfg(target_os = "linux")]
fn two_hundred_sessions_come_and_go_without_a_trace() {
    let world = World::new();
    let (mut observer, pid) = (world.rpc(), world.daemon_pid());
    let mut use_sessions = |count: usize| {
        let mut rpc = world.rpc();
        for _ in 0..count {
            world.model.says("ok");
            let session = world.create_session(&mut rpc);
            rpc.call("session/subscribe", json!({ "sessionId": session }));
            rpc.call(
                "turn/start",
                json!({ "sessionId": session, "prompt": "go" }),
            );
            rpc.events_until("turn.completed");
        }
        drop(rpc);
        eventually("sessions leave memory", || {
            (observer.call("daemon/status", json!({}))["loadedSessions"] == 4).then_some(())
        });
    };
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    use_sessions(5);
    let baseline = descriptors();

    use_sessions(200);

    eventually("descriptors are closed", || {
        (descriptors() <= baseline + 2).then_some(())
    });
}

#[test]
fn the_socket_is_private_also_when_the_home_is_too_long_for_it() {
    let mut world = World::new();
    world.home.push("long".repeat(30));

    let socket = std::path::PathBuf::from(text(&world.daemon()["socket"]));

    assert_eq!(
        socket
            .parent()
            .unwrap()
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    world.bash("true").ok();
}

#[test]
fn a_socket_directory_that_others_can_enter_is_refused() {
    let world = World::new();
    fs::create_dir(world.home.join("run")).unwrap();
    fs::set_permissions(world.home.join("run"), fs::Permissions::from_mode(0o755)).unwrap();

    world.wstack(&["daemon", "start"]).fails(2, "chmod 700");
}

#[test]
fn a_full_log_is_rotated() {
    let world = World::new();
    world.write("../home/logs/wstackd.log", "old line\n".repeat(500_000));

    world.daemon();

    assert_lacks(world.wstack(&["daemon", "logs"]).ok(), "old line");
    assert!(world.home.join("logs/wstackd.log.1").exists());
}

#[test]
fn sigterm_stops_the_daemon_gracefully() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO);
    let (client, pid) = (world.start(&["--yolo"], "go"), world.daemon_pid());
    world.pid_in("pid");

    signal(pid, Signal::TERM);

    client.finish().fails(1, "the daemon was stopped");
    eventually("the daemon has gone", || (!is_alive(pid)).then_some(()));
    world.wstack(&["daemon", "status"]).exits(1);
}
