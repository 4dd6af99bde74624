use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::SubtaskComplete;
use wstack_api::protocol::{Draft, MailKind};
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, Mailbox, Plan, Plugin, Registry, Result, Tool,
};

use super::FromDaemon;
use super::letter::{BodyChars, compose};

/// As a recipient, whichever agent gave the task, whatever its name.
const LEADER: &str = "leader";

pub struct AgentHandoff {
    config: Config,
    mailbox: FromDaemon<dyn Mailbox>,
    sent: Counter,
}

/// Leaves a note in the mailbox when a subagent's task ends, so that another agent can go on from
/// there.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Who gets the note: an agent's name, `user` or `*`. `leader` is the agent that gave the task,
    /// whatever its name.
    #[default(LEADER.into())]
    to: String,
    /// The start of each subject.
    #[default("handoff: ")]
    subject_prefix: String,
    /// Put the subagent's answer in the note.
    #[default(true)]
    include_result: bool,
    /// Put the subagent's open todos in the note.
    #[default(true)]
    include_todos: bool,
    /// A longer note has its texts and lists shortened. At least 100.
    #[default(BodyChars(4000))]
    max_body_chars: BodyChars,
}

impl Plugin for AgentHandoff {
    const NAME: &str = "agent-handoff";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            mailbox: FromDaemon::new::<Self>(),
            sent: host.counter("sent"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<SubtaskComplete>()
            .tool::<Note>()
            .status_tool("handoff_status");
    }
}

impl Hook<SubtaskComplete> for AgentHandoff {
    async fn on(&self, done: &SubtaskComplete, cx: &Context) -> Result<()> {
        let Some(mailbox) = self.mailbox.get(cx) else {
            return Ok(());
        };
        let to = if self.config.to == LEADER {
            mailbox.address()
        } else {
            self.config.to.clone()
        };
        let facts = json!({
            "taskId": done.task_id,
            "agent": done.agent,
            "outcome": done.report.outcome,
            "error": done.report.error.as_ref().map(|error| &error.message),
            "task": done.task,
            "sessionId": done.session_id,
            "filesChanged": done.files_changed,
        });
        let mut draft = self
            .draft(
                &to,
                &done.task,
                facts,
                json!(done.open_todos),
                json!(done.report.answer),
                cx,
            )
            .await;
        // After a crash the same end is announced again.
        draft.idempotency_key = Some(done.task_id.clone());
        mailbox.send(<Self as Plugin>::NAME, draft).await?;
        self.sent.increment();
        Ok(())
    }
}

impl AgentHandoff {
    async fn draft(
        &self,
        to: &str,
        title: &str,
        mut body: Value,
        todos: Value,
        result: Value,
        cx: &Context,
    ) -> Draft {
        let Config {
            subject_prefix,
            include_todos,
            include_result,
            max_body_chars,
            ..
        } = &self.config;
        if *include_todos {
            body["todos"] = todos;
        }
        if *include_result {
            body["result"] = result;
        }
        body.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        compose(
            to,
            format!("{subject_prefix}{title}"),
            body,
            *max_body_chars,
            cx,
        )
        .await
    }
}

/// Mails another agent a handoff note, so that it can go on where you stop.
#[derive(Deserialize, JsonSchema)]
struct Note {
    /// An agent's name, `user` or `*`. By default, the agent that gave you your task.
    to: Option<String>,
    task: Option<String>,
    /// How far you got.
    summary: Option<String>,
    /// What is left to do.
    todos: Option<Vec<Map<String, Value>>>,
    result: Option<Value>,
}

impl Tool<Note> for AgentHandoff {
    const NAME: &str = "handoff_note";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(
        &self,
        Note {
            to,
            task,
            summary,
            todos,
            result,
        }: Note,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let mailbox = cx.service::<Arc<dyn Mailbox>>()?;
        let title = task
            .iter()
            .chain(&summary)
            .find(|it| !it.trim().is_empty())
            .cloned();
        let title = title.ok_or_else(|| {
            Error::invalid("the note is empty").hint("give a `task` or a `summary`")
        })?;
        let to = to.unwrap_or_else(|| self.config.to.clone());
        let to = cx.summary().parent.filter(|_| to == LEADER).unwrap_or(to);
        let facts = json!({ "agent": mailbox.address(), "task": task, "summary": summary });
        Ok(Plan::new().about(format!("to {to}")).then(async move |cx| {
            let mut draft = self
                .draft(&to, &title, facts, json!(todos), json!(result), &cx)
                .await;
            // Unlike a subagent's end, nothing else tells the recipient, so this must reach its
            // prompt.
            draft.kind = Some(MailKind::Note);
            let sent = mailbox.send(<Self as Plugin>::NAME, draft).await?;
            self.sent.increment();
            Ok(
                format!("Sent {}. {}", sent.mail.id, sent.delivery.join(" "))
                    .trim_end()
                    .into(),
            )
        }))
    }
}
