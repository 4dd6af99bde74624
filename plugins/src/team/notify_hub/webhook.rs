//! Delivery. Nothing that is reported from here holds the address or a header.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinHandle;
use wstack_api::{Counter, Error, Health, Host, Http, Result};

use super::Config;

/// A slow webhook must not cost a connection for every failed call.
const MAX_UNDER_WAY: u32 = 16;

pub struct Webhook {
    address: String,
    headers: BTreeMap<String, String>,
    timeout: Duration,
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
        let address = config.webhook_url.trim();
        if address.is_empty() {
            return Ok(None);
        }
        if !address.starts_with("https://") && !address.starts_with("http://") {
            return Err(Error::config(
                "`extensions.notify-hub.webhookUrl` must start with https:// or http://",
            ));
        }
        Ok(Some(Arc::new(Self {
            address: address.into(),
            headers: config.headers.clone(),
            timeout: Duration::from_millis(config.timeout_ms.get().into()),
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

    /// Goes on, up to the timeout, after the turn has ended and its session has left memory.
    pub fn send(self: &Arc<Self>, http: Arc<dyn Http>, body: Value) -> JoinHandle<Result<()>> {
        let webhook = self.clone();
        self.under_way.fetch_add(1, Ordering::Relaxed);
        tokio::spawn(async move {
            let answer = http
                .post(&webhook.address, &webhook.headers, &body, webhook.timeout)
                .await;
            webhook.under_way.fetch_sub(1, Ordering::Relaxed);
            webhook.record(answer)
        })
    }

    fn record(&self, answer: Result<u16>) -> Result<()> {
        let cause = match answer {
            Ok(200..300) => {
                self.failures_in_a_row.store(0, Ordering::Relaxed);
                self.health.recovered("webhook");
                self.sent.increment();
                return Ok(());
            }
            Ok(status @ 300..400) => {
                format!("it answered {status}, and redirects are not followed")
            }
            Ok(status) => format!("it answered {status}"),
            Err(error) => error.message,
        };
        let (problem, remedy) = (
            format!("a notification was not delivered: {cause}"),
            "check `webhookUrl`, `headers` and `timeoutMs` in `extensions.notify-hub`",
        );
        self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        self.health
            .failed("webhook", &format!("{problem}; {remedy}"));
        self.failed.increment();
        Err(Error::failed(problem).hint(remedy))
    }
}
