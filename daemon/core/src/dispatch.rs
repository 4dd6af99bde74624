//! The ways of asking a session's plugins about an event.

use std::sync::Arc;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use wstack_api::hooks::{Approval, OnEvent, Point, StreamEvent};
use wstack_api::protocol::Outcome;
use wstack_api::{Error, Event, EventKind, Instance, Occasion, Result, Verdict};

use crate::turn::Turn;

/// Something that a plugin tells the model.
pub(crate) struct Note {
    pub plugin: String,
    pub text: String,
}

impl Note {
    pub fn labelled(&self) -> String {
        format!("[{}] {}", self.plugin, self.text)
    }
}

impl Turn {
    pub fn is_hooked<E: Point>(&self) -> bool {
        self.session
            .plugins
            .all()
            .iter()
            .any(|plugin| plugin.handles::<E>())
    }

    pub fn hooked<E: Point>(&self) -> Vec<Arc<Instance>> {
        let is_heard =
            |plugin: &Instance| !(self.is_for_a_plugin && plugin.definition().is_third_party());
        self.session
            .plugins
            .all()
            .iter()
            .filter(|it| it.handles::<E>() && is_heard(it))
            .cloned()
            .collect()
    }

    /// One after another, so that of two plugins that want a name, the earlier one has it.
    pub async fn wake(self: &Arc<Self>, occasion: Occasion<'_>) -> Result<()> {
        for plugin in self
            .session
            .plugins
            .all()
            .iter()
            .filter(|it| it.is_dynamic())
        {
            self.control
                .unless_stopped(plugin.wake(occasion, &self.context()))
                .await??;
        }
        Ok(())
    }

    /// Returns the failures.
    pub async fn wake_together(self: &Arc<Self>, occasion: Occasion<'_>) -> Vec<Error> {
        let (plugins, cx) = (self.session.plugins.all(), self.context());
        let waking: Vec<_> = plugins
            .iter()
            .map(|plugin| plugin.wake(occasion, &cx))
            .collect();
        futures_util::future::join_all(waking)
            .await
            .into_iter()
            .filter_map(Result::err)
            .collect()
    }

    /// Every plugin's answer. One that fails is left out, and has turned unhealthy.
    pub async fn poll<E: Point>(self: &Arc<Self>, event: &E) -> Vec<(String, E::Verdict)> {
        let mut verdicts = Vec::new();
        for plugin in self.hooked::<E>() {
            verdicts.extend(
                self.ask_one(&plugin, event)
                    .await
                    .map(|it| (plugin.name().to_owned(), it)),
            );
        }
        verdicts
    }

    pub async fn tell<E: Point<Verdict = ()>>(self: &Arc<Self>, event: &E) {
        self.poll(event).await;
    }

    /// One plugin's verdict, as the change that it wants if any. A block is an error.
    pub async fn consult<C: Send, E: Point<Verdict = Verdict<C>>>(
        self: &Arc<Self>,
        plugin: &Instance,
        event: &E,
        notes: &mut Vec<Note>,
    ) -> Result<Option<C>> {
        Ok(self.consult_fully(plugin, event, notes).await?.0)
    }

    /// Also returns the plugin's word on approval, unless it is a third party's.
    pub async fn consult_fully<C: Send, E: Point<Verdict = Verdict<C>>>(
        self: &Arc<Self>,
        plugin: &Instance,
        event: &E,
        notes: &mut Vec<Note>,
    ) -> Result<(Option<C>, Option<Approval>)> {
        let name = plugin.name();
        let (verdict, approval) = match self
            .control
            .unless_stopped(plugin.fire(event, &self.context()))
            .await?
        {
            Ok(Verdict::WithApproval(approval, verdict)) => (Ok(*verdict), Some(approval)),
            verdict => (verdict, None),
        };
        let (change, note) = match verdict {
            Ok(Verdict::Note(text)) => (None, Some(text)),
            Ok(Verdict::Change(change, text)) => (Some(change), text),
            Ok(Verdict::Block(reason)) => {
                return Err(Error::denied(format!("blocked by {name}: {reason}")));
            }
            Ok(Verdict::EndTurn(reason)) => {
                let error = Error::limit(format!("{name} ended the turn: {reason}"));
                self.control.stop(Outcome::Stopped, error.clone());
                return Err(error);
            }
            Ok(_) => (None, None),
            Err(error) => {
                log_failure::<E>(plugin, &error);
                if E::GUARDS {
                    return Err(Error::denied(format!(
                        "blocked because the guard {name} failed: {}",
                        error.message
                    ))
                    .hint("the user can look at `wstack plugins health`"));
                }
                (None, None)
            }
        };
        notes.extend(note.map(|text| Note {
            plugin: name.into(),
            text,
        }));
        Ok((
            change,
            approval.filter(|_| !plugin.definition().is_third_party()),
        ))
    }

    /// Takes an event through every plugin, each seeing the changes of those before it.
    pub async fn gate<C: Send, E: Point<Verdict = Verdict<C>>>(
        self: &Arc<Self>,
        mut event: E,
        apply: fn(&mut E, C),
    ) -> Result<(E, Vec<Note>)> {
        self.control.check()?;
        let mut notes = Vec::new();
        for plugin in self.hooked::<E>() {
            if let Some(change) = self.consult(&plugin, &event, &mut notes).await? {
                apply(&mut event, change);
            }
        }
        Ok((event, notes))
    }

    /// Like [`gate`](Self::gate), with the notes joining the conversation.
    pub async fn pass<C: Send, E: Point<Verdict = Verdict<C>>>(
        self: &Arc<Self>,
        event: E,
        apply: fn(&mut E, C),
    ) -> Result<E> {
        let (event, notes) = self.gate(event, apply).await?;
        self.add_notes(notes).await;
        Ok(event)
    }

    pub async fn add_notes(self: &Arc<Self>, notes: Vec<Note>) {
        for note in notes {
            let text = self.scrub(note.labelled()).await;
            self.record(EventKind::ContextAdded {
                source: note.plugin,
                text,
            });
        }
    }

    /// Feeds this turn's events to the plugins that watch them. Each has a task, so a slow one
    /// holds up no other.
    pub fn start_observers(self: &Arc<Self>) {
        for plugin in self.session.plugins.all().iter() {
            if plugin.handles::<OnEvent>() || plugin.handles::<StreamEvent>() {
                tokio::spawn(
                    self.clone()
                        .observe(plugin.name().into(), self.session.feed().events),
                );
            }
        }
    }

    async fn observe(self: Arc<Self>, name: String, mut events: Receiver<Arc<Event>>) {
        loop {
            let received = events.recv().await;
            // Looked up each time, since a reload may have replaced it.
            let Some(plugin) = self
                .session
                .plugins
                .all()
                .iter()
                .find(|it| it.name() == name)
                .cloned()
            else {
                return;
            };
            let event = match received {
                Ok(event) => event,
                Err(RecvError::Closed) => return,
                Err(RecvError::Lagged(count)) => {
                    plugin.health().failed(
                        "events",
                        &format!("{count} events were missed because a hook was too slow"),
                    );
                    continue;
                }
            };
            match &event.kind {
                EventKind::TextDelta { text, .. } | EventKind::ThinkingDelta { text } => {
                    let is_thinking = matches!(event.kind, EventKind::ThinkingDelta { .. });
                    self.ask_one(
                        &plugin,
                        &StreamEvent {
                            text: text.clone(),
                            thinking: is_thinking,
                        },
                    )
                    .await
                }
                // These hold whole files, and a buffer has its secrets.
                EventKind::ToolPlanned { .. } | EventKind::BufferRequested(_) => None,
                _ => {
                    self.ask_one(
                        &plugin,
                        &OnEvent {
                            event: event.clone(),
                        },
                    )
                    .await
                }
            };
            match &event.kind {
                EventKind::TurnCompleted(report) if report.turn_id == self.id => return,
                EventKind::TurnSuspended { .. } => return,
                _ => {}
            }
        }
    }

    async fn ask_one<E: Point>(
        self: &Arc<Self>,
        plugin: &Instance,
        event: &E,
    ) -> Option<E::Verdict> {
        plugin
            .fire(event, &self.context())
            .await
            .inspect_err(|error| log_failure::<E>(plugin, error))
            .ok()
    }
}

fn log_failure<E: Point>(plugin: &Instance, error: &Error) {
    tracing::warn!(
        plugin = plugin.name(),
        hook = E::NAME,
        "hook failed: {}",
        error.message
    );
}
