//! Sessions that work for another.

use std::collections::{HashMap, VecDeque};

use crate::support::*;

/// A script for each agent, chosen by the first word of its first prompt.
fn scripted<const N: usize>(scripts: [(&'static str, Vec<Reply>); N]) -> World {
    let (world, mut scripts) = (
        World::new(),
        HashMap::from(scripts.map(|(name, it)| (name, VecDeque::from(it)))),
    );
    world.model.answers_with(move |request| {
        let next = scripts
            .get_mut(first_word(request))
            .and_then(VecDeque::pop_front);
        next.unwrap_or_else(|| Reply::failure(400, "this agent's script has run out"))
    });
    world
}

fn first_word(request: &Request) -> &str {
    request.prompts()[0].split_whitespace().next().unwrap()
}

fn last_of(world: &World, agent: &str) -> Request {
    world
        .model
        .requests()
        .into_iter()
        .rfind(|request| first_word(request) == agent)
        .unwrap()
}

fn subagents(world: &World) -> Vec<Value> {
    let all = world
        .wstack(&["sessions", "list", "--all", "--json"])
        .json();
    all.as_array()
        .unwrap()
        .iter()
        .filter(|it| it["origin"] == "subagent")
        .cloned()
        .collect()
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

fn delegate(input: Value) -> Reply {
    Reply::call("delegate", input)
}

fn says(text: &str) -> Reply {
    Reply::text(text)
}

#[test]
fn a_subagent_is_a_session_whose_answer_and_cost_go_to_its_parent() {
    let task = json!({ "task": "child writes", "name": "writer", "model": "claude-haiku-4-5", "systemPromptOverride": "Be a poet." });
    let write = Reply::call("write", json!({ "path": "src/a.txt", "content": "x" }));
    let claim = Reply::call("lease_claim", json!({ "paths": ["src/"] }));
    let world = scripted([
        ("parent", vec![claim, delegate(task), says("Done.")]),
        ("child", vec![write, says("Wrote it.")]),
    ]);

    assert_has(
        world.run(&["--accept-edits"], "parent").exits(0).stderr,
        "cost $0.0165",
    );

    let result = last_of(&world, "parent").results().pop().unwrap();
    assert!(
        result.ends_with("completed; cost $0.0030.\nFiles changed: src/a.txt\n> Wrote it."),
        "{result}"
    );
    assert!(last_of(&world, "child").system().starts_with("Be a poet."));
    assert_has(world.wstack(&["attach", "writer"]).ok(), "Wrote it.");
    assert_eq!(
        (world.sessions().len(), &subagents(&world)[0]["parent"]),
        (1, &world.sessions()[0]["id"])
    );
    assert_eq!(
        world.wstack(&["cost", "--json"]).json()["total"]["calls"],
        5
    );
}

#[test]
fn a_subagent_has_no_more_rights_than_its_parent() {
    for (flags, task, refusal) in [
        (&["--accept-edits"][..], "child", "needs approval"),
        (
            &["--yolo", "--mode", "plan"],
            "/mode default",
            "plan mode is read-only",
        ),
        (&["--yolo", "--sandbox"], "child", "the sandbox blocked"),
    ] {
        let child = (
            task.split(' ').next().unwrap(),
            vec![bash("touch ../outside"), says("Could not.")],
        );
        let world = scripted([
            (
                "parent",
                vec![delegate(json!({ "task": task })), says("Done.")],
            ),
            child.clone(),
        ]);
        if flags.contains(&"--sandbox") && !cfg!(target_os = "linux") {
            continue;
        }

        world
            .run(flags, "parent")
            .exits(if refusal == "needs approval" { 3 } else { 0 });

        assert_has(&last_of(&world, child.0).results()[0], refusal);
        assert!(!world.has("../outside"));
    }
}

#[test]
fn a_subagents_request_is_put_to_whoever_follows_the_parent() {
    let parent = vec![
        delegate(json!({ "task": "child", "role": "tester" })),
        says("Done."),
    ];
    let world = scripted([
        ("parent", parent),
        ("child", vec![bash("touch a"), says("Ran.")]),
    ]);
    let mut terminal = Running::on_terminal(world.turn(&[], "parent"));

    assert_has(terminal.wait_for("Allow?"), "? tester@");
    terminal.type_line("y");

    terminal.finish().ok();
    assert!(world.has("a"));
}

#[test]
fn a_subagent_stops_at_its_own_budget_and_at_its_parents() {
    let steps = || {
        (0..9)
            .map(|step| bash(&format!("echo {step}")))
            .collect::<Vec<_>>()
    };
    for (limit, value, saying) in [
        ("maxCostUsd", json!(0.009), "the cap is $0.009"),
        ("maxIterations", json!(2), "limit of 2 steps"),
        ("maxToolCalls", json!(2), "limit of 2 tool calls"),
        ("maxTokens", json!(2000), "limit of 2000 tokens"),
    ] {
        let world = scripted([
            (
                "parent",
                vec![
                    delegate(json!({ "task": "child", limit: value })),
                    says("Done."),
                ],
            ),
            ("child", steps()),
        ]);
        world.run(&["--yolo"], "parent").ok();
        assert_has(&last_of(&world, "parent").results()[0], saying);
        assert_eq!(world.model.requests().len(), 4);
    }

    let world = scripted([
        (
            "parent",
            vec![delegate(json!({ "task": "child", "maxCostUsd": 5 }))],
        ),
        ("child", steps()),
    ]);
    world
        .run(&["--yolo", "--max-cost", "0.0135"], "parent")
        .fails(3, "the turn has spent $0.0135");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn cancelling_the_parent_ends_its_subagents_and_theirs() {
    let world = scripted([
        ("parent", vec![delegate(json!({ "task": "child" }))]),
        (
            "child",
            vec![
                Reply::call("spawn_subagent", json!({ "description": "grandchild" })),
                says("Left it running."),
            ],
        ),
        (
            "grandchild",
            vec![delegate(json!({ "task": "too deep" })), bash(WAIT_FOR_GO)],
        ),
    ]);
    let session = world.detach(&["--yolo"], "parent");
    let pid = world.pid_in("pid");

    world.wstack(&["cancel", &session]).ok();

    assert!(!is_alive(pid));
    assert_eq!(
        Vec::from_iter(subagents(&world).iter().map(|it| text(&it["outcome"]))),
        ["cancelled"; 2]
    );
    assert_has(
        &last_of(&world, "grandchild").results()[0],
        "subagents.maxDepth",
    );
}

#[test]
fn spawned_subagents_work_side_by_side_and_can_be_terminated_or_reused() {
    let spawn = |name: &str| json!({ "name": name, "description": name });
    let parent = vec![
        Reply::call("spawn_subagent", spawn("slow"))
            .and_call("spawn_subagent", spawn("quick"))
            .and_call("spawn_subagent", spawn("extra")),
        bash("until [ -e pid ]; do sleep 0.02; done"),
        Reply::call("fleet", json!({}))
            .and_call("terminate_subagent", json!({ "subagentId": "slow" })),
        Reply::call("await_tasks", json!({})),
        Reply::call(
            "assign_task",
            json!({ "subagentId": "quick", "description": "again" }),
        ),
        says("Forgot to wait."),
        says("Done."),
    ];
    let world = scripted([
        ("parent", parent),
        ("slow", vec![bash(WAIT_FOR_GO)]),
        ("quick", vec![says("First."), says("Second.")]),
    ]);
    world.configure(json!({ "subagents": { "maxTasks": 2 } }));

    assert_eq!(world.run(&["--yolo"], "parent").ok(), "Done.\n");

    let request = last_of(&world, "parent");
    let expected = [
        "Started slow@",
        "Started quick@",
        "subagents.maxTasks",
        "",
        "(running)",
        "did not complete (cancelled)",
        "> First.",
    ];
    request
        .results()
        .iter()
        .zip(expected)
        .for_each(|(result, part)| assert_has(result, part));
    assert!(request.prompts().pop().unwrap().ends_with("> Second."));
}

#[test]
fn a_restart_resumes_both_parent_and_subagent() {
    let parent = vec![
        delegate(json!({ "task": "child" })),
        Reply::call("await_tasks", json!({})),
        says("Done."),
    ];
    let world = scripted([
        ("parent", parent),
        ("child", vec![bash(WAIT_FOR_GO), says("Finished.")]),
    ]);
    let session = world.detach(&["--yolo"], "parent");
    world.pid_in("pid");
    let mut events = world.subscribe(&session);

    let restart = world.spawn(&["daemon", "restart"]);
    events.events_until("turn.suspended");
    world.let_command_finish();
    restart.finish().ok();

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
    assert_has(
        last_of(&world, "parent").results().pop().unwrap(),
        "> Finished.",
    );
}

#[test]
fn a_result_names_the_todos_that_its_own_task_left_open() {
    let list = |first_status: &str| {
        let todos = json!([
            { "id": "1", "content": "Read the notes", "status": first_status },
            { "id": "2", "content": "Write the manual", "status": "pending" },
        ]);
        Reply::call("todo", json!({ "todos": todos }))
    };
    let look = Reply::call("todo", json!({}));
    let assign = json!({ "subagentId": "writer", "description": "One more thing." });
    let parent = vec![
        delegate(json!({ "task": "child works", "name": "writer" })),
        Reply::call("assign_task", assign),
        Reply::call("await_tasks", json!({})),
        says("Done."),
    ];
    let child = vec![
        list("in_progress"),
        list("completed"),
        look,
        says("Half of it."),
        says("That too."),
    ];
    let world = scripted([("parent", parent), ("child", child)]);

    world.run(&[], "parent").exits(0);

    let results = last_of(&world, "parent").results();
    assert_has(&results[0], "\nLeft open: Write the manual\n");
    assert_has(&results[2], "> That too.");
    assert_lacks(&results[2], "Left open");
}
