//! Plugins that keep other agents and people informed.

mod letter;

// The plugins, in the order in which their hooks run.
pub mod todo_tracker;
pub mod todo_listener;
pub mod session_recap;
pub mod notify_hub;
pub mod agent_handoff;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wstack_api::{Context, Plugin};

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
