//! The wires, their quirks and failures, and the choice of a model.

mod choice;
mod gemini;
mod local;
mod network;
mod presets;
mod responses;

use std::time::{Duration, SystemTime};

use crate::support::*;

fn chunks(deltas: &[Value], finish_reason: &str) -> Reply {
    let deltas = deltas
        .iter()
        .map(|delta| json!({ "choices": [{ "delta": delta }] }));
    let end = json!({ "choices": [{ "delta": {}, "finish_reason": finish_reason }] });
    Reply {
        events: Some(deltas.chain([end]).collect()),
        ..Reply::default()
    }
}

fn rate_limited(retry_after: String) -> Reply {
    Reply {
        headers: vec![("retry-after", retry_after)],
        ..Reply::failure(429, "slow down")
    }
}

#[test]
fn a_reply_cut_at_the_output_limit_runs_nothing() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        let mut cut = Reply {
            hit_output_limit: true,
            ..Reply::call("bash", json!({ "command": "touch b" }))
        };
        cut.calls
            .push(("write".into(), r#"{"path":"a","content":"hel"#.into()));
        world
            .model
            .replies(cut.clone())
            .replies(cut.clone())
            .replies(cut);

        world
            .run(&["--yolo"], "go")
            .fails(3, "modelRuntime.maxOutputTokens");

        assert!(!world.has("a") && !world.has("b"));
        assert_has(
            world.model.last_request().prompts().concat(),
            "cut at the output limit",
        );
    }
}

#[test]
fn calls_without_an_index_run_and_their_signature_goes_back() {
    let world = World::on(Wire::Chat);
    let extra = json!({ "google": { "thought_signature": "c2ln+/==" } });
    let call = |word: &str| json!({ "name": "bash", "arguments": json!({ "command": format!("echo {word}") }).to_string() });
    let first =
        json!({ "tool_calls": [{ "id": "a", "function": call("one"), "extra_content": extra }] });
    world
        .model
        .replies(chunks(
            &[
                first,
                json!({ "tool_calls": [{ "id": "", "function": call("two") }] }),
            ],
            "stop",
        ))
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    let request = world.model.last_request();
    assert_eq!(request.results(), ["one\n", "two\n"]);
    assert_eq!(
        request.messages()[2]["tool_calls"][0]["extra_content"],
        extra
    );
}

#[test]
fn arguments_may_be_an_object_or_empty_and_ids_may_repeat() {
    let world = World::on(Wire::Chat);
    let call = |name: &str, arguments: Value| {
        chunks(
            &[
                json!({ "tool_calls": [{ "index": 0, "id": "call_0", "function": { "name": name, "arguments": arguments } }] }),
            ],
            "tool_calls",
        )
    };
    world
        .model
        .replies(call("bash", json!({ "command": "echo hi" })))
        .replies(call("todo", json!("")))
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    let request = world.model.last_request();
    assert_eq!(request.results(), ["hi\n", "The list is empty."]);
    let arguments =
        [2, 4].map(|at| text(&request.messages()[at]["tool_calls"][0]["function"]["arguments"]));
    assert_eq!(arguments, [r#"{"command":"echo hi"}"#, "{}"]);
}

#[test]
fn reasoning_goes_back_also_after_a_restart() {
    let world = World::on(Wire::Chat);
    let detail = |text: &str, signature: Value| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let piece = |detail: Value| json!({ "reasoning_details": [detail] });
    world.model.replies(Reply {
        thinking: Some("I should look.".into()),
        ..Reply::call("todo", json!({}))
    });
    world.model.replies(chunks(
        &[
            piece(detail("So ", Value::Null)),
            piece(detail("yes.", json!("s"))),
            json!({ "content": "ok" }),
        ],
        "stop",
    ));
    world.run(&[], "go").ok();
    world.kill_daemon();
    world.model.says("ok");
    world.run(&["--continue"], "again").ok();

    let requests = world.model.requests();
    requests[1..].iter().for_each(|request| {
        assert_eq!(request.messages()[2]["reasoning_content"], "I should look.")
    });
    assert_eq!(
        requests[2].messages()[4]["reasoning_details"],
        json!([detail("So yes.", json!("s"))])
    );
}

#[test]
fn retry_after_is_a_visible_wait() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world.model.replies(rate_limited("2".into())).says("ok");

        assert_has(
            world.run(&[], "go").exits(0).stderr,
            "slow down; trying again in 2.0 s",
        );

        let requests = world.model.requests();
        assert!(requests[1].arrived - requests[0].answered >= Duration::from_secs(2));
    }
}

#[test]
fn a_wait_until_a_date_can_be_cancelled_and_a_long_one_is_refused() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world.model.replies(rate_limited("10800".into()));
        assert_has(
            world
                .run(&[], "go")
                .fails(3, "the limit resets at 20")
                .stderr,
            " UTC",
        );

        let world = World::on(wire);
        world.model.replies(rate_limited(httpdate::fmt_http_date(
            SystemTime::now() + Duration::from_secs(300),
        )));
        let client = world.start(&["--json"], "go");
        client.wait_for("provider.retry");
        client.signal(Signal::INT);
        let events = client.finish().exits(130).events();
        let retry = of_type(&events, "provider.retry")[0];
        assert!((200_000..=300_000).contains(&retry["delayMs"].as_u64().unwrap()));
        assert_eq!(retry["error"]["status"], 429);
    }
}

#[test]
fn silence_or_a_closed_stream_is_retried_and_never_an_answer() {
    for wire in Wire::ALL {
        let (world, gate) = (World::on(wire), Gate::default());
        world.configure(json!({ "modelRuntime": { "idleTimeoutMs": 2000, "maxRetries": 1 } }));
        let closed = Reply {
            break_at: Some(("chunk", None)),
            ..Reply::text("One chunk")
        };
        world
            .model
            .replies(Reply::text("One chunk").held_at("chunk", &gate))
            .replies(closed.clone());

        let ran = world.run(&[], "go").fails(
            1,
            "closed the connection in the middle of its reply (attempts: 2)",
        );
        assert_has(&ran.stderr, "sent nothing for 2s");
        assert_eq!(ran.stdout, "");
        gate.open();

        world.model.replies(closed).says("Whole.");
        assert_eq!(world.run(&[], "go").ok(), "Whole.\n");
    }
}

#[test]
fn a_stream_cut_at_any_byte_is_never_half_an_answer() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world.configure(json!({ "modelRuntime": { "maxRetries": 0 } }));
        let mut cuts = (0..).step_by(if wire == Wire::Responses { 297 } else { 97 });
        world.model.answers_with(move |_| Reply {
            cut_at_byte: cuts.next(),
            tokens: Some((12, 34)),
            ..Reply::text("Größer, weiter.")
        });

        let whole = loop {
            match world.run(&[], "go") {
                ran if ran.status == Some(0) => break ran,
                ran => assert_eq!(ran.fails(1, "in the middle of its reply").stdout, ""),
            }
        };

        assert_eq!(whole.stdout, "Größer, weiter.\n");
        assert!(world.model.requests().len() > 3);
    }
}

#[test]
fn an_overload_within_the_stream_is_retried() {
    let failed = json!({ "error": { "code": "server_is_overloaded", "message": "Overloaded" } });
    for (wire, status, event) in [
        (
            Wire::Anthropic,
            529,
            Wire::Anthropic.failure(529, "Overloaded"),
        ),
        (
            Wire::Chat,
            502,
            json!({ "error": { "code": 502, "message": "Overloaded" } }),
        ),
        (
            Wire::Responses,
            503,
            json!({ "type": "response.failed", "response": failed }),
        ),
        (
            Wire::Responses,
            429,
            json!({ "type": "error", "code": "rate_limit_exceeded", "message": "Overloaded" }),
        ),
        (Wire::Gemini, 503, Wire::Gemini.failure(503, "Overloaded")),
    ] {
        let world = World::on(wire);
        world
            .model
            .replies(Reply {
                events: Some(vec![event]),
                ..Reply::default()
            })
            .says("ok");

        let events = world.run(&["--json"], "go").exits(0).events();

        let error = &of_type(&events, "provider.retry")[0]["error"];
        assert_has(text(&error["message"]), &format!("{status}: Overloaded"));
        assert_eq!(error["status"], status);
    }
}

#[test]
fn cached_tokens_are_counted_once_and_reasoning_is_output() {
    let cached = json!({ "cached_tokens": 183_936 });
    let chat = json!({ "prompt_tokens": 184_704, "completion_tokens": 100, "prompt_tokens_details": cached });
    let xai = json!({ "prompt_tokens": 184_704, "completion_tokens": 40, "total_tokens": 184_804, "prompt_tokens_details": cached });
    let anthropic = json!({ "input_tokens": 768, "cache_read_input_tokens": 183_936, "cache_creation_input_tokens": 0 });
    let responses = json!({ "input_tokens": 184_704, "input_tokens_details": cached, "output_tokens": 100, "output_tokens_details": { "reasoning_tokens": 60 } });
    let gemini = json!({ "promptTokenCount": 184_704, "cachedContentTokenCount": 183_936, "candidatesTokenCount": 40, "thoughtsTokenCount": 60 });
    for (wire, usage, cost) in [
        (Wire::Chat, chat, " · cost $0.2328"),
        (Wire::Chat, xai, " · cost $0.2328"),
        (Wire::Anthropic, anthropic, " · cost $0.0590"),
        (Wire::Responses, responses, " · cost $0.0988"),
        (Wire::Gemini, gemini, ""),
    ] {
        let world = World::on(wire);
        world.model.replies(Reply {
            usage: Some(usage),
            ..Reply::text("ok")
        });

        assert_has(
            world.run(&[], "go").stderr,
            &format!("184704 tokens in, 100 out{cost}"),
        );

        assert_eq!(
            world.wstack(&["cost", "--json"]).json()["total"]["inputTokens"],
            768
        );
    }
}

#[test]
fn a_server_that_truncates_the_prompt_is_pointed_out() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        for (counted, warns) in [(2050, true), (21_000, false)] {
            world.model.replies(Reply {
                tokens: Some((counted, 1)),
                ..Reply::text("ok")
            });

            let ran = world.run(&[], &"word ".repeat(20_000)).exits(0);
            assert_eq!(
                ran.stderr.contains("OLLAMA_CONTEXT_LENGTH"),
                warns,
                "{wire:?}"
            );
        }
    }
}

#[test]
fn a_refused_request_names_its_cause_and_is_not_retried() {
    let world = World::new();
    world
        .model
        .replies(Reply::failure(401, "invalid key scripted-key-0123456789"));
    world
        .run(&[], "go")
        .fails(1, "check the key in ANTHROPIC_API_KEY");
    assert_lacks(world.stored(), "scripted-key");

    world.configure(
        json!({ "providers": { "typo": { "baseUrl": format!("{}/v2", world.model.url) } } }),
    );
    world
        .wstack(&["run", "--model", "typo/x", "go"])
        .fails(1, "check the model's name, and the base URL");
    world
        .wstack(&["run", "--model", "antropic/x", "go"])
        .fails(2, "did you mean `anthropic`?");
}

#[test]
fn runtime_options_reach_anthropic() {
    let world = World::new();
    let runtime = json!({ "reasoning": { "effort": "low" }, "cache": { "ttl": "1h" }, "maxOutputTokens": 9000, "parameters": { "top_k": 3 } });
    world.configure(json!({ "modelRuntime": runtime }));
    world
        .model
        .replies(Reply {
            thinking: Some("Hm.".into()),
            ..Reply::call("todo", json!({}))
        })
        .says("ok")
        .says("ok");
    world.run(&["--yolo"], "go").ok();
    world
        .wstack(&["run", "--model", "anthropic/claude-opus-4-8", "go"])
        .ok();

    let [_, old, new] = &world.model.take_requests()[..] else {
        panic!()
    };
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    assert_eq!(
        [
            &old.body["system"][0]["cache_control"],
            &old.blocks("tool_result")[0]["cache_control"]
        ],
        [&mark, &mark]
    );
    assert_eq!(
        old.body["thinking"],
        json!({ "type": "enabled", "budget_tokens": 2048 })
    );
    assert_eq!(
        json!([old.body["max_tokens"], old.body["top_k"]]),
        json!([9000, 3])
    );
    assert_eq!(
        json!([new.body["thinking"], new.body["output_config"]]),
        json!([{ "type": "adaptive" }, { "effort": "low" }])
    );
}

#[test]
fn reasoning_that_another_account_made_is_left_out_once_it_is_refused() {
    for (wire, complaint) in [
        (
            Wire::Anthropic,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
        ),
        (
            Wire::Responses,
            "The encrypted content for item rs_1 could not be verified.",
        ),
        (Wire::Gemini, "Corrupted thought signature."),
    ] {
        let world = World::on(wire);
        world.model.replies(Reply {
            thinking: Some("Hm.".into()),
            ..Reply::call("todo", json!({}))
        });
        world
            .model
            .replies(Reply::failure(400, complaint))
            .says("ok");

        world.run(&[], "go").ok();

        let is_signed = |request: &Request| request.body.to_string().contains("signed+/");
        assert_eq!(
            Vec::from_iter(world.model.requests().iter().map(is_signed)),
            [false, true, false]
        );
    }
}
