//! Which provider, model and key a turn gets.

use crate::support::*;

#[test]
fn without_a_model_a_key_decides_then_a_local_server_then_the_user_is_told() {
    let mut world = World::new();
    world.model.says("ok").says("ok");
    world.wstack(&["run", "go"]).ok();
    assert_eq!(world.model.last_request().body["model"], "claude-sonnet-5");
    assert_eq!(
        world.model.last_request().headers["x-api-key"],
        "scripted-key-0123456789"
    );

    world
        .env
        .retain(|(name, _)| !name.ends_with("_KEY") && !name.ends_with("_URL"));
    world.wstack(&["run", "go"]).fails(
        2,
        "OPENROUTER_API_KEY, or run `wstack auth set PROVIDER`; or start Ollama",
    );
    assert_eq!(world.sessions().len(), 1);

    world.env.extend([
        ("WRONGSTACK_LOCAL_SERVERS", "ollama".into()),
        ("OLLAMA_HOST", world.model.url.replace("http://", "")),
    ]);
    assert_has(
        world.wstack(&["run", "go"]).exits(0).stderr,
        "ollama/local-7b",
    );
}

#[test]
fn a_configured_provider_gets_its_key_headers_and_model() {
    let mut world = World::new();
    world
        .env
        .push(("GATEWAY_LOGIN", "from-the-environment".into()));
    let gateway = json!({ "baseUrl": format!("{}/v1/", world.model.url), "envVars": ["GATEWAY_LOGIN"], "headers": { "X-Team": "a" }, "model": "big/one" });
    world.configure(json!({ "provider": "gateway", "providers": { "gateway": gateway }, "modelRuntime": { "reasoning": { "mode": "on" } } }));
    world.model.says("ok");

    world.wstack(&["run", "go"]).ok();

    let Request { headers, body, .. } = world.model.last_request();
    assert_eq!(
        [&headers["authorization"], &headers["x-team"]],
        ["Bearer from-the-environment", "a"]
    );
    assert_eq!(
        [&body["model"], &body["reasoning_effort"]],
        ["big/one", "medium"]
    );
    assert_lacks(world.stored(), "from-the-environment");
}

#[test]
fn an_openai_key_with_another_address_speaks_chat_completions() {
    let mut world = World::new();
    world.env.retain(|(name, _)| !name.starts_with("ANTHROPIC"));
    world.env.push(("OPENAI_API_KEY", "the-openai-key".into()));
    world.model.says("ok").says("ok");

    assert_has(
        world.wstack(&["run", "go"]).exits(0).stderr,
        "openai-compatible/local-7b",
    );
    assert_eq!(world.model.last_request().wire, Wire::Chat);

    world
        .wstack(&["run", "--model", "openai/gpt-5.5", "go"])
        .ok();
    let request = world.model.last_request();
    assert_eq!(
        (request.wire, text(&request.headers["authorization"])),
        (Wire::Responses, "Bearer the-openai-key")
    );
}

#[test]
fn a_general_google_key_works_but_does_not_choose_gemini() {
    let mut world = World::new();
    world
        .env
        .retain(|(name, _)| !name.starts_with("ANTHROPIC") && !name.starts_with("OPENAI"));
    world.env.push(("GOOGLE_API_KEY", "for-maps".into()));
    world.model.says("ok").says("ok");

    world.wstack(&["run", "go"]).fails(2, "no model to use");
    let ran = world
        .wstack(&["run", "--model", "gemini/gemini-2.5-pro", "go"])
        .exits(0);
    assert_has(ran.stderr, "google/gemini-2.5-pro");
    assert_eq!(
        world.model.last_request().headers["x-goog-api-key"],
        "for-maps"
    );

    world
        .env
        .retain(|(name, _)| *name != "GOOGLE_GEMINI_BASE_URL");
    world.env.extend([
        ("GEMINI_API_KEY", "for-gemini".into()),
        ("GEMINI_BASE_URL", format!("{}/v1beta/", world.model.url)),
    ]);
    world.wstack(&["run", "go"]).ok();
    let request = world.model.last_request();
    assert_eq!(
        [request.model(), text(&request.headers["x-goog-api-key"])],
        ["gemini-3.5-flash", "for-gemini"]
    );
}

#[test]
fn a_missing_key_says_both_ways_to_give_one() {
    let world = World::new();
    world.wstack(&["run", "--model", "togetherai", "go"]).fails(
        2,
        "set TOGETHER_API_KEY, or run `wstack auth set togetherai`",
    );
}
