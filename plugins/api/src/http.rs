use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::Value;

use crate::{BoxFuture, Result};

/// HTTP through the session's proxy and with its certificates. The daemon lends an `Arc<dyn Http>`.
///
/// A plugin may keep it; it does not hold the session in memory.
pub trait Http: Send + Sync {
    /// Returns the answer's status, and follows no redirect. No error holds the address or a
    /// header's value.
    fn post<'a>(
        &'a self,
        address: &'a str,
        headers: &'a BTreeMap<String, String>,
        body: &'a Value,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<u16>>;

    /// Follows no redirect, and any status is an answer.
    fn get<'a>(&'a self, request: &'a Get) -> BoxFuture<'a, Result<Page>>;

    /// Whether a request for this address goes through a proxy, which then resolves its name.
    fn is_proxied(&self, address: &str) -> bool;
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Get {
    pub address: String,
    /// `GET`, unless it is changed.
    pub method: String,
    pub body: Option<Vec<u8>>,
    /// If there are any, only these are connected to, and the name is not resolved again.
    pub sockets: Vec<SocketAddr>,
    pub headers: BTreeMap<String, String>,
    /// Of the body, once it is decompressed.
    pub max_bytes: usize,
    pub timeout: Duration,
}

impl Get {
    pub fn new(address: impl Into<String>) -> Self {
        let (sockets, headers) = Default::default();
        Self {
            address: address.into(),
            method: "GET".into(),
            body: None,
            sockets,
            headers,
            max_bytes: 1 << 20,
            timeout: Duration::from_secs(30),
        }
    }
}

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Page {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// The body went on beyond `max_bytes`.
    pub is_cut: bool,
}

/// What the user has said about addresses.
pub trait AddressRules: Send + Sync {
    /// Fails if a rule denies the address.
    fn check(&self, address: &str) -> Result<()>;

    /// Whether the user has approved an origin, such as `http://localhost:3000`, by its name.
    fn is_approved(&self, origin: &str) -> bool;
}
