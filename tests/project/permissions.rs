//! Rules, guards, trust and plan mode see the commands that these tools run.

use super::*;

/// Its programs only note that they ran.
fn world() -> World {
    let files = [
        ("package.json", PACKAGE_JSON),
        ("eslint.config.js", ""),
        ("tsconfig.json", "{}"),
        ("a.ts", ""),
    ];
    let world = project(&[], &files).unwrap();
    for program in ["eslint", "tsc", "npm", "prettier"] {
        stand_in(
            &world,
            &format!("node_modules/.bin/{program}"),
            "touch ran; echo {}",
        );
    }
    world
}

/// What the model is told of its call, and whether a program ran.
fn attempt(world: &World, flags: &[&str], tool: &str, input: Value) -> (String, bool) {
    world.model.calls(tool, input).says("Done.");
    let ran = world.run(flags, "go");
    assert_eq!(ran.stdout, "Done.\n", "{}", ran.stderr);
    (
        world.model.last_result(),
        std::fs::remove_file(world.path("ran")).is_ok(),
    )
}

#[test]
fn checks_ask_until_the_project_is_trusted_and_fixes_always_do() {
    let world = world();
    for tool in ["lint", "typecheck", "outdated"] {
        let (said, ran) = attempt(&world, &[], tool, json!({}));
        assert!(said.contains("nobody is there") && !ran, "{tool}: {said}");
    }

    world.wstack(&["trust", "--yes"]).ok();

    for tool in ["lint", "typecheck", "outdated"] {
        assert!(attempt(&world, &[], tool, json!({})).1, "{tool}");
    }
    assert!(!attempt(&world, &[], "lint", json!({ "fix": true })).1);
}

#[test]
fn the_prompt_shows_the_real_command_and_approval_stands_in_for_trust() {
    let world = world();
    world
        .model
        .calls("lint", json!({ "files": "a.ts" }))
        .says("Done.");

    let mut client = Running::on_terminal(world.turn(&[], "go"));
    assert_has(
        client.wait_for("Allow?"),
        "node_modules/.bin/eslint --format=json a.ts",
    );
    client.type_line("y");

    client.finish().ok();
    assert_eq!(world.model.last_result(), "eslint: no problems");
}

#[test]
fn plan_mode_lets_a_trusted_project_be_checked_and_nothing_be_changed() {
    let world = world();
    let flags = ["--mode", "plan", "--yolo"];
    assert!(!attempt(&world, &flags, "lint", json!({})).1);
    world.wstack(&["trust", "--yes"]).ok();

    assert!(attempt(&world, &flags, "lint", json!({})).1);
    for (tool, input) in [
        ("lint", json!({ "fix": true })),
        ("audit", json!({ "fix": true })),
        ("install", json!({})),
    ] {
        let (said, ran) = attempt(&world, &flags, tool, input);
        assert!(
            said.contains("plan mode is read-only") && !ran,
            "{tool}: {said}"
        );
    }
}

#[test]
fn deny_rules_and_guards_hold_under_yolo() {
    let world = world();
    world.write("secret/a.ts", "");
    world.write("kept.ts", "");
    ["bash(tsc)", "read(secret)"]
        .iter()
        .for_each(|rule| _ = world.wstack(&["permissions", "deny", rule]).ok());
    world.configure(json!({
        "extensions": { "dep-guard": { "deny": ["left-pad"] }, "path-guard": { "protected": ["kept.ts"] } },
    }));

    for (tool, input, reason) in [
        ("typecheck", json!({}), "bash(tsc)"),
        ("lint", json!({ "files": "secret/a.ts" }), "read(secret)"),
        ("install", json!({ "packages": "left-pad@1" }), "deny list"),
        (
            "format",
            json!({ "files": "kept.ts", "fixer": "prettier" }),
            "path-guard",
        ),
    ] {
        let (said, ran) = attempt(&world, &["--yolo"], tool, input);
        assert!(said.contains(reason) && !ran, "{tool}: {said}");
    }
}

#[test]
fn the_tools_are_found_by_what_they_do() {
    let world = World::new();
    for (query, tool) in [
        ("vulnerabilities", "audit"),
        ("docstring", "document"),
        ("boilerplate", "scaffold"),
    ] {
        assert_has(
            passes(&world, "tool_search", json!({ "query": query })),
            tool,
        );
    }
}
