//! OpenAI's Responses API.

use crate::support::*;

fn thoughtful(reply: Reply) -> Reply {
    Reply {
        thinking: Some("I should look.".into()),
        ..reply
    }
}

#[test]
fn reasoning_and_phase_go_back_and_the_prefix_stays_the_same() {
    let world = World::on(Wire::Responses);
    world
        .model
        .replies(thoughtful(
            Reply::text("Looking.").and_call("todo", json!({})),
        ))
        .says("Done.")
        .says("ok");
    world.run(&[], "go").ok();
    world.kill_daemon();
    world.run(&["--continue"], "again").ok();

    let requests = world.model.requests();
    let input = requests[2].messages();
    let sealed = requests[2].sign("I should look.");
    assert_eq!(
        input[1],
        json!({ "type": "reasoning", "id": "rs_1r", "encrypted_content": sealed, "summary": [] })
    );
    assert_eq!(
        [&input[2]["phase"], &input[5]["phase"]],
        ["commentary", "final_answer"]
    );
    for pair in requests.windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()));
        for name in ["instructions", "tools", "prompt_cache_key"] {
            assert_eq!(pair[0].body.get(name).unwrap(), &pair[1].body[name]);
        }
    }
}

#[test]
fn reasoning_that_lost_what_it_led_to_stays_behind() {
    let world = World::on(Wire::Responses);
    let cut = Reply {
        hit_output_limit: true,
        ..Reply::text("Now this.").and_call("todo", json!({}))
    };
    world
        .model
        .replies(thoughtful(cut))
        .says("ok")
        .replies(thoughtful(Reply::default()));
    world.run(&[], "go").ok();
    world.model.answers_with(|_| Reply::text("ok"));
    world.run(&["--continue"], "think");

    world.run(&["--continue"], "and?").ok();

    assert_eq!(world.model.last_request().answers()[0], "Now this.");
    assert_lacks(world.model.last_request().body["input"].to_string(), "rs_");
}

#[test]
fn runtime_options_reach_each_model_in_a_form_that_it_takes() {
    let world = World::new();
    let runtime = json!({ "reasoning": { "effort": "max" }, "cache": { "ttl": "1h" }, "maxOutputTokens": 9000, "parameters": { "service_tier": "flex" } });
    world.configure(json!({ "modelRuntime": runtime }));
    for (model, effort, retention) in [
        ("gpt-5.5", Some("xhigh"), Some("24h")),
        ("o3", Some("high"), None),
        ("gpt-4o", None, None),
    ] {
        world.model.calls("todo", json!({})).says("ok");

        world
            .wstack(&["run", "--model", &format!("openai/{model}"), "go"])
            .ok();

        let body = world.model.last_request().body;
        assert_eq!(
            json!([
                body["reasoning"]["effort"],
                body["prompt_cache_retention"],
                body["max_output_tokens"],
                body["service_tier"]
            ]),
            json!([effort, retention, 9000, "flex"])
        );
    }
}

#[test]
fn items_that_arrive_whole_are_read_and_a_filtered_reply_is_no_answer() {
    let world = World::on(Wire::Responses);
    let only = |event: Value| Reply {
        events: Some(vec![event]),
        ..Reply::default()
    };
    let whole = |output: Value| {
        only(json!({ "type": "response.completed", "response": { "output": output } }))
    };
    let call = |name: &str, arguments: Value| json!({ "type": "function_call", "call_id": "same", "name": name, "arguments": arguments });
    let message = |text: &str| json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
    world.model.replies(whole(json!([
        call("bash", json!({ "command": "echo hi" })),
        call("todo", json!(""))
    ])));
    world
        .model
        .replies(whole(json!([message("One."), message("Two.")])));

    assert_eq!(world.run(&["--yolo"], "go").ok(), "One.\n\nTwo.\n");
    assert_eq!(
        world.model.last_request().results(),
        ["hi\n", "The list is empty."]
    );

    let filtered = json!({ "incomplete_details": { "reason": "content_filter" } });
    world.model.replies(only(
        json!({ "type": "response.incomplete", "response": filtered }),
    ));
    world.run(&[], "go").fails(1, "refused to go on");
}
