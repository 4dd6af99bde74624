//! Draws a transcript as plain lines, for `run`, `attach` and `sessions show`.

use std::io::IsTerminal;

use anstyle::Style;
use wstack_protocol::methods::Pause;
use wstack_protocol::text::{counted, headline};
use wstack_protocol::{Event, Level, Outcome, OutputKind, PermissionRequest, Result, TurnReport};

use crate::output::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, Stream, YELLOW};
use crate::progress::{self, Doing};
use crate::transcript::{FinishedCall, Notice, Progress, Reply, Transcript, Turn, TurnEnd, Update};
use crate::ui::parts;

const CONTEXT_LINES: usize = 4;
const MAIL_LINES: usize = 12;
const DIFF_LINES: usize = 400;

/// What a [`Printer`] prints, and where.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Each event as a line of JSON.
    Json,
    /// Progress on stderr, and the reply on stdout, streamed if that is a terminal.
    Turn,
    /// The whole conversation on stdout.
    Conversation,
    /// Nothing.
    Silent,
}

/// Prints a transcript's updates. It only ever adds lines, so its output also serves as a log.
pub struct Printer {
    mode: Mode,
    /// Whether replies go to stdout as they arrive.
    streams: bool,
    /// Whether streamed text has left the cursor in the middle of a line.
    is_mid_line: bool,
}

impl Printer {
    /// Returns a printer that has printed nothing yet.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            streams: mode == Mode::Conversation || std::io::stdout().is_terminal(),
            is_mid_line: false,
        }
    }

    /// Folds the event into `transcript` and prints what has changed. Returns those updates.
    pub fn print(&mut self, event: Event, transcript: &mut Transcript) -> Result<Vec<Update>> {
        if self.mode == Mode::Json {
            output::json_line(&event)?;
        }
        let updates = transcript.apply(event);
        if matches!(self.mode, Mode::Turn | Mode::Conversation) {
            for update in &updates {
                self.draw(update);
            }
        }
        Ok(updates)
    }

    /// Says why the turn stands still, where nothing else has. Other modes print the notice.
    pub fn print_pause(&self, pause: &Pause) {
        if self.mode != Mode::Silent {
            return;
        }
        match &pause.hint {
            Some(hint) => output::warning(format!("the turn is {}; {hint}", pause.message)),
            None => output::warning(format!("the turn is {}", pause.message)),
        }
    }

    /// Prints a finished turn's answer, unless it has been shown already.
    pub fn print_answer(&self, report: &TurnReport) {
        if self.mode == Mode::Turn && !self.streams {
            output::result(&report.answer);
        }
    }

    /// Returns what to say during a silence, or `None` where that would break into other output.
    pub fn doing(&self, transcript: &Transcript) -> Option<Doing<'static>> {
        if self.mode == Mode::Json || self.is_mid_line {
            return None;
        }
        let doing = if self.mode == Mode::Silent {
            Doing::Waiting("waiting for the session")
        } else if transcript.pause().is_some() {
            Doing::Waiting("paused")
        } else if let Some(progress) = transcript.progress() {
            Doing::Measured(parts::progress(&progress.doing, progress.percent))
        } else if transcript.running_calls().next().is_some() {
            Doing::Waiting("running")
        } else {
            Doing::Waiting("waiting for the model")
        };
        Some(doing)
    }

    /// Ends the line that streamed text has begun, if there is one.
    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.is_mid_line = false;
            Stream::Out.write(PLAIN, "\n");
        }
    }

    fn draw(&mut self, update: &Update) {
        let is_conversation = self.mode == Mode::Conversation;
        match update {
            Update::TurnStarted(turn) if is_conversation => self.prompt(&turn.prompt),
            Update::TurnStarted(turn) => self.header(turn),
            Update::SteeringSent(prompt) if is_conversation => self.prompt(&prompt.text),
            Update::SteeringSent(prompt) => self.prompt(&headline(&prompt.text, 200)),
            Update::TurnSuspended => self.line(DIM, "paused while the daemon restarts"),
            Update::TurnEnded(end) => self.turn_end(end),
            Update::Progress { progress, earlier } => self.progress(progress, earlier.as_ref()),
            Update::Thinking { is_first: true, .. } => self.line(DIM, "thinking…"),
            Update::Text(text) if self.streams => self.stream(text),
            Update::ReplyEnded(reply) => self.reply_end(reply),
            Update::Retrying(retry) => self.line(YELLOW, &retry.to_string()),
            Update::CallStarted(call) => {
                let title = format!("● {} {}", call.name, headline(&call.subject, 200));
                self.line(CYAN, title.trim_end());
            }
            Update::CallFinished(finished) => self.result(finished),
            Update::CommandOutput(text) if self.streams => {
                self.stream(text);
                self.end_line();
            }
            Update::Notice(notice) => self.notice(notice),
            _ => {}
        }
    }

    fn prompt(&mut self, prompt: &str) {
        for line in prompt.lines() {
            self.line(BOLD, &format!("> {line}"));
        }
    }

    fn header(&mut self, turn: &Turn) {
        let mut facts = Vec::from_iter(turn.model.clone());
        facts.extend(turn.mode.as_ref().map(|mode| format!("{mode} mode")));
        facts.push(format!("session {}", turn.session_id));
        self.line(DIM, &facts.join(" · "));
    }

    /// Gives a log one line for each tenth. A terminal has the bar instead.
    fn progress(&mut self, now: &Progress, earlier: Option<&Progress>) {
        let is_repeat = earlier.is_some_and(|earlier| {
            earlier.doing == now.doing && earlier.percent / 10 == now.percent / 10
        });
        if !is_repeat && !progress::has_a_place() {
            self.line(DIM, &parts::progress(&now.doing, now.percent));
        }
    }

    fn reply_end(&mut self, reply: &Reply) {
        let text = reply.text.trim();
        if self.streams {
            self.end_line();
        } else if reply.has_calls && !text.is_empty() {
            self.line(PLAIN, text);
        }
    }

    fn result(&mut self, finished: &FinishedCall) {
        // The call was refused, or it started before this command began to follow the session.
        if finished.call.started_at.is_none() {
            if finished.result.is_error {
                self.line(RED, &format!("✗ {}", finished.call.name));
            } else {
                self.line(CYAN, &format!("● {}", finished.call.name));
            }
        }
        if finished.output_kind() == OutputKind::Material {
            return;
        }
        let excerpt = finished.excerpt();
        if excerpt.omitted > 0 {
            let omitted = counted(excerpt.omitted, "earlier line");
            self.line(DIM, &format!("  … {omitted}"));
        }
        let style = if finished.result.is_error { RED } else { DIM };
        for line in excerpt.lines {
            self.line(style, &format!("  {line:.300}"));
        }
    }

    fn notice(&mut self, notice: &Notice) {
        match notice {
            Notice::Compacted {
                is_summarised,
                tokens_before,
                tokens_after,
            } => {
                let how = if *is_summarised {
                    "summarised the conversation"
                } else {
                    "cut tool output"
                };
                let text = format!("{how}: about {tokens_before} tokens are now {tokens_after}");
                self.line(DIM, &text);
            }
            Notice::Context(text) => self.first_lines(text, CONTEXT_LINES),
            Notice::Mail(text) => self.first_lines(text, MAIL_LINES),
            Notice::SecretHidden { marker } => {
                let text = format!("a secret is hidden from the model as {marker}");
                self.line(DIM, &text);
            }
            Notice::Message {
                level: Level::Info,
                message,
            } => self.line(DIM, message),
            Notice::Message { message, .. } => self.line(YELLOW, &format!("warning: {message}")),
        }
    }

    fn turn_end(&mut self, end: &TurnEnd) {
        if end.report.started {
            self.footer(&end.report);
        } else if let Some(prompt) = &end.unstarted
            && end.report.outcome == Outcome::Interrupted
            && self.mode == Mode::Conversation
        {
            self.prompt(&headline(&prompt.text, 200));
            let fate = "[never started; the model gets it with your next prompt]";
            self.line(YELLOW, fate);
        }
    }

    fn footer(&mut self, report: &TurnReport) {
        if let Some(error) = &report.error
            && self.mode == Mode::Conversation
        {
            let style = match report.outcome {
                Outcome::Failed => RED,
                _ => YELLOW,
            };
            self.line(style, &format!("[{}]", error.message));
        }
        let spend = &report.spend;
        if spend.calls > 0 {
            let steps = counted(spend.calls as usize, "step");
            let input = spend.usage.context_tokens();
            let output = spend.usage.output_tokens;
            let cost = spend.cost_text();
            let text = format!("{steps} · {input} tokens in, {output} out · cost {cost}");
            self.line(DIM, &text);
        }
    }

    fn first_lines(&mut self, text: &str, count: usize) {
        for line in text.lines().take(count) {
            self.line(DIM, &headline(line, 300));
        }
    }

    fn line(&mut self, style: Style, text: &str) {
        self.end_line();
        let stream = match self.mode {
            Mode::Conversation => Stream::Out,
            _ => Stream::Err,
        };
        stream.line(style, text);
    }

    fn stream(&mut self, text: &str) {
        if !text.is_empty() {
            Stream::Out.write(PLAIN, text);
            self.is_mid_line = !text.ends_with('\n');
        }
    }
}

/// Says which commands answer a request, for when there is no terminal to ask at.
pub fn print_how_to_answer(session_id: &str, request: &PermissionRequest) {
    let target = format!("{session_id} --request {}", request.request_id);
    output::note(format!(
        "Waiting for `wstack approve {target}`, or the same with `deny`."
    ));
}

/// Prints all that a person needs to see before answering a request.
pub fn print_request(request: &PermissionRequest) {
    Stream::Err.line(
        YELLOW.bold(),
        format!("? {}", parts::request_title(request)),
    );
    if let Some(reason) = &request.blocked {
        Stream::Err.line(RED, format!("  {reason}"));
    }
    if let Some(reason) = &request.reason {
        Stream::Err.line(RED, format!("  {}", reason.message));
    }
    let diff = request.diff.as_deref().unwrap_or_default();
    for line in diff.lines().take(DIFF_LINES) {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => CYAN,
            _ => PLAIN,
        };
        Stream::Err.line(style, format!("  {line}"));
    }
    let omitted = diff.lines().count().saturating_sub(DIFF_LINES);
    if omitted > 0 {
        let text = format!("  … {omitted} more lines; `wstack sessions export` has them");
        Stream::Err.line(YELLOW, text);
    }
    if !request.always.is_empty() {
        let rules = request.always.join(", ");
        Stream::Err.line(DIM, format!("  always allows {rules} in this project"));
    }
}
