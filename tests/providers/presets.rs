//! The services that speak Chat Completions, each in its own way.

use super::chunks;
use crate::support::*;

fn serve(world: &World, id: &str, reasoning: Value) {
    let providers = json!({ id: { "baseUrl": format!("{}/v1", world.model.url) } });
    world.configure(json!({ "providers": providers, "modelRuntime": { "reasoning": reasoning } }));
}

#[test]
fn a_strict_service_takes_over_in_the_middle_of_another_models_calls() {
    for model in [
        "mistral/mistral-medium-latest",
        "deepseek/deepseek-v4-pro",
        "gateway/gemini-3.5-flash",
    ] {
        let world = World::new();
        serve(&world, model.split('/').next().unwrap(), json!({}));
        world
            .model
            .replies(Reply::call("todo", json!({})).and_call("todo", json!({})));
        world
            .model
            .replies(Reply::failure(401, "no"))
            .calls("todo", json!({}))
            .says("ok");
        world.run(&[], "first").exits(1);

        world
            .wstack(&["run", "--continue", "--model", model, "second"])
            .ok();

        let request = world.model.last_request();
        assert_eq!(
            (request.prompts(), request.results().len()),
            (vec!["first", "second"], 3)
        );
    }
}

#[test]
fn each_service_gets_its_key_and_only_the_reasoning_options_that_it_has() {
    let mut world = World::new();
    let (on, off) = (json!({ "type": "enabled" }), json!({ "type": "disabled" }));
    let options = |effort: &str| json!({ "reasoning_effort": effort });
    for (model, variable, at_most, when_off) in [
        (
            "deepseek/deepseek-v4-pro",
            "DEEPSEEK_API_KEY",
            json!({ "thinking": on, "reasoning_effort": "max" }),
            json!({ "thinking": off }),
        ),
        (
            "xai/grok-4.3",
            "XAI_API_KEY",
            options("high"),
            options("none"),
        ),
        ("xai/grok-build-0.1", "XAI_API_KEY", json!({}), json!({})),
        (
            "moonshotai/kimi-k2.6",
            "MOONSHOT_API_KEY",
            json!({ "thinking": on }),
            json!({ "thinking": off }),
        ),
        (
            "moonshotai/kimi-k2.7-code",
            "MOONSHOT_API_KEY",
            json!({}),
            json!({}),
        ),
        (
            "zai/glm-5.2",
            "ZHIPU_API_KEY",
            json!({ "thinking": on }),
            json!({ "thinking": off }),
        ),
        (
            "mistral/mistral-small-latest",
            "MISTRAL_API_KEY",
            options("high"),
            options("none"),
        ),
        (
            "togetherai/zai-org/GLM-5.2",
            "TOGETHER_API_KEY",
            options("high"),
            json!({ "reasoning": { "enabled": false } }),
        ),
        (
            "fireworks-ai/accounts/fireworks/models/glm-5p2",
            "FIREWORKS_API_KEY",
            options("high"),
            options("low"),
        ),
        (
            "deepinfra/zai-org/GLM-5.2",
            "DEEPINFRA_API_KEY",
            options("xhigh"),
            options("none"),
        ),
        (
            "cerebras/gpt-oss-120b",
            "CEREBRAS_API_KEY",
            options("high"),
            options("low"),
        ),
        (
            "groq/llama-3.3-70b-versatile",
            "GROQ_API_KEY",
            json!({}),
            json!({}),
        ),
    ] {
        let (id, name) = model.split_once('/').unwrap();
        world.env.push((variable, format!("for-{id}")));
        for (reasoning, expected) in [
            (json!({ "effort": "max" }), at_most),
            (json!({ "mode": "off" }), when_off),
        ] {
            serve(&world, id, reasoning);
            world.model.says("ok");

            world.wstack(&["run", "--model", model, "go"]).ok();

            let Request {
                mut body, headers, ..
            } = world.model.last_request();
            assert_eq!(
                [&body["model"], &headers["authorization"]],
                [name, &format!("Bearer for-{id}")]
            );
            body.as_object_mut()
                .unwrap()
                .retain(|name, _| name.starts_with("reasoning") || name == "thinking");
            assert_eq!(body, expected, "{model}");
        }
    }
}

#[test]
fn content_may_be_a_list_and_a_server_that_gives_up_is_asked_again() {
    let world = World::on(Wire::Chat);
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] });
    world.model.replies(chunks(
        &[json!({ "content": "Half" })],
        "insufficient_system_resource",
    ));
    world.model.replies(chunks(
        &[json!({ "content": [thinking, { "type": "text", "text": "Whole." }] })],
        "stop",
    ));

    assert_eq!(world.run(&[], "go").ok(), "Whole.\n");
}
