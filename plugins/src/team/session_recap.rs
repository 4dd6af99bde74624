use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterRun, AfterTool, AgentStart};
use wstack_api::protocol::{EVERYONE, Outcome, Timestamp};
use wstack_api::{
    Context, Counter, Health, Hook, Host, Mailbox, Message, ModelChoice, Plugin, Registry, Result,
    Spend, Store, Verdict, lock,
};

use super::FromDaemon;
use super::letter::{BodyChars, compose, cut};
use crate::answer::ask_within;

const TALLY: &str = "tally";
const TOP_TOOLS: usize = 5;
const PREVIEW_CHARS: usize = 200;
/// Within a hook's time limit, so that the figures go out even if the model hangs.
const SUMMARY_TIME: Duration = Duration::from_secs(20);

pub struct SessionRecap {
    config: Config,
    mailbox: FromDaemon<dyn Mailbox>,
    /// What the store has yet to be told, which spares each step a write.
    recent: Mutex<Tally>,
    store: Store,
    health: Arc<Health>,
    sent: Counter,
}

/// Posts a page on the session so far to the project's mailbox, each time a turn ends.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The start of each subject. The agent's address follows it.
    #[default("session recap: ")]
    subject_prefix: String,
    /// How many of the last prompts, tool calls and answers to show.
    #[default(3)]
    include_transcript_tail: usize,
    /// A longer recap has its texts and lists shortened. At least 100.
    #[default(BodyChars(8000))]
    max_body_chars: BodyChars,
    /// Have a model add a `summary` to the recap of a completed turn. The session pays, and waits
    /// up to 20 seconds.
    ai_summary: bool,
    /// The model for `aiSummary`, if not the session's.
    llm: ModelChoice,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    calls: BTreeMap<String, u64>,
    commits: u64,
    tail: Vec<Value>,
}

impl Tally {
    fn add(&mut self, later: Self, tail_length: usize) {
        later
            .calls
            .into_iter()
            .for_each(|(tool, count)| *self.calls.entry(tool).or_default() += count);
        self.commits += later.commits;
        self.tail.extend(later.tail);
        self.tail
            .drain(..self.tail.len().saturating_sub(tail_length));
    }
}

impl Plugin for SessionRecap {
    const NAME: &str = "session-recap";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            mailbox: FromDaemon::new::<Self>(),
            recent: Mutex::default(),
            store: host.session_store(),
            health: host.health().clone(),
            sent: host.counter("sent"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<AfterTool>()
            .hook::<AfterRun>()
            .status_tool("session_recap_status");
    }
}

impl Hook<AgentStart> for SessionRecap {
    async fn on(&self, _: &AgentStart, cx: &Context) -> Result<()> {
        if let Some(Message::User { text, .. }) = cx.messages().last().map(Arc::as_ref) {
            self.note("user", text, Tally::default());
        }
        Ok(())
    }
}

impl Hook<AfterTool> for SessionRecap {
    async fn on(&self, call: &AfterTool, _: &Context) -> Result<Verdict<String>> {
        let commits = call
            .effects
            .commands()
            .filter(|it| !call.is_error && it.makes_commit())
            .count() as u64;
        let tally = Tally {
            calls: [(call.tool.clone(), 1)].into(),
            commits,
            tail: Vec::new(),
        };
        self.note(
            "tool",
            &format!(
                "{}{}",
                call.tool,
                if call.is_error { " (failed)" } else { "" }
            ),
            tally,
        );
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterRun> for SessionRecap {
    async fn on(&self, AfterRun { report, .. }: &AfterRun, cx: &Context) -> Result<()> {
        // A slash command, or a turn that never reached the model, has nothing to add.
        if report.spend.calls == 0 && report.outcome == Outcome::Completed {
            return Ok(());
        }
        let Some(mailbox) = self.mailbox.get(cx) else {
            return Ok(());
        };
        if !report.answer.is_empty() {
            self.note("assistant", &report.answer, Tally::default());
        }
        let (recent, length) = (
            std::mem::take(&mut *lock(&self.recent)),
            self.config.include_transcript_tail,
        );
        let merge = move |tally: &mut Tally| {
            tally.add(recent, length);
            Ok(tally.clone())
        };
        let mut body = figures(
            self.store.update(TALLY, merge).await?,
            report.outcome,
            &mailbox.address(),
            cx,
        );
        if self.config.ai_summary && report.outcome == Outcome::Completed {
            match self.summarise(&body, &report.answer, cx).await {
                Ok(summary) => {
                    body["summary"] = summary.into();
                    self.health.recovered("aiSummary");
                }
                Err(error) => self
                    .health
                    .failed("aiSummary", &cx.scrub(error.message).await),
            }
        }
        let subject = format!("{}{}", self.config.subject_prefix, mailbox.address());
        mailbox
            .send(
                Self::NAME,
                compose(EVERYONE, subject, body, self.config.max_body_chars, cx).await,
            )
            .await?;
        self.sent.increment();
        Ok(())
    }
}

impl SessionRecap {
    /// `text` comes from the conversation, which holds no secrets.
    fn note(&self, kind: &str, text: &str, mut tally: Tally) {
        tally.tail = vec![
            json!({ "type": kind, "ts": Timestamp::now(), "preview": cut(text, PREVIEW_CHARS) }),
        ];
        lock(&self.recent).add(tally, self.config.include_transcript_tail);
    }

    async fn summarise(&self, figures: &Value, answer: &str, cx: &Context) -> Result<String> {
        let system = "Tell a colleague in three sentences at most what this coding session did and what is left.";
        let prompt = format!(
            "Task: {}\nFigures: {figures}\nLast answer: {}",
            cx.summary().title,
            cut(answer, 4000)
        );
        ask_within(SUMMARY_TIME, &self.config.llm, system, &prompt, cx).await
    }
}

fn figures(tally: Tally, outcome: Outcome, agent: &str, cx: &Context) -> Value {
    let (spend, started, now) = (cx.spend(), cx.summary().created_at, Timestamp::now());
    let (total, seconds) = (
        Spend::total(spend.values()),
        now.duration_since(started).as_secs().max(0),
    );
    let of_model = |(model, Spend { usage, calls, .. }): (&String, &Spend)| json!({ "model": model, "input": usage.context_tokens(), "output": usage.output_tokens, "invocations": calls });
    let mut top = Vec::from_iter(&tally.calls);
    top.sort_by_key(|(_, count)| Reverse(*count));
    top.truncate(TOP_TOOLS);
    json!({
        "session": {
            "id": cx.session_id(),
            "agent": agent,
            "cwd": cx.workspace().cwd.to_string_lossy(),
            "outcome": outcome,
            "startedAt": started,
            "endedAt": now,
            "duration": format!("{}m{}s", seconds / 60, seconds % 60),
        },
        "tokens": {
            "total": { "input": total.usage.context_tokens(), "output": total.usage.output_tokens },
            "perModel": spend.iter().map(of_model).collect::<Value>(),
        },
        "costUsd": total.cost_usd,
        "tools": { "totalCalls": tally.calls.values().sum::<u64>(), "uniqueTools": tally.calls.len(), "top": top },
        "commits": tally.commits,
        "transcriptTail": tally.tail,
    })
}
