//! Commands from config that run at hook points, in WrongStack's shape or in Claude Code's.

mod action;
mod claude;
mod claude_answer;
mod claude_tools;
mod condition;
mod config;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use wstack_api::hooks::{BeforeIteration, BeforePrompt, Point, Stop};
use wstack_api::protocol::text::headline;
use wstack_api::{
    Context, Counter, Dynamic, Error, Exit, Health, Hook, Label, Matcher, PluginDefinition,
    Registry, Result, lock, schema,
};
use wstack_core::Selected;

use self::action::{Answer, BLOCKS};
pub use self::config::{HooksConfig, ShellHook};
use super::outcome::{Chain, FailurePolicy, Outcome, Rewrites};
use super::payloads::{self, Shown};

/// The name of the plugin that runs the hooks, by which a rule can lift their blocks.
pub const NAME: &str = "hooks";
/// How many texts from background hooks wait for the model. Further ones are dropped.
const MAX_LATE_TEXTS: usize = 20;

/// Returns the plugin that runs these hooks, if there are any.
pub fn selected(hooks: &[ShellHook]) -> Option<Selected> {
    let start = |options: &Value, host: &wstack_api::Host| {
        Ok(ShellHooks {
            hooks: schema::deserialize(options).map_err(Error::config)?,
            health: host.health().clone(),
            runs: host.counter("runs"),
            failures: host.counter("failures"),
            rewrites: Rewrites::default(),
            late: Arc::default(),
        })
    };
    let register = |plugin: &mut Registry<ShellHooks>| {
        payloads::hook_everywhere(plugin);
        plugin.hook::<BeforePrompt>();
    };
    (!hooks.is_empty()).then(|| Selected {
        definition: PluginDefinition::dynamic(
            Label::new(NAME, "The shell hooks in config"),
            register,
            start,
        ),
        options: serde_json::json!(hooks),
    })
}

/// One session's shell hooks.
struct ShellHooks {
    hooks: Vec<ShellHook>,
    health: Arc<Health>,
    runs: Counter,
    failures: Counter,
    rewrites: Rewrites,
    late: Arc<Mutex<Vec<LateText>>>,
}

/// What one of Claude Code's background hooks has for the model, until its next step.
struct LateText {
    text: String,
    /// An objection also sends back a model that is about to finish.
    is_objection: bool,
}

impl Dynamic for ShellHooks {
    fn listens(&self, point: &str) -> bool {
        let takes_late_texts = point == BeforeIteration::NAME || point == Stop::NAME;
        self.hooks.iter().any(|hook| hook.runs_at(point))
            || takes_late_texts && !lock(&self.late).is_empty()
    }
}

impl<E: Shown> Hook<E> for ShellHooks {
    async fn on(&self, event: &E, cx: &Context) -> Result<E::Verdict> {
        // The hooks at the end of a cancelled turn must still run.
        let after_cancel = cx
            .cancellation()
            .is_cancelled()
            .then(|| cx.idle_context().context())
            .flatten();
        let cx = after_cancel.as_ref().unwrap_or(cx);
        let mut chain = Chain::new(event, &self.rewrites);
        for (number, hook) in (0..).zip(&self.hooks) {
            if !hook.runs_at(E::NAME) || !chain.turn_to(number) {
                continue;
            }
            let asked = if hook.is_claudes {
                claude::ask(self, hook, &mut chain, cx).await
            } else {
                self.ask(hook, &mut chain, cx).await
            };
            if let Err(error) = asked {
                let problem = self.report(hook, &error.message, cx).await;
                // Claude Code goes on after any failure, and scripts written for it count on that.
                let usual = if hook.is_claudes {
                    FailurePolicy::Open
                } else {
                    FailurePolicy::Closed
                };
                if E::GUARDS && hook.failure_policy.unwrap_or(usual) == FailurePolicy::Closed {
                    chain.add(Outcome::blocking(problem))?;
                }
            }
        }
        if let Some(late) = self.take_late_texts(E::NAME) {
            chain.add(late)?;
        }
        Ok(chain.verdict())
    }
}

impl ShellHooks {
    /// Asks a hook in WrongStack's shape, and adds its answer to the chain.
    async fn ask<E: Shown>(
        &self,
        hook: &ShellHook,
        chain: &mut Chain<'_, E>,
        cx: &Context,
    ) -> Result<()> {
        if !chain.event().matches(&Matcher::new(hook.matcher_or_all())) {
            return Ok(());
        }
        let payload = payloads::payload(chain.event(), &hook.event, cx);
        let Some(answer) = self.run(hook, payload.clone(), cx).await? else {
            return Ok(());
        };
        if answer.exit == BLOCKS {
            return chain.add(Outcome::blocking(answer.into_objection()));
        }
        let printed = answer.json()?.unwrap_or_default();
        if printed.get("hookSpecificOutput").is_some() {
            return Err(Error::failed(
                "answered as for Claude Code; put it in a nested `hooks` list",
            ));
        }
        chain.add(Outcome::read(printed, &payload)?)
    }

    /// Runs a hook, and returns its answer unless it runs in the background. An error means that
    /// the hook came to no verdict.
    async fn run(&self, hook: &ShellHook, input: Value, cx: &Context) -> Result<Option<Answer>> {
        self.runs.increment();
        if let Some(message) = &hook.status_message {
            cx.inform(cx.scrub(message).await);
        }
        let timeout = Duration::from_millis(hook.timeout_ms);
        if hook.is_background {
            let hook = hook.clone();
            let late = self.late.clone();
            let cx = cx.clone();
            tokio::spawn(async move {
                let answer = hook.action.perform(&input, timeout, &cx).await.ok();
                let text = answer.and_then(|answer| LateText::of(&hook, answer));
                let mut late = lock(&late);
                late.extend(text);
                late.truncate(MAX_LATE_TEXTS);
            });
            return Ok(None);
        }
        let answer = hook.action.perform(&input, timeout, cx).await?;
        let last_line = answer.stderr.lines().last();
        let said = last_line
            .map(|line| format!(": {}", headline(line, 200)))
            .unwrap_or_default();
        match answer.exit {
            Exit::Code(0) | BLOCKS => self.health.recovered(&hook.label(cx).await),
            Exit::TimedOut => {
                return Err(Error::failed(format!(
                    "timed out after {} ms",
                    hook.timeout_ms
                )));
            }
            // A script that ends in `test && exit 2` has this status when it has no objection.
            exit @ Exit::Code(1..126) if hook.failure_policy != Some(FailurePolicy::Closed) => {
                self.report(hook, &format!("{exit}{said}"), cx).await;
            }
            exit => return Err(Error::failed(format!("{exit}{said}"))),
        }
        Ok(Some(answer))
    }

    /// Takes what background hooks have left for the model, if this point can pass it on.
    fn take_late_texts(&self, point: &str) -> Option<Outcome> {
        let mut late = lock(&self.late);
        let sends_back = point == Stop::NAME && late.iter().any(|text| text.is_objection);
        if late.is_empty() || point != BeforeIteration::NAME && !sends_back {
            return None;
        }
        let texts: Vec<_> = late.drain(..).map(|late| late.text).collect();
        let mut outcome = Outcome::default();
        if sends_back {
            outcome.keep_working = Some(texts.join("\n"));
        } else {
            outcome.context = Some(texts.join("\n"));
        }
        Some(outcome)
    }

    /// Shows a hook's failure in health and as a warning, and returns that warning.
    async fn report(&self, hook: &ShellHook, problem: &str, cx: &Context) -> String {
        let label = hook.label(cx).await;
        let problem = cx.scrub(problem).await;
        self.failures.increment();
        self.health.failed(&label, &problem);
        let message = format!("the {label} failed: {problem}");
        cx.warn(&message);
        message
    }
}

impl LateText {
    fn of(hook: &ShellHook, answer: Answer) -> Option<Self> {
        if answer.exit == BLOCKS && hook.reports_back {
            return Some(Self {
                text: answer.into_objection(),
                is_objection: true,
            });
        }
        let printed = answer.json().ok().flatten().filter(|_| hook.is_claudes)?;
        let text = printed["hookSpecificOutput"]["additionalContext"].as_str()?;
        Some(Self {
            text: text.into(),
            is_objection: false,
        })
    }
}
