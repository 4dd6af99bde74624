//! The file that makes one daemon a home's only one.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wstack_protocol::{Error, Home, Result, create_private_dir};

use crate::base::platform;

/// How often, and how far apart, the file's lock is tried before another daemon is taken to have
/// it.
const TRIES: u32 = 50;
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// The home's lock. It lasts as long as the file is open, and children do not inherit it.
///
/// The pid file holds the daemon's pid, and in the end `stopping` after it. Clients read that where
/// they must not connect, because a connection to a service manager's socket would start the next
/// daemon.
pub struct Lock {
    file: File,
    pid_file: File,
    path: PathBuf,
    /// Locked too, where the system can, so that deleting the file does not let a second daemon in.
    folder: Option<File>,
}

impl Lock {
    /// Opens the files, without taking the lock.
    pub fn open(home: &Home) -> Result<Self> {
        let open = |path: &Path| {
            let file = crate::base::storage::private_file().write(true).open(path);
            file.map_err(|cause| Error::io(format!("open `{}`", path.display()), cause))
        };
        let path = home.lock_file();
        Ok(Self {
            file: open(&path)?,
            pid_file: open(&home.pid_file())?,
            path,
            folder: File::open(home.path()).ok(),
        })
    }

    /// Takes the lock, or returns false if another process has it.
    pub fn try_take(&self) -> Result<bool> {
        if let Some(Err(TryLockError::WouldBlock)) = self.folder.as_ref().map(File::try_lock) {
            return Ok(false);
        }
        // A client that looks for a daemon holds the file's lock for a moment too.
        for _ in 0..TRIES {
            match self.file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(BETWEEN_TRIES),
                taken => return self.sign(taken.map_err(io::Error::from)).map(|()| true),
            }
        }
        Ok(false)
    }

    /// Takes the lock, however long that takes.
    #[cfg(unix)]
    pub fn wait(&self) -> Result<()> {
        _ = self.folder.as_ref().map(File::lock);
        self.sign(self.file.lock())
    }

    /// Returns whether the lock is still on this home, which it is not once that has been deleted
    /// or moved.
    pub fn is_on(&self, home: &Home) -> bool {
        self.folder
            .as_ref()
            .is_none_or(|folder| !platform::has_left(folder, home.path()))
    }

    /// Locks a new file, if the old one has been deleted.
    pub fn renew(&mut self, home: &Home) -> Result<()> {
        if !platform::has_left(&self.file, &self.path) {
            return Ok(());
        }
        self.path.parent().map_or(Ok(()), create_private_dir)?;
        let fresh = Self {
            folder: None,
            ..Self::open(home)?
        };
        if fresh.try_take()? {
            self.file = fresh.file;
            self.pid_file = fresh.pid_file;
        }
        Ok(())
    }

    /// Tells clients, through the pid file, that the daemon is stopping.
    pub fn mark_stopping(&self) {
        _ = (&self.pid_file).write_all(b" stopping");
    }

    fn sign(&self, taken: io::Result<()>) -> Result<()> {
        taken.map_err(|cause| Error::io(format!("lock `{}`", self.path.display()), cause))?;
        // A full disk is no reason not to start.
        _ = self
            .pid_file
            .set_len(0)
            .and_then(|()| (&self.pid_file).write_all(std::process::id().to_string().as_bytes()));
        Ok(())
    }
}
