//! `wstack mail`: the person's way to the project's mail.

use std::io::Read;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::de::DeserializeOwned;
use wstack_protocol::methods::{AcknowledgeMail, GetRoster, ListMail, SendMail, SubscribeToMail};
use wstack_protocol::text::headline;
use wstack_protocol::{
    Draft, Error, MAX_BODY_BYTES, Mail as Message, MailKind, MailPriority, MailQuery, Member,
    Result, USER,
};

use super::Context;
use crate::connection::Connection;
use crate::launch;
use crate::output::{self, BOLD, DIM, PLAIN, Stream};

const MAX_THREAD_MESSAGES: usize = 1000;
/// The time between two looks for a daemon, while there is none.
const POLL: Duration = Duration::from_millis(200);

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
        let cwd = cx.cwd()?;
        match self.action.unwrap_or(Action::List(Filter::default())) {
            Action::List(filter) => {
                let query = filter.query();
                let messages = cx.call(ListMail { cwd, query }).await?;
                cx.report(&messages, |messages| print_table(messages))
            }
            Action::Send(send) => {
                let draft = send.draft()?;
                let sent = cx.call(SendMail { cwd, draft }).await?;
                cx.report(&sent, |sent| {
                    output::result(&sent.mail.id);
                    for sentence in &sent.delivery {
                        output::note(sentence);
                    }
                })
            }
            Action::Show { id } => show_thread(id, cx).await,
            Action::Ack { id, outcome } => {
                let acknowledge = AcknowledgeMail {
                    cwd,
                    ids: vec![id],
                    completed: true,
                    outcome,
                };
                let done = cx.call(acknowledge).await?;
                cx.report(&done, |_| output::note("Marked as dealt with."))
            }
            Action::Watch => watch(cx).await,
            Action::Who => {
                let members = cx.call(GetRoster { cwd }).await?;
                cx.report(&members, |members| print_roster(members))
            }
        }
    }
}

impl Filter {
    fn query(self) -> MailQuery {
        let mut query = MailQuery::default();
        query.limit = self.limit;
        query.to = self.to;
        query.from = self.from;
        query.kind = self.kind;
        query.unread_by = self.unread.then(|| USER.into());
        query
    }
}

impl Send {
    fn draft(self) -> Result<Draft> {
        let mut body = self.body.join(" ");
        if body == "-" {
            body = read_body()?;
        }
        let first_line = || headline(&body, 72).replace(char::is_control, " ");
        let mut draft = Draft::default();
        draft.subject = self.subject.unwrap_or_else(first_line);
        draft.body = body;
        draft.to = self.to;
        draft.kind = self.kind;
        draft.priority = self.priority;
        draft.reply_to = self.reply_to;
        draft.idempotency_key = self.idempotency_key;
        Ok(draft)
    }
}

fn read_body() -> Result<String> {
    let mut piped = Vec::new();
    std::io::stdin()
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut piped)
        .map_err(|cause| Error::io("read the message", cause))?;
    Ok(String::from_utf8_lossy(&piped).into())
}

/// Prints a message with its thread, and marks those as read.
async fn show_thread(id: String, cx: &Context) -> Result<()> {
    let mut query = MailQuery::default();
    query.thread = Some(id.clone());
    query.limit = Some(MAX_THREAD_MESSAGES);
    let connection = cx.connect().await?;
    let cwd = cx.cwd()?;
    let list = ListMail {
        cwd: cwd.clone(),
        query,
    };
    let thread = connection.call(list).await?;
    if thread.is_empty() {
        return Err(Error::not_found(format!("there is no message `{id}`")));
    }
    cx.report(&thread, |thread| {
        for mail in thread {
            print_message(mail);
        }
    })?;
    let acknowledge = AcknowledgeMail {
        cwd,
        ids: thread.into_iter().map(|mail| mail.id).collect(),
        ..AcknowledgeMail::default()
    };
    connection.call(acknowledge).await?;
    Ok(())
}

/// Prints each new message. It goes on through restarts of the daemon, and misses nothing.
async fn watch(cx: &Context) -> Result<()> {
    let mut connection = cx.connect().await?;
    let mut query = MailQuery::default();
    query.limit = Some(1);
    let cwd = cx.cwd()?;
    let latest = connection.call(ListMail { cwd, query }).await?.pop();
    let mut seq = latest.map_or(0, |mail| mail.seq);
    output::note("Watching for mail; Ctrl-C ends it.");
    loop {
        let params = SubscribeToMail {
            cwd: cx.cwd()?,
            after_seq: Some(seq),
        };
        if let Ok(mut messages) = connection.subscribe(params).await {
            while let Some(Ok(mail)) = messages.next().await {
                seq = mail.seq;
                if cx.json {
                    output::json_line(&mail)?;
                } else {
                    print_message(&mail);
                }
            }
        }
        connection = next_daemon(cx).await;
    }
}

/// Waits for a daemon to run. Watching is no reason to start one that someone has stopped.
async fn next_daemon(cx: &Context) -> Connection {
    loop {
        tokio::time::sleep(POLL).await;
        if let Ok(Some(connection)) = launch::running(&cx.home).await
            && connection.initialize().await.is_ok()
        {
            return connection;
        }
    }
}

/// Parses an enum from the name that it has in JSON.
fn named<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

fn kind(mail: &Message) -> String {
    format!("{:?}", mail.kind).to_lowercase()
}

fn state(mail: &Message) -> String {
    let has_read = |address| mail.read_by.contains_key(address);
    if mail.completed {
        "done".into()
    } else if mail.to == "*" {
        format!("read by {}", mail.read_by.len())
    } else if mail.recipients.iter().all(has_read) {
        "read".into()
    } else {
        "unread".into()
    }
}

fn print_table(messages: &[Message]) {
    if messages.is_empty() {
        output::note("No mail.");
        return;
    }
    let row = |mail: &Message| {
        [
            mail.id.chars().take(13).collect(),
            output::age(mail.timestamp),
            mail.from.clone(),
            mail.to.clone(),
            kind(mail),
            state(mail),
            headline(&mail.subject, 60),
        ]
    };
    let header = ["ID", "SENT", "FROM", "TO", "TYPE", "STATE", "SUBJECT"];
    output::table(header, messages.iter().map(row));
}

fn print_message(mail: &Message) {
    let out = Stream::Out;
    out.line(
        BOLD,
        format!("{} → {}: {}", mail.from, mail.to, mail.subject),
    );
    let time = mail.timestamp.strftime("%Y-%m-%d %H:%M:%S UTC");
    out.line(DIM, format!("{} · {time} · {}", kind(mail), mail.id));
    for line in mail.body.lines() {
        out.line(PLAIN, format!("  {line}"));
    }
    if let Some(by) = &mail.completed_by {
        let outcome = mail.outcome.as_deref().unwrap_or_default();
        out.line(DIM, format!("dealt with by {by}. {outcome}").trim_end());
    }
    out.line(PLAIN, "");
}

fn print_roster(members: &[Member]) {
    if members.is_empty() {
        output::note("No agent has worked here within a day.");
        return;
    }
    let row = |member: &Member| {
        [
            member.address.clone(),
            member.state.clone(),
            member.unread.to_string(),
            output::age(member.session.updated_at),
            headline(&member.session.title, 60),
        ]
    };
    let header = ["ADDRESS", "STATE", "UNREAD", "ACTIVE", "PROMPT"];
    output::table(header, members.iter().map(row));
}
