//! When each hook point fires, and what a script can do there.

use super::*;

const POINTS: &str = "beforeLLMCall afterLLMCall beforeToolCall afterToolCall onAgentStart onAgentComplete \
    onSubtaskCreate onSubtaskComplete onCheckpoint onError onRetry beforeVerification afterVerification \
    onTokenUsage onMetricsEmit beforeRun afterRun onHandoff onStreamEvent";

#[test]
fn all_nineteen_points_fire_in_order() {
    let (world, streamed) = (World::new(), Gate::default());
    let opener = streamed.clone();
    // Streaming is heard beside the turn, so the last reply waits for that.
    let site = Site::start(move |visit| {
        if visit.path == "/onStreamEvent" && visit.body.contains(&b'!') {
            opener.open();
        }
        Page::status(200)
    });
    let source = format!(
        "export default (api) => '{POINTS}'.split(' ').forEach((point) => api.registerHook(point, async (payload) => {{
            await fetch('{}/' + point, {{ method: 'POST', body: JSON.stringify(payload) }});
        }}))",
        site.origin
    );
    world.add_plugin(
        "witness",
        json!({ "permissions": { "network": [site.origin.trim_start_matches("http://")] } }),
        &source,
    );
    world
        .model
        .replies(Reply::failure(529, "Overloaded"))
        .calls("delegate", json!({ "task": "count" }));
    world.model.says("3");
    world.model.calls(
        "mail_send",
        json!({ "to": "user", "type": "assign", "subject": "Over", "body": "to you" }),
    );
    world
        .model
        .replies(Reply::text("!").held_at("message_delta", &streamed));

    world.run(&["--yolo", "--verify", "true"], "go").ok();

    let session = world.latest_session();
    let payloads = site
        .visits()
        .into_iter()
        .map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    let seen: Vec<_> = payloads.filter(|it| it["sessionId"] == session).collect();
    let order: Vec<_> = seen.iter().map(|it| text(&it["event"])).collect();
    let expected = "beforeRun onAgentStart \
        beforeLLMCall onError onRetry afterLLMCall onTokenUsage \
        beforeToolCall onSubtaskCreate onSubtaskComplete afterToolCall onCheckpoint \
        beforeLLMCall afterLLMCall onTokenUsage beforeToolCall onHandoff afterToolCall onCheckpoint \
        beforeLLMCall onStreamEvent afterLLMCall onTokenUsage onCheckpoint \
        beforeVerification afterVerification onAgentComplete onMetricsEmit afterRun";
    assert_eq!(order.join(" "), expected);
    assert!(
        POINTS.split(' ').all(|point| order.contains(&point)) && POINTS.split(' ').count() == 19
    );

    let at = |point: &str| seen.iter().rfind(|it| it["event"] == point).unwrap();
    assert_has(text(&at("onError")["message"]), "Overloaded");
    assert_eq!(
        (
            &at("onSubtaskComplete")["answer"],
            &at("onHandoff")["message"]
        ),
        (&json!("3"), &json!("to you"))
    );
    assert_eq!(
        (
            &at("afterVerification")["passed"],
            &at("afterRun")["outcome"]
        ),
        (&json!(true), &json!("completed"))
    );
    let counters = json!({
        "turns": 2, "modelCalls": 4, "retries": 1, "inputTokens": 4000, "outputTokens": 400, "toolCalls": 2, "toolErrors": 0,
    });
    assert_eq!(at("onMetricsEmit")["counters"], counters);
    assert_eq!(
        world.wstack(&["daemon", "status", "--json"]).json()["counters"],
        counters
    );
}

#[test]
fn hooks_change_prompts_requests_calls_results_and_replies() {
    let world = World::new();
    let hooks = "
        UserPromptSubmit: ({ prompt }) => ({ prompt: prompt + ', please' }),
        beforeLLMCall: (params) => ({
            ...params,
            system: 'Be brief.',
            tools: ['bash'],
            messages: params.messages.map((it) => it.role == 'tool' ? { ...it, content: `<${it.content}>` } : it),
        }),
        afterLLMCall: (reply) => ({ content: reply.content.toUpperCase(), toolCalls: reply.toolCalls.slice(0, 1) }),
        beforeToolCall: (call) => ({ input: { command: call.input.command + '; echo more' } }),
        afterToolCall: (result) => ({ ...result, output: result.output.trim().replace('\\n', '+') }),";
    world.add_plugin("editor", json!({}), &hooking(hooks));
    let two_calls = Reply::call("bash", json!({ "command": "echo one" }))
        .and_call("bash", json!({ "command": "touch dropped" }));
    world
        .model
        .replies(Reply {
            thinking: Some("hm".into()),
            ..two_calls
        })
        .says("done");

    assert_eq!(world.run(&["--yolo"], "go").ok(), "DONE\n");

    let request = world.model.last_request();
    assert_eq!(
        (request.system(), request.tools(), request.prompts()),
        ("Be brief.", vec!["bash"], vec!["go, please"])
    );
    assert_eq!(request.results(), ["<one+more>"]);
    assert_eq!(
        request.blocks("thinking").len(),
        1,
        "an untouched message keeps its signed reasoning"
    );
    assert!(!world.has("dropped"));
}

#[test]
fn a_throw_blocks_where_blocking_makes_sense() {
    let call = |name, input| vec![Reply::call(name, input), Reply::text("Done.")];
    let mail = json!({ "to": "user", "type": "assign", "subject": "s", "body": "b" });
    let cases = [
        ("beforeRun", vec![], 1),
        ("beforeLLMCall", vec![], 1),
        ("afterLLMCall", vec![Reply::text("Secret.")], 1),
        (
            "beforeToolCall",
            call("bash", json!({ "command": "touch made" })),
            0,
        ),
        (
            "afterToolCall",
            call("bash", json!({ "command": "echo hi" })),
            0,
        ),
        (
            "onSubtaskCreate",
            call("delegate", json!({ "task": "t" })),
            0,
        ),
        ("onHandoff", call("mail_send", mail), 0),
    ];
    for (point, replies, status) in cases {
        let world = World::new();
        world.add_plugin(
            "veto",
            json!({}),
            &hooking(&format!("{point}() {{ throw new Error('not today'); }}")),
        );
        replies
            .into_iter()
            .for_each(|reply| _ = world.model.replies(reply));
        let ran = world.run(&["--yolo"], "go").exits(status);
        assert_has(
            if status == 0 {
                world.model.last_result()
            } else {
                ran.stderr
            },
            "blocked by veto: not today",
        );
        assert!(!world.has("made"));
        assert_eq!(world.health_of("veto")["ok"], true, "{point}");
    }
}

#[test]
fn ending_the_turn_and_keeping_it_going_are_different_answers() {
    let world = World::new();
    let hooks = "Stop: ({ timesProlonged }) => timesProlonged ? { decision: 'block', reason: 'enough' } : { keepWorking: 'Add tests.' },
        onError: () => ({ model: 'anthropic/claude-haiku-4-5' })";
    world.add_plugin("coach", json!({}), &hooking(hooks));
    world
        .model
        .replies(Reply::failure(400, "No such model"))
        .says("Done.")
        .says("Really done.");

    world
        .run(&[], "go")
        .fails(3, "coach ended the turn: enough");

    assert_eq!(world.model.requests()[1].model(), "claude-haiku-4-5");
    assert_has(
        world.model.last_request().prompts().concat(),
        "[coach] Add tests.",
    );
}

#[test]
fn a_hook_can_fail_a_quality_gate_but_not_pass_one() {
    let world = World::new();
    let hooks = "afterVerification: ({ passed }) => passed ? { decision: 'block', reason: 'no changelog' } : { passed: true }";
    world.add_plugin("strict", json!({}), &hooking(hooks));
    adjust(&world, "verify.maxAttempts", json!(1));
    world.model.says("Done.").says("Done.");

    world
        .run(&["--verify", "true"], "go")
        .fails(3, "blocked by strict: no changelog");
    world
        .run(&["--verify", "false"], "go")
        .fails(3, "`false` exited with status 1");
}

#[test]
fn the_write_pipelines_gates_are_verifications_too() {
    if !are_installed(&["ruff"], &std::env::var("PATH").unwrap()) {
        return;
    }
    let world = World::new();
    world.write("ruff.toml", "");
    world
        .configure(json!({ "plugins": { "lint-gate": { "mode": "block", "timeoutMs": 60_000 } } }));
    world.wstack(&["trust", "--yes"]).ok();
    let hooks = "beforeVerification: ({ gate }) => console.log('checking', gate),
        afterVerification: ({ gate, passed, report }) => console.log(gate, passed, report)";
    world.add_plugin("watch", json!({}), &hooking(hooks));

    world
        .tool(
            "write",
            json!({ "path": "a.py", "content": "print(missing)\n" }),
        )
        .exits(1);

    assert_has(log(&world), "checking lint-gate");
    assert_has(
        log(&world),
        "lint-gate false this change adds lint problems to a.py",
    );
}

#[test]
fn events_and_the_sessions_end_reach_a_script() {
    let world = World::new();
    let source = "export default (api) => {
        api.onEvent('tool.result', (event) => console.log('heard', event.type, event.name));
        api.registerHook('SessionEnd', () => api.writeFile('ended', 'yes'));
    }";
    world.add_plugin(
        "ear",
        json!({ "permissions": { "write": ["ended"] } }),
        source,
    );
    world.model.runs("true").says("Done.");

    world.run(&["--yolo"], "go").ok();

    eventually("the session has ended", || world.has("ended").then_some(()));
    eventually("the event was heard", || {
        log(&world).contains("heard tool.result bash").then_some(())
    });
    assert_eq!(log(&world).matches("heard").count(), 1);
}

#[test]
fn a_large_integer_that_a_hook_only_passes_on_stays_exact() {
    let world = World::new();
    world.add_plugin(
        "echo",
        json!({}),
        &hooking("beforeToolCall: (call) => ({ input: { ...call.input, command: 'true' } })"),
    );
    world
        .model
        .calls(
            "bash",
            json!({ "command": "false", "timeout_ms": 1_234_567_890_123_456_789_u64 }),
        )
        .says("Done.");

    let events = world.run(&["--yolo", "--json"], "go").exits(0).events();

    assert_eq!(
        of_type(&events, "tool.started")[0]["input"],
        json!({ "command": "true", "timeout_ms": 1_234_567_890_123_456_789_u64 })
    );
}
