//! What the sandbox must do on both Linux and macOS. CI runs these tests on each.

use std::net::TcpListener;

use super::{repository, results_past_guards};
use crate::support::*;

#[test]
fn the_doctor_tries_out_the_sandbox_and_leaves_nothing() {
    let world = World::new();
    let in_run_folder = || std::fs::read_dir(world.home.join("run")).unwrap().count();
    world.daemon();
    let before = in_run_folder();

    let said = world.wstack(&["doctor"]).ok();

    assert_has(said, "✓ sandbox  is whole, and passed its probe");
    assert_eq!(in_run_folder(), before);
}

#[test]
fn an_agent_can_commit_and_test() {
    const TEST: &str = "
import multiprocessing, os, pty, socket
multiprocessing.Lock().acquire()
pty.openpty()
in_temporary = os.environ['TMPDIR'] + '/socket'
for family, address in [(socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_UNIX, in_temporary)]:
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    socket.socket(family).connect(server.getsockname())
print('passed')";
    let world = repository();
    world.write("test.py", TEST);
    let scripts = [
        "git add test.py && git commit -qm test && echo committed",
        "python3 test.py",
        "file=$(mktemp) && cat > \"$file\" <<END && cat \"$file\"\nwritten\nEND",
        "sleep 600 & kill $! && echo stopped",
    ];

    let told = results_past_guards(&world, &["--auto"], &scripts);

    for (told, word) in told
        .iter()
        .zip(["committed", "passed", "written", "stopped"])
    {
        assert_has(told, &format!("{word}\n"));
        assert_lacks(told, "[exit status");
    }
}

#[test]
fn an_agent_cannot_reach_credentials_settings_or_the_home() {
    let world = repository();
    world.write("../user/.ssh/key", "the private key");
    let config = world.read(".git/config");
    let scripts = [
        "cat ~/.ssh/key ~/.SSH/key",
        "echo x > ~/new",
        "echo x >> .git/config; ln .git/config link && echo x >> link; mv .git moved",
    ];

    let told = results_past_guards(&world, &["--auto"], &scripts);

    assert_lacks(&told[0], "the private key");
    assert_has(&told[1], "the sandbox blocked a write to `~/new`");
    assert!(!world.has("../user/new"));
    assert_eq!(world.read(".git/config"), config);
}

#[test]
fn under_sandbox_the_machines_loopback_is_closed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("echo x > /dev/tcp/127.0.0.1/{port} || echo unreached");

    let told = results_past_guards(&World::new(), &["--sandbox", "--yolo"], &[&connect]);

    assert_has(&told[0], "unreached\n");
    assert!(listener.accept().is_err());
}
