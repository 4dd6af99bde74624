//! The test that the reader of every wire format must pass.

use std::sync::Mutex;

use wstack_api::{Block, Delta, Reply, Request, Usage, lock};

use crate::mutation::{each_mutant, nested};
use crate::wire::{Flow, Wire};

/// Checks that `wire` reads `events`, fails on any part of them, and survives damage to them.
///
/// Each line is one event. Together they say `é!` and call `ls` with `{"a":1}`, and only the last
/// one ends the reply.
pub(super) fn check(wire: &dyn Wire, events: &str) {
    let (reply, streamed) = replay(wire, events).unwrap();
    let calls: String = reply
        .content
        .iter()
        .filter_map(Block::as_call)
        .map(|call| format!("{} {}", call.name, call.input))
        .collect();
    assert_eq!(streamed.text, "é!");
    assert_eq!(Block::text_of(&reply.content), "é!");
    assert_eq!(calls, r#"ls {"a":1}"#);

    for (end, _) in events.match_indices('\n') {
        let start = &events[..end];
        assert!(replay(wire, start).is_none(), "{start}");
    }
    assert!(replay(wire, &nested("[", "", "]")).is_none());
    each_mutant(&[events], |events| {
        if let Some((reply, streamed)) = replay(wire, events) {
            // A reply that is cancelled costs what was streamed.
            assert_eq!(reply.usage, streamed.usage);
            assert!(streamed.usage.context_tokens() >= streamed.usage.input_tokens);
        }
    });
}

/// What a reader has passed on while it read.
#[derive(Default)]
struct Streamed {
    text: String,
    usage: Usage,
}

fn replay(wire: &dyn Wire, events: &str) -> Option<(Reply, Streamed)> {
    let streamed = Mutex::new(Streamed::default());
    let record = |delta: Delta<'_>| match delta {
        Delta::Text(text) => lock(&streamed).text += text,
        Delta::Usage(usage) => lock(&streamed).usage = usage,
        _ => {}
    };
    let mut reader = wire.reader(&Request::default(), &record);
    let mut flow = Flow::More;
    for event in events.lines() {
        flow = reader.read(event).ok()?;
        if flow == Flow::Done {
            break;
        }
    }
    let reply = reader.finish(flow)?;
    let streamed = std::mem::take(&mut *lock(&streamed));
    Some((reply, streamed))
}
