//! secret-scanner, cost-tracker, and switching plugins while sessions run.

use crate::support::*;

fn counter(world: &World, plugin: &str, name: &str) -> Value {
    let health = world.wstack(&["plugins", "health", "--json"]).json();
    health
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == plugin)
        .unwrap()["counters"][name]
        .clone()
}

fn write_token() -> Value {
    json!({ "path": "config.js", "content": format!("token = '{}'", github_token()) })
}

#[test]
fn a_secret_is_blocked_even_under_yolo_and_never_stored() {
    let world = World::new();
    world
        .model
        .calls("write", write_token())
        .runs(&format!("echo {}", github_token()));
    world
        .model
        .calls(
            "tool_use",
            json!({ "tool": "write", "input": write_token() }),
        )
        .says("ok");

    world
        .run(&["--yolo"], &format!("use {}", github_token()))
        .ok();

    let request = world.model.last_request();
    request.results().iter().for_each(|result| {
        assert_has(
            result,
            "blocked by secret-scanner: this call holds a secret (github_pat)",
        )
    });
    assert!(!world.has("config.js"));
    assert_lacks(world.stored() + &request.body.to_string(), &github_token());
    assert_eq!(counter(&world, "secret-scanner", "blocked"), 3);
}

#[test]
fn placeholders_are_let_through() {
    let world = World::new();
    for (path, content) in [
        (".env.example", "API_KEY=sk-your-key-here"),
        ("compose.yml", "url: postgres://postgres:postgres@localhost"),
    ] {
        world
            .tool("write", json!({ "path": path, "content": content }))
            .ok();
        assert_eq!(world.read(path), content);
    }
}

#[test]
fn the_other_modes_and_the_matchers_do_what_they_say() {
    let world = World::new();
    let configure =
        |options: Value| world.configure(json!({ "extensions": { "secret-scanner": options } }));
    let read = || world.tool("read", json!({ "path": "config.js" })).ok();

    configure(json!({ "mode": "redact" }));
    assert_has(
        world.tool("write", write_token()).ok(),
        "replaced with a marker",
    );
    assert_eq!(world.read("config.js"), "token = '[REDACTED:github_pat]'");

    configure(json!({ "matcher": "bash" }));
    world.tool("write", write_token()).ok();
    assert_has(
        read(),
        "[REDACTED:github_pat]'\n\n[secret-scanner] This output holds a secret",
    );

    configure(json!({ "postToolUseMatcher": "bash" }));
    assert_has(read(), &github_token());

    configure(json!({ "mode": "allow" }));
    assert_has(
        world.bash(&format!("echo {}", github_token())).ok(),
        &github_token(),
    );
    let status = world.tool("secret_scanner_status", json!({})).json();
    assert_eq!(
        json!([status["options"]["mode"], status["counters"]["allowed"]]),
        json!(["allow", 1])
    );
}

#[test]
fn custom_patterns_are_used_everywhere() {
    let world = World::new();
    let pattern =
        json!({ "type": "internal", "regex": "IAK-[A-F0-9]{8}", "description": "our own keys" });
    world.configure(json!({ "plugins": { "secret-scanner": { "customPatterns": [pattern] } } }));
    world.write("key", "IAK-0123ABCD");

    world
        .bash("echo IAK-0123ABCD")
        .fails(1, "internal: our own keys");
    assert_has(world.bash("cat key").ok(), "[REDACTED:internal]");
    let found = world
        .tool(
            "secret_scanner_test",
            json!({ "text": "one\nIAK-0123ABCD" }),
        )
        .json();
    assert_eq!(
        found["findings"],
        json!([{ "type": "internal", "line": 2 }])
    );
}

#[test]
fn a_private_key_is_hidden_however_it_is_read() {
    let (world, line) = (World::new(), "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ");
    world.write(
        "id",
        format!(
            "-----BEGIN OPENSSH PRIVATE KEY-----\n{line}\n{line}\nAAA=\n-----END OPENSSH PRIVATE KEY-----\n"
        ),
    );

    for output in [
        world.tool("read", json!({ "path": "id" })),
        world.bash("head -2 id"),
        world.tool("grep", json!({ "pattern": "." })),
    ] {
        assert_lacks(output.ok(), line);
    }
}

#[test]
fn a_running_turn_feels_disable_enable_and_reload() {
    let world = World::new();
    let steps: [&[&str]; 3] = [
        &["disable", "secret-scanner", "--project"],
        &["enable", "secret-scanner", "--project"],
        &["reload"],
    ];
    let gates = steps.map(|_| Gate::default());
    for gate in &gates {
        world.model.replies(
            Reply::call(
                "bash",
                json!({ "command": format!("true {}", github_token()) }),
            )
            .held_at("message_stop", gate),
        );
    }
    world.model.says("ok");
    let client = world.start(&["--yolo"], "go");

    for (number, (step, gate)) in steps.iter().zip(&gates).enumerate() {
        world.model.wait_for_requests(number + 1);
        if step[0] == "reload" {
            world.configure(json!({ "extensions": { "secret-scanner": { "mode": "redact" } } }));
        }
        world.wstack(&[&["plugins"], *step].concat()).ok();
        gate.open();
    }

    client.finish().ok();
    let results = world.model.last_request().results();
    assert_eq!(results[0], "[no output]");
    assert_has(&results[1], "blocked by secret-scanner");
    assert_has(&results[2], "replaced with a marker");
}

#[test]
fn plugins_describe_themselves() {
    let world = World::new();
    world.wstack(&["plugins", "disable", "cost-tracker"]).ok();

    let list = world.wstack(&["plugins", "list", "--json"]).json();

    let plugin = list
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "cost-tracker")
        .unwrap();
    assert_eq!(plugin["enabled"], false);
    assert_eq!(
        plugin["tools"],
        json!(["cost_summary", "cost_reset", "cost_export"])
    );
    assert_has(
        world.wstack(&["plugins", "info", "cost-tracker"]).ok(),
        "budgetLimit = 0",
    );
    world
        .tool("cost_summary", json!({}))
        .fails(1, "there is no tool");
    world
        .wstack(&["plugins", "enable", "cost-traker"])
        .fails(2, "did you mean `cost-tracker`?");
    world.configure(json!({ "features": { "plugins": false } }));
    assert_eq!(
        world.wstack(&["plugins", "health", "--json"]).json(),
        json!([])
    );
}

#[test]
fn prices_come_from_overrides_then_the_table_and_are_otherwise_unknown() {
    let world = World::new();
    world.configure(json!({ "extensions": { "cost-tracker": { "pricingOverrides": { "gpt-4o": { "input": 7, "output": 21 } } } } }));
    let costs = [
        ("anthropic/claude-haiku-4-5-20251001", "$0.0015"),
        ("openai-compatible/GPT-4o", "$0.0091"),
        ("openai-compatible/mine", "unknown"),
    ];

    for (model, cost) in costs {
        world.model.says("ok");
        assert_has(
            world.wstack(&["run", "--model", model, "go"]).stderr,
            &format!("cost {cost}"),
        );
    }
    world.kill_daemon();

    assert_has(world.wstack(&["cost"]).ok(), "$0.0106 + unknown");
    assert_eq!(
        world
            .wstack(&["cost", "--json", "--session", &world.latest_session()])
            .json()["total"]["costUsd"],
        Value::Null
    );
}

#[test]
fn a_budget_warns_then_stops_and_outlives_reset_and_restart() {
    let world = World::new();
    world.configure(
        json!({ "extensions": { "cost-tracker": { "budgetLimit": 0.008, "warningThreshold": 50 } } }),
    );
    world.model.runs("true").calls("cost_reset", json!({}));

    let ran = world
        .run(&["--yolo"], "go")
        .fails(3, "extensions.cost-tracker.budgetLimit");
    assert_has(
        ran.stderr,
        "warning: the session has spent $0.0045 of its $0.008 budget",
    );

    world.kill_daemon();
    world
        .run(&["--continue"], "go on")
        .fails(3, "has spent $0.0090");
    let summary = world
        .wstack(&[
            "tool",
            "call",
            "cost_summary",
            "--session",
            &world.latest_session(),
        ])
        .json();
    assert_eq!(summary["total"]["calls"], 0);
}

#[test]
fn an_export_keeps_text_as_text() {
    let mut world = World::new();
    world.env.push(("USER", "=cmd(),x".into()));
    world.configure(
        json!({ "extensions": { "cost-tracker": { "trackPerUser": true, "trackPerModel": false } } }),
    );
    world
        .model
        .replies(
            Reply::call("cost_export", json!({ "format": "csv" }))
                .and_call("cost_summary", json!({})),
        )
        .says("ok");

    world.run(&[], "go").ok();

    let results = world.model.last_request().results();
    assert_eq!(
        results[0].lines().nth(1),
        Some("\"'=cmd(),x\",anthropic/claude-sonnet-4-5,1,0,1000,0,0,100,0.004500")
    );
    assert_lacks(&results[1], "byModel");
    assert_eq!(counter(&world, "cost-tracker", "outputTokens"), 200);
}
