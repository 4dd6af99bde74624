//! Plugins that keep other agents and people informed.

mod agent_handoff;
mod letter;
mod notify_hub;
mod session_recap;
mod todo_listener;
mod todo_tracker;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wstack_api::{Context, Plugin, PluginDefinition};

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<todo_tracker::TodoTracker>(),
        PluginDefinition::of::<todo_listener::TodoListener>(),
        PluginDefinition::of::<session_recap::SessionRecap>(),
        PluginDefinition::of::<notify_hub::NotifyHub>(),
        PluginDefinition::of::<agent_handoff::AgentHandoff>(),
    ]
}

/// A service that only the daemon lends. Without it a hook says so once, and does nothing.
struct FromDaemon<T: ?Sized> {
    plugin: &'static str,
    has_warned: AtomicBool,
    service: PhantomData<Arc<T>>,
}

impl<T: ?Sized + 'static> FromDaemon<T> {
    fn new<P: Plugin>() -> Self {
        Self {
            plugin: P::NAME,
            has_warned: AtomicBool::default(),
            service: PhantomData,
        }
    }

    fn get(&self, cx: &Context) -> Option<Arc<T>> {
        let service = cx.service().ok();
        if service.is_none() && !self.has_warned.swap(true, Ordering::Relaxed) {
            cx.warn(format!(
                "{} does nothing, because the agent runs without the wstack daemon",
                self.plugin
            ));
        }
        service
    }
}
