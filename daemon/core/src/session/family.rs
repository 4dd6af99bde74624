//! A session together with the sessions that it works for.

use std::sync::Arc;

use super::{RunningTurn, Session};
use crate::spending::Caps;

/// A session that pays for another's turn, and whose people may answer its requests.
#[derive(Clone)]
pub struct Sponsor {
    /// The session that pays.
    pub session: Arc<Session>,
    /// Its own caps, which also hold for the work that it pays for.
    pub caps: Caps,
}

/// The sessions that one piece of work counts for. Only a subagent's has sponsors.
#[derive(Clone)]
pub(crate) struct Family {
    pub own: Arc<Session>,
    /// The parent, then its parent.
    pub sponsors: Arc<[Sponsor]>,
}

impl Family {
    /// Returns the work's own session, and then those that it works for.
    pub fn sessions(&self) -> impl DoubleEndedIterator<Item = &Arc<Session>> {
        std::iter::once(&self.own).chain(self.parents())
    }

    /// Returns the sessions that the work is for, nearest first.
    pub fn parents(&self) -> impl DoubleEndedIterator<Item = &Arc<Session>> {
        self.sponsors.iter().map(|sponsor| &sponsor.session)
    }

    /// Returns the turns that are running in those sessions.
    pub fn parent_turns(&self) -> impl Iterator<Item = Arc<dyn RunningTurn>> {
        self.parents().filter_map(|session| session.running.get())
    }
}
