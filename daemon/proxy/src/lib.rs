//! The HTTP proxy through which a sandbox's programs and a browser's pages connect.
//!
//! | Item | Job |
//! |---|---|
//! | [`Proxy`] | Serves `CONNECT` and plain HTTP on a listener |
//! | [`Router`] | Judges where a client wants to go, and makes that connection |
//! | [`Upstream`] | Is the user's own proxy, which a route may lead through |
//! | [`Relay`] | Passes one port's connections on as they are |
//! | [`dial`] | Looks names up, and connects to given addresses |
//!
//! The proxy itself resolves no name and opens no connection, so nothing can be reached that its
//! router has not judged.

mod accept;
pub mod dial;
mod exchange;
mod relay;
mod server;
mod upstream;

use tokio::net::TcpStream;
use url::Url;
use wstack_api::{BoxFuture, Error, Result};

pub use self::relay::Relay;
pub use self::server::{Login, Proxy, Refusals};
pub use self::upstream::Upstream;

/// Decides about each request that a proxy gets.
pub trait Router: Send + Sync {
    /// Connects to a request's server, or says why not. An error of kind `Denied` is a refusal.
    ///
    /// A tunnel names only a host and a port, and comes as an `https` address.
    fn route<'a>(&'a self, url: &'a Url) -> BoxFuture<'a, Result<Route>>;

    /// Is told why a tunnel could not be opened. Its client sees only the status of the answer.
    fn tunnel_failed(&self, _url: &Url, _error: &Error) {}
}

/// An open connection that leads to a request's server.
pub enum Route {
    /// The server itself is at the other end.
    Direct(TcpStream),
    /// This proxy is at the other end, and has yet to be told of the server.
    Through(Upstream, TcpStream),
}
