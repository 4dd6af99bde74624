//! Connects undo to the tool pipeline.

use std::sync::Arc;

use wstack_api::{BoxFuture, Context, ErrorKind, blocking};
use wstack_core::{CallObserver, ObservedCall};
use wstack_protocol::{Error, Result};

use super::tracker::Tracker;

/// Tells a [`Tracker`] of the calls that may change files.
///
/// A call is stopped only if it would destroy files that could not be saved. Any other failure is
/// a warning, so that trouble with undo does not hold up the work.
pub struct UndoObserver(Arc<Tracker>);

impl UndoObserver {
    /// Has `tracker` follow the calls of whatever this observer is attached to.
    pub fn new(tracker: Tracker) -> Self {
        Self(Arc::new(tracker))
    }

    /// Records what a call has changed. Returns a note for the model, which the person sees too.
    async fn record_changes(&self, call: ObservedCall<'_>) -> Option<String> {
        if !call.effects.may_change_files() {
            return None;
        }
        let tracker = self.0.clone();
        let call_id = call.id.to_owned();
        let was_cancelled = call.cx.cancellation().is_cancelled();
        match blocking(move || tracker.after(&call_id, was_cancelled)).await {
            Ok(note) => note.inspect(|note| call.cx.warn(note)),
            Err(error) => {
                warn_of_gap(call.cx, &error);
                None
            }
        }
    }
}

impl CallObserver for UndoObserver {
    fn starting<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if !call.effects.may_change_files() {
                return Ok(());
            }
            let tracker = self.0.clone();
            let turn_id = call.turn_id.map(String::from);
            let call_id = call.id.to_owned();
            let effects = call.effects.clone();
            match blocking(move || tracker.before(turn_id.as_deref(), &call_id, &effects)).await {
                Err(error) if error.kind == ErrorKind::Denied => return Err(error),
                Err(error) => warn_of_gap(call.cx, &error),
                Ok(()) => {}
            }
            Ok(())
        })
    }

    fn applied<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, Option<String>> {
        Box::pin(self.record_changes(call))
    }

    fn reviewed<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.record_changes(call).await;
        })
    }

    fn turn_ended<'a>(&'a self, turn_id: &'a str, cx: &'a Context) -> BoxFuture<'a, ()> {
        let tracker = self.0.clone();
        let turn_id = turn_id.to_owned();
        Box::pin(async move {
            if let Err(error) = blocking(move || tracker.close(&turn_id)).await {
                warn_of_gap(cx, &error);
            }
        })
    }
}

fn warn_of_gap(cx: &Context, error: &Error) {
    cx.warn(format!(
        "this turn cannot be fully undone: {}",
        error.message
    ));
}
