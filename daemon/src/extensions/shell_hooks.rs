//! Commands from config that run at hook points, in WrongStack's shape or in Claude Code's.

mod claude;
mod claude_tools;
mod config;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use wstack_api::protocol::text::headline;
use wstack_api::{
    Context, Counter, Dynamic, Error, Exit, Finished, Health, Hook, Label, Matcher, PluginDefinition,
    Process, Result, schema,
};
use wstack_core::Selected;

pub use self::config::{ShellHook, read};
use super::outcome::{Chain, FailurePolicy, Outcome, Rewrites};
use super::payloads::{self, Shown};

pub const NAME: &str = "hooks";
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const BLOCKS: Exit = Exit::Code(2);

pub fn selected(hooks: &[ShellHook]) -> Option<Selected> {
    let start = |options: &Value, host: &wstack_api::Host| {
        Ok(ShellHooks {
            hooks: schema::deserialize(options).map_err(Error::config)?,
            health: host.health().clone(),
            runs: host.counter("runs"),
            failures: host.counter("failures"),
            rewrites: Rewrites::default(),
        })
    };
    (!hooks.is_empty()).then(|| Selected {
        definition: PluginDefinition::dynamic(
            Label::new(NAME, "The shell hooks in config"),
            payloads::hook_everywhere,
            start,
        ),
        options: serde_json::json!(hooks),
    })
}

struct ShellHooks {
    hooks: Vec<ShellHook>,
    health: Arc<Health>,
    runs: Counter,
    failures: Counter,
    rewrites: Rewrites,
}

impl Dynamic for ShellHooks {
    fn listens(&self, point: &str) -> bool {
        self.hooks.iter().any(|hook| hook.runs_at(point))
    }
}

impl<E: Shown> Hook<E> for ShellHooks {
    async fn on(&self, event: &E, cx: &Context) -> Result<E::Verdict> {
        // The hooks at the end of a cancelled turn must still run.
        let after_cancel = cx.cancellation().is_cancelled().then(|| cx.standby().context()).flatten();
        let (cx, mut chain) = (after_cancel.as_ref().unwrap_or(cx), Chain::new(event, &self.rewrites));
        for (number, hook) in (0..).zip(&self.hooks) {
            if !hook.runs_at(E::NAME) || !chain.turn_to(number) {
                continue;
            }
            let asked = match hook.is_claudes {
                true => claude::ask(self, hook, &mut chain, cx).await,
                false => self.ask(hook, &mut chain, cx).await,
            };
            if let Err(error) = asked {
                let problem = self.report(hook, &error.message, cx).await;
                // Claude Code goes on after any failure, and scripts written for it count on that.
                let usual = if hook.is_claudes { FailurePolicy::Open } else { FailurePolicy::Closed };
                if E::GUARDS && hook.failure_policy.unwrap_or(usual) == FailurePolicy::Closed {
                    chain.add(Outcome::blocking(problem))?;
                }
            }
        }
        Ok(chain.verdict())
    }
}

impl ShellHooks {
    async fn ask<E: Shown>(&self, hook: &ShellHook, chain: &mut Chain<'_, E>, cx: &Context) -> Result<()> {
        if !chain.event().matches(&Matcher::new(hook.matcher_or_all())) {
            return Ok(());
        }
        let payload = payloads::payload(chain.event(), &hook.event, cx);
        let Some(answer) = self.run(hook, &payload, cx).await? else {
            return Ok(());
        };
        if answer.exit == BLOCKS {
            return chain.add(Outcome::blocking(if answer.stderr.is_empty() {
                answer.stdout
            } else {
                answer.stderr
            }));
        }
        let printed = answer.json()?.unwrap_or_default();
        if printed.get("hookSpecificOutput").is_some() {
            return Err(Error::failed("answered as for Claude Code; put it in a nested `hooks` list"));
        }
        chain.add(Outcome::read(printed, &payload)?)
    }

    /// `None` for a hook that runs in the background. An error means that the hook came to no verdict.
    async fn run(&self, hook: &ShellHook, input: &Value, cx: &Context) -> Result<Option<Answer>> {
        let (mut process, root) =
            (Process::shell(&hook.command, cx.env()), cx.workspace().root.to_string_lossy());
        process
            .env
            .extend(["CLAUDE_PROJECT_DIR", "WSTACK_PROJECT_DIR"].map(|name| (name.into(), root.to_string())));
        process.stdin = Some(format!("{input}\n").into_bytes());
        (process.timeout, process.keep_bytes) = (Duration::from_millis(hook.timeout_ms), MAX_OUTPUT_BYTES);
        self.runs.increment();
        if hook.is_background {
            let cx = cx.clone();
            tokio::spawn(async move { cx.run(process).await });
            return Ok(None);
        }
        let Finished { exit, stdout, stderr, .. } = cx.run(process).await?;
        let too_long = || Error::failed(format!("printed more than {} MiB", MAX_OUTPUT_BYTES >> 20));
        let stdout = stdout.whole().or((exit == BLOCKS).then(Vec::new)).ok_or_else(too_long)?;
        let (stdout, stderr) =
            (encoding_rs::UTF_8.decode(&stdout).0.trim().to_owned(), stderr.text().trim().to_owned());
        let said = stderr.lines().last().map(|line| format!(": {}", headline(line, 200))).unwrap_or_default();
        match exit {
            Exit::Code(0) | BLOCKS => self.health.recovered(&hook.label(cx).await),
            Exit::TimedOut => return Err(Error::failed(format!("timed out after {} ms", hook.timeout_ms))),
            // A script that ends in `test && exit 2` has this status when it has no objection.
            Exit::Code(1..126) if hook.failure_policy != Some(FailurePolicy::Closed) => {
                self.report(hook, &format!("{exit}{said}"), cx).await;
            }
            _ => return Err(Error::failed(format!("{exit}{said}"))),
        }
        Ok(Some(Answer { exit, stdout, stderr }))
    }

    async fn report(&self, hook: &ShellHook, problem: &str, cx: &Context) -> String {
        let (label, problem) = (hook.label(cx).await, cx.scrub(problem).await);
        self.failures.increment();
        self.health.failed(&label, &problem);
        let message = format!("the {label} failed: {problem}");
        cx.warn(&message);
        message
    }
}

struct Answer {
    exit: Exit,
    stdout: String,
    stderr: String,
}

impl Answer {
    /// It may follow other lines, such as those of a shell's profile.
    fn json(&self) -> Result<Option<Value>> {
        let start = if self.stdout.starts_with('{') { Some(0) } else { self.stdout.find("\n{") };
        let json = start.map(|at| serde_json::from_str(&self.stdout[at..])).transpose();
        json.map_err(|cause| Error::failed(format!("printed JSON that is not valid: {cause}")))
    }
}
