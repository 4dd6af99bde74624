//! The session that the chat shows.

use wstack_protocol::methods::SubscribeToSession;
use wstack_protocol::{Result, SessionSummary};

use crate::link::{Feed, Link};
use crate::ui::parts;

/// A session whose events the chat is following.
pub struct Session {
    pub id: String,
    /// Its name, or the start of its id.
    pub label: String,
    pub feed: Feed,
    /// Events up to this number are history, so their requests may have been answered since.
    pub live_from: u64,
    /// Whether the feed is waiting for a daemon.
    pub is_offline: bool,
}

impl Session {
    /// Subscribes to all of a session's events, as a person who can be asked for approvals.
    pub async fn follow(link: &Link, summary: &SessionSummary) -> Result<Self> {
        let params = SubscribeToSession {
            editor: false,
            attended: true,
            session_id: summary.id.clone(),
            after_seq: 0,
        };
        Ok(Self {
            id: summary.id.clone(),
            label: parts::label(summary),
            feed: link.follow(params).await?,
            live_from: summary.last_seq,
            is_offline: false,
        })
    }
}
