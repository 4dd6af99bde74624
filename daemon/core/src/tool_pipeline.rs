//! The one way of every tool call, whoever makes it.
//!
//! | Stage | What happens | Journal |
//! |---|---|---|
//! | `prepare` | The tool validates the input and states its effects | |
//! | `judge` | The guards, then the policy, a hook or a person | `PermissionRequested` |
//! | `start` | The call waits for its turn, and the observers prepare | `ToolStarted`, synced |
//! | `apply` | The files are written and the action runs | |
//! | `review` | The observers and the `AfterTool` hooks see what it did | |
//! | `record_result` | The output is scrubbed and capped | `ToolResult` |
//!
//! [`ToolPipeline::attempt`] is the sequence. Only `prepare` and `apply` touch the tool itself; the
//! other stages need no more than the call's effects.

mod authorizer;
mod buffers;
mod call;
mod confinement;
mod connections;
mod guards;
mod observers;
mod order;
mod prompter;
mod rehearing;
mod sightings;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;
use wstack_api::hooks::{AfterTool, TextSource};
use wstack_api::protocol::text::keep_ends;
use wstack_api::protocol::{Counters, Outcome, ToolResult};
use wstack_api::{
    Action, Error, ErrorKind, EventKind, Occasion, Output, Plan, Result, Snapshot, ToolCall,
    blocking, contain, lock,
};

use self::authorizer::Authorizer;
use self::buffers::Buffers;
use self::call::{Call, Detour, Guarded, Proposal};
pub(crate) use self::connections::Connections;
pub use self::connections::{HostAnswer, HostQuestion};
use self::guards::Guards;
use self::observers::Observers;
use self::order::{Group, Place, Running};
use self::prompter::Prompter;
use crate::basics::Basics;
use crate::control::Control;
use crate::hooks::Hooks;
use crate::journal::Recorder;
use crate::new_id;
use crate::permission::Judgement;
use crate::scope::Scope;
use crate::session::{FoundTool, Plugins, Refusals};
use crate::setup::{Author, CallSetup};
use crate::writes::PathLocks;

const MAX_OUTPUT_BYTES: usize = 100_000;
const MAX_PARALLEL_CALLS: usize = 8;

/// Judges, applies and journals tool calls.
pub(crate) struct ToolPipeline {
    guards: Guards,
    authorizer: Authorizer,
    pub observers: Arc<Observers>,
    pub buffers: Arc<Buffers>,
    pub connections: Connections,
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    plugins: Arc<Plugins>,
    recorder: Arc<Recorder>,
    locks: Arc<PathLocks>,
    counters: Arc<Mutex<Counters>>,
    refusals: Arc<Refusals>,
    control: Control,
    caller: Caller,
}

/// Whose calls a pipeline carries.
#[derive(PartialEq)]
pub(crate) enum Caller {
    /// The model and the plugins of the turn with this id.
    Turn(String),
    /// Someone outside the conversation.
    Direct(Author),
}

/// What becomes of a call that is not refused.
enum Ruling {
    Run,
    /// The call goes through the pipeline again, with another tool or input.
    Detour(Detour),
}

/// How one pass through the stages ended, if the call was not refused.
enum Attempt {
    Ran(Output),
    /// The call has been rewritten or forwarded, or a file has been opened for it. It must go
    /// through all the stages again.
    Redirected,
}

impl ToolPipeline {
    pub fn new(basics: &Basics, setup: &CallSetup, caller: Caller) -> Self {
        let turn_id = match &caller {
            Caller::Turn(id) => Some(id.clone()),
            Caller::Direct(_) => None,
        };
        let buffers = Arc::new(Buffers::new(basics));
        let mut observers = setup.attachments.observers.clone();
        // Buffers come last, so that undo is the first to see what a call has changed.
        observers.push(buffers.clone());
        let observers = Arc::new(Observers::new(observers, turn_id));
        let is_typed = caller == Caller::Direct(Author::Person) && setup.audience.is_typing;
        let prompter = Arc::new(Prompter::new(basics, setup));
        Self {
            guards: Guards::new(basics, prompter.clone(), observers.clone()),
            connections: Connections::new(basics, prompter.clone()),
            authorizer: Authorizer::new(basics, prompter, is_typed),
            observers,
            buffers,
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            plugins: basics.session.plugins.clone(),
            recorder: basics.session.recorder.clone(),
            locks: basics.session.locks.clone(),
            counters: basics.session.counters.clone(),
            refusals: basics.refusals.clone(),
            control: basics.control.clone(),
            caller,
        }
    }

    /// Takes one call from its input to its result in the journal. A failure is a result too.
    async fn call(&self, asked: &ToolCall, place: Place<'_>) -> ToolResult {
        let began = Instant::now();
        let mut call = Call::new(asked, place, self.hooks.context());
        let output = loop {
            // The box keeps this large future off the stacks of its callers.
            match Box::pin(self.attempt(&mut call)).await {
                Ok(Attempt::Ran(output)) => break output,
                Ok(Attempt::Redirected) => {}
                Err(error) => break failure(error),
            }
        };
        place.mark_decided();
        // The turn's suspension closes a call that it has cut short, as a recovery would.
        if output.is_error && self.control.is_set_aside() {
            return ToolResult::new(call.id, &call.tool, "interrupted", true);
        }
        self.record_result(call, output, began).await
    }

    /// Takes a call through the stages.
    async fn attempt(&self, call: &mut Call<'_>) -> Result<Attempt> {
        self.refusals.check_reply()?;
        let FoundTool { plugin, spec } = self.find_tool(call).await?;
        let input = call.input.clone();
        let cx = call.cx.clone();
        let planning = plugin.prepare(&spec.name, &input, &cx);
        let planned = self.control.unless_stopped(planning).await?;
        let plan = match (planned, cx.reach().take_wanted()) {
            (Err(refusal), Some(path)) if refusal.kind == ErrorKind::Denied => {
                self.authorizer
                    .open_for_planning(call, &spec, path, refusal)
                    .await?;
                return Ok(Attempt::Redirected);
            }
            (planned, _) => planned?,
        };
        let (proposal, action) = call.adopt(&spec, plan);

        if let Ruling::Detour(detour) = self.judge(call, &proposal).await? {
            call.take_detour(detour)?;
            return Ok(Attempt::Redirected);
        }

        let _running = self.start(call).await?;
        let began = Instant::now();
        let output = self.apply(call, action).await.unwrap_or_else(failure);
        // After a reload, the plugin's successor waits for it to be gone.
        drop(plugin);
        let output = self.review(call, &proposal, output, began).await;
        Ok(Attempt::Ran(output))
    }

    /// Finds the call's tool. A script or a server may have to be woken before it offers it.
    async fn find_tool(&self, call: &mut Call<'_>) -> Result<FoundTool> {
        let found = match self.plugins.tool(&call.tool) {
            Ok(found) => found,
            Err(_) => {
                let occasion = Occasion::Call(&call.tool);
                self.plugins.wake(occasion, &call.cx, &self.control).await?;
                self.plugins.tool(&call.tool)?
            }
        };
        call.presentation = Some(found.spec.presentation);
        Ok(found)
    }

    /// Decides whether a planned call may run. A refusal is an error.
    async fn judge(&self, call: &mut Call<'_>, proposal: &Proposal) -> Result<Ruling> {
        if let Some(input) = self.guards.check(call, proposal, Guarded::ToolCall).await? {
            return Ok(Ruling::Detour(Detour::Rewrite(input)));
        }
        if let Some(forward) = &proposal.forward {
            // The inner call is the one that may need approval.
            return match self.scope.settings.judge(&proposal.tool, &call.effects) {
                Judgement::Deny(error) => Err(error),
                _ => Ok(Ruling::Detour(forward.clone())),
            };
        }
        // A person may replace a file without having read it.
        if self.caller != Caller::Direct(Author::Person) {
            sightings::refuse_unseen(&call.effects, &proposal.replaced, &self.recorder)?;
        }
        self.authorizer.authorize(call, proposal).await?;
        Ok(Ruling::Run)
    }

    /// Waits until an approved call may run, and until the journal has its start. After a crash,
    /// that event tells a call that may have had effects from one that had none.
    async fn start<'a>(&self, call: &Call<'a>) -> Result<Running<'a>> {
        let running = call.place.wait_to_run(&call.effects).await;
        self.observers.approved(call).await?;
        self.control.check()?;
        let input = self.scope.redactor.scrub_value(call.input.clone()).await;
        self.recorder.record(EventKind::ToolStarted {
            call_id: call.id.into(),
            name: call.tool.clone(),
            subject: call.subject.clone(),
            input,
            presentation: call.presentation,
        });
        if let Err(error) = self.recorder.commit().await {
            // No later call could be stored either, and the model would be paid to keep trying.
            self.control.stop(Outcome::Failed, error.clone());
            return Err(error);
        }
        self.observers.starting(call).await?;
        Ok(running)
    }

    /// Writes the plan's files, and then runs its action.
    async fn apply(&self, call: &Call<'_>, action: Action<'_>) -> Result<Output> {
        confinement::announce(&call.effects, &self.scope.settings);
        if call.effects.scripts().next().is_some() {
            self.connections.take_over().await?;
        }
        if call.effects.writes().next().is_some() {
            // A write must not bring back an empty shell of a project that has been deleted.
            let root = &self.scope.settings.workspace.root;
            if !root.is_dir() {
                let message = format!("the project `{}` no longer exists", root.display());
                return Err(Error::failed(message));
            }
            let locks = self.locks.clone();
            let effects = call.effects.clone();
            let umask = self.scope.settings.umask;
            blocking(move || locks.write(&effects, umask)).await?;
        }
        match action {
            Action::Run(run) => contain(async { run(call.cx.clone()).await }).await,
            Action::Say(output) => Ok(output),
            _ => Err(Error::failed("this agent cannot carry out the tool's plan")),
        }
    }

    /// Shows a call that has run to the observers and the hooks, which may add to its output.
    async fn review(
        &self,
        call: &mut Call<'_>,
        proposal: &Proposal,
        mut output: Output,
        began: Instant,
    ) -> Output {
        let refusals = confinement::refusals(&call.effects, &output.text, &self.scope.settings);
        let refusals = refusals.await;
        output = self.connections.review(call, output, began).await;
        for refusal in refusals {
            call.cx.warn(refusal.clone());
            output = output.with_note(refusal);
        }
        let output = self.observers.applied(call, output).await;
        let succeeded = !output.is_error;
        let mut output = self.run_after_hooks(call, output, began.elapsed()).await;
        if succeeded {
            // The files are read back after the hooks, so that a formatter's rewrite does not count
            // as someone else's change.
            for write in call.effects.writes() {
                if let Ok(file) = call.cx.load(write.path.absolute()).await {
                    output = output.having_seen(&file);
                }
            }
        }
        let output = sightings::note_writes(output, &call.effects, &proposal.replaced);
        self.observers.reviewed(call).await;
        output
    }

    /// Lets each `AfterTool` hook change the output, or withhold it.
    async fn run_after_hooks(
        &self,
        call: &mut Call<'_>,
        mut output: Output,
        duration: Duration,
    ) -> Output {
        let mut event = AfterTool {
            call_id: call.id.into(),
            tool: call.tool.clone(),
            input: call.input.take(),
            effects: call.effects.clone(),
            output: std::mem::take(&mut output.text),
            is_error: output.is_error,
            duration,
        };
        for plugin in self.hooks.plugins_at::<AfterTool>() {
            match self.hooks.run_hook(&plugin, &event).await {
                Ok(consent) => {
                    call.notes.extend(consent.note);
                    event.output = consent.change.unwrap_or(event.output);
                }
                Err(block) if block.kind == ErrorKind::Denied => {
                    event.output = format!("{block}\n[the call did run]");
                    output.is_error = true;
                    output.images.clear();
                    break;
                }
                Err(_stopped) => break,
            }
        }
        output.text = event.output;
        output
    }

    /// Scrubs and caps the output, and records it as the call's result.
    async fn record_result(&self, call: Call<'_>, output: Output, began: Instant) -> ToolResult {
        if !output.links.is_empty() {
            self.scope
                .addresses
                .note_answer(&output.links, &call.effects);
        }
        let redactor = &self.scope.redactor;
        let source = TextSource::ToolOutput {
            tool: call.tool.clone(),
            effects: call.effects,
        };
        let text = redactor.scrub_from(output.text, source).await;
        let mut content = keep_ends(text, MAX_OUTPUT_BYTES);
        for note in &call.notes {
            let note = redactor.scrub(note.labelled()).await;
            content = format!("{}\n\n{note}", content.trim_end());
        }

        let mut result = ToolResult::new(call.id, &call.tool, content, output.is_error);
        result.duration_ms = began.elapsed().as_millis() as u64;
        result.files = output.seen;
        result.images = output.images;
        result.presentation = call.presentation;
        result.sightings = sightings::surviving(output.sightings, &result.content);
        {
            let mut counters = lock(&self.counters);
            counters.tool_calls += 1;
            counters.tool_errors += u64::from(result.is_error);
        }
        self.recorder.record(EventKind::ToolResult(result.clone()));
        result
    }

    /// Runs a reply's calls in order. Neighbours that change nothing run together. Once a person
    /// has refused one, the rest only get a result that says so.
    pub async fn call_all(&self, calls: &[&ToolCall]) -> Result<()> {
        let only_reads = |call: &ToolCall| {
            let found = self.plugins.tool(&call.name);
            found.is_ok_and(|tool| !tool.spec.access.mutating)
        };
        let groups: Vec<_> = calls
            .chunk_by(|earlier, later| only_reads(earlier) && only_reads(later))
            .collect();
        self.refusals.forget_reply();
        for group in groups {
            self.control.check()?;
            self.call_together(group).await;
            // Later calls may count on the one that was never approved.
            if self.refusals.was_withdrawn() {
                self.recorder
                    .record_with(|state, batch| batch.extend(state.loose_ends()));
                break;
            }
        }
        self.refusals.forget_reply();
        self.control.check()
    }

    /// Runs calls side by side, and returns their results in the order of the calls.
    pub async fn call_together(&self, calls: &[&ToolCall]) -> Vec<ToolResult> {
        let group = Group::of(calls.len());
        let mut running = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let result = self.call(call, group.place(index));
            running.push(result.map(move |result| (index, result)));
        }
        let results: BTreeMap<_, _> = stream::iter(running)
            .buffer_unordered(MAX_PARALLEL_CALLS)
            .collect()
            .await;
        results.into_values().collect()
    }

    /// Runs one call by itself.
    pub async fn call_alone(&self, call: &ToolCall) -> ToolResult {
        self.call(call, Group::of(1).place(0)).await
    }

    /// Writes a plugin's own file. It is guarded as a call of `write` is, but nobody is asked, and
    /// it does not join the conversation.
    pub async fn write_private(&self, file: Snapshot, text: String) -> Result<()> {
        let spec = self.plugins.tool("write")?.spec;
        let input = json!({ "path": file.path.absolute(), "content": text });
        let asked = ToolCall::new(new_id(), "write", input);
        let group = Group::of(1);
        let mut call = Call::new(&asked, group.place(0), self.hooks.context());
        let (proposal, _) = call.adopt(&spec, Plan::write(file, text));
        if let Some(reason) = confinement::reach_beyond(&call.effects, &self.scope.settings) {
            return Err(Error::denied(reason.message));
        }
        self.guards
            .check(&mut call, &proposal, Guarded::PrivateWrite)
            .await?;
        let locks = self.locks.clone();
        let effects = call.effects;
        blocking(move || locks.write_privately(&effects)).await
    }
}

fn failure(error: Error) -> Output {
    Output::from(error.to_string()).failed_if(true)
}
