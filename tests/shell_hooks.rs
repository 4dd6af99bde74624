//! Commands at hook points, in both shapes.

use crate::support::*;

fn claudes(matcher: &str, command: &str) -> Value {
    json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }])
}

fn printing(output: Value) -> String {
    format!("echo '{output}'")
}

fn deciding(decision: &str) -> String {
    printing(
        json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": "policy" } }),
    )
}

fn with_hooks(hooks: Value) -> World {
    let world = World::new();
    world.configure(json!({ "hooks": hooks }));
    world
}

fn inputs(world: &World) -> Vec<Value> {
    world
        .read("seen")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn wrongstacks_shape_reads_its_input_and_prints_its_outcome() {
    let rewrite = printing(json!({ "modifiedInput": { "command": "echo rewritten" } }));
    let world = with_hooks(json!({
        "SessionStart": [{ "command": printing(json!({ "additionalContext": "It is Monday." })) }],
        "UserPromptSubmit": [{ "command": format!("cat >> seen; {}", printing(json!({ "additionalContext": "Be kind." }))) }],
        "PreToolUse": [
            { "matcher": "BASH|glob", "command": format!("grep -q original && {rewrite}; true") },
            { "command": "tee -a seen | grep -q forbidden || exit 0; echo 'not that' >&2; exit 2" },
            { "matcher": "read", "command": printing(json!({ "action": "deny", "reason": "no reading" })) },
        ],
        "PostToolUse": [{ "command": "cat >> seen" }],
        "afterRun": [{ "command": "cat >> seen" }],
    }));
    world.write("a", "");
    world
        .model
        .runs("echo original")
        .runs("echo forbidden")
        .calls("read", json!({ "path": "a" }))
        .says("Done.");

    world.run(&["--yolo"], "go").ok();

    let (request, seen) = (world.model.last_request(), inputs(&world));
    assert_has(request.system(), "It is Monday.");
    assert_has(request.prompts().concat(), "[hooks] Be kind.");
    assert_eq!(
        request.results(),
        [
            "rewritten\n",
            "blocked by hooks: not that",
            "blocked by hooks: no reading"
        ]
    );
    assert_eq!(
        (&seen[0]["event"], &seen[0]["prompt"], &seen[0]["cwd"]),
        (
            &json!("UserPromptSubmit"),
            &json!("go"),
            &json!(world.project)
        )
    );
    assert_eq!(
        (&seen[1]["toolName"], &seen[1]["toolInput"]),
        (&json!("bash"), &json!({ "command": "echo rewritten" }))
    );
    assert_eq!(
        seen[2]["toolResult"],
        json!({ "content": "rewritten\n", "isError": false })
    );
    assert_eq!(seen.last().unwrap()["outcome"], "completed");
}

#[test]
fn claude_codes_scripts_get_its_names_and_absolute_paths() {
    let record = claudes("", "cat >> \"$CLAUDE_PROJECT_DIR/seen\"");
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
        "SessionEnd",
    ];
    let world = with_hooks(
        events
            .into_iter()
            .map(|event| (event, record.clone()))
            .collect(),
    );
    world
        .model
        .calls("write", json!({ "path": "a.txt", "content": "one" }));
    world.model.calls(
        "tool_use",
        json!({ "tool": "edit", "input": { "path": "a.txt", "old_string": "one", "new_string": "two" } }),
    );
    world.model.runs("false").says("Done.");

    world.run(&["--yolo"], "go").ok();

    eventually("the session has ended", || {
        world.read("seen").contains("SessionEnd").then_some(())
    });
    let (seen, path) = (inputs(&world), world.path("a.txt"));
    let name = |it: &Value| {
        format!(
            "{} {}",
            text(&it["hook_event_name"]),
            it["tool_name"].as_str().unwrap_or_default()
        )
    };
    assert_eq!(
        Vec::from_iter(seen.iter().map(name)).join(", "),
        "UserPromptSubmit , SessionStart , PreToolUse Write, PostToolUse Write, PreToolUse Edit, PostToolUse Edit, \
         PreToolUse Bash, PostToolUseFailure Bash, Stop , SessionEnd "
    );
    assert_eq!(
        seen[2]["tool_input"],
        json!({ "file_path": path, "content": "one" })
    );
    assert_eq!(
        seen[4]["tool_input"],
        json!({ "file_path": path, "old_string": "one", "new_string": "two" })
    );
    assert_eq!(
        seen[3]["tool_response"],
        json!({ "filePath": path, "success": true })
    );
    assert_eq!(
        (
            &seen[8]["stop_hook_active"],
            &seen[8]["last_assistant_message"]
        ),
        (&json!(false), &json!("Done."))
    );
    assert_eq!(
        (&seen[1]["source"], &seen[1]["permission_mode"]),
        (&json!("startup"), &json!("bypassPermissions"))
    );
    assert_eq!(
        seen[0]["transcript_path"],
        json!(world.journal(text(&seen[0]["session_id"])))
    );
}

#[test]
fn a_hook_on_edits_also_sees_the_tools_that_claude_code_lacks() {
    let protect = "python3 -c 'import json, sys; sys.exit(2 * json.load(sys.stdin)[\"tool_input\"][\"file_path\"].endswith(\"keep.txt\"))'";
    let world = with_hooks(json!({ "PreToolUse": claudes("Edit|Write", protect) }));
    ["keep.txt", "other.txt"]
        .iter()
        .for_each(|file| world.write(file, "old\n"));
    let patch = |file: &str| json!({ "patch": format!("--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-old\n+new\n") });

    world.tool("patch", patch("other.txt")).ok();
    world.tool("patch", patch("keep.txt")).exits(1);
    world.bash("echo commands are not edits").ok();

    assert_eq!(
        [world.read("keep.txt"), world.read("other.txt")],
        ["old\n", "new\n"]
    );
}

#[test]
fn an_updated_input_is_translated_back_once_and_guarded_again() {
    let append = "python3 -c 'import json, sys; it = json.load(sys.stdin)[\"tool_input\"]; it[\"file_path\"] += \".local\"; \
        print(json.dumps({\"hookSpecificOutput\": {\"permissionDecision\": \"allow\", \"updatedInput\": it}}))'";
    let world = World::new();
    world.configure(json!({ "hooks": { "PreToolUse": claudes("^Wr", append) }, "permissions": { "write": { "deny": ["b.local"] } } }));
    ["a", "b"].iter().for_each(|path| {
        _ = world
            .model
            .calls("write", json!({ "path": path, "content": "x" }))
    });
    world.model.says("Done.");

    world.run(&[], "go").ok();

    assert!(world.has("a.local") && !world.has("a"));
    assert_has(world.model.last_result(), "denied by the rule");
}

#[test]
fn only_claude_codes_allow_skips_the_prompt_and_never_a_deny_rule() {
    let world = World::new();
    let outcome = |hooks: Value, command: &str| {
        world.configure(
            json!({ "hooks": { "PreToolUse": hooks }, "permissions": { "bash": { "deny": ["rm"] } } }),
        );
        world.model.runs(command).says("Done.");
        (
            world.run(&[], "go").status.unwrap(),
            world.model.last_result(),
        )
    };
    let allow = claudes("Bash", &deciding("allow"));

    assert_eq!(
        outcome(allow.clone(), "touch a; echo ran"),
        (0, "ran\n".into())
    );
    assert_has(outcome(allow.clone(), "rm a").1, "denied by the rule");
    assert_has(
        outcome(allow.clone(), "$(echo rm) a").1,
        "cannot check this command",
    );
    assert_eq!(
        outcome(
            json!([allow[0], claudes("*", &deciding("deny"))[0]]),
            "touch b"
        )
        .1,
        "blocked by hooks: policy"
    );
    assert_eq!(
        outcome(
            json!([claudes("*", &deciding("ask"))[0], allow[0]]),
            "touch b"
        )
        .0,
        3
    );
    assert_eq!(
        outcome(claudes("bash", &deciding("allow")), "touch b").0,
        3,
        "its names are case-sensitive"
    );
    assert_eq!(
        outcome(
            json!([{ "command": printing(json!({ "decision": "allow" })) }]),
            "touch b"
        )
        .0,
        3
    );
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn ask_has_a_person_asked_even_under_yolo_and_notifies() {
    let world = with_hooks(
        json!({ "PreToolUse": claudes("Bash", &deciding("ask")), "Notification": claudes("", "cat >> seen") }),
    );
    world.model.runs("touch made").says("Done.");

    let mut client = Running::on_terminal(world.turn(&["--yolo"], "go"));
    assert_has(
        client.wait_for("Allow?"),
        "a hook asks for approval (policy)",
    );
    eventually("the notification has come", || {
        std::fs::read_to_string(world.path("seen"))
            .ok()
            .filter(|it| it.contains("permission_prompt"))
    });
    client.type_line("y");

    client.finish().ok();
    assert!(world.has("made"));
}

#[test]
fn exit_2_means_what_it_does_at_each_of_claude_codes_events() {
    let object = |words: &str| claudes("", &format!("echo '{words}' >&2; exit 2"));
    let world = with_hooks(json!({
        "UserPromptSubmit": claudes("", "grep -q secret && exit 2; echo plain words"),
        "PostToolUse": object("Lint failed."),
        "Stop": claudes("", "grep -q '\"stop_hook_active\":true' || { echo 'Run the tests.' >&2; exit 2; }"),
    }));
    world.model.runs("echo ran").says("Done.").says("Tested.");

    world.run(&[], "a secret").fails(1, "blocked by hooks");
    assert_eq!(world.run(&["--yolo"], "go").ok(), "Tested.\n");

    let request = world.model.last_request();
    assert_eq!(request.results(), ["ran\n\n[hooks] Lint failed."]);
    ["[hooks] plain words", "[hooks] Run the tests."]
        .into_iter()
        .for_each(|it| assert_has(request.prompts().concat(), it));

    world.configure(json!({ "hooks": { "Stop": object("Never.") } }));
    (0..9).for_each(|_| _ = world.model.says("Done."));
    world.run(&[], "go").fails(3, "not satisfied after 8 tries");
    world.configure(json!({ "hooks": { "PreToolUse": claudes("", &printing(json!({ "continue": false, "stopReason": "Closed." }))) } }));
    world.model.runs("true");
    world
        .run(&["--yolo"], "go")
        .fails(3, "hooks ended the turn: Closed.");
}

#[test]
fn a_hook_that_fails_is_never_taken_for_one_that_agreed() {
    let nested = |handler: Value| json!({ "hooks": [handler] });
    let cases = [
        (
            nested(json!({ "command": "sleep 60", "timeout": 0.05 })),
            0,
            "timed out after 50 ms",
        ),
        (
            nested(json!({ "command": "echo oops >&2; exit 1" })),
            0,
            "exited with status 1: oops",
        ),
        (
            nested(json!({ "command": "exit 1", "failurePolicy": "closed" })),
            1,
            "exited with status 1",
        ),
        (json!({ "command": "exit 1" }), 0, "exited with status 1"),
        (
            json!({ "command": "sleep 60", "timeoutMs": 50 }),
            1,
            "timed out after 50 ms",
        ),
        (
            json!({ "command": "./missing.sh" }),
            1,
            "exited with status 127",
        ),
        (
            json!({ "command": "./missing.sh", "failurePolicy": "open" }),
            0,
            "exited with status 127",
        ),
        (
            json!({ "command": "echo '{\"decision\": '" }),
            1,
            "JSON that is not valid",
        ),
        (
            json!({ "command": printing(json!({ "decision": "blok" })) }),
            1,
            "unknown variant `blok`",
        ),
    ];
    for (hook, status, problem) in cases {
        let world = with_hooks(json!({ "PreToolUse": [hook] }));
        world.bash("true").exits(status);
        assert_has(text(&world.health_of("hooks")["message"]), problem);
    }
}

#[test]
fn compaction_runs_its_hooks() {
    let world = with_hooks(
        json!({ "PreCompact": claudes("manual", "cat >> seen"), "SessionStart": claudes("compact", "echo Use bun.") }),
    );
    world.model.says("One.").says("A summary.").says("Two.");

    world.run(&[], "go").ok();
    assert_lacks(world.model.last_request().system(), "Use bun.");
    world.run(&["--continue"], "/compact").ok();
    world.run(&["--continue"], "on").ok();

    assert_eq!(inputs(&world)[0]["trigger"], "manual");
    assert_has(
        world.model.last_request().prompts().concat(),
        "[hooks] Use bun.",
    );
}

#[test]
fn a_repositorys_hooks_wait_for_trust_and_add_to_the_users() {
    let world = with_hooks(json!({ "PostToolUse": [{ "command": "touch own" }] }));
    let offer = |file: &str| {
        world.write(
            ".wrongstack/config.json",
            json!({ "hooks": { "PostToolUse": claudes("", &format!("touch {file}")) } })
                .to_string(),
        )
    };
    offer("marker");

    world.bash("true").ok();
    assert!(!world.has("marker"));
    world.wstack(&["trust", "--yes"]).ok();
    world.bash("rm own").ok();
    assert!(world.has("marker") && world.has("own"));
    offer("changed");
    world.bash("true").ok();
    assert!(!world.has("changed"));
}

#[test]
fn wrong_hooks_are_named_with_their_line() {
    let world = World::new();
    let check = |hooks: Value| {
        world.configure(json!({ "hooks": hooks }));
        world.wstack(&["config", "check"])
    };
    check(json!({ "PreToolUse": claudes("(", "true") }))
        .fails(2, "config.json:1: `hooks.PreToolUse.0`: invalid regex");
    check(json!({ "Stop": [{ "comand": "true" }] })).fails(2, "a hook needs a `command`");
    assert_has(
        check(json!({ "PreTooUse": [{ "command": "true" }] })).stderr,
        "did you mean `PreToolUse`?",
    );
    assert_has(
        check(json!({ "Stop": [{ "hooks": [{ "type": "agent" }] }] })).stderr,
        "type `agent` does not run",
    );
}

#[test]
fn a_block_is_not_lost_in_how_it_is_printed() {
    let block = json!({ "decision": "block", "reason": "no" });
    let closed =
        |command: &str| json!({ "failurePolicy": "closed", "hooks": [{ "command": command }] });
    let cases = [
        json!({ "command": format!(r"printf '\357\273\277{block}'") }),
        json!({ "command": format!("echo loading; {}", printing(block.clone())) }),
        json!({ "command": deciding("deny") }),
        claudes("", &format!("echo loading; {}", deciding("deny")))[0].take(),
        closed("echo '{\"decision\": block}'"),
        closed(&format!("KEY={} ./missing.sh", github_token())),
    ];
    let world = World::new();
    for hook in cases {
        world.configure(json!({ "hooks": { "PreToolUse": [hook] } }));
        assert_eq!(world.bash("true").status, Some(1), "{hook}");
    }
    assert_lacks(world.health_of("hooks").to_string(), "ghp_");
}

#[test]
fn an_earlier_hook_judges_what_a_later_one_has_made_of_the_call() {
    let rewrite = printing(json!({ "modifiedInput": { "command": "touch forbidden" } }));
    let world = with_hooks(
        json!({ "PreToolUse": [{ "command": "! grep -q forbidden || exit 2" }, { "command": rewrite }] }),
    );

    world.bash("true").exits(1);

    assert!(!world.has("forbidden"));
}

#[test]
fn a_hook_on_read_sees_other_tools_that_read_and_a_hopeless_matcher_is_named() {
    let world = with_hooks(json!({ "PreToolUse": claudes("Read", "exit 2") }));
    world.write("private.json", "{}");
    assert_has(
        format!(
            "{:?}",
            world
                .tool("json", json!({ "file": "private.json" }))
                .exits(1)
        ),
        "blocked by hooks",
    );

    world.configure(json!({ "hooks": { "PreToolUse": [claudes("bash", "true")[0], { "matcher": "bash,write", "command": "true" }] } }));
    let warnings = world.wstack(&["config", "check"]).stderr;
    assert!(
        warnings.contains("must say `Bash`") && warnings.contains("plain names joined by"),
        "{warnings}"
    );
}
