//! The methods that lead into the loopback of a session's sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
use wstack_protocol::methods::{ConnectToPort, ListPorts, PortConnection};
use wstack_protocol::{Error, Result};
use wstack_proxy::dial;
use wstack_sandbox::Enclosure;

use super::{Call, Table};
use crate::base::gateway;
use crate::daemon::Daemon;

pub(super) fn register(table: &mut Table) {
    table.people(list).people(connect);
}

async fn list(Call { daemon, .. }: Call, params: ListPorts) -> Result<Vec<u16>> {
    let enclosure = enclosure_of(&daemon, &params.session_id)?;
    Ok(gateway::served_ports(&enclosure).into_iter().collect())
}

async fn connect(Call { daemon, .. }: Call, params: ConnectToPort) -> Result<PortConnection> {
    let enclosure = enclosure_of(&daemon, &params.session_id)?;
    let port = params.port;
    let sockets = dial::loopback(port);
    let connected = dial::connect_with(&sockets, |address| enclosure.socket_for(address)).await;
    let server = connected.map_err(|_| {
        Error::not_found(format!(
            "nothing listens on port {port} in the session's sandbox"
        ))
        .hint("have the agent start its server in the background")
    })?;
    let socket = offer(server, &daemon.home.socket())?;
    Ok(PortConnection { socket })
}

fn enclosure_of(daemon: &Daemon, session_id: &str) -> Result<Arc<Enclosure>> {
    let session = daemon.registry.find(session_id, None)?;
    let enclosure = daemon.setups.enclosures.of(&session.id);
    enclosure
        .filter(|found| found.is_separate())
        .ok_or_else(|| {
            let id = &session.id;
            Error::not_found(format!("session {id} has no sandbox with ports of its own")).hint(
            "only `--auto` and `--sandbox` on Linux make one; any other server is at `localhost` \
             already",
        )
        })
}

/// Returns a Unix socket whose first connection is joined to `server`. It lies beside the daemon's
/// own socket, in a folder that only the user can open and that no sandbox shows.
#[cfg(unix)]
fn offer(mut server: TcpStream, daemons_socket: &Path) -> Result<PathBuf> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

    // The name is no longer than that of the daemon's socket, whose path is known to fit.
    let name = &uuid::Uuid::new_v4().simple().to_string()[..12];
    let path = daemons_socket.with_file_name(name);
    let listener = tokio::net::UnixListener::bind(&path)
        .map_err(|cause| Error::io("make a socket for the port", cause))?;
    let offered = path.clone();
    tokio::spawn(async move {
        let accepted = tokio::time::timeout(PATIENCE, listener.accept()).await;
        drop(listener);
        _ = std::fs::remove_file(offered);
        if let Ok(Ok((mut client, _))) = accepted {
            _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
    });
    Ok(path)
}

#[cfg(windows)]
fn offer(_: TcpStream, _: &Path) -> Result<PathBuf> {
    Err(Error::config("Windows has no sandbox"))
}
