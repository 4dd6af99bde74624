//! Where `auto` is taken, and what it is handed on to.

mod switching;
mod team;

use crate::support::*;

/// A command that needs approval, and says whether it ran in the sandbox.
pub const WHERE: &str = "sh where.sh";

/// Returns a world whose project has the script behind [`WHERE`].
pub fn world() -> World {
    let world = World::new();
    world.write("../user/.ssh/marker", "");
    let script = "if [ -e ~/.ssh/marker ]; then echo unconfined; else echo sandboxed; fi\n";
    world.write("where.sh", script);
    world
}

/// Runs a turn that tries [`WHERE`], and returns `sandboxed`, `unconfined` or `asks`.
#[track_caller]
fn fate(world: &World, flags: &[&str]) -> String {
    world.model.runs(WHERE).says("Done.");
    world.run(flags, "work");
    fate_of_last_call(world)
}

fn fate_of_last_call(world: &World) -> String {
    let result = world.model.last_result();
    if result.contains("needs approval") {
        return "asks".into();
    }
    result.trim().into()
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

fn commit_all(world: &World) {
    let identity = "[user]\nname = Test\nemail = test@example.invalid\n";
    world.write("../user/.gitconfig", identity);
    world.git("init -q -b main");
    world.git("add .");
    world.git("commit -qm start");
}

#[test]
fn a_flag_wins_over_config() {
    let world = world();
    let auto = json!({ "auto": true });
    let yolo = json!({ "yolo": true });
    let both = json!({ "auto": true, "yolo": true });
    let cases: [(&Value, &[&str], &str); 9] = [
        (&auto, &[], "sandboxed"),
        (&auto, &["--yolo"], "unconfined"),
        (&auto, &["--accept-edits"], "asks"),
        (&auto, &["--no-auto"], "asks"),
        (&auto, &["--no-sandbox"], "asks"),
        (&yolo, &["--auto"], "sandboxed"),
        (&yolo, &["--accept-edits"], "asks"),
        (&both, &[], "sandboxed"),
        (&both, &["--no-auto"], "asks"),
    ];
    for (config, flags, expected) in cases {
        world.configure(config);
        assert_eq!(fate(&world, flags), expected, "{config} and {flags:?}");
    }
    for other in ["--yolo", "--no-sandbox", "--no-auto"] {
        let ran = world.run(&["--auto", other], "work");
        ran.fails(2, "cannot be used with");
    }
}

#[test]
fn a_repository_cannot_turn_it_on() {
    let world = world();
    world.write(".wrongstack/config.json", r#"{ "auto": true }"#);
    world.wstack(&["trust", "--yes"]).ok();
    world.model.runs(WHERE).says("Done.");

    let ran = world.run(&[], "work").exits(3);

    assert_has(ran.stderr, "a repository may not set it");
}

#[test]
fn the_flag_holds_for_one_turn_and_leaves_no_sandbox_behind() {
    let world = world();
    assert_eq!(fate(&world, &["--auto"]), "sandboxed");
    assert_eq!(fate(&world, &["--continue"]), "asks");
    assert_eq!(fate(&world, &["--continue", "--yolo"]), "unconfined");
}

#[test]
fn a_session_can_be_made_with_it_but_not_with_yolo_too() {
    let world = world();
    let mut rpc = world.rpc();
    let mut new = json!({ "cwd": world.project, "env": world.variables(), "auto": true });
    let session = rpc.call("session/create", new.clone())["sessionId"].take();
    assert_eq!(fate(&world, &["--session", text(&session)]), "sandboxed");

    new["yolo"] = true.into();
    let turn = json!({ "sessionId": session, "prompt": "work", "auto": true, "yolo": true });
    for (method, params) in [("session/create", new), ("turn/start", turn)] {
        let error = rpc.try_call(method, params).unwrap_err();
        assert_has(text(&error["message"]), "cannot both be true");
    }
}

#[test]
fn the_check_runs_in_the_sandbox_and_hooks_hear_of_the_mode() {
    let world = world();
    let hook = json!([{ "hooks": [{ "type": "command", "command": "cat > heard.json" }] }]);
    world.configure(json!({ "hooks": { "Stop": hook } }));
    world.model.says("Done.");

    let flags = ["--auto", "--verify", "sh where.sh > checked"];
    world.run(&flags, "work").ok();

    assert_eq!(world.read("checked"), "sandboxed\n");
    let heard: Value = serde_json::from_str(&world.read("heard.json")).unwrap();
    assert_eq!(heard["permission_mode"], "auto");
}

#[test]
fn tools_that_stay_inside_run_unasked_and_in_the_sandbox() {
    let world = world();
    world.configure(json!({ "plugins": ["git-autocommit"] }));
    world.write("package.json", r#"{ "name": "a", "version": "1.0.0" }"#);
    commit_all(&world);
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nsh where.sh >> ran\n");
    let hook = world.path(".git/hooks/pre-commit");
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.wstack(&["trust", "--yes"]).ok();
    let calls = [
        ("write", json!({ "path": "a.txt", "content": "one\n" })),
        (
            "git_autocommit",
            json!({ "files": ["a.txt"], "message": "Add a" }),
        ),
        (
            "edit",
            json!({ "path": "a.txt", "old_string": "one", "new_string": "two" }),
        ),
        (
            "git",
            json!({ "command": "commit", "files": ["a.txt"], "message": "Change a" }),
        ),
        (
            "exec",
            json!({ "command": "git", "args": ["commit", "--allow-empty", "-m", "More"] }),
        ),
        (
            "bash",
            json!({ "command": "sh where.sh >> ran", "background": true }),
        ),
    ];
    for (tool, input) in calls {
        world.model.calls(tool, input);
    }
    world.model.says("Done.");

    world.run(&["--auto"], "work").ok();

    eventually("all four programs have run", || {
        (world.read("ran").lines().count() == 4).then_some(())
    });
    assert_eq!(world.read("ran"), "sandboxed\n".repeat(4));
}

#[test]
fn tools_that_reach_beyond_the_project_still_ask() {
    let world = world();
    world.configure(json!({ "plugins": ["cron"] }));
    let mode = json!({ "id": "a", "name": "A", "description": "A", "prompt": "Be brief." });
    let calls = [
        ("remember", json!({ "text": "Tests are slow." })),
        ("create_mode", mode),
        (
            "cron_schedule",
            json!({ "name": "a", "intervalMs": 3_600_000, "action": "tidy" }),
        ),
    ];
    for (tool, input) in calls {
        world.model.calls(tool, input).says("Done.");
        world.run(&["--auto"], "work");
        assert_eq!(fate_of_last_call(&world), "asks", "{tool}");
    }
}

#[test]
fn a_job_runs_with_it() {
    let world = world();
    let model = world.wire.model();
    let add = [
        "cron", "add", "tidy", "--every", "24h", "--auto", "-m", model, "work",
    ];
    world.wstack(&add).ok();
    world.model.runs(WHERE).says("Done.");

    world.wstack(&["cron", "run", "tidy"]).ok();

    assert_eq!(fate_of_last_call(&world), "sandboxed");
}

#[test]
fn an_agents_job_stays_in_the_sandbox_whatever_config_says() {
    let world = world();
    world.configure(json!({ "plugins": ["cron"], "yolo": true }));
    let job = json!({ "name": "tidy", "intervalMs": 3_600_000, "action": "tidy" });
    world.model.calls("cron_schedule", job).says("Done.");
    let flags = ["--auto", "--allow", "cron_schedule"];
    world.run(&flags, "work").ok();
    world.model.runs(WHERE).says("Done.");

    world.wstack(&["cron", "run", "tidy"]).ok();

    assert_eq!(fate_of_last_call(&world), "sandboxed");
}

#[test]
fn steering_never_joins_a_turn_that_may_do_more() {
    let cases = [
        ("--yolo", "--auto", "allows more than `--auto`"),
        ("--auto", "--sandbox", "has a network"),
    ];
    for (running, steering, refusal) in cases {
        let world = world();
        let gate = Gate::default();
        world
            .model
            .replies(Reply::text("Done.").held_at("Done", &gate));
        let session = world.detach(&[running], "work");
        world.model.wait_for_requests(1);

        let ran = world.run(&["--session", &session, "--steer", steering], "also");

        assert_has(ran.stderr, refusal);
        gate.open();
        world.wstack(&["wait", &session]).ok();
    }
}
