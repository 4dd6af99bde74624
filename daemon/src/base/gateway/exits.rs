//! The listeners through which connections leave an enclosure.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, Weak};

use url::Url;
use wstack_api::{BoxFuture, Error, ErrorKind, Result, lock};
use wstack_proxy::{Proxy, Refusals, Relay, Route, Router, dial};
use wstack_sandbox::Enclosure;

use super::judge::{BlockedLog, HostJudge};

/// How many ports are told of at once. A test suite may listen on dozens.
const MAX_NEW_PORTS: usize = 3;

/// What the daemon listens on in one enclosure. The enclosure holds it, and it does not hold the
/// enclosure.
#[derive(Default)]
pub struct Exits {
    /// There are several if subagents share the enclosure.
    by_session: Mutex<HashMap<String, Arc<Exit>>>,
    /// Programs use no proxy for `localhost`. So an allowed server on the machine's loopback is
    /// listened for at the same address inside.
    relays: Mutex<BTreeMap<SocketAddr, Relay>>,
    told_ports: Mutex<BTreeSet<u16>>,
}

/// One session's proxy.
pub struct Exit {
    proxy: Proxy,
    router: Arc<SessionRouter>,
}

struct SessionRouter {
    enclosure: Weak<Enclosure>,
    /// The judge of the session's latest turn.
    judge: Mutex<Option<Arc<HostJudge>>>,
    blocked: Arc<BlockedLog>,
}

impl Exits {
    /// Returns a session's proxy, which is started if it has none.
    pub fn of(&self, session_id: &str, enclosure: &Arc<Enclosure>) -> Result<Arc<Exit>> {
        let mut all = lock(&self.by_session);
        if let Some(exit) = all.get(session_id) {
            return Ok(exit.clone());
        }
        let exit = Arc::new(Exit::open(enclosure)?);
        all.insert(session_id.into(), exit.clone());
        Ok(exit)
    }

    /// Has a turn's judge decide for its session's proxy and for the relays.
    pub fn hand_over(&self, exit: &Exit, judge: &Arc<HostJudge>, enclosure: &Enclosure) {
        *lock(&exit.router.judge) = Some(judge.clone());
        if judge.is_closed() {
            // The turn's programs could also use the proxy of a subagent that had more rights.
            for other in lock(&self.by_session).values() {
                *lock(&other.router.judge) = Some(judge.clone());
            }
        }
        if enclosure.is_separate() {
            self.relay(&judge.local_servers(), enclosure);
        }
    }

    /// Returns the ports that programs listen on.
    pub fn served_ports(&self, enclosure: &Enclosure) -> BTreeSet<u16> {
        let mut ports = enclosure.listening_ports();
        for exit in lock(&self.by_session).values() {
            ports.remove(&exit.proxy.address().port());
        }
        for address in lock(&self.relays).keys() {
            ports.remove(&address.port());
        }
        ports
    }

    /// Returns the lowest of the served ports that it has not seen before.
    pub fn take_new_ports(&self, enclosure: &Enclosure) -> Vec<u16> {
        let mut ports = Vec::from_iter(self.served_ports(enclosure));
        let mut told = lock(&self.told_ports);
        ports.retain(|port| told.insert(*port));
        ports.truncate(MAX_NEW_PORTS);
        ports
    }

    /// Keeps a relay for each of these servers, and for no other.
    fn relay(&self, servers: &[Url], enclosure: &Enclosure) {
        let mut wanted = BTreeMap::new();
        for sockets in servers.iter().filter_map(dial::loopback_sockets) {
            for address in &sockets {
                wanted.insert(*address, sockets.clone());
            }
        }
        let mut relays = lock(&self.relays);
        relays.retain(|address, _| wanted.contains_key(address));
        for (address, sockets) in wanted {
            // A port that a program inside has taken stays that program's.
            if !relays.contains_key(&address)
                && let Ok(listener) = enclosure.listen(address)
                && let Ok(relay) = Relay::start(listener, &sockets)
            {
                relays.insert(address, relay);
            }
        }
    }
}

impl Exit {
    fn open(enclosure: &Arc<Enclosure>) -> Result<Self> {
        let router = Arc::new(SessionRouter {
            enclosure: Arc::downgrade(enclosure),
            judge: Mutex::default(),
            blocked: Arc::default(),
        });
        let proxy = if enclosure.is_separate() {
            let listener = enclosure
                .listen((Ipv4Addr::LOCALHOST, 0).into())
                .map_err(|cause| Error::io("start the sandbox's proxy", cause))?;
            Proxy::private(listener, router.clone(), Refusals::Explained)?
        } else {
            Proxy::with_login(router.clone(), Refusals::Explained)?
        };
        Ok(Self { proxy, router })
    }

    /// Returns the proxy itself.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Returns where the session's refused connections are noted, from one turn to the next.
    pub fn blocked(&self) -> Arc<BlockedLog> {
        self.router.blocked.clone()
    }
}

impl SessionRouter {
    async fn connect(&self, url: &Url) -> Result<Route> {
        if let Some(route) = self.connect_inside(url).await? {
            return Ok(route);
        }
        let judge = lock(&self.judge).clone();
        let judge = judge.ok_or_else(|| Error::denied("no turn has started in this sandbox"))?;
        judge.connect(url).await
    }

    /// Connects to the enclosure's own loopback, for a program that ignores `NO_PROXY`. Returns
    /// `None` for any other address.
    async fn connect_inside(&self, url: &Url) -> Result<Option<Route>> {
        let is_plain = url.domain().is_none_or(|name| name == "localhost");
        let sockets = dial::loopback_sockets(url).filter(|_| is_plain);
        let enclosure = self.enclosure.upgrade().filter(|found| found.is_separate());
        let (Some(sockets), Some(enclosure)) = (sockets, enclosure) else {
            return Ok(None);
        };
        let connected = dial::connect_with(&sockets, |address| enclosure.socket_for(address)).await;
        let stream = connected.map_err(|cause| dial::unreachable(url, &cause))?;
        Ok(Some(Route::Direct(stream)))
    }
}

impl Router for SessionRouter {
    fn route<'a>(&'a self, url: &'a Url) -> BoxFuture<'a, Result<Route>> {
        Box::pin(self.connect(url))
    }

    fn tunnel_failed(&self, url: &Url, error: &Error) {
        // A refusal has been noted already, and a server in the sandbox may only be starting.
        if error.kind != ErrorKind::Denied && dial::loopback_sockets(url).is_none() {
            self.blocked.add_failure(url, error);
        }
    }
}
