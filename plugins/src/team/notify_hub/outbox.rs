//! The daemon's queues of posts, one for each webhook, which all sessions share.
//!
//! A queue keeps to the service's rate, joins what has piled up into one post where people read it,
//! and tries a failed post again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};
use wstack_api::{CancellationToken, Error, Http, Result, lock};

use super::endpoint::{Endpoint, Failure};
use super::notification::Notification;

/// The wait after a first failure. It doubles with each further one, up to [`LONGEST_WAIT`].
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// How long after it was queued a notification is still tried again.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);
/// How many notifications may wait for one webhook.
const MAX_WAITING: usize = 1000;

/// The queue of each webhook that has been posted to lately.
#[derive(Default)]
pub struct Outboxes {
    /// A queue is listed for as long as its task runs.
    queues: Mutex<Vec<Queue>>,
    /// Fires when the daemon stops, after which nothing waits and nothing is tried again.
    closing: CancellationToken,
    /// Each queue's task holds a receiver.
    working: watch::Sender<()>,
}

struct Queue {
    endpoint: Arc<Endpoint>,
    letters: VecDeque<Letter>,
}

/// A notification on its way.
struct Letter {
    notification: Notification,
    http: Arc<dyn Http>,
    queued_at: Instant,
    outcome: oneshot::Sender<Result<(), Failure>>,
}

impl Outboxes {
    /// Queues a notification. It is delivered whether or not anyone awaits the outcome.
    pub(super) fn send(
        self: &Arc<Self>,
        endpoint: &Arc<Endpoint>,
        http: Arc<dyn Http>,
        notification: Notification,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let (outcome, delivered) = oneshot::channel();
        let letter = Letter {
            notification,
            http,
            queued_at: Instant::now(),
            outcome,
        };
        let mut queues = lock(&self.queues);
        match queues.iter_mut().find(|queue| queue.endpoint == *endpoint) {
            Some(queue) if queue.letters.len() >= MAX_WAITING => {}
            Some(queue) => queue.letters.push_back(letter),
            None => {
                queues.push(Queue {
                    endpoint: endpoint.clone(),
                    letters: [letter].into(),
                });
                let working = self.working.subscribe();
                tokio::spawn(self.clone().deliver(endpoint.clone(), working));
            }
        }
        async move {
            let full = |_| Error::limit("a notification was not delivered: too many are waiting");
            Ok(delivered.await.map_err(full)??)
        }
    }

    /// Has each waiting post tried once more at once, and returns when that has been done.
    pub async fn close(&self) {
        self.closing.cancel();
        self.working.closed().await;
    }

    /// Posts a queue's letters until it is empty.
    async fn deliver(self: Arc<Self>, endpoint: Arc<Endpoint>, _working: watch::Receiver<()>) {
        let mut group = Vec::new();
        let mut retry_wait = FIRST_WAIT;
        while self.fill(&mut group, &endpoint) {
            let notifications = Vec::from_iter(group.iter().map(|letter| &letter.notification));
            let outcome = endpoint.post(&*group[0].http, &notifications).await;
            let may_retry = outcome.as_ref().is_err_and(|failure| failure.may_pass)
                && !self.closing.is_cancelled();
            let is_over =
                |letter: &mut Letter| !may_retry || letter.queued_at.elapsed() > GIVE_UP_AFTER;
            for letter in group.extract_if(.., is_over) {
                _ = letter.outcome.send(outcome.clone());
            }

            let mut wait = endpoint.pace();
            if group.is_empty() {
                retry_wait = FIRST_WAIT;
            } else {
                wait = wait.max(retry_wait);
                retry_wait = LONGEST_WAIT.min(retry_wait * 2);
            }
            self.closing.run_until_cancelled(sleep(wait)).await;
        }
    }

    /// Adds as many waiting letters to `group` as fit in its post. If there is nothing to post, it
    /// takes the queue off the list and returns false.
    fn fill(&self, group: &mut Vec<Letter>, endpoint: &Arc<Endpoint>) -> bool {
        let mut queues = lock(&self.queues);
        if let Some(queue) = queues.iter_mut().find(|queue| queue.endpoint == *endpoint) {
            let all = group.iter().chain(&queue.letters);
            let all = Vec::from_iter(all.map(|letter| &letter.notification));
            let count = endpoint.capacity(&all).min(all.len());
            group.extend(queue.letters.drain(..count.saturating_sub(group.len())));
        }
        if group.is_empty() {
            queues.retain(|queue| queue.endpoint != *endpoint);
        }
        !group.is_empty()
    }
}
