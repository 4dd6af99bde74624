//! Each session's enclosure, which holds its sandbox's files, processes and loopback.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{blocking, follow_links, lock};
use wstack_protocol::{Error, Result};
use wstack_sandbox::{Enclosure, Site, Surveyor};

use super::{IdLocks, OpenSession, directory_in};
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
}

/// A session's hold on the enclosure that it last used.
#[derive(Default)]
struct Held(Mutex<Option<Arc<Enclosure>>>);

impl Enclosures {
    /// Returns the enclosure of the session with the id `owner`, which is `user` or another session
    /// of the same checkout. It is opened and probed if there is none.
    pub async fn open(
        &self,
        user: &OpenSession,
        owner: &str,
        surveyor: &impl Surveyor,
    ) -> Result<Arc<Enclosure>> {
        let _only_opener = self.locks.lock(owner).await;
        let enclosure = match self.of(owner) {
            Some(enclosure) => enclosure,
            None => {
                let site = Site {
                    program: worker::own_program()
                        .map_err(|cause| Error::io("find `wstackd`", cause))?,
                    folder: folder_in(&directory_in(&user.project.state, owner)),
                    guarded_socket: user.project.home.socket(),
                };
                let opened = Enclosure::open(site, surveyor.survey()).await;
                let is_whole = matches!(&opened, Ok(opened) if opened.shortfall().is_none());
                self.fell_short.store(!is_whole, Ordering::Relaxed);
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

    /// Returns a session's enclosure, if it has one in which programs can run.
    pub fn of(&self, session_id: &str) -> Option<Arc<Enclosure>> {
        let enclosure = lock(&self.by_session).get(session_id)?.upgrade()?;
        enclosure.is_alive().then_some(enclosure)
    }

    /// Whether this system may have a whole sandbox, for all that is known without opening one.
    pub fn may_be_whole(&self) -> bool {
        cfg!(unix) && !self.fell_short.load(Ordering::Relaxed)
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

/// Returns the folder for the sandbox's files, given its session's folder.
pub(super) fn folder_in(session: &Path) -> PathBuf {
    follow_links(session).join("sandbox")
}
