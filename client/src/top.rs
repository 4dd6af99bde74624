//! Every session and task of every project on one screen.

mod actions;
mod details;
mod overview;
mod pane;
mod question;
mod review;
mod row;
mod table;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyModifiers};
use futures_util::future::LocalBoxFuture;
use wstack_protocol::methods::Variables;
use wstack_protocol::{Decision, Origin, Result};

use self::actions::{Actions, Outcome};
pub use self::overview::Overview;
use self::pane::Pane;
use self::question::Question;
use self::review::Review;
use self::row::Row;
pub use self::table::table;
use crate::alerts::AlertFeed;
use crate::link::Link;
use crate::output::{DIM, RED, YELLOW};
use crate::signals::Interrupts;
use crate::ui::{self, Editor, Frame, FullScreen, Keyboard, Line, Size, parts};

const REFRESH_TIME: Duration = Duration::from_millis(500);
/// The heading, the table's header and the two rules.
const FIXED_ROWS: usize = 4;

/// The screen of `wstack top`: a table of sessions, the details of one, and those of its project.
pub struct Top {
    link: Link,
    overview: Overview,
    /// The selected session's id, since the rows change their order.
    selected: Option<String>,
    pane: Pane,
    question: Option<Question>,
    /// The diff that is shown in place of all else.
    review: Option<Review>,
    /// What the last action came to, until the next key.
    message: Option<Line>,
    is_offline: bool,
    actions: Actions,
}

/// Why the screen is left.
enum Exit {
    Quit,
    Attach(String),
}

impl Top {
    /// Returns the screen with the first session selected.
    pub fn new(link: Link, env: Variables, overview: Overview) -> Self {
        Self {
            actions: Actions::new(link.clone(), env),
            link,
            overview,
            selected: None,
            pane: Pane::default(),
            question: None,
            review: None,
            message: None,
            is_offline: false,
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
        let mut alerts = AlertFeed::new(self.link.clone());
        loop {
            let size = ui::size();
            screen.draw(size, self.frame(size))?;
            let project = self.project();
            tokio::select! {
                input = keyboard.next() => {
                    let exit = match input {
                        Some(input) => self.take(&input),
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
                Some(outcome) = self.actions.next() => {
                    match outcome {
                        Outcome::Message(message) => self.message = Some(message),
                        // What the person is typing or answering stays.
                        _ if self.question.is_some() => {}
                        Outcome::Review(review) => self.review = Some(review),
                        Outcome::Question(question) => self.question = Some(question),
                    }
                    refresh = self.refresh(Duration::ZERO);
                }
                titles = alerts.next_titles() => self.message = Some(Line::of(YELLOW, titles)),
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
        let is_selected = |row: &Row| Some(row.id()) == self.selected.as_deref();
        self.overview.rows.iter().position(is_selected).unwrap_or(0)
    }

    fn current(&self) -> Option<&Row> {
        self.overview.rows.get(self.position())
    }

    fn project(&self) -> PathBuf {
        match self.current() {
            // A task's worktree goes when its work lands.
            Some(Row {
                task: Some(task), ..
            }) => task.project.clone(),
            Some(current) => current.activity.session.project.clone(),
            None => self.overview.cwd.clone(),
        }
    }

    fn take(&mut self, input: &Event) -> Option<Exit> {
        if let Some(question) = self.question.take() {
            self.question = question.answer(input, &self.actions);
            return None;
        }
        let Event::Key(key) = input else {
            return None;
        };
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return matches!(key.code, KeyCode::Char('c' | 'd')).then_some(Exit::Quit);
        }
        if let Some(review) = &mut self.review {
            if !review.press(key.code) {
                self.review = None;
            }
            return None;
        }
        self.press(key.code)
    }

    fn press(&mut self, key: KeyCode) -> Option<Exit> {
        if matches!(key, KeyCode::Char('q') | KeyCode::Esc) {
            return Some(Exit::Quit);
        }
        let position = self.position();
        let current = self.current()?;
        match key {
            KeyCode::Enter if current.has_session() => {
                return Some(Exit::Attach(current.id().into()));
            }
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
            KeyCode::Char('d') => self.actions.review(current.work()?),
            KeyCode::Char('l') if current.landable()?.verify.is_none() => {
                self.actions.offer_check(current.landable()?);
            }
            KeyCode::Char(typed) => self.question = self.question_for(typed, current),
            _ => {}
        }
        None
    }

    /// Returns the question that a key asks about a row, if it asks one.
    fn question_for(&self, typed: char, row: &Row) -> Option<Question> {
        let activity = &row.activity;
        let session_id = row.id().to_owned();
        let name = parts::label(&activity.session);
        match typed {
            'c' if activity.session.status.is_active() => {
                Some(Question::Cancel { session_id, name })
            }
            's' if !activity.background.is_empty() => Some(Question::StopJob {
                session_id,
                job_ids: activity.background.iter().map(|job| job.id).collect(),
            }),
            'l' => Some(Question::Land {
                task: row.landable()?.clone().into(),
                offer: None,
            }),
            'm' if can_be_told(row) => Some(Question::Tell {
                session_id,
                name,
                project: self.project(),
                editor: Editor::default(),
            }),
            _ => None,
        }
    }

    fn select(&mut self, position: usize) {
        let rows = &self.overview.rows;
        let row = rows.get(position).or(rows.last());
        self.selected = row.map(|row| row.id().into());
        self.pane.scroll_to_top();
    }

    fn answer(&self, current: &Row, decision: Decision) {
        if let Some(request) = current.activity.requests.first()
            && self.pane.permits(decision, request)
        {
            self.actions.respond(current.id(), request, decision);
        }
    }

    fn frame(&mut self, size: Size) -> Frame {
        if let Some(review) = &mut self.review {
            // A request that is out of sight must be read again before a key answers it.
            self.pane.show_request(None);
            return Frame {
                rows: review.rows(size),
                cursor: None,
            };
        }
        let question = self.question.as_ref();
        let question = question.map(|question| question.frame(size.width));
        let footer_rows = match &question {
            Some(frame) => frame.rows.len(),
            None => self.footer().len(),
        };
        let rows = self.rows(size.width, size.height.saturating_sub(footer_rows));
        // The keys depend on how much of a request those rows show.
        let footer = question.unwrap_or_else(|| Frame {
            rows: self.footer(),
            cursor: None,
        });
        footer.below(rows)
    }

    /// Returns all rows above the footer.
    fn rows(&mut self, width: usize, height: usize) -> Vec<Line> {
        let position = self.position();
        let sessions = &self.overview.rows;
        let current = sessions.get(position);
        self.selected = current.map(|current| current.id().into());
        let request = current.and_then(|current| current.activity.requests.first());
        self.pane.show_request(request);

        let about_project = details::project(&self.overview, &self.project());
        let mut about_session = Vec::new();
        for line in current.map(details::session).unwrap_or_default() {
            about_session.extend(line.wrapped(width));
        }
        // The table gets what the details leave, and at least a third. Only a request may take more
        // than half.
        let room = height.saturating_sub(FIXED_ROWS + about_project.len());
        let wanted = match request {
            Some(_) => about_session.len(),
            None => about_session.len().min(room / 2),
        };
        let table_room = room.saturating_sub(wanted).max(room / 3).max(1);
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

        let lower_rule_row = height.saturating_sub(1 + about_project.len());
        rows.resize(lower_rule_row.max(rows.len()), Line::default());
        rows.push(Line::of(DIM, "─".repeat(width)));
        rows.extend(about_project);
        rows.truncate(height);
        rows
    }

    /// Returns the last message and the keys. The message has a row of its own, so that it hides no
    /// key.
    fn footer(&self) -> Vec<Line> {
        if self.is_offline {
            let text = "The daemon is not running; this is how things last stood. q quits";
            return vec![Line::of(YELLOW.bold(), text)];
        }
        let keys = Line::of(DIM, self.keys().join(" · "));
        self.message.iter().cloned().chain([keys]).collect()
    }

    /// Returns the keys that do something at the moment.
    fn keys(&self) -> Vec<&'static str> {
        let Some(current) = self.current() else {
            return vec!["q quit"];
        };
        let activity = &current.activity;
        let mut keys = Vec::new();
        if let Some(request) = activity.requests.first() {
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
        if current.has_session() {
            keys.push("enter attach");
        }
        if current.work().is_some() {
            keys.push("d diff");
        }
        if can_be_told(current) {
            keys.push("m tell");
        }
        if current.landable().is_some() {
            keys.push("l land");
        }
        if activity.session.status.is_active() {
            keys.push("c cancel");
        }
        if !activity.background.is_empty() {
            keys.push("s stop job");
        }
        keys.push("q quit");
        keys
    }
}

/// Returns whether a row's session takes prompts from people.
fn can_be_told(row: &Row) -> bool {
    !matches!(row.activity.session.origin, Origin::Tools | Origin::Guest)
}
