//! The leases of one checkout, and the file that holds them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::{ProjectPath, Workspace, blocking, lock};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Lease, Result, SessionSummary, Timestamp};

use super::pattern::Pattern;
use crate::base::project::Project;
use crate::base::storage::document;

const USUAL_TTL_MS: u64 = 30 * 60 * 1000;
const LONGEST_TTL_MS: u64 = 24 * 3600 * 1000;
const MAX_LEASES: usize = 1000;

/// The paths that sessions have reserved in one checkout. Every change is on disk before it holds.
pub struct Leases {
    path: PathBuf,
    /// The leases, expired ones included. The file is read on first use.
    held: Mutex<Option<Arc<[Held]>>>,
    changing: Mutex<()>,
}

/// A session's request to reserve paths.
pub struct Claim {
    /// Files, folders or globs, as the session wrote them.
    pub paths: Vec<String>,
    /// How long the leases last, if not the usual time.
    pub ttl_ms: Option<u64>,
    /// What other sessions are told.
    pub reason: Option<String>,
}

/// A lease with its compiled pattern.
#[derive(Clone)]
struct Held {
    lease: Lease,
    pattern: Pattern,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    leases: Vec<Lease>,
}

impl Leases {
    /// Returns the leases of a checkout.
    pub fn of(project: &Project) -> Arc<Self> {
        project.attached(|| Self {
            path: project.state.join("leases.json"),
            held: Mutex::default(),
            changing: Mutex::default(),
        })
    }

    /// Returns the leases that have not expired.
    pub fn list(&self) -> Result<Vec<Lease>> {
        let all = self.current()?;
        let in_force = all.iter().filter(|held| held.is_in_force());
        Ok(in_force.map(|held| held.lease.clone()).collect())
    }

    /// Returns the leases that were claimed with one of these paths, and have not expired.
    pub(super) fn on(&self, paths: &[String], workspace: &Workspace) -> Result<Vec<Lease>> {
        let patterns = resolve_all(paths, workspace)?;
        let all = self.current()?;
        let named = all
            .iter()
            .filter(|held| held.is_in_force() && held.is_named_by(&patterns));
        Ok(named.map(|held| held.lease.clone()).collect())
    }

    /// Reserves all of the paths for a session, or none of them. Claiming a path again renews its
    /// lease. The leases that are `excused` do not stand in the way.
    pub async fn claim(
        self: &Arc<Self>,
        session: &SessionSummary,
        claim: Claim,
        workspace: &Workspace,
        excused: impl Fn(&Lease) -> bool,
    ) -> Result<Vec<Lease>> {
        let mut excused_sessions = vec![session.id.clone()];
        for lease in self.list()? {
            if excused(&lease) {
                excused_sessions.push(lease.session_id);
            }
        }
        let wanted = claim.into_leases(session, workspace)?;
        self.change(move |all| {
            for new in &wanted {
                add(all, new, &excused_sessions)?;
            }
            Ok(wanted.into_iter().map(|held| held.lease).collect())
        })
        .await
    }

    /// Ends the leases on these paths, or with no paths all of them, and returns those that ended.
    /// With a session, only that session's leases are meant.
    pub async fn release(
        self: &Arc<Self>,
        session_id: Option<String>,
        paths: &[String],
        workspace: &Workspace,
    ) -> Result<Vec<Lease>> {
        let patterns = resolve_all(paths, workspace)?;
        let ending = self.end(move |held| {
            let is_own = session_id.as_ref().is_none_or(|id| held.belongs_to(id));
            is_own && (held.is_named_by(&patterns) || patterns.is_empty())
        });
        let ended = ending.await?;
        if ended.is_empty() && !paths.is_empty() {
            return Err(Error::not_found("there is no such lease")
                .hint("name it as it was claimed; the list of leases shows how"));
        }
        Ok(ended)
    }

    /// Ends all of a session's leases. A failure is only logged, since they expire anyway.
    pub async fn end_with(self: &Arc<Self>, session_id: &str) {
        let all = self.current().unwrap_or_default();
        if !all.iter().any(|held| held.belongs_to(session_id)) {
            return;
        }
        let id = session_id.to_owned();
        if let Err(error) = self.end(move |held| held.belongs_to(&id)).await {
            tracing::warn!("{}", error.message);
        }
    }

    /// Returns why a path may not be written, if a lease that is not `excused` covers it.
    pub fn objection(
        &self,
        path: &ProjectPath,
        excused: impl Fn(&Lease) -> bool,
    ) -> Result<Option<String>> {
        for held in self.current()?.iter() {
            if held.is_in_force() && held.pattern.is_touched_by(path) && !excused(&held.lease) {
                let refusal = held.refusal(path.relative());
                return Ok(Some(format!("{refusal}; {}", held.remedy())));
            }
        }
        Ok(None)
    }

    /// Renews the leases over a path that is about to be written, once they are half spent.
    pub(super) async fn renew(self: &Arc<Self>, path: &ProjectPath) -> Result<()> {
        let mut ageing = Vec::new();
        for held in self.current()?.iter() {
            let is_half_spent = held.lease.expires_at < from_now(held.lease.ttl_ms / 2);
            if held.is_in_force() && is_half_spent && held.pattern.is_touched_by(path) {
                ageing.push(held.lease.clone());
            }
        }
        if ageing.is_empty() {
            return Ok(());
        }
        self.change(move |all| {
            for held in all.iter_mut().filter(|held| ageing.contains(&held.lease)) {
                held.lease.expires_at = from_now(held.lease.ttl_ms);
            }
            Ok(())
        })
        .await
    }

    async fn end(
        self: &Arc<Self>,
        is_meant: impl Fn(&Held) -> bool + Send + 'static,
    ) -> Result<Vec<Lease>> {
        self.change(move |all| {
            let ended = all.extract_if(.., |held| is_meant(held));
            Ok(ended.map(|held| held.lease).collect())
        })
        .await
    }

    fn current(&self) -> Result<Arc<[Held]>> {
        let mut held = lock(&self.held);
        if let Some(all) = &*held {
            return Ok(all.clone());
        }
        let stored: Stored = document::read(&self.path)?.unwrap_or_default();
        let mut all = Vec::new();
        for lease in stored.leases {
            let pattern = Pattern::new(&lease.pattern)?;
            all.push(Held { lease, pattern });
        }
        Ok(held.insert(all.into()).clone())
    }

    /// Applies `change` to the leases that are in force, and stores the outcome unless it fails.
    async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Vec<Held>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let table = self.clone();
        blocking(move || {
            let _alone = lock(&table.changing);
            let mut all = table.current()?.to_vec();
            all.retain(Held::is_in_force);
            let result = change(&mut all)?;
            let leases = all.iter().map(|held| held.lease.clone()).collect();
            document::write(&table.path, &Stored { leases })?;
            *lock(&table.held) = Some(all.into());
            Ok(result)
        })
        .await
    }
}

impl Claim {
    /// Checks the claim, and returns a lease for each of its paths.
    fn into_leases(self, session: &SessionSummary, workspace: &Workspace) -> Result<Vec<Held>> {
        let ttl_ms = self.ttl_ms.unwrap_or(USUAL_TTL_MS);
        if !(1..=LONGEST_TTL_MS).contains(&ttl_ms) || self.paths.is_empty() {
            return Err(Error::invalid(
                "a lease needs a path, and lasts 24 hours at most",
            ));
        }
        let common = Lease {
            holder: session.address(),
            session_id: session.id.clone(),
            reason: self.reason.map(|reason| headline(&reason, 200)),
            ttl_ms,
            expires_at: from_now(ttl_ms),
            ..Lease::default()
        };
        let mut wanted = Vec::new();
        for path in &self.paths {
            let pattern = Pattern::resolve(path, workspace)?;
            let lease = Lease {
                pattern: pattern.text.clone(),
                ..common.clone()
            };
            wanted.push(Held { lease, pattern });
        }
        Ok(wanted)
    }
}

impl Held {
    fn is_in_force(&self) -> bool {
        self.lease.expires_at > Timestamp::now()
    }

    fn belongs_to(&self, session_id: &str) -> bool {
        self.lease.session_id == session_id
    }

    fn is_named_by(&self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|named| named.is_same_as(&self.pattern))
    }

    /// Says that this lease stands in the way of `path`.
    fn refusal(&self, path: &str) -> String {
        let holder = &self.lease.holder;
        let pattern = &self.lease.pattern;
        let reason = match &self.lease.reason {
            Some(reason) => format!(" ({reason:?})"),
            None => String::new(),
        };
        let until = expiry(&self.lease);
        format!("`{path}` is taken: {holder} holds `{pattern}`{reason} until {until}")
    }

    /// Says what a session that was refused can do.
    fn remedy(&self) -> String {
        let holder = &self.lease.holder;
        format!("mail {holder} to ask for it, or work on something else")
    }
}

fn resolve_all(paths: &[String], workspace: &Workspace) -> Result<Vec<Pattern>> {
    let patterns = paths.iter().map(|path| Pattern::resolve(path, workspace));
    patterns.collect()
}

/// Adds a lease in place of its session's earlier one on the same pattern, unless it overlaps that
/// of a session that is not excused.
fn add(all: &mut Vec<Held>, new: &Held, excused_sessions: &[String]) -> Result<()> {
    let is_in_the_way = |held: &&Held| {
        !excused_sessions.contains(&held.lease.session_id) && held.pattern.overlaps(&new.pattern)
    };
    if let Some(other) = all.iter().find(is_in_the_way) {
        let hint = format!("nothing was claimed; {}", other.remedy());
        return Err(Error::conflict(other.refusal(&new.lease.pattern)).hint(hint));
    }
    all.retain(|held| {
        !held.belongs_to(&new.lease.session_id) || held.lease.pattern != new.lease.pattern
    });
    all.push(new.clone());
    if all.len() > MAX_LEASES {
        let message = format!("a checkout may have {MAX_LEASES} leases");
        return Err(Error::limit(message).hint("claim folders or globs"));
    }
    Ok(())
}

/// Says when a lease ends, by the clock and in minutes from now.
pub fn expiry(lease: &Lease) -> String {
    let seconds = lease.expires_at.duration_since(Timestamp::now()).as_secs();
    let minutes = (seconds + 59) / 60;
    let time = lease.expires_at.strftime("%H:%M");
    format!("{time} UTC, {minutes} min from now")
}

fn from_now(milliseconds: u64) -> Timestamp {
    Timestamp::now()
        .checked_add(Duration::from_millis(milliseconds))
        .unwrap_or(Timestamp::MAX)
}
