//! A session's events, as the conversation that an editor shows. The same serves a replay and a
//! live turn.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::SessionUpdate::{
    AgentMessageChunk, AgentThoughtChunk, UserMessageChunk,
};
use agent_client_protocol::v1::schema::{Cost, SessionUpdate, UsageUpdate};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Block, Event, EventKind, Level, Outcome, StopReason, TurnReport};

use super::calls::Calls;
use super::editor::Editor;
use super::fenced;
use crate::meter::Meter;

const MAX_MAIL_BYTES: usize = 2000;

pub struct Narrator {
    editor: Editor,
    pub calls: Calls,
    /// What has been shown of the reply that is being written.
    reply: String,
    has_shown_thoughts: bool,
    /// How the turn's latest reply ended.
    pub stop_reason: StopReason,
    meter: Meter,
}

impl Narrator {
    pub fn new(editor: Editor, root: PathBuf) -> Self {
        let (reply, has_shown_thoughts, stop_reason, meter) = Default::default();
        let calls = Calls::new(editor.clone(), root);
        Self {
            editor,
            calls,
            reply,
            has_shown_thoughts,
            stop_reason,
            meter,
        }
    }

    /// `is_editors` if the event starts or ends a turn that the editor is waiting for, whose prompt
    /// and error it shows itself.
    pub fn take(&mut self, event: &Event, is_editors: bool) {
        let (editor, seq) = (&self.editor, event.seq.unwrap_or_default());
        self.meter.take(&event.kind);
        match &event.kind {
            EventKind::TurnStarted { prompt, .. } => {
                self.stop_reason = StopReason::Finished;
                editor.stream(UserMessageChunk, if is_editors { "" } else { prompt });
            }
            EventKind::TurnSteered { prompt, .. } => editor.stream(UserMessageChunk, prompt),
            EventKind::ThinkingDelta { text } => {
                self.has_shown_thoughts = true;
                editor.stream(AgentThoughtChunk, text);
            }
            // After a new subscription, the text so far comes again.
            EventKind::TextDelta { text, offset } => {
                let new = self
                    .reply
                    .len()
                    .checked_sub(*offset)
                    .and_then(|known| text.get(known..))
                    .unwrap_or_default();
                self.reply += new;
                editor.stream(AgentMessageChunk, new);
            }
            EventKind::ProviderResponse {
                content,
                stop_reason,
                ..
            } => {
                self.finish_reply(content);
                self.stop_reason = *stop_reason;
            }
            EventKind::ProviderRetry {
                delay_ms, error, ..
            } => {
                editor.remark(&format!(
                    "{}; trying again in {:.1} s.",
                    error.message,
                    *delay_ms as f64 / 1000.0
                ));
            }
            EventKind::ToolPlanned { call_id, files } => self.calls.planned(call_id, files),
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                input,
                ..
            } => self.calls.started(call_id, [name, subject], input, seq),
            EventKind::ToolResult(result) => self.calls.finished(result, seq),
            EventKind::CommandOutput { text } if text.contains('\n') => {
                editor.stream(AgentMessageChunk, &fenced("", text))
            }
            EventKind::CommandOutput { text } => editor.stream(AgentMessageChunk, text),
            EventKind::MailDelivered { text, .. } => {
                editor.remark(&keep_ends(text.clone(), MAX_MAIL_BYTES))
            }
            EventKind::ContextCompacted(it) => {
                let (before, after) = (it.tokens_before, it.tokens_after);
                editor.notice(
                    Level::Info,
                    &format!("The context was compacted from about {before} tokens to {after}."),
                );
            }
            EventKind::Notice { level, message } => editor.notice(*level, message),
            EventKind::TurnCompleted(report) => self.complete(report, is_editors),
            _ => {}
        }
        if event.kind.ends_reply() {
            (self.reply, self.has_shown_thoughts) = Default::default();
        }
    }

    /// Shows what was not streamed.
    fn finish_reply(&mut self, content: &[Block]) {
        for block in content {
            match block {
                Block::Thinking { text, .. } if !self.has_shown_thoughts => {
                    self.editor.stream(AgentThoughtChunk, text)
                }
                Block::ToolCall(call) => self.calls.asked_for(call),
                _ => {}
            }
        }
        // It may differ from what was streamed, where a secret was recognised late.
        self.editor.stream(
            AgentMessageChunk,
            Block::text_of(content)
                .strip_prefix(&self.reply)
                .unwrap_or_default(),
        );
    }

    fn complete(&mut self, report: &TurnReport, is_editors: bool) {
        if report.started {
            self.calls.abandon();
        }
        match (&report.error, report.outcome) {
            // A stop reason alone would not name the limit.
            (Some(error), Outcome::Stopped) => self.editor.remark(&error.to_string()),
            _ if is_editors || !report.started => {}
            (_, Outcome::Cancelled) => self.editor.remark("Cancelled."),
            (Some(error), _) => self.editor.remark(&error.message),
            (None, _) => {}
        }
    }

    pub fn show_usage(&self, window_tokens: u64) {
        let Meter {
            spend,
            context_tokens,
        } = &self.meter;
        // A total that leaves out some calls would pass for the whole.
        let cost = spend
            .cost_usd
            .filter(|_| spend.unpriced_calls == 0)
            .map(|usd| Cost::new(usd, "USD"));
        if *context_tokens > 0 {
            self.editor.show(SessionUpdate::UsageUpdate(
                UsageUpdate::new(*context_tokens, window_tokens).cost(cost),
            ));
        }
    }
}
