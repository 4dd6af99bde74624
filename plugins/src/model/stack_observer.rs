use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wstack_api::hooks::{AgentStart, SystemPrompt};
use wstack_api::{Context, Hook, Host, Plan, Plugin, Registry, Result, Tool};

use super::llm_cache::LlmCache;
use super::model_router::ModelRouter;
use super::prompt_firewall::PromptFirewall;
use super::token_throttle::TokenThrottle;
use crate::status::Status;

const ROUTER: &str = <ModelRouter as Plugin>::NAME;
const FIREWALL: &str = <PromptFirewall as Plugin>::NAME;
const CACHE: &str = <LlmCache as Plugin>::NAME;
const THROTTLE: &str = <TokenThrottle as Plugin>::NAME;

const KINDS: [(&str, &str); 4] = [
    (ROUTER, "router"),
    (FIREWALL, "filter"),
    (CACHE, "cache"),
    (THROTTLE, "throttle"),
];

/// A wrapper, one that it must not be outside of, and what happens if it is.
const HARMFUL: [(&str, &str, &str); 5] = [
    (
        CACHE,
        ROUTER,
        "a reply is filed under a model that did not write it",
    ),
    (
        CACHE,
        FIREWALL,
        "a call that the cache answers is never checked",
    ),
    (
        THROTTLE,
        ROUTER,
        "tokens count against a key that the call may not use",
    ),
    (
        THROTTLE,
        FIREWALL,
        "a call waits for its turn only to be blocked",
    ),
    (
        THROTTLE,
        CACHE,
        "calls that the cache answers are delayed and counted",
    ),
];

pub struct StackObserver {
    config: Config,
    status: Status,
}

/// Shows which plugins wrap model calls and what each has done, and warns of a harmful order.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Name the wrappers in the system prompt.
    inject_into_system_prompt: bool,
}

impl Plugin for StackObserver {
    const NAME: &str = "plugin-stack-observer";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            status: Status::of::<Self>(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<SystemPrompt>()
            .tool::<Show>();
    }
}

impl Hook<AgentStart> for StackObserver {
    async fn on(&self, _: &AgentStart, cx: &Context) -> Result<()> {
        harms(&names(cx)).into_iter().for_each(|harm| cx.warn(harm));
        Ok(())
    }
}

/// Names alone: figures would change the prompt at every turn.
impl Hook<SystemPrompt> for StackObserver {
    async fn on(&self, _: &SystemPrompt, cx: &Context) -> Result<Option<String>> {
        let names = names(cx);
        Ok(
            (self.config.inject_into_system_prompt && !names.is_empty()).then(|| {
                format!(
                    "Your requests pass through these plugins, in order: {}.",
                    names.join(", ")
                )
            }),
        )
    }
}

fn names(cx: &Context) -> Vec<String> {
    cx.layers().into_iter().map(|layer| layer.plugin).collect()
}

/// `chain` has the outermost first.
fn harms(chain: &[String]) -> Vec<String> {
    let place = |name: &str| chain.iter().position(|it| it == name);
    let found = HARMFUL
        .iter()
        .filter(|(outer, inner, _)| place(outer).is_some_and(|at| Some(at) < place(inner)));
    found
        .map(|(outer, inner, harm)| format!("{outer} wraps {inner}, so {harm}; put {inner} first"))
        .collect()
}

/// Lists the plugins that wrap this session's model calls, outermost first, with their calls,
/// errors and delay.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for StackObserver {
    const NAME: &str = "plugin_stack_status";

    async fn prepare(&self, _: Show, cx: &Context) -> Result<Plan<'_>> {
        let layers = cx.layers();
        let rows = layers.iter().enumerate().map(|(index, layer)| {
            json!({
                "position": index + 1,
                "name": layer.plugin,
                "kind": KINDS.iter().find(|(name, _)| *name == layer.plugin).map_or("other", |(_, kind)| kind),
                "wraps": layers.get(index + 1).map_or("provider", |inner| &inner.plugin),
                "calls": layer.calls,
                "shortCircuits": layer.short_circuits,
                "errors": layer.errors,
                "addedDelayMs": layer.added_delay.as_micros() as f64 / 1000.0,
            })
        });
        self.status.show(
            &self.config,
            json!({ "layers": Vec::from_iter(rows), "warnings": harms(&names(cx)) }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalogs_order_is_harmless_and_its_reverse_is_not() {
        let wrappers = crate::catalog()
            .into_iter()
            .filter(|it| it.hook_names().any(|it| it == "ProviderWrapper"));
        let mut chain: Vec<_> = wrappers.map(|it| it.name().to_owned()).collect();
        assert_eq!(harms(&chain), [""; 0]);
        chain.reverse();
        assert_eq!(harms(&chain).len(), HARMFUL.len());
    }

    #[test]
    fn a_harmful_pair_is_named_whatever_stands_between() {
        assert_eq!(harms(&["llm-cache".into(), "own".into()]), [""; 0]);
        assert_eq!(
            harms(&["llm-cache", "own", "prompt-firewall"].map(String::from)),
            [
                "llm-cache wraps prompt-firewall, so a call that the cache answers is never checked; put prompt-firewall first"
            ]
        );
    }
}
