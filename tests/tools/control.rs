use super::told;
use crate::support::*;

fn call(tool: &str, input: Value) -> Value {
    json!({ "tool": tool, "input": input })
}

#[test]
fn each_call_of_a_batch_has_its_own_permission_and_guards() {
    let world = World::new();
    world.write("a", "one\n");
    let write = |path: &str| call("write", json!({ "path": path, "content": "x" }));
    let edit = call(
        "edit",
        json!({ "path": "a", "old_string": "one", "new_string": "two" }),
    );
    let calls = [
        call("read", json!({ "path": "a" })),
        edit,
        write(".env"),
        call("bash", json!({ "command": "touch b" })),
        write("c"),
    ];

    let said = told(
        &world,
        &["--accept-edits"],
        "batch_tool_use",
        json!({ "calls": calls }),
    );

    assert!(
        said.starts_with("=== 1. read\n1\tone\n=== 2. edit\nEdited a"),
        "{said}"
    );
    assert_has(&said, "=== 3. write failed\nblocked by path-guard");
    assert_has(&said, "=== 4. bash failed\nthis call needs approval");
    assert_eq!(world.read("a"), "two\n");
    assert_eq!(
        [".env", "b", "c"].map(|name| world.has(name)),
        [false, false, true]
    );

    let said = told(
        &world,
        &["--mode", "plan", "--yolo"],
        "batch_tool_use",
        json!({ "calls": [calls[0], write("d")] }),
    );
    assert_has(said, "1\ttwo\n=== 2. write failed\nplan mode is read-only");
}

#[test]
fn a_batch_stops_when_asked_to_and_shares_its_room() {
    let world = World::new();
    world.write("long", format!("{}\n", "x".repeat(100)).repeat(700));
    world.write("short", "kept whole");
    let read = |path: &str| call("read", json!({ "path": path }));
    let batch = |input: Value| world.tool("batch_tool_use", input);

    let calls = [
        read("missing"),
        read("short"),
        call("write", json!({ "path": "new", "content": "" })),
    ];
    batch(json!({ "calls": calls, "stop_on_error": true }))
        .fails(1, "kept whole\n[1 more call did not run]");
    batch(json!({ "calls": calls, "stop_on_error": true, "parallel": false }))
        .fails(1, "[2 more calls did not run]");
    assert!(!world.has("new"));

    let said = batch(json!({ "calls": [read("long"), read("short"), read("long")] })).ok();
    assert_has(&said, "=== 2. read\n1\tkept whole\n");
    assert_eq!(said.matches("bytes left out").count(), 2);
    batch(json!({ "calls": [call("batch_tool_use", json!({}))] })).fails(1, "cannot hold a batch");
}

#[test]
fn help_explains_one_tool_or_lists_them_all() {
    let world = World::new();
    let help = |input: Value| world.tool("tool_help", input);

    let one = help(json!({ "tool": "git", "include_examples": true })).ok();
    assert_has(
        &one,
        "(confirm, mutating)\n  command (`status` or `log` or ",
    );
    assert_has(&one, r#"Example: `{"command":"status"}`"#);
    assert_has(
        help(json!({ "tool": "tree", "format": "full" })).ok(),
        "Schema: {",
    );
    assert_has(
        help(json!({})).ok(),
        "\nshell:\n  bash: Runs a shell command.\n",
    );
    help(json!({ "tool": "fecth" })).fails(1, "did you mean `fetch`?");
}

#[test]
fn a_search_puts_the_fitting_tool_first() {
    let world = World::new();
    let cases = [
        ("apply a unified diff", "patch"),
        ("rename a variable in many files", "replace"),
        ("directory structure", "tree"),
        ("what changed since the last commit", "diff"),
        ("jq", "json"),
        ("commit", "git"),
        ("download documentation from a url", "fetch"),
        ("web search", "search"),
        ("stop the dev server", "bash_jobs"),
        ("tool_help", "tool_help"),
        ("take a screenshot of the page", "browser_screenshot"),
        ("click a button", "browser_click"),
        ("run the tests", "test"),
        ("add a dependency", "install"),
        ("check types", "typecheck"),
        ("vulnerable packages", "audit"),
        ("playwright", "e2e_plan"),
    ];
    let first = |query: &str| {
        world
            .tool("tool_search", json!({ "query": query }))
            .ok()
            .split(':')
            .next()
            .map(String::from)
    };

    let wrong: Vec<_> = cases
        .iter()
        .map(|(query, tool)| (query, first(query), tool))
        .filter(|(_, found, tool)| found.as_deref() != Some(tool))
        .collect();

    assert!(wrong.is_empty(), "{wrong:?}");
    assert_has(
        world
            .tool("tool_search", json!({ "query": "xylophone" }))
            .ok(),
        "no tool matches",
    );
}
