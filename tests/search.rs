//! `glob`, `grep`, and the tools that concern other tools.

use crate::support::*;

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "build/\n");
    world.write("src/a.rs", "fn one() {}\r\nfn two() {}\r\n");
    world.write("src/deep/b.rs", "// above\nFN three() {}\n");
    ["build/c.rs", "node_modules/d.rs", "../outside/e.rs"]
        .iter()
        .for_each(|name| world.write(name, "fn hidden() {}\n"));
    world.write("blob.rs.bin", b"\0fn hidden()");
    std::os::unix::fs::symlink(world.path("../outside"), world.path("link")).unwrap();
    world
}

#[test]
fn glob_lists_what_is_not_ignored() {
    let world = project();
    let glob = |input: Value| world.tool("glob", input);

    assert_eq!(
        glob(json!({ "pattern": "*.rs" })).ok(),
        "src/a.rs\nsrc/deep/b.rs\n"
    );
    assert_eq!(glob(json!({ "pattern": "src/*.rs" })).ok(), "src/a.rs\n");
    assert_eq!(
        glob(json!({ "pattern": "**/*.rs", "limit": 1 })).ok(),
        "src/a.rs\n[1 more left out; narrow the pattern or the path]\n"
    );
    assert_eq!(
        glob(json!({ "pattern": "*.go" })).ok(),
        "[no files match; ignored files are not listed]\n"
    );
    assert_eq!(
        glob(json!({ "pattern": "node_modules/*.rs" })).ok(),
        "node_modules/d.rs\n"
    );
    assert_eq!(
        glob(json!({ "pattern": "src/deep/" })).ok(),
        "src/deep/b.rs\n"
    );
    assert_eq!(
        glob(json!({ "pattern": "!a.rs", "path": "src" })).ok(),
        "src/deep/b.rs\n"
    );
    assert_has(glob(json!({ "pattern": "link/*" })).ok(), "no files match");
    glob(json!({ "pattern": "[" })).fails(1, "is not a glob");
}

#[test]
fn globs_take_lists_exclusions_and_the_brackets_of_routes() {
    let world = World::new();
    world.git("init -q");
    world.write("../.gitignore", "*\n");
    [
        "app/[id]/page.tsx",
        "app/i/page.tsx",
        "app/[...all].ts",
        "b.md",
    ]
    .iter()
    .for_each(|name| world.write(name, ""));
    let glob = |pattern: &str| world.tool("glob", json!({ "pattern": pattern })).ok();

    assert_eq!(glob("app/[id]/*.tsx"), "app/[id]/page.tsx\n");
    assert_eq!(glob("app/[a-z]/*.tsx"), "app/i/page.tsx\n");
    assert_eq!(glob("[...all].ts, *.md"), "app/[...all].ts\nb.md\n");
    assert_eq!(glob("!app"), "b.md\n");
}

#[test]
fn grep_shows_counts_and_limits_matches() {
    let world = project();
    let grep = |input: Value| world.tool("grep", input);

    assert_eq!(
        grep(json!({ "pattern": "^fn .*\\}$" })).ok(),
        "src/a.rs:1:fn one() {}\nsrc/a.rs:2:fn two() {}\n"
    );
    assert_eq!(
        grep(json!({ "pattern": "three", "context_lines": 1 })).ok(),
        "src/deep/b.rs-1-// above\nsrc/deep/b.rs:2:FN three() {}\n"
    );
    let counted = grep(
        json!({ "pattern": "fn", "case_insensitive": true, "output_mode": "count", "limit": 1 }),
    )
    .ok();
    assert_eq!(
        counted,
        "src/a.rs:2\n[3 matching lines in all]\n[1 more left out; narrow the search]\n"
    );
    assert_eq!(
        grep(json!({ "pattern": "\\(", "glob": "b.*", "output_mode": "files_with_matches" })).ok(),
        "src/deep/b.rs\n"
    );
    assert_eq!(
        grep(json!({ "pattern": "hidden" })).ok(),
        "[no matches]\n[binary files not searched, unless named as `path`: 1]\n"
    );
    assert_eq!(
        grep(json!({ "pattern": "hidden", "path": "blob.rs.bin" })).ok(),
        "blob.rs.bin:1:\u{fffd}fn hidden()\n"
    );
    world.write("long.js", "a, ".repeat(1000) + "needle");
    assert!(
        grep(json!({ "pattern": "needle" }))
            .ok()
            .ends_with(" a, a, needle\n")
    );
    grep(json!({ "pattern": "one(" })).fails(1, "the pattern is not valid");
    grep(json!({ "pattern": "a".repeat(513) })).fails(1, "the limit is 512");
    assert_eq!(
        grep(json!({ "pattern": "\\(", "limit": 1 })).ok(),
        "src/a.rs:1:fn one() {}\n[2 more left out; narrow the search]\n"
    );
}

#[test]
fn reads_run_together_and_a_write_waits_for_them() {
    let world = project();
    let reads = Reply::call("read", json!({ "path": "src/a.rs" }))
        .and_call("grep", json!({ "pattern": "one" }));
    world
        .model
        .replies(reads.and_call("write", json!({ "path": "new", "content": "" })))
        .says("ok");

    let events = world.run(&["--yolo", "--json"], "go").events();

    let order: Vec<_> = events
        .iter()
        .filter_map(|event| text(&event["type"]).strip_prefix("tool."))
        .collect();
    assert_eq!(
        order,
        [
            "started", "started", "result", "result", "started", "result"
        ]
    );
}

#[test]
fn a_deferred_tool_is_found_and_called() {
    let world = World::new();
    world.model.calls(
        "tool_search",
        json!({ "query": "cost summary", "limit": 1 }),
    );
    world
        .model
        .calls("tool_use", json!({ "tool": "cost_summary" }))
        .calls("cost_summary", json!({}))
        .says("ok");

    world.run(&[], "go").ok();

    let results = world.model.last_request().results();
    assert!(
        results[0].starts_with("cost_summary: Shows"),
        "{}",
        results[0]
    );
    assert_has(&results[1], "\"calls\": 2");
    assert_has(&results[2], "\"calls\": 3");
    assert_eq!(
        world
            .tool(
                "tool_search",
                json!({ "tags": ["cost-tracker"], "mutating": true })
            )
            .ok()
            .lines()
            .count(),
        2
    );
}

#[test]
fn tools_are_listed_with_their_permission() {
    let tools = World::new().wstack(&["tool", "list", "--json"]).json();
    let find = |name: &str| {
        tools
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| json!([it["permission"], it["mutating"]]))
    };

    assert_eq!(find("read"), Some(json!(["auto", false])));
    assert_eq!(find("bash"), Some(json!(["confirm", true])));
    assert_eq!(find("cost_reset"), Some(json!(["auto", true])));
}

#[test]
fn the_todo_list_outlives_the_daemon_and_clears_when_done() {
    let world = World::new();
    let item = |status: &str| json!({ "todos": [{ "id": "1", "content": "Test", "status": status, "activeForm": "Testing" }] });

    world.tool("todo", item("in_progress")).ok();
    world.kill_daemon();
    assert_eq!(world.tool("todo", json!({})).ok(), "[>] 1: Testing\n");

    assert_eq!(world.tool("todo", item("completed")).ok(), "[x] 1: Test\n");
    assert_eq!(world.tool("todo", json!({})).ok(), "The list is empty.\n");
}
