//! What must hold for the reader of every wire format.

use std::sync::Mutex;

use wstack_api::{Block, Delta, Environment, Reply, Result, Stream, Usage, lock};

use crate::Connections;
use crate::http::{Endpoint, Flow};
use crate::mutation::{each_mutant, nested};

/// Gives each line to `read` as an event, as `Endpoint::stream` would.
pub fn feed(events: &str, mut read: impl FnMut(&str) -> Result<Flow>) -> Result<Flow> {
    events
        .lines()
        .map(&mut read)
        .find(|it| !matches!(it, Ok(Flow::More)))
        .unwrap_or(Ok(Flow::More))
}

/// `events` say `é!` and call `ls` with `{"a":1}`. Only the last one ends the reply.
pub fn check(events: &str, read: impl Fn(&Endpoint, &str, Stream<'_>) -> Result<Reply>) {
    let env = Environment::new(Default::default());
    let endpoint =
        Endpoint::new("test", "http://127.0.0.1", &env, &Connections::default()).unwrap();
    let replay = |events: &str| {
        let streamed = Mutex::new((String::new(), Usage::default()));
        let take = |delta: Delta<'_>| match delta {
            Delta::Text(text) => lock(&streamed).0 += text,
            Delta::Usage(usage) => lock(&streamed).1 = usage,
            _ => {}
        };
        read(&endpoint, events, &take)
            .map(|reply| (reply, lock(&streamed).clone()))
            .ok()
    };

    let (reply, (shown, _)) = replay(events).unwrap();
    let calls = reply
        .content
        .iter()
        .filter_map(Block::as_call)
        .map(|it| format!("{} {}", it.name, it.input));
    assert_eq!(
        (
            &*shown,
            &*Block::text_of(&reply.content),
            &*String::from_iter(calls)
        ),
        ("é!", "é!", r#"ls {"a":1}"#)
    );
    for (end, _) in events.match_indices('\n') {
        assert!(replay(&events[..end]).is_none(), "{}", &events[..end]);
    }
    assert!(replay(&nested("[", "", "]")).is_none());
    each_mutant(&[events], |events| {
        if let Some((reply, (_, counted))) = replay(events) {
            // A reply that is cancelled costs what was streamed.
            assert_eq!(reply.usage, counted);
            assert!(counted.context_tokens() >= counted.input_tokens);
        }
    });
}
