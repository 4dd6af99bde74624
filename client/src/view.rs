//! Events, as a person or a script sees them.

use std::collections::HashMap;
use std::io::IsTerminal;

use anstyle::Style;
use wstack_protocol::text::headline;
use wstack_protocol::{
    Block, Event, EventKind, Level, Outcome, PermissionRequest, Result, ToolResult, TurnReport,
};

use crate::output::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, Stream, YELLOW};
use crate::progress::Doing;
use crate::ui::parts;

const RESULT_LINES: usize = 4;
const DIFF_LINES: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// One event a line.
    Json,
    /// Progress on stderr; the reply on stdout, streamed if that is a terminal.
    Turn,
    /// The whole conversation on stdout.
    Transcript,
    Silent,
}

pub struct View {
    mode: Mode,
    streams: bool,
    /// Bytes of the current reply that are on the screen.
    streamed: usize,
    mid_line: bool,
    thinking: bool,
    /// What the provider is doing before its reply, and how far it is.
    progress: Option<(String, u8)>,
    /// Calls that have started and have no result yet.
    running: Vec<String>,
    /// Prompts by turn, until it starts.
    queued: HashMap<String, String>,
}

impl View {
    pub fn new(mode: Mode) -> Self {
        let streams = mode == Mode::Transcript || std::io::stdout().is_terminal();
        Self {
            mode,
            streams,
            streamed: 0,
            mid_line: false,
            thinking: false,
            progress: None,
            running: Vec::new(),
            queued: HashMap::new(),
        }
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        match self.mode {
            Mode::Json => return output::json_line(event),
            Mode::Silent => return Ok(()),
            Mode::Turn | Mode::Transcript => {}
        }
        let whole = self.mode == Mode::Transcript;
        let earlier = self.progress.take();
        match &event.kind {
            EventKind::ProviderProgress { doing, percent } => {
                // A terminal has the bar; a log gets a line for each tenth.
                let is_news =
                    earlier.is_none_or(|(what, done)| what != *doing || done / 10 != percent / 10);
                if is_news && !crate::progress::has_a_place() {
                    self.line(DIM, &parts::progress(doing, *percent));
                }
                self.progress = Some((doing.clone(), *percent)).filter(|it| it.1 < 100);
            }
            EventKind::TurnStarted { prompt, .. } | EventKind::TurnSteered { prompt, .. }
                if whole =>
            {
                prompt
                    .lines()
                    .for_each(|line| self.line(BOLD, &format!("> {line}")));
            }
            EventKind::TurnStarted { model, mode, .. } => {
                let (mode, session) = (
                    mode.as_ref().map(|id| format!("{id} mode")),
                    &event.session_id,
                );
                let words = [
                    Some(model.clone()).filter(|it| !it.is_empty()),
                    mode,
                    Some(format!("session {session}")),
                ];
                self.line(
                    DIM,
                    &words.into_iter().flatten().collect::<Vec<_>>().join(" · "),
                )
            }
            EventKind::CommandOutput { text } if self.streams => {
                self.stream(Some(text));
                self.end_line();
            }
            EventKind::ContextCompacted(it) => {
                let how = if it.summary.is_some() {
                    "summarised the conversation"
                } else {
                    "cut tool output"
                };
                self.line(
                    DIM,
                    &format!(
                        "{how}: about {} tokens are now {}",
                        it.tokens_before, it.tokens_after
                    ),
                );
            }
            EventKind::TurnSteered { prompt, .. } => {
                self.line(BOLD, &format!("> {}", headline(prompt, 200)))
            }
            EventKind::TurnSuspended { .. } => self.line(DIM, "paused while the daemon restarts"),
            EventKind::ThinkingDelta { .. } if !std::mem::replace(&mut self.thinking, true) => {
                self.line(DIM, "thinking…")
            }
            // After a new subscription, the text so far comes again.
            EventKind::TextDelta { text, offset } if self.streams => {
                self.stream(text.get(self.streamed.saturating_sub(*offset)..))
            }
            EventKind::ProviderResponse { content, .. } => self.reply(content),
            EventKind::ProviderRetry {
                delay_ms, error, ..
            } => {
                self.line(
                    YELLOW,
                    &format!(
                        "{}; trying again in {:.1} s",
                        error.message,
                        *delay_ms as f64 / 1000.0
                    ),
                );
            }
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                ..
            } => {
                self.running.push(call_id.clone());
                self.line(
                    CYAN,
                    format!("● {name} {}", headline(subject, 200)).trim_end(),
                );
            }
            EventKind::ToolResult(result) => self.tool_result(result),
            EventKind::MailDelivered { text, .. } => {
                text.lines()
                    .take(3 * RESULT_LINES)
                    .for_each(|line| self.line(DIM, &headline(line, 300)));
            }
            // Steering was shown when it was sent.
            EventKind::ContextAdded { source, text } if source != "steering" => {
                text.lines()
                    .take(RESULT_LINES)
                    .for_each(|line| self.line(DIM, &headline(line, 300)));
            }
            EventKind::Notice {
                level: Level::Info,
                message,
            } => self.line(DIM, message),
            EventKind::Notice { message, .. } => self.line(YELLOW, &format!("warning: {message}")),
            EventKind::SecretRedacted { marker } => self.line(
                DIM,
                &format!("a secret is hidden from the model as {marker}"),
            ),
            EventKind::TurnQueued {
                turn_id, prompt, ..
            } if whole => _ = self.queued.insert(turn_id.clone(), headline(prompt, 200)),
            EventKind::TurnCompleted(report) => match self.queued.remove(&report.turn_id) {
                _ if report.started => self.footer(report),
                Some(prompt) if report.outcome == Outcome::Interrupted => {
                    self.line(BOLD, &format!("> {prompt}"));
                    self.line(
                        YELLOW,
                        "[never started; the model gets it with your next prompt]",
                    );
                }
                _ => {}
            },
            _ => {}
        }
        if event.kind.ends_reply() {
            (self.streamed, self.thinking) = (0, false);
        }
        Ok(())
    }

    /// Prints a finished turn's answer, unless it has been shown already.
    pub fn answer(&self, report: &TurnReport) {
        if self.mode == Mode::Turn && !self.streams {
            output::result(&report.answer);
        }
    }

    /// What to say during a silence. `None` where that would break into other output.
    pub fn doing(&self) -> Option<Doing<'static>> {
        let doing = match (self.mode, &self.progress) {
            (Mode::Silent, _) => Doing::Waiting("waiting for the session"),
            (_, Some((doing, percent))) => Doing::Measured(parts::progress(doing, *percent)),
            _ if self.running.is_empty() => Doing::Waiting("waiting for the model"),
            _ => Doing::Waiting("running"),
        };
        (self.mode != Mode::Json && !self.mid_line).then_some(doing)
    }

    pub fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            Stream::Out.write(PLAIN, "\n");
        }
    }

    fn line(&mut self, style: Style, text: &str) {
        self.end_line();
        if self.mode == Mode::Transcript {
            Stream::Out
        } else {
            Stream::Err
        }
        .line(style, text);
    }

    fn stream(&mut self, text: Option<&str>) {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return;
        };
        Stream::Out.write(PLAIN, text);
        self.streamed += text.len();
        self.mid_line = !text.ends_with('\n');
    }

    fn reply(&mut self, content: &[Block]) {
        let text = Block::text_of(content);
        if self.streams {
            self.stream(text.get(self.streamed..));
            self.end_line();
        } else if content.iter().any(|block| block.as_call().is_some()) && !text.trim().is_empty() {
            self.line(PLAIN, text.trim());
        }
    }

    fn tool_result(&mut self, result: &ToolResult) {
        match self.running.iter().position(|id| *id == result.call_id) {
            Some(position) => _ = self.running.remove(position),
            None => self.line(RED, &format!("✗ {}", result.name)),
        }
        // What a search or a read found is for the model; a person wants to see what commands said.
        if !result.is_error
            && ["read", "glob", "grep", "tool_search"].contains(&result.name.as_str())
        {
            return;
        }
        let lines: Vec<_> = result
            .content
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let skipped = if result.name == "todo" {
            0
        } else {
            lines.len().saturating_sub(RESULT_LINES)
        };
        if skipped > 0 {
            self.line(
                DIM,
                &format!(
                    "  … {skipped} earlier {}",
                    if skipped == 1 { "line" } else { "lines" }
                ),
            );
        }
        for line in &lines[skipped..] {
            let line: String = line.chars().take(300).collect();
            self.line(
                if result.is_error { RED } else { DIM },
                &format!("  {line}"),
            );
        }
    }

    fn footer(
        &mut self,
        TurnReport {
            spend,
            outcome,
            error,
            ..
        }: &TurnReport,
    ) {
        if let Some(error) = error.as_ref().filter(|_| self.mode == Mode::Transcript) {
            self.line(
                if *outcome == Outcome::Failed {
                    RED
                } else {
                    YELLOW
                },
                &format!("[{}]", error.message),
            );
        }
        if spend.calls > 0 {
            let (input, output, steps) = (
                spend.usage.context_tokens(),
                spend.usage.output_tokens,
                spend.calls,
            );
            let plural = if steps == 1 { "" } else { "s" };
            self.line(
                DIM,
                &format!(
                    "{steps} step{plural} · {input} tokens in, {output} out · cost {}",
                    spend.cost_text()
                ),
            );
        }
    }
}

pub fn how_to_answer(session_id: &str, request: &PermissionRequest) {
    let target = format!("{session_id} --request {}", request.request_id);
    output::note(format!(
        "Waiting for `wstack approve {target}`, or the same with `deny`."
    ));
}

/// All that a person needs to see before answering.
pub fn request(request: &PermissionRequest) {
    let whose = request
        .agent
        .as_ref()
        .map(|agent| format!("{agent}: "))
        .unwrap_or_default();
    Stream::Err.line(
        YELLOW.bold(),
        format!("? {whose}{} {}", request.tool, request.subject),
    );
    request
        .blocked
        .iter()
        .for_each(|reason| Stream::Err.line(RED, format!("  {reason}")));
    let lines: Vec<_> = request.diff.iter().flat_map(|diff| diff.lines()).collect();
    for line in lines.iter().take(DIFF_LINES) {
        let style = [("+", GREEN), ("-", RED), ("@", CYAN)]
            .into_iter()
            .find(|(start, _)| line.starts_with(start));
        Stream::Err.line(style.map_or(PLAIN, |(_, style)| style), format!("  {line}"));
    }
    if lines.len() > DIFF_LINES {
        Stream::Err.line(
            YELLOW,
            format!(
                "  … {} more lines; `wstack sessions export` has them",
                lines.len() - DIFF_LINES
            ),
        );
    }
    if !request.always.is_empty() {
        Stream::Err.line(
            DIM,
            format!(
                "  always allows {} in this project",
                request.always.join(", ")
            ),
        );
    }
}
