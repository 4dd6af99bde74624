use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::WrapProvider;
use wstack_api::{
    Block, Context, Counter, Host, Message, Plugin, Provider, Registry, Reply, Request, Result,
    Stream, json_bytes, lock,
};

use super::ModelName;

pub struct ModelRouter {
    config: Config,
    /// The last message of the call that failed last, and the model that the call asked for.
    failed: Mutex<Option<(Weak<Message>, String)>>,
    routed: Counter,
    would_route: Counter,
    unchanged: Counter,
}

/// Sends each model call to the model that the first fitting rule names.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Only say where calls would go.
    #[default(true)]
    dry_run: bool,
    /// The first rule whose conditions all hold names the model.
    #[serde(deserialize_with = "satisfiable")]
    #[schemars(with = "Vec<Rule>")]
    rules: Vec<Rule>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Rule {
    /// Where the call goes. Without a provider, it is one of the current provider's.
    model: ModelName,
    /// The fewest characters in the system prompt and the messages, inclusive.
    min_chars: Option<usize>,
    /// The most characters in the system prompt and the messages, inclusive.
    max_chars: Option<usize>,
    /// Whether the request offers tools.
    has_tools: Option<bool>,
}

fn satisfiable<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Rule>, D::Error> {
    let rules = Vec::<Rule>::deserialize(deserializer)?;
    match rules.iter().position(|rule| {
        rule.min_chars
            .zip(rule.max_chars)
            .is_some_and(|(min, max)| min > max)
    }) {
        Some(index) => Err(serde::de::Error::custom(format!(
            "rule {} fits no request: its `minChars` is more than its `maxChars`",
            index + 1
        ))),
        None => Ok(rules),
    }
}

impl Plugin for ModelRouter {
    const NAME: &str = "model-router";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            failed: Mutex::default(),
            routed: host.counter("routed"),
            would_route: host.counter("wouldRoute"),
            unchanged: host.counter("unchanged"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.wrap_provider().status_tool("model_router_status");
    }
}

impl WrapProvider for ModelRouter {
    async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let call = request
            .messages
            .last()
            .map(Arc::downgrade)
            .unwrap_or_default();
        // Routing a retry that a plugin has moved to another model would send it back to the one
        // that failed.
        let was_moved = lock(&self.failed)
            .as_ref()
            .is_some_and(|(it, asked)| it.ptr_eq(&call) && *asked != request.model);
        let mut sent = request.clone();
        match self
            .config
            .target(request)
            .filter(|model| !was_moved && *model != request.model)
        {
            None => self.unchanged.increment(),
            Some(model) if self.config.dry_run => {
                self.would_route.increment();
                cx.warn(format!(
                    "model-router would send this call to {model}; set `extensions.model-router.dryRun` to false to let it"
                ));
            }
            Some(model) => {
                self.routed.increment();
                sent.model = model;
            }
        }
        let reply = next.complete(&sent, stream).await;
        if reply.is_err() && !was_moved {
            *lock(&self.failed) = Some((call, request.model.clone()));
        }
        reply
    }
}

impl Config {
    fn target(&self, request: &Request) -> Option<String> {
        let size = request.system.chars().count()
            + request.messages.iter().map(|it| chars(it)).sum::<usize>();
        let fits = |rule: &&Rule| {
            rule.min_chars.is_none_or(|min| size >= min)
                && rule.max_chars.is_none_or(|max| size <= max)
                && rule
                    .has_tools
                    .is_none_or(|wanted| wanted != request.tools.is_empty())
        };
        self.rules
            .iter()
            .find(fits)
            .map(|rule| rule.model.beside(&request.model))
    }
}

fn chars(message: &Message) -> usize {
    let of_block = |block: &Block| match block {
        Block::Text { text } | Block::Thinking { text, .. } => text.chars().count(),
        Block::ToolCall(call) => call.name.len() + json_bytes(&call.input),
        _ => 0,
    };
    match message {
        Message::User { text, .. } | Message::ToolResult { content: text, .. } => {
            text.chars().count()
        }
        Message::Assistant { content, .. } => content.iter().map(of_block).sum(),
        other => other.text_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bounds_are_inclusive_and_count_characters() {
        let rules = json!([{ "model": "mid", "minChars": 4, "maxChars": 5 }, { "model": "b/rest", "hasTools": false }]);
        let config: Config = serde_json::from_value(json!({ "rules": rules })).unwrap();
        let target = |length| {
            config.target(&Request::new(
                "a/usual",
                "é",
                vec![Arc::new(Message::user("é".repeat(length)))],
            ))
        };
        assert_eq!(
            [2, 3, 4, 5].map(|it| target(it).unwrap()),
            ["b/rest", "a/mid", "a/mid", "b/rest"]
        );
    }
}
