//! The file that makes one daemon a home's only one.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wstack_protocol::{Error, Home, Result};

/// The lock lasts as long as the file is open, and children do not inherit it.
///
/// The pid file holds the daemon's pid, and in the end `stopping` after it. Clients read that where they must not connect,
/// because a connection to a service manager's socket would start the next daemon.
pub struct Lock {
    file: File,
    pid_file: File,
    path: PathBuf,
}

impl Lock {
    pub fn open(home: &Home) -> Result<Self> {
        let open = |path: &Path| {
            let file = crate::storage::private_file().write(true).open(path);
            file.map_err(|cause| Error::io(format!("open `{}`", path.display()), cause))
        };
        let path = home.lock_file();
        Ok(Self { file: open(&path)?, pid_file: open(&home.pid_file())?, path })
    }

    /// False if another process has it.
    pub fn try_take(&self) -> Result<bool> {
        match self.file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            taken => self.sign(taken.map_err(io::Error::from)).map(|()| true),
        }
    }

    #[cfg(unix)]
    pub fn wait(&self) -> Result<()> {
        self.sign(self.file.lock())
    }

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
