//! The daemon under systemd. No test here reaches the machine's own service manager.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use crate::support::*;

const DAEMON: &str = env!("CARGO_BIN_EXE_wstackd");

fn has(program: &str) -> bool {
    are_installed(&[program], &std::env::var("PATH").unwrap())
}

/// Holds the socket from one daemon to the next, as systemd does.
struct Manager {
    socket: UnixListener,
    notices: UnixDatagram,
}

impl Manager {
    fn bind(world: &World) -> Self {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(world.home.join("run"))
            .unwrap();
        let path = world.home.join("run/wstackd.sock");
        _ = fs::remove_file(&path);
        let notices = UnixDatagram::bind(world.home.join("notify")).unwrap();
        notices.set_read_timeout(Some(PATIENCE)).unwrap();
        Self {
            socket: UnixListener::bind(path).unwrap(),
            notices,
        }
    }

    /// Becomes the daemon at the next connection.
    fn arm(&self, world: &World) -> Running {
        let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec systemd-socket-activate -E WRONGSTACK_HOME \
            -E "NOTIFY_SOCKET=$WRONGSTACK_HOME/notify" "$0" 3<&0 </dev/null"#;
        let socket = OwnedFd::from(self.socket.try_clone().unwrap());
        Running::start(world.program("sh", &["-c", script, DAEMON]).stdin(socket))
    }

    #[track_caller]
    fn hears(&self, notice: &str) {
        let mut buffer = [0; 200];
        let length = self.notices.recv(&mut buffer).unwrap();
        assert_has(String::from_utf8_lossy(&buffer[..length]), notice);
    }

    fn was_connected_to(&self) -> bool {
        self.socket.set_nonblocking(true).unwrap();
        self.socket.accept().is_ok()
    }
}

#[test]
fn a_command_starts_the_service_and_status_and_stop_do_not() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    let manager = Manager::bind(&world);
    world.wstack(&["daemon", "status"]).exits(1);
    assert_has(
        world.wstack(&["daemon", "stop"]).exits(0).stderr,
        "No daemon",
    );
    assert!(!manager.was_connected_to());

    let service = manager.arm(&world);
    let seen = world.bash("env; ls -l /proc/self/fd/").ok();
    manager.hears("READY=1");
    ["LISTEN_", "NOTIFY_SOCKET", "socket:"]
        .iter()
        .for_each(|part| assert_lacks(&seen, part));

    world.wstack(&["daemon", "stop"]).ok();
    manager.hears("STOPPING=1");
    service.finish().exits(0);
    world.wstack(&["daemon", "status"]).exits(1);
    assert!(!manager.was_connected_to());

    let _service = manager.arm(&world);
    world.daemon();
    manager.hears("READY=1");
}

#[cfg(target_os = "linux")]
#[test]
fn the_service_has_a_whole_sandbox_and_keeps_its_socket_out_of_it() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    let manager = Manager::bind(&world);
    let _service = manager.arm(&world);
    world.model.runs("ls -l /proc/self/fd/").says("done");

    world.run(&["--auto"], "work").ok();

    assert_has(world.model.last_result(), "pipe:");
    assert_lacks(world.model.last_result(), "socket:");
}

#[test]
fn a_restart_hands_the_turn_to_the_next_service() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    let manager = Manager::bind(&world);
    let first = manager.arm(&world);
    world.model.runs(WAIT_FOR_GO).says("done");
    let session = world.detach(&["--yolo"], "go");
    world.pid_in("pid");

    let restart = world.spawn(&["daemon", "restart"]);
    restart.wait_for("Waiting for the step");
    world.let_command_finish();
    first.finish().exits(0);
    let _second = manager.arm(&world);
    restart.finish().ok();

    assert_has(world.wstack(&["wait", &session]).ok(), "done");
    ["READY=1", "STOPPING=1", "READY=1"]
        .iter()
        .for_each(|notice| manager.hears(notice));
}

#[test]
fn the_service_waits_behind_a_daemon_that_a_client_started() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    world.model.runs(WAIT_FOR_GO).says("done");
    let (session, first) = (world.detach(&["--yolo"], "go"), world.daemon_pid());
    let manager = Manager::bind(&world);
    let _service = manager.arm(&world);

    assert_eq!(
        world.wstack(&["daemon", "status", "--json"]).json()["pid"],
        first
    );
    manager.hears("READY=1\nSTATUS=Waiting");
    world.let_command_finish();
    assert_has(world.wstack(&["wait", &session]).ok(), "done");

    assert_ne!(
        world.wstack(&["daemon", "restart", "--json"]).json()["pid"],
        first
    );
    manager.hears("STATUS=Serving");
    world.wstack(&["daemon", "stop"]).ok();
    assert!(world.home.join("run/wstackd.sock").exists());
}

#[test]
fn a_killed_command_leaves_the_service_running_and_a_killed_service_leaves_no_command() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    let manager = Manager::bind(&world);
    let _service = manager.arm(&world);
    let daemon = world.daemon_pid();
    world.bash("kill -KILL $$").exits(1);
    assert_eq!(world.daemon_pid(), daemon);

    world.model.runs(WAIT_FOR_GO);
    world.detach(&["--yolo"], "go");
    let command = world.pid_in("pid");
    signal(daemon, Signal::KILL);
    eventually("both have ended", || {
        (!is_alive(command) && !is_alive(daemon)).then_some(())
    });
}

#[test]
fn another_homes_socket_is_refused() {
    if !has("systemd-socket-activate") {
        return;
    }
    let world = World::new();
    let other = world.path("other.sock");
    let arguments = [
        "-l",
        other.to_str().unwrap(),
        "-E",
        "WRONGSTACK_HOME",
        DAEMON,
    ];
    let service = Running::start(&mut world.program("systemd-socket-activate", &arguments));
    service.wait_for("Listening on");
    let _client = std::os::unix::net::UnixStream::connect(other).unwrap();
    service
        .finish()
        .fails(2, "the socket that was passed is not");
}

/// A world whose `systemctl` only records its arguments, and then runs `rest`. Also returns the
/// folder for units.
fn with_systemctl(rest: &str) -> (World, PathBuf) {
    let mut world = World::new();
    world.write(
        "bin/systemctl",
        format!("#!/bin/sh\necho \"$*\" >> calls\n{rest}\n"),
    );
    fs::set_permissions(
        world.path("bin/systemctl"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let path = format!(
        "{}:{}",
        world.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    world.env.extend([
        ("PATH", path),
        (
            "XDG_CONFIG_HOME",
            world.path("config").display().to_string(),
        ),
    ]);
    let units = world.path("config/systemd/user");
    (world, units)
}

#[track_caller]
fn verify(world: &World, units: &[&str]) {
    let mut command = world.program("systemd-analyze", &["--user", "--man=no", "verify"]);
    let ran = Running::start(command.args(units).env("XDG_RUNTIME_DIR", &world.project))
        .finish()
        .exits(0);
    assert_lacks(ran.stderr, "wstack");
}

#[test]
fn install_sets_up_units_for_this_home_and_undo_takes_them_back() {
    let (mut world, units) = with_systemctl("");
    world.home = world.home.join("100% \"mine\"");
    world.daemon();
    let change = world.wstack(&["daemon", "install", "--json"]).json();
    let (name, files) = (
        text(&change["name"]),
        [0, 1].map(|index| text(&change["files"][index])),
    );

    assert_has(
        world.read("calls"),
        &format!("--user daemon-reload\n--user enable --now {name}.socket {name}.service"),
    );
    let service = fs::read_to_string(units.join(format!("{name}.service"))).unwrap();
    assert_has(
        &service,
        &format!(
            "ExecStart=\"{}\"",
            Path::new(DAEMON).canonicalize().unwrap().display()
        ),
    );
    assert_has(&service, "/100%% \\\"mine\\\"\"\n");
    assert_has(&service, "\nOOMPolicy=continue\n");
    world.wstack(&["daemon", "status"]).exits(1);
    if has("systemd-analyze") {
        verify(&world, &files);
    }
    assert_has(
        world.wstack(&["daemon", "install"]).exits(0).stderr,
        "loginctl enable-linger",
    );

    assert_has(
        world
            .wstack(&["daemon", "install", "--undo"])
            .exits(0)
            .stderr,
        "Removed",
    );
    assert_has(
        world.read("calls"),
        &format!("--user disable --now {name}.socket {name}.service"),
    );
    assert_eq!(fs::read_dir(units).unwrap().count(), 0);
    assert_has(
        world.wstack(&["daemon", "uninstall"]).exits(0).stderr,
        "No service is installed",
    );
}

#[test]
fn neither_install_nor_uninstall_interrupts_a_turn() {
    let (world, _) = with_systemctl("");
    world.model.runs(WAIT_FOR_GO).says("done");
    let session = world.detach(&["--yolo"], "go");
    assert_has(
        world.wstack(&["daemon", "install"]).exits(0).stderr,
        "is busy",
    );
    world
        .wstack(&["daemon", "uninstall"])
        .fails(1, "would end its turns");
    world.let_command_finish();
    assert_has(world.wstack(&["wait", &session]).ok(), "done");
}

#[test]
fn a_failed_install_says_why_and_leaves_nothing() {
    let (mut world, units) = with_systemctl("echo 'no bus here' >&2; exit 1");
    world
        .wstack(&["daemon", "install"])
        .fails(1, "no service manager");
    world
        .env
        .push(("PATH", world.path("empty").display().to_string()));
    world
        .wstack(&["daemon", "install"])
        .fails(1, "no service manager");
    assert!(!units.exists());

    let (world, units) = with_systemctl("[ \"$2\" != enable ] || { echo masked >&2; exit 1; }");
    world.wstack(&["daemon", "install"]).fails(1, "masked");
    assert_eq!(fs::read_dir(units).unwrap().count(), 0);
}

#[test]
fn the_shipped_units_are_valid() {
    if !has("systemd-analyze") {
        return;
    }
    let world = World::new();
    let programs = world.home.with_file_name("user/.cargo/bin");
    fs::create_dir_all(&programs).unwrap();
    std::os::unix::fs::symlink(DAEMON, programs.join("wstackd")).unwrap();
    let units = ["service", "socket"]
        .map(|kind| format!("{}/systemd/wstack.{kind}", env!("CARGO_MANIFEST_DIR")));
    verify(&world, &[&units[0], &units[1]]);
}
