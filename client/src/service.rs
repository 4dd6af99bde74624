//! Starting the daemon at login, through the system's service manager.

mod launchd;
mod logon_task;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use wstack_protocol::methods::StopMode;
use wstack_protocol::{Error, ErrorKind, Home, Result, path_digest};

use crate::launch;

/// Whether a service manager starts this home's daemon at login. It asks no other program.
pub fn starts_at_login(home: &Home) -> bool {
    manager(home).is_ok_and(|manager| manager.is_enabled())
}

/// What installing or uninstalling did.
#[derive(Serialize)]
pub struct Change {
    pub manager: &'static str,
    pub name: String,
    /// Written or removed.
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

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
    let (files, contents) = (manager.files(), manager.contents(&paths)?);
    let is_busy = !stop_if_idle(home).await?;

    let earlier: Vec<_> = files.iter().map(|file| std::fs::read(file).ok()).collect();
    let written = files
        .iter()
        .zip(&contents)
        .try_for_each(|(file, bytes)| write(file, bytes));
    if let Err(error) = written.and_then(|()| manager.enable(is_busy)) {
        for (file, bytes) in files.iter().zip(earlier) {
            _ = bytes.map_or_else(|| remove(file), |bytes| write(file, &bytes));
        }
        return Err(error);
    }
    let busy = is_busy.then(|| {
        "The running daemon is busy, and goes on until it is stopped or restarted.".into()
    });
    let notes = busy
        .into_iter()
        .chain([manager.after_logout().into()])
        .collect();
    Ok(Change {
        manager: manager.title(),
        name: name(home),
        files,
        notes,
    })
}

pub async fn uninstall(home: &Home) -> Result<Change> {
    let manager = manager(home)?;
    let files: Vec<_> = manager
        .files()
        .into_iter()
        .filter(|file| file.exists())
        .collect();
    if !files.is_empty() {
        manager.check()?;
        if !stop_if_idle(home).await? {
            return Err(Error::conflict(
                "the daemon is busy, and removing its service would end its turns",
            )
            .hint("wait for them, or run `wstack daemon stop` first"));
        }
        manager.disable()?;
        files.iter().try_for_each(|file| remove(file))?;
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
    fn title(&self) -> &'static str;
    /// Fails if the manager is not running.
    fn check(&self) -> Result<()>;
    fn files(&self) -> Vec<PathBuf>;
    /// One for each of the files.
    fn contents(&self, paths: &Paths) -> Result<Vec<Vec<u8>>>;
    /// Also starts the service, as far as that leaves a busy daemon alone.
    fn enable(&self, is_busy: bool) -> Result<()>;
    fn disable(&self) -> Result<()>;
    fn after_logout(&self) -> &'static str;

    /// Called once the files have gone.
    fn forget(&self) -> Result<()> {
        Ok(())
    }

    fn is_enabled(&self) -> bool {
        self.files().iter().all(|file| file.exists())
    }
}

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

/// Each home has a service of its own.
fn name(home: &Home) -> String {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let (path, usual) = (
        real(home.path().into()),
        std::env::home_dir().map(|it| real(it.join(".wrongstack"))),
    );
    if usual.as_ref() == Some(&path) {
        "wstack".into()
    } else {
        format!("wstack-{}", path_digest(&path))
    }
}

/// False if a daemon is at work.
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
    let written = file
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| std::fs::write(file, bytes));
    written.map_err(|cause| Error::io(format!("write `{}`", file.display()), cause))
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
    Error::failed(format!("there is no service manager to start the daemon at login: {}", cause.message))
        .hint("nothing was changed; have a login script, or `@reboot` in your crontab, run `wstack daemon start`")
}

/// A path as text. `unwritable` are the characters that the format has no escape for.
fn text<'a>(path: &'a Path, unwritable: &[char]) -> Result<&'a str> {
    let is_unwritable = |it: &char| it.is_control() || unwritable.contains(it);
    let problem = match path
        .to_str()
        .map(|text| (text, text.chars().find(is_unwritable)))
    {
        Some((text, None)) => return Ok(text),
        Some((_, Some(character))) => format!("it holds {character:?}"),
        None => "it is not Unicode".into(),
    };
    Err(Error::config(format!(
        "a service cannot name the path {path:?}: {problem}"
    ))
    .hint("move it to a plainer path, and install again"))
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
impl Paths {
    fn example(home: &str, programs: &str) -> Self {
        let [socket, daemon, client] = [
            format!("{home}/run/wstackd.sock"),
            format!("{programs}wstackd"),
            format!("{programs}wstack"),
        ];
        Self {
            home: home.into(),
            socket: socket.into(),
            daemon: daemon.into(),
            client: client.into(),
        }
    }
}
