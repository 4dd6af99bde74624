//! Tool calls, in few lines.

use serde_json::Value;
use wstack_protocol::text::{counted, headline};
use wstack_protocol::{Timestamp, ToolResult};

use crate::output::{BOLD, DIM, GREEN, PLAIN, RED};
use crate::ui::Line;
use crate::ui::parts::{diff_line, duration};

const RESULT_LINES: usize = 4;
const CHANGE_LINES: usize = 12;
/// What these found is for the model; a person wants to see what commands said.
const FINDERS: [&str; 11] = [
    "read",
    "glob",
    "grep",
    "tree",
    "diff",
    "json",
    "fetch",
    "search",
    "tool_search",
    "tool_help",
    "browser_snapshot",
];

pub struct Call {
    pub id: String,
    pub name: String,
    pub subject: String,
    pub input: Value,
    pub began: Timestamp,
}

impl Call {
    pub fn heading(&self, mark: Line) -> Line {
        mark.and(BOLD, &self.name).and(
            PLAIN,
            format!(" {}", headline(&self.subject, 500)).trim_end(),
        )
    }

    /// `was_shown` if a request for approval has had its change.
    pub fn finished(
        &self,
        result: &ToolResult,
        ended: Timestamp,
        was_shown: bool,
        width: usize,
    ) -> Vec<Line> {
        let mut heading = self.heading(if result.is_error {
            Line::of(RED, "✗ ")
        } else {
            Line::of(GREEN, "● ")
        });
        let said: Vec<_> = result
            .content
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let is_quiet = !result.is_error && FINDERS.contains(&self.name.as_str());
        let remark = match ended.duration_since(self.began).as_secs().unsigned_abs() {
            _ if is_quiet && said.len() > 1 => format!(" · {} lines", said.len()),
            seconds @ 2.. => format!(" · {}", duration(seconds)),
            _ => String::new(),
        };
        heading = heading
            .clipped(width.saturating_sub(remark.len()))
            .and(DIM, remark);

        let mut body = if was_shown || result.is_error {
            Vec::new()
        } else {
            self.change()
        };
        let skipped = if self.name == "todo" {
            0
        } else {
            said.len().saturating_sub(RESULT_LINES)
        };
        if !is_quiet {
            body.extend(
                (skipped > 0)
                    .then(|| Line::of(DIM, format!("… {} · ctrl+o", lines(skipped, "earlier")))),
            );
            let style = if result.is_error { RED } else { DIM };
            let shown = said[skipped..]
                .iter()
                .filter(|line| **line != "[no output]");
            body.extend(shown.map(|line| Line::of(style, &line[..line.floor_char_boundary(1000)])));
        }
        let margin = Line::of(PLAIN, "  ");
        // A refusal's reason is worth reading to its end.
        let fitted = |line: Line| {
            line.clipped(if result.is_error {
                3 * width
            } else {
                width.saturating_sub(2)
            })
            .under(&margin, &margin)
        };
        [heading]
            .into_iter()
            .chain(body.into_iter().map(fitted))
            .collect()
    }

    /// The start of what an edit or a patch did.
    fn change(&self) -> Vec<Line> {
        let text = |field: &str| self.input[field].as_str().unwrap_or_default();
        let (mut old, mut new) = (
            Vec::from_iter(text("old_string").lines()),
            Vec::from_iter(text("new_string").lines()),
        );
        let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        while old.len() > same && new.len() > same && old.last() == new.last() {
            _ = (old.pop(), new.pop());
        }
        let signed = |sign: char, lines: &[&str]| {
            lines[same..]
                .iter()
                .map(|line| format!("{sign}{line}\n"))
                .collect::<String>()
        };
        let diff = match self.name.as_str() {
            "edit" => signed('-', &old) + &signed('+', &new),
            "patch" => text("patch").into(),
            _ => return Vec::new(),
        };
        let left_out = diff.lines().count().saturating_sub(CHANGE_LINES);
        let rest = (left_out > 0).then(|| Line::of(DIM, format!("… {}", lines(left_out, "more"))));
        diff.lines()
            .take(CHANGE_LINES)
            .map(diff_line)
            .chain(rest)
            .collect()
    }
}

fn lines(count: usize, kind: &str) -> String {
    counted(count, &format!("{kind} line"))
}
