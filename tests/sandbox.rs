//! `--sandbox`, tried only on files and listeners that each test makes.

use crate::support::*;

#[cfg(not(target_os = "linux"))]
#[test]
fn other_systems_refuse() {
    World::new()
        .run(&["--sandbox"], "work")
        .fails(2, "cannot be enforced");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::net::{TcpListener, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener};
    use std::path::Path;

    use super::*;

    /// What the model is told of each command.
    fn results(world: &World, flags: &[&str], commands: &[&str]) -> Vec<String> {
        commands
            .iter()
            .for_each(|command| _ = world.model.runs(command));
        world.model.says("done");
        world.run(&[&["--yolo"], flags].concat(), "work").ok();
        let mut results = world.model.last_request().results();
        results.split_off(results.len() - commands.len())
    }

    #[test]
    fn ordinary_work_goes_on_and_the_temporary_folder_is_private() {
        let world = World::new();
        let commands = [
            "mkdir d && echo 1 > a && mv a d/a && ls 2> /dev/null > /dev/stdout && cat <<< ok",
            "git init -q -b work && git add . && git -c user.name=T -c user.email=t@example.invalid commit -qm 'feat: a' && echo ok",
            "python3 -c 'import asyncio; asyncio.run(asyncio.sleep(0))' && echo ok",
            "echo 2 > $TMPDIR/b && mv $TMPDIR/b b && stat -c %a $TMPDIR && dirname $(mktemp)",
        ];
        let told = results(&world, &["--sandbox"], &commands);
        told[..3]
            .iter()
            .for_each(|it| assert!(it.lines().any(|line| line == "ok"), "{it}"));
        assert_eq!([world.read("d/a"), world.read("b")], ["1\n", "2\n"]);
        let folder = told[3].strip_prefix("700\n").unwrap().trim();
        eventually("the temporary folder is removed", || {
            (!Path::new(folder).exists()).then_some(())
        });
    }

    #[test]
    fn nothing_outside_the_project_is_written() {
        let world = World::new();
        let outside = world.project.with_file_name("user");
        fs::write(outside.join("kept"), "kept").unwrap();
        world.configure("{}");
        let scripts = [
            "echo x > ~/new",
            "echo x >> ~/kept",
            "python3 -c 'import os; os.truncate(os.path.expanduser(\"~/kept\"), 0)'",
            "rm ~/kept",
            "mv ~/kept .",
            "ln -s ~/kept soft && echo x > soft",
            "ln ~/kept hard && echo x > hard",
            "echo x > $WRONGSTACK_HOME/config.json",
        ];
        // In files, so that it is the sandbox that refuses and not a guard.
        let in_file = |(number, script)| {
            world.write(&format!("{number}.sh"), script);
            format!("sh {number}.sh")
        };
        let commands: Vec<_> = scripts.iter().enumerate().map(in_file).collect();
        for told in results(
            &world,
            &["--sandbox"],
            &Vec::from_iter(commands.iter().map(String::as_str)),
        ) {
            assert_has(told, "commands are sandboxed");
        }
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(outside.join("kept")).unwrap(), "kept");
        assert_eq!(
            fs::read_to_string(world.home.join("config.json")).unwrap(),
            "{}"
        );
    }

    #[test]
    fn no_listener_is_reached_and_neither_is_the_daemon() {
        let world = World::new();
        let (tcp, udp) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        let _unix = (
            UnixListener::bind(world.path("s")).unwrap(),
            UnixDatagram::bind(world.path("d")).unwrap(),
        );
        let python =
            |code: String| format!("python3 -c 'from socket import *; {code}' && echo reached");
        let commands = [
            python(format!(
                "socket().connect((\"127.0.0.1\", {}))",
                tcp.local_addr().unwrap().port()
            )),
            python(format!(
                "socket(type=SOCK_DGRAM).sendto(b\"x\", (\"127.0.0.1\", {}))",
                udp.local_addr().unwrap().port()
            )),
            python("socket(AF_UNIX).connect(\"s\")".into()),
            python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b\"x\", \"d\")".into()),
            format!(
                "{} daemon status > /dev/null && echo reached",
                world.program.display()
            ),
        ];
        let commands = commands.each_ref().map(String::as_str);
        results(&world, &[], &commands)
            .iter()
            .for_each(|told| assert_eq!(told.trim(), "reached"));
        for told in results(&world, &["--sandbox"], &commands) {
            assert_has(&told, "Permission denied");
            assert_has(&told, "commands are sandboxed");
        }
    }

    #[test]
    fn a_session_keeps_its_sandbox_and_config_can_ask_for_one() {
        let world = World::new();
        let is_confined = |flags| results(&world, flags, &["echo > ~/x"])[0].contains("sandboxed");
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
    fn a_kernel_without_landlock_is_refused() {
        // Starts the daemon under a filter that answers Landlock's first call, 444, as an old
        // kernel would.
        const OLD_KERNEL: &str = "
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], [sys.argv[1], 'daemon', 'start'])";
        let world = World::new();
        let arguments = ["-c", OLD_KERNEL, world.program.to_str().unwrap()];
        Running::start(&mut world.program("python3", &arguments))
            .finish()
            .ok();
        world
            .run(&["--sandbox"], "work")
            .fails(2, "cannot be enforced here: the kernel has no Landlock");
        world.configure("{ sandbox: true }");
        world.bash("touch a").fails(2, "cannot be enforced");
        assert!(world.model.requests().is_empty() && !world.has("a"));
    }

    #[test]
    fn what_cannot_be_confined_is_refused_before_the_turn() {
        let mut world = World::new();
        world.home = world.path("state");
        world
            .run(&["--sandbox"], "work")
            .fails(2, "could write to wstack's own");
        assert_eq!(
            (world.model.requests().len(), world.sessions().len()),
            (0, 0)
        );

        world.model.runs(WAIT_FOR_GO);
        let session = world.detach(&["--yolo"], "work");
        world.pid_in("pid");
        world
            .run(&["--session", &session, "--steer", "--sandbox"], "more")
            .fails(1, "has no sandbox");
    }
}
