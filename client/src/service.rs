//! Has the system's service manager start the daemon at login.

mod launchd;
mod logon_task;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use wstack_protocol::methods::StopMode;
use wstack_protocol::{Error, ErrorKind, Home, Result, path_digest};

use crate::launch;

/// Returns whether a service manager starts this home's daemon. It asks no other program.
pub fn starts_at_login(home: &Home) -> bool {
    manager(home).is_ok_and(|manager| manager.is_enabled())
}

/// What installing or uninstalling did.
#[derive(Serialize)]
pub struct Change {
    pub manager: &'static str,
    pub name: String,
    /// The files that were written or removed.
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

/// Installs and enables the service. If that fails, its files are put back as they were.
pub async fn install(home: &Home) -> Result<Change> {
    let manager = manager(home)?;
    manager.check()?;
    // This creates the home, whose real path the socket's address depends on.
    home.socket_name()?;
    let client = std::env::current_exe().map_err(|cause| Error::io("find this program", cause))?;
    let paths = Paths {
        home: home.path().into(),
        socket: home.socket(),
        daemon: launch::find_daemon()?,
        client,
    };
    let files = manager.files();
    let contents = manager.contents(&paths)?;
    let is_busy = !stop_if_idle(home).await?;

    let earlier: Vec<_> = files.iter().map(|file| std::fs::read(file).ok()).collect();
    let write_and_enable = || {
        for (file, bytes) in files.iter().zip(&contents) {
            write(file, bytes)?;
        }
        manager.enable(is_busy)
    };
    if let Err(error) = write_and_enable() {
        for (file, bytes) in files.iter().zip(earlier) {
            _ = match bytes {
                Some(bytes) => write(file, &bytes),
                None => remove(file),
            };
        }
        return Err(error);
    }
    let mut notes = Vec::new();
    if is_busy {
        let note = "The running daemon is busy, and goes on until it is stopped or restarted.";
        notes.push(note.into());
    }
    notes.push(manager.after_logout().into());
    Ok(Change {
        manager: manager.title(),
        name: name(home),
        files,
        notes,
    })
}

/// Stops and removes the service, unless its daemon is busy.
pub async fn uninstall(home: &Home) -> Result<Change> {
    let manager = manager(home)?;
    let mut files = manager.files();
    files.retain(|file| file.exists());
    if !files.is_empty() {
        manager.check()?;
        if !stop_if_idle(home).await? {
            return Err(Error::conflict(
                "the daemon is busy, and removing its service would end its turns",
            )
            .hint("wait for them, or run `wstack daemon stop` first"));
        }
        manager.disable()?;
        for file in &files {
            remove(file)?;
        }
        manager.forget()?;
    }
    Ok(Change {
        manager: manager.title(),
        name: name(home),
        files,
        notes: Vec::new(),
    })
}

/// One home's service in one service manager.
trait Manager {
    /// Returns the manager's name.
    fn title(&self) -> &'static str;
    /// Fails if the manager is not running.
    fn check(&self) -> Result<()>;
    /// Returns the files that define the service.
    fn files(&self) -> Vec<PathBuf>;
    /// Returns what each of those files holds.
    fn contents(&self, paths: &Paths) -> Result<Vec<Vec<u8>>>;
    /// Enables the service, and starts it as far as that leaves a busy daemon alone.
    fn enable(&self, is_busy: bool) -> Result<()>;
    /// Stops and disables the service.
    fn disable(&self) -> Result<()>;
    /// Returns a sentence on what happens to the daemon when the person logs out.
    fn after_logout(&self) -> &'static str;

    /// Tells the manager that the files have gone.
    fn forget(&self) -> Result<()> {
        Ok(())
    }

    /// Returns whether the service starts at login, going by its files.
    fn is_enabled(&self) -> bool {
        self.files().iter().all(|file| file.exists())
    }
}

/// The paths that a service's files name.
struct Paths {
    home: PathBuf,
    socket: PathBuf,
    daemon: PathBuf,
    client: PathBuf,
}

fn manager(home: &Home) -> Result<Box<dyn Manager>> {
    let user = std::env::home_dir()
        .ok_or_else(|| Error::config("cannot find your home directory").hint("set HOME"))?;
    Ok(if cfg!(windows) {
        Box::new(logon_task::LogonTask::new(name(home), home.path()))
    } else if cfg!(target_os = "macos") {
        Box::new(launchd::Launchd::new(name(home), &user))
    } else {
        Box::new(systemd::Systemd::new(name(home), &user))
    })
}

/// Returns the service's name. Each home has a service of its own.
fn name(home: &Home) -> String {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let path = real(home.path().into());
    let usual = std::env::home_dir().map(|user| real(user.join(".wrongstack")));
    if usual.as_ref() == Some(&path) {
        "wstack".into()
    } else {
        format!("wstack-{}", path_digest(&path))
    }
}

/// Stops any daemon that is idle. Returns false if one is at work.
async fn stop_if_idle(home: &Home) -> Result<bool> {
    let Some(connection) = launch::running(home).await? else {
        return Ok(true);
    };
    _ = connection.initialize().await;
    match launch::stop(home, &connection, StopMode::IfIdle).await {
        Err(error) if error.kind == ErrorKind::Conflict => Ok(false),
        stopped => stopped.map(|_| true),
    }
}

fn write(file: &Path, bytes: &[u8]) -> Result<()> {
    let failed = |cause| Error::io(format!("write `{}`", file.display()), cause);
    if let Some(folder) = file.parent() {
        std::fs::create_dir_all(folder).map_err(failed)?;
    }
    std::fs::write(file, bytes).map_err(failed)
}

fn remove(file: &Path) -> Result<()> {
    std::fs::remove_file(file)
        .map_err(|cause| Error::io(format!("remove `{}`", file.display()), cause))
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|cause| Error::io(format!("run `{program}`"), cause))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Error::failed(format!(
        "`{program} {}` failed ({}): {}",
        arguments.join(" "),
        output.status,
        said.trim()
    )))
}

fn no_manager(cause: Error) -> Error {
    let problem = "there is no service manager to start the daemon at login";
    let hint = "nothing was changed; have a login script, or `@reboot` in your crontab, run \
                `wstack daemon start`";
    Error::failed(format!("{problem}: {}", cause.message)).hint(hint)
}

/// Returns a path as text. `unwritable` are the characters that the format has no escape for.
fn text<'a>(path: &'a Path, unwritable: &[char]) -> Result<&'a str> {
    let refusal = |problem: &str| {
        Error::config(format!(
            "a service cannot name the path {path:?}: {problem}"
        ))
        .hint("move it to a plainer path, and install again")
    };
    let text = path.to_str().ok_or_else(|| refusal("it is not Unicode"))?;
    let is_unwritable = |character: &char| character.is_control() || unwritable.contains(character);
    match text.chars().find(is_unwritable) {
        Some(character) => Err(refusal(&format!("it holds {character:?}"))),
        None => Ok(text),
    }
}

/// Escapes text for an XML element.
fn xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
impl Paths {
    fn example(home: &str, programs: &str) -> Self {
        Self {
            home: home.into(),
            socket: format!("{home}/run/wstackd.sock").into(),
            daemon: format!("{programs}wstackd").into(),
            client: format!("{programs}wstack").into(),
        }
    }
}
