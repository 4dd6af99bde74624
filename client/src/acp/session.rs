//! One open session: a task that takes the editor's wishes and the daemon's events, one at a time.

mod turns;

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentBlock,
    CurrentModeUpdate, PromptResponse, SessionMode, SessionModeState, SessionUpdate,
    SetSessionModeResponse, ToolCallUpdate, UnstructuredCommandInput,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use wstack_protocol::methods::{
    ChooseModel, ListCommands, ListModes, RespondWithBuffer, SubscribeToSession, TurnOptions,
    Variables,
};
use wstack_protocol::{
    AgentMode, BufferRequest, Decision, Error, Event, EventKind, PermissionRequest, Result,
    SessionSummary, Timestamp,
};

use self::turns::Prompt;
use super::editor::Editor;
use super::narrator::Narrator;
use super::permission::Question;
use super::translate;
use crate::link::{Feed, Link, News};

const DEFAULT_MODE: &str = "default";

pub enum Wish {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    Mode(String, Responder<SetSessionModeResponse>),
    Cancel,
}

impl Wish {
    pub fn refuse(self, error: Error) {
        _ = match self {
            Self::Prompt(_, responder) => responder.respond_with_error(translate(error)),
            Self::Mode(_, responder) => responder.respond_with_error(translate(error)),
            Self::Cancel => Ok(()),
        };
    }
}

pub struct Session {
    pub editor: Editor,
    link: Link,
    id: String,
    root: PathBuf,
    /// For the next turn. `model` and `mode` are there until one has taken them to the session.
    options: TurnOptions,
    env: Variables,
    wishes: mpsc::UnboundedReceiver<Wish>,
    feed: Feed,
    narrator: Narrator,
    /// The last journalled event that was shown.
    seen: (u64, Timestamp),
    is_rewound: bool,
    is_lost: bool,
    is_suspended: bool,
    /// When to stop waiting for the next daemon to take up a suspended turn.
    resume_by: Option<Instant>,
    /// The editor's prompts, by their turns.
    prompts: HashMap<String, Prompt>,
    approvals: Vec<Approval>,
    modes: Vec<AgentMode>,
    mode: String,
    model: Option<String>,
    /// The context window, and the model that it was looked up for.
    window: (Option<u64>, Option<String>),
}

struct Approval {
    request: PermissionRequest,
    call: ToolCallUpdate,
    question: Option<Question>,
}

impl Session {
    /// Returns once the journal has been replayed.
    pub async fn open(
        link: Link,
        editor: Editor,
        summary: SessionSummary,
        options: TurnOptions,
        env: Variables,
        wishes: mpsc::UnboundedReceiver<Wish>,
    ) -> Result<Self> {
        let mut session = Self {
            modes: link.call(ListModes {}).await?,
            feed: follow(&link, &summary.id, 0).await?,
            narrator: Narrator::new(editor.clone(), summary.project.clone()),
            editor,
            link,
            id: summary.id,
            root: summary.project,
            options,
            env,
            wishes,
            seen: (0, Timestamp::MIN),
            is_rewound: false,
            is_lost: false,
            is_suspended: false,
            resume_by: None,
            prompts: HashMap::new(),
            approvals: Vec::new(),
            mode: DEFAULT_MODE.into(),
            model: None,
            window: (None, None),
        };
        session
            .options
            .mode
            .iter()
            .try_for_each(|mode| session.check_mode(mode))?;
        while session.seen.0 < summary.last_seq {
            match session.feed.next().await {
                News::Event(event) => session.take(*event),
                News::Ended(error) => return Err(error),
                _ => {
                    return Err(Error::unavailable("the daemon stopped during the replay")
                        .hint("load the session again"));
                }
            }
        }
        Ok(session)
    }

    /// Returns when the session is removed, or loaded anew.
    pub async fn run(&mut self) {
        self.show_commands().await;
        self.show_usage().await;
        let reason = loop {
            self.ask_for_approvals();
            tokio::select! {
                wish = self.wishes.recv() => match wish {
                    Some(Wish::Prompt(blocks, responder)) => self.prompt(&blocks, responder).await,
                    Some(Wish::Mode(mode, responder)) => _ = responder.respond_with_result(self.set_mode(mode).map_err(translate)),
                    Some(Wish::Cancel) => self.cancel().await,
                    None => break Error::conflict("the session was loaded again, and its turn goes on there"),
                },
                () = sleep_until(self.resume_by.unwrap_or_else(Instant::now)), if self.resume_by.is_some() => {
                    self.stop_awaiting_resumption();
                }
                news = self.feed.next() => match news {
                    News::Event(event) => self.take_live(*event).await,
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
        self.fail_prompts(&reason);
    }

    async fn take_live(&mut self, event: Event) {
        // After a repair the numbers may differ, but the times do not.
        self.is_rewound &= event.at <= self.seen.1;
        if self.is_rewound {
            return;
        }
        let (mode, changes_usage) = (
            self.shown_mode().to_owned(),
            matches!(
                event.kind,
                EventKind::ProviderResponse { .. } | EventKind::ContextCompacted(_)
            ),
        );
        self.take(event);
        if self.shown_mode() != mode {
            self.editor
                .show(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
                    self.shown_mode().to_owned(),
                )));
        }
        if changes_usage {
            self.show_usage().await;
        }
    }

    fn take(&mut self, event: Event) {
        self.seen = event.seq.map_or(self.seen, |seq| (seq, event.at));
        let is_editors = match &event.kind {
            EventKind::TurnStarted { turn_id, .. } => self.prompts.contains_key(turn_id),
            EventKind::TurnCompleted(report) => self.prompts.contains_key(&report.turn_id),
            _ => false,
        };
        self.narrator.take(&event, is_editors);
        match event.kind {
            EventKind::TurnStarted {
                turn_id,
                model,
                mode,
                ..
            } => {
                self.model = Some(model)
                    .filter(|it| !it.is_empty())
                    .or(self.model.take());
                self.mode = mode.unwrap_or_else(|| DEFAULT_MODE.into());
                (self.is_suspended, self.resume_by) = (false, None);
                self.turn_started(&turn_id);
            }
            EventKind::TurnSuspended { .. } => self.is_suspended = true,
            EventKind::TurnResumed { .. } => (self.is_suspended, self.resume_by) = (false, None),
            EventKind::TurnCompleted(report) => self.turn_completed(report),
            EventKind::PermissionRequested(request) => {
                let call = self.narrator.calls.needs_approval(&request, self.seen.0);
                self.approvals.push(Approval {
                    request,
                    call,
                    question: None,
                });
            }
            EventKind::PermissionResolved {
                request_id,
                decision,
            } => {
                for Approval { request, .. } in self
                    .approvals
                    .extract_if(.., |it| it.request.request_id == request_id)
                {
                    if request.agent.is_some() {
                        let is_allowed =
                            matches!(decision, Some(Decision::Once | Decision::Always));
                        self.narrator.calls.answered_for_subagent(
                            &request.call_id,
                            is_allowed,
                            self.seen.0,
                        );
                    }
                }
            }
            EventKind::BufferRequested(request) => self.answer_for_buffer(request),
            _ => {}
        }
    }

    /// Not done in a replay, where most requests are followed by their answers.
    fn ask_for_approvals(&mut self) {
        for Approval {
            request,
            call,
            question,
        } in &mut self.approvals
        {
            question.get_or_insert_with(|| {
                Question::ask(
                    &self.editor,
                    &self.link,
                    &self.id,
                    request.clone(),
                    call.clone(),
                )
            });
        }
    }

    fn answer_for_buffer(&self, request: BufferRequest) {
        let (editor, link, session_id) = (self.editor.clone(), self.link.clone(), self.id.clone());
        tokio::spawn(async move {
            let request_id = request.request_id.clone();
            link.look(RespondWithBuffer {
                session_id,
                request_id,
                text: editor.buffer(request).await,
            })
            .await
        });
    }

    pub fn modes(&self) -> SessionModeState {
        let describe = |it: &AgentMode| {
            SessionMode::new(it.id.clone(), &it.name).description(it.description.clone())
        };
        SessionModeState::new(
            self.shown_mode().to_owned(),
            self.modes.iter().map(describe).collect(),
        )
    }

    fn shown_mode(&self) -> &str {
        self.options.mode.as_ref().unwrap_or(&self.mode)
    }

    fn set_mode(&mut self, mode: String) -> Result<SetSessionModeResponse> {
        self.check_mode(&mode)?;
        self.options.mode = Some(mode);
        Ok(SetSessionModeResponse::new())
    }

    fn check_mode(&self, id: &str) -> Result<()> {
        let ids: Vec<_> = self.modes.iter().map(|mode| mode.id.as_str()).collect();
        let unknown = || {
            Error::invalid(format!("there is no mode `{id}`"))
                .hint(format!("the modes are {}", ids.join(", ")))
        };
        ids.contains(&id).then_some(()).ok_or_else(unknown)
    }

    async fn show_commands(&mut self) {
        let Ok(all) = self
            .link
            .look(ListCommands {
                cwd: self.root.clone(),
                env: self.env.clone(),
            })
            .await
        else {
            return;
        };
        // Some editors let words follow a command only if it is said to take them.
        let input =
            AvailableCommandInput::Unstructured(UnstructuredCommandInput::new("arguments, if any"));
        let commands = all
            .into_iter()
            .map(|it| AvailableCommand::new(it.name, it.description).input(input.clone()));
        self.editor.show(SessionUpdate::AvailableCommandsUpdate(
            AvailableCommandsUpdate::new(commands.collect()),
        ));
    }

    async fn show_usage(&mut self) {
        if self.window.1 != self.model {
            let choose = ChooseModel {
                cwd: self.root.clone(),
                env: self.env.clone(),
                model: self.model.clone(),
            };
            self.window = (
                self.link
                    .look(choose)
                    .await
                    .ok()
                    .and_then(|it| it.window_tokens),
                self.model.clone(),
            );
        }
        self.window
            .0
            .into_iter()
            .for_each(|tokens| self.narrator.show_usage(tokens));
    }
}

async fn follow(link: &Link, id: &str, after_seq: u64) -> Result<Feed> {
    link.follow(SubscribeToSession {
        attended: true,
        editor: true,
        session_id: id.into(),
        after_seq,
    })
    .await
}
