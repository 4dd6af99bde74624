//! What a page has logged and requested, in bounded memory.

use std::collections::VecDeque;

use jiff::Timestamp;

const MAX_PENDING_TRACE_BYTES: usize = 256 << 10;

/// A page's console, its requests, and the notes that the next answer will carry.
#[derive(Default)]
pub struct Evidence {
    pub errors: Log,
    pub messages: Log,
    pub failures: Log,
    pub finished_requests: usize,
    /// The notes for the next answer, about dialogs, blocked requests and new tabs.
    pub notes: Log,
    /// The number of console errors and failed requests that no answer has mentioned.
    pub unmentioned: usize,
    /// The lines of the trace that have yet to be written, or `None` if there is no trace.
    pub trace: Option<String>,
}

impl Evidence {
    /// Records a console message.
    pub fn console(&mut self, is_error: bool, line: String) {
        self.trace("console", &line);
        self.unmentioned += usize::from(is_error);
        if is_error {
            self.errors.add(line)
        } else {
            self.messages.add(line)
        }
    }

    /// Records how a request ended.
    pub fn request(&mut self, has_failed: bool, line: String) {
        self.trace("request", &line);
        self.finished_requests += 1;
        if has_failed {
            self.unmentioned += 1;
            self.failures.add(line);
        }
    }

    /// Adds a note to the next answer.
    pub fn note(&mut self, line: String) {
        self.trace("note", &line);
        self.notes.add(line);
    }

    /// Adds a line to the trace, if there is one and it has room.
    pub fn trace(&mut self, kind: &str, line: &str) {
        if let Some(trace) = self
            .trace
            .as_mut()
            .filter(|trace| trace.len() < MAX_PENDING_TRACE_BYTES)
        {
            *trace += &format!("{:.3} {kind:7} {line}\n", Timestamp::now());
        }
    }

    /// Forgets the console and the requests. Errors from before a reload would pass for errors that
    /// the last edit did not fix.
    pub fn start_afresh(&mut self) {
        *self = Self {
            notes: std::mem::take(&mut self.notes),
            trace: self.trace.take(),
            ..Self::default()
        };
    }
}

/// The latest distinct lines, each with how often it came.
#[derive(Default)]
pub struct Log {
    lines: VecDeque<(String, usize)>,
    dropped: usize,
}

impl Log {
    const KEPT: usize = 12;

    fn add(&mut self, line: String) {
        match self.lines.iter_mut().find(|(known, _)| *known == line) {
            Some((_, count)) => *count += 1,
            None => self.lines.push_back((line, 1)),
        }
        if self.lines.len() > Self::KEPT {
            self.dropped += self.lines.pop_front().map_or(0, |(_, count)| count);
        }
    }

    /// Returns how many lines were added, repeats included.
    pub fn count(&self) -> usize {
        self.dropped + self.lines.iter().map(|(_, count)| count).sum::<usize>()
    }

    /// Returns the lines that were kept, after one that counts the others.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let dropped = (self.dropped > 0).then(|| format!("{} earlier ones left out", self.dropped));
        dropped
            .into_iter()
            .chain(self.lines.iter().map(|(line, count)| match count {
                1 => line.clone(),
                _ => format!("{line} ({count} times)"),
            }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_only_its_end_is_kept() {
        let mut log = Log::default();
        for number in (0..1000).chain([999]) {
            log.add(number.to_string());
        }
        let lines: Vec<_> = log.lines().collect();
        assert_eq!((log.count(), lines.len()), (1001, 13));
        assert_eq!(
            [&lines[0], &lines[12]],
            ["988 earlier ones left out", "999 (2 times)"]
        );
    }
}
