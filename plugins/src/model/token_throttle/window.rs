//! The tokens that one account has used in the last minute, and the calls that wait for room.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use wstack_api::lock;

const SPAN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Window {
    /// Granted in order of arrival, so that small calls cannot starve a large one.
    queue: tokio::sync::Mutex<()>,
    ledger: Mutex<Ledger>,
    corrected: Notify,
}

impl Window {
    /// A ticket, if nobody is waiting and there is room.
    pub fn try_enter(&self, tokens: u64, limit: u64) -> Option<u64> {
        let _first = self.queue.try_lock().ok()?;
        lock(&self.ledger)
            .reserve(tokens, limit, Instant::now())
            .ok()
    }

    /// Waits for a ticket. Dropping the future gives up its place, and has used nothing.
    pub async fn enter(&self, tokens: u64, limit: u64) -> u64 {
        let _first = self.queue.lock().await;
        loop {
            let corrected = self.corrected.notified();
            let reserved = lock(&self.ledger).reserve(tokens, limit, Instant::now());
            match reserved {
                Ok(ticket) => return ticket,
                Err(wait) => _ = tokio::time::timeout(wait, corrected).await,
            }
        }
    }

    /// A ticket whether there is room or not.
    pub fn push_in(&self, tokens: u64) -> u64 {
        lock(&self.ledger).add(tokens, Instant::now())
    }

    /// Replaces an estimate with what the call used, which counts from now.
    pub fn settle(&self, ticket: u64, tokens: u64) {
        let mut ledger = lock(&self.ledger);
        ledger.uses.retain(|it| it.ticket != ticket);
        ledger.add(tokens, Instant::now());
        self.corrected.notify_waiters();
    }

    pub fn used(&self) -> u64 {
        lock(&self.ledger).used(Instant::now())
    }
}

#[derive(Default)]
struct Ledger {
    /// Oldest first.
    uses: VecDeque<Use>,
    tickets: u64,
}

struct Use {
    ticket: u64,
    at: Instant,
    tokens: u64,
}

impl Ledger {
    fn used(&mut self, now: Instant) -> u64 {
        self.uses.retain(|it| now.duration_since(it.at) < SPAN);
        self.uses
            .iter()
            .fold(0, |sum, it| sum.saturating_add(it.tokens))
    }

    /// A ticket, or how long until there is room. A call that is larger than the limit needs an
    /// empty window.
    fn reserve(&mut self, tokens: u64, limit: u64, now: Instant) -> Result<u64, Duration> {
        let mut excess = self.used(now).saturating_sub(limit.saturating_sub(tokens));
        if excess == 0 {
            return Ok(self.add(tokens, now));
        }
        let last_to_go = self.uses.iter().find(|it| {
            excess = excess.saturating_sub(it.tokens);
            excess == 0
        });
        Err(last_to_go.map_or(SPAN, |it| SPAN - now.duration_since(it.at)))
    }

    fn add(&mut self, tokens: u64, at: Instant) -> u64 {
        self.tickets += 1;
        self.uses.push_back(Use {
            ticket: self.tickets,
            at,
            tokens,
        });
        self.tickets
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn room_returns_as_uses_grow_a_minute_old() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        let mut wait = |tokens, second| {
            ledger
                .reserve(tokens, 100, start + Duration::from_secs(second))
                .err()
                .map(|it| it.as_secs())
        };
        assert_eq!([wait(60, 0), wait(40, 10)], [None, None]);
        assert_eq!(
            [wait(60, 20), wait(61, 20), wait(500, 20)],
            [Some(40), Some(50), Some(50)]
        );
        assert_eq!([wait(500, 70), wait(1, 71)], [None, Some(59)]);
    }

    #[tokio::test]
    async fn a_small_call_waits_behind_a_large_one_until_that_gives_up() {
        let (window, mut cx) = (Window::default(), Context::from_waker(Waker::noop()));
        window.push_in(50);
        let (mut large, mut small) = (
            Box::pin(window.enter(90, 100)),
            Box::pin(window.enter(10, 100)),
        );

        assert!(large.as_mut().poll(&mut cx).is_pending());
        assert!(small.as_mut().poll(&mut cx).is_pending());
        assert_eq!(window.try_enter(1, 100), None);

        drop(large);
        assert!(small.as_mut().poll(&mut cx).is_ready());
        assert_eq!(window.used(), 60);
    }
}
