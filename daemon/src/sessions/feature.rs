//! The trait through which a feature takes part in sessions.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{BoxFuture, Environment, Services, Workspace, lock};
use wstack_core::{CallObserver, Inbound, Selected, Sponsor};
use wstack_protocol::Result;

use super::{Initiator, OpenSession, TurnHandle};
use crate::base::config::Loaded;
use crate::base::project::Project;

/// Something that the daemon adds to sessions, such as mail or undo.
///
/// The first four methods add to a turn or a direct call while it is set up, in this order. The
/// rest tell of a session's life. Each does nothing by default.
pub trait Feature: Send + Sync {
    /// Returns plugins that come from config, and so are in no catalog. They run after all others.
    fn plugins(&self, _config: &Loaded) -> Vec<Selected> {
        Vec::new()
    }

    /// Returns the scripts that the feature runs unasked, which an agent must not change unasked.
    fn hook_scripts(&self, _config: &Loaded, _workspace: &Workspace) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Returns the sessions that pay for a turn which this session takes for its parent.
    fn sponsors<'a>(&'a self, _session: &'a OpenSession) -> BoxFuture<'a, Result<Vec<Sponsor>>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    /// Adds services, observers and inbound mail.
    fn equip(self: Arc<Self>, _work: &Work<'_>, _additions: &mut Additions) {}

    /// The session's last queued turn has ended.
    fn went_idle<'a>(&'a self, _session: &'a Arc<OpenSession>) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    /// All of the session's turns have been cancelled at once. No new turn starts meanwhile.
    fn cancelled<'a>(&'a self, _session: &'a OpenSession) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    /// The session is being loaded, and its turns have ended with an earlier daemon.
    fn interrupted<'a>(&'a self, _session: &'a OpenSession) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    /// A turn that an earlier daemon cut short is about to go on. Returns what its model should
    /// know, if anything.
    fn resuming(&self, _session: &OpenSession) -> Option<&'static str> {
        None
    }

    /// The session is being removed, and its folder is still there. An error leaves it stored.
    fn removing<'a>(&'a self, _removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        Box::pin(ready(Ok(None)))
    }
}

/// The turn or direct call that is being set up.
pub struct Work<'a> {
    /// The session that it runs in.
    pub session: &'a OpenSession,
    /// The project's config.
    pub config: &'a Loaded,
    /// The variables, with the stored keys.
    pub env: &'a Environment,
    /// Its options and rights. Tools get the same handle as a service.
    pub handle: &'a TurnHandle,
    /// The sessions that it works for: the parent, then that one's parent.
    pub sponsors: &'a [Sponsor],
    /// What starts the turn. A direct call has nothing here.
    pub initiator: Option<Initiator>,
    /// How many turns in a row agents' mail has started, this one included.
    pub wakes: u32,
}

/// What features add to a turn or a direct call.
#[derive(Default)]
pub struct Additions {
    /// The values that tools and hooks can ask their context for.
    pub services: Services,
    /// Those who follow each tool call.
    pub observers: Vec<Arc<dyn CallObserver>>,
    /// The mail that is delivered between a turn's steps.
    pub inbound: Option<Arc<dyn Inbound>>,
}

/// A session that is being removed. It need not be in memory, or even loadable.
#[derive(Clone, Copy)]
pub struct Removal<'a> {
    /// The session's id.
    pub session_id: &'a str,
    /// Its project.
    pub project: &'a Arc<Project>,
    /// Its folder, which is deleted next.
    pub directory: &'a Path,
}

/// Clean-up that runs once a removed session's folder has gone.
pub type FollowUp = BoxFuture<'static, Result<()>>;

/// The registered features, in the order in which they are called.
///
/// They are held weakly, because most of them hold the sessions in turn.
#[derive(Default)]
pub struct Features(Mutex<Vec<Weak<dyn Feature>>>);

impl Features {
    /// Adds a feature, which the caller keeps alive.
    pub fn register(&self, feature: &Arc<dyn Feature>) {
        lock(&self.0).push(Arc::downgrade(feature));
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Feature>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}
