//! Paths that one session has reserved in a checkout.

mod pattern;
pub mod tools;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::{BoxFuture, ProjectPath, Workspace, blocking, lock};
use wstack_protocol::{Error, Lease, Origin, Result, SessionSummary, Status, Timestamp};

use self::pattern::Pattern;
use crate::base::project::Projects;
use crate::base::storage::document;
use crate::sessions::{Additions, Feature, FollowUp, OpenSession, Removal, SessionRegistry, Work};

const USUAL_TTL_MS: u64 = 30 * 60 * 1000;
const LONGEST_TTL_MS: u64 = 24 * 3600 * 1000;
const MAX_LEASES: usize = 1000;

pub struct Leases {
    path: PathBuf,
    /// Read on first use.
    held: Mutex<Option<Arc<[Held]>>>,
    changing: Mutex<()>,
}

#[derive(Clone)]
struct Held {
    lease: Lease,
    pattern: Pattern,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    leases: Vec<Lease>,
}

pub struct Claim {
    pub paths: Vec<String>,
    pub ttl_ms: Option<u64>,
    pub reason: Option<String>,
}

/// Ends a session's leases along with its work, and lends the lease tools what they need.
pub struct Leasing {
    /// The projects, since a command can reach into another.
    pub projects: Arc<Projects>,
    /// Says who holds a lease, and for whom they work.
    pub registry: Arc<SessionRegistry>,
}

impl Feature for Leasing {
    fn equip(self: Arc<Self>, _: &Work<'_>, additions: &mut Additions) {
        additions.services.add(self);
    }

    fn cancelled<'a>(&'a self, session: &'a OpenSession) -> BoxFuture<'a, ()> {
        Box::pin(async { Leases::of(&session.project).end_with(session.id()).await })
    }

    /// A person's session can be continued, and so keeps its leases.
    fn interrupted<'a>(&'a self, session: &'a OpenSession) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if session.agent.summary().origin != Origin::Person {
                Leases::of(&session.project).end_with(session.id()).await;
            }
        })
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        Box::pin(async move {
            let leases = Leases::of(removal.project);
            leases.end_with(removal.session_id).await;
            Ok(None)
        })
    }
}

/// Whose leases do not stand in a session's way: its own, its parents', and those of work that died
/// with a daemon.
pub fn excuses<'a>(
    registry: &'a SessionRegistry,
    session: &'a SessionSummary,
) -> impl Fn(&Lease) -> bool + Send + Sync + 'a {
    move |lease| {
        let is_dead =
            |it: SessionSummary| it.origin != Origin::Person && it.status == Status::Interrupted;
        registry
            .lineage(session)
            .any(|own| own.id == lease.session_id)
            || registry.find(&lease.session_id, None).is_ok_and(is_dead)
    }
}

impl Leases {
    /// Returns the leases of a checkout.
    pub fn of(project: &crate::base::project::Project) -> Arc<Self> {
        project.attached(|| Self {
            path: project.state.join("leases.json"),
            held: Mutex::default(),
            changing: Mutex::default(),
        })
    }

    pub fn list(&self) -> Result<Vec<Lease>> {
        Ok(self
            .current()?
            .iter()
            .filter(|it| it.holds())
            .map(|it| it.lease.clone())
            .collect())
    }

    /// All of the paths or none. Claiming one again renews it.
    pub async fn claim(
        self: &Arc<Self>,
        registry: &SessionRegistry,
        session: &SessionSummary,
        claim: Claim,
        workspace: &Workspace,
    ) -> Result<Vec<Lease>> {
        let ttl_ms = claim.ttl_ms.unwrap_or(USUAL_TTL_MS);
        let excused = self
            .list()?
            .into_iter()
            .filter(excuses(registry, session))
            .map(|it| it.session_id);
        let own: Vec<_> = excused.chain([session.id.clone()]).collect();
        if !(1..=LONGEST_TTL_MS).contains(&ttl_ms) || claim.paths.is_empty() {
            return Err(Error::invalid(
                "a lease needs a path, and lasts 24 hours at most",
            ));
        }
        let (holder, reason) = (
            session.address(),
            claim
                .reason
                .map(|it| wstack_protocol::text::headline(&it, 200)),
        );
        let lease = Lease {
            holder,
            session_id: session.id.clone(),
            reason,
            ttl_ms,
            expires_at: after(ttl_ms),
            ..Lease::default()
        };
        let held = |pattern: Pattern| Held {
            lease: Lease {
                pattern: pattern.text.clone(),
                ..lease.clone()
            },
            pattern,
        };
        let wanted = claim
            .paths
            .iter()
            .map(|path| Pattern::resolve(path, workspace).map(held))
            .collect::<Result<Vec<_>>>()?;
        self.change(move |all| {
            for new in &wanted {
                let is_in_the_way = |it: &&Held| {
                    !own.contains(&it.lease.session_id) && it.pattern.overlaps(&new.pattern)
                };
                if let Some(other) = all.iter().find(is_in_the_way) {
                    let (what, remedy) = other.refusal(&new.lease.pattern);
                    return Err(
                        Error::conflict(what).hint(format!("nothing was claimed; {remedy}"))
                    );
                }
                all.retain(|it| {
                    (&it.lease.session_id, &it.lease.pattern)
                        != (&new.lease.session_id, &new.lease.pattern)
                });
                all.push(new.clone());
                if all.len() > MAX_LEASES {
                    return Err(
                        Error::limit(format!("a checkout may have {MAX_LEASES} leases"))
                            .hint("claim folders or globs"),
                    );
                }
            }
            Ok(wanted.into_iter().map(|it| it.lease).collect())
        })
        .await
    }

    /// With no paths, all of the session's. With no session, anyone's.
    pub async fn release(
        self: &Arc<Self>,
        session_id: Option<String>,
        paths: &[String],
        workspace: &Workspace,
    ) -> Result<Vec<Lease>> {
        let patterns = paths
            .iter()
            .map(|path| Pattern::resolve(path, workspace))
            .collect::<Result<Vec<_>>>()?;
        let is_meant = move |it: &mut Held| {
            session_id
                .as_ref()
                .is_none_or(|id| *id == it.lease.session_id)
                && (patterns.is_empty()
                    || patterns.iter().any(|meant| meant.is_same_as(&it.pattern)))
        };
        let ended = self
            .change(move |all| {
                Ok(all
                    .extract_if(.., is_meant)
                    .map(|it| it.lease)
                    .collect::<Vec<_>>())
            })
            .await?;
        if ended.is_empty() && !paths.is_empty() {
            return Err(Error::not_found("there is no such lease")
                .hint("name it as it was claimed; the list of leases shows how"));
        }
        Ok(ended)
    }

    /// If this fails, the leases still expire.
    pub async fn end_with(self: &Arc<Self>, session_id: &str) {
        let id = session_id.to_owned();
        if self
            .current()
            .is_ok_and(|all| all.iter().any(|it| it.lease.session_id == id))
        {
            let ending = self
                .change(move |all| Ok(all.extract_if(.., |it| it.lease.session_id == id).count()));
            _ = ending
                .await
                .inspect_err(|error| tracing::warn!("{}", error.message));
        }
    }

    /// Why a path may not be written, if so.
    pub fn objection(
        &self,
        path: &ProjectPath,
        excused: impl Fn(&Lease) -> bool,
    ) -> Result<Option<String>> {
        let all = self.current()?;
        let other = all
            .iter()
            .find(|it| it.holds() && it.pattern.is_touched_by(path) && !excused(&it.lease));
        Ok(other
            .map(|it| it.refusal(path.relative()))
            .map(|(what, remedy)| format!("{what}; {remedy}")))
    }

    /// Renews the leases over a path that is about to be written, once they are half spent.
    async fn renew(self: &Arc<Self>, path: &ProjectPath) -> Result<()> {
        let is_ageing = |it: &&Held| {
            it.holds()
                && it.lease.expires_at < after(it.lease.ttl_ms / 2)
                && it.pattern.is_touched_by(path)
        };
        let ageing: Vec<_> = self
            .current()?
            .iter()
            .filter(is_ageing)
            .map(|it| it.lease.clone())
            .collect();
        if !ageing.is_empty() {
            self.change(move |all| {
                all.iter_mut()
                    .filter(|it| ageing.contains(&it.lease))
                    .for_each(|it| it.lease.expires_at = after(it.lease.ttl_ms));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    fn current(&self) -> Result<Arc<[Held]>> {
        let mut held = lock(&self.held);
        if held.is_none() {
            let stored = document::read::<Stored>(&self.path)?
                .unwrap_or_default()
                .leases
                .into_iter();
            *held = Some(
                stored
                    .map(|lease| {
                        Ok(Held {
                            pattern: Pattern::new(&lease.pattern)?,
                            lease,
                        })
                    })
                    .collect::<Result<_>>()?,
            );
        }
        Ok(held.clone().unwrap_or_default())
    }

    async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Vec<Held>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let leases = self.clone();
        blocking(move || {
            let _alone = lock(&leases.changing);
            let mut all: Vec<_> = leases
                .current()?
                .iter()
                .filter(|it| it.holds())
                .cloned()
                .collect();
            let result = change(&mut all)?;
            document::write(
                &leases.path,
                &Stored {
                    leases: all.iter().map(|it| it.lease.clone()).collect(),
                },
            )?;
            *lock(&leases.held) = Some(all.into());
            Ok(result)
        })
        .await
    }
}

impl Held {
    fn holds(&self) -> bool {
        self.lease.expires_at > Timestamp::now()
    }

    fn refusal(&self, path: &str) -> (String, String) {
        let Lease {
            holder,
            pattern,
            reason,
            ..
        } = &self.lease;
        let reason = reason
            .as_ref()
            .map(|reason| format!(" ({reason:?})"))
            .unwrap_or_default();
        (
            format!(
                "`{path}` is taken: {holder} holds `{pattern}`{reason} until {}",
                expiry(&self.lease)
            ),
            format!("mail {holder} to ask for it, or work on something else"),
        )
    }
}

fn expiry(lease: &Lease) -> String {
    let minutes = (lease.expires_at.duration_since(Timestamp::now()).as_secs() + 59) / 60;
    format!(
        "{} UTC, {minutes} min from now",
        lease.expires_at.strftime("%H:%M")
    )
}

fn after(milliseconds: u64) -> Timestamp {
    Timestamp::now()
        .checked_add(Duration::from_millis(milliseconds))
        .unwrap_or(Timestamp::MAX)
}
