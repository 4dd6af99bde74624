//! Leases: paths that one session has reserved in a checkout, and that others may not write.

mod checkouts;
mod pattern;
mod table;
pub mod tools;

use std::sync::Arc;

use wstack_api::BoxFuture;
use wstack_protocol::{Lease, Origin, Result, SessionSummary, Status};

pub use self::checkouts::{checkout_holding, in_all_checkouts, located, workspace_in};
pub use self::table::{Claim, Leases};
use crate::base::project::Projects;
use crate::sessions::{Additions, Feature, FollowUp, OpenSession, Removal, SessionRegistry, Work};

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

/// Returns a test for the leases that do not stand in a session's way: its own, those of the
/// sessions that it works for, and those of work that died with a daemon.
pub fn excuses<'a>(
    registry: &'a SessionRegistry,
    session: &'a SessionSummary,
) -> impl Fn(&Lease) -> bool + Send + Sync + 'a {
    move |lease| {
        let is_dead = |holder: SessionSummary| {
            holder.origin != Origin::Person && holder.status == Status::Interrupted
        };
        let is_own = registry
            .lineage(session)
            .any(|own| own.id == lease.session_id);
        is_own || registry.find(&lease.session_id, None).is_ok_and(is_dead)
    }
}
