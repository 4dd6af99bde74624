//! Which mail a turn may be shown.

use wstack_protocol::{Mail, MailKind, Rights, Timestamp};

use crate::sessions::rights::Gap;
use crate::sessions::{Initiator, TurnHandle, Work};

/// Holds back requests from senders that have fewer rights than a turn, until a person next prompts
/// the session.
#[derive(Clone)]
pub struct Screen {
    reader: Reader,
    /// The person has been told of the requests up to this time, and has since given a prompt.
    released_until: Timestamp,
    /// A turn that mail started has no task but its mail, so any request must come with all of its
    /// rights.
    is_woken: bool,
}

/// The turn that the mail is for.
#[derive(Clone)]
enum Reader {
    /// One that has been set up, whose rights a person can still change.
    Accepted(TurnHandle),
    /// One that mail would start with these rights.
    ToBeWoken(Rights),
}

impl Screen {
    /// Returns the screen of a turn. A direct call has none, and sees all mail.
    pub fn for_work(work: &Work<'_>) -> Option<Self> {
        let initiator = work.initiator?;
        let is_prompted = initiator == Initiator::Caller && !work.handle.options().for_parent;
        Some(Self {
            reader: Reader::Accepted(work.handle.clone()),
            released_until: if is_prompted {
                Timestamp::now()
            } else {
                Timestamp::MIN
            },
            is_woken: match initiator {
                Initiator::Mail { .. } => true,
                Initiator::Restart => work.wakes > 0,
                Initiator::Caller | Initiator::AgentsJob => false,
            },
        })
    }

    /// Returns the screen of a turn that mail would start with these rights.
    pub fn for_woken_turn(rights: Rights) -> Self {
        Self {
            reader: Reader::ToBeWoken(rights),
            released_until: Timestamp::MIN,
            is_woken: true,
        }
    }

    /// Returns the turn's present rights.
    pub fn rights(&self) -> Rights {
        match &self.reader {
            Reader::Accepted(turn) => turn.rights(),
            Reader::ToBeWoken(rights) => rights.clone(),
        }
    }

    /// Says why the message must wait, if it must.
    pub fn holds(&self, mail: &Mail) -> Option<&'static str> {
        if !is_request(mail) || mail.timestamp <= self.released_until {
            return None;
        }
        let gap = Gap::of(mail, &self.rights())?;
        // Agents that a person has set to work together must be able to ask things and share out
        // the work.
        let is_teamwork = !self.is_woken && (mail.kind == MailKind::Ask || gap.is_narrow());
        (!is_teamwork).then(|| gap.describe())
    }
}

/// Returns whether a message calls on its reader to do something, and does not only inform it.
pub fn is_request(mail: &Mail) -> bool {
    matches!(
        mail.kind,
        MailKind::Ask | MailKind::Assign | MailKind::Steer
    )
}
