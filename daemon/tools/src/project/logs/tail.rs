//! Picking the lines that a call asks for.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::LazyLock;

use jiff::{SignedDuration, ZonedDateTime};
use regex::Regex;
use wstack_api::Output;

use super::backwards::Backwards;
use super::{WINDOW_LINES, timestamp};
use crate::text;
use crate::text::counted;

const MAX_SHOWN_BYTES: usize = 40_000;
const MAX_SHOWN_LINE_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Query {
    pub lines: usize,
    pub filter: Option<Regex>,
    pub age: Option<SignedDuration>,
}

#[derive(Default)]
pub struct Tail {
    /// Newest first.
    pub lines: Vec<String>,
    searched: usize,
    /// Why earlier lines that may fit are not shown.
    cut: Option<String>,
    /// Only known if an age was asked for.
    pub has_timestamps: bool,
}

impl Query {
    /// A line without a timestamp, such as one of a stack trace, is as old as the last one before
    /// it that has one.
    pub fn tail(
        &self,
        reader: impl Read + Seek,
        bytes: Range<u64>,
        now: &ZonedDateTime,
    ) -> io::Result<Tail> {
        let (mut source, mut tail) = (
            Backwards::new(reader, bytes.start, bytes.end),
            Tail::default(),
        );
        let oldest = self.age.map(|age| now.timestamp() - age);
        // How many of the lines are known to be recent enough.
        let (mut dated, mut size, mut is_full) = (0, 0, false);
        for line in source.by_ref().take(WINDOW_LINES) {
            let line = without_colors(line?);
            tail.searched += 1;
            let written = oldest.and_then(|_| timestamp::of(&line, now));
            tail.has_timestamps |= written.is_some();
            if written.is_some() && written < oldest {
                tail.cut = tail.cut.filter(|_| dated == tail.lines.len());
                tail.lines.truncate(dated);
                return Ok(tail);
            }
            if !is_full && self.filter.as_ref().is_none_or(|it| it.is_match(&line)) {
                let line = shortened(line);
                size += line.len() + 1;
                tail.cut = match tail.lines.len() {
                    shown if shown == self.lines => {
                        Some("earlier lines are left out; raise `lines` to see them".into())
                    }
                    _ if size > MAX_SHOWN_BYTES => {
                        Some("earlier lines do not fit; narrow them with `filter`".into())
                    }
                    _ => None,
                };
                is_full = tail.cut.is_some();
                tail.lines.extend((!is_full).then_some(line));
            }
            if oldest.is_none() || written.is_some() {
                dated = tail.lines.len();
                if is_full {
                    return Ok(tail);
                }
            }
        }
        if tail.cut.is_none() && source.has_more(bytes.start) {
            tail.cut = Some(format!(
                "only the last {} were searched; `grep` reads a whole file",
                counted(tail.searched, "line")
            ));
        }
        Ok(tail)
    }
}

impl Tail {
    pub fn is_of_empty_log(&self) -> bool {
        self.searched == 0
    }

    pub fn into_output(self) -> Output {
        let nothing = self.lines.is_empty().then(|| match self.searched {
            0 => "the log is empty".to_owned(),
            _ => "no line fits `filter` and `since`".to_owned(),
        });
        let text: String = self
            .lines
            .iter()
            .rev()
            .flat_map(|line| [line, "\n"])
            .collect();
        Output::from(text).with_note(nothing).with_note(self.cut)
    }
}

fn without_colors(line: String) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));
    if line.contains('\x1b') {
        ESCAPE.replace_all(&line, "").into_owned()
    } else {
        line
    }
}

fn shortened(line: String) -> String {
    if line.len() <= MAX_SHOWN_LINE_BYTES {
        return line;
    }
    let start = text::before_cut(&line[..line.floor_char_boundary(MAX_SHOWN_LINE_BYTES)]);
    format!("{start} [the rest of this line is left out]")
}
