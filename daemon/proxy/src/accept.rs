//! Accepts a bounded number of connections.

use std::io;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// Further connections wait in the listener's queue.
const MAX_CONNECTIONS: usize = 256;
/// How long to wait after a failed accept, which mostly means that too many files are open.
const PAUSE: Duration = Duration::from_millis(100);

/// Serves each connection in a task. Dropping the handle closes the port and all its connections.
pub fn serve_each<F>(
    listener: std::net::TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<AbortOnDropHandle<()>>
where
    F: Future<Output = ()> + Send + 'static,
{
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let serving = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let has_room = connections.len() < MAX_CONNECTIONS;
            let accepted = tokio::select! {
                accepted = listener.accept(), if has_room => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted {
                Ok((client, _)) => {
                    _ = client.set_nodelay(true);
                    connections.spawn(serve(client));
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    });
    Ok(AbortOnDropHandle::new(serving))
}
