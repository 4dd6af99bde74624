//! Scripts that are wrong.

use super::*;

#[test]
fn a_syntax_error_names_its_file_and_line_and_nothing_is_installed() {
    let world = World::new();
    world.write("../broken/lib/part.js", "// fine\nlet a;\nlet a;\n");
    let cases = [
        (
            "type A = string;\n\nconst a: A = ;\n",
            "index.ts:3:14: Unexpected token",
        ),
        (
            "import './lib/part.js';",
            "lib/part.js:3:5: Identifier `a` has already been declared",
        ),
        (
            "\nimport { join } from 'node:path';\njoin();",
            "index.ts:2: cannot import `node:path`: there is no Node.js here",
        ),
        (
            "import './gone.ts';",
            "index.ts:1: cannot import `./gone.ts`",
        ),
    ];
    for (source, problem) in cases {
        world
            .wstack(&[
                "plugins",
                "add",
                "--yes",
                &world.write_plugin("broken", json!({}), source),
            ])
            .fails(2, problem);
    }
    assert!(!world.home.join("plugins/broken").exists());
}

#[test]
fn a_wrong_manifest_names_its_line_and_key() {
    let world = World::new();
    let cases = [
        (
            json!({ "permissions": { "netwrok": [] } }),
            "plugin.json:1: `permissions.netwrok`: unknown key (did you mean `network`?)",
        ),
        (
            json!({ "permissions": { "network": ["https://a.example/x"] } }),
            "is not like `api.example.com:443`",
        ),
        (
            json!({ "permissions": { "network": ["*:443"] } }),
            "is not like",
        ),
        (
            json!({ "permissions": { "read": ["../**"] } }),
            "`../**` leaves the project",
        ),
        (json!({ "maxExecutionTimeMs": 0 }), "`maxExecutionTimeMs`"),
        (
            json!({ "main": "../project/a.js" }),
            "has no module `../project/a.js`",
        ),
    ];
    for (manifest, problem) in cases {
        world
            .wstack(&[
                "plugins",
                "add",
                "--yes",
                &world.write_plugin("a", manifest, ""),
            ])
            .fails(2, problem);
    }
    world
        .wstack(&["plugins", "add", "--yes", "."])
        .fails(2, "has no plugin.json");
}

#[test]
fn a_fault_names_the_line_of_the_typescript_source() {
    let world = World::new();
    let source = "interface Thing {\n  a: string;\n}\n\n\nexport default { hooks: {\n  afterToolCall(call: Thing) {\n\n    return call.a.b;\n} } };";
    world.add_plugin("clumsy", json!({}), source);

    assert_eq!(world.bash("echo goes on").ok(), "goes on\n");

    assert_has(
        text(&world.health_of("clumsy")["message"]),
        "afterToolCall hook: index.ts:9: TypeError",
    );
}

#[test]
fn a_script_that_runs_away_is_stopped_while_another_session_goes_on() {
    let cases = [
        ("for (;;) try { for (;;); } catch {}", "1000 ms"),
        ("Array(2 ** 32 - 1).join('')", "1000 ms"),
        ("for (;;) await null", "1000 ms"),
        ("await new Promise(() => {})", "no answer within 1000 ms"),
        (
            "const all = []; for (;;) try { all.push(new Uint8Array(1e6)); } catch {}",
            "more than 32 MiB of memory",
        ),
    ];
    for (runaway, why) in cases {
        let (world, gate) = (World::new(), Gate::default());
        world.configure(json!({ "scripts": { "maxMemoryMb": 32 } }));
        let hooks = format!(
            "async beforeToolCall({{ input }}) {{ if (input.command == 'touch bad') {{ {runaway} }} }},
            afterToolCall: () => ({{ additionalContext: `call ${{globalThis.calls = (globalThis.calls ?? 0) + 1}}` }})"
        );
        world.add_plugin(
            "wild",
            json!({ "maxExecutionTimeMs": 1000 }),
            &hooking(&hooks),
        );
        world.model.runs("echo a").replies(
            Reply::call("bash", json!({ "command": "echo b" })).held_at("message_stop", &gate),
        );
        let bystander = world.start(&["--yolo"], "one");
        world.model.wait_for_requests(2);
        world
            .model
            .runs("touch bad")
            .runs("echo c")
            .says("Done.")
            .says("Done.");

        world.run(&["--yolo"], "two").ok();
        let results = world.model.last_request().results();
        gate.open();
        bystander.finish().ok();

        assert_has(
            &results[0],
            "blocked by wild: its beforeToolCall hook failed",
        );
        assert_eq!(results[1], "c\n\n[wild] call 1", "it is loaded again");
        assert_eq!(
            world.model.last_result(),
            "b\n\n[wild] call 2",
            "the other session's kept its memory"
        );
        let health = world.health_of("wild");
        assert_has(text(&health["message"]), why);
        assert_eq!(
            (
                &health["ok"],
                &health["counters"]["stopped"],
                world.has("bad")
            ),
            (&json!(false), &json!(1), false)
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_crash_and_a_timer_that_loops_are_noticed_between_calls() {
    let world = World::new();
    world.add_plugin(
        "wild",
        json!({ "maxExecutionTimeMs": 1000 }),
        &probing("if (input.loops) setTimeout(() => { for (;;); }); return 'ok'"),
    );
    let says = |why: &str| {
        eventually(why, || {
            text(&world.health_of("wild")["message"])
                .contains(why)
                .then_some(())
        })
    };

    signal(world.children("wstack-script")[0], Signal::KILL);
    says("stopped: its process was killed by signal 9");
    assert_eq!(world.tool("probe", json!({ "loops": true })).ok(), "ok\n");
    says("stopped: it ran for more than 1000 ms without a pause");
    world.wstack(&["plugins", "reload", "wild"]).ok();
    assert_eq!(world.health_of("wild")["ok"], true);
}

#[test]
fn a_hook_that_keeps_failing_is_given_up_for_the_turn() {
    let world = World::new();
    let source = hooking("beforeToolCall() { new Uint8Array(1e9); }");
    world.add_plugin("greedy", json!({ "failurePolicy": "open" }), &source);
    (0..5).for_each(|step| _ = world.model.runs(&format!("echo {step}")));
    world.model.says("Done.");

    assert_has(
        world.run(&["--yolo"], "go").exits(0).stderr,
        "it was stopped 3 times in this turn",
    );

    assert_eq!(world.model.last_result(), "4\n");
    assert_eq!(world.health_of("greedy")["counters"]["stopped"], 3);
}

#[test]
fn errors_that_nothing_catches_show_in_health() {
    let cases = [
        (
            "Promise.reject(new Error('lost'))",
            "uncaught: index.ts:2: lost",
        ),
        (
            "setTimeout(() => nowhere())",
            "ReferenceError: nowhere is not defined",
        ),
        (
            "queueMicrotask(() => { throw 'small'; })",
            "uncaught: small",
        ),
        (
            "(function deeper() { deeper(); })()",
            "call: index.ts:2: RangeError",
        ),
    ];
    for (mistake, problem) in cases {
        let world = World::new();
        world.add_plugin("sloppy", json!({}), &probing(mistake));
        world.tool("probe", json!({}));
        eventually(problem, || {
            text(&world.health_of("sloppy")["message"])
                .contains(problem)
                .then_some(())
        });
    }
}

#[test]
fn a_plugin_that_does_not_load_warns_and_one_that_guards_stops_the_turn() {
    let world = World::new();
    let source = "export default () => { throw new Error('no licence'); }";
    assert_has(
        world.add_plugin("shy", json!({}), source).stderr,
        "shy is unhealthy: load: index.ts:1: no licence",
    );
    world.model.says("Done.");
    assert_has(
        world.run(&[], "go").exits(0).stderr,
        "the plugin shy is not running: index.ts:1: no licence",
    );

    world.add_plugin("shy", json!({ "failurePolicy": "closed" }), source);
    world.run(&[], "go").fails(2, "the guard shy did not load");
}

#[test]
fn cancelling_a_turn_stops_the_scripts_tool() {
    let world = World::new();
    let body = "await api.writeFile('began', ''); await new Promise(() => {})";
    world.add_plugin(
        "slow",
        json!({ "permissions": { "write": ["began"] } }),
        &probing(body),
    );
    world.model.calls("probe", json!({}));
    let client = world.start(&["--yolo"], "go");
    eventually("the tool runs", || world.has("began").then_some(()));

    client.signal(Signal::INT);

    client.finish().exits(130);
    assert_eq!(world.health_of("slow")["ok"], true);
}

#[test]
fn a_guard_that_lacks_a_hook_or_a_readable_manifest_lets_no_turn_run() {
    let world = World::new();
    world.add_plugin(
        "gate",
        json!({ "failurePolicy": "closed" }),
        &hooking("beforeToolCal() {}"),
    );
    world
        .run(&[], "go")
        .fails(2, "one of its hooks was refused");

    world.write(
        "../home/plugins/gate/plugin.json",
        r#"{ "name": "gate", "failure_policy": "closed" }"#,
    );
    world.kill_daemon();
    world
        .run(&[], "go")
        .fails(2, "did you mean `failurePolicy`?");
}
