//! The work that a host can ask of a session. Each method assembles the parts for that work.

use std::sync::Arc;

use wstack_api::hooks::Checkup;
use wstack_api::protocol::{Outcome, ToolResult, TurnReport};
use wstack_api::{EventKind, Occasion, Result, ToolCall};

use crate::agent_loop::AgentLoop;
use crate::control::Control;
use crate::journal::Accepted;
use crate::new_id;
use crate::runtime::{Purpose, Runtime};
use crate::session::Session;
use crate::setup::{Author, CallSetup, TurnSetup};
use crate::turn::{Intake, Turn, TurnDriver};

impl Session {
    /// Stores a prompt for a later [`run_turn`](Self::run_turn). A prompt whose `key` has been seen
    /// is not stored again.
    pub async fn accept(
        self: &Arc<Self>,
        prompt: &str,
        key: Option<String>,
        setup: TurnSetup,
    ) -> Result<Accepted> {
        self.accept_as(new_id(), prompt, key, setup).await
    }

    /// Does as [`accept`](Self::accept), for a host that must know the turn's id beforehand.
    pub async fn accept_as(
        self: &Arc<Self>,
        turn_id: String,
        prompt: &str,
        key: Option<String>,
        setup: TurnSetup,
    ) -> Result<Accepted> {
        let runtime = Runtime::for_upkeep(self, setup.call);
        let intake = Intake::new(&runtime.basics, Arc::new(setup.guidance), setup.author);
        let prompt = intake.prepare_prompt(prompt).await?;
        let accepted = self.recorder.record_with(|state, batch| {
            if let Some(earlier) = state.accepted_with(key.as_deref()) {
                return earlier;
            }
            batch.push(EventKind::TurnQueued {
                turn_id: turn_id.clone(),
                prompt,
                idempotency_key: key,
            });
            Accepted {
                turn_id,
                after_seq: state.last_seq(),
                needs_running: true,
            }
        });
        if let Err(error) = self.recorder.commit().await {
            if accepted.needs_running {
                let report =
                    TurnReport::new(&accepted.turn_id, Outcome::Failed, Some(error.clone()));
                self.recorder.record(EventKind::TurnCompleted(report));
            }
            return Err(error);
        }
        Ok(accepted)
    }

    /// Gives a prompt to the running turn. Returns `None` if no turn will take another step, or if
    /// the prompt is a command.
    pub async fn steer(&self, prompt: &str, key: Option<String>) -> Result<Option<Accepted>> {
        let Some(turn) = self.running.get() else {
            return Ok(None);
        };
        let Some(prompt) = turn.prepare_steering(prompt).await? else {
            return Ok(None);
        };
        let accepted = self.recorder.record_with(|state, batch| {
            if let Some(earlier) = state.accepted_with(key.as_deref()) {
                return Some(earlier);
            }
            if !self.running.holds(turn.id()) {
                return None;
            }
            batch.push(EventKind::TurnSteered {
                turn_id: turn.id().into(),
                prompt,
                idempotency_key: key,
            });
            Some(Accepted {
                turn_id: turn.id().into(),
                after_seq: state.last_seq(),
                needs_running: false,
            })
        });
        self.recorder.commit().await?;
        Ok(accepted)
    }

    /// Runs an accepted turn with the agent's own loop, or resumes a suspended one. Returns `None`
    /// if the turn was suspended.
    pub async fn run_turn(
        self: &Arc<Self>,
        turn_id: &str,
        setup: TurnSetup,
        control: Control,
    ) -> Option<TurnReport> {
        self.run_turn_with(&AgentLoop, turn_id, setup, control)
            .await
    }

    /// Runs a turn as [`run_turn`](Self::run_turn) does, with `driver` doing the work.
    pub async fn run_turn_with(
        self: &Arc<Self>,
        driver: &dyn TurnDriver,
        turn_id: &str,
        setup: TurnSetup,
        control: Control,
    ) -> Option<TurnReport> {
        Turn::new(self, turn_id, setup, control).run(driver).await
    }

    /// Runs one tool call outside the conversation, through the same pipeline as the model's.
    pub async fn call_tool(
        self: &Arc<Self>,
        call: ToolCall,
        author: Author,
        setup: CallSetup,
        control: Control,
    ) -> Result<ToolResult> {
        let runtime = Runtime::new(self, Purpose::Call(author), setup, control);
        runtime.basics.scope.redactor.refresh().await?;
        runtime.wake_plugins(Occasion::Turn).await?;
        let result = runtime.tools.call_alone(&call).await;
        self.recorder.commit().await?;
        Ok(result)
    }

    /// Has scripts and servers find out what they offer. What fails shows in their health.
    pub async fn wake_plugins(self: &Arc<Self>, occasion: Occasion<'_>, setup: CallSetup) {
        let runtime = Runtime::for_upkeep(self, setup);
        _ = runtime.wake_plugins(Occasion::Look).await;
        self.plugins
            .wake_together(occasion, &runtime.context())
            .await;
    }

    /// Returns each plugin's name, with what it says of the things that it needs.
    pub async fn check_up(
        self: &Arc<Self>,
        setup: CallSetup,
    ) -> Vec<(String, Vec<Result<String>>)> {
        let runtime = Runtime::for_upkeep(self, setup);
        let answers = runtime.basics.hooks.notify(&Checkup {}).await;
        answers
            .into_iter()
            .map(|answer| (answer.plugin, answer.value))
            .collect()
    }
}
