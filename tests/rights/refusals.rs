//! "No" stops the rest of the reply.

use super::*;

const SKIPPED: &str = "did not run, because the user refused an earlier one";

#[test]
fn no_to_the_first_of_four_calls_stops_the_others_and_not_the_next_reply() {
    let world = World::new();
    world.write("notes", "text");
    let calls = [
        bash("rm notes"),
        ("write", json!({ "path": "a", "content": "" })),
        ("read", json!({ "path": "notes" })),
        bash("touch committed"),
    ];
    world
        .model
        .replies(reply_of(calls))
        .runs("touch later")
        .says("Stopped.");

    let mut terminal =
        Running::on_terminal(world.turn(&["--accept-edits", "--allow", "bash(touch)"], "go"));
    terminal.wait_for("Allow?");
    terminal.type_line("n stop");
    terminal.finish().ok();

    let results = world.model.last_request().results();
    assert_has(&results[0], "the user refused this call: stop");
    assert!(
        results[1..4].iter().all(|result| result.contains(SKIPPED)),
        "{results:?}"
    );
    assert_eq!(
        ["notes", "a", "committed", "later"].map(|name| world.has(name)),
        [true, false, false, true]
    );
}

#[test]
fn calls_that_run_together_are_asked_one_at_a_time_and_wait_for_the_answer() {
    let world = World::new();
    world.configure(json!({ "tools": { "restrictToProjectRoot": false } }));
    for name in ["first", "../one", "../two", "last"] {
        world.write(name, "content");
    }
    let reads = ["first", "../one", "../two", "last"].map(|path| ("read", json!({ "path": path })));
    world
        .model
        .replies(reply_of(reads.clone()))
        .says("ok")
        .replies(reply_of(reads))
        .says("ok");

    answering(&world, &[], "go", &["deny"]);
    let results = world.model.last_request().results();
    assert_has(&results[0], "content");
    assert!(
        results[2].contains(SKIPPED) && results[3].contains(SKIPPED),
        "{results:?}"
    );

    let requests = answering(&world, &[], "go", &["approve", "approve"]);
    assert!(text(&requests[0]["subject"]).ends_with("one"));
    assert!(
        world
            .model
            .last_request()
            .results()
            .iter()
            .all(|result| result.contains("content"))
    );
}

#[test]
fn no_inside_a_batch_stops_the_batch_and_what_follows_it() {
    let world = World::new();
    let inner = ["mkdir refused", "touch inner"]
        .map(|command| json!({ "tool": "bash", "input": bash(command).1 }));
    world
        .model
        .replies(reply_of([
            ("batch_tool_use", json!({ "calls": inner })),
            bash("touch outer"),
        ]))
        .says("ok");

    answering(&world, &["--allow", "bash(touch)"], "go", &["deny"]);

    assert_has(
        &world.model.last_request().results()[0],
        "1 more call did not run",
    );
    assert!(!world.has("inner") && !world.has("outer"));
}

#[test]
fn no_to_a_subagent_stops_its_reply_and_its_parents() {
    let world = World::new();
    let parent = reply_of([
        ("delegate", json!({ "task": "child works" })),
        bash("touch by-parent"),
    ]);
    let child = reply_of([bash("mkdir refused"), bash("touch by-child")]);
    let done = Reply::text("ok");
    script_agents(
        &world,
        [
            ("parent", vec![parent, done.clone()]),
            ("child", vec![child, done]),
        ],
    );

    answering(&world, &["--allow", "bash(touch)"], "parent", &["deny"]);

    assert_has(&results_of(&world, "child")[1], SKIPPED);
    assert_has(&results_of(&world, "parent")[1], SKIPPED);
    assert!(!world.has("by-child") && !world.has("by-parent"));
}

#[test]
fn no_to_lifting_a_block_stops_the_reply_and_gives_the_reason() {
    let world = World::new();
    world.write("Cargo.lock", "");
    world
        .model
        .replies(reply_of([bash("rm Cargo.lock"), bash("touch after")]))
        .says("ok");

    let mut terminal = Running::on_terminal(world.turn(&["--yolo"], "go"));
    terminal.wait_for("Lift the block?");
    terminal.type_line("n keep it");
    terminal.finish().ok();

    let results = world.model.last_request().results();
    assert_has(&results[0], "blocked by path-guard");
    assert_has(&results[0], "the user refused this call: keep it");
    assert!(!world.has("after"));
}

#[test]
fn a_rule_or_a_failure_stops_only_its_own_call() {
    let world = World::new();
    world.wstack(&["permissions", "deny", "bash(mkdir)"]).ok();

    results(
        &world,
        &["--yolo"],
        vec![bash("mkdir a"), bash("false"), bash("touch after")],
    );

    assert!(world.has("after"));
}
