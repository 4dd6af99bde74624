//! `wstack sessions`: lists, shows, exports and removes sessions.

use clap::{Args, Subcommand};
use serde_json::json;
use wstack_protocol::methods::{ListSessions, ReadEvents, RemoveSession};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Event, Result, SessionSummary, Spend};

use super::{Context, SessionArgument};
use crate::connection::Connection;
use crate::output;
use crate::printer::{self, Mode, Printer};
use crate::terminal::Terminal;
use crate::transcript::Transcript;
use crate::ui::parts;

const USUAL_LIMIT: usize = 100;

#[derive(Args)]
pub struct Sessions {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List this project's sessions, newest first (the default)
    List {
        /// Every project's, and those of subagents, jobs and `tool call`
        #[arg(long)]
        all: bool,
        /// The newest N, or with 0 all of them [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a session's conversation
    Show(SessionArgument),
    /// Print a session's events, one JSON object a line
    Export(SessionArgument),
    /// Delete sessions for good, with their subagents
    Rm {
        #[arg(required = true)]
        ids: Vec<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

impl Sessions {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        match self.action {
            None => list(false, None, cx).await,
            Some(Action::List { all, limit }) => list(all, limit, cx).await,
            Some(Action::Show(session)) => show(&session.id, cx).await,
            Some(Action::Export(session)) => {
                let (connection, session) = cx.session(&session.id).await?;
                each_event(&connection, &session.id, |event| output::json_line(&event)).await
            }
            Some(Action::Rm { ids, yes }) => remove(&ids, yes, cx).await,
        }
    }
}

async fn list(all: bool, limit: Option<usize>, cx: &Context) -> Result<()> {
    let request = ListSessions {
        cwd: if all { None } else { Some(cx.cwd()?) },
        limit: match limit {
            // One more than usual tells whether any are left out.
            None => Some(USUAL_LIMIT + 1),
            Some(0) => None,
            limit => limit,
        },
    };
    let mut sessions = cx.call(request).await?;
    let has_more = limit.is_none() && sessions.len() > USUAL_LIMIT;
    if has_more {
        sessions.pop();
    }
    cx.report(&sessions, |sessions| print_table(sessions, all))?;
    if has_more {
        output::note(format!(
            "These are the newest {USUAL_LIMIT}; `--limit 0` lists every one."
        ));
    }
    Ok(())
}

fn print_table(sessions: &[SessionSummary], with_project: bool) {
    if sessions.is_empty() {
        output::note("No sessions yet. `wstack run` starts one.");
        return;
    }
    let row = |session: &SessionSummary| {
        let mut title = headline(&session.title, 40);
        if with_project {
            title = format!("{}: {title}", session.project.display());
        }
        [
            session.id.clone(),
            session.name.clone().unwrap_or_else(|| "-".into()),
            parts::state(session).text(),
            output::age(session.updated_at),
            Spend::total(session.spend.values()).cost_text(),
            title,
            parts::ending(session, 50),
        ]
    };
    output::table(
        [
            "ID", "NAME", "STATUS", "UPDATED", "COST", "PROMPT", "ANSWER",
        ],
        sessions.iter().map(row),
    );
}

async fn show(reference: &str, cx: &Context) -> Result<()> {
    let (connection, session) = cx.session(reference).await?;
    if cx.json {
        let mut events = Vec::new();
        let collect = |event| {
            events.push(event);
            Ok(())
        };
        each_event(&connection, &session.id, collect).await?;
        let mut whole = json!(session);
        whole["events"] = json!(events);
        return output::json(&whole);
    }
    let mut printer = Printer::new(Mode::Conversation);
    let mut transcript = Transcript::default();
    let print = |event| printer.print(event, &mut transcript).map(drop);
    each_event(&connection, &session.id, print).await?;
    if let Some(request) = transcript.approvals().last() {
        printer::print_request(request);
        printer::print_how_to_answer(&session.id, request);
    }
    Ok(())
}

/// Reads a session's journal page by page, and visits each event.
async fn each_event(
    connection: &Connection,
    session_id: &str,
    mut visit: impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let mut after_seq = 0;
    loop {
        let read = ReadEvents {
            session_id: session_id.into(),
            after_seq,
        };
        let page = connection.call(read).await?;
        let Some(last) = page.last().and_then(|event| event.seq) else {
            return Ok(());
        };
        after_seq = last;
        for event in page {
            visit(event)?;
        }
    }
}

async fn remove(references: &[String], yes: bool, cx: &Context) -> Result<()> {
    let mut terminal = Terminal::open().filter(|_| !yes);
    let mut removed = Vec::new();
    for reference in references {
        let (connection, session) = cx.session(reference).await?;
        let id = session.id;
        if let Some(terminal) = &mut terminal {
            let question = format!("Delete session {id} ({})?", session.title);
            if !terminal.confirm(&question).await {
                return Err(Error::failed(format!("session {id} was kept")));
            }
        }
        let session_id = id.clone();
        connection.call(RemoveSession { session_id }).await?;
        output::note(format!("Deleted session {id}."));
        removed.push(id);
    }
    cx.report(&json!({ "removed": removed }), |_| {})
}
