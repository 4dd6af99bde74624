//! What a program that embeds the agent sees, against the same scripted model as the end-to-end
//! tests.

#[path = "../../../tests/support"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod support {
    mod model;
    mod wire;

    pub use model::{Model, Reply};
    pub use wire::{Request, Wire};

    pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

    pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        look().unwrap_or_else(|| {
            panic!("these tests await each call, so there is no waiting until {what}")
        })
    }

    pub fn text(value: &serde_json::Value) -> &str {
        value
            .as_str()
            .unwrap_or_else(|| panic!("not a string: {value}"))
    }
}

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::json;
use support::{Model, Reply, Wire};
use wstack_api::{Block, Delta, Environment, ErrorKind, Message, Provider, Request, ToolCall};
use wstack_providers::{Connections, Runtime, Settings, Switchboard, known_providers};

fn env(variables: &[(&str, &str)]) -> Environment {
    let variables = variables
        .iter()
        .chain(&[("WRONGSTACK_LOCAL_SERVERS", "none")]);
    Environment::new(
        variables
            .map(|(name, value)| ((*name).into(), (*value).into()))
            .collect(),
    )
}

fn env_of(Model { url, .. }: &Model) -> Environment {
    env(&[
        ("ANTHROPIC_BASE_URL", url),
        ("OPENAI_BASE_URL", &format!("{url}/v1")),
        ("GEMINI_BASE_URL", url),
    ])
}

fn request(wire: Wire, messages: impl IntoIterator<Item = Message>) -> Request {
    Request::new(
        wire.model(),
        "",
        messages.into_iter().map(Arc::new).collect(),
    )
}

#[tokio::test]
async fn a_key_alone_chooses_its_service_at_its_makers_address() {
    for known in known_providers().iter().filter(|it| !it.is_local) {
        let chosen = Switchboard::new(env(&[(&known.key_variable, "key")]))
            .choose(None)
            .await
            .unwrap();

        let expected = if known.id == "openai-compatible" {
            "openai"
        } else {
            known.id
        };
        assert_eq!(
            (chosen.name.split('/').next(), chosen.is_hosted),
            (Some(expected), true)
        );
    }
    for name in ["anthropic/claude-sonnet-5", "ollama/qwen3"] {
        let switchboard =
            Switchboard::new(env(&[("ANTHROPIC_BASE_URL", "http://gateway.invalid")]));
        assert!(!switchboard.choose(Some(name)).await.unwrap().is_hosted);
    }
}

#[test]
fn a_route_tells_accounts_apart_and_reveals_none() {
    let runtime: Runtime = serde_json::from_value(
        json!({ "reasoning": { "effort": "low" }, "parameters": { "temperature": 0 } }),
    )
    .unwrap();
    let settings = Settings {
        provider: None,
        model: None,
        api_key: None,
        base_url: None,
        providers: &BTreeMap::new(),
        runtime: &runtime,
    };
    let route = |key: &str, wire: Wire| {
        let keys =
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, key));
        Switchboard::with_settings(settings, env(&keys), &Connections::default())
            .route(wire.model())
    };

    let [anthropic, chat, responses, gemini] = Wire::ALL.map(|wire| route("first-key", wire));

    assert_eq!(chat.account, responses.account);
    assert!(anthropic.account != chat.account && chat.account != gemini.account);
    assert_ne!(route("second-key", Wire::Gemini).account, gemini.account);
    for route in [anthropic, chat, responses, gemini] {
        assert_eq!(
            (route.temperature, &route.settings["reasoning"]["effort"]),
            (Some(0.0), &json!("low"))
        );
        assert!(!format!("{route:?}").contains("first-key"));
    }
}

#[tokio::test]
async fn usage_is_streamed_as_soon_as_it_is_known() {
    let model = Model::start();
    let provider = Switchboard::new(env_of(&model));
    for wire in Wire::ALL {
        let is_early = matches!(wire, Wire::Anthropic | Wire::Gemini);
        let break_at = is_early.then_some(("words", None));
        model.replies(Reply {
            tokens: Some((700, 30)),
            break_at,
            ..Reply::text("Two words")
        });
        let counts = Mutex::new(Vec::new());
        let stream = |delta: Delta<'_>| {
            if let Delta::Usage(usage) = delta {
                counts.lock().unwrap().push(usage.input_tokens);
            }
        };

        let outcome = provider
            .complete(&request(wire, [Message::user("go")]), &stream)
            .await;

        assert_eq!(
            (outcome.is_err(), counts.into_inner().unwrap()),
            (is_early, vec![700]),
            "{wire:?}"
        );
    }
}

#[tokio::test]
async fn an_overflow_is_known_on_every_wire_also_within_a_stream() {
    let model = Model::start();
    let provider = Switchboard::new(env_of(&model));
    let within = |event| Reply {
        events: Some(vec![event]),
        ..Reply::default()
    };
    let openai = json!({ "code": "context_length_exceeded", "message": "Your input exceeds the context window of this model." });
    let gemini =
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).";
    for (wire, reply, window) in [
        (
            Wire::Anthropic,
            Reply::failure(400, "prompt is too long: 9000 tokens > 8192 maximum"),
            Some(8192),
        ),
        (
            Wire::Chat,
            within(
                json!({ "error": { "code": 400, "message": "maximum context length is 8192 tokens" } }),
            ),
            Some(8192),
        ),
        (
            Wire::Responses,
            within(json!({ "type": "error", "error": openai })),
            None,
        ),
        (
            Wire::Responses,
            within(json!({ "type": "response.failed", "response": { "error": openai } })),
            None,
        ),
        (Wire::Gemini, Reply::failure(400, gemini), Some(8192)),
    ] {
        model.replies(reply);

        let error = provider
            .complete(&request(wire, [Message::user("go")]), &|_| {})
            .await
            .unwrap_err();

        assert_eq!(
            (error.kind, error.status, error.window_tokens),
            (ErrorKind::Overflow, Some(400), window)
        );
    }
}

#[tokio::test]
async fn a_summarised_conversation_is_valid_with_tools_and_without() {
    let model = Model::start();
    let provider = Switchboard::new(env_of(&model));
    let long_id = format!("functions.read:{}", "9".repeat(70));
    let call = |id: &str| Block::ToolCall(ToolCall::new(id, "read", json!({ "path": "a" })));
    let thinking = Block::Thinking {
        text: "Private.".into(),
        signature: Some("foreign".into()),
    };
    let history = [
        Message::user("[Summary] So far, so good."),
        Message::user("Go on."),
        Message::assistant(
            "other/model",
            vec![
                thinking,
                Block::Text { text: "\n".into() },
                call(&long_id),
                call("b"),
            ],
        ),
        Message::tool_result(&long_id, "[shortened]", false),
        Message::tool_result("b", "", true),
        Message::user("A note."),
    ];
    let tool = Arc::new(wstack_api::ToolSpec::new(
        "read",
        "Reads.",
        json!({ "$schema": "draft-07", "properties": {} }),
    ));
    for wire in Wire::ALL {
        let mut request = request(wire, history.clone());
        model.says("ok").says("ok");

        provider.complete(&request, &|_| {}).await.unwrap();
        request.tools = [tool.clone()].into();
        provider.complete(&request, &|_| {}).await.unwrap();

        let [without, with] = &model.take_requests()[..] else {
            panic!()
        };
        assert!(without.answers()[0].contains(r#"[Called read with {"path":"a"}]"#));
        assert!(without.prompts().concat().contains("[shortened]") && without.tools().is_empty());
        assert_eq!(with.results(), ["[shortened]", "(no output)"]);
        assert_eq!((with.prompts().pop(), with.system()), (Some("A note."), ""));
    }
}

#[tokio::test]
async fn a_conversation_that_lost_its_first_prompt_still_begins_with_the_user() {
    let model = Model::start();
    let provider = Switchboard::new(env_of(&model));
    for wire in Wire::ALL {
        let answer = Message::assistant(
            wire.model(),
            vec![Block::Text {
                text: "Done.".into(),
            }],
        );
        model.says("ok");

        provider
            .complete(&request(wire, [answer, Message::user("And?")]), &|_| {})
            .await
            .unwrap();

        assert_eq!(
            model.last_request().prompts(),
            ["[The start of this conversation is missing.]", "And?"]
        );
    }
}
