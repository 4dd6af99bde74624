mod digest;

use std::collections::VecDeque;
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::AfterTool;
use wstack_api::{
    Context, Counter, Hook, Host, ModelChoice, Output, Plan, Plugin, Registry, Result, Tool,
    Verdict, lock,
};
use wstack_toolchain::clip;

use self::digest::Digest;
use crate::outcome::Outcomes;

pub struct ErrorLens {
    config: Config,
    outcomes: Outcomes,
    /// Newest first. Not in a store, because a hook sees output before its secrets are removed.
    history: Mutex<VecDeque<Failure>>,
    digested: Counter,
    repeats: Counter,
}

#[derive(Serialize)]
struct Failure {
    command: String,
    #[serde(flatten)]
    digest: Digest,
    count: u64,
}

/// Picks the error and the places in your code out of a failed command's output, and notices
/// repeats.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The most places to name.
    #[default(5)]
    max_frames: usize,
    /// How many different failures to remember.
    #[default(10)]
    history_limit: usize,
    /// Shorter output gets no note.
    #[default(200)]
    min_output_chars: usize,
    /// Ask the session's model for a hint about each new failure. The session pays for it.
    ai_hints: bool,
    /// The model for `aiHints`, if not the session's.
    llm: ModelChoice,
}

impl Plugin for ErrorLens {
    const NAME: &str = "error-lens";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let (digested, repeats) = (host.counter("digested"), host.counter("repeats"));
        Ok(Self {
            config,
            outcomes: Outcomes::new(<Self as Plugin>::NAME, host),
            history: Mutex::default(),
            digested,
            repeats,
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<AfterTool>().tool::<History>();
    }
}

impl Hook<AfterTool> for ErrorLens {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let worth_it = call.is_error && call.output.chars().count() >= self.config.min_output_chars;
        let Some(script) = call.effects.scripts().next().filter(|_| worth_it) else {
            return Ok(Verdict::Continue);
        };
        let Some(digest) = Digest::of(&call.output, self.config.max_frames) else {
            return Ok(Verdict::Continue);
        };
        self.digested.increment();
        let mut note = digest
            .frames
            .iter()
            .fold(digest.error.clone(), |note, frame| note + "\n  at " + frame);
        let count = self.remember(clip(&script.text), digest);
        if count > 1 {
            self.repeats.increment();
            note += &format!("\nThis failure has now happened {count} times.");
        } else if self.config.ai_hints {
            let question = format!("`{}` failed with:\n{note}", clip(&script.text));
            let reply = cx
                .ask_chosen_model(
                    &self.config.llm,
                    "Name the likeliest fix for this error, in one sentence.",
                    &question,
                )
                .await;
            note.extend(
                self.outcomes
                    .track(cx, "aiHints", reply)
                    .map(|it| format!("\nHint: {}", clip(&it.text()))),
            );
        }
        Ok(Verdict::Note(note))
    }
}

impl ErrorLens {
    /// Returns how often this failure has been seen.
    fn remember(&self, command: String, digest: Digest) -> u64 {
        let mut history = lock(&self.history);
        let earlier = history
            .iter()
            .position(|it| it.digest.is_like(&digest))
            .and_then(|it| history.remove(it));
        let count = earlier.map_or(1, |it| it.count + 1);
        history.push_front(Failure {
            command,
            digest,
            count,
        });
        history.truncate(self.config.history_limit);
        count
    }
}

/// Lists this session's latest failed commands, each with its error, its places and how often it
/// happened.
#[derive(Deserialize, JsonSchema)]
struct History {
    /// The most to list; 10 if left out.
    limit: Option<usize>,
}

impl Tool<History> for ErrorLens {
    const NAME: &str = "error_lens_history";

    async fn prepare(&self, History { limit }: History, _: &Context) -> Result<Plan<'_>> {
        let history = lock(&self.history);
        Ok(Plan::new().say(Output::json(&Vec::from_iter(
            history.iter().take(limit.unwrap_or(10)),
        ))?))
    }
}
