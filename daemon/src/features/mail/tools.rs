//! The tools and the slash command through which a session uses mail.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use wstack_api::hooks::Handoff;
use wstack_api::{
    Access, Context, Host, Moment, Nothing, Output, Plan, Plugin, Registry, Response, SlashCommand,
    Tool, blocking,
};
use wstack_protocol::text::headline;
use wstack_protocol::{
    Draft, EVERYONE, Error, Mail, MailKind, MailPriority, MailQuery, Result, Timestamp,
};

use super::delivery::{count_fitting, render, short};
use super::query::Addressee;
use super::{PostOffice, Screen, Sender};
use crate::base::project::Project;
use crate::features::roster;
use crate::sessions::TurnHandle;

const LONGEST_WAIT_MS: u64 = 600_000;
/// Well below the cap on a tool's output, so that nothing is marked as read that the model did not
/// get.
const MAX_BYTES: usize = 60_000;
const USUAL_MESSAGES: usize = 20;
const MAX_MESSAGES: usize = 200;
const MAX_COUNTED: usize = 1000;

/// The built-in plugin that has the mail tools.
pub struct MailTools;

impl Plugin for MailTools {
    const NAME: &str = "mail";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<Send>()
            .tool::<Inbox>()
            .tool::<Any>()
            .command::<Mail>();
    }
}

/// Sends a message to another agent of this project, or to the user.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Send {
    /// An agent's name or address, `user`, or `*` for all.
    to: String,
    subject: String,
    body: String,
    /// `ask` and `assign` wake an idle agent. A `status` is only seen by those who look.
    r#type: Option<MailKind>,
    priority: Option<MailPriority>,
    /// The id of the message that this answers.
    reply_to: Option<String>,
}

impl Tool<Send> for MailTools {
    const NAME: &str = "mail_send";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Send, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new()
            .about(format!("{}: {}", input.to, input.subject))
            .then(async |cx| Correspondent::of(&cx)?.send(input).await))
    }
}

/// Reads your unread mail. Mail also reaches you by itself between steps, so use this only to wait
/// for some, or to see statuses.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Inbox {
    /// 20 by default.
    limit: Option<usize>,
    /// True by default.
    mark_read: Option<bool>,
    /// Also mark the messages as dealt with.
    completed: Option<bool>,
    outcome: Option<String>,
    /// Wait this long for a message that is not a status; ten minutes at most.
    wait_ms: Option<u64>,
}

impl Tool<Inbox> for MailTools {
    const NAME: &str = "mail_inbox";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Inbox, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async |cx| Correspondent::of(&cx)?.check(input).await))
    }
}

/// The project's mailbox. `check` and `send` are as `mail_inbox` and `mail_send`; `ack` marks a
/// message; `query` searches all mail; `status` lists the agents, `online` the running ones;
/// `unread` counts yours.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Any {
    action: Action,
    to: Option<String>,
    from: Option<String>,
    r#type: Option<MailKind>,
    subject: Option<String>,
    body: Option<String>,
    priority: Option<MailPriority>,
    reply_to: Option<String>,
    message_id: Option<String>,
    read: Option<bool>,
    mark_read: Option<bool>,
    completed: Option<bool>,
    outcome: Option<String>,
    unread_by: Option<String>,
    incomplete_only: Option<bool>,
    min_priority: Option<MailPriority>,
    /// A time such as 2026-01-31T09:00:00Z.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// The id of any message of a thread.
    thread: Option<String>,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Check,
    Send,
    Ack,
    Query,
    Status,
    Online,
    Unread,
}

impl Tool<Any> for MailTools {
    const NAME: &str = "mailbox";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Any, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new()
            .about(format!("{:?}", input.action).to_lowercase())
            .then(async |cx| Correspondent::of(&cx)?.act(input).await))
    }
}

impl SlashCommand<Mail> for MailTools {
    const NAME: &str = "mail";
    const HELP: &str = "Shows the project's latest mail";

    async fn run(&self, _: &str, cx: &Context) -> Result<Response> {
        let caller = Correspondent::of(cx)?;
        let mut query = MailQuery::default();
        query.limit = Some(USUAL_MESSAGES);
        let latest = caller.office.query(&caller.project, query).await?;
        if latest.is_empty() {
            return Ok(Response::Show("There is no mail.".into()));
        }
        let line = |mail: &Mail| {
            let id = short(&mail.id);
            format!("{id}  {} → {}  {}\n", mail.from, mail.to, mail.subject)
        };
        Ok(Response::Show(latest.iter().map(line).collect()))
    }
}

/// The session that calls a mail tool.
struct Correspondent<'a> {
    cx: &'a Context,
    office: Arc<PostOffice>,
    project: Arc<Project>,
    sender: Sender,
    reader: Addressee,
    /// A guest's call or a typed one has no turn and so no screen, and sees all.
    screen: Option<Screen>,
}

impl<'a> Correspondent<'a> {
    fn of(cx: &'a Context) -> Result<Self> {
        let handle = cx.service::<TurnHandle>()?;
        let summary = cx.summary();
        Ok(Self {
            cx,
            office: cx.service()?,
            project: handle.session()?.project.clone(),
            sender: Sender::session(&summary, handle.rights()),
            reader: Addressee::of(&summary),
            screen: cx.service().ok(),
        })
    }

    async fn act(&self, input: Any) -> Result<Output> {
        let needed = |name: &str, field: Option<String>| {
            field.ok_or_else(|| Error::invalid(format!("this action needs `{name}`")))
        };
        match input.action {
            Action::Check => {
                let inbox = Inbox {
                    limit: input.limit,
                    mark_read: input.mark_read,
                    completed: input.completed,
                    outcome: input.outcome,
                    wait_ms: None,
                };
                self.check(inbox).await
            }
            Action::Send => {
                let message = Send {
                    to: needed("to", input.to)?,
                    subject: needed("subject", input.subject)?,
                    body: needed("body", input.body)?,
                    r#type: input.r#type,
                    priority: input.priority,
                    reply_to: input.reply_to,
                };
                self.send(message).await
            }
            Action::Ack if input.read == Some(false) => Err(Error::invalid(
                "a message cannot be acknowledged and left unread",
            )),
            Action::Ack => {
                let ids = vec![needed("messageId", input.message_id)?];
                self.acknowledge(ids, input.completed, input.outcome)
                    .await?;
                Ok("Done.".into())
            }
            Action::Query => self.search(input).await,
            Action::Status | Action::Online => self.list_agents(input.action).await,
            Action::Unread => Ok(self.unread(MAX_COUNTED).await?.len().to_string().into()),
        }
    }

    async fn send(&self, input: Send) -> Result<Output> {
        let mut body = input.body;
        if input.r#type == Some(MailKind::Assign) {
            let handoff = Handoff {
                to: input.to.clone(),
                message: body,
            };
            body = self.cx.run_hooks(Moment::Handoff(handoff)).await?;
        }
        let mut draft = Draft::default();
        draft.to = input.to;
        draft.kind = input.r#type;
        draft.priority = input.priority.unwrap_or_default();
        draft.reply_to = input.reply_to;
        draft.subject = self.cx.scrub(input.subject).await;
        draft.body = self.cx.scrub(body).await;
        let sender = self.sender.clone();
        let sent = self.office.send(&self.project, sender, draft).await?;
        let id = short(&sent.mail.id);
        let answer = format!("Sent as {id}. {}", sent.delivery.join(" "));
        Ok(answer.trim_end().into())
    }

    async fn check(&self, input: Inbox) -> Result<Output> {
        let limit = input.limit.unwrap_or(USUAL_MESSAGES).clamp(1, MAX_MESSAGES);
        let wait = Duration::from_millis(input.wait_ms.unwrap_or(0).min(LONGEST_WAIT_MS));
        let mut messages = self.wait_for_mail(limit, wait).await?;
        let output = self.show(&mut messages, "There is no unread mail.");
        if input.mark_read != Some(false) && !messages.is_empty() {
            let ids = messages.into_iter().map(|mail| mail.id).collect();
            self.acknowledge(ids, input.completed, input.outcome)
                .await?;
        }
        Ok(output)
    }

    /// Returns the unread mail, once it has more than statuses or the wait is over.
    async fn wait_for_mail(&self, limit: usize, wait: Duration) -> Result<Vec<Mail>> {
        let mut arrivals = self.office.postbox(&self.project).latest.subscribe();
        let winding_down = self.office.sessions.admission().winding_down();
        let deadline = Instant::now() + wait;
        loop {
            let messages = self.unread(limit).await?;
            if messages.iter().any(|mail| mail.kind != MailKind::Status) {
                return Ok(messages);
            }
            tokio::select! {
                _ = arrivals.changed() => {}
                () = sleep_until(deadline) => return Ok(messages),
                () = self.cx.cancellation().cancelled() => return Err(Error::cancelled("cancelled")),
                () = winding_down.cancelled() => return Ok(messages),
            }
        }
    }

    async fn unread(&self, limit: usize) -> Result<Vec<Mail>> {
        let postbox = self.office.postbox(&self.project);
        let reader = self.reader.clone();
        let screen = self.screen.clone();
        let is_shown = move |mail: &Mail| passes(screen.as_ref(), mail);
        blocking(move || postbox.screened_inbox(&reader, limit, is_shown)).await
    }

    async fn acknowledge(
        &self,
        ids: Vec<String>,
        completed: Option<bool>,
        outcome: Option<String>,
    ) -> Result<()> {
        let outcome = self.cx.scrub(outcome.unwrap_or_default()).await;
        let outcome = (!outcome.is_empty()).then_some(outcome);
        let completion = completed.unwrap_or(outcome.is_some()).then_some(outcome);
        let postbox = self.office.postbox(&self.project);
        let by = self.reader.address.clone();
        blocking(move || postbox.acknowledge(&ids, &by, completion)).await?;
        Ok(())
    }

    async fn search(&self, input: Any) -> Result<Output> {
        let mut query = MailQuery::default();
        query.to = input.to;
        query.from = input.from;
        query.kind = input.r#type;
        query.unread_by = input.unread_by;
        query.thread = input.thread;
        query.min_priority = input.min_priority;
        query.since = input.since;
        query.limit = input.limit.map(|limit| limit.min(MAX_MESSAGES));
        query.incomplete_only = input.incomplete_only.unwrap_or_default();
        let mut found = self.office.query(&self.project, query).await?;
        // A search must not be a way round the screen.
        let me = &self.reader.address;
        found.retain(|mail| {
            let is_for_me = mail.to == EVERYONE || mail.recipients.contains(me);
            !is_for_me || mail.read_by.contains_key(me) || passes(self.screen.as_ref(), mail)
        });
        Ok(self.show(&mut found, "No message matches."))
    }

    async fn list_agents(&self, action: Action) -> Result<Output> {
        let office = self.office.clone();
        let project = self.project.clone();
        let mut text = format!("You are {}.", self.reader.address);
        for member in blocking(move || office.members(&project)).await? {
            if action == Action::Status || roster::is_at_work(&member.session) {
                let title = headline(&member.session.title, 80);
                text += &format!("\n{} ({}): {title}", member.address, member.state);
            }
        }
        Ok(text.into())
    }

    /// Renders as many of the messages as fit, and drops the rest from the list.
    fn show(&self, messages: &mut Vec<Mail>, if_none: &str) -> Output {
        if messages.is_empty() {
            return if_none.into();
        }
        let rights = self.screen.as_ref().map(Screen::rights);
        let rights = rights.as_ref();
        let fitting = count_fitting(messages, rights, MAX_BYTES);
        let left_out = messages.len() - fitting;
        messages.truncate(fitting);
        let note = (left_out > 0).then(|| format!("{left_out} more did not fit"));
        Output::from(render(messages, rights)).with_note(note)
    }
}

fn passes(screen: Option<&Screen>, mail: &Mail) -> bool {
    screen.is_none_or(|screen| screen.holds(mail).is_none())
}
