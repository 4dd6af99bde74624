//! The rows under the conversation: what is going on, the editor or a question, and the status
//! line.

use wstack_protocol::Timestamp;
use wstack_protocol::text::headline;

use super::Chat;

use crate::output::{CYAN, DIM, PLAIN, RED, YELLOW};
use crate::ui::{Frame, Line, parts};

const MOST_LISTED: usize = 4;

impl Chat {
    pub(super) fn frame(&self, unsettled: &[Line], width: usize, height: usize) -> Frame {
        let editor_height = (height / 3).max(1);
        let mut input = self.editor_frame(width, editor_height);
        input.rows.push(self.status(width));

        let mut rows: Vec<_> = unsettled
            .iter()
            .flat_map(|line| line.wrapped(width))
            .collect();
        rows.push(Line::default());
        let activity = self.activity();
        rows.extend(
            activity
                .iter()
                .map(|line| line.clipped(width))
                .chain((!activity.is_empty()).then(Line::default)),
        );
        let question = self.question.iter().filter(|it| it.is_open());
        rows.extend(question.flat_map(|it| it.rows(self.editor.text(), width)));
        let cursor = input.cursor.map(|(row, column)| (row + rows.len(), column));
        Frame {
            rows: [rows, input.rows].concat(),
            cursor,
        }
    }

    fn editor_frame(&self, width: usize, height: usize) -> Frame {
        let mut frame = self
            .editor
            .frame(&Line::of(CYAN.bold(), "› "), width, height);
        if self.editor.text().is_empty() {
            let advice = match self.transcript.is_busy() && !self.is_offline {
                _ if self.question.as_ref().is_some_and(|it| it.is_open()) => {
                    "Enter answers · arrows or a letter choose"
                }
                true => "Type to steer · esc interrupts · ctrl+d leaves it running",
                false => "Describe a task · / for commands · @ for files · /help",
            };
            frame.rows[0] = frame.rows[0].clone().and(DIM, advice).clipped(width);
        }
        frame
            .rows
            .extend(self.completion.rows(width, height.min(8)));
        frame
    }

    fn activity(&self) -> Vec<Line> {
        let transcript = &self.transcript;
        if self.is_offline {
            return vec![Line::of(
                YELLOW,
                "The daemon is not running. Your next prompt starts it.",
            )];
        }
        let spinner = Line::of(CYAN, parts::spinner());
        let since = |then: Timestamp| format!(" · {}", parts::distance(then));
        let calls = transcript.running.iter().take(MOST_LISTED);
        let mut lines: Vec<_> = calls
            .map(|call| {
                call.heading(spinner.clone())
                    .clipped(60)
                    .and(DIM, since(call.began))
            })
            .collect();
        match transcript.turn {
            _ if !lines.is_empty() => {}
            Some(_) if self.question.as_ref().is_some_and(|it| it.is_open()) => {}

            Some(began) => {
                let thought = transcript
                    .thinking
                    .trim_end()
                    .rsplit(['\n', '.'])
                    .find(|it| !it.trim().is_empty());
                let usual = if thought.is_some() {
                    "Thinking"
                } else {
                    "Working"
                };
                let doing = transcript.progress.as_deref().unwrap_or(usual);
                let thought = thought
                    .map(|it| format!(" · {}", it.trim()))
                    .unwrap_or_default();
                lines.push(
                    spinner
                        .and(PLAIN, doing)
                        .and(DIM, since(began))
                        .and(DIM.italic(), thought),
                );
            }
            None => {}
        }
        let steering = transcript
            .steering
            .iter()
            .map(|prompt| ("next step", prompt));
        let queued = transcript
            .queued
            .iter()
            .filter(|_| transcript.turn.is_some())
            .map(|(_, prompt)| ("next turn", prompt));
        let waiting = |(when, prompt): (&str, &String)| {
            Line::of(DIM, format!("↳ {when}: {}", headline(prompt, 200)))
        };
        let sending = self.outbox.prompts().map(|prompt| ("sending", prompt));
        lines.extend(
            sending
                .chain(steering)
                .chain(queued)
                .take(MOST_LISTED)
                .map(waiting),
        );
        lines
    }

    /// On a narrow screen, the parts that matter least go.
    fn status(&self, width: usize) -> Line {
        let (transcript, options) = (&self.transcript, &self.options);
        let context = match (transcript.meter.context_tokens, self.window_tokens) {
            (tokens, Some(window)) => {
                let percent = (tokens * 100).div_ceil(window.max(1));
                (
                    if percent >= 75 { YELLOW } else { DIM },
                    format!("{percent}% context"),
                )
            }
            (tokens, None) => (DIM, format!("{}k tokens", tokens.div_ceil(1000))),
        };
        let approvals = match () {
            () if options.yolo == Some(true) => Some((RED, "yolo".into())),
            () => options
                .accept_edits
                .then(|| (YELLOW, "accepts edits".into())),
        };
        let cost = match transcript.meter.spend.cost_usd {
            None if transcript.meter.spend.calls > 0 => "cost unknown".into(),
            _ => transcript.meter.spend.cost_text(),
        };
        let mode = options
            .mode
            .as_ref()
            .or(transcript.mode.as_ref())
            .map(|mode| (CYAN, format!("{mode} mode")));
        let model = self.model.as_deref().unwrap_or("no model");
        let parts = [
            (0, self.hint.map(|hint| (YELLOW, hint.into()))),
            (
                2,
                Some((
                    DIM,
                    if width < 100 {
                        model.split_once('/').map_or(model, |(_, id)| id)
                    } else {
                        model
                    }
                    .into(),
                )),
            ),
            (1, mode),
            (1, approvals),
            (2, Some(context)),
            (2, Some((DIM, cost))),
            (
                1,
                (!self.unread.is_empty())
                    .then(|| (YELLOW, format!("{} unread", self.unread.len()))),
            ),
            (
                3,
                self.session
                    .as_ref()
                    .map(|session| (DIM, session.label.clone())),
            ),
        ];
        let up_to = |rank: u8| {
            let shown = parts
                .iter()
                .filter(|(own, _)| *own <= rank)
                .filter_map(|(_, part)| part.as_ref());
            shown.fold(Line::default(), |line, (style, text)| {
                let gap = if line.is_empty() { "  " } else { " · " };
                line.and(DIM, gap).and(*style, text)
            })
        };
        Some(up_to(3))
            .filter(|line| line.width() <= width)
            .unwrap_or_else(|| up_to(2).clipped(width))
    }
}
