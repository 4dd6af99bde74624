//! Draws a transcript for the chat: finished items go to the scrollback, and open ones are redrawn.

use std::collections::HashSet;

use wstack_protocol::text::headline;
use wstack_protocol::{Event, Level, Outcome, PermissionRequest, Timestamp};

use super::calls;
use super::scrollback::Scrollback;
use crate::output::{CYAN, DIM, PLAIN, YELLOW};
use crate::transcript::{FinishedCall, Notice, Transcript, TurnEnd, Update};
use crate::ui::{Line, parts};

const CONTEXT_LINES: usize = 4;
const MAIL_LINES: usize = 12;
/// How many running calls are listed, and how many waiting prompts.
const MOST_LISTED: usize = 4;

/// A session's transcript, and what the chat has shown of it.
#[derive(Default)]
pub struct Conversation {
    pub scrollback: Scrollback,
    /// The session's mode, unless it is the default one.
    pub mode: Option<String>,
    transcript: Transcript,
    /// The ids of the requests for approval that are on the screen.
    shown_requests: HashSet<String>,
    /// The ids of the calls whose change has been shown with such a request.
    shown_calls: HashSet<String>,
    last_result: String,
}

impl Conversation {
    /// Returns the transcript that is being drawn.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// Folds in an event and draws what has changed. Returns those updates.
    pub fn take(&mut self, event: Event) -> Vec<Update> {
        let updates = self.transcript.apply(event);
        for update in &updates {
            self.draw(update);
        }
        updates
    }

    /// Forgets the session, and keeps the lines that are yet to be printed.
    pub fn reset(&mut self) {
        self.scrollback.end_reply();
        *self = Self {
            scrollback: std::mem::take(&mut self.scrollback),
            ..Self::default()
        };
    }

    /// Prints the request that is next to be answered and returns it, unless it is on the screen.
    pub fn show_next_request(&mut self) -> Option<&PermissionRequest> {
        let request = self.transcript.approvals().first()?;
        if !self.shown_requests.insert(request.request_id.clone()) {
            return None;
        }
        self.shown_calls.insert(request.call_id.clone());
        self.scrollback.request(parts::request(request));
        Some(request)
    }

    /// Has the next request be printed again, after the screen has been cleared.
    pub fn forget_shown_request(&mut self) {
        if let Some(request) = self.transcript.approvals().first() {
            self.shown_requests.remove(&request.request_id);
        }
    }

    /// Prints all of the latest tool result.
    pub fn expand_last_result(&mut self) {
        let lines = self.last_result.lines();
        let lines = lines.map(|line| Line::of(PLAIN, line).verbatim());
        self.scrollback.lines(lines.collect());
    }

    /// Returns rows for what is going on: running calls or the model's work, and waiting prompts.
    /// `sending` has the prompts that the daemon has not confirmed.
    pub fn activity<'a>(
        &'a self,
        sending: impl Iterator<Item = &'a str>,
        is_asking: bool,
    ) -> Vec<Line> {
        let running = self.transcript.running_calls().take(MOST_LISTED);
        let mut rows: Vec<_> = running.map(calls::running).collect();
        let turn_started_at = self.transcript.turn_started_at();
        if let Some(started_at) = turn_started_at
            && rows.is_empty()
            && !is_asking
        {
            rows.push(self.model_activity(started_at));
        }

        let row = |when, prompt| Line::of(DIM, format!("↳ {when}: {}", headline(prompt, 200)));
        let mut waiting: Vec<_> = sending.map(|prompt| row("sending", prompt)).collect();
        for prompt in self.transcript.steering() {
            waiting.push(row("next step", &prompt.text));
        }
        // With no turn running, a queued prompt is about to start.
        if turn_started_at.is_some() {
            for prompt in self.transcript.queued() {
                waiting.push(row("next turn", &prompt.text));
            }
        }
        rows.extend(waiting.into_iter().take(MOST_LISTED));
        rows
    }

    fn model_activity(&self, turn_started_at: Timestamp) -> Line {
        let thought = self.transcript.latest_thought();
        let doing = match self.transcript.progress() {
            Some(progress) => parts::progress(&progress.doing, progress.percent),
            None if thought.is_some() => "Thinking".into(),
            None => "Working".into(),
        };
        let mut row = Line::of(CYAN, parts::spinner()).and(PLAIN, doing);
        row.push(DIM, format!(" · {}", parts::distance(turn_started_at)));
        if let Some(thought) = thought {
            row.push(DIM.italic(), format!(" · {thought}"));
        }
        row
    }

    fn draw(&mut self, update: &Update) {
        let scrollback = &mut self.scrollback;
        match update {
            Update::TurnStarted(turn) => {
                self.mode.clone_from(&turn.mode);
                scrollback.prompt(&turn.prompt);
            }
            Update::ModeChanged(mode) => self.mode.clone_from(mode),
            Update::SteeringRead(prompt) => scrollback.prompt(&prompt.text),
            Update::TurnSuspended => scrollback.remark(DIM, "Paused while the daemon restarts."),
            Update::TurnEnded(end) => self.turn_end(end),
            Update::Text(text) => scrollback.reply(text),
            Update::ReplyEnded(_) => scrollback.end_reply(),
            Update::Retrying(retry) => {
                scrollback.end_reply();
                scrollback.remark(YELLOW, &retry.to_string());
            }
            Update::CallFinished(finished) => self.result(finished),
            Update::CommandOutput(text) => scrollback.remark(PLAIN, text),
            Update::Notice(notice) => self.notice(notice),
            _ => {}
        }
    }

    fn result(&mut self, finished: &FinishedCall) {
        let was_shown = self.shown_calls.remove(&finished.result.call_id);
        let lines = calls::finished(finished, was_shown, self.scrollback.width);
        self.scrollback.call(lines);
        self.last_result.clone_from(&finished.result.content);
    }

    fn notice(&mut self, notice: &Notice) {
        let mut style = DIM;
        let text = match notice {
            Notice::Compacted {
                is_summarised,
                tokens_before,
                tokens_after,
            } => {
                let how = if *is_summarised {
                    "Summarised the conversation"
                } else {
                    "Cut old tool output"
                };
                format!("{how}: about {tokens_before} tokens are now {tokens_after}.")
            }
            Notice::Context(text) => first_lines(text, CONTEXT_LINES),
            Notice::Mail(text) => first_lines(text, MAIL_LINES),
            Notice::SecretHidden { marker } => {
                format!("A secret is hidden from the model as {marker}.")
            }
            Notice::Message {
                level: Level::Info,
                message,
            } => message.clone(),
            Notice::Message { message, .. } => {
                style = YELLOW;
                format!("warning: {message}")
            }
        };
        self.scrollback.remark(style, &text);
    }

    fn turn_end(&mut self, end: &TurnEnd) {
        let scrollback = &mut self.scrollback;
        if let Some(prompt) = &end.unstarted {
            let fate = match end.report.outcome {
                Outcome::Interrupted => {
                    "This never started; the model gets it with your next prompt."
                }
                _ => "This never started.",
            };
            scrollback.prompt(&prompt.text);
            scrollback.remark(YELLOW, fate);
            return;
        }
        scrollback.end_reply();
        match (end.report.outcome, &end.report.error) {
            (Outcome::Cancelled, _) => scrollback.remark(YELLOW, "Interrupted."),
            // This error's hint is for the command line.
            (Outcome::Interrupted, Some(error)) => scrollback.remark(YELLOW, &error.message),
            (_, Some(error)) => scrollback.error(error),
            (_, None) => {}
        }
        for prompt in &end.unread_steering {
            scrollback.prompt(&prompt.text);
            scrollback.remark(DIM, "The model gets this with your next prompt.");
        }
    }
}

fn first_lines(text: &str, count: usize) -> String {
    let lines = text.lines().take(count);
    let lines: Vec<_> = lines.map(|line| headline(line, 300)).collect();
    lines.join("\n")
}
