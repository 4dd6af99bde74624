//! Lines from the end of a file towards its start, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};

/// No more of a line is searched by a pattern.
pub const MAX_LINE_BYTES: usize = 64 << 10;
const CHUNK_BYTES: u64 = 64 << 10;
/// Reading stops after this much, however few lines it held.
const MAX_READ_BYTES: u64 = 256 << 20;

pub struct Backwards<R> {
    reader: R,
    /// Bytes before this offset have not been read.
    unread: u64,
    stop_at: u64,
    /// Whole lines, oldest first.
    ready: VecDeque<Vec<u8>>,
    /// The earliest bytes read so far of a line whose start has not been reached.
    partial: Option<Vec<u8>>,
}

impl<R: Read + Seek> Backwards<R> {
    /// The lines between two offsets.
    pub fn new(reader: R, start: u64, end: u64) -> Self {
        let stop_at = start.max(end.saturating_sub(MAX_READ_BYTES));
        Self {
            reader,
            unread: end,
            stop_at,
            ready: VecDeque::new(),
            partial: None,
        }
    }

    /// Whether bytes after `start` were never given out as lines.
    pub fn has_more(&self, start: u64) -> bool {
        self.unread > start || !self.ready.is_empty()
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let start = self.stop_at.max(self.unread.saturating_sub(CHUNK_BYTES));
        let mut bytes = vec![0; (self.unread - start) as usize];
        self.reader.seek(SeekFrom::Start(start))?;
        self.reader.read_exact(&mut bytes)?;
        self.unread = start;
        match self.partial.take() {
            Some(partial) => bytes.extend(partial),
            None => _ = bytes.pop_if(|last| *last == b'\n'),
        }
        let lines = bytes.split(|byte| *byte == b'\n');
        self.ready = lines
            .map(|line| line[..line.len().min(MAX_LINE_BYTES)].to_vec())
            .collect();
        if start > self.stop_at {
            self.partial = self.ready.pop_front();
        }
        Ok(())
    }
}

impl<R: Read + Seek> Iterator for Backwards<R> {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.unread > self.stop_at {
            if let Err(cause) = self.read_chunk() {
                return Some(Err(cause));
            }
        }
        let line = self.ready.pop_back()?;
        Some(Ok(String::from_utf8_lossy(
            line.strip_suffix(b"\r").unwrap_or(&line),
        )
        .into_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_its_lines_in_reverse_and_long_ones_keep_their_start() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..crate::mutation::rounds(50) {
            let lengths = [
                0,
                1,
                80,
                CHUNK_BYTES as usize - 1,
                CHUNK_BYTES as usize,
                3 * MAX_LINE_BYTES,
            ];
            let line = |at: usize| {
                format!("{at}{}", "x".repeat(3 * MAX_LINE_BYTES))[..lengths[random.usize(..6)]]
                    .to_owned()
            };
            let mut text = Vec::from_iter((0..6).map(line)).join("\n");
            text.extend(random.bool().then_some('\n'));

            let read =
                Backwards::new(io::Cursor::new(&text), 0, text.len() as u64).map(Result::unwrap);

            assert!(
                read.eq(text
                    .lines()
                    .rev()
                    .map(|it| &it[..it.len().min(MAX_LINE_BYTES)]))
            );
        }
    }
}
