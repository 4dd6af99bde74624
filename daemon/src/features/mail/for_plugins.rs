//! The [`Mailbox`] service that plugins get.

use std::sync::{Arc, Weak};

use wstack_api::{BoxFuture, Mailbox, blocking};
use wstack_protocol::{Draft, Error, Mail, Result, Sent, SessionSummary};

use super::query::Addressee;
use super::{PostOffice, Sender};
use crate::base::project::Project;
use crate::sessions::TurnHandle;

/// A project's mail, from one session's side.
pub struct SessionMailbox {
    /// Weak, because a plugin may keep this for as long as its project lasts.
    pub office: Weak<PostOffice>,
    /// The session's project.
    pub project: Arc<Project>,
    /// The session.
    pub session: SessionSummary,
    /// The turn that this was made for, whose rights go with each message.
    pub turn: TurnHandle,
    /// The session as a reader.
    pub reader: Addressee,
}

impl SessionMailbox {
    fn sender(&self) -> Sender {
        Sender::session(&self.session, self.turn.rights())
    }

    fn office(&self) -> Result<Arc<PostOffice>> {
        self.office
            .upgrade()
            .ok_or_else(|| Error::unavailable("the daemon is stopping"))
    }
}

impl Mailbox for SessionMailbox {
    fn address(&self) -> String {
        self.sender().address()
    }

    fn send<'a>(&'a self, plugin: &'a str, mut draft: Draft) -> BoxFuture<'a, Result<Sent>> {
        Box::pin(async move {
            let scrubber = self.project.scope.scrubber();
            draft.subject = scrubber.scrub(draft.subject);
            draft.body = scrubber.scrub(draft.body);
            let sender = self.sender().through_plugin(plugin);
            self.office()?.send(&self.project, sender, draft).await
        })
    }

    fn inbox(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Mail>>> {
        Box::pin(async move {
            let postbox = self.office()?.postbox(&self.project);
            let reader = self.reader.clone();
            blocking(move || postbox.inbox(&reader, limit)).await
        })
    }
}
