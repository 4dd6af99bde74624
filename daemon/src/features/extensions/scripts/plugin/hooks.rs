//! Asking a script's hooks, and what it means when one fails.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;
use wstack_api::hooks::SystemPrompt;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Dynamic, Hook, Result, ToolSpec, schema};

use super::Script;
use super::loading::Loaded;
use crate::features::extensions::outcome::{Chain, Conclusion, FailurePolicy, Outcome};
use crate::features::extensions::payloads::{self, Shown};
use crate::features::extensions::scripts::offer::ScriptHook;

impl<E: Shown> Hook<E> for Script {
    async fn on(&self, event: &E, cx: &Context) -> Result<E::Verdict> {
        let running = self.running(cx).await;
        let mut chain = Chain::new(event, &self.rewrites);
        if let Err(error) = &running
            && E::GUARDS
            && self.package.is_required
        {
            chain.add(Outcome::blocking(format!(
                "it is not running: {}",
                error.message
            )))?;
        }
        let hooks: Vec<_> = self.offered(|offer| {
            offer
                .hooks
                .iter()
                .filter(|(_, hook)| hook.point == E::NAME)
                .map(|(id, hook)| (*id, hook.clone()))
                .collect()
        });
        for (handler, hook) in hooks {
            if hook
                .matcher
                .as_ref()
                .is_some_and(|matcher| !chain.event().matches(matcher))
                || !chain.turn_to(handler)
            {
                continue;
            }
            let asked = match &running {
                Ok(loaded) => Self::ask_hook(loaded, handler, &hook, &mut chain, cx).await,
                Err(error) => Err(error.clone()),
            };
            let Err(error) = asked else { continue };
            // A stop is in its health already.
            let is_running = running
                .as_ref()
                .is_ok_and(|loaded| loaded.engine.is_running());
            let problem = if is_running {
                let part = format!("{} hook", hook.spelling);
                self.capabilities()?.report(&part, error.message).await
            } else {
                error.message
            };
            cx.warn(format!(
                "the plugin {} failed at {}: {problem}",
                self.package.name, hook.spelling
            ));
            if E::GUARDS && hook.failure_policy != Some(FailurePolicy::Open) {
                chain.add(Outcome::blocking(format!(
                    "its {} hook failed: {problem}",
                    hook.spelling
                )))?;
            }
        }
        if (event as &dyn Any).is::<SystemPrompt>() {
            chain.add(Outcome {
                context: self.tool_notice(),
                ..Outcome::default()
            })?;
        }
        Ok(chain.verdict())
    }
}

impl Script {
    async fn ask_hook<E: Shown>(
        loaded: &Loaded,
        handler: u64,
        hook: &ScriptHook,
        chain: &mut Chain<'_, E>,
        cx: &Context,
    ) -> Result<()> {
        let mut payload = payloads::payload(chain.event(), &hook.spelling, cx);
        // A tool's output has not had its secrets removed yet.
        if let Some(Value::String(output)) = payload.get_mut("output") {
            let clean = cx.scrub(std::mem::take(output)).await;
            if let Some(content) = payload.pointer_mut("/toolResult/content") {
                *content = clean.as_str().into();
            }
            payload["output"] = clean.into();
        }
        // WrongStack's hooks block by their answer, so there a throw is only a failure.
        let blocks_by_throwing =
            E::Verdict::CAN_BLOCK && hook.spelling.starts_with(char::is_lowercase);
        chain.add(match loaded.run(handler, &payload).await? {
            Err(thrown) if blocks_by_throwing && !thrown.is_fault => {
                Outcome::blocking(thrown.message)
            }
            answer => Outcome::read(answer?, &payload)?,
        })
    }

    /// Returns a note on the script's tools. They are deferred, and a model would not know to
    /// search for them.
    fn tool_notice(&self) -> Option<String> {
        let line = |tool: &Arc<ToolSpec>| {
            format!(
                "\n- {} {}: {}",
                tool.name,
                schema::signature(&tool.input_schema),
                headline(&tool.description, 120)
            )
        };
        let lines: String = self.tools().iter().take(20).map(line).collect();
        (!lines.is_empty()).then(|| {
            format!(
                "The plugin {} adds tools for `tool_use`:{lines}",
                self.package.name
            )
        })
    }
}
