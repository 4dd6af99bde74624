//! Finding messages. An inbox costs the same however long the log is.

use std::collections::HashSet;

use wstack_protocol::{EVERYONE, Mail, MailQuery, Origin, Result, SessionSummary, Timestamp, USER};

use super::postbox::{Postbox, Reader, STATUSES};
use crate::features::roster;

/// How many unread requests are looked at for one that may be acted on.
pub const MAX_REQUESTS: usize = 1000;
/// How far back an inbox looks for broadcasts, which have no list of who has not read them.
const RECENT_BROADCASTS: usize = 50;

/// Someone who reads mail. Broadcasts from before they joined are not for them.
#[derive(Clone)]
pub struct Addressee {
    /// The address that their mail is sent to.
    pub address: String,
    session_id: Option<String>,
    joined: Timestamp,
}

impl Addressee {
    /// Returns the user as a reader.
    pub fn user() -> Self {
        Self {
            address: USER.into(),
            session_id: None,
            joined: Timestamp::MIN,
        }
    }

    /// Returns who reads in a session. In the one for typed calls, that is the user.
    pub fn of(session: &SessionSummary) -> Self {
        match session.origin {
            Origin::Tools => Self::user(),
            _ => Self {
                address: session.address(),
                session_id: Some(session.id.clone()),
                joined: session.created_at,
            },
        }
    }

    fn has_yet_to_read(&self, broadcast: &Mail) -> bool {
        let is_own = broadcast.from == self.address
            || self.session_id.is_some() && broadcast.sender_session_id == self.session_id;
        !is_own
            && broadcast.timestamp >= self.joined
            && !broadcast.read_by.contains_key(&self.address)
    }
}

impl Postbox {
    /// Returns the newest messages that match, oldest first. With `unread_by`, which is the reader
    /// that the query names, it looks only in that reader's inbox.
    pub(super) fn search(
        &self,
        query: &MailQuery,
        unread_by: Option<Addressee>,
        limit: usize,
    ) -> Result<Vec<Mail>> {
        let mut found = match (unread_by, &query.thread) {
            (Some(addressee), _) => self.inbox(&addressee, limit)?,
            (None, Some(id)) => self.read(|reader| reader.thread(id, query, limit))?,
            (None, None) => {
                let list = match query.to.as_deref() {
                    Some(to) if to.contains('@') || to == USER => format!("to/{to}"),
                    _ => "m".into(),
                };
                self.read(|reader| reader.matching(&list, query, limit))?
            }
        };
        found.retain(|mail| matches(query, mail));
        found.truncate(limit);
        found.sort_by_key(|mail| mail.seq);
        Ok(found)
    }

    /// Returns the number of the newest message, or 0 if there is none.
    pub fn latest_seq(&self) -> Result<u64> {
        self.read(|_| Ok(()))?;
        Ok(self.latest.borrow().unwrap_or_default())
    }

    /// Counts the unread messages that were sent to an address by name, up to a limit.
    pub fn count_unread(&self, address: &str) -> Result<usize> {
        self.read(|reader| {
            Ok(reader
                .list(&format!("unread/{address}"), 0)
                .take(10_000)
                .count())
        })
    }

    /// Returns the oldest unread requests that were sent to an address by name.
    pub fn requests(&self, address: &str, after: u64) -> Result<Vec<Mail>> {
        self.read(|reader| reader.oldest(&format!("requests/{address}"), after, MAX_REQUESTS))
    }

    /// Returns the oldest messages that come after the one with this number.
    pub fn after(&self, seq: u64, limit: usize) -> Result<Vec<Mail>> {
        self.read(|reader| reader.oldest("m", seq, limit))
    }

    /// Returns the unread mail. What was sent by name comes first, then broadcasts, then each
    /// sender's latest status.
    pub fn inbox(&self, addressee: &Addressee, limit: usize) -> Result<Vec<Mail>> {
        self.screened_inbox(addressee, limit, |_| true)
    }

    /// Returns the inbox, without the messages that `is_shown` turns down.
    pub fn screened_inbox(
        &self,
        addressee: &Addressee,
        limit: usize,
        is_shown: impl Fn(&Mail) -> bool,
    ) -> Result<Vec<Mail>> {
        self.read(|reader| {
            let mut all = reader.oldest_that(
                &format!("unread/{}", addressee.address),
                0,
                limit,
                &is_shown,
            )?;
            if all.len() < limit {
                all.extend(
                    reader
                        .broadcasts(addressee, 0)?
                        .into_iter()
                        .filter(&is_shown),
                );
                let mut senders = HashSet::new();
                let mut statuses = reader.newest(&format!("to/{STATUSES}"), 0)?;
                statuses.retain(|status| {
                    let sender = (status.from.clone(), status.sender_session_id.clone());
                    senders.insert(sender) && addressee.has_yet_to_read(status)
                });
                all.extend(statuses.into_iter().rev());
            }
            all.truncate(limit);
            Ok(all)
        })
    }
}

impl Reader<'_> {
    /// Returns the oldest messages of a list that come after a number.
    pub fn oldest(&mut self, list: &str, after: u64, limit: usize) -> Result<Vec<Mail>> {
        self.oldest_that(list, after, limit, |_| true)
    }

    /// Returns the oldest messages of a list that `is_wanted` picks.
    pub fn oldest_that(
        &mut self,
        list: &str,
        after: u64,
        limit: usize,
        is_wanted: impl Fn(&Mail) -> bool,
    ) -> Result<Vec<Mail>> {
        let messages = self.list(list, after).map(|seq| self.get(seq?));
        messages
            .filter(|mail| mail.as_ref().map_or(true, &is_wanted))
            .take(limit)
            .collect()
    }

    /// Returns the unread among the latest broadcasts, oldest first and without statuses.
    pub fn broadcasts(&mut self, addressee: &Addressee, after: u64) -> Result<Vec<Mail>> {
        let latest = self.newest(&format!("to/{EVERYONE}"), after)?;
        Ok(latest
            .into_iter()
            .rev()
            .filter(|mail| addressee.has_yet_to_read(mail))
            .collect())
    }

    fn newest(&mut self, list: &str, after: u64) -> Result<Vec<Mail>> {
        self.list(list, after)
            .rev()
            .take(RECENT_BROADCASTS)
            .map(|seq| self.get(seq?))
            .collect()
    }

    /// Returns the newest replies that match in the thread of any one message, and then its first.
    fn thread(&mut self, id: &str, query: &MailQuery, limit: usize) -> Result<Vec<Mail>> {
        let member = self.find(id)?;
        let first = self.find(member.thread.as_ref().unwrap_or(&member.id))?;
        let mut thread = self.matching(&format!("thread/{}", first.id), query, limit)?;
        thread.push(first);
        Ok(thread)
    }

    /// Returns the newest in a list that match, newest first.
    fn matching(&mut self, list: &str, query: &MailQuery, limit: usize) -> Result<Vec<Mail>> {
        let mut found = Vec::new();
        for seq in self.list(list, 0).rev() {
            let mail = self.get(seq?)?;
            if found.len() == limit || query.since.is_some_and(|since| mail.timestamp < since) {
                break;
            }
            if matches(query, &mail) {
                found.push(mail);
            }
        }
        Ok(found)
    }
}

fn matches(query: &MailQuery, mail: &Mail) -> bool {
    let is = |name: &str, address: &str| {
        let base_name = address.split('@').next().unwrap_or(address);
        address.eq_ignore_ascii_case(name) || base_name.eq_ignore_ascii_case(name)
    };
    let to = query
        .to
        .as_deref()
        .map(|to| roster::reserved(to).unwrap_or(to));
    to.is_none_or(|to| to == mail.to || mail.recipients.iter().any(|address| is(to, address)))
        && query
            .from
            .as_deref()
            .is_none_or(|from| is(from, &mail.from))
        && query.kind.is_none_or(|kind| kind == mail.kind)
        && query
            .min_priority
            .is_none_or(|least| mail.priority >= least)
        && query.since.is_none_or(|since| mail.timestamp >= since)
        && !(query.incomplete_only && mail.completed)
}
