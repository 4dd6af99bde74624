//! What ties a turn to other agents: their mail, and the parent that it works for.

use std::sync::Arc;

use wstack_api::{EventKind, Moment, Result, blocking};

use crate::turn::Turn;
use crate::{Caps, Session};

/// Mail for a session. The journal holds the cursor, so a crash can neither lose nor repeat a
/// message.
pub trait Inbound: Send + Sync {
    /// Whether `fetch` might find something. It is asked at every step, so it must be quick.
    fn may_have(&self, after: u64) -> bool;

    /// The text for the model, and the new cursor. May block.
    fn fetch(&self, after: u64) -> Result<Option<(String, u64)>>;

    /// What `fetch` returned is on disk. May block.
    fn delivered(&self) -> Result<()>;
}

/// A session that pays for this one's turn, within its own caps, and whose people may answer its
/// requests.
#[derive(Clone)]
pub struct Sponsor {
    pub session: Arc<Session>,
    pub caps: Caps,
}

impl Turn {
    /// Trouble with the mailbox does not hold up the work.
    pub(crate) async fn deliver_mail(self: &Arc<Self>) -> Result<()> {
        let after = self.session.recorder.read(|state| state.mail_cursor);
        let Some(inbound) = self.setup.inbound.clone().filter(|it| it.may_have(after)) else {
            return Ok(());
        };
        let warn = |error: &wstack_api::Error| {
            self.context()
                .warn(format!("mail is held up: {}", error.message))
        };
        let reader = inbound.clone();
        if let Ok(Some((text, through))) = blocking(move || reader.fetch(after))
            .await
            .inspect_err(warn)
        {
            self.record(EventKind::MailDelivered {
                text: self.scrub(text).await,
                through,
            });
            self.session.recorder.commit().await?;
            _ = blocking(move || inbound.delivered())
                .await
                .inspect_err(warn);
        }
        Ok(())
    }

    pub(crate) async fn reach(self: &Arc<Self>, moment: Moment) -> Result<String> {
        Ok(match moment {
            Moment::SubtaskCreate(event) => {
                self.pass(event, |event, task| event.task = task)
                    .await?
                    .task
            }
            Moment::Handoff(event) => {
                self.pass(event, |event, message| event.message = message)
                    .await?
                    .message
            }
            Moment::BeforeVerification(event) => {
                self.pass(event, |_, never| match never {}).await?.gate
            }
            Moment::AfterVerification(event) => {
                self.pass(event, |_, never| match never {}).await?.gate
            }
        })
    }
}
