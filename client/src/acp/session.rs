//! One open session: a task that takes the editor's requests and the daemon's events, one at a
//! time.

use std::path::PathBuf;
use std::time::Duration;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentBlock,
    CurrentModeUpdate, PromptResponse, SessionModeState, SessionUpdate, SetSessionModeResponse,
    UnstructuredCommandInput,
};
use tokio::sync::mpsc;
use tokio::time::Instant;
use wstack_protocol::methods::{
    CancelTurn, ChooseModel, ListCommands, ListModes, OfferSecrets, RespondWithBuffer, StartTurn,
    SubscribeToSession, SwitchTurns, TurnOptions, Variables,
};
use wstack_protocol::{BufferRequest, Error, Event, Level, Result, SessionSummary, Timestamp};

use super::editor::Editor;
use super::modes::Modes;
use super::narrator::Narrator;
use super::permission::Approvals;
use super::turns::{OwnTurns, interrupted};
use super::{prompt, translate};
use crate::deadline;
use crate::link::{Feed, Link, News};
use crate::transcript::{DEFAULT_MODE, Transcript, Turn, Update};

/// How long to wait for the next daemon to take up a suspended turn.
const RESUME_PATIENCE: Duration = Duration::from_secs(10);

/// What the editor asks of an open session.
pub enum Request {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    SetMode(String, Responder<SetSessionModeResponse>),
    Cancel,
}

impl Request {
    /// Answers the request with an error, if it takes an answer.
    pub fn refuse(self, error: Error) {
        _ = match self {
            Self::Prompt(_, responder) => responder.respond_with_error(translate(error)),
            Self::SetMode(_, responder) => responder.respond_with_error(translate(error)),
            Self::Cancel => Ok(()),
        };
    }
}

/// What it takes to open a session.
pub struct Opening {
    pub link: Link,
    pub editor: Editor,
    pub summary: SessionSummary,
    pub options: TurnOptions,
    pub env: Variables,
    pub requests: mpsc::UnboundedReceiver<Request>,
}

/// A session that an editor has open.
pub struct Session {
    pub editor: Editor,
    link: Link,
    id: String,
    root: PathBuf,
    /// For the next turn. `model` and `mode` are there until one has taken them to the session.
    options: TurnOptions,
    env: Variables,
    requests: mpsc::UnboundedReceiver<Request>,

    feed: Feed,
    /// When the last journalled event that was shown happened.
    shown_until: Timestamp,
    /// Whether the feed is repeating events that the editor has been shown.
    is_rewound: bool,
    /// Whether the feed is waiting for a daemon.
    is_lost: bool,
    is_suspended: bool,
    /// When to stop waiting for the next daemon to take up a suspended turn.
    resume_by: Option<Instant>,

    transcript: Transcript,
    narrator: Narrator,
    own_turns: OwnTurns,
    approvals: Approvals,
    modes: Modes,
    /// The mode that the session has.
    mode: String,
    window: Window,
}

/// The size of a model's context, as it was last looked up.
#[derive(Default)]
struct Window {
    model: Option<String>,
    tokens: Option<u64>,
}

impl Session {
    /// Opens a session, and returns once its journal has been replayed to the editor.
    pub async fn open(opening: Opening) -> Result<Self> {
        let Opening {
            link,
            editor,
            summary,
            options,
            env,
            requests,
        } = opening;
        let usual = link.usual_approvals(summary.project.clone()).await;
        let mut session = Self {
            modes: Modes::new(link.call(ListModes {}).await?, options.approvals_or(usual)),
            feed: follow(&link, &summary.id, 0).await?,
            narrator: Narrator::new(editor.clone(), summary.project.clone()),
            approvals: Approvals::new(editor.clone(), link.clone(), summary.id.clone()),
            editor,
            link,
            id: summary.id,
            root: summary.project,
            options,
            env,
            requests,
            shown_until: Timestamp::MIN,
            is_rewound: false,
            is_lost: false,
            is_suspended: false,
            resume_by: None,
            transcript: Transcript::default(),
            own_turns: OwnTurns::default(),
            mode: DEFAULT_MODE.into(),
            window: Window::default(),
        };
        if let Some(mode) = &session.options.mode {
            session.modes.check(mode)?;
        }
        session.replay(summary.last_seq).await?;
        Ok(session)
    }

    async fn replay(&mut self, last_seq: u64) -> Result<()> {
        while self.transcript.seq() < last_seq {
            let event = match self.feed.next().await {
                News::Event(event) => *event,
                News::Ended(error) => return Err(error),
                _ => {
                    return Err(Error::unavailable("the daemon stopped during the replay")
                        .hint("load the session again"));
                }
            };
            for update in self.fold(event) {
                self.take_update(update);
            }
        }
        Ok(())
    }

    /// Serves the editor until the session is removed, or loaded anew.
    pub async fn run(&mut self) {
        self.show_commands().await;
        self.show_usage().await;
        let reason = loop {
            self.approvals.ask();
            tokio::select! {
                request = self.requests.recv() => match request {
                    Some(request) => self.take_request(request).await,
                    None => break Error::conflict(
                        "the session was loaded again, and its turn goes on there",
                    ),
                },
                () = deadline::reached(self.resume_by) => {
                    self.end_suspension();
                    self.own_turns.fail_all(&interrupted());
                }
                news = self.feed.next() => match news {
                    News::Event(event) => self.take_live_event(*event).await,
                    News::Lost => self.lose_daemon(),
                    News::Back => self.is_lost = false,
                    News::Rewound => self.is_rewound = true,
                    News::Ended(error) => {
                        self.editor.remark(&error.message);
                        break error;
                    }
                },
            }
        };
        self.own_turns.fail_all(&reason);
    }

    /// Returns the modes that there are, and the one that the editor is to show.
    pub fn modes(&self) -> SessionModeState {
        SessionModeState::new(self.shown_mode().to_owned(), self.modes.offered())
    }

    async fn take_request(&mut self, request: Request) {
        match request {
            Request::Prompt(blocks, responder) => match self.start_turn(&blocks).await {
                Ok(turn_id) => {
                    let mode = self.options.mode.clone();
                    self.own_turns.add(turn_id, mode, responder);
                }
                Err(error) => _ = responder.respond_with_error(translate(error)),
            },
            Request::SetMode(mode, responder) => {
                let outcome = self.set_mode(&mode).await;
                _ = responder.respond_with_result(outcome.map_err(translate));
            }
            Request::Cancel => self.cancel().await,
        }
    }

    async fn start_turn(&mut self, blocks: &[ContentBlock]) -> Result<String> {
        let turn = StartTurn {
            session_id: self.id.clone(),
            prompt: prompt::text_of(blocks)?,
            idempotency_key: Some(format!("acp-{:016x}", fastrand::u64(..))),
            steer: false,
            options: self.options.clone(),
        };
        let secrets = OfferSecrets {
            session_id: self.id.clone(),
            env: self.env.clone(),
        };
        // An older daemon lacks this method. Whatever else is wrong, starting the turn will say.
        _ = self.link.call_retrying(secrets).await;
        // The old feed would come back by itself, but perhaps after the turn's first `read`.
        if self.is_lost
            && let Ok(feed) = follow(&self.link, &self.id, self.transcript.seq()).await
        {
            self.feed = feed;
            self.is_lost = false;
        }
        let turn_id = self.link.call_retrying(turn).await?.turn_id;
        self.resume_by = None;
        self.options.model = None;
        Ok(turn_id)
    }

    /// Stops what the editor shows as running, whoever started it.
    async fn cancel(&mut self) {
        self.own_turns.mark_cancelled();
        let cancel = CancelTurn {
            session_id: self.id.clone(),
            turn_id: None,
        };
        if let Err(error) = self.link.call_retrying(cancel).await {
            self.editor.notice(Level::Warning, &error.to_string());
            self.own_turns.fail_all(&error);
        }
    }

    async fn take_live_event(&mut self, event: Event) {
        // After a repair the events' numbers may differ, but their times do not.
        if self.is_rewound && event.at <= self.shown_until {
            return;
        }
        self.is_rewound = false;
        let earlier_mode = self.shown_mode().to_owned();
        for update in self.fold(event) {
            match update {
                Update::ContextMeasured => self.show_usage().await,
                update => self.take_update(update),
            }
        }
        if self.shown_mode() != earlier_mode {
            let mode = CurrentModeUpdate::new(self.shown_mode().to_owned());
            self.editor.show(SessionUpdate::CurrentModeUpdate(mode));
        }
    }

    fn fold(&mut self, event: Event) -> Vec<Update> {
        if event.seq.is_some() {
            self.shown_until = event.at;
        }
        self.transcript.apply(event)
    }

    fn take_update(&mut self, update: Update) {
        let is_own_turn = |turn_id: &str| self.own_turns.contains(turn_id);
        self.narrator.draw(&update, is_own_turn);
        match update {
            Update::TurnStarted(turn) => self.turn_started(turn),
            Update::ModeChanged(mode) => self.mode = mode.unwrap_or_else(|| DEFAULT_MODE.into()),
            Update::TurnSuspended => self.is_suspended = true,
            Update::TurnResumed => self.end_suspension(),
            Update::TurnEnded(end) => self.own_turns.end(end),
            Update::ApprovalRequested { request, call } => {
                let shown = self.narrator.show_request(&request, &call);
                self.approvals.add(request, shown);
            }
            Update::ApprovalResolved { request_id } => self.approvals.remove(&request_id),
            Update::BufferRequested(request) => self.answer_for_buffer(request),
            _ => {}
        }
    }

    fn turn_started(&mut self, turn: Turn) {
        self.end_suspension();
        // The session has the mode from here on, unless the person has chosen yet another.
        if self.own_turns.mode_of(&turn.id) == self.options.mode.as_ref() {
            self.options.mode = None;
        }
        self.mode = turn.mode.unwrap_or_else(|| DEFAULT_MODE.into());
    }

    /// Waits for a suspended turn to go on in the next daemon. Any other has died with this one.
    fn lose_daemon(&mut self) {
        self.is_lost = true;
        self.approvals.clear();
        if self.is_suspended {
            self.resume_by = Some(Instant::now() + RESUME_PATIENCE);
        } else {
            self.own_turns.fail_all(&interrupted());
        }
    }

    fn end_suspension(&mut self) {
        self.is_suspended = false;
        self.resume_by = None;
    }

    fn answer_for_buffer(&self, request: BufferRequest) {
        let editor = self.editor.clone();
        let link = self.link.clone();
        let session_id = self.id.clone();
        tokio::spawn(async move {
            let answer = RespondWithBuffer {
                session_id,
                request_id: request.request_id.clone(),
                text: editor.buffer(request).await,
            };
            link.call_if_running(answer).await
        });
    }

    fn shown_mode(&self) -> &str {
        let mode = self.options.mode.as_ref().unwrap_or(&self.mode);
        self.modes.shown(mode, &self.options)
    }

    /// Switches the running turn, and has later prompts ask for the same.
    async fn set_mode(&mut self, id: &str) -> Result<SetSessionModeResponse> {
        let meaning = self.modes.meaning(id)?;
        let switch = SwitchTurns {
            session_id: self.id.clone(),
            approvals: Some(meaning.approvals),
            mode: Some(meaning.mode.clone()),
        };
        self.link.call_retrying(switch).await?;
        self.options.set_approvals(meaning.approvals);
        self.options.mode = None;
        self.mode = meaning.mode;
        Ok(SetSessionModeResponse::new())
    }

    async fn show_commands(&mut self) {
        let list = ListCommands {
            cwd: self.root.clone(),
            env: self.env.clone(),
        };
        let Ok(commands) = self.link.call_if_running(list).await else {
            return;
        };
        // Some editors let words follow a command only if it is said to take them.
        let input = UnstructuredCommandInput::new("arguments, if any");
        let input = AvailableCommandInput::Unstructured(input);
        let commands = commands.into_iter().map(|command| {
            AvailableCommand::new(command.name, command.description).input(input.clone())
        });
        let update = AvailableCommandsUpdate::new(commands.collect());
        self.editor
            .show(SessionUpdate::AvailableCommandsUpdate(update));
    }

    async fn show_usage(&mut self) {
        let model = self.transcript.model().map(String::from);
        if self.window.model != model {
            let choose = ChooseModel {
                cwd: self.root.clone(),
                env: self.env.clone(),
                model: model.clone(),
            };
            let chosen = self.link.call_if_running(choose).await;
            let tokens = chosen.ok().and_then(|chosen| chosen.window_tokens);
            self.window = Window { model, tokens };
        }
        if let Some(tokens) = self.window.tokens {
            self.narrator.show_usage(self.transcript.meter(), tokens);
        }
    }
}

async fn follow(link: &Link, id: &str, after_seq: u64) -> Result<Feed> {
    let params = SubscribeToSession {
        attended: true,
        editor: true,
        session_id: id.into(),
        after_seq,
    };
    link.follow(params).await
}
