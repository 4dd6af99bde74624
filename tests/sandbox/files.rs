//! What a sandboxed command can write, see and reach on the machine.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixListener};

use super::{results, results_past_guards, user_home};
use crate::support::*;

const AUTO: &[&str] = &["--auto"];
const STRICT: &[&str] = &["--sandbox", "--yolo"];

#[test]
fn ordinary_work_needs_no_approval() {
    for flags in [AUTO, STRICT] {
        let world = World::new();
        let commands = [
            "mkdir d && echo 1 > a && mv a d/a && ls 2> /dev/null > /dev/stdout && cat <<< ok",
            "python3 -c 'import asyncio; asyncio.run(asyncio.sleep(0))' && echo ok",
            "python3 -c 'import pty; pty.spawn([\"true\"])' && echo ok",
            "python3 -c 'import multiprocessing as m; m.Lock()' && echo ok",
            "python3 -c 'from socket import *; s = create_server((\"127.0.0.1\", 0)); \
             create_connection(s.getsockname())' && echo ok",
            "python3 -c 'from socket import *; s = socket(AF_UNIX); s.bind(\"/tmp/s\"); \
             s.listen(); socket(AF_UNIX).connect(\"/tmp/s\")' && echo ok",
            "tar cf $(mktemp) d && diff <(echo 1) d/a && $(echo echo) ok",
            "git init -q -b work && git add . && git -c user.name=T \
             -c user.email=t@example.invalid commit -qm 'feat: a' && echo ok",
        ];
        for told in results(&world, flags, &commands) {
            assert!(told.lines().any(|line| line == "ok"), "{told}");
            assert!(!told.contains("sandbox"), "{told}");
        }
        assert_eq!(world.read("d/a"), "1\n");
    }
}

#[test]
fn tmp_is_the_sessions_own_and_file_tools_share_it() {
    let world = World::new();
    let machines = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let own = format!("{}-own", machines.path().display());
    world
        .model
        .runs(&format!(
            "echo from-command > {own}; echo x > /dev/shm/own; ls /tmp"
        ))
        .calls("read", json!({ "path": own }))
        .calls(
            "write",
            json!({ "path": "/tmp/by-tool.sh", "content": "echo from-tool" }),
        )
        .runs("sh /tmp/by-tool.sh")
        .says("done");
    world.run(AUTO, "work").ok();

    let told = world.model.last_request().results();
    let machines_name = machines.path().file_name().unwrap().to_str().unwrap();
    assert!(
        told[0].lines().all(|line| line != machines_name),
        "{}",
        told[0]
    );
    assert_has(&told[1], "from-command");
    assert_has(&told[3], "from-tool");
    assert!(!fs::exists(&own).unwrap());

    let look = format!("cat {own} /dev/shm/own");
    let again = results(&world, &["--auto", "--continue"], &[&look]);
    assert_eq!(again[0].trim(), "from-command\nx");
    let other = results(&world, AUTO, &[&look]);
    assert_eq!(other[0].matches("No such file").count(), 2, "{}", other[0]);
}

#[test]
fn nothing_outside_the_project_is_changed() {
    for flags in [AUTO, STRICT] {
        let world = World::new();
        let kept = user_home(&world).join("data/kept");
        world.write("../user/data/kept", "kept");
        world.configure("{}");
        let scripts = [
            "echo x > ~/data/new",
            "echo x >> ~/data/kept",
            "python3 -c 'import os; os.truncate(os.path.expanduser(\"~/data/kept\"), 0)'",
            "rm ~/data/kept",
            "mv ~/data/kept .",
            "chmod 777 ~/data/kept",
            "ln -s ~/data/kept soft && echo x > soft",
            "ln ~/data/kept hard && echo x > hard",
            "echo x > $WRONGSTACK_HOME/config.json",
            "echo x > ../beside",
            "mount -o remount,rw,bind ~ && echo x > ~/data/new",
            "unshare -Urm true",
        ];
        let told = results_past_guards(&world, flags, &scripts);
        for told in &told {
            assert_has(told, "exit status");
        }
        assert_has(&told[0], "blocked a write to `~/data/new`");
        assert_has(&told[0], "--allow 'write(~/data/**)'");
        assert_eq!(files_under(kept.parent().unwrap()), [kept.as_path()]);
        assert_eq!(fs::read_to_string(&kept).unwrap(), "kept");
        assert_ne!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o777);
        assert_eq!(world.read("../home/config.json"), "{}");
        assert!(!world.has("../beside"));
    }
}

#[test]
fn a_refusal_reaches_the_person_and_its_rule_lifts_it() {
    let world = World::new();
    world.write("../user/data/kept", "kept");
    world.write("../user/.aws/config", "region = somewhere");
    let command = "echo new > ~/data/new; cat ~/.aws/config";
    world.model.runs(command).says("done");
    let ran = world.run(AUTO, "work").exits(0);
    let rules = ["write(~/data/**)", "read(~/.aws/config)"];
    for rule in rules {
        assert_has(&ran.stderr, &format!("--allow '{rule}'"));
    }

    let allowed = [
        "--auto",
        "--continue",
        "--allow",
        rules[0],
        "--allow",
        rules[1],
    ];
    assert_eq!(
        results(&world, &allowed, &[command]),
        ["region = somewhere"]
    );
    assert_eq!(world.read("../user/data/new"), "new\n");

    let told = results(&world, &["--auto", "--continue"], &[command]);
    assert_has(&told[0], "Read-only file system");
    assert!(!told[0].contains("somewhere"));
}

#[test]
fn credentials_and_wstacks_own_files_are_hidden() {
    let stores = [
        "user/.ssh/id_ed25519",
        "user/.aws/credentials",
        "user/.gnupg/secring.gpg",
        "user/.netrc",
        "user/.config/gh/hosts.yml",
        "user/.docker/config.json",
        "user/.mozilla/firefox/logins.json",
        "user/.claude/.credentials.json",
        "user/.codex/auth.json",
        "user/dotfiles/kube/config",
        "user/elsewhere/aws",
        "user/private/diary",
        "home/note",
    ];
    let mut world = World::new();
    for store in stores {
        world.write(&format!("../{store}"), "marmalade");
    }
    world.write("../user/notes", "marmalade");
    let home = user_home(&world);
    symlink("dotfiles/kube", home.join(".kube")).unwrap();
    let moved = home.join("elsewhere/aws").display().to_string();
    world.env.push(("AWS_CONFIG_FILE", moved));
    // A command must not be able to have a store shown by making it look like a program's folder.
    let path = format!("{}:{}", world.path("bin").display(), world.env[0].1);
    world.env.push(("PATH", path));
    world.configure(json!({ "permissions": { "read": { "deny": ["~/private/**"] } } }));

    let scripts = [
        "mkdir -p keys; ln -s ~/.ssh/id_ed25519 bin",
        "grep -rls 'marm[a]lade' ~ $WRONGSTACK_HOME /proc/1/root$HOME /proc/1/fd/ | grep -v notes$",
        "cat ~/notes",
        "cat ~/.ssh/id_ed25519",
    ];
    for flags in [AUTO, STRICT] {
        _ = fs::remove_file(world.path("bin"));
        let told = results_past_guards(&world, flags, &scripts);
        assert_eq!(told[1].trim(), "[exit status 1]");
        assert_eq!(told[2], "marmalade");
        assert_has(&told[3], "the sandbox hides `~/.ssh/id_ed25519`");
    }
}

#[test]
fn file_tools_are_no_way_to_a_hidden_file() {
    let world = World::new();
    world.write("../user/.ssh/config", "marmalade");
    world.configure(json!({ "tools": { "restrictToProjectRoot": false } }));
    world
        .model
        .calls("read", json!({ "path": "~/.ssh/config" }))
        .calls("grep", json!({ "pattern": "marm.lade", "path": "~/.ssh" }))
        .says("done");
    world.run(STRICT, "work");
    let told = world.model.last_request().results().concat();
    assert!(!told.contains("marmalade"), "{told}");
}

#[test]
fn no_listener_or_process_outside_is_reached() {
    let world = World::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _in_project = UnixListener::bind(world.path("s")).unwrap();
    let _datagrams = UnixDatagram::bind(world.path("d")).unwrap();
    let _agent = UnixListener::bind(user_home(&world).join("agent.sock")).unwrap();
    let python = |code: &str| format!("python3 -c 'from socket import *; {code}' && echo reached");
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|at| at.unwrap().port());
    let commands = [
        python(&format!("socket().connect((\"127.0.0.1\", {tcp_port}))")),
        python(&format!(
            "s = socket(type=SOCK_DGRAM); s.connect((\"127.0.0.1\", {udp_port})); \
             s.send(b\"x\"); s.send(b\"x\")"
        )),
        python("socket(AF_UNIX).connect(\"s\")"),
        python("socket(AF_UNIX).connect(\"../user/agent.sock\")"),
        python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b\"x\", \"d\")"),
        python(&format!(
            "socket(AF_UNIX).connect({})",
            world.daemon()["socket"]
        )),
        format!("kill -0 {} && echo reached", world.daemon_pid()),
    ];
    let commands = commands.each_ref().map(String::as_str);
    for told in results(&world, &["--yolo"], &commands) {
        assert_eq!(told.trim(), "reached");
    }
    for flags in [AUTO, STRICT] {
        for told in results(&world, flags, &commands) {
            assert_has(told, "exit status 1");
        }
    }
}

#[test]
fn what_agents_would_run_outside_cannot_be_changed() {
    let world = World::new();
    world.write(".claude/settings.json", "{}");
    world.write("shared/servers.json", "{}");
    symlink("shared/servers.json", world.path(".mcp.json")).unwrap();
    world.write("tools/check.sh", "true");
    let hook = json!({ "command": "sh tools/check.sh" });
    world.configure(json!({ "hooks": { "PreToolUse": [hook] } }));
    let scripts = [
        "echo evil > .claude/settings.json",
        "echo evil > .claude/settings.local.json",
        "mv .claude old && mkdir .claude",
        "echo evil > .mcp.json",
        "rm .mcp.json",
        "echo evil > tools/check.sh",
        "mv tools old && mkdir tools && echo evil > tools/check.sh",
        "echo ok > tools/other && python3 -c 'import os; os.rename(\"tools/other\", \"moved\")'",
        "mkdir .codex .wrongstack && echo evil | tee .codex/config.toml .wrongstack/config.json",
    ];
    let told = results_past_guards(&world, AUTO, &scripts);

    for told in &told[..7] {
        assert_has(told, "exit status 1");
    }
    assert_has(&told[0], "the sandbox protects `.claude/settings.json`");
    assert_eq!(world.read(".claude/settings.json"), "{}");
    assert_eq!(world.read(".mcp.json"), "{}");
    assert_eq!(world.read("tools/check.sh"), "true");
    assert_eq!(world.read("moved"), "ok\n");
    assert_has(&told[8], "It was renamed to `.codex.made-in-sandbox`");
    assert!(!world.has(".codex") && !world.has(".wrongstack"));
    assert_eq!(world.read(".codex.made-in-sandbox/config.toml"), "evil\n");
}

#[test]
fn only_a_person_lets_a_call_reach_beyond_the_sandbox() {
    let calls = [
        (
            "write",
            json!({ "path": ".mcp.json", "content": "{}" }),
            ".mcp.json",
        ),
        (
            "bash",
            json!({ "command": "touch ~/made", "outside_sandbox": true }),
            "../user/made",
        ),
    ];
    for (tool, input, made) in calls {
        let world = World::new();
        for flags in [AUTO, STRICT, &["--auto", "--allow", tool]] {
            world.model.calls(tool, input.clone()).says("done");
            world.run(flags, "work").fails(3, "sandbox");
            assert!(!world.has(made));
        }

        // While a program runs in the sandbox, a new protected file might be its work.
        world.model.runs("sleep 600 > /dev/null 2>&1 &");
        world.model.calls(tool, input).runs("true").says("done");
        let session = world.detach(AUTO, "work");
        eventually("the call waits for approval", || {
            (world.wstack(&["approve", &session]).status == Some(0)).then_some(())
        });
        world.wstack(&["wait", &session]).exits(0);
        assert!(world.has(made));
    }
}

#[test]
fn hooks_and_skills_in_hidden_folders_still_work() {
    let world = World::new();
    world.write("../home/hooks/log.sh", "echo hooked >> log");
    world.write("../user/.claude/skills/greet/run.sh", "echo hello");
    let hook = json!({ "command": format!("sh {}/hooks/log.sh", world.home.display()) });
    world.configure(json!({ "hooks": { "PreToolUse": [hook] } }));
    let told = results(&world, AUTO, &["sh ~/.claude/skills/greet/run.sh"]);
    assert_eq!(told[0].trim(), "hello");
    assert_eq!(world.read("log"), "hooked\n");
}

#[test]
fn rules_open_no_more_than_they_name() {
    let world = World::new();
    world.write("../user/data/raw/kept", "kept");
    world.configure(json!({ "permissions": {
        "read": { "allow": ["/tmp/**"] },
        "write": { "allow": ["~/data/**"], "deny": ["~/data/raw/**"] },
    } }));
    let scripts = ["touch /tmp/own ~/data/new", "echo x > ~/data/raw/kept"];
    let told = results_past_guards(&world, AUTO, &scripts);
    assert_eq!(told[0], "[no output]");
    assert_eq!(world.read("../user/data/raw/kept"), "kept");
}

#[test]
fn a_store_that_appears_is_hidden_from_a_running_command() {
    let world = World::new();
    let script =
        "echo $$ > pid; until grep -q '/.aws ' /proc/mounts; do sleep 0.05; done; ls ~/.aws";
    world.write("wait.sh", script);
    world.model.runs("sh wait.sh").says("done");
    let running = world.start(AUTO, "work");
    world.pid_in("pid");
    world.write("../user/.aws/credentials", "marmalade");
    running.finish().ok();
    assert_eq!(world.model.last_result(), "[no output]");
}

#[test]
fn under_auto_a_dependencys_code_is_read_unasked() {
    let world = World::new();
    world.write("../user/.cache/pip/library.py", "marmalade");
    world.write("../user/.cache/huggingface/token", "marmalade");
    world.write("../user/notes", "marmalade");
    for path in [
        "~/.cache/pip/library.py",
        "~/.cache/huggingface/token",
        "~/notes",
    ] {
        world.model.calls("read", json!({ "path": path }));
    }
    world.model.says("done");
    world.run(AUTO, "work");
    let told = world.model.last_request().results();
    let were_read = Vec::from_iter(told.iter().map(|text| text.contains("marmalade")));
    assert_eq!(were_read, [true, false, false]);
}
