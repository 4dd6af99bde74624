//! The way of every tool call: plan, guards, permission, apply, after-hooks, scrub, cap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt, stream};
use serde_json::Value;
use wstack_api::hooks::{AfterTool, Approval, BeforeTool, TextSource};
use wstack_api::protocol::text::keep_ends;
use wstack_api::protocol::{Outcome, Presentation, ToolResult};
use wstack_api::{
    Access, Action, BoxFuture, Effect, Effects, Error, ErrorKind, EventKind, Occasion, Output,
    Plan, Result, ToolCall, ToolSpec, blocking, contain,
};

use crate::approval::{ApprovedBy, Request};
use crate::call_order::{Group, Place};
use crate::dispatch::Note;
use crate::known_addresses::needing_approval;
use crate::permission::Judgement;
use crate::turn::Turn;
use crate::{ObservedCall, sightings, writes};

const MAX_OUTPUT_BYTES: usize = 100_000;
const MAX_PARALLEL_CALLS: usize = 8;
/// Rewrites and forwards of one call.
const MAX_DETOURS: u32 = 8;

/// One call on its way. The tool and input change when it is forwarded or rewritten.
struct Call<'a> {
    id: &'a str,
    tool: String,
    input: Value,
    effects: Effects,
    /// Known once the tool has been found.
    presentation: Option<Presentation>,
    notes: Vec<Note>,
    detours: u32,
    rewritten: bool,

    /// A hook's word on approval, and the input that it is about.
    approval: Option<(Approval, Value)>,
    place: Place<'a>,
}

impl Call<'_> {
    fn request<'a>(&'a self, subject: &'a str) -> Request<'a> {
        Request {
            call_id: self.id,
            tool: &self.tool,
            input: &self.input,
            effects: &self.effects,
            presentation: self.presentation,
            subject,
        }
    }
}

impl Turn {
    /// Runs a reply's calls in order; neighbours that change nothing run together. Once a person
    /// has refused one, the rest only get a result that says so.
    pub async fn call_all(self: &Arc<Self>, calls: &[&ToolCall]) -> Result<()> {
        let only_reads = |call: &ToolCall| {
            self.session
                .plugins
                .tool(&call.name)
                .is_ok_and(|(_, it)| !it.access.mutating)
        };
        let groups: Vec<_> = calls
            .chunk_by(|a, b| only_reads(a) && only_reads(b))
            .collect();
        self.reply_refused.store(false, Ordering::Relaxed);
        for group in groups {
            self.control.check()?;
            self.call_together(group).await;
            // Later calls may count on the one that was never approved.
            if self.request_withdrawn.load(Ordering::Relaxed) {
                self.session
                    .recorder
                    .record_with(|state| (state.loose_ends(), ()));
                break;
            }
        }
        self.reply_refused.store(false, Ordering::Relaxed);
        self.control.check()
    }

    pub async fn call_together(self: &Arc<Self>, calls: &[&ToolCall]) -> Vec<ToolResult> {
        let group = Group::of(calls.len());
        let numbered = |(at, call)| {
            self.call(call, group.place(at))
                .map(move |result| (at, result))
        };
        let running: Vec<_> = calls.iter().copied().enumerate().map(numbered).collect();
        let results: BTreeMap<_, _> = stream::iter(running)
            .buffer_unordered(MAX_PARALLEL_CALLS)
            .collect()
            .await;
        results.into_values().collect()
    }

    pub async fn call_alone(self: &Arc<Self>, call: &ToolCall) -> ToolResult {
        self.call(call, Group::of(1).place(0)).await
    }

    async fn call(self: &Arc<Self>, asked: &ToolCall, place: Place<'_>) -> ToolResult {
        let began = Instant::now();
        let (tool, input) = (asked.name.clone(), asked.input.clone());
        let mut call = Call {
            id: &asked.id,
            tool,
            input,
            effects: Effects::default(),
            presentation: None,
            notes: Vec::new(),
            detours: 0,
            rewritten: false,

            approval: None,
            place,
        };
        let output = self.attempt(&mut call).await.unwrap_or_else(failure);
        place.mark_decided();
        if !output.links.is_empty() {
            self.note_addresses_in_answer(&output.links, &call.effects);
        }

        let source = TextSource::ToolOutput {
            tool: call.tool.clone(),
            effects: call.effects,
        };
        let mut content = keep_ends(self.scrub_from(output.text, source).await, MAX_OUTPUT_BYTES);
        for note in &call.notes {
            content = format!(
                "{}\n\n{}",
                content.trim_end(),
                self.scrub(note.labelled()).await
            );
        }
        let mut result = ToolResult::new(call.id, &call.tool, content, output.is_error);
        (result.duration_ms, result.files) = (began.elapsed().as_millis() as u64, output.seen);
        result.images = output.images;
        result.presentation = call.presentation;
        result.sightings = sightings::surviving(output.sightings, &result.content);
        self.count(|counters| {
            counters.tool_calls += 1;
            counters.tool_errors += u64::from(result.is_error);
        });
        self.record(EventKind::ToolResult(result.clone()));
        result
    }

    fn attempt<'a>(self: &'a Arc<Self>, call: &'a mut Call<'_>) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            self.check_not_refused()?;
            let (cx, input) = (self.context(), call.input.clone());
            let (plugin, spec) = match self.session.plugins.tool(&call.tool) {
                Ok(found) => found,
                Err(_) => self
                    .wake(Occasion::Call(&call.tool))
                    .await
                    .and_then(|()| self.session.plugins.tool(&call.tool))?,
            };
            call.presentation = Some(spec.presentation);
            let Plan {
                effects,
                subject,
                action,
                access,
                is_host_configured,
                replaced,
                ..
            } = self
                .control
                .unless_stopped(plugin.prepare(&spec.name, &input, &cx))
                .await??;
            call.effects = effects.into();
            let spec = access.map_or(spec.clone(), |access| {
                let mut for_this_call = ToolSpec::clone(&spec);
                for_this_call.access = access;
                Arc::new(for_this_call)
            });
            let is_forwarded = matches!(action, Action::Forward { .. });
            if !is_forwarded {
                self.check_mode(&spec, &call.effects)?;
            }
            if !call.rewritten {
                self.refuse_markers(&call.effects, &input)?;
            }
            let subject = self
                .scrub(subject.unwrap_or_else(|| subject_of(&call.effects)))
                .await;
            self.show_plan(call.id, &call.effects);
            if let Some(rewritten) = self.guard(call, &subject, is_forwarded).await? {
                call.rewritten = true;
                return self.detour(call, spec.name.clone(), rewritten).await;
            }
            if let Action::Forward { tool, input } = action {
                // The inner call is the one that may need approval.
                if let Judgement::Deny(error) =
                    self.setup
                        .policy
                        .judge(&spec, &call.effects, &self.setup.workspace)
                {
                    return Err(error);
                }
                return self.detour(call, tool, input).await;
            }
            self.refuse_unseen(&call.effects, &replaced)?;
            self.seek_approval(call, &spec, &subject, is_host_configured)
                .await?;

            let _running = call.place.wait_to_run(&call.effects).await;
            let saved_buffers = self.save_buffers(&call.effects).await?;
            self.control.check()?;
            let input = self.scrub_value(input.clone()).await;
            self.record(EventKind::ToolStarted {
                call_id: call.id.into(),
                name: spec.name.clone(),
                subject,
                input,
                presentation: call.presentation,
            });
            // No later call could be stored either, and the model would be paid to keep trying.
            let stored = self.session.recorder.commit().await;
            stored.inspect_err(|error| self.control.stop(Outcome::Failed, error.clone()))?;
            let effects = call.effects.clone();
            let observed = ObservedCall {
                turn_id: Some(self.id.as_str()).filter(|id| !id.is_empty()),
                id: call.id,
                effects: &effects,
                cx: &cx,
            };
            for observer in &self.setup.observers {
                observer.starting(observed).await?;
            }
            let began = Instant::now();
            let mut output = self
                .perform(action, &call.effects)
                .await
                .unwrap_or_else(failure);
            // After a reload, its successor waits for it to be gone.
            drop(plugin);
            for observer in &self.setup.observers {
                output = output.with_note(observer.applied(observed).await);
            }
            self.note_written(&call.effects).await;
            self.update_buffers(saved_buffers).await;
            let output = self.review(call, output, began).await;
            let output = sightings::note_writes(output, &call.effects, &replaced);
            self.note_written(&call.effects).await;
            for observer in &self.setup.observers {
                observer.reviewed(observed).await;
            }
            Ok(output)
        })
    }

    fn check_not_refused(&self) -> Result<()> {
        if !self.reply_refused.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(
            Error::denied("this call did not run, because the user refused an earlier one")
                .hint("make it again only if it still fits what the user wants"),
        )
    }

    /// Lets the call through once the earlier ones are decided, and the rules, a hook or a person
    /// agree.
    async fn seek_approval(
        self: &Arc<Self>,
        call: &mut Call<'_>,
        tool: &ToolSpec,
        subject: &str,
        is_host_configured: bool,
    ) -> Result<()> {
        call.place.wait_for_earlier_calls().await;
        self.check_not_refused()?;
        let from_hook = call.approval.take();
        let from_hook =
            from_hook.filter(|(word, about)| *word != Approval::Given || *about == call.input);
        let from_hook = from_hook.map(|(word, _)| word);
        let hosts = if is_host_configured {
            Vec::new()
        } else {
            self.unapproved_hosts(&call.effects)
        };
        if hosts.is_empty() {
            self.authorize(call.request(subject), tool, from_hook, None)
                .await?;
        } else {
            let why = format!(
                "the model composed this address; approving it opens {} for this session",
                hosts.join(", ")
            );
            let tool = needing_approval(tool);
            let approved_by = self
                .authorize(call.request(subject), &tool, from_hook, Some(why))
                .await?;
            if approved_by == ApprovedBy::Person {
                self.approve_hosts(&hosts);
            }
        }
        call.place.mark_decided();
        Ok(())
    }

    /// Comes before the policy and the guards, so that no rule and no approval lifts it.
    pub fn check_mode(&self, tool: &ToolSpec, effects: &Effects) -> Result<()> {
        let Some(mode) = self.setup.mode.as_ref().filter(|mode| mode.read_only) else {
            return Ok(());
        };
        let changes_something_else =
            tool.access == Access::CONFIRM && effects.scripts().next().is_none();
        if !effects.is_unknown() && !effects.may_change_files() && !changes_something_else {
            return Ok(());
        }
        Err(Error::denied(format!(
            "{} mode is read-only, and this call is not known only to read",
            mode.id
        ))
        .hint("describe the change instead; the user can leave the mode with `--mode default`"))
    }

    async fn detour(
        self: &Arc<Self>,
        call: &mut Call<'_>,
        tool: String,
        input: Value,
    ) -> Result<Output> {
        if call.detours == MAX_DETOURS {
            return Err(Error::failed(format!(
                "the call was rewritten or forwarded {MAX_DETOURS} times"
            )));
        }
        (call.tool, call.input, call.detours) = (tool, input, call.detours + 1);
        call.presentation = None;
        self.attempt(call).await
    }

    /// The input that a guard wants instead, if one does.
    async fn guard(
        self: &Arc<Self>,
        call: &mut Call<'_>,
        subject: &str,
        is_forwarded: bool,
    ) -> Result<Option<Value>> {
        let event = BeforeTool {
            call_id: call.id.into(),
            tool: call.tool.clone(),
            input: call.input.clone(),
            effects: call.effects.clone(),
            is_rewritten: call.rewritten,
        };
        let mut notes = Vec::new();
        for plugin in self.hooked::<BeforeTool>() {
            // Scripts and shell hooks hear only of the call that `tool_use` stands for.
            if plugin.is_dynamic() && is_forwarded {
                continue;
            }
            let (rewritten, approval) = match self.consult_fully(&plugin, &event, &mut notes).await
            {
                Err(block) if block.kind == ErrorKind::Denied => {
                    call.place.wait_for_earlier_calls().await;
                    self.check_not_refused()?;
                    self.appeal(plugin.name(), block, call.request(subject))
                        .await
                        .map(|()| (None, None))
                }
                verdict => verdict,
            }?;
            if let Some(word) =
                approval.filter(|_| !matches!(call.approval, Some((Approval::Needed(_), _))))
            {
                call.approval = Some((
                    word,
                    rewritten.clone().unwrap_or_else(|| call.input.clone()),
                ));
            }
            if let Some(input) = rewritten.filter(|input| *input != call.input) {
                // The other guards speak again about the new input.
                call.notes.extend(
                    notes
                        .into_iter()
                        .filter(|note| note.plugin == plugin.name()),
                );
                return Ok(Some(input));
            }
        }
        call.notes.append(&mut notes);
        Ok(None)
    }

    async fn perform(self: &Arc<Self>, action: Action<'_>, effects: &Effects) -> Result<Output> {
        if effects.writes().next().is_some() {
            // Or the write would bring back an empty shell of the project.
            let root = &self.setup.workspace.root;
            if !root.is_dir() {
                return Err(Error::failed(format!(
                    "the project `{}` no longer exists",
                    root.display()
                )));
            }
            let (locks, effects, umask) = (
                self.session.locks.clone(),
                effects.clone(),
                self.setup.umask,
            );
            blocking(move || writes::apply(&effects, &locks, umask)).await?;
        }
        match action {
            Action::Run(run) => contain(async { run(self.context()).await }).await,
            Action::Say(output) => Ok(output),
            _ => Err(Error::failed("this agent cannot carry out the tool's plan")),
        }
    }

    async fn review(
        self: &Arc<Self>,
        call: &mut Call<'_>,
        mut output: Output,
        began: Instant,
    ) -> Output {
        let (id, tool, input) = (call.id.into(), call.tool.clone(), call.input.take());
        let text = std::mem::take(&mut output.text);
        let mut event = AfterTool {
            call_id: id,
            tool,
            input,
            effects: call.effects.clone(),
            output: text,
            is_error: output.is_error,
            duration: began.elapsed(),
        };
        let succeeded = !output.is_error;
        for plugin in self.hooked::<AfterTool>() {
            match self.consult(&plugin, &event, &mut call.notes).await {
                Ok(changed) => event.output = changed.unwrap_or(event.output),
                Err(error) if error.kind == ErrorKind::Denied => {
                    (event.output, output.is_error) =
                        (format!("{error}\n[the call did run]"), true);
                    output.images.clear();
                    break;
                }
                Err(_stopped) => break,
            }
        }
        output.text = event.output;
        // Read back after the hooks, so that a formatter's rewrite does not count as someone else's
        // change.
        for write in call.effects.writes().filter(|_| succeeded) {
            if let Ok(file) = self.context().load(write.path.absolute()).await {
                output = output.having_seen(&file);
            }
        }
        output
    }
}

fn failure(error: Error) -> Output {
    Output::from(error.to_string()).failed_if(true)
}

fn subject_of(effects: &Effects) -> String {
    if let Some(script) = effects.scripts().next() {
        return script.text.clone();
    }
    let names = effects.iter().filter_map(|effect| match effect {
        Effect::Read(path) | Effect::Modify(path) => Some(path.to_string()),
        Effect::Write(write) => Some(write.path.to_string()),
        Effect::Fetch(address) => Some(address.clone()),
        _ => None,
    });
    names.collect::<Vec<_>>().join(", ")
}
