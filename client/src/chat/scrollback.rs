//! The lines that the chat hands to the terminal's scrollback.

use anstyle::Style;
use wstack_protocol::Error;
use wstack_protocol::text::keep_ends;

use super::markdown::{Lines, Reply};
use crate::output::{BOLD, CYAN, PLAIN, RED};
use crate::ui::Line;

const MAX_PROMPT_BYTES: usize = 4000;

/// Collects lines until the next frame, and sets parts of different kinds off from each other.
#[derive(Default)]
pub struct Scrollback {
    /// The terminal's width in columns.
    pub width: usize,
    /// The lines that are final and have not been printed yet.
    settled: Vec<Line>,
    last_kind: Kind,
    reply: Reply,
}

/// What some lines are. An empty line comes between two kinds, and before each prompt.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Remark,
    Prompt,
    Reply,
    Call,
}

impl Scrollback {
    /// Adds what the person has said.
    pub fn prompt(&mut self, prompt: &str) {
        let mark = Line::of(CYAN.bold(), "› ");
        let text = keep_ends(prompt.into(), MAX_PROMPT_BYTES);
        self.add(Kind::Prompt, Line::block(&mark, BOLD, &text));
    }

    /// Adds more of the model's reply, which is Markdown.
    pub fn reply(&mut self, text: &str) {
        self.reply.push(text);
    }

    /// Makes all of the reply final.
    pub fn end_reply(&mut self) {
        let lines = self.reply.finish(self.width);
        self.add(Kind::Reply, lines);
    }

    /// Adds the lines of a finished call.
    pub fn call(&mut self, lines: Vec<Line>) {
        self.add(Kind::Call, lines);
    }

    /// Adds the lines of a request for approval, which are set off even from other calls.
    pub fn request(&mut self, lines: Vec<Line>) {
        self.last_kind = Kind::Remark;
        self.add(Kind::Call, lines);
    }

    /// Adds words of wstack's own.
    pub fn remark(&mut self, style: Style, text: &str) {
        self.lines(Line::block(&Line::default(), style, text));
    }

    /// Adds a remark that is already laid out.
    pub fn lines(&mut self, lines: Vec<Line>) {
        self.add(Kind::Remark, lines);
    }

    /// Adds an error, with its hint.
    pub fn error(&mut self, error: &Error) {
        let mut lines = Line::block(&Line::of(RED.bold(), "error: "), PLAIN, &error.message);
        if let Some(hint) = &error.hint {
            lines.extend(Line::block(&Line::of(CYAN.bold(), " hint: "), PLAIN, hint));
        }
        self.lines(lines);
    }

    /// Returns the lines to print now, and the end of the reply, which may still change.
    pub fn take_lines(&mut self) -> Lines {
        let Lines {
            settled,
            mut unsettled,
        } = self.reply.advance(self.width);
        self.add(Kind::Reply, settled);
        if !unsettled.is_empty() && self.last_kind != Kind::Reply {
            unsettled.insert(0, Line::default());
        }
        Lines {
            settled: std::mem::take(&mut self.settled),
            unsettled,
        }
    }

    fn add(&mut self, kind: Kind, lines: Vec<Line>) {
        if lines.is_empty() {
            return;
        }
        if kind != self.last_kind || kind == Kind::Prompt {
            self.settled.push(Line::default());
        }
        self.last_kind = kind;
        self.settled.extend(lines);
    }
}
