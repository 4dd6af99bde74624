//! Each session's enclosure, which holds its sandbox's files, processes and loopback.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{blocking, follow_links, lock};
use wstack_protocol::{Error, Result};
use wstack_sandbox::{Enclosure, Site, Surveyor};

use super::OpenSession;
use crate::base::worker;

/// The enclosures that are open, by session. One lasts while its session is in memory, and beyond
/// that while a program runs in it.
#[derive(Default)]
pub struct Enclosures(Mutex<HashMap<String, Weak<Enclosure>>>);

/// A session's hold on its enclosure. The lock keeps two calls from each opening one.
#[derive(Default)]
struct Held(tokio::sync::Mutex<Option<Arc<Enclosure>>>);

impl Enclosures {
    /// Returns a session's enclosure, which is opened and probed if it has none.
    pub async fn open(
        &self,
        session: &OpenSession,
        surveyor: &impl Surveyor,
    ) -> Result<Arc<Enclosure>> {
        let held = session.attached::<Held>();
        let mut held = held.0.lock().await;
        let enclosure = match self.of(session.id()) {
            Some(enclosure) => enclosure,
            None => {
                let site = Site {
                    program: worker::own_program()
                        .map_err(|cause| Error::io("find `wstackd`", cause))?,
                    folder: folder_in(&session.directory),
                    guarded_socket: session.project.home.socket(),
                };
                let enclosure = Enclosure::open(site, surveyor.survey()).await?;
                let mut all = lock(&self.0);
                all.retain(|_, other| other.strong_count() > 0);
                all.insert(session.id().into(), Arc::downgrade(&enclosure));
                enclosure
            }
        };
        Ok(held.insert(enclosure).clone())
    }

    /// Returns a session's enclosure, if it has one in which programs can run.
    pub fn of(&self, session_id: &str) -> Option<Arc<Enclosure>> {
        let enclosure = lock(&self.0).get(session_id)?.upgrade()?;
        enclosure.is_alive().then_some(enclosure)
    }

    /// Ends the programs in the enclosure of a session that is being removed.
    pub(super) async fn close(&self, session_id: &str) -> Result<()> {
        let enclosure = lock(&self.0).remove(session_id);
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
