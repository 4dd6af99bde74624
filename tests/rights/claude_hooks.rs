//! Hooks that were written for Claude Code do here what they do there, and approve no more.

use super::*;

fn configure(world: &World, event: &str, handler: Value) {
    world.configure(
        json!({ "hooks": { event: [{ "hooks": [handler] }] }, "plugins": { "loop-breaker": false } }),
    );
}

fn with_hook(event: &str, handler: Value) -> World {
    let world = World::new();
    configure(&world, event, handler);
    world
}

fn printing(specific: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": specific }))
}

fn allowing() -> String {
    printing(json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow" }))
}

fn write(path: &str) -> (&'static str, Value) {
    ("write", json!({ "path": path, "content": "" }))
}

fn was_asked(result: &str) -> bool {
    result.contains(NEEDS_APPROVAL)
}

#[test]
fn args_reach_the_program_without_a_shell_and_its_input_is_never_run() {
    let arguments = [
        "${CLAUDE_PROJECT_DIR}/guard.sh",
        "two words; $(touch expanded)",
    ];
    let world = with_hook(
        "PreToolUse",
        json!({ "type": "command", "command": "bash", "args": arguments }),
    );
    world.write("guard.sh", "echo \"got $1\" >&2; exit 2");
    world.write(".env", "");

    let told = results(
        &world,
        &[],
        vec![("write", json!({ "path": "notes", "content": "`rm .env`" }))],
    );

    assert_eq!(told, ["blocked by hooks: got two words; $(touch expanded)"]);
    assert!(world.has(".env") && !world.has("expanded"));
    for handler in [
        json!({ "command": "bash", "argv": ["guard.sh"] }),
        json!({ "command": "/bin/sh", "args": ["-e"] }),
    ] {
        configure(&world, "PreToolUse", handler);
        world
            .wstack(&["config", "check"])
            .fails(2, "would run the hook's input as commands");
    }
}

#[test]
fn an_allow_hook_approves_only_what_its_if_names_as_a_whole() {
    let world = with_hook(
        "PreToolUse",
        json!({ "if": "Bash(expr test *)", "command": allowing() }),
    );
    world.write("README.md", "");

    assert_each(
        &world,
        &[],
        &[
            "expr test",
            "expr test \\| --watch 2>&1",
            "expr test && expr test",
        ],
        |result| result.starts_with("test"),
    );
    let beyond = [
        "rm README.md",
        "expr test && rm README.md",
        "expr test a; rm README.md",
        "expr test | tee README.md",
        "expr test $(rm README.md)",
        "expr test > README.md",
        "expr test $X",
        "BASH_ENV=x expr test",
        "expr testing",
        "cd . && expr test",
        "sudo expr test",
        "$CMD test",
    ];
    assert_each(&world, &[], &beyond, was_asked);
    assert!(was_asked(&results(&world, &[], vec![write("a")])[0]));

    configure(
        &world,
        "PreToolUse",
        json!({ "if": "Bash(expr test)", "command": allowing() }),
    );
    assert_each(&world, &[], &["expr test more"], was_asked);
}

#[test]
fn a_blocking_hook_runs_for_whatever_may_fit_its_if() {
    let world = with_hook(
        "PreToolUse",
        json!({ "if": "Bash(git push *)", "command": "exit 2" }),
    );
    world.write("../user/.gitconfig", "[alias]\np = push\n");

    let fitting = [
        "git push",
        "true && X=1 git -C . push origin",
        "echo $(git push)",
        "git p",
        "$GIT push",
    ];
    assert_each(&world, &["--yolo"], &fitting, |result| {
        result.starts_with("blocked by hooks")
    });
    assert_each(
        &world,
        &["--yolo"],
        &["echo git push", "git --version"],
        |result| !result.contains("blocked"),
    );
}

#[test]
fn an_if_can_name_files_and_must_be_one_rule() {
    let world = with_hook(
        "PreToolUse",
        json!({ "if": "Edit(/src/**)", "command": allowing() }),
    );
    let patch = |files: &[&str]| {
        let parts = files
            .iter()
            .map(|file| format!("--- /dev/null\n+++ b/{file}\n@@ -0,0 +1 @@\n+new\n"));
        ("patch", json!({ "patch": parts.collect::<String>() }))
    };

    let calls = vec![
        write("src/a"),
        write("b"),
        write("src/../c"),
        patch(&["src/d"]),
        patch(&["src/e", "f"]),
    ];
    let asked: Vec<_> = results(&world, &[], calls)
        .iter()
        .map(|result| was_asked(result))
        .collect();
    assert_eq!(asked, [false, true, true, false, true]);

    configure(
        &world,
        "PreToolUse",
        json!({ "if": "Bash(a) && Edit(b)", "command": "true" }),
    );
    world
        .wstack(&["config", "check"])
        .fails(2, "is not one rule");
    configure(
        &world,
        "Stop",
        json!({ "if": "Bash(a)", "command": "exit 2" }),
    );
    world.model.says("ok");
    assert_has(world.run(&[], "go").exits(0).stderr, "this hook never runs");
}

#[test]
fn a_hook_with_an_unknown_key_approves_nothing_and_still_blocks() {
    let world = World::new();
    let outcome = |entry: Value| {
        world.configure(json!({ "hooks": { "PreToolUse": [entry] } }));
        results(&world, &[], vec![bash("expr ran")]).remove(0)
    };
    let narrowed = printing(json!({ "permissionDecision": "allow", "onlyInSandbox": true }));

    assert!(was_asked(&outcome(
        json!({ "hooks": [{ "command": allowing(), "unless": "Bash(expr *)" }] })
    )));
    assert_has(
        world.wstack(&["config", "check"]).stderr,
        "unknown key, so this hook approves nothing",
    );
    assert!(was_asked(&outcome(
        json!({ "when": "never", "hooks": [{ "command": allowing() }] })
    )));
    assert!(was_asked(&outcome(
        json!({ "hooks": [{ "command": narrowed }] })
    )));
    assert_has(
        outcome(json!({ "hooks": [{ "command": "exit 2", "unless": "x" }] })),
        "blocked by hooks",
    );

    let known = json!({
        "type": "command", "command": allowing(), "shell": "bash", "timeout": 30, "statusMessage": "Checking",
        "once": false, "async": false, "asyncRewake": false, "onFailure": "continue",
    });
    assert_eq!(
        outcome(json!({ "hooks": [{ "command": "true", "unless": "x" }, known] })),
        "ran\n"
    );
}

#[test]
fn updated_tool_output_replaces_what_the_model_and_the_journal_get() {
    let world = World::new();
    world.write("notes", "plum\n");
    let read = ("read", json!({ "path": "notes" }));
    for (call, updated, expected) in [
        (
            bash("cat notes"),
            json!({ "stdout": "hidden", "stderr": "", "interrupted": false }),
            "hidden",
        ),
        (bash("cat notes"), json!("hidden"), "hidden"),
        (
            read.clone(),
            json!({ "type": "text", "file": { "content": "hidden" } }),
            "hidden",
        ),
        (
            read.clone(),
            json!([{ "type": "text", "text": "hidden" }]),
            "hidden",
        ),
        (read, json!({ "other": 1 }), r#"{"other":1}"#),
    ] {
        configure(
            &world,
            "PostToolUse",
            json!({ "command": printing(json!({ "updatedToolOutput": updated })) }),
        );
        assert_eq!(results(&world, &["--yolo"], vec![call]), [expected]);
        assert_lacks(
            json!(world.events(&world.latest_session())).to_string(),
            "plum",
        );
    }
}

#[test]
fn on_failure_blocks_and_defer_has_a_person_asked() {
    let world = with_hook(
        "PreToolUse",
        json!({ "command": "./missing", "args": [], "onFailure": "block" }),
    );
    world.bash("true").fails(1, "blocked by hooks");

    configure(
        &world,
        "PreToolUse",
        json!({ "command": printing(json!({ "permissionDecision": "defer" })) }),
    );
    assert_each(&world, &["--yolo"], &["true"], was_asked);
}

#[test]
fn a_permission_request_hook_answers_only_where_a_person_would_be_asked() {
    let answer = |decision: Value| json!({ "if": "Bash(expr *)", "command": printing(json!({ "decision": decision })) });
    let world = with_hook("PermissionRequest", answer(json!({ "behavior": "allow" })));
    let outcome =
        |flags: &[&str], command: &str| results(&world, flags, vec![bash(command)]).remove(0);

    assert_eq!(outcome(&[], "expr ran"), "ran\n");
    assert!(was_asked(&outcome(&[], "expr ran; touch a")));
    configure(
        &world,
        "PermissionRequest",
        answer(json!({ "behavior": "allow", "updatedInput": { "command": "true" } })),
    );
    assert!(was_asked(&outcome(&[], "expr ran")));
    configure(
        &world,
        "PermissionRequest",
        answer(json!({ "behavior": "deny", "message": "not today" })),
    );
    assert_eq!(outcome(&[], "expr ran"), "blocked by hooks: not today");
    assert_eq!(outcome(&["--allow", "bash(expr)"], "expr ran"), "ran\n");
}

#[test]
fn an_http_hook_posts_the_input_with_only_the_variables_that_it_may_use() {
    let denial = json!({ "hookSpecificOutput": { "permissionDecision": "deny", "permissionDecisionReason": "policy" } });
    let site = Site::start(move |_| Page::of("application/json", denial.to_string()));
    let handler = json!({
        "type": "http", "url": site.url("/check"), "headers": { "x-team": "$TEAM-${TEAM}/$HOME/$ANTHROPIC_API_KEY" },
        "allowedEnvVars": ["TEAM", "ANTHROPIC_API_KEY"],
    });
    let mut world = with_hook("PreToolUse", handler);
    world.env.push(("TEAM", "pay".into()));

    world.bash("true").fails(1, "blocked by hooks: policy");

    let visit = site.visits().remove(0);
    assert_eq!(visit.headers["x-team"], "pay-pay//");
    assert_eq!(
        serde_json::from_slice::<Value>(&visit.body).unwrap()["tool_input"]["command"],
        "true"
    );
}

#[test]
fn a_prompt_hook_can_send_the_model_back_and_approves_nothing() {
    let world = with_hook(
        "Stop",
        json!({ "type": "prompt", "prompt": "Did it test? $ARGUMENTS" }),
    );
    world
        .model
        .says("Done.")
        .says(r#"{"ok": false, "reason": "Run the tests."}"#);
    world.model.says("Tested.").says(r#"{"ok": true}"#);

    assert_eq!(world.run(&[], "go").ok(), "Tested.\n");
    assert_has(
        world.model.requests()[2].prompts().concat(),
        "[hooks] Run the tests.",
    );

    configure(
        &world,
        "PreToolUse",
        json!({ "type": "prompt", "prompt": "Is it safe?" }),
    );
    world
        .model
        .runs("touch a")
        .says(r#"{"ok": true}"#)
        .says("ok");
    world.run(&[], "go").exits(3);
}

#[test]
fn a_background_hooks_objection_reaches_the_model_at_a_later_step() {
    let world = with_hook(
        "UserPromptSubmit",
        json!({ "command": "echo 'CI failed.' >&2; exit 2", "asyncRewake": true }),
    );
    world.model.answers_with(|request| {
        if request.prompts().concat().contains("[hooks] CI failed.") {
            Reply::text("Heard.")
        } else {
            reply_of([bash(&format!(
                "sleep 0.1; echo {}",
                request.results().len()
            ))])
        }
    });

    assert_eq!(world.run(&["--yolo"], "go").ok(), "Heard.\n");
}

#[test]
fn a_subagent_has_its_own_start_and_is_named_in_its_hooks_input() {
    let context = printing(json!({ "additionalContext": "Be brief." }));
    let world = with_hook(
        "SubagentStart",
        json!({ "command": format!("cat > seen; {context}") }),
    );
    world
        .model
        .calls("delegate", json!({ "task": "look" }))
        .says("Looked.")
        .says("Done.");

    world.run(&[], "go").ok();

    let requests = world.model.requests();
    assert_eq!(
        [0, 1].map(|index| requests[index].system().contains("Be brief.")),
        [false, true]
    );
    let seen: Value = serde_json::from_str(&world.read("seen")).unwrap();
    assert_eq!(seen["agent_id"], seen["session_id"]);
}

#[test]
fn accept_edits_does_not_cover_a_script_that_a_hook_runs() {
    for handler in [
        json!({ "command": "\"$CLAUDE_PROJECT_DIR\"/hooks/check >> log" }),
        json!({ "command": "cd hooks && sh -e check" }),
        json!({ "command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/hooks/check"] }),
    ] {
        let world = with_hook("SessionEnd", handler);

        let told = results(
            &world,
            &["--accept-edits"],
            vec![write("hooks/check"), write("log")],
        );

        assert!(was_asked(&told[0]) && !was_asked(&told[1]), "{told:?}");
    }
}
