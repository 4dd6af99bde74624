//! Alerts in the terminal: after a command, or at once in the chat and in `top`.

use std::io::Write;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use jsonrpsee::core::client::Subscription;
use wstack_protocol::Alert;
use wstack_protocol::methods::SubscribeToAlerts;

use crate::link::Link;

/// How many alerts are shown at a time.
const MAX_SHOWN: usize = 5;
/// The time between two looks for a daemon, while none is running.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// The alerts that come while a screen is open. It outlasts a daemon, and starts none.
pub struct AlertFeed(LocalBoxStream<'static, Vec<Alert>>);

/// The state behind an [`AlertFeed`].
struct Listener {
    link: Link,
    subscription: Option<Subscription<Vec<Alert>>>,
}

impl AlertFeed {
    /// Returns a feed, which begins with the alerts that no terminal has shown.
    pub fn new(link: Link) -> Self {
        let listener = Listener {
            link,
            subscription: None,
        };
        let groups = stream::unfold(listener, async |mut listener| {
            let group = listener.next().await;
            Some((group, listener))
        });
        Self(groups.boxed_local())
    }

    /// Waits for alerts, rings the terminal's bell and returns their lines. It is safe to cancel.
    pub async fn next(&mut self) -> Vec<String> {
        lines(&self.ring().await)
    }

    /// Does the same for a screen that shows the details anyway, and returns a few words.
    pub async fn next_titles(&mut self) -> String {
        match &self.ring().await[..] {
            [] => String::new(),
            [only] => format!("{}.", only.title),
            [first, rest @ ..] => format!("{}, and {} more.", first.title, rest.len()),
        }
    }

    async fn ring(&mut self) -> Vec<Alert> {
        let alerts = self.0.next().await.unwrap_or_default();
        let mut terminal = std::io::stdout();
        _ = terminal.write_all(b"\x07").and_then(|()| terminal.flush());
        alerts
    }
}

impl Listener {
    async fn next(&mut self) -> Vec<Alert> {
        loop {
            if self.subscription.is_none() {
                let subscribing = self.link.subscribe_if_running(SubscribeToAlerts {});
                self.subscription = subscribing.await.ok();
            }
            if let Some(subscription) = &mut self.subscription
                && let Some(Ok(alerts)) = subscription.next().await
            {
                return alerts;
            }
            self.subscription = None;
            tokio::time::sleep(RETRY_TIME).await;
        }
    }
}

/// Returns a line for each of the first few alerts, and one that counts the rest.
pub fn lines(alerts: &[Alert]) -> Vec<String> {
    let mut lines = Vec::from_iter(alerts.iter().take(MAX_SHOWN).map(Alert::line));
    if alerts.len() > MAX_SHOWN {
        let rest = alerts.len() - MAX_SHOWN;
        lines.push(format!(
            "and {rest} more · `wstack status --all` shows them"
        ));
    }
    lines
}
