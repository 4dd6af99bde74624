//! The tools with which an agent hands out tasks, and what keeps those within its own rights.

use super::crew::Crew;
use crate::support::*;

const TOOL: &str = "hand_out_tasks";

fn one_task(name: &str, prompt: &str) -> Value {
    json!({ "tasks": [{ "name": name, "prompt": prompt }] })
}

/// Has an agent make one call in a turn with these flags, and returns what it was answered.
#[track_caller]
fn call(crew: &Crew, flags: &[&str], tool: &str, input: Value) -> String {
    crew.model.calls(tool, input);
    let events = crew
        .run(&[flags, &["--json"]].concat(), "Split it.")
        .events();
    let results = of_type(&events, "tool.result");
    text(&results.last().unwrap()["content"]).into()
}

#[test]
#[cfg(target_os = "linux")]
fn an_agent_splits_a_goal_and_looks_at_its_tasks() {
    let crew = Crew::new();
    crew.finish("persons", "say: Hello.", &[]);
    let tasks = json!({ "tasks": [
        { "name": "one", "prompt": "/plan\nrun: echo a > a.txt" },
        { "name": "two", "prompt": "run: cp a.txt b.txt\nsay: Copied.", "after": ["one"] },
    ] });
    let flags = ["--auto", "--name", "lead", "--verify", "test -e shared.txt"];

    assert_has(call(&crew, &flags, TOOL, tasks), "Queued one, two.");

    let two = crew.settled("two");
    assert_eq!(two["state"], "ready");
    assert_eq!(two["verify"], "test -e shared.txt");
    let events = crew.events(text(&crew.info("one")["sessionId"]));
    let prompt = text(&of_type(&events, "turn.started")[0]["prompt"]);
    assert!(
        prompt.starts_with("[A task from the agent lead@"),
        "{prompt}"
    );
    let shown = call(&crew, &["--session", "lead"], "check_tasks", json!({}));
    assert_has(&shown, "two: ready; +1 -0 in 1 file, verified");
    assert_has(&shown, "> Copied.");
    assert_lacks(&shown, "persons");
    assert!(!crew.model.last_request().tools().contains(&TOOL));

    let after = json!({ "tasks": [{ "name": "x", "prompt": "go", "after": ["persons"] }] });
    assert_has(call(&crew, &["--auto"], TOOL, after), "you have no task");
    assert_eq!(crew.subjects(), ["Begin"]);
}

#[test]
fn without_auto_the_call_asks_and_so_do_its_tasks() {
    let crew = Crew::new();
    let task = || one_task("one", "run: touch a.txt");

    assert_has(call(&crew, &["--accept-edits"], TOOL, task()), "approval");
    let flags = ["--yolo", "--mode", "plan"];
    assert_has(call(&crew, &flags, TOOL, task()), "read-only");
    crew.tool(TOOL, task()).fails(1, "`wstack task`");

    assert_has(call(&crew, &["--allow", TOOL], TOOL, task()), "Queued one.");
    let info = crew.until("one", "reason", "approval");
    assert_eq!(info["request"]["subject"], "touch a.txt");
}

#[test]
fn tasks_cannot_multiply() {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "maxFromAgents": 2 } }));
    let hand_out = |flags: &[&str], name| {
        let answer = call(&crew, flags, TOOL, one_task(name, "say: Hello."));
        if answer.contains("Queued") {
            crew.settled(name);
        }
        answer
    };
    let again = ["--yolo", "--session", "lead"];
    hand_out(&["--yolo", "--name", "lead"], "one");

    let nested = hand_out(&["--yolo", "--session", "one"], "nested");
    assert_has(nested, "a task from an agent");
    assert_has(hand_out(&again, "two"), "Queued");
    assert_has(hand_out(&["--yolo"], "other"), "room for 0 more tasks");
    crew.wstack(&["drop", "two"]).ok();
    crew.wstack(&["daemon", "restart"]).ok();
    assert_has(hand_out(&again, "three"), "room for 0 more tasks");
    assert_has(hand_out(&["--yolo"], "other"), "Queued");

    crew.wstack(&["drop", "other"]).ok();
    crew.model.calls("delegate", json!({ "task": "Split it." }));
    crew.model.calls(TOOL, one_task("deep", "go"));
    crew.model.take_requests();
    crew.run(&["--yolo"], "go").ok();
    assert_has(&crew.model.requests()[2].results()[0], "a subagent");
}

#[test]
fn an_agent_and_its_tasks_together_keep_to_its_cap() {
    let crew = Crew::new();
    // Each of the scripted model's replies then costs one dollar.
    let prices = json!({ crew.wire.model(): { "input": 1000, "output": 0 } });
    crew.set(json!({ "extensions": { "cost-tracker": { "pricingOverrides": prices } } }));
    crew.model.calls(TOOL, one_task("busy", "Work."));
    crew.model.answers_with(|request| {
        if request
            .prompts()
            .concat()
            .contains("[A task from the agent")
        {
            return Reply::text("Done.");
        }
        let step = request.messages().len();
        Reply::call("bash", json!({ "command": format!("echo {step}") }))
    });

    let ran = crew.run(&["--yolo", "--max-cost", "5"], "Split it.");

    // The agent has spent three dollars, and set two aside.
    assert_eq!(ran.status, Some(3));
    assert_eq!(crew.settled("busy")["spend"]["costUsd"], 1.0);
    assert_eq!(crew.model.requests().len(), 4);

    // The queue starts more turns, but only a person gives the task more money.
    std::fs::write(crew.worktree_of("busy").join("a.txt"), "").unwrap();
    crew.wstack(&["land", "busy", "--verify", "test ! -e a.txt"]);
    let stopped = crew.settled("busy");
    assert_has(text(&stopped["detail"]["message"]), "the cap is $2");
    assert_eq!(stopped["spend"]["costUsd"], 2.0);
    crew.wstack(&["tell", "busy", "Go on."]).ok();
    assert!(crew.settled("busy")["spend"]["costUsd"].as_f64() > Some(2.0));
}

#[test]
fn an_agents_tasks_land_by_themselves_only_where_it_could_commit() {
    let crew = Crew::new();
    let landing = |name: &str, command: &str| {
        let mut input = one_task(name, &format!("{name}\nrun: {command}"));
        input["land"] = true.into();
        input
    };
    let try_with = |flags: &[&str]| call(&crew, flags, TOOL, landing("one", "touch a.txt"));

    assert_has(try_with(&["--yolo"]), "main is a protected branch");
    crew.git("symbolic-ref refs/heads/alias refs/heads/main");
    crew.git("symbolic-ref HEAD refs/heads/alias");
    assert_has(try_with(&["--yolo"]), "is a protected branch");
    crew.git("switch --quiet --create side main");
    assert_has(try_with(&["--allow", TOOL]), "you need approval to commit");
    assert_has(
        try_with(&["--yolo", "--worktree"]),
        "your own work does not",
    );
    crew.set(json!({ "permissions": { "bash": { "deny": ["git commit"] } } }));
    assert_has(try_with(&["--yolo"]), "git commit");
    crew.set(json!({}));

    assert_has(try_with(&["--yolo"]), "Queued one.");
    assert_eq!(crew.settled("one")["state"], "landed");
    assert!(crew.has("a.txt"));

    let go = crew.project.with_file_name("go");
    let waiting = format!(
        "until [ -e {} ]; do sleep 0.05; done; touch b.txt",
        go.display()
    );
    call(&crew, &["--yolo"], TOOL, landing("two", &waiting));
    crew.set(json!({ "extensions": { "branch-guard": { "branches": ["si*"] } } }));
    crew.write("../go", "");
    let refused = crew.settled("two");
    assert_has(text(&refused["detail"]["message"]), "side is a protected");
    assert!(!crew.has("b.txt"));
    crew.wstack(&["land", "two"]).ok();
    assert!(crew.has("b.txt"));
}

#[test]
fn an_agents_shell_cannot_hand_out_tell_land_or_drop() {
    let crew = Crew::new();
    crew.finish("one", "run: echo a > a.txt", &[]);
    let program = crew.program.display();

    for arguments in [
        "task two go",
        "tell one more",
        "land one",
        "land one --pr",
        "land --ready",
        "drop one",
    ] {
        for prefix in ["", "env -u WSTACK_SESSION_ID "] {
            let command = json!({ "command": format!("{prefix}{program} {arguments}") });
            let answer = call(&crew, &["--yolo"], "bash", command);
            assert_has(answer, "a process that an agent started may not use");
        }
    }

    assert_eq!(crew.info("one")["state"], "ready");
    assert_eq!(crew.subjects(), ["Begin"]);
}
