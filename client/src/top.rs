//! Every session of every project on one screen.

mod details;
mod overview;
mod table;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;
use wstack_protocol::methods::{Activity, CancelTurn, Method, Respond, StopBackgroundJob};
use wstack_protocol::{Decision, Result};

pub use self::overview::Overview;
pub use self::table::table;
use crate::link::Link;
use crate::output::{BOLD, DIM, RED, YELLOW};
use crate::signals::Interrupts;
use crate::ui::{self, FullScreen, Keyboard, Line, parts};

const REFRESH_TIME: Duration = Duration::from_millis(500);
/// A request that has only just taken another's place is not the one that the person has read.
const READING_TIME: Duration = Duration::from_millis(400);

pub struct Top {
    link: Link,
    /// Stands for the project while there is no session.
    cwd: PathBuf,
    overview: Overview,
    /// By id, since the rows change their order.
    selected: Option<String>,
    /// The request on the screen, and since when.
    shown_request: Option<(String, Instant)>,
    scroll: usize,
    /// How many rows of the selected session's details fit, and whether their last has been among
    /// them.
    page: usize,
    has_seen_all: bool,
    asking: Option<Asking>,
    message: Option<Line>,
    is_offline: bool,
    actions: FuturesUnordered<LocalBoxFuture<'static, Line>>,
}

/// A question on the last row, about the session with this id.
enum Asking {
    Cancel(String),
    /// With the ids of its jobs, in the order shown.
    StopJob(String, Vec<u32>),
}

enum Leaving {
    Quit,
    Attach(String),
}

impl Top {
    pub fn new(link: Link, cwd: PathBuf, overview: Overview) -> Self {
        let (
            selected,
            shown_request,
            scroll,
            page,
            has_seen_all,
            asking,
            message,
            is_offline,
            actions,
        ) = Default::default();
        Self {
            link,
            cwd,
            overview,
            selected,
            shown_request,
            scroll,
            page,
            has_seen_all,
            asking,
            message,
            is_offline,
            actions,
        }
    }

    /// Returns the id of a session to attach to, or `None` when the person quits.
    pub async fn run(
        &mut self,
        mut keyboard: Keyboard,
        mut interrupts: Interrupts,
    ) -> io::Result<Option<String>> {
        let (mut screen, mut refresh) = (FullScreen::enter()?, self.refresh(Duration::ZERO));
        loop {
            let size = ui::size();
            screen.draw(size, self.rows(size))?;
            let project = self.project();
            tokio::select! {
                input = keyboard.next() => match input.map(|input| if let Event::Key(key) = input { self.press(key) } else { None }) {
                    None | Some(Some(Leaving::Quit)) => return Ok(None),
                    Some(Some(Leaving::Attach(id))) => return Ok(Some(id)),
                    Some(None) if self.project() != project => refresh = self.refresh(Duration::ZERO),
                    Some(None) => {}
                },
                outcome = &mut refresh => {
                    self.is_offline = outcome.is_err();
                    outcome.into_iter().for_each(|overview| self.overview = overview);
                    refresh = self.refresh(REFRESH_TIME);
                }
                Some(message) = self.actions.next() => (self.message, refresh) = (Some(message), self.refresh(Duration::ZERO)),
                () = interrupts.next() => return Ok(None),
            }
        }
    }

    pub fn complain(&mut self, message: &str) {
        self.message = Some(Line::of(RED, message));
    }

    fn refresh(&self, after: Duration) -> LocalBoxFuture<'static, Result<Overview>> {
        let (link, earlier, project) = (self.link.clone(), self.overview.clone(), self.project());
        tokio::time::sleep(after)
            .then(async move |()| earlier.renewed(&link, project).await)
            .boxed_local()
    }

    fn position(&self) -> usize {
        self.overview
            .sessions
            .iter()
            .position(|it| Some(&it.session.id) == self.selected.as_ref())
            .unwrap_or(0)
    }

    fn current(&self) -> Option<&Activity> {
        self.overview.sessions.get(self.position())
    }

    fn project(&self) -> PathBuf {
        self.current()
            .map_or(&self.cwd, |it| &it.session.project)
            .clone()
    }

    fn press(&mut self, key: KeyEvent) -> Option<Leaving> {
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return matches!(key.code, KeyCode::Char('c' | 'd')).then_some(Leaving::Quit);
        }
        if let Some(asking) = self.asking.take() {
            self.confirm(asking, key.code);
            return None;
        }
        if matches!(key.code, KeyCode::Char('q') | KeyCode::Esc) {
            return Some(Leaving::Quit);
        }
        let (
            at,
            Activity {
                session,
                background,
                ..
            },
        ) = (self.position(), self.current()?.clone());
        match key.code {
            KeyCode::Enter => return Some(Leaving::Attach(session.id)),
            KeyCode::Up | KeyCode::Char('k') => self.select(at.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(at + 1),
            KeyCode::Home => self.select(0),
            KeyCode::End => self.select(usize::MAX),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll += self.page.saturating_sub(1),
            KeyCode::PageUp => {
                self.scroll = self.scroll.saturating_sub(self.page.saturating_sub(1))
            }
            KeyCode::Char('y') => self.answer(Decision::Once),
            KeyCode::Char('a') => self.answer(Decision::Always),
            KeyCode::Char('n') => self.answer(Decision::Deny),
            KeyCode::Char('c') if session.status.is_active() => {
                self.asking = Some(Asking::Cancel(session.id))
            }
            KeyCode::Char('s') if !background.is_empty() => {
                self.asking = Some(Asking::StopJob(
                    session.id,
                    background.iter().map(|job| job.id).collect(),
                ));
            }
            _ => {}
        }
        None
    }

    fn select(&mut self, at: usize) {
        let session = self
            .overview
            .sessions
            .get(at)
            .or(self.overview.sessions.last());
        (self.selected, self.scroll) = (session.map(|it| it.session.id.clone()), 0);
    }

    fn answer(&mut self, decision: Decision) {
        let Some((activity, request)) = self
            .current()
            .and_then(|it| Some((it, it.requests.first()?)))
        else {
            return;
        };
        let is_offered = match decision {
            Decision::Deny => true,
            Decision::Always => self.has_seen_all && !request.always.is_empty(),
            _ => self.has_seen_all,
        };
        if self.may_answer() && is_offered {
            let (session_id, request_id) = (
                activity.session.id.clone(),
                Some(request.request_id.clone()),
            );
            let done = format!(
                "{} {}.",
                if decision == Decision::Deny {
                    "Refused"
                } else {
                    "Allowed"
                },
                request.tool
            );
            self.act(
                Respond {
                    session_id,
                    request_id,
                    decision,
                    reason: None,
                },
                done,
            );
        }
    }

    fn may_answer(&self) -> bool {
        self.shown_request
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed() >= READING_TIME)
    }

    fn confirm(&mut self, asking: Asking, key: KeyCode) {
        match (asking, key.as_char()) {
            (Asking::Cancel(session_id), Some('y')) => self.act(
                CancelTurn {
                    session_id,
                    turn_id: None,
                },
                "Cancelled.".into(),
            ),
            (Asking::StopJob(session_id, ids), Some(typed)) => {
                let at = if typed == 'y' && ids.len() == 1 {
                    Some(0)
                } else {
                    details::JOB_KEYS.find(typed)
                };
                if let Some(&id) = at.and_then(|at| ids.get(at)) {
                    self.act(
                        StopBackgroundJob { session_id, id },
                        format!("Stopped job {id}."),
                    );
                }
            }
            _ => {}
        }
    }

    fn act(&self, request: impl Method, done: String) {
        let link = self.link.clone();
        let acting = async move {
            link.look(request).await.map_or_else(
                |error| Line::of(RED, error.message),
                |_| Line::of(BOLD, done),
            )
        };
        self.actions.push(acting.boxed_local());
    }

    fn rows(&mut self, (width, height): (usize, usize)) -> Vec<Line> {
        let (at, current) = (self.position(), self.current().cloned());
        self.selected = current.as_ref().map(|it| it.session.id.clone());
        let request = current
            .as_ref()
            .and_then(|it| it.requests.first())
            .map(|it| it.request_id.clone());
        if self.shown_request.as_ref().map(|(id, _)| id) != request.as_ref() {
            (self.shown_request, self.scroll, self.has_seen_all) =
                (request.map(|id| (id, Instant::now())), 0, false);
        }

        let (about_project, sessions) = (
            details::project(&self.overview, &self.project()),
            &self.overview.sessions,
        );
        let about_session = current
            .iter()
            .flat_map(details::session)
            .flat_map(|line| line.wrapped(width));
        let about_session: Vec<_> = about_session.collect();
        let room = height.saturating_sub(5 + about_project.len());
        let listed = sessions.len().min(
            room.saturating_sub(about_session.len())
                .max(room / 3)
                .max(1),
        );
        let first = (at + 1).saturating_sub(listed);

        let mut rows = vec![table::heading(&self.overview)];
        rows.extend(table(
            &sessions[first.min(sessions.len())..(first + listed).min(sessions.len())],
            Some(at - first.min(at)),
            width,
        ));
        let hidden = sessions.len() - listed;
        let rule = if hidden > 0 {
            format!("── {hidden} more ")
        } else {
            String::new()
        };
        rows.push(Line::of(DIM, format!("{rule:─<width$}")));

        let room = room.saturating_sub(listed.max(1));
        self.scroll = self.scroll.min(about_session.len().saturating_sub(room));
        let mut shown: Vec<_> = about_session
            .iter()
            .skip(self.scroll)
            .take(room)
            .cloned()
            .collect();
        let below = about_session.len() - self.scroll - shown.len();
        (self.page, self.has_seen_all) = (room, self.has_seen_all || below == 0);
        if below > 0 && shown.pop().is_some() {
            shown.push(Line::of(
                YELLOW,
                format!("  … {} more rows; space scrolls", below + 1),
            ));
        }
        rows.extend(shown);
        rows.resize(
            height
                .saturating_sub(2 + about_project.len())
                .max(rows.len()),
            Line::default(),
        );
        rows.extend(
            [Line::of(DIM, "─".repeat(width))]
                .into_iter()
                .chain(about_project),
        );
        rows.truncate(height - 1);
        rows.push(self.footer(current.as_ref()));
        rows
    }

    fn footer(&self, current: Option<&Activity>) -> Line {
        let name = current
            .map(|it| parts::label(&it.session))
            .unwrap_or_default();
        let question = match &self.asking {
            Some(Asking::Cancel(_)) => format!("Cancel the turn of {name}? y or n"),
            Some(Asking::StopJob(_, ids)) if ids.len() == 1 => {
                format!("Stop job {}? y or n", ids[0])
            }
            Some(Asking::StopJob(..)) => "Stop which job? Its key in brackets, or n".into(),
            None if self.is_offline => {
                "The daemon is not running; this is how things last stood. q quits".into()
            }
            None => {
                let request = current
                    .and_then(|it| it.requests.first())
                    .filter(|_| self.may_answer());
                let keys = [
                    (
                        request.is_some() && !self.has_seen_all && self.page > 1,
                        "space reads on",
                    ),
                    (request.is_some() && self.has_seen_all, "y allow"),
                    (
                        request.is_some_and(|it| !it.always.is_empty()) && self.has_seen_all,
                        "a always",
                    ),
                    (request.is_some(), "n refuse"),
                    (current.is_some(), "enter attach"),
                    (
                        current.is_some_and(|it| it.session.status.is_active()),
                        "c cancel",
                    ),
                    (
                        current.is_some_and(|it| !it.background.is_empty()),
                        "s stop job",
                    ),
                    (true, "q quit"),
                ];
                let keys: Vec<_> = keys
                    .into_iter()
                    .filter(|(applies, _)| *applies)
                    .map(|(_, key)| key)
                    .collect();
                let message = self
                    .message
                    .clone()
                    .map(|it| it.and(DIM, " "))
                    .unwrap_or_default();
                return message.and(DIM, keys.join(" · "));
            }
        };
        Line::of(YELLOW.bold(), question)
    }
}
