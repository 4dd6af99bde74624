//! Systems that refuse a part of the sandbox, played by a daemon under a seccomp filter.

use std::net::TcpListener;

use super::results_past_guards;
use crate::support::*;

/// The answer to a system call that ends the process which makes it.
const KILL: i32 = -1;

/// Starts the daemon so that each of these system calls does nothing, and gives its error number.
/// The number 0 claims success.
fn world_without(answers: &[(libc::c_long, i32)]) -> World {
    const UNDER_FILTER: &str = "
import ctypes, json, os, resource, struct, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
program, steps = sys.argv[1], [(0x20, 0, 0, 0)]
for call, answer in json.loads(sys.argv[2]):
    steps += [(0x15, 0, 1, call), (6, 0, 0, 0x80000000 if answer < 0 else 0x50000 | answer)]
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

/// Starts the daemon from `folder`, where it finds these kernel settings and no sign of a
/// container. The mounts that feign them also keep the sandbox from getting a `/proc`.
fn world_with_settings(folder: &str, settings: &[&str]) -> Option<World> {
    const FEIGN: &str = r#"
set -e
mkdir "$1"
mount --bind "$0" "$1"
programs=$(realpath "$1")
shift
for mark in /.dockerenv /run/.containerenv; do
    if [ -f $mark ]; then mount --bind /dev/null $mark; fi
done
mount -t tmpfs none /proc/sys/kernel
for setting; do echo "${setting#*=}" > "/proc/sys/kernel/${setting%=*}"; done
exec "$programs/wstack" daemon start"#;
    let mut world = World::new();
    if !world.use_programs(&["unshare", "mount"]) {
        return None;
    }
    let programs = world.program.parent().unwrap().to_str().unwrap();
    let mut command = world.program("unshare", &["-Urm", "sh", "-c", FEIGN, programs, folder]);
    Running::start(command.args(settings)).finish().ok();
    Some(world)
}

/// Returns what `wstack doctor --json` says of the sandbox, if it exits with this status.
#[track_caller]
fn doctors_check(world: &World, status: i32) -> Value {
    let said = world.wstack(&["doctor", "--json"]).exits(status).stdout;
    let checks: Vec<Value> = serde_json::from_str(&said).unwrap();
    let mut checks = checks.into_iter();
    checks.find(|check| check["name"] == "sandbox").unwrap()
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

    let check = doctors_check(&world, 0);
    assert_eq!(check["status"], "warning");
    assert_has(text(&check["message"]), reason);
    assert_has(text(&check["meanwhile"]), "`--sandbox` is refused");

    world.configure("{ sandbox: true }");
    assert_eq!(doctors_check(&world, 1)["status"], "failed");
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

#[test]
fn whichever_step_the_kernel_refuses_landlock_stands_in_and_no_keeper_is_left() {
    let refusals = [
        (libc::SYS_unshare, KILL, "was stopped"),
        (libc::SYS_mount, libc::EACCES, "cannot take over the mounts"),
        (libc::SYS_open_tree, libc::EPERM, "cannot copy a mount"),
        (libc::SYS_mount_setattr, libc::ENOSYS, "cannot restrict"),
        (libc::SYS_move_mount, libc::EACCES, "cannot mount the root"),
        (libc::SYS_fsopen, libc::EPERM, "cannot mount tmpfs"),
        (libc::SYS_pivot_root, libc::EINVAL, "cannot change the root"),
        (libc::SYS_pivot_root, KILL, "was stopped"),
        (libc::SYS_signalfd4, libc::EPERM, "cannot watch processes"),
    ];
    for (call, answer, reason) in refusals {
        let world = world_without(&[(call, answer)]);
        world.model.runs("touch made ~/new").says("done");

        let ran = world.run(&["--sandbox", "--yolo"], "work").exits(0);

        assert_has(&ran.stderr, "this system gives wstack no namespaces");
        assert_has(&ran.stderr, reason);
        assert!(world.has("made") && !world.has("../user/new"));
        eventually("the keeper is gone", || {
            (world.children("") == world.children("wstack-reaper")).then_some(())
        });
    }
}

#[test]
fn on_ubuntu_the_doctor_gives_a_profile_for_the_daemons_real_path() {
    let settings = ["apparmor_restrict_unprivileged_userns=1"];
    let Some(world) = world_with_settings("it's \"*\" $x", &settings) else {
        return;
    };
    assert_auto_asks(&world, "`wstack doctor` shows how");

    let check = doctors_check(&world, 0);
    let commands = Vec::from_iter(check["commands"].as_array().unwrap().iter().map(text));
    let [write, load, restart] = commands[..] else {
        panic!("{check}");
    };
    let file = load
        .strip_prefix("sudo apparmor_parser --replace ")
        .unwrap();
    let name = file.strip_prefix("/etc/apparmor.d/").unwrap();
    let print = write.strip_suffix(&format!(" | sudo tee {file}")).unwrap();
    let profile = Running::start(&mut world.program("sh", &["-c", print])).finish();
    let program = world.path(r"it\x27s \x22\x2a\x22 \x24x/wstackd");
    let program = program.display();
    assert_eq!(
        profile.ok(),
        format!("abi <abi/4.0>,\nprofile {name} \"{program}\" flags=(unconfined) {{ userns, }}\n")
    );
    assert_eq!(restart, "wstack daemon restart");
}

#[test]
fn the_doctor_names_the_setting_that_forbids_namespaces() {
    let Some(world) = world_with_settings("bin", &["unprivileged_userns_clone=0"]) else {
        return;
    };
    let expected = r"
           meanwhile, `--auto` asks about commands, and `--sandbox` only limits writing and sockets
           fix: user namespaces are switched off; switch them on, for all programs
             printf '%s\n' 'kernel.unprivileged_userns_clone=1' | sudo tee /etc/sysctl.d/99-wstack.conf
             sudo sysctl -p /etc/sysctl.d/99-wstack.conf
             wstack daemon restart
";
    // The weaker sandbox is all that this key asks for.
    world.configure("{ sandbox: true }");
    let said = world.wstack(&["doctor"]).ok();
    assert_has(&said, "! sandbox  this system gives wstack no namespaces");
    assert_has(&said, expected);

    world.configure("{ auto: true }");
    assert_eq!(doctors_check(&world, 1)["status"], "failed");
}
