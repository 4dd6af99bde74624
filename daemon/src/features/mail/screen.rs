//! Which mail a turn may be shown.

use wstack_protocol::{Mail, MailKind, Rights, Timestamp};

use crate::sessions::rights::Gap;

/// Holds back requests from senders that have fewer rights than a turn, until a person next prompts
/// the session.
#[derive(Clone)]
pub struct Screen {
    pub rights: Rights,
    /// The person has been told of the requests up to this time, and has since given a prompt.
    released_until: Timestamp,
    /// A turn that mail started has no task but its mail, so any request must come with all of its
    /// rights.
    is_woken: bool,
}

impl Screen {
    /// For a turn that a person has just asked for.
    pub fn for_prompted_turn(rights: Rights) -> Self {
        Self {
            rights,
            released_until: Timestamp::now(),
            is_woken: false,
        }
    }

    /// For a subagent's task, or a turn that goes on after a restart.
    pub fn for_continued_work(rights: Rights) -> Self {
        Self {
            rights,
            released_until: Timestamp::MIN,
            is_woken: false,
        }
    }

    /// For a turn that mail starts.
    pub fn for_woken_turn(rights: Rights) -> Self {
        Self {
            rights,
            released_until: Timestamp::MIN,
            is_woken: true,
        }
    }

    /// Says why the message must wait, if it must.
    pub fn holds(&self, mail: &Mail) -> Option<&'static str> {
        if !is_request(mail) || mail.timestamp <= self.released_until {
            return None;
        }
        let gap = Gap::of(mail, &self.rights)?;
        // Agents that a person has set to work together must be able to ask things and share out
        // the work.
        let is_teamwork = !self.is_woken && (mail.kind == MailKind::Ask || gap.is_narrow());
        (!is_teamwork).then(|| gap.describe())
    }
}

/// Whether a message calls on its reader to do something, and does not only inform it.
pub fn is_request(mail: &Mail) -> bool {
    matches!(
        mail.kind,
        MailKind::Ask | MailKind::Assign | MailKind::Steer
    )
}
