use std::io;
use std::path::{Path, PathBuf};

use interprocess::local_socket::{GenericFilePath, Name, ToFsName};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub const HOME_VARIABLE: &str = "WRONGSTACK_HOME";
/// The size past which a config file is refused.
pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The directory that holds one daemon's config, state and socket.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// `WRONGSTACK_HOME`, else `~/.wrongstack`.
    pub fn locate() -> Result<Self> {
        let chosen = std::env::var_os(HOME_VARIABLE)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from);
        let path =
            chosen.or_else(|| Some(directories::BaseDirs::new()?.home_dir().join(".wrongstack")));
        let path = path.ok_or_else(|| {
            Error::config("cannot find your home directory").hint(format!("set {HOME_VARIABLE}"))
        })?;
        std::path::absolute(&path)
            .map(Self)
            .map_err(|cause| Error::io("find the wstack home", cause))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file that holds the user's settings: the active profile's, if there is one.
    pub fn config_file(&self) -> PathBuf {
        self.profile_file()
            .unwrap_or_else(|| self.root_config_file())
    }

    /// `config.json` in the home itself.
    pub fn root_config_file(&self) -> PathBuf {
        self.0.join("config.json")
    }

    /// The file that `activeProfile` names. The npm WrongStack shares this home, and moves the
    /// settings there.
    pub fn profile_file(&self) -> Option<PathBuf> {
        let root = self.root_config_file();
        root.metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() <= MAX_CONFIG_BYTES)?;
        let text = wstack_text::read(root)
            .ok()
            .filter(|text| text.contains("activeProfile"))?;
        let parsed = jsonc_parser::parse_to_value(&text, &Default::default());
        let jsonc_parser::JsonValue::Object(keys) = parsed.ok()?? else {
            return None;
        };
        // WrongStack makes one path segment of a name in the same way.
        let name = keys
            .get_string("activeProfile")?
            .replace(['/', '\\', ':'], "_")
            .replace("..", "_");
        let name = if name.trim().is_empty() {
            "default"
        } else {
            name.trim()
        };
        Some(self.0.join("profiles").join(name).join("config.json"))
    }

    /// The chat's earlier prompts, each a JSON string on a line of its own.
    pub fn chat_history(&self) -> PathBuf {
        self.0.join("chat-history.jsonl")
    }

    /// Locked for as long as a daemon lives.
    pub fn lock_file(&self) -> PathBuf {
        self.0.join("run").join("wstackd.lock")
    }

    /// Says which daemon last had the lock. It is the lock file, except on Windows, where that
    /// cannot be read.
    pub fn pid_file(&self) -> PathBuf {
        if cfg!(windows) {
            self.lock_file().with_extension("pid")
        } else {
            self.lock_file()
        }
    }

    pub fn log_file(&self) -> PathBuf {
        self.0.join("logs").join("wstackd.log")
    }

    #[cfg(unix)]
    pub fn socket(&self) -> PathBuf {
        const LONGEST_SOCKET_PATH: usize = 100;
        let inside = self.real_path().join("run/wstackd.sock");
        if inside.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return inside;
        }
        // Not `TMPDIR`: every terminal must arrive at the same place.
        let user = rustix::process::geteuid().as_raw();
        format!("/tmp/wstack-{user}/{}.sock", path_digest(&self.real_path())).into()
    }

    /// Where a service keeps its socket while another daemon has the lock.
    #[cfg(unix)]
    pub fn waiting_socket(&self) -> PathBuf {
        self.socket().with_extension("wait")
    }

    #[cfg(windows)]
    pub fn socket(&self) -> PathBuf {
        format!(r"\\.\pipe\wstack-{}", path_digest(&self.real_path())).into()
    }

    /// The socket's address, once its directory is known to be this user's alone.
    pub fn socket_name(&self) -> Result<Name<'static>> {
        create_private_dir(&self.0.join("run"))?;
        let socket = self.socket();
        #[cfg(unix)]
        socket.parent().map_or(Ok(()), ensure_private)?;
        socket
            .to_fs_name::<GenericFilePath>()
            .map_err(|cause| Error::io("name the socket", cause))
    }

    fn real_path(&self) -> PathBuf {
        self.0.canonicalize().unwrap_or_else(|_| self.0.clone())
    }
}

/// Creates a directory and its missing parents, for the owner only.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(path)
        .map_err(|cause| cannot_create(path, cause))
}

fn cannot_create(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("create `{}`", path.display()), cause)
}

#[cfg(unix)]
fn ensure_private(directory: &Path) -> Result<()> {
    use std::os::unix::fs::MetadataExt;

    create_private_dir(directory)?;
    let found = directory
        .symlink_metadata()
        .map_err(|cause| cannot_create(directory, cause))?;
    if found.is_dir()
        && found.uid() == rustix::process::geteuid().as_raw()
        && found.mode() & 0o077 == 0
    {
        return Ok(());
    }
    Err(Error::config(format!(
        "other users could reach the socket in `{}`",
        directory.display()
    ))
    .hint("make it a directory that you own, with `chmod 700`"))
}

/// This process's umask, where there is one. Reading it sets it for a moment, so no other thread
/// may be at work.
pub fn current_umask() -> Option<u32> {
    #[cfg(unix)]
    {
        let mask = rustix::process::umask(rustix::fs::Mode::RWXO | rustix::fs::Mode::RWXG);
        rustix::process::umask(mask);
        Some(mask.bits() as _)
    }
    #[cfg(not(unix))]
    None
}

/// Lower-case hexadecimal SHA-256.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The 12 digits that stand for a path in file names.
pub fn path_digest(path: &Path) -> String {
    digest(path.to_string_lossy().as_bytes())[..12].to_owned()
}
