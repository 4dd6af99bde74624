//! Where one browser session may connect, and why it could not.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use url::Url;
use wstack_api::{AddressRules, BoxFuture, Context, Error, Result, SandboxNetwork, lock};
use wstack_proxy::{Route, Router, dial};

use crate::web::addresses::{self, origin};
use crate::web::gate::Gate;
use crate::web::own_servers::OwnServers;

const MAX_ORIGINS: usize = 4096;
/// A page's addresses may be longer than those that a model may give. Rules judge their start.
const JUDGED_BYTES: usize = 4 << 10;
/// A WebSocket's connection may arrive before the event that tells of it.
const ANNOUNCE_TIME: Duration = Duration::from_secs(10);

/// Judges a browser session's requests, and makes its connections.
pub struct Guard {
    rules: Mutex<Rules>,
    /// The origins that pages have asked for. Chromium's own traffic to its maker is not among
    /// them.
    asked_for: watch::Sender<HashSet<String>>,
    /// The origins that approved calls have gone to.
    expected: Mutex<HashSet<String>>,
    /// The origins whose last connection led to a server in the sandbox.
    own_origins: Mutex<HashSet<String>>,
    side: OnceLock<Side>,
    failures: Mutex<HashMap<String, Error>>,
}

/// Where a browser session's first connection led.
#[derive(PartialEq)]
enum Side {
    /// To a server in the sandbox. The agent's own scripts then run in it unasked, so it may reach
    /// only the hosts that the agent's commands may.
    Inside,
    /// Anywhere else. Its pages may reach any public host, so each action in it needs approval.
    Outside,
}

/// What a turn says about connections.
#[derive(Clone)]
struct Rules {
    gate: Gate,
    addresses: Arc<dyn AddressRules>,
    own_servers: OwnServers,
    /// Judges by host name, unless the gate is closed anyway.
    hosts: Option<Arc<dyn SandboxNetwork>>,
}

impl Rules {
    fn of(cx: &Context) -> Self {
        Self {
            gate: Gate::of(cx),
            addresses: cx.address_rules(),
            own_servers: OwnServers::of(cx),
            hosts: cx.sandbox_network().filter(|_| !cx.is_network_closed()),
        }
    }
}

impl Guard {
    /// Returns a guard that goes by this call's rules.
    pub fn new(cx: &Context) -> Self {
        Self {
            rules: Mutex::new(Rules::of(cx)),
            asked_for: watch::Sender::default(),
            expected: Mutex::default(),
            own_origins: Mutex::default(),
            side: OnceLock::new(),
            failures: Mutex::default(),
        }
    }

    /// Takes up a call's rules, since each turn brings its own.
    pub fn adopt_rules(&self, cx: &Context) {
        *lock(&self.rules) = Rules::of(cx);
    }

    /// Notes an address that an approved call goes to, so that nobody is asked about it again.
    pub fn expect(&self, address: &str) {
        lock(&self.expected).extend(parse(address).map(|url| origin(&url)));
    }

    /// Whether the session's pages may reach public hosts that nobody has judged.
    pub fn is_outside(&self) -> bool {
        self.side.get() == Some(&Side::Outside)
    }

    /// Whether a page of this origin is from a server in the sandbox, and is as confined as that.
    pub fn is_confined(&self, origin: &str) -> bool {
        !self.is_outside() && lock(&self.own_origins).contains(origin)
    }

    /// Judges a page's request by its whole address, of which a connection shows only the origin.
    pub fn request(&self, address: &str) -> Result<()> {
        let origin = origin(&self.check(address)?);
        self.asked_for.send_if_modified(|all| {
            if all.len() >= MAX_ORIGINS {
                all.clear();
                lock(&self.failures).clear();
                lock(&self.own_origins).clear();
            }
            all.insert(origin)
        });
        Ok(())
    }

    /// Says why a request failed, if that happened on our side. Chromium sees only a closed
    /// connection.
    pub fn explain(&self, address: &str) -> Option<Error> {
        self.check(address)
            .map_or_else(Some, |url| lock(&self.failures).get(&origin(&url)).cloned())
    }

    fn check(&self, address: &str) -> Result<Url> {
        let url = parse(address).map_err(|error| Error::denied(error.message))?;
        lock(&self.rules).addresses.check(url.as_str())?;
        Ok(url)
    }

    /// Connects to an origin that a page has asked for.
    async fn connect(&self, url: &Url) -> Result<Route> {
        let mut outcome = Err(Error::denied("no page has asked for this origin"));
        for url in self.announced_as(url).await {
            outcome = self.dial(&url).await.map(Route::Direct);
            let mut failures = lock(&self.failures);
            if let Err(error) = &outcome {
                failures.insert(origin(&url), error.clone());
            } else {
                failures.remove(&origin(&url));
                break;
            }
        }
        outcome
    }

    /// Returns the origins that pages have asked for, and that a connection may be meant for. A
    /// tunnel does not name its scheme, and a plain WebSocket uses one too.
    async fn announced_as(&self, url: &Url) -> Vec<Url> {
        let mut meanings = vec![url.clone()];
        if url.scheme() == "https" {
            let host = url.host_str().unwrap_or_default();
            meanings.extend(parse(&format!("http://{host}:{}/", dial::port_of(url))));
        }
        let mut asked_for = self.asked_for.subscribe();
        let has_any = |all: &HashSet<_>| meanings.iter().any(|url| all.contains(&origin(url)));
        _ = timeout(ANNOUNCE_TIME, asked_for.wait_for(has_any)).await;
        let all = asked_for.borrow();
        meanings.retain(|url| all.contains(&origin(url)));
        meanings
    }

    /// Connects to an admitted socket and to no other.
    async fn dial(&self, url: &Url) -> Result<TcpStream> {
        let rules = lock(&self.rules).clone();
        let origin = origin(url);
        if let Some(stream) = rules.own_servers.connect(url).await? {
            _ = self.side.set(Side::Inside);
            lock(&self.own_origins).insert(origin);
            return Ok(stream);
        }
        lock(&self.own_origins).remove(&origin);
        let is_inside = *self.side.get_or_init(|| Side::Outside) == Side::Inside;
        let is_approved =
            lock(&self.expected).contains(&origin) || rules.addresses.is_approved(&origin);
        if is_inside
            && !is_approved
            && let Some(hosts) = &rules.hosts
        {
            hosts.admit(url.as_str()).await?;
        }
        let sockets = rules.gate.admit(url).await?;
        let connected = dial::connect(&sockets).await;
        connected.map_err(|cause| dial::unreachable(url, &cause))
    }
}

impl Router for Guard {
    fn route<'a>(&'a self, url: &'a Url) -> BoxFuture<'a, Result<Route>> {
        Box::pin(self.connect(url))
    }
}

/// Parses a page's address. A WebSocket counts as the HTTP request that opens it.
fn parse(address: &str) -> Result<Url> {
    let address = &address[..address.floor_char_boundary(JUDGED_BYTES)];
    let as_http = address.strip_prefix("ws").map(|rest| format!("http{rest}"));
    addresses::parse(as_http.as_deref().unwrap_or(address))
}
