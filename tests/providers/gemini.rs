//! Google's Gemini API.

use crate::support::*;

fn chunks(parts: &[Value], finish_reason: &str) -> Reply {
    let parts = parts
        .iter()
        .map(|part| json!({ "candidates": [{ "content": { "parts": [part] } }] }));
    let end = json!({ "candidates": [{ "finishReason": finish_reason }] });
    Reply {
        events: Some(parts.chain([end]).collect()),
        ..Reply::default()
    }
}

#[test]
fn signatures_go_back_on_their_parts_also_after_a_restart() {
    let world = World::on(Wire::Gemini);
    let calls = Reply::call("todo", json!({})).and_call("read", json!({ "path": "nil" }));
    world
        .model
        .replies(Reply {
            thinking: Some("A summary.".into()),
            ..calls
        })
        .says("All done.")
        .says("ok");
    world.run(&[], "go").ok();
    world.kill_daemon();
    world.run(&["--continue"], "again").ok();

    let request = world.model.last_request();
    let parts = |at: usize| &request.messages()[at]["parts"];
    assert_eq!(
        *parts(1),
        json!([
            { "functionCall": { "id": "g1x0", "name": "todo", "args": {} }, "thoughtSignature": request.sign("todo") },
            { "functionCall": { "id": "g1x1", "name": "read", "args": { "path": "nil" } } },
        ])
    );
    assert_has(
        text(&parts(2)[1]["functionResponse"]["response"]["error"]),
        "nil",
    );
    assert_eq!(
        *parts(3),
        json!([{ "text": "All done." }, { "text": "", "thoughtSignature": request.sign("") }])
    );
    assert!(
        request
            .messages()
            .starts_with(world.model.requests()[1].messages())
    );
}

#[test]
fn signed_text_keeps_its_place_and_a_secret_across_chunks_is_still_found() {
    let world = World::on(Wire::Gemini);
    world.model.answers_with(|request| {
        let token = github_token();
        let signed = |text: &str| json!({ "text": text, "thoughtSignature": request.sign(text) });
        let mut thought = signed("Hm.");
        thought["thought"] = true.into();
        chunks(
            &[
                thought,
                signed("Größe "),
                json!({ "text": token[..9] }),
                json!({ "text": token[9..] }),
            ],
            "STOP",
        )
    });
    world.run(&[], "go").ok();
    world.run(&["--continue"], "again").ok();

    let request = world.model.last_request();
    assert_eq!(request.answers()[..2], ["Hm.", "Größe "]);
    assert_eq!(request.blocks("thoughtSignature").len(), 2);
    assert_has(request.answers()[2], "[REDACTED");
}

#[test]
fn another_models_calls_get_the_stand_in_signature_where_one_is_needed() {
    let world = World::on(Wire::Gemini);
    world
        .model
        .replies(Reply::call("todo", json!({})).and_call("todo", json!({})))
        .says("ok")
        .says("ok");
    world
        .wstack(&["run", "--model", "google/gemini-2.5-flash", "go"])
        .ok();

    world.run(&["--continue"], "again").ok();

    let request = world.model.last_request();
    let signatures = Vec::from_iter(
        request
            .blocks("functionCall")
            .iter()
            .map(|it| &it["thoughtSignature"]),
    );
    assert_eq!(
        json!(signatures),
        json!(["skip_thought_signature_validator", null])
    );
}

#[test]
fn a_malformed_call_runs_nothing_and_is_tried_again_a_bounded_number_of_times() {
    let world = World::on(Wire::Gemini);
    world.configure(json!({ "modelRuntime": { "maxRetries": 1 } }));
    let mut malformed = Reply::call("bash", json!({ "command": "touch a" }));
    malformed
        .calls
        .push(("bash".into(), "print(default_api".into()));
    world
        .model
        .replies(malformed.clone())
        .says("ok")
        .replies(malformed.clone())
        .replies(malformed);

    assert_eq!(world.run(&["--yolo"], "go").ok(), "ok\n");
    world
        .run(&["--yolo"], "go")
        .fails(1, "`MALFORMED_FUNCTION_CALL` (attempts: 2)");

    assert!(!world.has("a"));
}

#[test]
fn a_block_names_its_reason_and_is_not_retried() {
    let world = World::on(Wire::Gemini);
    let prompt = json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" } });
    world.model.replies(Reply {
        events: Some(vec![prompt]),
        ..Reply::default()
    });
    world
        .model
        .replies(chunks(&[json!({ "text": "It was" })], "RECITATION"));

    world
        .run(&[], "go")
        .fails(1, "blocked the prompt: PROHIBITED_CONTENT");
    world
        .run(&[], "go")
        .fails(1, "blocked the reply: RECITATION");
}

#[test]
fn retry_info_sets_the_wait() {
    let world = World::on(Wire::Gemini);
    let mut body = Wire::Gemini.failure(429, "You exceeded your current quota");
    body["error"]["details"] =
        json!([{ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.125s" }]);
    world
        .model
        .replies(Reply {
            failure_body: Some(body),
            ..Reply::failure(429, "")
        })
        .says("ok");

    let events = world.run(&["--json"], "go").exits(0).events();

    assert_eq!(of_type(&events, "provider.retry")[0]["delayMs"], 125);
}

#[test]
fn runtime_options_reach_each_model_in_a_form_that_it_takes() {
    let world = World::new();
    let safety = json!([{ "category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF" }]);
    let parameters =
        json!({ "top_p": 0.5, "safetySettings": safety, "generationConfig": { "seed": 7 } });
    let (most, off) = (json!({ "effort": "max" }), json!({ "mode": "off" }));
    for (model, reasoning, thinking) in [
        (
            "gemini-3.5-flash",
            &most,
            json!({ "includeThoughts": true, "thinkingLevel": "HIGH" }),
        ),
        (
            "gemini-3.1-pro-preview",
            &off,
            json!({ "includeThoughts": false, "thinkingLevel": "LOW" }),
        ),
        (
            "gemini-2.5-flash",
            &off,
            json!({ "includeThoughts": false, "thinkingBudget": 0 }),
        ),
        (
            "gemini-2.5-pro",
            &off,
            json!({ "includeThoughts": false, "thinkingBudget": 128 }),
        ),
        ("gemma-4-31b-it", &most, Value::Null),
    ] {
        world.configure(json!({ "modelRuntime": { "reasoning": reasoning, "maxOutputTokens": 9000, "parameters": parameters } }));
        world.model.says("ok");

        world
            .wstack(&["run", "--model", &format!("google/{model}"), "go"])
            .ok();

        let body = world.model.last_request().body;
        let config = &body["generationConfig"];
        assert_eq!(
            json!([
                config["thinkingConfig"],
                config["maxOutputTokens"],
                config["topP"],
                config["seed"],
                body["safetySettings"]
            ]),
            json!([thinking, 9000, 0.5, 7, safety])
        );
    }
}
