//! Where one browser session may connect, and why it could not.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use url::Url;
use wstack_api::{AddressRules, Context, Error, Result, lock};

use crate::web::addresses::{self, origin};
use crate::web::gate::Gate;

const MAX_ORIGINS: usize = 4096;
/// A page's addresses may be longer than those that a model may give. Rules judge their start.
const JUDGED_BYTES: usize = 4 << 10;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A WebSocket's connection may arrive before the event that tells of it.
const ANNOUNCE_TIME: Duration = Duration::from_secs(10);

pub struct Guard {
    rules: Mutex<(Gate, Arc<dyn AddressRules>)>,
    /// The origins that pages have asked for. Chromium's own traffic to its maker is not among
    /// them.
    asked_for: watch::Sender<HashSet<String>>,
    failures: Mutex<HashMap<String, Error>>,
}

impl Guard {
    pub fn new(cx: &Context) -> Self {
        let rules = Mutex::new((Gate::of(cx), cx.address_rules()));
        Self {
            rules,
            asked_for: watch::Sender::default(),
            failures: Mutex::default(),
        }
    }

    /// Each turn brings its own `--allow` rules.
    pub fn adopt_rules(&self, cx: &Context) {
        *lock(&self.rules) = (Gate::of(cx), cx.address_rules());
    }

    /// Judges a page's request by its whole address, of which a connection shows only the origin.
    pub fn request(&self, address: &str) -> Result<()> {
        let origin = origin(&self.check(address)?);
        self.asked_for.send_if_modified(|all| {
            if all.len() >= MAX_ORIGINS {
                all.clear();
                lock(&self.failures).clear();
            }
            all.insert(origin)
        });
        Ok(())
    }

    /// Connects to an admitted socket and to no other.
    pub async fn connect(&self, url: &Url) -> Option<TcpStream> {
        let (origin, mut asked_for) = (origin(url), self.asked_for.subscribe());
        timeout(
            ANNOUNCE_TIME,
            asked_for.wait_for(|all| all.contains(&origin)),
        )
        .await
        .ok()?
        .ok()?;
        let connected = self.dial(url).await;
        match &connected {
            Ok(_) => lock(&self.failures).remove(&origin),
            Err(error) => lock(&self.failures).insert(origin, error.clone()),
        };
        connected.ok()
    }

    /// Why a request failed, if that happened on our side. Chromium sees only a closed connection.
    pub fn explain(&self, address: &str) -> Option<Error> {
        self.check(address)
            .map_or_else(Some, |url| lock(&self.failures).get(&origin(&url)).cloned())
    }

    fn check(&self, address: &str) -> Result<Url> {
        let url = parse(address).map_err(|error| Error::denied(error.message))?;
        lock(&self.rules).1.check(url.as_str())?;
        Ok(url)
    }

    async fn dial(&self, url: &Url) -> Result<TcpStream> {
        let gate = lock(&self.rules).0.clone();
        let mut cause = std::io::ErrorKind::TimedOut;
        for socket in gate.admit(url).await? {
            match timeout(CONNECT_TIME, TcpStream::connect(socket)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => cause = error.kind(),
                Err(_) => {}
            }
        }
        Err(
            Error::unavailable(format!("cannot connect to `{}`: {cause}", origin(url)))
                .hint("check that the server is running, and on that port"),
        )
    }
}

/// A WebSocket counts as the HTTP request that opens it.
pub fn parse(address: &str) -> Result<Url> {
    let address = &address[..address.floor_char_boundary(JUDGED_BYTES)];
    let as_http = address.strip_prefix("ws").map(|rest| format!("http{rest}"));
    addresses::parse(as_http.as_deref().unwrap_or(address))
}
