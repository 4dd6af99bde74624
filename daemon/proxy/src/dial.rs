//! Looks names up, and connects to given addresses. The two are apart so that a caller can judge
//! the addresses in between.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;
use url::{Host, Url};
use wstack_api::{Error, Result};

const LOOKUP_TIME: Duration = Duration::from_secs(10);
const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Returns the sockets that an address leads to, if that is known without a resolver. As in a
/// browser, `localhost` and the names under it are the loopback.
pub fn known_sockets(url: &Url) -> Option<Vec<SocketAddr>> {
    let port = port_of(url);
    match url.host()? {
        Host::Ipv4(address) => Some(vec![(address, port).into()]),
        Host::Ipv6(address) => Some(vec![(address, port).into()]),
        Host::Domain(name) if name == "localhost" || name.ends_with(".localhost") => {
            Some(loopback(port))
        }
        Host::Domain(_) => None,
    }
}

/// Returns an address's sockets if they are on the loopback. Servers often print `0.0.0.0` as their
/// address, which leads there too.
pub fn loopback_sockets(url: &Url) -> Option<Vec<SocketAddr>> {
    let sockets = known_sockets(url)?;
    let first: IpAddr = sockets.first()?.ip();
    if first.is_unspecified() {
        return Some(loopback(port_of(url)));
    }
    first.is_loopback().then_some(sockets)
}

/// Returns a port of the loopback, in IPv4 and then in IPv6.
pub fn loopback(port: u16) -> Vec<SocketAddr> {
    vec![
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ]
}

/// Returns the port that an address names, or its scheme's.
pub fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or(80)
}

/// Returns the sockets that an address leads to. The error is of kind `Unavailable`.
pub async fn look_up(url: &Url) -> Result<Vec<SocketAddr>> {
    if let Some(sockets) = known_sockets(url) {
        return Ok(sockets);
    }
    let name = url.host_str().unwrap_or_default();
    resolve(name, port_of(url)).await.map_err(|cause| {
        Error::unavailable(format!("cannot find `{name}`: {cause}"))
            .hint("check the name and the network")
    })
}

async fn resolve(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let found = timeout(LOOKUP_TIME, lookup_host((name, port))).await??;
    let sockets = Vec::from_iter(found);
    if sockets.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(sockets)
}

/// Connects to the first of these sockets that answers.
pub async fn connect(sockets: &[SocketAddr]) -> io::Result<TcpStream> {
    connect_with(sockets, |address| match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    })
    .await
}

/// Does as [`connect`], from sockets that `open` makes, such as those of a sandbox's loopback.
///
/// The error is the first one, since a later address is often of a family that the system lacks.
pub async fn connect_with(
    sockets: &[SocketAddr],
    open: impl Fn(SocketAddr) -> io::Result<TcpSocket>,
) -> io::Result<TcpStream> {
    let mut first_error = None;
    for &address in sockets {
        let connected = match open(address) {
            Ok(socket) => connect_in_time(socket, address).await,
            Err(cause) => Err(cause),
        };
        match connected {
            Ok(stream) => return Ok(stream),
            Err(cause) => first_error = first_error.or(Some(cause)),
        }
    }
    Err(first_error.unwrap_or(io::ErrorKind::NotFound.into()))
}

async fn connect_in_time(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIME, socket.connect(address)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Returns the error for a server that did not take a connection.
pub fn unreachable(url: &Url, cause: &io::Error) -> Error {
    let origin = url.origin().ascii_serialization();
    Error::unavailable(format!("cannot connect to `{origin}`: {}", cause.kind()))
        .hint("check that the server is running, and on that port")
}
