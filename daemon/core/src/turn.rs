//! Opens and closes a turn, whoever drives it.
//!
//! A [`TurnDriver`] does the work in between. What all drivers share is here: the prompt's hooks,
//! slash commands, the time limit, the clean-up and the report.

mod closing;
mod commands;
mod completion;
mod intake;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wstack_api::hooks::{AgentComplete, AgentStart, BeforeRun};
use wstack_api::protocol::{Outcome, TurnReport};
use wstack_api::{
    BoxFuture, Context, Error, ErrorKind, EventKind, Occasion, Response, Result, contain, lock,
};

use self::closing::Closing;
use self::commands::CommandRunner;
use self::completion::Completion;
pub(crate) use self::intake::Intake;
use crate::basics::Basics;
use crate::control::Control;
use crate::hooks::watch_events;
use crate::journal::COMMAND;
use crate::model_client::SystemPrompts;
use crate::runtime::{Purpose, Runtime};
use crate::session::{Refusals, RunningTurn, Session};
use crate::setup::{Inbound, TurnSetup};
use crate::tool_pipeline::Connections;

/// How long a stopped turn's tools get to hand in what they have.
const GRACE: Duration = Duration::from_secs(3);
/// The shortest wait between two looks at the clock of a turn that has paused.
const CLOCK_CHECK: Duration = Duration::from_millis(200);

/// Does a turn's work, from a prompt that is in the conversation to an answer.
///
/// An error or a panic ends the turn. A driver that has not returned shortly after the turn was
/// cancelled, or reached its time limit, is dropped.
pub trait TurnDriver: Send + Sync {
    /// Works until [`Turn::may_finish`] agrees, or until the turn is to be suspended.
    fn drive<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Ending>>;
}

/// How a driver's work ended, if it did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The work is done, and the turn has its answer.
    Answered,
    /// The work stopped between steps, and the turn stays open to be resumed.
    Suspended,
}

/// A running turn, as its driver sees it.
pub struct Turn {
    id: String,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) prompts: Arc<SystemPrompts>,
    intake: Intake,
    commands: CommandRunner,
    completion: Completion,
    inbound: Option<Arc<dyn Inbound>>,
    warnings: Vec<String>,
    /// The answer so far. It is reported even if the turn then fails.
    answer: Mutex<String>,
}

/// What is left to do once a turn has been opened.
#[derive(PartialEq)]
enum Opened {
    NeedsWork,
    /// The prompt was a command that has shown its output.
    Done,
}

/// How a turn's work came to its end, if it did not fail.
enum Finish {
    Driven(Ending),
    /// The prompt was a command, so the driver never ran.
    CommandShown,
}

impl Turn {
    /// Returns the turn's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the conversation, the tools and the rights, as a plugin gets them.
    pub fn context(&self) -> Context {
        self.runtime.context()
    }

    /// Whether the driver should stop before its next step, with [`Ending::Suspended`].
    pub fn is_suspending(&self) -> bool {
        self.runtime.basics.control.suspending.is_cancelled()
    }

    /// Adds a change of mode, and the mail and the steering that have arrived, to the conversation.
    pub async fn deliver_input(&self) -> Result<()> {
        self.prompts.follow_mode().await?;
        if let Some(inbound) = &self.inbound {
            self.intake.deliver_mail(inbound).await?;
        }
        self.intake.deliver_steering().await
    }

    /// Replaces the answer that the turn will report.
    pub async fn set_answer(&self, text: String) {
        lock(&self.answer).clear();
        self.extend_answer(text).await;
    }

    /// Adds to the answer that the turn will report.
    pub async fn extend_answer(&self, text: String) {
        let text = self.runtime.basics.scope.redactor.scrub(text).await;
        lock(&self.answer).push_str(&text);
    }

    /// Whether the answer may stand. If not, a `Stop` hook or the verification has put its reasons
    /// in the conversation, or steering waits to be delivered.
    pub async fn may_finish(&self) -> Result<bool> {
        if !self.completion.is_satisfied(self.answer()).await? {
            return Ok(false);
        }
        // This is under the recorder's lock, so that steering is either seen here or refused.
        let session = &self.runtime.basics.session;
        Ok(session.recorder.read(|state| {
            if state.steering.is_empty() {
                session.running.clear(&self.id);
            }
            state.steering.is_empty()
        }))
    }

    pub(crate) fn new(
        session: &Arc<Session>,
        id: &str,
        setup: TurnSetup,
        control: Control,
    ) -> Arc<Self> {
        let runtime = Runtime::new(session, Purpose::Turn(id.into()), setup.call, control);
        let basics = &runtime.basics;
        let guidance = Arc::new(setup.guidance);
        let prompts = Arc::new(SystemPrompts::new(basics, &runtime.setup, guidance.clone()));
        Arc::new(Self {
            id: id.into(),
            intake: Intake::new(basics, guidance.clone(), setup.author),
            commands: CommandRunner::new(basics, guidance, prompts.clone()),
            completion: Completion::new(basics, runtime.setup.limits.verify.clone()),
            inbound: setup.inbound,
            warnings: setup.warnings,
            answer: Mutex::default(),
            prompts,
            runtime,
        })
    }

    /// Runs the turn from its opening to its report. Returns `None` if it was suspended.
    pub(crate) async fn run(self: Arc<Self>, driver: &dyn TurnDriver) -> Option<TurnReport> {
        let Basics {
            session,
            control,
            hooks,
            refusals,
            ..
        } = &self.runtime.basics;
        let began = Instant::now();
        let work = async {
            match self.open().await? {
                Opened::NeedsWork => driver.drive(&self).await.map(Finish::Driven),
                Opened::Done => Ok(Finish::CommandShown),
            }
        };
        let ending = tokio::select! {
            ending = contain(work) => ending,
            error = self.overdue() => Err(error),
        };

        session.running.clear(&self.id);
        self.runtime.tools.connections.close().await;
        control.clean_up().await;
        self.runtime
            .tools
            .observers
            .turn_ended(&self.id, &self.context())
            .await;

        let closing = Closing::new(&self.runtime.basics, &self.runtime.setup);
        let ending = match ending {
            Err(_) if control.is_set_aside() => Ok(Finish::Driven(Ending::Suspended)),
            ending => ending,
        };
        let mut report = match ending {
            Ok(Finish::Driven(Ending::Suspended)) => {
                closing.suspend(&self.id, refusals.take_unapproved()).await;
                return None;
            }
            Ok(Finish::Driven(Ending::Answered)) => {
                hooks
                    .notify(&AgentComplete {
                        turn_id: self.id.clone(),
                        answer: self.answer(),
                    })
                    .await;
                let mut report = match refusals.take_unapproved() {
                    Some(error) => TurnReport::new(&self.id, Outcome::Stopped, Some(error)),
                    None => TurnReport::new(&self.id, Outcome::Completed, None),
                };
                report.verified = self.completion.is_verified();
                report
            }
            Ok(Finish::CommandShown) => TurnReport::new(&self.id, Outcome::Completed, None),
            Err(error) => self.report_of_failure(error).await,
        };
        report.answer = self.answer();
        Some(closing.complete(report, began.elapsed()).await)
    }

    /// Starts the turn from its queued prompt, or resumes it.
    async fn open(self: &Arc<Self>) -> Result<Opened> {
        let Basics {
            session,
            control,
            hooks,
            ..
        } = &self.runtime.basics;
        control.check()?;
        self.runtime.tools.connections.take_over().await?;
        self.runtime.wake_plugins(Occasion::Turn).await?;
        watch_events(session, &self.id, &self.context());
        match session.recorder.read(|state| state.queued_prompt(&self.id)) {
            Some(prompt) => {
                if self.start(prompt).await? == Opened::Done {
                    return Ok(Opened::Done);
                }
            }
            None => self.resume().await?,
        }
        session.running.set(self.clone());
        hooks
            .notify(&AgentStart {
                turn_id: self.id.clone(),
            })
            .await;
        Ok(Opened::NeedsWork)
    }

    /// Puts the prompt in the conversation, or runs the command that it names.
    async fn start(&self, prompt: String) -> Result<Opened> {
        let Basics {
            session, notices, ..
        } = &self.runtime.basics;
        let notes = match self.intake.command_in(&prompt).await? {
            None => {
                let admitted = self.intake.admit(prompt).await?;
                self.record_start(admitted.text, false);
                admitted.notes
            }
            Some(command) => {
                self.record_start(prompt.clone(), true);
                let text = match self.commands.run(command, &self.runtime.model).await? {
                    Response::Prompt(text) => text,
                    Response::Show(text) => return Ok(self.show(text).await),
                    _ => return Ok(self.show(String::new()).await),
                };
                let admitted = self.intake.admit_expansion(text).await?;
                session.recorder.record(EventKind::ContextAdded {
                    source: COMMAND.into(),
                    text: admitted.text,
                });
                admitted.notes
            }
        };
        notices.add_notes(notes).await;
        self.ask_before_run().await?;
        Ok(Opened::NeedsWork)
    }

    async fn ask_before_run(&self) -> Result<()> {
        let Basics { hooks, notices, .. } = &self.runtime.basics;
        let event = BeforeRun {
            turn_id: self.id.clone(),
            model: self.runtime.model.model()?.name.clone(),
        };
        let passed = hooks.run_hooks(event).await?;
        notices.add_notes(passed.notes).await;
        Ok(())
    }

    fn record_start(&self, prompt: String, command: bool) {
        let Basics {
            session, notices, ..
        } = &self.runtime.basics;
        let setup = &self.runtime.setup;
        let model = setup.model.as_ref().map(|model| model.name.clone());
        // The mode is read under the recorder's lock, so that no `ModeChanged` is overtaken.
        session.recorder.record_with(|_, batch| {
            batch.push(EventKind::TurnStarted {
                turn_id: self.id.clone(),
                prompt,
                model: model.unwrap_or_default(),
                command,
                mode: setup.scope.mode().map(|mode| mode.id),
            });
        });
        lock(&session.counters).turns += 1;
        for warning in &self.warnings {
            notices.warn(warning.clone());
        }
    }

    /// Makes a command's output the turn's answer.
    async fn show(&self, output: String) -> Opened {
        self.set_answer(output).await;
        let recorder = &self.runtime.basics.session.recorder;
        recorder.record(EventKind::CommandOutput {
            text: self.answer(),
        });
        Opened::Done
    }

    async fn resume(&self) -> Result<()> {
        let Basics {
            session,
            scope,
            notices,
            refusals,
            ..
        } = &self.runtime.basics;
        scope.redactor.refresh().await?;
        let turn = session.recorder.read(|state| state.turn.clone());
        let turn = turn.unwrap_or_default();
        if let Some(error) = turn.unapproved {
            refusals.note_unapproved(error);
        }
        session.recorder.record(EventKind::TurnResumed {
            turn_id: self.id.clone(),
        });
        notices.tell_model(
            "[wstack restarted. Anything that you left running in the background has ended.]",
        );
        if turn.was_recovered {
            for warning in &self.warnings {
                notices.warn(warning.clone());
            }
            // The crash may have come before these guards had answered.
            if turn.steps == 0 {
                self.ask_before_run().await?;
            }
        }
        Ok(())
    }

    /// Enforces the time limit. It returns when the turn has been stopped, by that limit or from
    /// outside, and the work has not ended within the grace period.
    async fn overdue(&self) -> Error {
        let control = &self.runtime.basics.control;
        let limit = self.runtime.setup.limits.timeout.unwrap_or(Duration::MAX);
        let running_out = control.stopped.run_until_cancelled(self.run_out(limit));
        if running_out.await.is_some() {
            let error = Error::limit(format!("the turn reached its time limit of {limit:?}"))
                .hint("continue the session, or raise `--timeout`; `--no-limits` drops it");
            control.stop(Outcome::Stopped, error);
        }
        tokio::time::sleep(GRACE).await;
        Error::cancelled("cancelled")
    }

    /// Returns once the turn has run for `limit`, not counting its pauses.
    async fn run_out(&self, limit: Duration) {
        let recorder = &self.runtime.basics.session.recorder;
        let time_left = || limit.saturating_sub(recorder.read(|state| state.time_in(&self.id)));
        tokio::time::sleep(time_left()).await;
        let has_paused =
            recorder.read(|state| state.turn.as_ref().is_some_and(|turn| turn.has_paused));
        while has_paused && !time_left().is_zero() {
            tokio::time::sleep(time_left().max(CLOCK_CHECK)).await;
        }
    }

    /// Reports an error. If the turn was stopped, the reason for that stands in its place.
    async fn report_of_failure(&self, error: Error) -> TurnReport {
        let Basics { control, scope, .. } = &self.runtime.basics;
        let outcome = match error.kind {
            ErrorKind::Limit | ErrorKind::Overflow => Outcome::Stopped,
            _ => Outcome::Failed,
        };
        let (outcome, error) = control.reason().unwrap_or((outcome, error));
        let error = scope.redactor.scrub_error(error).await;
        TurnReport::new(&self.id, outcome, Some(error))
    }

    fn answer(&self) -> String {
        lock(&self.answer).clone()
    }
}

impl RunningTurn for Turn {
    fn id(&self) -> &str {
        &self.id
    }

    fn refusals(&self) -> &Refusals {
        &self.runtime.basics.refusals
    }

    fn connections(&self) -> &Connections {
        &self.runtime.tools.connections
    }

    fn prepare_steering<'a>(&'a self, prompt: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(self.intake.prepare_steering(prompt))
    }
}
