//! Server-sent events from a response's bytes.

use eventsource_stream::{Event, EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt};
use wstack_api::{Error, Result};

/// The crate gets whole lines, since it reads an open one again for each chunk. A byte order mark
/// makes it panic.
pub(crate) fn of(
    chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>,
) -> impl Stream<Item = Result<Event, EventStreamError<Error>>> {
    let (mut open, mut has_begun) = (Vec::new(), false);
    let whole_lines = chunks.fuse().map(move |chunk| {
        let chunk = chunk?;
        let chunk = chunk.as_ref();
        let Some(end) = chunk.iter().rposition(|it| b"\r\n".contains(it)) else {
            open.extend(chunk);
            return Ok(Vec::new());
        };
        let lines = [
            &std::mem::replace(&mut open, chunk[end + 1..].into()),
            &chunk[..=end],
        ]
        .concat();
        let mut rest = &lines[..];
        while !has_begun && let Some(after) = rest.strip_prefix("\u{feff}".as_bytes()) {
            rest = after;
        }
        has_begun = true;
        Ok::<_, Error>(rest.to_vec())
    });
    whole_lines.eventsource()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::mutation::{DEEP, chunks, generators, mutant};

    fn data<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let events = of(futures_util::stream::iter(chunks.into_iter().map(Ok)));
        events
            .map(|it| it.unwrap().data)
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
