//! Gets a daemon to talk to: starts one, and replaces or stops the one that runs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wstack_protocol::methods::{DaemonStopped, GetDaemonStatus, StopDaemon, StopMode, TakeOver};
use wstack_protocol::{
    DaemonStatus, Error, ErrorKind, HOME_VARIABLE, Home, READY_LINE, Result, VERSION,
};

use crate::connection::{self, Connection, Probe};
use crate::{output, platform, service};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(3);

/// Connects and shakes hands. Starts a daemon if there is none, and replaces an older one if it is
/// idle.
pub async fn connect(home: &Home) -> Result<Connection> {
    let began = Instant::now();
    let mut may_replace = true;
    let mut handover = None;
    loop {
        let connection = reach(home).await?;
        let hello = connection.initialize().await;
        let (version, outdated) = match &hello {
            Ok(hello) => (hello.version.clone(), hello.outdated),
            Err(error) if error.kind == ErrorKind::Handshake => {
                (connection.call(GetDaemonStatus {}).await?.version, false)
            }
            // The daemon was on its way out.
            Err(error) if error.kind == ErrorKind::Unavailable && began.elapsed() < PATIENCE => {
                tokio::time::sleep(POLL).await;
                continue;
            }
            Err(error) => return Err(error.clone()),
        };
        if !may_replace && is_older(&version) && service::starts_at_login(home) {
            output::warning(format!(
                "the login service starts an older daemon ({version}); `wstack daemon install` \
                 points it at this one"
            ));
        }
        if may_replace && (outdated || is_older(&version)) {
            may_replace = false;
            if let Ok(stopped) = stop(home, &connection, StopMode::IfIdle).await {
                handover = Some(TakeOver {
                    secrets: stopped.secrets,
                });
                output::note(format!(
                    "Replacing the idle daemon ({version}) with the installed one."
                ));
                continue;
            }
            output::warning(format!(
                "an older daemon ({version}) is busy and keeps serving; `wstack daemon restart` \
                 replaces it between steps"
            ));
        }
        hello?;
        if let Some(handover) = handover {
            // A daemon of an earlier version lacks the method, and serves all the same.
            _ = connection.call(handover).await;
        }
        return Ok(connection);
    }
}

/// Connects to the daemon that is running. It starts none, not even through a socket that a service
/// manager holds.
pub async fn running(home: &Home) -> Result<Option<Connection>> {
    Ok(probe(home).await?.map(|found| Connection::on(found.stream)))
}

/// Returns the status of the daemon that is running, and starts none either.
pub async fn status(home: &Home) -> Result<Option<DaemonStatus>> {
    Ok(probe(home).await?.map(|found| found.status))
}

async fn probe(home: &Home) -> Result<Option<Probe>> {
    home.socket_name()?;
    // A service that finds another daemon turns its first clients away, and gives that daemon the
    // socket back.
    for _ in 0..2 {
        if !is_locked(home) || lock_note(home).ends_with("stopping") {
            break;
        }
        if let Some(found) = connection::probe(home).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn is_older(version: &str) -> bool {
    match (
        semver::Version::parse(version),
        semver::Version::parse(VERSION),
    ) {
        (Ok(theirs), Ok(ours)) => theirs < ours,
        _ => false,
    }
}

/// Stops a daemon. Once it has gone, this returns what it left for the next one.
pub async fn stop(home: &Home, connection: &Connection, mode: StopMode) -> Result<DaemonStopped> {
    let mut pid = 0;
    let stopping = async {
        pid = connection.call_promptly(GetDaemonStatus {}).await?.pid;
        connection.call(StopDaemon { mode }).await
    };
    let stopped = match stopping.await {
        // The daemon was already on its way out.
        Err(error) if error.kind == ErrorKind::Unavailable => DaemonStopped::default(),
        stopped => stopped?,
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
    Ok(stopped)
}

/// Connects to the daemon, and starts one if nobody else is about to.
async fn reach(home: &Home) -> Result<Connection> {
    let began = Instant::now();
    let has_successor = platform::service_is_waiting(home);
    while began.elapsed() < PATIENCE {
        if let Some(connection) = Connection::open(home).await? {
            return Ok(connection);
        }
        let is_coming = is_locked(home) || (has_successor && began.elapsed() < PATIENCE / 2);
        if !is_coming && start(home)? {
            continue;
        }
        // The pause is random, so that clients that started together do not keep colliding.
        tokio::time::sleep(POLL.mul_f64(1.0 + fastrand::f64())).await;
    }
    let problem = format!(
        "a daemon holds `{}`, but does not listen",
        home.lock_file().display()
    );
    Err(Error::failed(problem)
        .hint("look at `wstack daemon logs`; killing wstackd loses no session"))
}

/// Returns whether a daemon holds the home's lock.
pub fn is_locked(home: &Home) -> bool {
    File::open(home.lock_file()).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Returns whether this process is the daemon that last had the lock.
pub fn is_last_holder(home: &Home, pid: u32) -> bool {
    lock_note(home).split(' ').next() == Some(&pid.to_string())
}

/// Returns the pid of the daemon that last had the lock, followed by `stopping` once it took no
/// more connections.
fn lock_note(home: &Home) -> String {
    std::fs::read_to_string(home.pid_file()).unwrap_or_default()
}

/// Starts a daemon and waits until it is ready. Returns false if another daemon won the lock.
fn start(home: &Home) -> Result<bool> {
    let program = find_daemon()?;
    let mut command = Command::new(&program);
    command
        .arg("--background")
        .current_dir(home.path())
        .env_clear()
        .env(HOME_VARIABLE, home.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    for name in platform::DAEMON_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    let failed = |cause| Error::io(format!("start `{}`", program.display()), cause);
    let mut daemon = platform::spawn_detached(&mut command).map_err(failed)?;

    let mut said = Vec::new();
    if let Some(stderr) = daemon.stderr.take() {
        for line in BufReader::new(stderr).lines().map_while(Result::ok) {
            if line == READY_LINE {
                return Ok(true);
            }
            said.push(line.trim_start_matches("error: ").to_owned());
        }
    }
    let status = daemon.wait().map_err(failed)?;
    if status.success() {
        return Ok(false);
    }
    let said = said.join("\n");
    Err(Error::failed(format!(
        "the daemon did not start ({status}): {said}"
    )))
}

/// Finds `wstackd` beside this program, or else on the `PATH`.
pub fn find_daemon() -> Result<PathBuf> {
    let mut directories = Vec::new();
    if let Ok(own) = std::env::current_exe() {
        let own = dunce::canonicalize(&own).unwrap_or(own);
        directories.extend(own.parent().map(PathBuf::from));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    directories.extend(std::env::split_paths(&path).filter(|directory| directory.is_absolute()));

    let name = format!("wstackd{}", std::env::consts::EXE_SUFFIX);
    let mut candidates = directories.iter().map(|directory| directory.join(&name));
    candidates.find(|file| file.is_file()).ok_or_else(|| {
        Error::failed("cannot find `wstackd` beside `wstack` or on PATH")
            .hint("install both with `cargo install --locked --path .`")
    })
}
