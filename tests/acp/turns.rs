use super::*;

#[test]
fn a_whole_turn_with_thoughts_a_plan_an_approved_diff_and_usage() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.write("a.txt", "one\ntwo\n");
    let todos = json!({ "todos": [{ "id": "1", "content": "Count on", "status": "in_progress" }] });
    world.model.replies(Reply {
        thinking: Some("Let me see.".into()),
        ..Reply::call("todo", todos)
    });
    reads(&world, "a.txt");
    edits(&world, "a.txt", "two", "2");
    world.model.says("It counts in digits. 日本語");

    let turn = editor.begin("use digits");
    let question = editor.question();
    let diff = json!({ "type": "diff", "path": world.path("a.txt"), "oldText": "one\ntwo\n", "newText": "one\n2\n" });
    assert_eq!(question["params"]["toolCall"]["content"], json!([diff]));
    assert_eq!(world.read("a.txt"), "one\ntwo\n");
    editor.choose(&question, "allow_once");
    editor.finish(turn);

    assert_eq!(world.read("a.txt"), "one\n2\n");
    assert_eq!(editor.said("agent_thought_chunk"), "Let me see.");
    assert_eq!(
        editor.said("agent_message_chunk"),
        "It counts in digits. 日本語"
    );
    assert_eq!(editor.said("user_message_chunk"), "");
    let [_, read, edit] = editor.calls()[..] else {
        panic!("{:#?}", editor.calls())
    };
    assert_eq!(
        [&read["kind"], &read["title"], &read["status"]],
        ["read", "read a.txt", "completed"]
    );
    assert_eq!([&edit["kind"], &edit["status"]], ["edit", "completed"]);
    assert_eq!(
        edit["locations"],
        json!([{ "path": world.path("a.txt"), "line": 2 }])
    );
    assert_eq!(
        (&edit["content"][0], &edit["toolCallId"]),
        (&diff, &question["params"]["toolCall"]["toolCallId"])
    );
    let plan = json!([{ "content": "Count on", "priority": "medium", "status": "in_progress" }]);
    assert_eq!(editor.updates("plan")[0]["entries"], plan);
    let usage = *editor.updates("usage_update").last().unwrap();
    assert!(
        usage["used"].as_u64() < usage["size"].as_u64() && usage["cost"]["currency"] == "USD",
        "{usage}"
    );
    assert!(
        editor.heard.iter().all(|it| it["method"] != "write"),
        "a saved buffer is the editor's to reload"
    );
    assert_lacks(world.stored(), "tool.planned");
}

#[test]
fn always_saves_its_rule_and_reject_runs_nothing() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world
        .model
        .runs("mkdir -p kept")
        .runs("mkdir -p kept")
        .runs("touch one\ntouch two")
        .says("Done.");

    let turn = editor.begin("go");
    let first = editor.question();
    assert_has(text(&first["params"]["options"][1]["name"]), "bash(mkdir");
    assert_eq!(first["params"]["options"][2]["optionId"], "session");
    editor.choose(&first, "allow_always");
    let second = editor.question();
    assert_has(
        second["params"]["toolCall"]["content"].to_string(),
        "touch two",
    );
    editor.choose(&second, "reject_once");
    editor.finish(turn);

    assert!(world.has("kept") && !world.has("one"));
    assert_has(world.model.last_result(), "the user refused");
    let shown: Vec<_> = editor
        .calls()
        .iter()
        .map(|it| (text(&it["kind"]), text(&it["status"])))
        .collect();
    assert_eq!(
        shown,
        [
            ("execute", "completed"),
            ("execute", "completed"),
            ("execute", "failed")
        ]
    );
}

#[test]
fn reject_stops_the_rest_of_the_reply() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--accept-edits"]) else {
        return;
    };
    let reply = Reply::call("bash", json!({ "command": "touch one" }));
    world
        .model
        .replies(reply.and_call("write", json!({ "path": "two", "content": "" })))
        .says("Stopped.");

    let turn = editor.begin("go");
    let question = editor.question();
    editor.choose(&question, "reject_once");
    editor.finish(turn);

    assert!(!world.has("one") && !world.has("two"));
    assert_has(
        world.model.last_result(),
        "did not run, because the user refused an earlier one",
    );
}

#[test]
fn cancel_ends_the_command_and_the_session_goes_on() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    world.model.runs(WAIT_FOR_GO).says("Here.");

    let turn = editor.begin("wait");
    let command = world.pid_in("pid");
    editor
        .peer
        .send(json!({ "method": "session/cancel", "params": { "sessionId": editor.session } }));

    assert_eq!(editor.response(turn)["result"]["stopReason"], "cancelled");
    assert_eq!(editor.calls()[0]["status"], "failed");
    eventually("the command has ended", || {
        (!is_alive(command)).then_some(())
    });
    editor.prompt("still there?");
}

#[test]
fn links_and_embedded_files_reach_the_model_and_pictures_are_refused() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.model.says("They differ.");
    let prompt = json!([
        { "type": "text", "text": "compare" },
        { "type": "resource_link", "name": "a", "uri": "file:///src/my%20file.rs" },
        { "type": "text", "text": " with " },
        { "type": "resource", "resource": { "uri": "file:///src/b.md#L1:2", "text": "```sh\nls" } },
    ]);

    editor.call(
        "session/prompt",
        json!({ "sessionId": editor.session, "prompt": prompt }),
    );

    let sent =
        "compare @/src/my file.rs with @/src/b.md#L1:2\n\n/src/b.md#L1:2:\n````\n```sh\nls\n````";
    assert_eq!(
        of_type(&world.events(&editor.session), "turn.started")[0]["prompt"],
        sent
    );
    let picture = json!([{ "type": "image", "mimeType": "image/png", "data": "AA==" }]);
    let refusal = editor.call(
        "session/prompt",
        json!({ "sessionId": editor.session, "prompt": picture }),
    );
    assert_has(text(&refusal["error"]["message"]), "mention its path");
}

#[test]
fn modes_and_slash_commands_work_both_ways() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    world
        .model
        .calls("write", json!({ "path": "a.txt", "content": "x" }))
        .says("A plan.");
    let set = |editor: &mut Editor, mode| {
        editor.call(
            "session/set_mode",
            json!({ "sessionId": editor.session, "modeId": mode }),
        )
    };

    assert_has(
        text(&set(&mut editor, "plna")["error"]["message"]),
        "the modes are default, plan",
    );
    set(&mut editor, "plan");
    editor.prompt("write it");
    assert_has(world.model.last_result(), "plan mode is read-only");
    editor.prompt("/mode default");

    assert_eq!(
        Vec::from_iter(
            editor
                .updates("current_mode_update")
                .iter()
                .map(|it| &it["currentModeId"])
        ),
        ["default"]
    );
    assert_has(editor.said("agent_message_chunk"), "The mode is default.");
    assert_has(
        editor.updates("available_commands_update")[0].to_string(),
        r#""name":"compact""#,
    );
}

#[test]
fn failures_and_limits_are_told_apart() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo", "--timeout", "1s"]) else {
        return;
    };
    world
        .model
        .answers_with(|_| Reply::call("bash", json!({ "command": WAIT_FOR_GO })));
    let turn = editor.begin("wait");
    assert_eq!(
        editor.response(turn)["result"]["stopReason"],
        "max_turn_requests"
    );
    assert_has(editor.said("agent_message_chunk"), "--timeout");

    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.model.replies(Reply::failure(400, "no such luck"));
    let turn = editor.begin("hello");
    assert_has(
        text(&editor.response(turn)["error"]["message"]),
        "no such luck",
    );
}

#[test]
fn a_missing_key_and_bad_requests_get_errors_with_a_next_step() {
    let mut world = World::new();
    world.env.retain(|(name, _)| !name.starts_with("ANTHROPIC"));
    let Some(mut editor) = Editor::start(&world, &[]) else {
        return;
    };

    let refusal = editor.call(
        "session/new",
        json!({ "cwd": world.project, "mcpServers": [] }),
    );
    assert_has(text(&refusal["error"]["message"]), "ANTHROPIC_API_KEY");
    assert_eq!(world.sessions(), [] as [Value; 0]);
    assert_eq!(editor.load(&world, "nowhere")["error"]["code"], -32002);
    let turn = editor.begin("hello");
    assert_has(
        text(&editor.response(turn)["error"]["message"]),
        "is not open",
    );
    assert_eq!(
        editor.call("session/delete", json!({ "sessionId": "a" }))["error"]["code"],
        -32601
    );
}

#[test]
fn unused_sessions_leave_nothing_and_mcp_servers_are_mentioned_once() {
    let world = World::new();
    let Some(mut editor) = Editor::start(&world, &[]) else {
        return;
    };
    let servers = json!([{ "name": "db", "command": "/bin/false", "args": [], "env": [] }]);
    for _ in 0..2 {
        editor.call(
            "session/new",
            json!({ "cwd": world.project, "mcpServers": servers }),
        );
        editor.until(|it| it["update"]["sessionUpdate"] == "available_commands_update");
    }

    assert_eq!(
        editor
            .said("agent_message_chunk")
            .matches("MCP servers")
            .count(),
        1
    );
    assert_eq!(
        editor.call("session/list", json!({}))["result"]["sessions"],
        json!([])
    );
    editor.close();
    assert_eq!(world.sessions(), [] as [Value; 0]);
}

#[test]
fn an_unused_session_takes_its_worktree_with_it() {
    let world = World::new();
    world.git("init -q");
    world.git("commit -q --allow-empty -m start");
    let Some(editor) = Editor::with_session(&world, &["--worktree"]) else {
        return;
    };
    assert_has(world.wstack(&["worktree"]).ok(), "wstack/");
    editor.close();
    assert_eq!(world.wstack(&["worktree", "--json"]).json(), json!([]));
}

#[cfg(target_os = "linux")]
#[test]
fn auto_is_a_mode_that_holds_at_once() {
    use crate::auto::{WHERE, world};

    let world = world();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    let modes = editor
        .heard
        .iter()
        .find(|message| message["result"]["modes"].is_object());
    assert_has(modes.unwrap().to_string(), r#""id":"auto""#);
    let choose = |editor: &mut Editor, mode: &str| {
        let params = json!({ "sessionId": editor.session, "modeId": mode });
        editor.peer.request("session/set_mode", params)
    };
    world.model.runs(WHERE).says("Done.");
    let turn = editor.begin("work");
    editor.question();

    choose(&mut editor, "auto");

    editor.finish(turn);
    assert_eq!(world.model.last_result(), "sandboxed\n");
    let leaving = choose(&mut editor, "default");
    editor.response(leaving);
    world.model.runs(WHERE).says("Done.");
    let turn = editor.begin("again");
    let question = editor.question();
    editor.choose(&question, "allow_once");
    editor.finish(turn);
    assert_eq!(world.model.last_result(), "unconfined\n");
}
