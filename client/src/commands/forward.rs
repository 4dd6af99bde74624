//! `wstack forward`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use serde::Serialize;
use tokio::net::{TcpListener, TcpStream};
use wstack_protocol::methods::{ConnectToPort, ListPorts};
use wstack_protocol::{Error, Result};

use super::Context;
use crate::output;
use crate::signals::Interrupts;

#[derive(Args)]
pub struct Forward {
    /// A session's id, the start of it, or its name
    id: String,
    /// The port in the sandbox, and the one to use here if that is another. 0 takes a free one
    #[arg(value_name = "PORT[:LOCAL]")]
    ports: Ports,
}

#[derive(Clone, Copy)]
struct Ports {
    inside: u16,
    local: u16,
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong = |_| "give a port, such as `3000`, or two, such as `3000:8080`";
        let (inside, local) = text.split_once(':').unwrap_or((text, text));
        Ok(Self {
            inside: inside.parse::<NonZeroU16>().map_err(wrong)?.get(),
            local: local.parse().map_err(wrong)?,
        })
    }
}

/// What is reported once the port is open.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Forwarding<'a> {
    session_id: &'a str,
    port: u16,
    address: SocketAddr,
}

impl Forward {
    /// Passes connections on until it is interrupted, or the daemon stops.
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (connection, session) = cx.session(&self.id).await?;
        let port = self.ports.inside;
        let session_id = session.id.clone();
        let served = connection.call(ListPorts { session_id }).await?;
        if !served.contains(&port) {
            return Err(nothing_listens(port, &served));
        }
        let listener = self.listen().await?;
        let cannot_accept = |cause| Error::io("accept a connection", cause);
        let mut interrupts = Interrupts::catch()?;
        let forwarding = Forwarding {
            session_id: &session.id,
            port,
            address: listener.local_addr().map_err(cannot_accept)?,
        };
        cx.report(&forwarding, |Forwarding { address, .. }| {
            output::result(&format!(
                "Port {port} of the sandbox is at http://{address}. Ctrl-C stops forwarding."
            ))
        })?;
        loop {
            let (client, _) = tokio::select! {
                accepted = listener.accept() => accepted.map_err(cannot_accept)?,
                () = interrupts.next() => return Ok(()),
                error = connection.closed() => return Err(error),
            };
            let session_id = session.id.clone();
            match connection.call(ConnectToPort { session_id, port }).await {
                Ok(opened) => drop(tokio::spawn(join(client, opened.socket))),
                // The server may only be restarting.
                Err(error) => output::warning(error.message),
            }
        }
    }

    async fn listen(&self) -> Result<TcpListener> {
        let Ports { inside, local } = self.ports;
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, local)).await;
        bound.map_err(|cause| {
            let id = &self.id;
            Error::io(format!("listen on port {local}"), cause).hint(format!(
                "`wstack forward {id} {inside}:0` takes a free port"
            ))
        })
    }
}

fn nothing_listens(port: u16, served: &[u16]) -> Error {
    let served: Vec<_> = served.iter().map(u16::to_string).collect();
    let hint = if served.is_empty() {
        "have the agent start its server in the background".into()
    } else {
        format!("these ports are in use there: {}", served.join(", "))
    };
    Error::not_found(format!(
        "nothing listens on port {port} in the session's sandbox"
    ))
    .hint(hint)
}

#[cfg(unix)]
async fn join(mut client: TcpStream, socket: PathBuf) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut server = tokio::net::UnixStream::connect(socket).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

#[cfg(windows)]
async fn join(_: TcpStream, _: PathBuf) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
