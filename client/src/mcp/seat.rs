//! Telling apart the windows of one program in one checkout.
//!
//! Each server holds a lock on a numbered file for as long as it runs. The system frees it however
//! the server ends, and a daemon's restart does not disturb it. The next server to take that seat
//! gets its address and its mail.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wstack_protocol::{Error, Home, Result, create_private_dir, path_digest};

const MAX_SEATS: u32 = 100;

/// One window's place among those of the same name.
pub struct Seat {
    pub number: u32,
    _lock: File,
}

impl Seat {
    /// Takes the seat that this window had before its server was restarted, or else the first that
    /// is free.
    pub fn take(home: &Home, checkout: &Path, name: &str) -> Result<Self> {
        let folder = home.path().join("run").join("guests");
        create_private_dir(&folder)?;
        let group = path_digest(&checkout.join(name.to_lowercase()));
        let path_of = |number: u32| -> PathBuf { folder.join(format!("{group}-{number}.lock")) };
        let window = window();
        let was_ours = |number: &u32| {
            let occupant = fs::read_to_string(path_of(*number));
            window.is_some() && occupant.ok() == window
        };
        for number in (0..MAX_SEATS).filter(was_ours).chain(0..MAX_SEATS) {
            let path = path_of(number);
            let lock = try_lock(&path, window.as_deref().unwrap_or_default())
                .map_err(|cause| Error::io(format!("lock `{}`", path.display()), cause))?;
            if let Some(lock) = lock {
                return Ok(Self {
                    number,
                    _lock: lock,
                });
            }
        }
        Err(Error::limit(format!(
            "{MAX_SEATS} agents called `{name}` are already connected here"
        ))
        .hint("close one, or give this one another `--name`"))
    }
}

/// Locks the file and writes who sits there, unless another process has it.
fn try_lock(path: &Path, window: &str) -> io::Result<Option<File>> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options
        .create(true)
        .write(true)
        .truncate(false)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(cause)) => return Err(cause),
    }
    file.set_len(0)?;
    file.write_all(window.as_bytes())?;
    Ok(Some(file))
}

/// Names the program that started this server, where the system tells.
fn window() -> Option<String> {
    #[cfg(unix)]
    return Some(std::os::unix::process::parent_id().to_string());
    #[cfg(not(unix))]
    None
}
