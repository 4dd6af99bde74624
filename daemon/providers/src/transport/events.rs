//! Cuts the bytes of a streamed response into server-sent events, or into lines.

use eventsource_stream::{Event, EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, stream};
use wstack_api::{Error, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Parses server-sent events.
///
/// The parser is given whole lines, because it reads an unfinished line again for each chunk. It is
/// given no byte order mark, because one makes it panic.
pub(super) fn server_sent(
    chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>,
) -> impl Stream<Item = Result<Event, EventStreamError<Error>>> {
    let mut unfinished = Vec::new();
    let mut has_begun = false;
    let whole_lines = chunks.fuse().map(move |chunk| {
        let chunk = chunk?;
        let chunk = chunk.as_ref();
        let Some(end) = chunk.iter().rposition(|byte| b"\r\n".contains(byte)) else {
            unfinished.extend(chunk);
            return Ok(Vec::new());
        };
        let mut lines = std::mem::replace(&mut unfinished, chunk[end + 1..].to_vec());
        lines.extend(&chunk[..=end]);
        let mut rest = &lines[..];
        while !has_begun && let Some(after) = rest.strip_prefix(BYTE_ORDER_MARK) {
            rest = after;
        }
        has_begun = true;
        Ok::<_, Error>(rest.to_vec())
    });
    whole_lines.eventsource()
}

/// Yields each line that is not blank. A last line without its newline was cut, and is dropped.
pub(super) fn lines(
    chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>,
) -> impl Stream<Item = Result<String>> {
    let mut line = Vec::new();
    chunks.flat_map(move |chunk| {
        let chunk = match chunk {
            Ok(chunk) => chunk,
            Err(error) => return stream::iter(vec![Err(error)]),
        };
        let mut finished = Vec::new();
        for piece in chunk.as_ref().split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            if line.ends_with(b"\n") && !line.trim_ascii().is_empty() {
                finished.push(Ok(String::from_utf8_lossy(&line).into_owned()));
                line.clear();
            }
        }
        stream::iter(finished)
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::mutation::{DEEP, chunks, generators, mutant};

    fn data<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let events = server_sent(stream::iter(chunks.into_iter().map(Ok)));
        events
            .map(|event| event.unwrap().data)
            .collect()
            .now_or_never()
            .unwrap()
    }

    #[test]
    fn events_are_the_same_however_the_bytes_arrive() {
        let sample = "\u{feff}data: é\n\n: alive\nevent: a\r\ndata:1\rdata: 2\r\n\r\ndata: cut\n";
        assert_eq!(data([sample.as_bytes()]), ["é", "1\n2"]);
        for mut random in generators(200) {
            let text = mutant(&[sample], &mut random);
            assert_eq!(
                data(chunks(text.as_bytes(), &mut random)),
                data([text.as_bytes()]),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_long_line_may_arrive_a_byte_at_a_time() {
        let long = "a".repeat(DEEP);
        assert_eq!(
            data(format!("data: {long}\n\n").as_bytes().chunks(1)),
            [long]
        );
    }
}
