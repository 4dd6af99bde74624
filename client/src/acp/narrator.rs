//! Draws a transcript as the conversation that an editor shows, in a replay as in a live turn.

use std::collections::HashSet;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::SessionUpdate::{
    AgentMessageChunk, AgentThoughtChunk, UserMessageChunk,
};
use agent_client_protocol::v1::schema::{
    Cost, SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate, UsageUpdate,
};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Level, Outcome, PermissionRequest};

use super::editor::Editor;
use super::{calls, fenced};
use crate::transcript::{Call, FinishedCall, Meter, Notice, TurnEnd, Update};

const MAX_MAIL_BYTES: usize = 2000;

/// Sends a transcript's updates to an editor.
pub struct Narrator {
    editor: Editor,
    /// The project's root, since editors want absolute paths.
    root: PathBuf,
    /// The editor's ids of the calls that it shows as pending or in progress.
    open_calls: HashSet<String>,
}

impl Narrator {
    /// Returns a narrator for a session in the project at `root`.
    pub fn new(editor: Editor, root: PathBuf) -> Self {
        Self {
            editor,
            root,
            open_calls: HashSet::new(),
        }
    }

    /// Shows an update, other than a request for approval. `is_own_turn` tells the turns that the
    /// editor is waiting for, whose prompts and errors it shows by itself.
    pub fn draw(&mut self, update: &Update, is_own_turn: impl Fn(&str) -> bool) {
        let editor = &self.editor;
        match update {
            Update::TurnStarted(turn) if !is_own_turn(&turn.id) => {
                editor.stream(UserMessageChunk, &turn.prompt);
            }
            Update::SteeringSent(prompt) => editor.stream(UserMessageChunk, &prompt.text),
            Update::TurnEnded(end) => self.turn_end(end, is_own_turn(&end.report.turn_id)),
            Update::Thinking { text, .. } | Update::StoredThinking(text) => {
                editor.stream(AgentThoughtChunk, text);
            }
            Update::Text(text) => editor.stream(AgentMessageChunk, text),
            Update::Retrying(retry) => editor.remark(&format!("{retry}.")),
            Update::CallStarted(call) => {
                let changes = calls::changes(call, &self.root);
                self.show_call(call, ToolCallStatus::InProgress, changes);
            }
            Update::CallFinished(finished) => self.result(finished),
            Update::CallDecided { call, is_allowed } => {
                let changes = calls::changes(call, &self.root);
                self.show_call(call, final_status(*is_allowed), changes);
            }
            Update::CommandOutput(text) if text.contains('\n') => {
                editor.stream(AgentMessageChunk, &fenced("", text));
            }
            Update::CommandOutput(text) => editor.stream(AgentMessageChunk, text),
            Update::Notice(notice) => self.notice(notice),
            _ => {}
        }
    }

    /// Shows a call that waits for approval, and returns it as the question is to show it.
    pub fn show_request(&mut self, request: &PermissionRequest, call: &Call) -> ToolCallUpdate {
        let content = calls::request_content(request, call, &self.root);
        self.show_call(call, ToolCallStatus::Pending, content)
    }

    /// Shows how full the context is, and what the session has cost.
    pub fn show_usage(&self, meter: &Meter, window_tokens: u64) {
        if meter.context_tokens == 0 {
            return;
        }
        // A total that leaves out some calls would pass for the whole.
        let is_whole = meter.spend.unpriced_calls == 0;
        let cost_usd = meter.spend.cost_usd.filter(|_| is_whole);
        let cost = cost_usd.map(|usd| Cost::new(usd, "USD"));
        let usage = UsageUpdate::new(meter.context_tokens, window_tokens).cost(cost);
        self.editor.show(SessionUpdate::UsageUpdate(usage));
    }

    fn result(&mut self, finished: &FinishedCall) {
        let status = final_status(!finished.result.is_error);
        let content = calls::result_content(finished, &self.root);
        self.show_call(&finished.call, status, content);
        if let Some(items) = finished.plan() {
            self.editor.show(SessionUpdate::Plan(calls::plan(&items)));
        }
    }

    fn notice(&self, notice: &Notice) {
        match notice {
            Notice::Compacted {
                tokens_before: before,
                tokens_after: after,
                ..
            } => {
                let message =
                    format!("The context was compacted from about {before} tokens to {after}.");
                self.editor.notice(Level::Info, &message);
            }
            Notice::Mail(text) => self.editor.remark(&keep_ends(text.clone(), MAX_MAIL_BYTES)),
            Notice::Message { level, message } => self.editor.notice(*level, message),
            Notice::Context(_) | Notice::SecretHidden { .. } => {}
        }
    }

    fn turn_end(&mut self, end: &TurnEnd, is_own_turn: bool) {
        // Nothing may be left spinning when a turn has ended.
        for call in &end.abandoned_calls {
            self.show_call(call, ToolCallStatus::Failed, Vec::new());
        }
        let report = &end.report;
        match (&report.error, report.outcome) {
            // A stop reason alone would not name the limit.
            (Some(error), Outcome::Stopped) => self.editor.remark(&error.to_string()),
            _ if is_own_turn || !report.started => {}
            (_, Outcome::Cancelled) => self.editor.remark("Cancelled."),
            (Some(error), _) => self.editor.remark(&error.message),
            (None, _) => {}
        }
    }

    fn show_call(
        &mut self,
        call: &Call,
        status: ToolCallStatus,
        content: calls::Content,
    ) -> ToolCallUpdate {
        let id = format!("call-{}", call.first_seq.unwrap_or_default());
        let fields = calls::fields(call, &self.root)
            .status(status)
            .content(content);
        let update = ToolCallUpdate::new(id.clone(), fields);
        let is_new = match status {
            ToolCallStatus::Pending | ToolCallStatus::InProgress => {
                self.open_calls.insert(id.clone())
            }
            _ => !self.open_calls.remove(&id),
        };
        if is_new {
            let mut new_call = ToolCall::new(id, "");
            new_call.update(update.fields.clone());
            self.editor.show(SessionUpdate::ToolCall(new_call));
        } else {
            self.editor
                .show(SessionUpdate::ToolCallUpdate(update.clone()));
        }
        update
    }
}

fn final_status(has_succeeded: bool) -> ToolCallStatus {
    if has_succeeded {
        ToolCallStatus::Completed
    } else {
        ToolCallStatus::Failed
    }
}
