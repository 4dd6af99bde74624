//! `wstack run`, and the commands around a turn.

use std::fs::File;

use crate::support::*;

#[test]
fn the_model_reads_edits_and_runs_a_command() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world.write("sum.sh", "echo $((2 - 2))\n");
        world.model.calls("read", json!({ "path": "sum.sh" }));
        world.model.replies(Reply::text("Found it.").and_call(
            "edit",
            json!({ "path": "sum.sh", "old_string": "-", "new_string": "+" }),
        ));
        world.model.runs("sh sum.sh").says("It prints 4 now.");

        let ran = world.run(&["--yolo"], "fix the sum").exits(0);

        assert_eq!(ran.stdout, "It prints 4 now.\n");
        assert_has(&ran.stderr, "● bash sh sum.sh");
        assert_eq!(
            world.model.last_request().results(),
            ["1\techo $((2 - 2))\n", "Edited sum.sh at line 1.", "4\n"]
        );
    }
}

#[test]
fn json_prints_one_event_a_line() {
    let world = World::new();
    world.model.runs("echo hi").says("All done.");

    let events = world.run(&["--yolo", "--json"], "go").exits(0).events();

    let mut types: Vec<_> = events.iter().map(|event| text(&event["type"])).collect();
    types.dedup();
    let step = [
        "provider.response",
        "tool.started",
        "tool.result",
        "text.delta",
        "provider.response",
    ];
    assert_eq!(
        types,
        [
            &["turn.queued", "turn.started", "prompt.frozen"],
            &step[..],
            &["turn.completed"]
        ]
        .concat()
    );
    assert_eq!(events.last().unwrap()["answer"], "All done.");
}

#[test]
fn events_say_how_to_show_a_call_whether_it_runs_or_is_refused() {
    let world = World::new();
    world.write("a.txt", "one\n");
    world.model.calls("read", json!({ "path": "a.txt" }));
    world.model.runs("touch b.txt").says("I may not.");

    let events = world.run(&["--json"], "go").exits(3).events();

    let presentations = |kind| -> Vec<_> {
        let events = of_type(&events, kind);
        events
            .iter()
            .map(|event| event["presentation"].clone())
            .collect()
    };
    let read = json!({ "kind": "read", "output": "material" });
    let run = json!({ "kind": "run", "output": "log" });
    assert_eq!(presentations("tool.started"), std::slice::from_ref(&read));
    assert_eq!(presentations("tool.result"), [read, run]);
}

#[test]
fn piped_input_joins_the_prompt() {
    let world = World::new();
    world.write("log", "error: it broke\n");
    world.model.says("I see.");

    Running::start(
        world
            .turn(&[], "explain")
            .stdin(File::open(world.path("log")).unwrap()),
    )
    .finish()
    .ok();

    assert_eq!(
        world.model.last_request().prompts(),
        ["explain\n\nerror: it broke\n"]
    );
    world.wstack(&["run"]).fails(2, "there is no prompt");
}

#[test]
fn a_terminal_gets_the_reply_as_it_arrives_and_no_escape_from_it() {
    let (world, gate) = (World::new(), Gate::default());
    world
        .model
        .replies(Reply::text("First \u{1b}[2J second").held_at("second", &gate));

    let client = Running::on_terminal(world.turn(&[], "go"));
    client.wait_for("First ");
    gate.open();

    assert_has(client.finish().ok(), "First \\u{1b}[2J second");
}

#[test]
fn a_closed_terminal_leaves_the_turn_running_for_another_to_attach() {
    let world = World::new();
    world
        .model
        .runs(&format!("{WAIT_FOR_GO}; echo survived"))
        .says("Finished.");
    let client = world.start(&["--yolo", "--name", "long"], "take your time");
    world.pid_in("pid");

    client.signal(Signal::HUP);
    assert_eq!(client.finish().status, None);
    let attached = world.spawn(&["attach", "long"]);
    attached.wait_for("● bash");
    world.let_command_finish();

    let transcript = attached.finish().ok();
    ["> take your time", "  survived", "Finished."]
        .iter()
        .for_each(|part| assert_has(&transcript, part));
    assert_eq!(world.wstack(&["sessions", "show", "long"]).ok(), transcript);
    assert_eq!(world.wstack(&["wait", "long"]).ok(), "Finished.\n");
}

#[test]
fn a_queued_run_does_not_show_the_running_call_as_failed() {
    let world = World::new();
    world
        .model
        .runs(&format!("{WAIT_FOR_GO}; echo fine"))
        .says("First.")
        .says("Second.");
    let first = world.start(&["--yolo"], "go");
    world.pid_in("pid");
    let queued = world.start(&["--continue"], "go on");
    queued.wait_for("Queued behind the running turn");

    world.let_command_finish();

    first.finish().ok();
    assert_has(&queued.finish().exits(0).stderr, "● bash\n  fine\n");
}

#[test]
fn ctrl_c_and_sigterm_cancel_the_turn() {
    for which in [Signal::INT, Signal::TERM] {
        let world = World::new();
        world.model.runs(WAIT_FOR_GO);
        let client = world.start(&["--yolo"], "go");
        let command = world.pid_in("pid");

        client.signal(which);

        client.finish().fails(130, "cancelled");
        assert!(!is_alive(command));
    }
}

#[test]
fn limits_stop_the_turn_short_and_name_their_key() {
    let world = World::new();
    world.configure(json!({ "tools": { "maxIterations": 2 } }));
    world.model.runs("true").runs("true");
    world.run(&["--yolo"], "go").fails(3, "tools.maxIterations");

    world.model.runs(WAIT_FOR_GO);
    world
        .run(&["--yolo", "--continue", "--timeout", "3s"], "go on")
        .fails(3, "--timeout");

    world.model.says("Carried on.");
    assert_eq!(world.run(&["--continue"], "and on").ok(), "Carried on.\n");
    assert_eq!(
        world.model.last_request().prompts(),
        ["go", "go on", "and on"]
    );
}

#[test]
fn instructions_are_read_from_the_root_down() {
    let world = World::new();
    world.git("init -q");
    world.write("../home/AGENTS.md", "user rule");
    world.write("AGENTS.md", "root rule");
    world.write("CLAUDE.md", "shadowed rule");
    world.write("app/CLAUDE.md", "app rule");
    world.write("../private", "not for the model");
    std::fs::create_dir(world.path(".wrongstack")).unwrap();
    std::os::unix::fs::symlink(
        world.path("../private"),
        world.path(".wrongstack/AGENTS.md"),
    )
    .unwrap();
    world.model.says("ok");

    Running::start(world.turn(&[], "go").current_dir(world.path("app")))
        .finish()
        .ok();

    let request = world.model.last_request();
    let rules: Vec<_> = request
        .system()
        .lines()
        .filter(|line| line.ends_with(" rule"))
        .collect();
    assert_eq!(rules, ["user rule", "root rule", "app rule"]);
    assert_lacks(request.system(), "not for the model");
}

#[test]
fn the_request_is_small_and_only_grows_at_its_end() {
    let world = World::on(Wire::Chat);
    world.write("AGENTS.md", "old rule");
    world
        .model
        .runs("echo new rule > AGENTS.md")
        .says("one")
        .says("two");
    world.run(&["--yolo"], "first").ok();
    world.wstack(&["daemon", "restart"]).ok();
    world.run(&["--continue"], "second").ok();

    let requests = world.model.requests();
    assert!(requests[0].size < 10_000, "{}", requests[0].size);
    assert_eq!(
        requests[0].tools(),
        [
            "read",
            "write",
            "edit",
            "glob",
            "grep",
            "bash",
            "todo",
            "tool_search",
            "tool_use"
        ]
    );
    for pair in requests.windows(2) {
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
        assert!(pair[1].messages().starts_with(pair[0].messages()));
    }
    assert_has(requests[2].prompts()[1], "new rule");
}

#[test]
fn a_small_model_gets_the_compact_profile() {
    let world = World::new();
    world.model.says("ok").says("ok");

    world
        .wstack(&["run", "--model", "openai-compatible/smollm2", "go"])
        .ok();
    world.configure(json!({ "modelRuntime": { "profile": "full" } }));
    world
        .wstack(&["run", "--model", "openai-compatible/smollm2", "go"])
        .ok();

    let requests = world.model.requests();
    assert_eq!(requests[0].tools(), ["read", "write", "edit", "bash"]);
    assert!(requests[0].size < 1300, "{}", requests[0].size);
    assert_eq!(requests[1].tools().len(), 9);
}

#[test]
fn sessions_are_listed_by_project_and_removed_on_request() {
    let world = World::new();
    world
        .model
        .says("one")
        .says("two")
        .says("elsewhere")
        .says("again");
    world.run(&["--name", "first"], &"日".repeat(500)).ok();
    world.run(&[], "second").ok();
    Running::start(world.turn(&[], "third").current_dir(world.path("../user")))
        .finish()
        .ok();
    world.run(&["--session", "first"], "once more").ok();
    world.bash("true").ok();

    let sessions = world.sessions();
    assert_eq!(
        sessions.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        [&json!("first"), &Value::Null]
    );
    assert_eq!(sessions[0]["title"], "日".repeat(72) + "…");
    assert_eq!(
        world
            .wstack(&["sessions", "list", "--all", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        4
    );

    let journal = world.journal(text(&sessions[0]["id"]));
    world
        .wstack(&["sessions", "rm", "--yes", &text(&sessions[0]["id"])[..8]])
        .ok();
    assert!(!journal.exists());
    assert_eq!(world.sessions().len(), 1);
    world
        .wstack(&["attach", "first"])
        .fails(1, "there is no session `first`");
}

#[test]
fn invalid_tool_input_goes_back_to_the_model() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        let mut reply = Reply::call("reed", json!({})).and_call("read", json!({ "path": 7 }));
        reply = reply
            .and_call("read", json!({ "paht": "a" }))
            .and_call("write", json!({ "path": "a" }));
        // Gemini passes on only the calls that it could parse.
        reply
            .calls
            .extend((wire != Wire::Gemini).then(|| ("bash".into(), "{\"command\": oops".into())));
        let count = reply.calls.len();
        world.model.replies(reply).says("Sorry.");

        world.run(&["--yolo"], "go").ok();

        let causes = [
            "did you mean `read`?",
            "`path`: invalid type",
            "did you mean `path`?",
            "missing field `content`",
            "not valid JSON",
        ];
        let results = world.model.last_request().results();
        assert_eq!(results.len(), count);
        results
            .iter()
            .zip(causes)
            .for_each(|(result, cause)| assert_has(result, cause));
        assert_has(&results[3], "it takes {path: string, content: string}");
    }
}
