//! Each session's enclosure, which holds its sandbox's files, processes and loopback.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{blocking, lock};
use wstack_protocol::{Error, Home, Result};
use wstack_sandbox::{Enclosure, Layout, Site};

use super::{IdLocks, OpenSession, directory_in};
use crate::base::sandbox::folder_in;
use crate::base::worker;

/// The enclosures that are open, by session. One lasts while its session is in memory, and beyond
/// that while a program runs in it.
#[derive(Default)]
pub struct Enclosures {
    by_session: Mutex<HashMap<String, Weak<Enclosure>>>,
    /// Keep two turns from each opening one for the same session.
    locks: IdLocks,
    /// Whether the last one that was opened had a shortfall, or could not be opened at all.
    fell_short: AtomicBool,
    /// Whether any has been opened without a shortfall.
    has_been_whole: AtomicBool,
}

/// A session's hold on the enclosure that it last used.
#[derive(Default)]
struct Held(Mutex<Option<Arc<Enclosure>>>);

impl Enclosures {
    /// Returns the enclosure of the session with the id `owner`, which is `user` or another session
    /// of the same checkout. It is opened if there is none, and only then is `layout` awaited, for
    /// the probe.
    pub async fn open(
        &self,
        user: &OpenSession,
        owner: &str,
        layout: impl Future<Output = Result<Layout>>,
    ) -> Result<Arc<Enclosure>> {
        let _only_opener = self.locks.lock(owner).await;
        let enclosure = match self.of(owner) {
            Some(enclosure) => enclosure,
            None => {
                let folder = folder_in(&directory_in(&user.project.state, owner));
                let site = site_in(folder, &user.project.home)?;
                let opened = Enclosure::open(site, layout).await;
                let is_whole = matches!(&opened, Ok(opened) if opened.shortfall().is_none());
                self.fell_short.store(!is_whole, Ordering::Relaxed);
                self.has_been_whole.fetch_or(is_whole, Ordering::Relaxed);
                let enclosure = opened?;
                let mut all = lock(&self.by_session);
                all.retain(|_, other| other.strong_count() > 0);
                all.insert(owner.into(), Arc::downgrade(&enclosure));
                enclosure
            }
        };
        *lock(&user.attached::<Held>().0) = Some(enclosure.clone());
        Ok(enclosure)
    }

    /// Opens an enclosure that is no session's, in place of what a crash has left in `folder`.
    pub(super) async fn open_apart(
        folder: PathBuf,
        home: &Home,
        layout: impl Future<Output = Result<Layout>>,
    ) -> Result<Arc<Enclosure>> {
        let site = site_in(folder.clone(), home)?;
        let action = format!("remove `{}`", folder.display());
        blocking(move || Site::remove(&folder).map_err(|cause| Error::io(action, cause))).await?;
        Enclosure::open(site, layout).await
    }

    /// Returns a session's enclosure, if it has one in which programs can run.
    pub fn of(&self, session_id: &str) -> Option<Arc<Enclosure>> {
        let enclosure = lock(&self.by_session).get(session_id)?.upgrade()?;
        enclosure.is_alive().then_some(enclosure)
    }

    /// Whether this system may have a whole sandbox, for all that is known without opening one.
    pub fn may_be_whole(&self) -> bool {
        cfg!(unix) && !self.fell_short.load(Ordering::Relaxed)
    }

    /// Whether this system has been seen to have a whole sandbox.
    pub fn has_been_whole(&self) -> bool {
        self.has_been_whole.load(Ordering::Relaxed)
    }

    /// Whether a turn or a program is using a session's enclosure, and not only the idle sessions
    /// among `loaded` hold it.
    pub(super) fn is_used(&self, owner: &str, loaded: &[Arc<OpenSession>]) -> bool {
        let Some(enclosure) = lock(&self.by_session).get(owner).cloned() else {
            return false;
        };
        enclosure.strong_count() > holds_on(&enclosure, loaded).len()
    }

    /// Closes an enclosure that nothing is using, and deletes its folder.
    pub(super) async fn clear(
        &self,
        owner: &str,
        loaded: &[Arc<OpenSession>],
        folder: PathBuf,
    ) -> Result<()> {
        let _no_opening = self.locks.lock(owner).await;
        if self.is_used(owner, loaded) {
            let message = format!("the sandbox of session {owner} is in use");
            return Err(Error::failed(message));
        }
        let enclosure = lock(&self.by_session).get(owner).cloned();
        self.close(owner).await?;
        for held in holds_on(&enclosure.unwrap_or_default(), loaded) {
            *lock(&held.0) = None;
        }
        let action = format!("remove `{}`", folder.display());
        blocking(move || Site::remove(&folder).map_err(|cause| Error::io(action, cause))).await
    }

    /// Ends the programs in the enclosure of a session that is being removed.
    pub(super) async fn close(&self, session_id: &str) -> Result<()> {
        let enclosure = lock(&self.by_session).remove(session_id);
        let Some(enclosure) = enclosure.and_then(|enclosure| enclosure.upgrade()) else {
            return Ok(());
        };
        blocking(move || {
            enclosure.close();
            Ok(())
        })
        .await
    }
}

fn site_in(folder: PathBuf, home: &Home) -> Result<Site> {
    Ok(Site {
        program: worker::own_program().map_err(|cause| Error::io("find `wstackd`", cause))?,
        folder,
        guarded_socket: home.socket(),
    })
}

/// Returns these sessions' holds on an enclosure.
fn holds_on(enclosure: &Weak<Enclosure>, sessions: &[Arc<OpenSession>]) -> Vec<Arc<Held>> {
    let is_on_it = |held: &Arc<Held>| {
        let held = lock(&held.0).as_ref().map(Arc::downgrade);
        held.is_some_and(|held| held.ptr_eq(enclosure))
    };
    let holds = sessions.iter().map(|session| session.attached::<Held>());
    holds.filter(is_on_it).collect()
}
