//! The JSON-RPC interface, as an editor or a script sees it.

use crate::support::*;

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

#[test]
fn discovery_needs_no_handshake_and_every_method_in_it_exists() {
    let world = World::new();
    let mut rpc = Rpc::connect(text(&world.daemon()["socket"]));

    let document = rpc.call("rpc.discover", json!([]));

    assert_has(
        text(&rpc.try_call("session/list", json!({})).unwrap_err()["message"]),
        "before `initialize`",
    );
    let methods = document["methods"].as_array().unwrap();
    let start = methods
        .iter()
        .find(|method| method["name"] == "turn/start")
        .unwrap();
    assert_eq!(
        start["params"][0],
        json!({ "name": "sessionId", "required": true, "schema": { "type": "string" } })
    );
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(
            document
                .pointer(reference.split('"').next().unwrap())
                .is_some()
        );
    }
    rpc.call("initialize", Rpc::hello());
    for method in methods {
        let answer = rpc.try_call(text(&method["name"]), json!(["by position"]));
        assert!(
            answer == Ok(json!(false)) || answer.as_ref().is_err_and(|it| it["code"] == -32602),
            "{answer:?}"
        );
    }
}

#[test]
fn bad_input_gets_an_error_with_a_hint_and_the_connection_lives_on() {
    let world = World::new();
    let mut rpc = world.rpc();
    let huge = request(
        1,
        "session/list",
        json!({ "padding": "x".repeat(17 << 20) }),
    )
    .to_string();
    let lines = [
        ("{not json".to_owned(), -32700, "the line is not JSON"),
        (
            r#"{"id":1,"method":"session/list"}"#.into(),
            -32600,
            "missing field `jsonrpc`",
        ),
        ("7".into(), -32600, "not a JSON-RPC 2.0 request"),
        (huge, -32600, "longer than 16 MiB"),
        (
            request(1, "session/lst", json!({})).to_string(),
            -32601,
            "did you mean `session/list`?",
        ),
        (
            request(1, "session/list", json!({ "limit": "x" })).to_string(),
            -32602,
            "`limit`: invalid type",
        ),
        (
            request(1, "session/create", json!({ "cwd": "here", "env": {} })).to_string(),
            -32602,
            "absolute path",
        ),
        (
            request(
                1,
                "turn/start",
                json!({ "sessionId": "../x", "prompt": "p" }),
            )
            .to_string(),
            -32002,
            "there is no session",
        ),
        (
            request(1, "session/subscribe", json!({ "sessionId": "x" })).to_string(),
            -32002,
            "there is no session",
        ),
        (
            request(
                1,
                "initialize",
                json!({ "protocolVersion": 9, "client": Rpc::hello()["client"] }),
            )
            .to_string(),
            -32008,
            "version 1, not 9",
        ),
    ];
    for (line, code, cause) in lines {
        rpc.send(line);
        let error = rpc.receive()["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert_has(error.to_string(), cause);
        assert!(error["data"]["hint"].is_string(), "{error}");
    }
    rpc.send(b"\"\xFF\"");
    assert_eq!(rpc.receive()["error"]["code"], -32700);
    assert_eq!(rpc.call("session/list", json!({})), json!([]));
}

#[test]
fn a_batch_is_answered_in_one_line_and_notifications_are_not() {
    let world = World::new();
    let session = world.create_session(&mut world.rpc());
    let mut rpc = Rpc::connect(text(&world.daemon()["socket"]));
    let notification = json!({ "jsonrpc": "2.0", "method": "daemon/status" });
    let subscribe = request(2, "session/subscribe", json!({ "sessionId": session }));

    rpc.send(json!([notification]).to_string());
    rpc.send(
        json!([
            request(1, "initialize", Rpc::hello()),
            notification,
            5,
            subscribe
        ])
        .to_string(),
    );

    let responses = rpc.receive();
    assert_eq!(
        responses
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].clone())
            .collect::<Value>(),
        json!([1, null, 2])
    );
    let event = rpc.receive();
    assert_eq!(event["method"], "session/event");
    assert_eq!(event["params"]["subscription"], responses[2]["result"]);
    assert_eq!(
        rpc.call(
            "session/unsubscribe",
            json!({ "subscription": responses[2]["result"] })
        ),
        true
    );
    rpc.send("[]");
    assert_eq!(rpc.receive()["error"]["code"], -32600);
}

#[test]
fn a_subscription_resumes_from_its_cursor_with_the_reply_so_far() {
    let (world, gate) = (World::new(), Gate::default());
    world
        .model
        .replies(Reply::text("One two three").held_at("three", &gate));
    let client = world.start(&["--json"], "go");
    client.wait_for("\"two \"");
    let mut rpc = world.rpc();

    rpc.call(
        "session/subscribe",
        json!({ "sessionId": world.latest_session(), "afterSeq": 2 }),
    );
    let mut events = rpc.events_until("text.delta");
    gate.open();
    events.extend(rpc.events_until("turn.completed"));

    assert_eq!(
        events
            .iter()
            .filter_map(|it| it["seq"].as_u64())
            .collect::<Vec<_>>(),
        [3, 4, 5, 6]
    );
    assert_eq!(
        of_type(&events, "text.delta")
            .iter()
            .map(|it| text(&it["text"]))
            .collect::<Vec<_>>(),
        ["One two ", "three"]
    );
    client.finish().ok();
}

#[test]
fn a_repeated_key_starts_one_turn_also_after_a_crash() {
    let world = World::new();
    world.model.says("Once.");
    let session = world.create_session(&mut world.rpc());
    let start = || {
        world.rpc().call(
            "turn/start",
            json!({ "sessionId": session, "prompt": "go", "idempotencyKey": "k" }),
        )
    };

    let first = start();
    assert_eq!(start(), first);
    world.wstack(&["wait", text(&session)]).ok();
    world.kill_daemon();

    assert_eq!(start(), first);
    assert_eq!(
        of_type(&world.events(text(&session)), "turn.started").len(),
        1
    );
}

#[test]
fn one_subscription_reports_every_sessions_state() {
    let world = World::new();
    let mut rpc = world.rpc();
    rpc.call("daemon/subscribe", json!({}));
    world.model.runs("touch x").says("ok");
    let mut next_status = || rpc.event()["session"]["status"].take();

    let session = world.detach(&[], "go");
    assert_eq!(
        [next_status(), next_status(), next_status()],
        ["idle", "running", "waiting"]
    );
    world.wstack(&["approve", &session]).ok();
    assert_eq!([next_status(), next_status()], ["running", "idle"]);

    world.wstack(&["sessions", "rm", &session]).ok();
    assert_eq!(
        rpc.event(),
        json!({ "type": "session.removed", "sessionId": session })
    );
}

#[test]
fn a_long_history_is_replayed_whole() {
    let world = World::new();
    let calls = (0..1200).fold(Reply::default(), |reply, number| {
        reply.and_call("tool_search", json!({ "query": format!("no{number}") }))
    });
    world.model.replies(calls).says("ok");
    world.run(&[], "go").ok();

    let events = world
        .wstack(&["attach", "--json", &world.latest_session()])
        .exits(0)
        .events();

    assert_numbered(&events);
    assert_eq!(of_type(&events, "tool.result").len(), 1200);
}

/// Runs the example client of the docs, with only wstack's own programs on its `PATH`.
fn run_example_client(world: &World, prompt: &str) -> Ran {
    // `python3` may be a launcher that needs the usual `PATH`, so ask it for the real program.
    let output = std::process::Command::new("python3")
        .args(["-c", "import sys; print(sys.executable)"])
        .output()
        .expect("this test needs python3");
    let interpreter = String::from_utf8(output.stdout).unwrap();

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/extend/stream_turn.py");
    let mut command = world.program(interpreter.trim(), &[script, prompt]);
    command.env("PATH", world.program.parent().unwrap());
    Running::start(&mut command).finish()
}

#[test]
fn the_example_client_streams_a_turn() {
    let world = World::new();
    world.model.says("Hello from the daemon.");

    let ran = run_example_client(&world, "say hello");

    assert_eq!(ran.ok(), "Hello from the daemon.");
}

#[test]
fn the_example_client_reports_a_refused_request_and_a_failed_turn() {
    let world = World::new();
    world.model.replies(Reply::failure(401, "no such key"));

    run_example_client(&world, "").fails(1, "error: the prompt is empty\n hint: ");
    run_example_client(&world, "say hello").fails(1, "answered 401: no such key\n hint: ");
}

#[test]
fn the_docs_quote_the_example_client_exactly() {
    let page = include_str!("../docs/extend/rpc.md");
    let script = include_str!("../docs/extend/stream_turn.py");

    let blocks: Vec<&str> = page.split("```python\n").skip(1).collect();

    assert!(!blocks.is_empty());
    for block in blocks {
        let (excerpt, _) = block.split_once("```").unwrap();
        assert_has(script, excerpt);
    }
}
