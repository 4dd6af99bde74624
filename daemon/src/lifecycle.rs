//! From taking the lock to giving it back.

#[cfg_attr(windows, path = "lifecycle/no_activation.rs")]
mod activation;
mod lock;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use interprocess::local_socket::tokio::Listener;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{ListenerOptions, Name};
use tokio_util::task::TaskTracker;
use wstack_protocol::methods::StopMode;
use wstack_protocol::{Error, Home, READY_LINE, Result, VERSION};

use self::activation::Inherited;
use self::lock::Lock;
use crate::daemon::Daemon;
use crate::{config, logs, platform, rpc};

/// How long clients get to take their last events.
const FAREWELL: Duration = Duration::from_secs(1);
/// How long a webhook gets to hear how the last turns ended.
const LAST_POSTS: Duration = Duration::from_secs(5);

pub fn run(background: bool) -> Result<()> {
    platform::set_up_process(background);
    let home = Home::locate()?;
    let address = home.socket_name()?;
    let (inherited, lock) = (Inherited::take(&home)?, Lock::open(&home)?);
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

    let workers = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.map_err(|cause| Error::io("start the runtime", cause))?;
    let daemon = runtime.block_on(async {
        let stop_signal = platform::stop_signal().map_err(|cause| Error::io("listen for signals", cause))?;
        let daemon = Daemon::start(home.clone())?;
        let listener = match inherited {
            Some(socket) => socket.listen().map_err(|cause| Error::io("use the inherited socket", cause))?,
            None => bind(&home, address)?,
        };
        tracing::info!(version = VERSION, pid = std::process::id(), "started");
        _ = writeln!(std::io::stderr(), "{READY_LINE}");
        activation::say_ready();
        let stopping = daemon.clone();
        tokio::spawn(async move {
            stop_signal.await;
            stopping.stop(StopMode::Interrupt).await
        });
        serve(&daemon, listener, &lock).await;
        Ok::<_, Error>(daemon)
    });
    let daemon = daemon.inspect_err(|error| tracing::error!("{}", error.message))?;
    runtime.shutdown_timeout(FAREWELL);
    daemon.close();
    tracing::info!("stopped");
    Ok(())
}

/// Replaces whatever socket is there, so the lock must come first.
fn bind(home: &Home, address: Name<'_>) -> Result<Listener> {
    let listener = platform::for_owner_only(ListenerOptions::new().name(address).try_overwrite(true))
        .and_then(ListenerOptions::create_tokio)
        .map_err(|cause| Error::io(format!("listen on `{}`", home.socket().display()), cause))?;
    activation::add_second_name(home);
    Ok(listener)
}

async fn serve(daemon: &Arc<Daemon>, listener: Listener, lock: &Lock) {
    let (methods, connections) = (rpc::methods(daemon.clone()), TaskTracker::new());
    while let Some(accepted) = daemon.stopped.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok(stream) => _ = connections.spawn(rpc::serve(stream, daemon.clone(), methods.clone())),
            Err(cause) => {
                // Usually too many open files, which a moment may cure.
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    lock.mark_stopping();
    activation::say_stopping(&daemon.home);
    drop(listener);
    connections.close();
    _ = tokio::time::timeout(FAREWELL, connections.wait()).await;
    _ = tokio::time::timeout(LAST_POSTS, daemon.connections.posts_ended()).await;
}
