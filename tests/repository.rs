//! Promises that this repository makes about itself.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::*;

#[test]
fn crates_depend_only_on_what_the_architecture_allows() {
    let arguments = [
        "metadata",
        "--no-deps",
        "--offline",
        "--format-version",
        "1",
    ];
    let metadata = Running::start(Command::new(env!("CARGO")).args(arguments))
        .finish()
        .json();
    let members = |key: &str| {
        metadata[key]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(
        members("workspace_default_members"),
        members("workspace_members"),
        "`cargo test` must cover every crate"
    );

    for package in metadata["packages"].as_array().unwrap() {
        let (ours, never): (&[&str], &[&str]) = match text(&package["name"]) {
            "wstack" => (&["client", "daemon", "local", "script"], &[]),
            "wstack-local" => (&["protocol"], &["reqwest", "sled"]),
            "wstack-script" => (&[], &["reqwest", "tokio", "interprocess"]),
            "wstack-protocol" => (&[], &["reqwest", "sled"]),
            "wstack-client" => (&["protocol"], &["reqwest", "rustls", "sled"]),
            "wstack-text" => (&[], &["reqwest", "tokio"]),
            "wstack-api" => (&["protocol", "text"], &["reqwest", "sled"]),
            "wstack-core" => (
                &["api", "text"],
                &["reqwest", "sled", "interprocess", "jsonrpsee"],
            ),
            "wstack-providers" | "wstack-mcp" => (&["api"], &["sled", "interprocess"]),
            "wstack-toolchain" | "wstack-analysis" => (&["api", "text"], &["sled", "interprocess"]),
            "wstack-tools" | "wstack-plugins" => (
                &["analysis", "api", "text", "toolchain"],
                &["sled", "interprocess"],
            ),
            "wstack-daemon" => (
                &[
                    "api",
                    "core",
                    "mcp",
                    "plugins",
                    "protocol",
                    "providers",
                    "text",
                    "tools",
                ],
                &[],
            ),
            other => panic!("say here what {other} may depend on"),
        };
        let shipped = package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] != "dev");
        for name in shipped.map(|it| text(&it["name"])) {
            let allowed = name
                .strip_prefix("wstack-")
                .map_or(!never.contains(&name), |name| ours.contains(&name));
            assert!(allowed, "{} must not depend on {name}", package["name"]);
        }
    }
}

#[test]
fn only_the_one_runner_starts_git() {
    let top = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let signs = [
        "::new(\"git\"",
        "::new(\"git.exe\"",
        "which(\"git\"",
        "core.fsmonitor",
        "core.hooksPath",
    ];
    let mut starting = Vec::new();
    for file in ["client", "daemon", "plugins", "protocol"]
        .iter()
        .flat_map(|name| files_under(&top.join(name)))
    {
        if file.extension().is_none_or(|ending| ending != "rs") || file.ends_with("tests.rs") {
            continue;
        }
        let source = std::fs::read_to_string(&file).unwrap();
        let shipped = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let dense: String = shipped.split_whitespace().collect();
        if signs.iter().any(|sign| dense.contains(sign)) {
            starting.push(file);
        }
    }

    assert_eq!(
        starting,
        [top.join("plugins/api/src/git.rs")],
        "start git with `wstack_api::git::Git`"
    );
}

#[test]
fn the_docs_name_every_key_tool_plugin_option_and_method() {
    let world = World::new();
    let names = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|it| format!("`{}`", text(&it["name"])))
            .collect::<Vec<_>>()
    };
    let keys = |object: &Value| object.as_object().unwrap().clone().into_iter();

    let pages = files_under(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"));
    let docs: String = pages
        .iter()
        .filter_map(|page| std::fs::read_to_string(page).ok())
        .collect();
    names(&world.wstack(&["tool", "list", "--json"]).json())
        .iter()
        .for_each(|name| assert_has(&docs, name));
    for plugin in world
        .wstack(&["plugins", "list", "--json"])
        .json()
        .as_array()
        .unwrap()
    {
        keys(&plugin["optionsSchema"]["properties"])
            .for_each(|(key, _)| assert_has(&docs, &format!("`{key}`")));
    }
    let methods = names(&world.rpc().call("rpc.discover", json!({}))["methods"]);
    methods
        .iter()
        .for_each(|name| assert_has(include_str!("../docs/extend/rpc.md"), name));
    for (key, value) in keys(&world.wstack(&["config", "show"]).json()) {
        let inner = value
            .as_object()
            .filter(|_| key != "plugins" && key != "extensions")
            .into_iter()
            .flatten();
        let paths = inner
            .map(|(name, _)| format!("`{key}.{name}"))
            .chain([format!("`{key}")]);
        paths.for_each(|path| assert_has(include_str!("../docs/reference/config.md"), &path));
    }
}

/// Runs two tests of this binary again: one that lacks its program, and one that needs SIGHUP to
/// end a client.
#[test]
fn tests_pass_under_nohup_without_their_programs_and_say_once_what_was_left_out() {
    let mut tests = Command::new("nohup");
    tests
        .arg(std::env::current_exe().unwrap())
        .stdin(std::process::Stdio::null());
    tests.args([
        "acp::sharing::either_side_answers",
        "run::a_closed_terminal_leaves_the_turn_running",
    ]);
    tests
        .env_remove("WSTACK_TEST_CLIENTS")
        .env_remove("WSTACK_TEST_EVERYTHING")
        .env("CI", "true");

    let ran = Running::start(&mut tests).finish().exits(0);

    assert_has(ran.stdout, "2 passed");
    let summary = "Tests left out, in whole or in part: 1. This machine lacks:
  the ACP and MCP packages from npm (1)
To install the programs and run those tests too:
  .ci/with-programs cargo test --locked";
    assert_eq!(ran.stderr.trim_end(), summary);
}
