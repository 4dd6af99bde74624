//! Counts the answers that the proxy still waits for.

use serde_json::Value;
use tokio::sync::watch;
use wstack_protocol::framing::MAX_LINE_BYTES;

/// How many lines have been sent that have not been answered.
#[derive(Default)]
pub struct Tally(watch::Sender<usize>);

impl Tally {
    /// Counts a line that has gone to the daemon.
    pub fn sent(&self, line: &[u8]) {
        if counts(line) {
            self.0.send_modify(|owed| *owed += 1);
        }
    }

    /// Counts a line that has come from it.
    pub fn received(&self, line: &[u8]) {
        if counts(line) {
            self.0.send_modify(|owed| *owed = owed.saturating_sub(1));
        }
    }

    /// Waits until every request has had its answer.
    pub async fn settled(&self) {
        _ = self.0.subscribe().wait_for(|owed| *owed == 0).await;
    }
}

/// Returns whether a line gets an answer or is one, as all but notifications do. A long line counts
/// with its last piece.
fn counts(line: &[u8]) -> bool {
    let is_notification = |message: &Value| {
        message["jsonrpc"] == "2.0" && message["method"].is_string() && message.get("id").is_none()
    };
    match serde_json::from_slice(line) {
        Ok(Value::Array(batch)) => batch.is_empty() || !batch.iter().all(is_notification),
        Ok(message) => !is_notification(&message),
        Err(_) => {
            !line.trim_ascii().is_empty() && (line.len() <= MAX_LINE_BYTES || line.ends_with(b"\n"))
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn requests_and_mistakes_are_waited_for_and_notifications_are_not() {
        let tally = Tally::default();
        let notification = r#"{"jsonrpc":"2.0","method":"a"}"#;
        for line in [
            r#"{"jsonrpc":"2.0","id":1,"method":"a"}"#,
            "oops\n",
            "\n",
            notification,
        ] {
            tally.sent(line.as_bytes());
        }
        for line in [
            notification,
            r#"{"id":1,"result":{}}"#,
            r#"{"id":null,"error":{}}"#,
        ] {
            assert_eq!(tally.settled().now_or_never(), None);
            tally.received(line.as_bytes());
        }
        assert_eq!(tally.settled().now_or_never(), Some(()));
    }
}
