//! What a session's events add up to: lines for the scrollback, and what is going on now.

use std::collections::HashSet;

use anstyle::Style;
use wstack_protocol::text::{headline, keep_ends};
use wstack_protocol::{
    Block, Error, Event, EventKind, Level, Outcome, PermissionRequest, Timestamp, ToolResult,
    TurnReport,
};

use super::calls::Call;
use super::markdown::Reply;
use crate::meter::Meter;
use crate::output::{BOLD, CYAN, DIM, PLAIN, RED, YELLOW};
use crate::ui::{Line, parts};

const NOTE_LINES: usize = 4;

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    /// Not printed yet.
    finished: Vec<Line>,
    last_kind: Kind,
    reply: Reply,
    /// The end of the reasoning so far.
    pub thinking: String,
    /// A bar for what the provider does before its reply.
    pub progress: Option<String>,
    pub running: Vec<Call>,
    /// When the running turn began.
    pub turn: Option<Timestamp>,
    /// Prompts that wait for a turn of their own, by its id.
    pub queued: Vec<(String, String)>,
    /// Prompts that the running turn has not read yet.
    pub steering: Vec<String>,
    pub requests: Vec<PermissionRequest>,
    /// The requests that the person has seen, and their calls.
    shown: HashSet<String>,
    last_result: String,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub meter: Meter,
}

/// An empty line parts lines of different kinds.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Remark,
    Prompt,
    Reply,
    Call,
}

impl Transcript {
    pub fn take(&mut self, event: &Event) {
        self.meter.take(&event.kind);
        self.progress = match &event.kind {
            EventKind::ProviderProgress {
                doing,
                percent: percent @ ..100,
            } => Some(parts::progress(doing, *percent)),
            _ => None,
        };
        match &event.kind {
            EventKind::TurnQueued {
                turn_id, prompt, ..
            } => self.queued.push((turn_id.clone(), prompt.clone())),
            EventKind::TurnSteered { prompt, .. } => self.steering.push(prompt.clone()),
            EventKind::TurnStarted {
                turn_id,
                prompt,
                model,
                mode,
                ..
            } => {
                self.queued.retain(|(id, _)| id != turn_id);
                self.model = Some(model.clone())
                    .filter(|it| !it.is_empty())
                    .or(self.model.take());
                (self.turn, self.mode) = (Some(event.at), mode.clone());
                self.prompt(prompt);
            }
            EventKind::ContextAdded { source, .. } if source == "steering" => {
                let read: Vec<_> = self.steering.drain(..self.steering.len().min(1)).collect();
                read.iter().for_each(|prompt| self.prompt(prompt));
            }
            EventKind::ThinkingDelta { text } => {
                self.thinking += text;
                self.thinking.drain(
                    ..self
                        .thinking
                        .floor_char_boundary(self.thinking.len().saturating_sub(1000)),
                );
            }
            // After a new subscription, the text so far comes again.
            EventKind::TextDelta { text, offset } => {
                let new = self
                    .reply
                    .text()
                    .len()
                    .checked_sub(*offset)
                    .and_then(|known| text.get(known..));
                self.reply.push(new.unwrap_or_default());
            }
            EventKind::ProviderResponse { content, .. } => {
                // It may differ from what was streamed, where a secret was recognised late.
                let (text, streamed) = (Block::text_of(content), self.reply.text().len());
                self.reply.push(
                    text.strip_prefix(&self.reply.text()[..streamed])
                        .unwrap_or_default(),
                );
                self.end_reply();
            }
            EventKind::ProviderRetry {
                delay_ms, error, ..
            } => {
                self.end_reply();
                self.remark(
                    YELLOW,
                    &format!(
                        "{}; trying again in {:.1} s",
                        error.message,
                        *delay_ms as f64 / 1000.0
                    ),
                );
            }
            EventKind::PermissionRequested(request) => self.requests.push(request.clone()),
            EventKind::PermissionResolved { request_id, .. } => {
                self.requests.retain(|it| it.request_id != *request_id)
            }
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                input,
                ..
            } => {
                let [id, name, subject] = [call_id, name, subject].map(String::clone);
                self.running.push(Call {
                    id,
                    name,
                    subject,
                    input: input.clone(),
                    began: event.at,
                });
            }
            EventKind::ToolResult(result) => self.tool_result(result, event.at),
            EventKind::TurnCompleted(report) => self.complete(report),
            other => self.mention(other),
        }
    }

    fn mention(&mut self, kind: &EventKind) {
        match kind {
            EventKind::CommandOutput { text } => self.remark(PLAIN, text),
            EventKind::ContextCompacted(it) => {
                let how = if it.summary.is_some() {
                    "Summarised the conversation"
                } else {
                    "Cut old tool output"
                };
                self.remark(
                    DIM,
                    &format!(
                        "{how}: about {} tokens are now {}.",
                        it.tokens_before, it.tokens_after
                    ),
                );
            }
            EventKind::TurnSuspended { .. } => {
                self.remark(DIM, "Paused while the daemon restarts.")
            }
            EventKind::MailDelivered { text, .. } => self.excerpt(text, 3 * NOTE_LINES),
            EventKind::ContextAdded { text, .. } => self.excerpt(text, NOTE_LINES),
            EventKind::Notice {
                level: Level::Info,
                message,
            } => self.remark(DIM, message),
            EventKind::Notice { message, .. } => {
                self.remark(YELLOW, &format!("warning: {message}"))
            }
            EventKind::SecretRedacted { marker } => {
                self.remark(
                    DIM,
                    &format!("A secret is hidden from the model as {marker}."),
                );
            }
            _ => {}
        }
    }

    fn tool_result(&mut self, result: &ToolResult, at: Timestamp) {
        let call = match self
            .running
            .iter()
            .position(|call| call.id == result.call_id)
        {
            Some(position) => self.running.remove(position),
            None => {
                let (id, subject, input) = Default::default();
                Call {
                    id,
                    name: result.name.clone(),
                    subject,
                    input,
                    began: at,
                }
            }
        };
        let lines = call.finished(result, at, self.shown.remove(&result.call_id), self.width);
        self.add(Kind::Call, lines);
        self.last_result.clone_from(&result.content);
    }

    pub fn expand_last_result(&mut self) {
        let lines: Vec<_> = self
            .last_result
            .lines()
            .map(|line| Line::of(PLAIN, line).verbatim())
            .collect();
        self.add(Kind::Remark, lines);
    }

    /// It has gone from the screen.
    pub fn forget_shown_request(&mut self) {
        self.requests
            .first()
            .into_iter()
            .for_each(|request| _ = self.shown.remove(&request.request_id));
    }

    fn complete(&mut self, report: &TurnReport) {
        if let Some(at) = self.queued.iter().position(|(id, _)| *id == report.turn_id) {
            let (_, prompt) = self.queued.remove(at);
            self.prompt(&prompt);
            let fate = if report.outcome == Outcome::Interrupted {
                "; the model gets it with your next prompt"
            } else {
                ""
            };
            return self.remark(YELLOW, &format!("This never started{fate}."));
        }
        self.end_reply();
        (self.turn, self.running) = (None, Vec::new());
        match &report.error {
            _ if report.outcome == Outcome::Cancelled => self.remark(YELLOW, "Interrupted."),
            // Its hint is for the command line.
            Some(error) if report.outcome == Outcome::Interrupted => {
                self.remark(YELLOW, &error.message)
            }
            Some(error) => self.error(error),
            None => {}
        }
        for prompt in std::mem::take(&mut self.steering) {
            self.prompt(&prompt);
            self.remark(DIM, "The model gets this with your next prompt.");
        }
    }

    /// Prints the request that is next to be answered, once. True if it has just done so.
    pub fn show_request(&mut self) -> bool {
        let Some(request) = self
            .requests
            .first()
            .filter(|it| self.shown.insert(it.request_id.clone()))
        else {
            return false;
        };
        self.shown.insert(request.call_id.clone());
        let lines = parts::request(request);
        self.last_kind = Kind::Remark;
        self.add(Kind::Call, lines);
        true
    }

    pub fn prompt(&mut self, prompt: &str) {
        let lines = Line::block(
            &Line::of(CYAN.bold(), "› "),
            BOLD,
            &keep_ends(prompt.into(), 4000),
        );
        self.add(Kind::Prompt, lines);
    }

    pub fn remark(&mut self, style: Style, text: &str) {
        self.add(Kind::Remark, Line::block(&Line::default(), style, text));
    }

    pub fn remark_lines(&mut self, lines: Vec<Line>) {
        self.add(Kind::Remark, lines);
    }

    pub fn error(&mut self, error: &Error) {
        let hint = error
            .hint
            .iter()
            .flat_map(|hint| Line::block(&Line::of(CYAN.bold(), " hint: "), PLAIN, hint));
        self.add(
            Kind::Remark,
            Line::block(&Line::of(RED.bold(), "error: "), PLAIN, &error.message)
                .into_iter()
                .chain(hint),
        );
    }

    fn excerpt(&mut self, text: &str, most: usize) {
        let shown: Vec<_> = text
            .lines()
            .take(most)
            .map(|line| headline(line, 300))
            .collect();
        self.remark(DIM, &shown.join("\n"));
    }

    fn add(&mut self, kind: Kind, lines: impl IntoIterator<Item = Line>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            let is_new_part =
                std::mem::replace(&mut self.last_kind, kind) != kind || kind == Kind::Prompt;
            self.finished
                .extend(is_new_part.then(Line::default).into_iter().chain(lines));
        }
    }

    pub fn end_reply(&mut self) {
        let lines = self.reply.finish(self.width);
        self.add(Kind::Reply, lines);
        self.thinking.clear();
    }

    /// The lines to print now, and the end of the reply, which may still change.
    pub fn advance(&mut self) -> (Vec<Line>, Vec<Line>) {
        let (settled, mut unsettled) = self.reply.advance(self.width);
        self.add(Kind::Reply, settled);
        if !unsettled.is_empty() && self.last_kind != Kind::Reply {
            unsettled.insert(0, Line::default());
        }
        (std::mem::take(&mut self.finished), unsettled)
    }

    /// For another session, with what is yet to be printed.
    pub fn reset(&mut self) {
        self.end_reply();
        let (finished, last_kind) = (std::mem::take(&mut self.finished), self.last_kind);
        *self = Self {
            finished,
            last_kind,
            width: self.width,
            ..Self::default()
        };
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.queued.is_empty()
    }
}
