//! Passes a port's connections on to another place, whatever their protocol.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::io::copy_bidirectional;
use tokio_util::task::AbortOnDropHandle;

use crate::{accept, dial};

/// Joins each connection of a listener to a server. Dropping it closes the port and the
/// connections.
pub struct Relay {
    _serving: AbortOnDropHandle<()>,
}

impl Relay {
    /// Starts to pass connections on to the first of `sockets` that answers.
    pub fn start(listener: TcpListener, sockets: &[SocketAddr]) -> io::Result<Self> {
        let sockets: Arc<[SocketAddr]> = sockets.into();
        let serving = accept::serve_each(listener, move |mut client| {
            let sockets = sockets.clone();
            async move {
                if let Ok(mut server) = dial::connect(&sockets).await {
                    _ = copy_bidirectional(&mut client, &mut server).await;
                }
            }
        })?;
        Ok(Self { _serving: serving })
    }
}
