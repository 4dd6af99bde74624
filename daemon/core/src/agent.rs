//! One agent inside another program.

mod builder;
mod events;
mod middleware;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};
use wstack_api::protocol::{Decision, PermissionRequest, TurnReport};
use wstack_api::{BoxFuture, Error, Event, EventKind, Result, blocking, contain, lock};

pub use self::builder::AgentBuilder;
pub use self::events::{EventBus, Listening};
pub use self::middleware::{Boundary, Middleware, Next, Pipeline};
use crate::{ConfigStore, Control, Session, TurnSetup};

type Approver = dyn Fn(PermissionRequest) -> BoxFuture<'static, Decision> + Send + Sync;

/// A conversation that runs in this process, on its tokio runtime. Its turns run one after another.
pub struct Agent {
    session: Arc<Session>,
    setup: std::sync::Mutex<TurnSetup>,
    config: Arc<dyn ConfigStore>,
    approver: Option<Box<Approver>>,
    events: EventBus<Event>,
    /// Receives the session's events. Whoever holds it runs the turn.
    tap: Mutex<mpsc::UnboundedReceiver<Arc<Event>>>,
}

impl Agent {
    /// Starts to build an agent. `project` is the directory to work in, and the only one that file
    /// tools can reach.
    pub fn builder(project: impl AsRef<std::path::Path>) -> AgentBuilder {
        AgentBuilder::new(project.as_ref())
    }

    /// Returns the bus for the agent's events. All of a turn's events have been emitted when
    /// [`run`](Self::run) returns.
    pub fn events(&self) -> &EventBus<Event> {
        &self.events
    }

    /// Returns the session, for steering and for its summary.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// Puts the following turns in a mode, such as `plan`.
    pub fn set_mode(&self, id: &str) -> Result<()> {
        let mut setup = lock(&self.setup);
        let mode = setup.call.parts.modes.find(id)?;
        setup.call.scope.change_rights(|rights| rights.mode = mode);
        Ok(())
    }

    /// Names the `provider/model` that the following turns ask their provider for.
    pub fn set_model(&self, name: &str) {
        if let Some(model) = &mut lock(&self.setup).call.model {
            model.name = name.into();
        }
    }

    /// Runs a prompt or a slash command. An error means that no turn started; the report says how
    /// one ended.
    pub async fn run(&self, prompt: &str) -> Result<TurnReport> {
        self.run_with(prompt, Control::default()).await
    }

    /// Runs a prompt with a way to cancel and to clean up. Dropping the future leaves the turn
    /// interrupted.
    pub async fn run_with(&self, prompt: &str, control: Control) -> Result<TurnReport> {
        let _if_dropped = crate::control::CleanUpOnDrop(&control);
        let mut tap = self.tap.lock().await;
        let report = self.take_turn(prompt, &control, &mut tap).await;
        control.clean_up().await;
        while let Ok(event) = tap.try_recv() {
            self.events.emit(&event);
        }
        report
    }

    async fn take_turn(
        &self,
        prompt: &str,
        control: &Control,
        tap: &mut mpsc::UnboundedReceiver<Arc<Event>>,
    ) -> Result<TurnReport> {
        if prompt.trim().is_empty() {
            return Err(Error::invalid("the prompt is empty"));
        }
        self.session.close_interrupted().await?;
        let overrides = crate::commands::overrides(prompt);
        if let Some(id) = overrides.mode {
            self.set_mode(id)?;
        }
        if let Some(name) = overrides.model {
            self.set_model(name);
        }
        let mut setup = lock(&self.setup).clone();
        let config = self.config.clone();
        setup.call.limits = blocking(move || config.current()).await?;
        let accepted = self.session.accept(prompt, None, setup.clone()).await?;
        let report = tokio::select! {
            report = self.session.run_turn(&accepted.turn_id, setup, control.clone()) => report,
            () = self.relay(tap) => None,
        };
        report.ok_or_else(|| Error::cancelled("the turn was suspended"))
    }

    /// Emits a running turn's events, and has the approver answer its requests.
    async fn relay(&self, tap: &mut mpsc::UnboundedReceiver<Arc<Event>>) {
        while let Some(event) = tap.recv().await {
            self.events.emit(&event);
            if let EventKind::PermissionRequested(request) = &event.kind
                && let Some(approver) = &self.approver
            {
                let answer = contain(async { Ok(approver(request.clone()).await) }).await;
                let decision = answer.unwrap_or(Decision::Deny);
                let id = Some(request.request_id.as_str());
                _ = self.session.respond(id, decision, None).await;
            }
        }
    }
}
