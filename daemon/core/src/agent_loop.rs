//! The agent loop: ask the model, run the calls in its reply, and repeat until it has answered.

use wstack_api::hooks::{AfterIteration, BeforeIteration, Checkpoint};
use wstack_api::{Block, BoxFuture, Error, Result, StopReason};

use crate::basics::Basics;
use crate::config::Config;
use crate::journal::Recorder;
use crate::notices::Notices;
use crate::turn::{Ending, Turn, TurnDriver};

const MAX_CUT_REPLIES: u32 = 3;

/// Drives a turn with the session's model and tools.
pub(crate) struct AgentLoop;

impl TurnDriver for AgentLoop {
    fn drive<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Ending>> {
        Box::pin(take_steps(turn))
    }
}

async fn take_steps(turn: &Turn) -> Result<Ending> {
    let runtime = &turn.runtime;
    let Basics {
        session,
        hooks,
        notices,
        ..
    } = &runtime.basics;
    let mut request = turn.prompts.prepare_request().await?;
    if let Some(ending) = finish_open_step(turn).await? {
        return Ok(ending);
    }
    let mut cut_replies = CutReplies::default();
    loop {
        if turn.is_suspending() {
            return Ok(Ending::Suspended);
        }
        let step = next_step(&session.recorder, &runtime.setup.limits)?;
        let passed = hooks.run_hooks(BeforeIteration { step }).await?;
        notices.add_notes(passed.notes).await;
        turn.deliver_input().await?;

        let Some(reply) = runtime
            .model
            .next_reply(&mut request, &turn.prompts)
            .await?
        else {
            return Ok(Ending::Suspended);
        };
        if cut_replies.was_last_cut() {
            turn.extend_answer(reply.text()).await;
        } else {
            turn.set_answer(reply.text()).await;
        }
        cut_replies.heed(reply.stop_reason, notices)?;

        let calls: Vec<_> = reply.content.iter().filter_map(Block::as_call).collect();
        runtime.tools.call_all(&calls).await?;

        let passed = hooks.run_hooks(AfterIteration { step }).await?;
        notices.add_notes(passed.notes).await;
        // The next request need not wait for the disk, unless a plugin wants to hear of it.
        if hooks.is_hooked::<Checkpoint>() {
            session.recorder.commit().await?;
            let seq = session.recorder.stored_seq();
            hooks.notify(&Checkpoint { seq }).await;
        }
        if calls.is_empty() && !cut_replies.was_last_cut() && turn.may_finish().await? {
            return Ok(Ending::Answered);
        }
    }
}

/// Finishes the step that an earlier process stopped in, where that needs no new reply: it asks
/// again about the calls that waited for an approval, or checks the answer that was given.
async fn finish_open_step(turn: &Turn) -> Result<Option<Ending>> {
    let recorder = &turn.runtime.basics.session.recorder;
    let calls = recorder.read(|state| state.conversation.calls_awaiting_approval());
    if !calls.is_empty() {
        let calls: Vec<_> = calls.iter().collect();
        turn.runtime.tools.call_all(&calls).await?;
    }
    let answer = recorder.read(|state| {
        let has_answered = state.turn.as_ref()?.has_answered && state.steering.is_empty();
        has_answered.then(|| state.conversation.last_reply())
    });
    let Some(answer) = answer else {
        return Ok(None);
    };
    turn.set_answer(answer).await;
    Ok(turn.may_finish().await?.then_some(Ending::Answered))
}

/// Returns the number of the next step, unless the turn has reached one of its limits.
fn next_step(recorder: &Recorder, limits: &Config) -> Result<u32> {
    let used = recorder
        .read(|state| state.turn.clone())
        .unwrap_or_default();
    let reached = |limit: u64, unit: &str, key: &str| {
        let error = Error::limit(format!("the turn reached its limit of {limit} {unit}"));
        Err(error.hint(format!("continue the session, or raise `{key}`")))
    };
    if used.steps >= limits.max_steps {
        return reached(limits.max_steps.into(), "steps", "tools.maxIterations");
    }
    if let Some(limit) = limits.max_tool_calls
        && used.tool_calls >= limit
    {
        return reached(limit.into(), "tool calls", "maxToolCalls");
    }
    if let Some(limit) = limits.max_tokens
        && used.spend.usage.context_tokens() + used.spend.usage.output_tokens >= limit
    {
        return reached(limit, "tokens", "maxTokens");
    }
    Ok(used.steps + 1)
}

/// Counts the replies in a row that were cut at the output limit.
#[derive(Default)]
struct CutReplies(u32);

impl CutReplies {
    fn was_last_cut(&self) -> bool {
        self.0 > 0
    }

    /// Has the model go on after a cut reply. Fails after too many of them, and after a refusal.
    fn heed(&mut self, stop_reason: StopReason, notices: &Notices) -> Result<()> {
        match stop_reason {
            StopReason::OutputLimit => {
                self.0 += 1;
                if self.0 == MAX_CUT_REPLIES {
                    let message =
                        format!("{MAX_CUT_REPLIES} replies in a row were cut at the output limit");
                    return Err(Error::limit(message)
                        .hint("ask for smaller steps, or raise `modelRuntime.maxOutputTokens`"));
                }
                notices.tell_model(
                    "[Your reply was cut at the output limit, and none of its tool calls ran. \
                     Go on from where it stopped, in smaller pieces.]",
                );
            }
            StopReason::Refused => {
                let error = Error::failed("the provider refused to go on");
                return Err(error.hint("reword the request in a new session"));
            }
            _ => self.0 = 0,
        }
        Ok(())
    }
}
