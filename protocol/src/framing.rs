//! Reads and writes messages, each of which is one JSON value on a line.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The longest line that the daemon accepts.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The longest prompt that a turn accepts.
pub const MAX_PROMPT_BYTES: usize = 2 << 20;

/// The outcome of reading one line.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Line(Vec<u8>),
    /// The limit was passed. Call [`skip_line`] before reading on.
    TooLong,
    End,
}

/// Reads one line with its ending, unless it has more than `limit` bytes before that.
pub async fn read_line(
    reader: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> io::Result<Frame> {
    let mut line = Vec::new();
    reader
        .take(limit as u64 + 1)
        .read_until(b'\n', &mut line)
        .await?;
    Ok(match line.last() {
        None => Frame::End,
        Some(&last) if last != b'\n' && line.len() > limit => Frame::TooLong,
        Some(_) => Frame::Line(line),
    })
}

/// Discards the rest of the current line without holding it in memory.
pub async fn skip_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
    while read_line(reader, 64 << 10).await? == Frame::TooLong {}
    Ok(())
}

/// Writes a JSON text and a line ending.
pub async fn write_line(
    writer: &mut (impl AsyncWrite + Unpin),
    mut json: String,
) -> io::Result<()> {
    json.push('\n');
    writer.write_all(json.as_bytes()).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{generators, mutant};

    #[tokio::test]
    async fn lines_within_the_limit_arrive_whatever_the_others_are_and_however_they_are_cut() {
        for mut random in generators(200) {
            let text = mutant(
                &["{\"a\":\"é\"}\n\n[1, 2, 3, 4, 5, 6]\r\nx\nend"],
                &mut random,
            );
            let limit = random.usize(..24);
            let mut reader =
                tokio::io::BufReader::with_capacity(random.usize(1..9), text.as_bytes());
            for line in text.split_inclusive('\n') {
                let frame = read_line(&mut reader, limit).await.unwrap();
                if line.trim_end_matches('\n').len() <= limit {
                    assert_eq!(frame, Frame::Line(line.into()), "{text:?}");
                } else {
                    assert_eq!(frame, Frame::TooLong, "{text:?}");
                    skip_line(&mut reader).await.unwrap();
                }
            }
            assert_eq!(read_line(&mut reader, limit).await.unwrap(), Frame::End);
        }
    }
}
