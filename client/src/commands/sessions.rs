use clap::{Args, Subcommand};
use serde_json::json;
use wstack_protocol::methods::{ListSessions, ReadEvents, RemoveSession};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Event, EventKind, Result, SessionSummary, Spend};

use super::{Context, SessionArgument};
use crate::connection::Connection;
use crate::output;
use crate::terminal::Terminal;
use crate::view::{self, Mode, View};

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
        match self.action.unwrap_or(Action::List {
            all: false,
            limit: None,
        }) {
            Action::List { all, limit } => {
                let cwd = if all { None } else { Some(cx.cwd()?) };
                // One more than usual tells whether any are left out.
                let asked = Some(limit.unwrap_or(USUAL_LIMIT + 1)).filter(|limit| *limit > 0);
                let mut sessions = cx
                    .connect()
                    .await?
                    .call(ListSessions { cwd, limit: asked })
                    .await?;
                let has_more = limit.is_none() && sessions.len() > USUAL_LIMIT;
                sessions.truncate(sessions.len() - usize::from(has_more));
                cx.report(&sessions, |sessions| list(sessions, all))?;
                if has_more {
                    output::note(format!(
                        "These are the newest {USUAL_LIMIT}; `--limit 0` lists every one."
                    ));
                }
                Ok(())
            }
            Action::Show(session) => show(&session.id, cx).await,
            Action::Export(session) => {
                let (connection, session) = cx.session(&session.id).await?;
                each_event(&connection, &session.id, |event| output::json_line(&event)).await
            }
            Action::Rm { ids, yes } => remove(&ids, yes, cx).await,
        }
    }
}

fn list(sessions: &[SessionSummary], with_project: bool) {
    if sessions.is_empty() {
        return output::note("No sessions yet. `wstack run` starts one.");
    }
    let row = |session: &SessionSummary| {
        let title = headline(&session.title, 60);
        [
            session.id.clone(),
            session.name.clone().unwrap_or_else(|| "-".into()),
            format!("{:?}", session.status).to_lowercase(),
            output::age(session.updated_at),
            Spend::total(session.spend.values()).cost_text(),
            if with_project {
                format!("{}: {title}", session.project.display())
            } else {
                title
            },
        ]
    };
    output::table(
        ["ID", "NAME", "STATUS", "UPDATED", "COST", "PROMPT"],
        sessions.iter().map(row),
    );
}

async fn show(reference: &str, cx: &Context) -> Result<()> {
    let (connection, session) = cx.session(reference).await?;
    let (mut view, mut events) = (View::new(Mode::Transcript), Vec::new());
    let mut waiting = None;
    each_event(&connection, &session.id, |event| {
        match &event.kind {
            EventKind::PermissionRequested(request) => waiting = Some(request.clone()),
            EventKind::PermissionResolved { .. } => waiting = None,
            _ => {}
        }
        if cx.json {
            events.push(event)
        } else {
            view.show(&event)?
        }
        Ok(())
    })
    .await?;
    let mut whole = json!(session);
    whole["events"] = json!(events);
    cx.report(&whole, |_| {
        waiting.iter().for_each(view::request);
        waiting
            .iter()
            .for_each(|request| view::how_to_answer(&session.id, request));
    })
}

async fn each_event(
    connection: &Connection,
    session_id: &str,
    mut visit: impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let mut after_seq = 0;
    loop {
        let page = connection
            .call(ReadEvents {
                session_id: session_id.into(),
                after_seq,
            })
            .await?;
        let Some(last) = page.last().and_then(|event| event.seq) else {
            return Ok(());
        };
        after_seq = last;
        page.into_iter().try_for_each(&mut visit)?;
    }
}

async fn remove(references: &[String], yes: bool, cx: &Context) -> Result<()> {
    let (mut terminal, mut removed) = (Terminal::open().filter(|_| !yes), Vec::new());
    for reference in references {
        let (connection, session) = cx.session(reference).await?;
        if let Some(terminal) = &mut terminal
            && !terminal
                .confirm(&format!(
                    "Delete session {} ({})?",
                    session.id, session.title
                ))
                .await
        {
            return Err(Error::failed(format!("session {} was kept", session.id)));
        }
        connection
            .call(RemoveSession {
                session_id: session.id.clone(),
            })
            .await?;
        output::note(format!("Deleted session {}.", session.id));
        removed.push(session.id);
    }
    cx.report(&json!({ "removed": removed }), |_| {})
}
