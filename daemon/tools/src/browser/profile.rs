//! The temporary folder that holds all that Chromium writes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wstack_api::protocol::create_private_dir;
use wstack_api::{Error, Result};

const PREFIX: &str = "wstack-browser-";
const LOCK: &str = "in-use";
/// Chromium would hand `mailto:` to another program, and for other schemes ask in a dialog that
/// swallows input.
const PREFERENCES: &str = r#"{ "policy": {
    "url_blocklist": ["*"],
    "url_allowlist": ["http://*", "https://*", "about:*", "blob:*", "data:*"]
} }"#;

/// Dropping it removes the folder, and may block.
pub struct Profile {
    path: PathBuf,
    _in_use: File,
}

impl Profile {
    /// Also removes those that a killed daemon left behind. Blocks.
    pub fn create() -> Result<Self> {
        let parent = std::env::temp_dir();
        let entries = fs::read_dir(&parent).into_iter().flatten().flatten();
        let profiles = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
        profiles
            .map(|it| it.path())
            .filter(|it| is_abandoned(it))
            .for_each(|it| _ = fs::remove_dir_all(it));

        // Short, because Chromium puts a socket in it.
        let path = parent.join(format!(
            "{PREFIX}{}",
            &uuid::Uuid::new_v4().simple().to_string()[..12]
        ));
        create_private_dir(&path)?;
        let cannot_create = |cause| Error::io("create the browser's profile", cause);
        let profile = Self {
            _in_use: claim(&path).map_err(cannot_create)?,
            path,
        };
        create_private_dir(&profile.path.join("Default"))?;
        fs::write(profile.path.join("Default/Preferences"), PREFERENCES).map_err(cannot_create)?;
        Ok(profile)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // Processes that have just been killed may still finish a write.
        for _ in 0..20 {
            if fs::remove_dir_all(&self.path).is_ok() || !self.path.exists() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The lock gets its name only once it is held, so that no other daemon takes a new profile for an
/// old one.
fn claim(profile: &Path) -> io::Result<File> {
    let (file, unnamed) = tempfile::NamedTempFile::new_in(profile)?.into_parts();
    file.lock()?;
    unnamed.persist(profile.join(LOCK))?;
    Ok(file)
}

fn is_abandoned(profile: &Path) -> bool {
    let lock = profile.join(LOCK);
    lock.is_file() && File::open(lock).is_ok_and(|it| it.try_lock().is_ok())
}
