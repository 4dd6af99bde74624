//! HTTP for plugins and tools, which have no client of their own.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::Value;
use tokio::net::TcpSocket;

use crate::{BoxFuture, Result};

/// HTTP through the session's proxy and with its certificates. The daemon lends an `Arc<dyn Http>`.
///
/// A plugin may keep it; it does not hold the session in memory.
pub trait Http: Send + Sync {
    /// Posts JSON and returns the answer's status. It follows no redirect, and no error holds the
    /// address or a header's value.
    fn post<'a>(
        &'a self,
        address: &'a str,
        headers: &'a BTreeMap<String, String>,
        body: &'a Value,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<u16>>;

    /// Sends a request and returns the answer, whatever its status. It follows no redirect.
    fn get<'a>(&'a self, request: &'a Get) -> BoxFuture<'a, Result<Page>>;

    /// Returns whether a request for this address goes through a proxy, which then resolves its
    /// name.
    fn is_proxied(&self, address: &str) -> bool;
}

/// A request for [`Http::get`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Get {
    /// The URL.
    pub address: String,
    /// The method, which is `GET` unless it is changed.
    pub method: String,
    /// The body to send, if any.
    pub body: Option<Vec<u8>>,
    /// The only sockets to connect to. If there are any, the name is not resolved again.
    pub sockets: Vec<SocketAddr>,
    /// A proxy to use instead of the session's, whatever the address.
    pub proxy: Option<String>,
    /// The headers to send.
    pub headers: BTreeMap<String, String>,
    /// How much of the answer's body is read, once it is decompressed.
    pub max_bytes: usize,
    /// How long the whole request may take.
    pub timeout: Duration,
}

impl Get {
    /// Returns a `GET` that reads 1 MiB at most and may take 30 seconds.
    pub fn new(address: impl Into<String>) -> Self {
        Self {
            address: address.into(),
            method: "GET".into(),
            body: None,
            sockets: Vec::new(),
            proxy: None,
            headers: BTreeMap::new(),
            max_bytes: 1 << 20,
            timeout: Duration::from_secs(30),
        }
    }
}

/// The answer to a [`Get`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Page {
    /// The HTTP status.
    pub status: u16,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body, decompressed.
    pub body: Vec<u8>,
    /// Whether the body went on beyond [`Get::max_bytes`].
    pub is_cut: bool,
}

/// What the user has said about addresses.
pub trait AddressRules: Send + Sync {
    /// Fails if a rule denies the address.
    fn check(&self, address: &str) -> Result<()>;

    /// Returns whether the user has approved an origin, such as `http://localhost:3000`, by its
    /// name.
    fn is_approved(&self, origin: &str) -> bool;
}

/// The network as the programs in a session's sandbox have it.
///
/// A plugin may keep it; it holds neither the session nor its sandbox.
pub trait SandboxNetwork: Send + Sync {
    /// Whether the loopback is the sandbox's own, and not the machine's.
    fn has_own_loopback(&self) -> bool;

    /// Returns a socket with which to connect to `address` on the sandbox's loopback.
    fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket>;

    /// Fails unless a sandboxed command could connect to this address. It may ask a person, and
    /// wait for the answer.
    fn admit<'a>(&'a self, address: &'a str) -> BoxFuture<'a, Result<()>>;
}
