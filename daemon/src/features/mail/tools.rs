use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::hooks::Handoff;
use wstack_api::{
    Access, Context, Host, Moment, Nothing, Output, Plan, Plugin, Registry, Response, SlashCommand,
    Tool, blocking,
};
use wstack_protocol::text::headline;
use wstack_protocol::{
    Draft, EVERYONE, Error, Mail, MailKind, MailPriority, MailQuery, Member, Result, Timestamp,
};

use super::delivery::{count_fitting, render, short};
use super::query::Addressee;
use super::{Screen, Sender};
use crate::features::roster;
use crate::sessions::Handle;

const LONGEST_WAIT_MS: u64 = 600_000;
/// Well below the cap on a tool's output, so that nothing is marked as read that the model did not
/// get.
const MAX_BYTES: usize = 60_000;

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
            .then(async |cx| send(input, &cx).await))
    }
}

async fn send(input: Send, cx: &Context) -> Result<Output> {
    let (handle, mut draft) = (cx.service::<Handle>()?, Draft::default());
    let (daemon, live) = handle.get()?;
    (draft.kind, draft.priority, draft.reply_to) = (
        input.r#type,
        input.priority.unwrap_or_default(),
        input.reply_to,
    );
    let body = match draft.kind {
        Some(MailKind::Assign) => {
            cx.run_hooks(Moment::Handoff(Handoff {
                to: input.to.clone(),
                message: input.body,
            }))
            .await?
        }
        _ => input.body,
    };
    (draft.to, draft.subject, draft.body) = (
        input.to,
        cx.scrub(input.subject).await,
        cx.scrub(body).await,
    );
    let sent = daemon
        .send_mail(
            &live.project,
            Sender::session(&cx.summary(), handle.rights.clone()),
            draft,
        )
        .await?;
    Ok(format!(
        "Sent as {}. {}",
        short(&sent.mail.id),
        sent.delivery.join(" ")
    )
    .trim_end()
    .into())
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
        Ok(Plan::new().then(async |cx| check(input, &cx).await))
    }
}

async fn check(input: Inbox, cx: &Context) -> Result<Output> {
    let (daemon, live) = cx.service::<Handle>()?.get()?;
    let (postbox, me) = (daemon.postbox(&live.project), Addressee::of(&cx.summary()));
    let (mut changes, limit) = (
        postbox.latest.subscribe(),
        input.limit.unwrap_or(20).clamp(1, 200),
    );
    let deadline = tokio::time::Instant::now()
        + Duration::from_millis(input.wait_ms.unwrap_or(0).min(LONGEST_WAIT_MS));
    let messages = loop {
        let (postbox, me) = (postbox.clone(), me.clone());
        let is_shown = is_shown(cx);
        let messages = blocking(move || postbox.screened_inbox(&me, limit, is_shown)).await?;
        if messages.iter().any(|mail| mail.kind != MailKind::Status) {
            break messages;
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep_until(deadline) => break messages,
            () = cx.cancellation().cancelled() => return Err(Error::cancelled("cancelled")),
            () = daemon.sessions.winding_down.cancelled() => break messages,
        }
    };
    let (messages, output) = fitting(messages, "There is no unread mail.", cx);
    if input.mark_read != Some(false) && !messages.is_empty() {
        acknowledge(
            messages.into_iter().map(|mail| mail.id).collect(),
            input.completed,
            input.outcome,
            cx,
        )
        .await?;
    }
    Ok(output)
}

/// Tells whether the calling turn may see a message. A guest's call or a typed one has no turn, and
/// sees all.
fn is_shown(cx: &Context) -> impl Fn(&Mail) -> bool + use<> {
    let screen = cx.service::<Screen>().ok();
    move |mail| {
        screen
            .as_ref()
            .is_none_or(|screen| screen.holds(mail).is_none())
    }
}

fn fitting(mut messages: Vec<Mail>, if_none: &str, cx: &Context) -> (Vec<Mail>, Output) {
    let screen = cx.service::<Screen>().ok();
    let rights = screen.as_ref().map(|screen| &screen.rights);
    let count = messages.len();
    messages.truncate(count_fitting(&messages, rights, MAX_BYTES));
    let more =
        (messages.len() < count).then(|| format!("{} more did not fit", count - messages.len()));
    let output = Output::from(if count == 0 {
        if_none.into()
    } else {
        render(&messages, rights)
    })
    .with_note(more);
    (messages, output)
}

async fn acknowledge(
    ids: Vec<String>,
    completed: Option<bool>,
    outcome: Option<String>,
    cx: &Context,
) -> Result<()> {
    let (daemon, live) = cx.service::<Handle>()?.get()?;
    let (postbox, by) = (
        daemon.postbox(&live.project),
        Addressee::of(&cx.summary()).address,
    );
    let outcome = Some(cx.scrub(outcome.unwrap_or_default()).await).filter(|it| !it.is_empty());
    let completion = completed.unwrap_or(outcome.is_some()).then_some(outcome);
    blocking(move || postbox.acknowledge(&ids, &by, completion))
        .await
        .map(drop)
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
            .then(async |cx| act(input, &cx).await))
    }
}

async fn act(it: Any, cx: &Context) -> Result<Output> {
    let (daemon, live) = cx.service::<Handle>()?.get()?;
    let (me, project) = (Addressee::of(&cx.summary()), live.project.clone());
    let needed = |name: &str, field: Option<String>| {
        field.ok_or_else(|| Error::invalid(format!("this action needs `{name}`")))
    };
    match it.action {
        Action::Check => {
            check(
                Inbox {
                    limit: it.limit,
                    mark_read: it.mark_read,
                    completed: it.completed,
                    outcome: it.outcome,
                    wait_ms: None,
                },
                cx,
            )
            .await
        }
        Action::Send => {
            let (to, subject, body) = (
                needed("to", it.to)?,
                needed("subject", it.subject)?,
                needed("body", it.body)?,
            );
            send(
                Send {
                    to,
                    subject,
                    body,
                    r#type: it.r#type,
                    priority: it.priority,
                    reply_to: it.reply_to,
                },
                cx,
            )
            .await
        }
        Action::Ack if it.read == Some(false) => Err(Error::invalid(
            "a message cannot be acknowledged and left unread",
        )),
        Action::Ack => acknowledge(
            vec![needed("messageId", it.message_id)?],
            it.completed,
            it.outcome,
            cx,
        )
        .await
        .map(|()| "Done.".into()),
        Action::Query => {
            let mut query = MailQuery::default();
            (
                query.to,
                query.from,
                query.kind,
                query.unread_by,
                query.thread,
            ) = (it.to, it.from, it.r#type, it.unread_by, it.thread);
            (query.min_priority, query.since, query.limit) =
                (it.min_priority, it.since, it.limit.map(|it| it.min(200)));
            query.incomplete_only = it.incomplete_only.unwrap_or_default();
            let mut found = daemon.query_mail(&project, query).await?;
            let is_shown = is_shown(cx);
            found.retain(|mail| {
                mail.read_by.contains_key(&me.address) || !is_for(&me, mail) || is_shown(mail)
            });
            Ok(fitting(found, "No message matches.", cx).1)
        }
        Action::Status | Action::Online => {
            let mut members = blocking(move || roster::members(&daemon, &project)).await?;
            members.retain(|member| {
                it.action == Action::Status || roster::is_at_work(&member.session)
            });
            let line = |Member {
                            address,
                            state,
                            session,
                            ..
                        }: &Member| {
                format!("\n{address} ({state}): {}", headline(&session.title, 80))
            };
            Ok(format!(
                "You are {}.{}",
                me.address,
                members.iter().map(line).collect::<String>()
            )
            .into())
        }
        Action::Unread => {
            let is_shown = is_shown(cx);
            let unread =
                blocking(move || daemon.postbox(&project).screened_inbox(&me, 1000, is_shown))
                    .await?;
            Ok(unread.len().to_string().into())
        }
    }
}

fn is_for(reader: &Addressee, mail: &Mail) -> bool {
    mail.to == EVERYONE || mail.recipients.contains(&reader.address)
}

impl SlashCommand<Mail> for MailTools {
    const NAME: &str = "mail";
    const HELP: &str = "Shows the project's latest mail";

    async fn run(&self, _: &str, cx: &Context) -> Result<Response> {
        let ((daemon, live), mut query) = (cx.service::<Handle>()?.get()?, MailQuery::default());
        query.limit = Some(20);
        let line = |it: &Mail| {
            format!(
                "{}  {} → {}  {}\n",
                short(&it.id),
                it.from,
                it.to,
                it.subject
            )
        };
        let lines: String = daemon
            .query_mail(&live.project, query)
            .await?
            .iter()
            .map(line)
            .collect();
        Ok(Response::Show(if lines.is_empty() {
            "There is no mail.".into()
        } else {
            lines
        }))
    }
}
