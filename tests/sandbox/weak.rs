//! Systems that refuse a part of the sandbox, played by a daemon under a seccomp filter.

use std::net::TcpListener;

use super::results_past_guards;
use crate::support::*;

/// Starts the daemon so that each of these system calls does nothing, and gives its error number.
/// The number 0 claims success.
fn world_without(answers: &[(libc::c_long, i32)]) -> World {
    const UNDER_FILTER: &str = "
import ctypes, json, os, struct, sys
program, steps = sys.argv[1], [(0x20, 0, 0, 0)]
for call, answer in json.loads(sys.argv[2]):
    steps += [(0x15, 0, 1, call), (6, 0, 0, 0x50000 | answer)]
steps.append((6, 0, 0, 0x7fff0000))
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
filter = struct.pack('HP', len(steps), ctypes.addressof(code))
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, filter, 0, 0) == 0
os.execv(program, [program, 'daemon', 'start'])";
    let world = World::new();
    let program = world.program.to_str().unwrap();
    let arguments = ["-c", UNDER_FILTER, program, &json!(answers).to_string()];
    Running::start(&mut world.program("python3", &arguments))
        .finish()
        .ok();
    world
}

/// Checks that `--auto` makes an edit, asks about a command, and gives this reason.
#[track_caller]
fn assert_auto_asks(world: &World, reason: &str) {
    let edit = json!({ "path": "edited", "content": "x" });
    world
        .model
        .calls("write", edit)
        .runs("touch ran")
        .says("done");
    let ran = world.run(&["--auto"], "work").exits(3);
    assert_has(
        &ran.stderr,
        "`--auto` accepts edits and asks about commands",
    );
    assert_has(&ran.stderr, reason);
    assert!(world.has("edited") && !world.has("ran"));
}

#[test]
fn a_kernel_without_landlock_is_refused() {
    let world = world_without(&[(libc::SYS_landlock_create_ruleset, libc::ENOSYS)]);
    let reason = "cannot be enforced here: the kernel has no Landlock";
    world.run(&["--sandbox"], "work").fails(2, reason);
    assert!(world.model.requests().is_empty());
    assert_auto_asks(&world, reason);

    world.configure("{ sandbox: true }");
    world.bash("touch a").fails(2, "cannot be enforced");
    assert!(!world.has("a"));
}

#[test]
fn a_sandbox_that_only_claims_to_hold_fails_its_probe() {
    let world = world_without(&[
        (libc::SYS_unshare, libc::EPERM),
        (libc::SYS_landlock_restrict_self, 0),
    ]);
    let reason = "did not pass its probe: it could write a read-only file";
    world.run(&["--sandbox"], "work").fails(2, reason);
    assert!(world.model.requests().is_empty());
    assert_auto_asks(&world, reason);
}

#[test]
fn without_namespaces_landlock_stands_in_for_sandbox_but_not_for_auto() {
    let world = world_without(&[(libc::SYS_unshare, libc::EPERM)]);
    assert_auto_asks(&world, "this system gives wstack no namespaces");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let scripts = [
        "echo 1 > $TMPDIR/a && mv $TMPDIR/a a",
        "echo x > ~/new",
        &format!("echo x > /dev/tcp/127.0.0.1/{port}"),
    ];
    let told = results_past_guards(&world, &["--sandbox", "--yolo"], &scripts);
    assert_eq!(world.read("a"), "1\n");
    assert!(!world.has("../user/new"));
    for told in &told[1..] {
        assert_has(told, "the sandbox lets commands write only");
    }
}
