//! The trait through which undo and editors follow tool calls.

use std::future::ready;

use wstack_api::{BoxFuture, Context, Effects, Result};

/// A tool call, as an observer sees it.
#[derive(Clone, Copy)]
pub struct ObservedCall<'a> {
    /// The turn that the call belongs to. A direct call has none.
    pub turn_id: Option<&'a str>,
    /// The call's id, which is the same at each stage.
    pub id: &'a str,
    /// What the call's plan says it will do.
    pub effects: &'a Effects,
    /// The context that the call runs in, for warnings and scrubbing.
    pub cx: &'a Context,
}

/// Follows each tool call through its stages, in the order of these methods.
///
/// Unlike a hook, an observer sees a call after its approval, and hears of every end of a turn. A
/// call that is refused at one stage reaches no later one.
pub trait CallObserver: Send + Sync {
    /// The call has a plan, and the guards come next. A rewritten call is planned again.
    fn planned(&self, _call: ObservedCall<'_>) {}

    /// The call may run, and is not yet in the journal. An error stops it.
    fn approved<'a>(&'a self, _call: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    /// The call's start is on disk, and it runs next. An error stops it.
    fn starting<'a>(&'a self, _call: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    /// The call has run, well or not. Returns a note to add to its output.
    fn applied<'a>(&'a self, _call: ObservedCall<'a>) -> BoxFuture<'a, Option<String>> {
        Box::pin(ready(None))
    }

    /// The `AfterTool` hooks have run, and may have formatted what the call wrote.
    fn reviewed<'a>(&'a self, _call: ObservedCall<'a>) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    /// The turn has ended, for whatever reason, or is suspended.
    fn turn_ended<'a>(&'a self, _turn_id: &'a str, _cx: &'a Context) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }
}
