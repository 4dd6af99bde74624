//! The webhook as one session posts to it, with that session's counters and health.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::task::JoinHandle;
use wstack_api::{Counter, Health, Host, Http, Result};

use super::endpoint::Endpoint;
use super::notification::Notification;
use super::{Config, Outboxes};

/// A slow webhook must not cost a connection for every failed call.
const MAX_UNDER_WAY: u32 = 16;

pub struct Webhook {
    pub endpoint: Arc<Endpoint>,
    outboxes: Arc<Outboxes>,
    max_failures: u32,
    failures_in_a_row: AtomicU32,
    under_way: AtomicU32,
    health: Arc<Health>,
    sent: Counter,
    failed: Counter,
    suppressed: Counter,
}

impl Webhook {
    pub fn open(config: &Config, host: &Host) -> Result<Option<Arc<Self>>> {
        let Some(endpoint) = Endpoint::of(config)? else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self {
            endpoint: endpoint.into(),
            outboxes: host.daemon_shared(),
            max_failures: config.max_consecutive_failures.get(),
            failures_in_a_row: AtomicU32::default(),
            under_way: AtomicU32::default(),
            health: host.health().clone(),
            sent: host.counter("sent"),
            failed: host.counter("failed"),
            suppressed: host.counter("suppressed"),
        })))
    }

    /// For a notification that can be done without. A refusal is counted.
    pub fn admits_more(&self) -> bool {
        let admits = self.failures_in_a_row.load(Ordering::Relaxed) < self.max_failures
            && self.under_way.load(Ordering::Relaxed) < MAX_UNDER_WAY;
        self.suppressed.add((!admits).into());
        admits
    }

    /// Sends a notification, also after the turn has ended and its session has left memory. One for
    /// ntfy or Slack waits its turn in the outbox, because those limit the rate of all posts.
    pub fn send(
        self: &Arc<Self>,
        http: Arc<dyn Http>,
        notification: Notification,
    ) -> JoinHandle<Result<()>> {
        let webhook = self.clone();
        self.under_way.fetch_add(1, Ordering::Relaxed);
        if self.endpoint.is_for_people() {
            let delivery = self.outboxes.send(&self.endpoint, http, notification);
            return tokio::spawn(async move { webhook.record(delivery.await) });
        }
        tokio::spawn(async move {
            let outcome = webhook.endpoint.post(&*http, &[&notification]).await;
            webhook.record(outcome.map_err(Into::into))
        })
    }

    fn record(&self, outcome: Result<()>) -> Result<()> {
        self.under_way.fetch_sub(1, Ordering::Relaxed);
        match &outcome {
            Ok(()) => {
                self.failures_in_a_row.store(0, Ordering::Relaxed);
                self.health.recovered("webhook");
                self.sent.increment();
            }
            Err(error) => {
                let mut problem = error.message.clone();
                if let Some(hint) = &error.hint {
                    problem += &format!("; {hint}");
                }
                self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
                self.health.failed("webhook", &problem);
                self.failed.increment();
            }
        }
        outcome
    }
}
