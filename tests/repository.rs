//! Promises that this repository makes about itself.

use std::collections::BTreeSet;
use std::path::Path;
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
            "wstack-protocol" => (&["text"], &["reqwest", "sled"]),
            "wstack-client" => (&["protocol"], &["reqwest", "rustls", "sled"]),
            "wstack-text" => (&[], &["reqwest", "tokio"]),
            "wstack-api" => (&["protocol", "text"], &["reqwest", "sled"]),
            "wstack-core" => (
                &["api", "sandbox", "text"],
                &["reqwest", "sled", "interprocess", "jsonrpsee"],
            ),
            "wstack-sandbox" | "wstack-proxy" => (&["api"], &["reqwest", "sled", "interprocess"]),
            "wstack-providers" | "wstack-mcp" => (&["api"], &["sled", "interprocess"]),
            "wstack-toolchain" | "wstack-analysis" => (&["api", "text"], &["sled", "interprocess"]),
            "wstack-tools" => (
                &["analysis", "api", "proxy", "text", "toolchain"],
                &["sled", "interprocess"],
            ),
            "wstack-plugins" => (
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
                    "proxy",
                    "sandbox",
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
            .filter(|dependency| dependency["kind"] != "dev");
        for name in shipped.map(|dependency| text(&dependency["name"])) {
            let allowed = name
                .strip_prefix("wstack-")
                .map_or(!never.contains(&name), |name| ours.contains(&name));
            assert!(allowed, "{} must not depend on {name}", package["name"]);
        }
    }
}

#[test]
fn only_the_one_runner_starts_git() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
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
    let docs_folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let docs: String = files_under(&docs_folder)
        .iter()
        .filter_map(|page| std::fs::read_to_string(page).ok())
        .collect();
    let assert_documented = |name: &str| {
        assert!(
            docs.contains(name),
            "no page has {name}; run `UPDATE_DOCS=1 cargo e2e reference::`"
        );
    };
    let quoted_name = |item: &Value| format!("`{}`", text(&item["name"]));

    let tools = world.wstack(&["tool", "list", "--json"]).json();
    for tool in tools.as_array().unwrap() {
        assert_documented(&quoted_name(tool));
    }

    let plugins = world.wstack(&["plugins", "list", "--json"]).json();
    for plugin in plugins.as_array().unwrap() {
        let options = plugin["optionsSchema"]["properties"].as_object().unwrap();
        for option in options.keys() {
            assert_documented(&format!("`{option}`"));
        }
    }

    let interface = world.rpc().call("rpc.discover", json!({}));
    for method in interface["methods"].as_array().unwrap() {
        assert_has(include_str!("../docs/extend/rpc.md"), &quoted_name(method));
    }

    let config_page = include_str!("../docs/reference/config.md");
    let config = world.wstack(&["config", "show"]).json();
    for (key, value) in config.as_object().unwrap() {
        assert_has(config_page, &format!("`{key}"));
        if let Some(section) = value.as_object()
            && key != "plugins"
            && key != "extensions"
        {
            for name in section.keys() {
                assert_has(config_page, &format!("`{key}.{name}"));
            }
        }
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
