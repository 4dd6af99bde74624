//! The daemon's life, from taking the home's lock to giving it back.

#[cfg_attr(windows, path = "lifecycle/no_activation.rs")]
mod activation;
mod lock;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use interprocess::local_socket::tokio::Listener;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{ListenerOptions, Name};
use tokio::time::MissedTickBehavior;
use tokio_util::task::TaskTracker;
use wstack_protocol::methods::StopMode;
use wstack_protocol::{Error, Home, READY_LINE, Result, VERSION};

use self::activation::Inherited;
use self::lock::Lock;
use crate::base::{config, logs, platform};
use crate::daemon::Daemon;
use crate::features::undo::Unfinished;
use crate::rpc;

/// How long clients get to take their last events.
const FAREWELL: Duration = Duration::from_secs(1);
/// How long a webhook gets to hear how the last turns ended.
const LAST_POSTS: Duration = Duration::from_secs(5);
/// How often the daemon looks whether clients can still find it.
const LOOK_AROUND: Duration = Duration::from_secs(1);

/// Runs the daemon until it is stopped. In the `background`, it is no error that another one is
/// running.
pub fn run(background: bool) -> Result<()> {
    platform::set_up_process(background);
    let home = Home::locate()?;
    let address = home.socket_name()?;
    let inherited = Inherited::take(&home)?;
    let mut lock = Lock::open(&home)?;
    let inherited = match inherited {
        Some(inherited) => inherited.take_over(&home, &lock)?,
        None if lock.try_take()? => None,
        None if background => return Ok(()),
        None => {
            return Err(Error::conflict(format!(
                "a daemon is already running for `{}`",
                home.path().display()
            ))
            .hint("`wstack daemon stop` stops it"));
        }
    };
    logs::start(&home, config::log_level(&home))?;

    let workers = std::thread::available_parallelism()
        .map_or(2, usize::from)
        .clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build();
    let runtime = runtime.map_err(|cause| Error::io("start the runtime", cause))?;
    let daemon = runtime.block_on(async {
        let stop_signal =
            platform::stop_signal().map_err(|cause| Error::io("listen for signals", cause))?;
        let daemon = Daemon::start(home.clone())?;
        let listener = match inherited {
            Some(socket) => socket
                .listen()
                .map_err(|cause| Error::io("use the inherited socket", cause))?,
            None => bind(&home, address)?,
        };
        tracing::info!(version = VERSION, pid = std::process::id(), "started");
        _ = writeln!(std::io::stderr(), "{READY_LINE}");
        activation::say_ready();
        let stopping = daemon.clone();
        tokio::spawn(async move {
            stop_signal.await;
            stopping.shut_down().await
        });
        serve(&daemon, listener, &mut lock).await;
        Ok::<_, Error>(daemon)
    });
    let daemon = daemon.inspect_err(|error| tracing::error!("{}", error.message))?;
    runtime.shutdown_timeout(FAREWELL);
    daemon.close();
    tracing::info!("stopped");
    Ok(())
}

/// Listens on the home's socket. It replaces whatever socket is there, so the lock must come first.
fn bind(home: &Home, address: Name<'_>) -> Result<Listener> {
    let listener =
        platform::for_owner_only(ListenerOptions::new().name(address).try_overwrite(true))
            .and_then(ListenerOptions::create_tokio)
            .map_err(|cause| {
                Error::io(format!("listen on `{}`", home.socket().display()), cause)
            })?;
    activation::add_second_name(home);
    Ok(listener)
}

/// Accepts clients until the daemon stops, and then lets them and webhooks finish.
async fn serve(daemon: &Arc<Daemon>, mut listener: Listener, lock: &mut Lock) {
    let methods = rpc::methods(daemon.clone());
    let connections = TaskTracker::new();
    let mut looks = tokio::time::interval(LOOK_AROUND);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = daemon.stopped.cancelled() => break,
            accepted = listener.accept() => match accepted {
                Ok(stream) => {
                    connections.spawn(rpc::serve(stream, daemon.clone(), methods.clone()));
                }
                Err(cause) => {
                    // Usually too many open files, which a moment may cure.
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            _ = looks.tick() => if lock.is_on(&daemon.home) {
                if let Err(error) = stay_reachable(&daemon.home, &mut listener, lock) {
                    tracing::warn!("{}", error.message);
                }
                if daemon.sessions.admission().is_busy() {
                    Unfinished::of(&daemon.home).beat();
                }
            } else {
                // The path may be another daemon's by now.
                listener.do_not_reclaim_name_on_drop();
                _ = daemon.stop(StopMode::Interrupt).await;
            },
        }
    }
    lock.mark_stopping();
    activation::say_stopping(&daemon.home);
    drop(listener);
    connections.close();
    _ = tokio::time::timeout(FAREWELL, connections.wait()).await;
    let last_posts = async {
        daemon.alerts.finish().await;
        daemon.models.connections.posts_ended().await;
    };
    _ = tokio::time::timeout(LAST_POSTS, last_posts).await;
}

/// Puts back the lock file and the socket, if a person or a cleaner of `/tmp` has deleted them.
fn stay_reachable(home: &Home, listener: &mut Listener, lock: &mut Lock) -> Result<()> {
    lock.renew(home)?;
    if cfg!(unix) && !home.socket().exists() {
        tracing::warn!("the socket was deleted; making another");
        listener.do_not_reclaim_name_on_drop();
        *listener = bind(home, home.socket_name()?)?;
    }
    Ok(())
}
