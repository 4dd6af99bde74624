//! The permission requests that wait for a person's answer.

use std::sync::Mutex;

use tokio::sync::oneshot;
use wstack_api::protocol::{Decision, PermissionRequest};
use wstack_api::{Error, Result, lock};

/// One session's waiting requests, oldest first.
#[derive(Default)]
pub(crate) struct Requests(Mutex<Vec<Waiting>>);

struct Waiting {
    request: PermissionRequest,
    waiter: oneshot::Sender<Answer>,
}

/// A person's answer, on its way to the call that waits for it.
pub(crate) struct Answer {
    pub decision: Decision,
    pub reason: Option<String>,
    /// Is told once the answer is on disk.
    pub stored: oneshot::Sender<Result<()>>,
}

impl Requests {
    /// Adds a request. Dropping the receiver withdraws it.
    pub fn add(&self, request: PermissionRequest) -> oneshot::Receiver<Answer> {
        let (waiter, answer) = oneshot::channel();
        lock(&self.0).push(Waiting { request, waiter });
        answer
    }

    /// Hands an answer over, and waits until it is stored. Returns the request that was answered,
    /// if one was waiting.
    pub async fn respond(
        &self,
        id: Option<&str>,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<Option<PermissionRequest>> {
        let Some(Waiting { request, waiter }) = self.take(id, decision)? else {
            return Ok(None);
        };
        let (stored, confirmation) = oneshot::channel();
        _ = waiter.send(Answer {
            decision,
            reason,
            stored,
        });
        match confirmation.await {
            Ok(stored) => stored.map(|()| Some(request)),
            Err(_call_has_gone) => Ok(None),
        }
    }

    /// Takes out the request that an answer is for. It stays if it cannot be given that answer.
    fn take(&self, id: Option<&str>, decision: Decision) -> Result<Option<Waiting>> {
        let mut all = lock(&self.0);
        all.retain(|waiting| !waiting.waiter.is_closed());
        let is_meant = |waiting: &Waiting| id.is_none_or(|id| id == waiting.request.request_id);
        let Some(position) = all.iter().position(is_meant) else {
            return Ok(None);
        };
        if decision == Decision::Everywhere && !all[position].request.offers(decision) {
            let error = Error::invalid("only a request about a host can be approved everywhere");
            return Err(error.hint("approve it once, for this session or for this project"));
        }
        Ok(Some(all.remove(position)))
    }
}
