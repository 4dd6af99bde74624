//! Every session of every project on one screen.

mod details;
mod overview;
mod pane;
mod table;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use wstack_protocol::methods::{Activity, CancelTurn, Method, Respond, StopBackgroundJob};
use wstack_protocol::{Decision, Result};

pub use self::overview::Overview;
use self::pane::Pane;
pub use self::table::table;
use crate::link::Link;
use crate::output::{BOLD, DIM, RED, YELLOW};
use crate::signals::Interrupts;
use crate::ui::{self, FullScreen, Keyboard, Line, Size, parts};

const REFRESH_TIME: Duration = Duration::from_millis(500);
/// The heading, the table's header, the two rules and the footer.
const FIXED_ROWS: usize = 5;

/// The screen of `wstack top`: a table of sessions, the details of one, and those of its project.
pub struct Top {
    link: Link,
    /// Stands for the project while there is no session.
    cwd: PathBuf,
    overview: Overview,
    /// The selected session's id, since the rows change their order.
    selected: Option<String>,
    pane: Pane,
    question: Option<Question>,
    /// What the last action came to, until the next key.
    message: Option<Line>,
    is_offline: bool,
    /// The requests that are under way. Each yields its message.
    actions: FuturesUnordered<LocalBoxFuture<'static, Line>>,
}

/// A question on the last row.
enum Question {
    Cancel {
        session_id: String,
    },
    StopJob {
        session_id: String,
        /// The ids of the session's jobs, in the order shown.
        job_ids: Vec<u32>,
    },
}

/// Why the screen is left.
enum Exit {
    Quit,
    Attach(String),
}

impl Top {
    /// Returns the screen with the first session selected.
    pub fn new(link: Link, cwd: PathBuf, overview: Overview) -> Self {
        Self {
            link,
            cwd,
            overview,
            selected: None,
            pane: Pane::default(),
            question: None,
            message: None,
            is_offline: false,
            actions: FuturesUnordered::new(),
        }
    }

    /// Shows the screen. Returns the id of a session to attach to, or `None` when the person quits.
    pub async fn run(
        &mut self,
        mut keyboard: Keyboard,
        mut interrupts: Interrupts,
    ) -> io::Result<Option<String>> {
        let mut screen = FullScreen::enter()?;
        let mut refresh = self.refresh(Duration::ZERO);
        loop {
            let size = ui::size();
            screen.draw(size, self.rows(size))?;
            let project = self.project();
            tokio::select! {
                input = keyboard.next() => {
                    let exit = match input {
                        Some(Event::Key(key)) => self.press(key),
                        Some(_) => None,
                        None => Some(Exit::Quit),
                    };
                    match exit {
                        Some(Exit::Quit) => return Ok(None),
                        Some(Exit::Attach(id)) => return Ok(Some(id)),
                        None if self.project() != project => refresh = self.refresh(Duration::ZERO),
                        None => {}
                    }
                }
                renewed = &mut refresh => {
                    self.is_offline = renewed.is_err();
                    if let Ok(overview) = renewed {
                        self.overview = overview;
                    }
                    refresh = self.refresh(REFRESH_TIME);
                }
                Some(message) = self.actions.next() => {
                    self.message = Some(message);
                    refresh = self.refresh(Duration::ZERO);
                }
                () = interrupts.next() => return Ok(None),
            }
        }
    }

    /// Puts an error on the last row, until the next key.
    pub fn show_error(&mut self, message: &str) {
        self.message = Some(Line::of(RED, message));
    }

    fn refresh(&self, after: Duration) -> LocalBoxFuture<'static, Result<Overview>> {
        let link = self.link.clone();
        let earlier = self.overview.clone();
        let project = self.project();
        Box::pin(async move {
            tokio::time::sleep(after).await;
            earlier.renewed(&link, project).await
        })
    }

    fn position(&self) -> usize {
        let is_selected = |row: &Activity| Some(&row.session.id) == self.selected.as_ref();
        self.overview
            .sessions
            .iter()
            .position(is_selected)
            .unwrap_or(0)
    }

    fn current(&self) -> Option<&Activity> {
        self.overview.sessions.get(self.position())
    }

    fn project(&self) -> PathBuf {
        match self.current() {
            Some(current) => current.session.project.clone(),
            None => self.cwd.clone(),
        }
    }

    fn press(&mut self, key: KeyEvent) -> Option<Exit> {
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return matches!(key.code, KeyCode::Char('c' | 'd')).then_some(Exit::Quit);
        }
        if let Some(question) = self.question.take() {
            self.confirm(question, key.code.as_char()?);
            return None;
        }
        if matches!(key.code, KeyCode::Char('q') | KeyCode::Esc) {
            return Some(Exit::Quit);
        }
        let position = self.position();
        let current = self.current()?;
        let session_id = current.session.id.clone();
        match key.code {
            KeyCode::Enter => return Some(Exit::Attach(session_id)),
            KeyCode::Up | KeyCode::Char('k') => self.select(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(position + 1),
            KeyCode::Home => self.select(0),
            KeyCode::End => self.select(usize::MAX),
            KeyCode::PageDown | KeyCode::Char(' ') => self.pane.page_down(),
            KeyCode::PageUp => self.pane.page_up(),
            KeyCode::Char('y') => self.answer(current, Decision::Once),
            KeyCode::Char('a') => self.answer(current, Decision::Always),
            KeyCode::Char('t') => self.answer(current, Decision::Session),
            KeyCode::Char('e') => self.answer(current, Decision::Everywhere),
            KeyCode::Char('n') => self.answer(current, Decision::Deny),
            KeyCode::Char('c') if current.session.status.is_active() => {
                self.question = Some(Question::Cancel { session_id });
            }
            KeyCode::Char('s') if !current.background.is_empty() => {
                let job_ids = current.background.iter().map(|job| job.id).collect();
                self.question = Some(Question::StopJob {
                    session_id,
                    job_ids,
                });
            }
            _ => {}
        }
        None
    }

    fn select(&mut self, position: usize) {
        let sessions = &self.overview.sessions;
        let row = sessions.get(position).or(sessions.last());
        self.selected = row.map(|row| row.session.id.clone());
        self.pane.scroll_to_top();
    }

    fn answer(&self, current: &Activity, decision: Decision) {
        let Some(request) = current.requests.first() else {
            return;
        };
        if !self.pane.permits(decision, request) {
            return;
        }
        let verb = match decision {
            Decision::Deny => "Refused",
            _ => "Allowed",
        };
        let answer = Respond {
            session_id: current.session.id.clone(),
            request_id: Some(request.request_id.clone()),
            decision,
            reason: None,
        };
        self.act(answer, format!("{verb} {}.", request.tool));
    }

    fn confirm(&self, question: Question, typed: char) {
        match question {
            Question::Cancel { session_id } if typed == 'y' => {
                let cancel = CancelTurn {
                    session_id,
                    turn_id: None,
                };
                self.act(cancel, "Cancelled.".into());
            }
            Question::Cancel { .. } => {}
            Question::StopJob {
                session_id,
                job_ids,
            } => {
                let index = match typed {
                    'y' if job_ids.len() == 1 => Some(0),
                    _ => details::JOB_KEYS.find(typed),
                };
                if let Some(&id) = index.and_then(|index| job_ids.get(index)) {
                    let stop = StopBackgroundJob { session_id, id };
                    self.act(stop, format!("Stopped job {id}."));
                }
            }
        }
    }

    /// Sends a request beside the screen, and afterwards shows `done` or its error.
    fn act(&self, request: impl Method, done: String) {
        let link = self.link.clone();
        let acting = async move {
            match link.call_if_running(request).await {
                Ok(_) => Line::of(BOLD, done),
                Err(error) => Line::of(RED, error.message),
            }
        };
        self.actions.push(acting.boxed_local());
    }

    fn rows(&mut self, Size { width, height }: Size) -> Vec<Line> {
        let position = self.position();
        let sessions = &self.overview.sessions;
        let current = sessions.get(position);
        self.selected = current.map(|current| current.session.id.clone());
        self.pane
            .show_request(current.and_then(|current| current.requests.first()));

        let about_project = details::project(&self.overview, &self.project());
        let mut about_session = Vec::new();
        for line in current.map(details::session).unwrap_or_default() {
            about_session.extend(line.wrapped(width));
        }
        // The table gets what the details leave, and at least a third.
        let room = height.saturating_sub(FIXED_ROWS + about_project.len());
        let table_room = room
            .saturating_sub(about_session.len())
            .max(room / 3)
            .max(1);
        let listed = sessions.len().min(table_room);
        let first = (position + 1).saturating_sub(listed.max(1));

        let mut rows = vec![table::heading(&self.overview)];
        rows.extend(table(
            &sessions[first..first + listed],
            Some(position - first),
            width,
        ));
        let label = match sessions.len() - listed {
            0 => String::new(),
            hidden => format!("── {hidden} more "),
        };
        rows.push(Line::of(DIM, format!("{label:─<width$}")));
        let pane_height = room.saturating_sub(listed.max(1));
        rows.extend(self.pane.visible_rows(&about_session, pane_height));

        let lower_rule_row = height.saturating_sub(2 + about_project.len());
        rows.resize(lower_rule_row.max(rows.len()), Line::default());
        rows.push(Line::of(DIM, "─".repeat(width)));
        rows.extend(about_project);
        rows.truncate(height - 1);
        rows.push(self.footer());
        rows
    }

    fn footer(&self) -> Line {
        let text = match &self.question {
            Some(Question::Cancel { .. }) => {
                let name = self.current().map(|current| parts::label(&current.session));
                format!("Cancel the turn of {}? y or n", name.unwrap_or_default())
            }
            Some(Question::StopJob { job_ids, .. }) => match job_ids[..] {
                [id] => format!("Stop job {id}? y or n"),
                _ => "Stop which job? Its key in brackets, or n".into(),
            },
            None if self.is_offline => {
                "The daemon is not running; this is how things last stood. q quits".into()
            }
            None => {
                let message = self.message.clone().map(|message| message.and(DIM, " "));
                return message
                    .unwrap_or_default()
                    .and(DIM, self.keys().join(" · "));
            }
        };
        Line::of(YELLOW.bold(), text)
    }

    /// Returns the keys that do something at the moment.
    fn keys(&self) -> Vec<&'static str> {
        let Some(current) = self.current() else {
            return vec!["q quit"];
        };
        let mut keys = Vec::new();
        if let Some(request) = current.requests.first() {
            if self.pane.has_more_to_read() {
                keys.push("space reads on");
            }
            let answers = [
                (Decision::Once, "y allow"),
                (Decision::Always, "a always"),
                (Decision::Session, "t this session"),
                (Decision::Everywhere, "e everywhere"),
                (Decision::Deny, "n refuse"),
            ];
            for (decision, key) in answers {
                if self.pane.permits(decision, request) {
                    keys.push(key);
                }
            }
        }
        keys.push("enter attach");
        if current.session.status.is_active() {
            keys.push("c cancel");
        }
        if !current.background.is_empty() {
            keys.push("s stop job");
        }
        keys.push("q quit");
        keys
    }
}
