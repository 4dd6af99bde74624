//! Finds and lists sessions without reading their journals.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use sled::{Db, IVec};
use wstack_api::lock;
use wstack_protocol::{Error, Home, Result, SessionSummary, create_private_dir, path_digest};

use super::titles::Titles;
use super::{Folder, Folders, Journal};

const TOKEN: &str = "closed";
const SESSION: &str = "session/";
const ALL: &str = "all";
const LAYOUT_KEY: &str = "layout";
/// The version of the keys and values. An index with another one is rebuilt.
const LAYOUT: &str = "3";

/// A database of the summaries of all sessions, which the journals can rebuild.
///
/// Keys are `session/<id>` for a summary, `recent/<main checkout or "all">/<time>/<id>` for the
/// order, and `child/<parent>/<id>` for a subagent. Each mailbox has keys under `mail/`.
///
/// The summaries that it returns have no title and no ending; [`Index::add_title`] adds those.
pub struct Index {
    db: Mutex<Db>,
    titles: Titles,
    home: Home,
    missed_a_write: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    summary: SessionSummary,
    /// The journal's length when it was summarised.
    bytes: u64,
    /// The length of the title's file, which tells whether that is whole.
    #[serde(default)]
    title_bytes: usize,
}

impl Entry {
    /// Returns the keys under which the session is listed.
    fn places(&self) -> Vec<String> {
        let SessionSummary {
            id,
            main_checkout,
            project,
            updated_at,
            parent,
            ..
        } = &self.summary;
        let lists = [
            ALL.into(),
            path_digest(main_checkout.as_ref().unwrap_or(project)),
        ];
        let in_order =
            lists.map(|list| format!("recent/{list}/{:020}/{id}", updated_at.as_microsecond()));
        let under_parent = parent.iter().map(|parent| format!("child/{parent}/{id}"));
        in_order.into_iter().chain(under_parent).collect()
    }
}

type Summaries = Box<dyn Iterator<Item = Result<SessionSummary>>>;

impl Index {
    /// Opens the index, and rebuilds it if it is damaged or out of date.
    pub fn open(home: &Home) -> Result<Self> {
        let titles = Titles::of_index(&directory(home));
        let aside = directory(home).with_extension("broken");
        // Version 0.1 kept the titles in the database, those of removed sessions too.
        if directory(home).exists() && !titles.folder.exists() {
            _ = fs::remove_dir_all(directory(home));
            _ = fs::remove_dir_all(&aside);
        }
        let db = open(home).or_else(|error| {
            tracing::warn!("rebuilding the index: {}", error.message);
            _ = fs::remove_dir_all(&titles.folder);
            _ = fs::remove_dir_all(&aside);
            fs::rename(directory(home), aside).map_err(|_| error)?;
            open(home)
        })?;
        Ok(Self {
            db: db.into(),
            titles,
            home: home.clone(),
            missed_a_write: AtomicBool::new(false),
        })
    }

    /// Returns the database. After one failed write, as on a full disk, sled fails for good, and
    /// this then builds another.
    pub fn db(&self) -> Result<Db> {
        let mut db = lock(&self.db);
        if has_failed(&db) {
            _ = fs::remove_dir_all(directory(&self.home));
            *db = open(&self.home)?;
            tracing::warn!("rebuilt the index after a failed write");
        }
        Ok(db.clone())
    }

    /// Leaves the same token in the database and beside it, which tells the next daemon that it is
    /// up to date.
    pub fn close(&self) {
        let db = lock(&self.db);
        if self.missed_a_write.load(Ordering::Relaxed) {
            return;
        }
        let token = wstack_core::new_id();
        if db.insert(TOKEN, token.as_str()).is_ok() && db.flush().is_ok() {
            _ = fs::write(directory(&self.home).join(TOKEN), token);
        }
    }

    /// Stores the summary of a journal of this length. A failure costs only a slower next start,
    /// since the journals have everything.
    pub fn put(&self, summary: &SessionSummary, bytes: u64) {
        let stored = self
            .db()
            .and_then(|db| store(&db, &self.titles, summary.clone(), bytes));
        if let Err(error) = stored {
            tracing::warn!("{}", error.message);
            self.missed_a_write.store(true, Ordering::Relaxed);
        }
    }

    /// Changes what a summary says beyond its journal.
    pub fn amend(&self, id: &str, change: impl FnOnce(&mut SessionSummary)) -> Result<()> {
        if let Some(mut entry) = entry(&self.db()?, id)? {
            self.add_title(&mut entry.summary);
            change(&mut entry.summary);
            self.put(&entry.summary, entry.bytes);
        }
        Ok(())
    }

    /// Forgets a session.
    pub fn remove(&self, id: &str) -> Result<()> {
        self.titles.remove(id)?;
        replace(&self.db()?, id, None)
    }

    /// Gives a summary its title and its ending. It costs a file's read, so ask only for those that
    /// are shown.
    pub fn add_title(&self, summary: &mut SessionSummary) {
        self.titles.restore(summary);
    }

    /// Returns the sessions that this one started as its subagents.
    pub fn children(&self, parent: &str) -> Summaries {
        self.listed(format!("child/{parent}/"))
    }

    /// Returns the summary of the session with this id.
    pub fn get(&self, id: &str) -> Result<Option<SessionSummary>> {
        Ok(entry(&self.db()?, id)?.map(|entry| entry.summary))
    }

    /// Returns the sessions whose ids start like this, in the order of their ids.
    pub fn with_prefix(&self, start_of_id: &str) -> Summaries {
        self.scan(|db| with_prefix(&db, start_of_id))
    }

    /// Returns the sessions of a main checkout and its worktrees, or all sessions, newest first.
    pub fn recent(&self, main: Option<&Path>) -> Summaries {
        self.listed(format!("recent/{}/", main.map_or(ALL.into(), path_digest)))
    }

    /// Returns the sessions that have a place under this prefix, last first.
    fn listed(&self, prefix: String) -> Summaries {
        self.scan(|db| {
            let rows = db.scan_prefix(prefix).rev();
            let listed = move |(place, id): (IVec, IVec)| {
                let found = entry(&db, &String::from_utf8_lossy(&id))?;
                let current = found.filter(|entry| entry.places().iter().any(|own| place == own));
                Ok(current.map(|entry| entry.summary))
            };
            rows.filter_map(move |row| row.map_err(broken).and_then(&listed).transpose())
        })
    }

    fn scan<I: Iterator<Item = Result<SessionSummary>> + 'static>(
        &self,
        start: impl FnOnce(Db) -> I,
    ) -> Summaries {
        match self.db() {
            Ok(db) => Box::new(start(db)),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }
}

/// Returns whether the database has given up after a failed write.
pub fn has_failed(db: &Db) -> bool {
    db.context.global_error().is_err()
}

fn directory(home: &Home) -> PathBuf {
    home.path().join("index")
}

fn open(home: &Home) -> Result<Db> {
    let directory = directory(home);
    let titles = Titles::of_index(&directory);
    create_private_dir(&directory)?;
    create_private_dir(&titles.folder)?;
    let config = || {
        sled::Config::new()
            .path(&directory)
            .cache_capacity(1 << 20)
            .flush_every_ms(None)
    };
    let db = std::panic::catch_unwind(|| config().open())
        .map_err(|_| Error::failed("sled panicked"))?
        .map_err(broken)?;
    match db.get(LAYOUT_KEY).map_err(broken)? {
        Some(layout) if layout == LAYOUT => {}
        None if db.is_empty() => _ = db.insert(LAYOUT_KEY, LAYOUT).map_err(broken)?,
        _ => return Err(broken("another version of wstack wrote it")),
    }
    let marker = directory.join(TOKEN);
    let in_file = fs::read(&marker).ok();
    let in_db = db.get(TOKEN).map_err(broken)?;
    if fs::remove_file(&marker).is_ok() {
        super::sync_parent(&marker)?;
    }
    if in_file.is_none() || in_file.as_deref() != in_db.as_deref() {
        catch_up(&db, &titles, home)?;
    }
    Ok(db)
}

/// Brings the index in line with the journals. It reads only those whose length, title or place is
/// not what the index remembers.
fn catch_up(db: &Db, titles: &Titles, home: &Home) -> Result<()> {
    let folders = Folders::open(home)
        .map(|folders| folders.by_key())
        .unwrap_or_default();
    let mut on_disk = HashSet::new();
    for project in super::entries(&home.path().join("projects")) {
        let folder = folders.get(&*project.file_name().to_string_lossy());
        for session in super::entries(&project.path().join("sessions")) {
            let id = session.file_name().to_string_lossy().into_owned();
            let path = Journal::path_in(&session.path());
            let Ok(bytes) = path.metadata().map(|journal| journal.len()) else {
                continue;
            };
            let is_current = |entry: Entry| {
                entry.bytes == bytes
                    && entry.title_bytes == titles.get(&id).len()
                    && located(entry.summary.clone(), folder) == entry.summary
            };
            if !entry(db, &id)?.is_some_and(is_current) {
                match Journal::summarize(&path) {
                    Ok(summary) if summary.id == id => {
                        store(db, titles, located(summary, folder), bytes)?
                    }
                    _ => tracing::warn!("`{}` cannot be read as a journal", path.display()),
                }
            }
            on_disk.insert(id);
        }
    }
    for summary in with_prefix(db, "") {
        let id = summary?.id;
        if !on_disk.contains(&id) {
            replace(db, &id, None)?;
        }
    }
    for id in titles.ids().filter(|id| !on_disk.contains(id)) {
        titles.remove(&id)?;
    }
    db.flush().map(drop).map_err(broken)
}

fn located(mut summary: SessionSummary, folder: Option<&Folder>) -> SessionSummary {
    if let Some(folder) = folder {
        folder.locate(&mut summary);
    }
    summary
}

/// Puts the title and the ending in their file, and the rest of the summary in the database.
fn store(db: &Db, titles: &Titles, mut summary: SessionSummary, bytes: u64) -> Result<()> {
    let id = summary.id.clone();
    let title = Titles::take_from(&mut summary);
    let stored_title = if titles.get(&id) == title {
        Ok(())
    } else {
        titles.set(&id, &title)
    };
    let entry = Entry {
        summary,
        bytes,
        title_bytes: title.len(),
    };
    replace(db, &id, Some(entry))?;
    stored_title
}

fn with_prefix(db: &Db, start_of_id: &str) -> impl Iterator<Item = Result<SessionSummary>> + use<> {
    let values = db.scan_prefix(format!("{SESSION}{start_of_id}")).values();
    values.map(|value| Ok(decode(&value.map_err(broken)?)?.summary))
}

fn entry(db: &Db, id: &str) -> Result<Option<Entry>> {
    db.get(format!("{SESSION}{id}"))
        .map_err(broken)?
        .map(|value| decode(&value))
        .transpose()
}

/// Replaces or removes a session's entry. It is not a batch, for which sled would wait for the
/// disk, so a place counts only while the entry agrees with it.
fn replace(db: &Db, id: &str, new: Option<Entry>) -> Result<()> {
    let key = format!("{SESSION}{id}");
    let old_places = entry(db, id)?
        .as_ref()
        .map(Entry::places)
        .unwrap_or_default();
    let places = new.as_ref().map(Entry::places).unwrap_or_default();
    for place in &places {
        db.insert(place, id).map_err(broken)?;
    }
    let replaced = match new {
        Some(entry) => db.insert(key, serde_json::to_vec(&entry).map_err(Error::failed)?),
        None => db.remove(key),
    };
    replaced.map_err(broken)?;
    for place in old_places {
        if !places.contains(&place) {
            db.remove(place).map_err(broken)?;
        }
    }
    Ok(())
}

fn decode(value: &[u8]) -> Result<Entry> {
    serde_json::from_slice(value).map_err(broken)
}

/// Returns the error for a failure of the database.
pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the index failed: {cause}")).hint(
        "nothing is lost; if the disk is full, free some space; otherwise stop the daemon and \
         delete `index` in the wstack home to have it rebuilt",
    )
}
