//! Finding messages. An inbox costs the same however long the log is.

use std::sync::Arc;

use wstack_api::blocking;
use wstack_protocol::{EVERYONE, Error, Mail, MailQuery, Result, SessionSummary, Timestamp, USER};

use super::postbox::{Postbox, Reader, STATUSES};
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::features::roster;

/// How many unread requests are looked at for one that may be acted on.
pub const MAX_REQUESTS: usize = 1000;
const MAX_RESULTS: usize = 100_000;
/// How far back an inbox looks for broadcasts, which have no list of who has not read them.
const RECENT_BROADCASTS: usize = 50;

/// Someone who reads mail. Broadcasts from before they joined are not for them.
#[derive(Clone)]
pub struct Addressee {
    pub address: String,
    pub session_id: Option<String>,
    pub joined: Timestamp,
}

impl Addressee {
    pub fn user() -> Self {
        Self {
            address: USER.into(),
            session_id: None,
            joined: Timestamp::MIN,
        }
    }

    pub fn of(session: &SessionSummary) -> Self {
        match session.origin {
            wstack_protocol::Origin::Tools => Self::user(),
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
    pub fn count_unread(&self, address: &str) -> Result<usize> {
        self.read(|reader| {
            Ok(reader
                .list(&format!("unread/{address}"), 0)
                .take(10_000)
                .count())
        })
    }

    /// The oldest unread requests that were sent to an address by name.
    pub fn requests(&self, address: &str, after: u64) -> Result<Vec<Mail>> {
        self.read(|reader| reader.oldest(&format!("requests/{address}"), after, MAX_REQUESTS))
    }

    pub fn after(&self, seq: u64, limit: usize) -> Result<Vec<Mail>> {
        self.read(|reader| reader.oldest("m", seq, limit))
    }

    /// What was sent by name comes first, then broadcasts, then each sender's latest status.
    pub fn inbox(&self, addressee: &Addressee, limit: usize) -> Result<Vec<Mail>> {
        self.screened_inbox(addressee, limit, |_| true)
    }

    /// The inbox, without the messages that `is_shown` turns down.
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
                let (mut senders, mut statuses) = (
                    std::collections::HashSet::new(),
                    reader.newest(&format!("to/{STATUSES}"), 0)?,
                );
                statuses.retain(|it| {
                    senders.insert((it.from.clone(), it.sender_session_id.clone()))
                        && addressee.has_yet_to_read(it)
                });
                all.extend(statuses.into_iter().rev());
            }
            all.truncate(limit);
            Ok(all)
        })
    }
}

impl Reader<'_> {
    pub fn oldest(&mut self, list: &str, after: u64, limit: usize) -> Result<Vec<Mail>> {
        self.oldest_that(list, after, limit, |_| true)
    }

    /// The oldest messages of a list that `is_wanted` picks.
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

    /// The unread among the latest, without statuses. Oldest first.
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

    /// The newest in a list that match, newest first.
    fn matching(&mut self, list: &str, query: &MailQuery, limit: usize) -> Result<Vec<Mail>> {
        let mut found = Vec::new();
        for seq in self.list(list, 0).rev() {
            let mail = self.get(seq?)?;
            if found.len() == limit || query.since.is_some_and(|since| mail.timestamp < since) {
                break;
            }
            found.extend(Some(mail).filter(|mail| matches(query, mail)));
        }
        Ok(found)
    }
}

fn matches(query: &MailQuery, mail: &Mail) -> bool {
    let is = |name: &str, address: &str| {
        [address, address.split('@').next().unwrap_or(address)]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name))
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

impl Daemon {
    /// The newest messages that match, oldest first.
    pub async fn query_mail(
        self: &Arc<Self>,
        project: &Arc<Project>,
        query: MailQuery,
    ) -> Result<Vec<Mail>> {
        let (daemon, project, limit) = (self.clone(), project.clone(), query.limit.unwrap_or(50));
        if limit > MAX_RESULTS {
            return Err(
                Error::invalid(format!("`limit` may be {MAX_RESULTS} at most"))
                    .hint("`mail/subscribe` replays all"),
            );
        }
        blocking(move || {
            let postbox = daemon.postbox(&project);
            let mut found = match (&query.unread_by, &query.thread) {
                (Some(name), _) if roster::reserved(name) == Some(USER) => {
                    postbox.inbox(&Addressee::user(), limit)?
                }
                (Some(name), _) => postbox.inbox(
                    &Addressee::of(&roster::resolve(&daemon, &project, name, None)?[0]),
                    limit,
                )?,
                (None, Some(id)) => postbox.read(|reader| {
                    let member = reader.find(id)?;
                    let first = reader.find(member.thread.as_ref().unwrap_or(&member.id))?;
                    Ok([
                        reader.matching(&format!("thread/{}", first.id), &query, limit)?,
                        vec![first],
                    ]
                    .concat())
                })?,
                (None, None) => {
                    let address = query
                        .to
                        .as_deref()
                        .filter(|to| to.contains('@') || *to == USER);
                    postbox.read(|reader| {
                        reader.matching(
                            &address.map_or("m".into(), |it| format!("to/{it}")),
                            &query,
                            limit,
                        )
                    })?
                }
            };
            found.retain(|mail| matches(&query, mail));
            found.truncate(limit);
            found.sort_by_key(|mail| mail.seq);
            Ok(found)
        })
        .await
    }
}
