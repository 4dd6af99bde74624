use std::io::Read;

use clap::{Args, Subcommand};
use serde::de::DeserializeOwned;
use wstack_protocol::methods::{AcknowledgeMail, GetRoster, ListMail, SendMail, SubscribeToMail};
use wstack_protocol::text::headline;
use wstack_protocol::{
    Draft, Error, MAX_BODY_BYTES, Mail as Message, MailKind, MailPriority, MailQuery, Member,
    Result, USER,
};

use super::Context;
use crate::output::{self, BOLD, DIM, PLAIN, Stream};

#[derive(Args)]
pub struct Mail {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the project's latest mail (the default)
    List(Filter),
    /// Send a message
    Send(Send),
    /// Print a message with its thread, and mark those as read
    #[command(alias = "read")]
    Show { id: String },
    /// Mark a message as dealt with
    Ack {
        id: String,
        /// What came of it
        #[arg(long, value_name = "TEXT")]
        outcome: Option<String>,
    },
    /// Print each new message as it is sent
    Watch,
    /// List the project's agents and their addresses
    #[command(alias = "roster")]
    Who,
}

#[derive(Args, Default)]
struct Filter {
    /// Only the newest N; 50 by default
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only mail for this agent
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// Only mail from this agent
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Only mail of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = named::<MailKind>)]
    kind: Option<MailKind>,
    /// Only what you have not read
    #[arg(long)]
    unread: bool,
}

#[derive(Args)]
struct Send {
    /// The text; - reads it from standard input
    #[arg(required = true)]
    body: Vec<String>,
    /// An agent's name or address, or '*' for all
    #[arg(long, value_name = "NAME")]
    to: String,
    /// The text's first line, by default
    #[arg(long, short)]
    subject: Option<String>,
    /// note, steer, btw, status, result or review; or ask or assign, which wake an idle agent
    #[arg(long = "type", value_name = "TYPE", value_parser = named::<MailKind>)]
    kind: Option<MailKind>,
    /// low, normal or high
    #[arg(long, value_parser = named::<MailPriority>, default_value = "normal")]
    priority: MailPriority,
    /// The message that this answers
    #[arg(long, value_name = "ID")]
    reply_to: Option<String>,
    /// Sending the same key again sends nothing, so that a script can safely retry
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

impl Mail {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (cwd, mut query) = (cx.cwd()?, MailQuery::default());
        match self.action.unwrap_or(Action::List(Filter::default())) {
            Action::List(Filter {
                limit,
                to,
                from,
                kind,
                unread,
            }) => {
                (query.limit, query.to, query.from, query.kind) = (limit, to, from, kind);
                query.unread_by = unread.then(|| USER.into());
                cx.report(
                    &cx.connect().await?.call(ListMail { cwd, query }).await?,
                    |all| list(all),
                )
            }
            Action::Send(send) => {
                let draft = send.draft()?;
                cx.report(
                    &cx.connect().await?.call(SendMail { cwd, draft }).await?,
                    |sent| {
                        output::result(&sent.mail.id);
                        sent.delivery.iter().for_each(output::note);
                    },
                )
            }
            Action::Show { id } => {
                (query.thread, query.limit) = (Some(id.clone()), Some(1000));
                let connection = cx.connect().await?;
                let thread = connection
                    .call(ListMail {
                        cwd: cwd.clone(),
                        query,
                    })
                    .await?;
                if thread.is_empty() {
                    return Err(Error::not_found(format!("there is no message `{id}`")));
                }
                cx.report(&thread, |thread| thread.iter().for_each(show))?;
                let ids = thread.into_iter().map(|mail| mail.id).collect();
                connection
                    .call(AcknowledgeMail {
                        cwd,
                        ids,
                        ..AcknowledgeMail::default()
                    })
                    .await
                    .map(drop)
            }
            Action::Ack { id, outcome } => {
                let ack = AcknowledgeMail {
                    cwd,
                    ids: vec![id],
                    completed: true,
                    outcome,
                };
                cx.report(&cx.connect().await?.call(ack).await?, |_| {
                    output::note("Marked as dealt with.")
                })
            }
            Action::Watch => watch(cx).await,
            Action::Who => cx.report(
                &cx.connect().await?.call(GetRoster { cwd }).await?,
                |members| who(members),
            ),
        }
    }
}

impl Send {
    fn draft(self) -> Result<Draft> {
        let (mut draft, mut piped) = (Draft::default(), Vec::new());
        draft.body = self.body.join(" ");
        if draft.body == "-" {
            let read = std::io::stdin()
                .take(MAX_BODY_BYTES as u64 + 1)
                .read_to_end(&mut piped);
            read.map_err(|cause| Error::io("read the message", cause))?;
            draft.body = String::from_utf8_lossy(&piped).into();
        }
        draft.subject = self
            .subject
            .unwrap_or_else(|| headline(&draft.body, 72).replace(char::is_control, " "));
        (draft.to, draft.kind, draft.priority) = (self.to, self.kind, self.priority);
        (draft.reply_to, draft.idempotency_key) = (self.reply_to, self.idempotency_key);
        Ok(draft)
    }
}

/// Follows through restarts, and misses nothing.
async fn watch(cx: &Context) -> Result<()> {
    let (mut connection, mut query) = (cx.connect().await?, MailQuery::default());
    query.limit = Some(1);
    let mut seq = connection
        .call(ListMail {
            cwd: cx.cwd()?,
            query,
        })
        .await?
        .pop()
        .map_or(0, |mail| mail.seq);
    output::note("Watching for mail; Ctrl-C ends it.");
    loop {
        if let Ok(mut messages) = connection
            .subscribe(SubscribeToMail {
                cwd: cx.cwd()?,
                after_seq: Some(seq),
            })
            .await
        {
            while let Some(Ok(mail)) = messages.next().await {
                seq = mail.seq;
                if cx.json {
                    output::json_line(&mail)?
                } else {
                    show(&mail)
                }
            }
        }
        // Watching is no reason to start a daemon that someone has stopped.
        connection = loop {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            if let Ok(Some(next)) = crate::launch::running(&cx.home).await
                && next.initialize().await.is_ok()
            {
                break next;
            }
        };
    }
}

fn named<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

fn kind(mail: &Message) -> String {
    format!("{:?}", mail.kind).to_lowercase()
}

fn list(messages: &[Message]) {
    if messages.is_empty() {
        return output::note("No mail.");
    }
    let row = |mail: &Message| {
        let is_read = mail
            .recipients
            .iter()
            .all(|address| mail.read_by.contains_key(address));
        let state = match () {
            () if mail.completed => "done".into(),
            () if mail.to == "*" => format!("read by {}", mail.read_by.len()),
            () => if is_read { "read" } else { "unread" }.into(),
        };
        let (id, age) = (
            mail.id.chars().take(13).collect(),
            output::age(mail.timestamp),
        );
        [
            id,
            age,
            mail.from.clone(),
            mail.to.clone(),
            kind(mail),
            state,
            headline(&mail.subject, 60),
        ]
    };
    output::table(
        ["ID", "SENT", "FROM", "TO", "TYPE", "STATE", "SUBJECT"],
        messages.iter().map(row),
    );
}

fn show(mail: &Message) {
    Stream::Out.line(
        BOLD,
        format!("{} → {}: {}", mail.from, mail.to, mail.subject),
    );
    Stream::Out.line(
        DIM,
        format!(
            "{} · {} · {}",
            kind(mail),
            mail.timestamp.strftime("%Y-%m-%d %H:%M:%S UTC"),
            mail.id
        ),
    );
    mail.body
        .lines()
        .for_each(|line| Stream::Out.line(PLAIN, format!("  {line}")));
    if let Some(by) = &mail.completed_by {
        Stream::Out.line(
            DIM,
            format!(
                "dealt with by {by}. {}",
                mail.outcome.as_deref().unwrap_or_default()
            )
            .trim_end(),
        );
    }
    Stream::Out.line(PLAIN, "");
}

fn who(members: &[Member]) {
    if members.is_empty() {
        return output::note("No agent has worked here within a day.");
    }
    let row = |it: &Member| {
        [
            it.address.clone(),
            it.state.clone(),
            it.unread.to_string(),
            output::age(it.session.updated_at),
            headline(&it.session.title, 60),
        ]
    };
    output::table(
        ["ADDRESS", "STATE", "UNREAD", "ACTIVE", "PROMPT"],
        members.iter().map(row),
    );
}
