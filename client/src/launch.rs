//! Getting a daemon to talk to: starting one, and replacing or stopping the one that runs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use interprocess::local_socket::tokio::Stream;
use wstack_protocol::methods::{GetDaemonStatus, ResumeTurn, StopDaemon, StopMode};
use wstack_protocol::{
    DaemonStatus, Error, ErrorKind, HOME_VARIABLE, Home, READY_LINE, Result, VERSION,
};

use crate::connection::Connection;
use crate::{output, platform, service};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(3);

/// Connects and shakes hands. Starts a daemon if there is none, and replaces an older one if it is
/// idle.
pub async fn connect(home: &Home) -> Result<Connection> {
    let (began, mut may_replace) = (Instant::now(), true);
    loop {
        let connection = reach(home).await?;
        let hello = connection.initialize().await;
        let (version, outdated) = match &hello {
            Ok(hello) => (hello.version.clone(), hello.outdated),
            Err(error) if error.kind == ErrorKind::Handshake => {
                (connection.call(GetDaemonStatus {}).await?.version, false)
            }
            // It was on its way out.
            Err(error) if error.kind == ErrorKind::Unavailable && began.elapsed() < PATIENCE => {
                tokio::time::sleep(POLL).await;
                continue;
            }
            Err(error) => return Err(error.clone()),
        };
        if !may_replace && is_older(&version) && service::starts_at_login(home) {
            output::warning(format!(
                "the login service starts an older daemon ({version}); `wstack daemon install` points it at this one"
            ));
        }
        if (outdated || is_older(&version)) && std::mem::take(&mut may_replace) {
            match stop(home, &connection, StopMode::IfIdle).await {
                Err(_) => output::warning(format!(
                    "an older daemon ({version}) is busy and keeps serving; `wstack daemon restart` replaces it between steps"
                )),
                Ok(_) => {
                    output::note(format!(
                        "Replacing the idle daemon ({version}) with the installed one."
                    ));
                    continue;
                }
            }
        }
        return hello.map(|_| connection);
    }
}

/// The daemon that is running. It starts none, not even through a socket that a service manager
/// holds.
pub async fn running(home: &Home) -> Result<Option<Connection>> {
    Ok(probe(home).await?.map(|(_, stream)| Connection::on(stream)))
}

/// The same daemon's status.
pub async fn status(home: &Home) -> Result<Option<DaemonStatus>> {
    Ok(probe(home).await?.map(|(status, _)| status))
}

async fn probe(home: &Home) -> Result<Option<(DaemonStatus, Stream)>> {
    home.socket_name()?;
    // A service that finds another daemon turns its first clients away, and gives that daemon the
    // socket back.
    for _ in 0..2 {
        if !is_locked(home) || lock_note(home).ends_with("stopping") {
            break;
        }
        if let Some(found) = Connection::ask_status(home).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn is_older(version: &str) -> bool {
    matches!((semver::Version::parse(version), semver::Version::parse(VERSION)), (Ok(theirs), Ok(ours)) if theirs < ours)
}

/// Returns once that daemon has gone, with the turns that it suspended.
pub async fn stop(home: &Home, connection: &Connection, mode: StopMode) -> Result<Vec<ResumeTurn>> {
    let mut pid = 0;
    let stopping = async {
        pid = connection.call_promptly(GetDaemonStatus {}).await?.pid;
        connection.call(StopDaemon { mode }).await
    };
    let suspended = match stopping.await {
        // It was already on its way out.
        Err(error) if error.kind == ErrorKind::Unavailable => Vec::new(),
        stopped => stopped?.suspended,
    };
    let began = Instant::now();
    while is_locked(home) && began.elapsed() < PATIENCE {
        // Another client may have started the next daemon already. Asking too early would make
        // systemd start one.
        if !is_last_holder(home, pid)
            && let Ok(Some(next)) = Connection::open(home).await
            && next
                .call_promptly(GetDaemonStatus {})
                .await
                .is_ok_and(|status| status.pid != pid)
        {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(suspended)
}

async fn reach(home: &Home) -> Result<Connection> {
    let (began, has_successor) = (Instant::now(), platform::service_is_waiting(home));
    while began.elapsed() < PATIENCE {
        if let Some(connection) = Connection::open(home).await? {
            return Ok(connection);
        }
        if is_locked(home) || has_successor && began.elapsed() < PATIENCE / 2 || !start(home)? {
            // Clients that started together must not keep getting in each other's way.
            tokio::time::sleep(POLL.mul_f64(1.0 + fastrand::f64())).await;
        }
    }
    Err(Error::failed(format!(
        "a daemon holds `{}`, but does not listen",
        home.lock_file().display()
    ))
    .hint("look at `wstack daemon logs`; killing wstackd loses no session"))
}

pub fn is_locked(home: &Home) -> bool {
    File::open(home.lock_file()).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn is_last_holder(home: &Home, pid: u32) -> bool {
    lock_note(home).split(' ').next() == Some(&pid.to_string())
}

/// The pid of the daemon that last had the lock, followed by `stopping` once it took no more
/// connections.
fn lock_note(home: &Home) -> String {
    std::fs::read_to_string(home.pid_file()).unwrap_or_default()
}

/// False if another daemon won the lock.
fn start(home: &Home) -> Result<bool> {
    let program = find_daemon()?;
    let mut command = Command::new(&program);
    command
        .arg("--background")
        .current_dir(home.path())
        .env_clear()
        .env(HOME_VARIABLE, home.path());
    command.envs(
        platform::DAEMON_VARIABLES
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let failed = |cause| Error::io(format!("start `{}`", program.display()), cause);
    let mut daemon = platform::spawn_detached(&mut command).map_err(failed)?;

    let mut said = Vec::new();
    for line in daemon
        .stderr
        .take()
        .into_iter()
        .flat_map(|pipe| BufReader::new(pipe).lines())
        .map_while(Result::ok)
    {
        if line == READY_LINE {
            return Ok(true);
        }
        said.push(line.trim_start_matches("error: ").to_owned());
    }
    match daemon.wait().map_err(failed)? {
        status if status.success() => Ok(false),
        status => Err(Error::failed(format!(
            "the daemon did not start ({status}): {}",
            said.join("\n")
        ))),
    }
}

pub fn find_daemon() -> Result<PathBuf> {
    let own = std::env::current_exe()
        .ok()
        .map(|path| dunce::canonicalize(&path).unwrap_or(path));
    let beside = own
        .as_ref()
        .and_then(|path| path.parent())
        .map(PathBuf::from);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = beside
        .into_iter()
        .chain(std::env::split_paths(&path).filter(|it| it.is_absolute()));
    directories
        .map(|it| it.join(format!("wstackd{}", std::env::consts::EXE_SUFFIX)))
        .find(|it| it.is_file())
        .ok_or_else(|| {
            Error::failed("cannot find `wstackd` beside `wstack` or on PATH")
                .hint("install both with `cargo install --locked --path .`")
        })
}
