//! The interactive chat. It only shows a session and sends to it, so leaving it stops nothing.

mod calls;
mod completion;
mod editor;
mod frame;
mod highlight;
mod history;
mod keys;
mod markdown;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
pub(crate) mod mutation;
mod question;
mod requests;
mod slash;
mod transcript;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use wstack_protocol::methods::{SubscribeToSession, TurnOptions};
use wstack_protocol::{Error, EventKind, Home, Result, SessionSummary, VERSION};

use self::completion::Completion;
use self::editor::Editor;
use self::history::History;
use self::question::{About, Question};
use self::transcript::Transcript;
use crate::link::{Feed, Link, News};
use crate::output::{self, BOLD, DIM, YELLOW};
use crate::signals::Interrupts;
use crate::ui::{Frame, Inline, Keyboard, Line, parts};

const FRAME_TIME: Duration = Duration::from_millis(16);
const SPIN_TIME: Duration = Duration::from_millis(100);
const LEAVE_TIME: Duration = Duration::from_secs(5);
const MAIL_TIME: Duration = Duration::from_secs(2);

/// How a chat begins.
#[derive(Default)]
pub struct Opening {
    /// Without one, the first prompt makes one, so that looking in leaves nothing behind.
    pub session: Option<SessionSummary>,
    pub name: Option<String>,
    pub prompt: Option<String>,
    /// For each turn, with `cwd` and `env`. `model` and `mode` hold until a command changes them.
    pub options: TurnOptions,
}

/// What the answer to a request does to the chat.
type Update = Box<dyn FnOnce(&mut Chat)>;

struct Chat {
    link: Link,
    cwd: PathBuf,
    options: TurnOptions,
    name: Option<String>,
    session: Option<Session>,
    transcript: Transcript,
    editor: Editor,
    history: History,
    completion: Completion,
    question: Option<Question>,

    /// Requests that are under way. None holds up the keyboard.
    updates: FuturesUnordered<LocalBoxFuture<'static, Update>>,
    outbox: requests::Outbox,
    /// The model that `window_tokens` is of.
    model: Option<String>,
    window_tokens: Option<u64>,
    unread: Vec<String>,
    is_offline: bool,
    /// Shown in the status line until the next key.
    hint: Option<&'static str>,
    /// Set once the person leaves. What they have just asked for has until then to reach the
    /// daemon.
    leave_by: Option<Instant>,
}

struct Session {
    id: String,
    label: String,
    feed: Feed,
    /// Events up to here are history: their requests may have been answered since.
    live_from: u64,
    seq: u64,
}

impl Session {
    async fn follow(link: &Link, session: &SessionSummary) -> Result<Self> {
        let id = session.id.clone();
        let feed = link
            .follow(SubscribeToSession {
                editor: false,
                attended: true,
                session_id: id.clone(),
                after_seq: 0,
            })
            .await?;
        Ok(Self {
            id,
            label: parts::label(session),
            feed,
            live_from: session.last_seq,
            seq: 0,
        })
    }
}

/// Returns when the person leaves.
pub async fn open(
    home: &Home,
    link: Link,
    Opening {
        session,
        name,
        prompt,
        mut options,
    }: Opening,
) -> Result<()> {
    let following = match &session {
        Some(session) => Some(Session::follow(&link, session).await?),
        None => None,
    };
    // A session of another project, or in a worktree, goes on working where it is.
    let project = session.as_ref().map(|it| it.project.clone());
    options.cwd.take_if(|cwd| {
        project
            .as_ref()
            .is_some_and(|project| !cwd.starts_with(project))
    });
    let mut chat = Chat {
        link,
        cwd: options.cwd.clone().or(project).unwrap_or_default(),
        options,
        name,
        session: following,
        transcript: Transcript::default(),
        editor: Editor::default(),
        history: History::open(home),
        completion: Completion::default(),
        question: None,

        updates: FuturesUnordered::new(),
        outbox: Default::default(),
        model: None,
        window_tokens: None,
        unread: Vec::new(),
        is_offline: false,
        hint: None,
        leave_by: None,
    };
    let heading = Line::of(BOLD, "wstack").and(DIM, format!(" {VERSION} · {}", chat.cwd.display()));
    chat.transcript.remark_lines(vec![heading]);
    chat.look_up_model(
        chat.options
            .model
            .clone()
            .or(session.and_then(|it| it.model)),
        prompt.is_none(),
    );
    prompt.into_iter().for_each(|prompt| chat.send(prompt));

    let (interrupts, keyboard) = (Interrupts::catch()?, Keyboard::take()?);
    chat.run(keyboard, interrupts)
        .await
        .map_err(|cause| Error::io("write to the terminal", cause))?;
    chat.say_goodbye();
    Ok(())
}

impl Chat {
    async fn run(
        &mut self,
        mut keyboard: Keyboard,
        mut interrupts: Interrupts,
    ) -> std::io::Result<()> {
        let mut screen = Inline::new();
        let (mut drawn, mut draw_at, mut mail_at) =
            (Instant::now(), Some(Instant::now()), Instant::now());
        self.transcript.width = screen.width;
        while self
            .leave_by
            .is_none_or(|deadline| Instant::now() < deadline && !self.updates.is_empty())
        {
            let news = async { Some(self.session.as_mut()?.feed.next().await) };
            tokio::select! {
                input = keyboard.next() => match input {
                    Some(input) => self.take_input(input, &keyboard, &mut screen)?,
                    None => return Ok(()),
                },
                Some(news) = news => self.take_news(news),
                Some(update) = self.updates.next() => update(self),
                () = interrupts.next() => break,
                () = sleep_until(self.leave_by.unwrap_or(drawn)), if self.leave_by.is_some() => break,
                () = sleep_until(mail_at) => {
                    self.look_for_mail();
                    mail_at = Instant::now() + MAIL_TIME;
                }
                () = sleep_until(draw_at.unwrap_or(drawn)), if draw_at.is_some() => {
                    self.settle_question();
                    let (finished, unsettled) = self.transcript.advance();
                    screen.draw(&finished, self.frame(&unsettled, screen.width - 1, screen.height))?;
                    drawn = Instant::now();
                    draw_at = (self.transcript.is_busy() || self.question.is_some()).then(|| drawn + SPIN_TIME);
                    continue;
                }
            }
            draw_at = Some(drawn + FRAME_TIME);
        }
        self.transcript.end_reply();
        screen.draw(&self.transcript.advance().0, Frame::default())
    }

    fn take_news(&mut self, news: News) {
        let Some(session) = &mut self.session else {
            return;
        };
        match news {
            News::Event(event) => {
                session.seq = event.seq.unwrap_or(session.seq);
                let is_live = session.seq > session.live_from;
                self.transcript.take(&event);
                match &event.kind {
                    EventKind::TurnQueued {
                        prompt,
                        idempotency_key: Some(key),
                        ..
                    }
                    | EventKind::TurnSteered {
                        prompt,
                        idempotency_key: Some(key),
                        ..
                    } if self.outbox.is_ours(key) => self.history.store(prompt),
                    EventKind::TurnStarted { .. }
                        if is_live && self.transcript.model != self.model =>
                    {
                        self.look_up_model(self.transcript.model.clone(), false);
                    }
                    _ => {}
                }
            }
            News::Lost => self.is_offline = true,
            News::Back => self.is_offline = false,
            News::Rewound => {
                session.seq = 0;
                self.transcript.reset();
                self.transcript.remark(
                    YELLOW,
                    "The session's journal was repaired; here it is from the start.",
                );
            }
            News::Ended(error) => {
                self.switch_to(None);
                self.transcript.remark(
                    YELLOW,
                    &format!("{}; your next prompt starts a new one.", error.message),
                );
            }
        }
    }

    fn switch_to(&mut self, session: Option<Session>) {
        (self.session, self.question, self.is_offline) = (session, None, false);
        self.transcript.reset();
    }

    /// Keeps the question in step with the requests, which another client may answer.
    fn settle_question(&mut self) {
        let is_caught_up = self
            .session
            .as_ref()
            .is_some_and(|it| it.seq >= it.live_from);
        let waiting = self
            .transcript
            .requests
            .first()
            .map(|it| About::Request(it.request_id.clone()));
        self.question.take_if(|it| {
            matches!(it.about, About::Request(_)) && Some(&it.about) != waiting.as_ref()
        });
        if is_caught_up && self.transcript.show_request() {
            self.question = self.transcript.requests.first().map(Question::of_request);
        }
        if let Some(question) = &mut self.question {
            question.opens_at.take_if(|at| *at <= Instant::now());
        }
    }

    /// Runs `work` beside the chat, and then `finish` with what it gave. An error is shown.
    fn later<T: 'static>(
        &self,
        work: impl Future<Output = Result<T>> + 'static,
        finish: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let update = work.map(|outcome| -> Update {
            Box::new(|chat| match outcome {
                Ok(value) => finish(chat, value),
                Err(error) => chat.transcript.error(&error),
            })
        });
        self.updates.push(update.boxed_local());
    }

    /// Asked twice, it waits for nothing.
    fn leave(&mut self) {
        self.leave_by = Some(
            Instant::now()
                + if self.leave_by.is_some() {
                    Duration::ZERO
                } else {
                    LEAVE_TIME
                },
        );
    }

    fn say_goodbye(&self) {
        for prompt in self.outbox.prompts() {
            output::note(format!(
                "\nThe daemon has not confirmed this prompt: {prompt}"
            ));
        }
        if !self.editor.text().trim().is_empty() {
            output::note(format!("\nNot sent: {}", self.editor.text()));
        }
        if let Some(Session { id, .. }) = &self.session {
            let state = if self.transcript.is_busy() && !self.is_offline {
                "The turn goes on. "
            } else {
                ""
            };
            output::note(format!("\n{state}To return: wstack --session {id}"));
        }
    }
}
