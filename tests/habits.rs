//! What people expect of any command, and `wstack doctor`.

use std::process::Stdio;

use crate::support::*;

#[test]
fn help_completions_and_man_pages_need_no_daemon() {
    let world = World::new();

    assert_has(
        world.wstack(&["cron", "--help"]).ok(),
        "Examples:\n  wstack cron add",
    );
    world.write(
        "completion.bash",
        world.wstack(&["completions", "bash"]).ok(),
    );
    let completing = "source completion.bash; COMP_WORDS=(wstack run --acc); COMP_CWORD=2; _wstack wstack --acc run; echo $COMPREPLY";
    assert_eq!(
        Running::start(&mut world.program("bash", &["-c", completing]))
            .finish()
            .ok(),
        "--accept-edits\n"
    );
    assert_has(world.wstack(&["man"]).ok(), ".TH wstack 1");
    world.wstack(&["man", "--to", "pages"]).ok();
    assert_has(world.read("pages/wstack-mail-send.1"), r"\-\-subject");
    world
        .wstack(&["--yolo", "sessions", "list"])
        .fails(2, "options go after the command");

    world.wstack(&["daemon", "status"]).exits(1);
}

#[test]
fn a_closed_pipe_ends_any_output_quietly() {
    let world = World::new();
    for arguments in [
        &["completions", "zsh"][..],
        &["man"],
        &["--help"],
        &["tool", "list"],
        &["top"],
        &["doctor"],
    ] {
        let writer = std::io::pipe().unwrap().1;
        let output = world
            .command(arguments)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments:?}");
    }
}

#[test]
fn long_work_shows_progress_and_leaves_no_trace_of_it() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO).says("Finished.");
    let mut screen = world.screen(&["run", "--yolo", "--model", world.wire.model(), "work"]);

    screen.shows(" running · ");
    world.let_command_finish();

    assert_lacks(screen.shows("2 steps"), "running · ");
    assert_eq!(screen.finish(), Some(0));
}

#[test]
fn the_doctor_names_each_fault_with_its_fix() {
    let mut world = World::new();
    let tools = world.path("../bin");
    std::fs::create_dir(&tools).unwrap();
    world.env.retain(|(name, _)| *name != "PATH");
    world.env.push(("PATH", tools.display().to_string()));
    assert_has(world.wstack(&["doctor"]).ok(), "! git      found no `git`");

    world.write("api/pyproject.toml", "[tool.ruff]");
    world.write("web/package.json", "{}");
    world.configure(json!({ "plugins": ["lint-gate", "shell-check"], "yollo": true }));
    world
        .env
        .retain(|(name, _)| !name.starts_with("ANTHROPIC") && !name.starts_with("OPENAI"));
    let said = world.wstack(&["doctor"]).exits(1).stdout;
    let faults = [
        "did you mean `yolo`",
        "✗ model",
        "ANTHROPIC_API_KEY",
        "fix: install it with `pip install ruff`",
        "the project names no linter for JavaScript",
        "found no `shellcheck`",
    ];
    faults.iter().for_each(|fault| assert_has(&said, fault));
    std::fs::remove_dir_all(world.path("web")).unwrap();

    std::os::unix::fs::symlink("/bin/sh", tools.join("ruff")).unwrap();
    let lint_gate = || {
        let checks: Vec<Value> =
            serde_json::from_str(&world.wstack(&["doctor", "--json"]).stdout).unwrap();
        checks
            .into_iter()
            .find(|check| check["name"] == "lint-gate")
            .unwrap()
    };
    assert_has(text(&lint_gate()["fix"]), "wstack trust");
    world.wstack(&["trust", "--yes"]).ok();
    assert_eq!(
        lint_gate(),
        json!({ "name": "lint-gate", "status": "ok", "message": "ruff for Python" })
    );

    world.configure("{ model: ");
    assert_has(world.wstack(&["doctor"]).exits(1).stdout, "✗ config");
}
