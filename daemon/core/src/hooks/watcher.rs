//! Feeds a turn's events to the plugins that watch them.

use std::sync::Arc;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use wstack_api::hooks::{OnEvent, StreamEvent};
use wstack_api::{Context, Event, EventKind, Instance};

use super::notify_plugin;
use crate::session::{Plugins, Session};

/// Starts a task for each plugin that watches events, so that a slow one holds up nobody. The tasks
/// end with the turn.
pub(crate) fn watch_events(session: &Session, turn_id: &str, cx: &Context) {
    for plugin in session.plugins.all().iter() {
        if plugin.handles::<OnEvent>() || plugin.handles::<StreamEvent>() {
            let watcher = Watcher {
                plugins: session.plugins.clone(),
                name: plugin.name().into(),
                turn_id: turn_id.into(),
                cx: cx.clone(),
            };
            tokio::spawn(watcher.run(session.feed().events));
        }
    }
}

struct Watcher {
    plugins: Arc<Plugins>,
    /// The plugin is looked up by name for each event, since a reload may have replaced it.
    name: String,
    turn_id: String,
    cx: Context,
}

impl Watcher {
    async fn run(self, mut events: Receiver<Arc<Event>>) {
        loop {
            let received = events.recv().await;
            let Some(plugin) = self.plugins.named(&self.name) else {
                return;
            };
            let event = match received {
                Ok(event) => event,
                Err(RecvError::Closed) => return,
                Err(RecvError::Lagged(count)) => {
                    let problem = format!("{count} events were missed because a hook was too slow");
                    plugin.health().failed("events", &problem);
                    continue;
                }
            };
            self.deliver(&plugin, &event).await;
            match &event.kind {
                EventKind::TurnCompleted(report) if report.turn_id == self.turn_id => return,
                EventKind::TurnSuspended { .. } => return,
                _ => {}
            }
        }
    }

    async fn deliver(&self, plugin: &Instance, event: &Arc<Event>) {
        match &event.kind {
            EventKind::TextDelta { text, .. } | EventKind::ThinkingDelta { text } => {
                let delta = StreamEvent {
                    text: text.clone(),
                    thinking: matches!(event.kind, EventKind::ThinkingDelta { .. }),
                };
                notify_plugin(plugin, &delta, &self.cx).await;
            }
            // These hold whole files, and a buffer has its secrets.
            EventKind::ToolPlanned { .. } | EventKind::BufferRequested(_) => {}
            _ => {
                notify_plugin(
                    plugin,
                    &OnEvent {
                        event: event.clone(),
                    },
                    &self.cx,
                )
                .await;
            }
        }
    }
}
