//! The innermost layer of a model call. It stands right before the provider, so that a wrapper can
//! neither hide a cost nor invent one.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use wstack_api::{BoxFuture, Delta, Provider, Reply, Request, Result, Route, Stream, Usage, lock};

use super::billing::{Bill, Billing};

/// Checks the caps before each call to the provider, and notes what the call uses.
pub(super) struct Meter<'a> {
    billing: &'a Billing,
    provider: &'a dyn Provider,
    /// The calls that have not been charged yet. A wrapper may make several, or none.
    open: Mutex<Vec<Bill>>,
}

impl<'a> Meter<'a> {
    pub fn new(billing: &'a Billing, provider: &'a dyn Provider) -> Self {
        Self {
            billing,
            provider,
            open: Mutex::default(),
        }
    }

    /// Charges every call, and returns the last, which the caller must record.
    pub async fn close(&self) -> Option<Bill> {
        let open = std::mem::take(&mut *lock(&self.open));
        let mut last = None;
        for bill in open {
            let bill = self.billing.charge(bill).await;
            if let Some(earlier) = last.replace(bill) {
                self.billing.record_aside(earlier).await;
            }
        }
        last
    }

    /// Closes after calls that did not end well. Those whose replies had not begun are free.
    pub async fn close_unfinished(&self) -> Option<Bill> {
        lock(&self.open).retain(|bill| bill.usage != Usage::default());
        self.close().await
    }

    /// Charges and records calls whose replies were lost or refused.
    pub async fn write_off(&self) {
        if let Some(bill) = self.close_unfinished().await {
            self.billing.record_aside(bill).await;
        }
    }

    /// Returns the model that the last call really went to, which a wrapper may have chosen.
    pub fn last_model(&self) -> Option<String> {
        lock(&self.open).last().map(|bill| bill.model.clone())
    }

    /// Opens a bill for a call, and returns its position.
    fn open_bill(&self, model: &str) -> usize {
        let mut open = lock(&self.open);
        open.push(Bill {
            model: model.into(),
            ..Bill::default()
        });
        open.len() - 1
    }

    /// Counts a reply as it arrives. Until the provider has counted, an estimate keeps a reply that
    /// is cut from being free.
    fn count(&self, position: usize, request: &Request, delta: Delta<'_>, streamed: &AtomicUsize) {
        let usage = &mut lock(&self.open)[position].usage;
        match delta {
            Delta::Usage(reported) => *usage = reported,
            Delta::Text(text) | Delta::Thinking(text) => {
                if usage.context_tokens() == 0 {
                    usage.input_tokens = self.billing.estimate(request);
                }
                let bytes = streamed.fetch_add(text.len(), Ordering::Relaxed) + text.len();
                usage.output_tokens = usage.output_tokens.max(bytes as u64 / 4);
            }
            _ => {}
        }
    }
}

impl Provider for Meter<'_> {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            self.billing.check_caps(&request.model, &self.open).await?;
            let position = self.open_bill(&request.model);
            let streamed = AtomicUsize::new(0);
            let counting = |delta: Delta<'_>| {
                self.count(position, request, delta, &streamed);
                stream(delta);
            };
            let reply = self.provider.complete(request, &counting).await?;
            let usage = self.billing.usage_of(request, &reply);
            lock(&self.open)[position] = Bill {
                model: reply.model.clone(),
                usage,
                cost_usd: None,
            };
            Ok(reply)
        })
    }

    fn route(&self, model: &str) -> Route {
        self.provider.route(model)
    }
}
