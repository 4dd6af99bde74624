//! The store of file contents that undo, redo and checkpoints share: one compressed file for each
//! digest.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use wstack_api::{FileCopies, SavedCopies, Shared, lock};
use wstack_protocol::{Error, Result, create_private_dir};

use super::clock::FileClock;
use super::retention::Schedule;
use super::version::{Stamp, Version, copy_with_digest};

const HEADER: &[u8] = b"wstack copy, format 1\n";

/// One checkout's store.
pub struct Copies {
    directory: PathBuf,
    holds: Mutex<Vec<Weak<Hold>>>,
    /// The digests of files as they were last read, which spares reading them in every turn.
    digests: Mutex<HashMap<PathBuf, (Stamp, String)>>,
    pub schedule: Schedule,
}

/// The stores in use. Whoever removes copies must see the holds of whoever makes them.
#[derive(Default)]
struct Stores(Mutex<HashMap<PathBuf, Weak<Copies>>>);

impl Copies {
    /// Returns the store in a checkout's state folder.
    pub fn open(state: &Path, shared: &Shared) -> Arc<Self> {
        let stores = shared.get::<Stores>();
        let mut stores = lock(&stores.0);
        if let Some(copies) = stores.get(state).and_then(Weak::upgrade) {
            return copies;
        }
        let copies = Arc::new(Self {
            directory: state.join("undo"),
            holds: Mutex::default(),
            digests: Mutex::default(),
            schedule: Schedule::default(),
        });
        stores.insert(state.into(), Arc::downgrade(&copies));
        copies
    }

    /// Returns the folder that holds the copies.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the handle through which copies are made.
    pub fn hold(self: &Arc<Self>) -> Arc<Hold> {
        let hold = Arc::new(Hold {
            copies: self.clone(),
            digests: Mutex::default(),
        });
        let mut holds = lock(&self.holds);
        holds.retain(|other| other.strong_count() > 0);
        holds.push(Arc::downgrade(&hold));
        hold
    }

    /// Calls `sweep` with the digests that are held, and lets no other be held until it returns.
    pub fn while_unchanged<T>(&self, sweep: impl FnOnce(&HashSet<String>) -> T) -> T {
        let holds = lock(&self.holds);
        let mut held = HashSet::new();
        for hold in holds.iter().filter_map(Weak::upgrade) {
            held.extend(lock(&hold.digests).iter().cloned());
        }
        let result = sweep(&held);
        lock(&self.digests).retain(|_, (_, digest)| self.has(digest));
        result
    }

    /// Returns whether there is a copy with this digest.
    pub fn has(&self, digest: &str) -> bool {
        self.directory
            .join(digest)
            .metadata()
            .is_ok_and(|found| found.len() > 0)
    }

    /// Whether the copy is there and has the right contents. A power cut can break one that was not
    /// synced.
    pub fn is_intact(&self, digest: &str) -> bool {
        self.unpack(digest, &mut io::sink()).is_ok()
    }

    /// Writes a copy's contents to `target`, and fails if they were not the right ones.
    pub fn unpack(&self, digest: &str, target: &mut impl Write) -> io::Result<()> {
        let mut file = File::open(self.directory.join(digest))?;
        let mut header = [0; HEADER.len()];
        file.read_exact(&mut header)?;
        if header != HEADER || copy_with_digest(&mut DeflateDecoder::new(file), target)? != digest {
            return Err(io::Error::other("its copy is damaged"));
        }
        Ok(())
    }

    /// Makes these copies survive a power cut.
    pub fn sync<'a>(&self, digests: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let paths: Vec<_> = digests
            .into_iter()
            .map(|digest| self.directory.join(digest))
            .collect();
        let Some(last) = paths.last() else {
            return Ok(());
        };
        sync_files(&paths).map_err(|cause| self.failure(cause))?;
        crate::base::storage::sync_parent(last)
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::io(
            format!("save a copy in `{}`", self.directory.display()),
            cause,
        )
    }
}

fn sync_files(paths: &[PathBuf]) -> io::Result<()> {
    // Each file would wait for the disk, where one wait does for all.
    #[cfg(target_os = "linux")]
    if paths.len() > 200 {
        return Ok(rustix::fs::syncfs(File::open(&paths[0])?)?);
    }
    for path in paths {
        File::options().write(true).open(path)?.sync_all()?;
    }
    Ok(())
}

/// Makes copies, and keeps them from being removed before a stored record names them.
pub struct Hold {
    copies: Arc<Copies>,
    digests: Mutex<HashSet<String>>,
}

impl Hold {
    /// Copies what `stamp` found at `path`, unless it is known not to have changed since its last
    /// copy.
    pub fn save_file(
        &self,
        path: &Path,
        stamp: Option<Stamp>,
        clock: FileClock,
    ) -> Result<Version> {
        let known = lock(&self.copies.digests).get(path).cloned();
        if let Some((known_stamp, digest)) = known
            && Some(known_stamp) == stamp
            && self.keep(&digest)
        {
            return Ok(Version::File {
                digest,
                mode: known_stamp.mode,
            });
        }
        let settled = stamp.filter(|stamp| clock.has_settled(stamp.changed, SystemTime::now()));
        let version = Version::read(path, stamp, |file| self.save(file))?;
        if let (Some(stamp), Some(digest)) = (settled, version.digest()) {
            lock(&self.copies.digests).insert(path.into(), (stamp, digest.into()));
        }
        Ok(version)
    }

    /// Copies a file that is about to be destroyed. An earlier copy of it counts only if it reads
    /// back whole.
    pub fn rescue_file(&self, path: &Path, stamp: Option<Stamp>) -> Result<Version> {
        Version::read(path, stamp, |file| {
            self.save_unless(file, |digest| self.copies.is_intact(digest))
        })
    }

    /// Saves these bytes, and returns their digest.
    pub fn save_bytes(&self, bytes: &[u8]) -> Result<String> {
        self.save(&mut Cursor::new(bytes))
    }

    /// Holds a copy, and returns whether it exists.
    pub fn keep(&self, digest: &str) -> bool {
        let _no_sweep = lock(&self.copies.holds);
        lock(&self.digests).insert(digest.into());
        self.copies.has(digest)
    }

    fn save(&self, source: &mut (impl Read + Seek)) -> Result<String> {
        self.save_unless(source, |_| true)
    }

    fn save_unless(
        &self,
        source: &mut (impl Read + Seek),
        is_good: impl Fn(&str) -> bool,
    ) -> Result<String> {
        let failure = |cause| self.copies.failure(cause);
        let digest = copy_with_digest(source, &mut io::sink()).map_err(failure)?;
        if self.keep(&digest) && is_good(&digest) {
            return Ok(digest);
        }
        create_private_dir(&self.copies.directory)?;
        source.rewind().map_err(failure)?;
        self.pack(source).map_err(failure)
    }

    /// Writes a new copy. It is named after what is read now, since the source may have changed
    /// meanwhile.
    fn pack(&self, source: &mut impl Read) -> io::Result<String> {
        let mut file = tempfile::NamedTempFile::new_in(&self.copies.directory)?;
        file.write_all(HEADER)?;
        let mut packer = DeflateEncoder::new(file, Compression::fast());
        let digest = copy_with_digest(source, &mut packer)?;
        self.copies.schedule.count(packer.total_out());
        let file = packer.finish()?;
        self.keep(&digest);
        file.persist(self.copies.directory.join(&digest))?;
        Ok(digest)
    }
}

/// The store as it is lent to plugins.
pub struct ForPlugins(pub Arc<Copies>);

impl FileCopies for ForPlugins {
    fn save(&self, contents: &[Arc<[u8]>]) -> Result<SavedCopies> {
        let hold = self.0.hold();
        let digests = contents
            .iter()
            .map(|bytes| hold.save_bytes(bytes))
            .collect::<Result<Vec<_>>>()?;
        self.0.sync(digests.iter().map(String::as_str))?;
        Ok(SavedCopies { digests, hold })
    }

    fn has(&self, digest: &str) -> bool {
        self.0.has(digest)
    }

    fn load(&self, digest: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.unpack(digest, &mut bytes).ok()?;
        Some(bytes)
    }
}
