//! The servers in a session's sandbox, which is what `localhost` means to `fetch` and the browser.
//!
//! The agent chooses what those servers say. So their pages need no approval, and must not lead
//! anywhere that the agent could not go by itself.

use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;
use url::Url;
use wstack_api::{
    AddressRules, BoxFuture, Context, Effect, Error, Plan, Result, SandboxNetwork, lock,
};
use wstack_proxy::{Proxy, Refusals, Route, Router, dial};

use super::addresses;

/// The way to the servers on a sandbox's own loopback. It may be kept after its call.
#[derive(Clone)]
pub struct OwnServers {
    /// There is none if the session's loopback is the machine's.
    network: Option<Arc<dyn SandboxNetwork>>,
    rules: Arc<dyn AddressRules>,
}

impl OwnServers {
    /// Returns those of a call's session.
    pub fn of(cx: &Context) -> Self {
        let network = cx.sandbox_network();
        Self {
            network: network.filter(|network| network.has_own_loopback()),
            rules: cx.address_rules(),
        }
    }

    /// Whether an address is on the sandbox's own loopback.
    pub fn covers(&self, url: &Url) -> bool {
        self.network.is_some() && dial::loopback_sockets(url).is_some()
    }

    /// Returns a plan to go to an address that it [covers](Self::covers). Deny rules hold for it.
    pub fn plan<'a>(&self, url: &Url) -> Result<Plan<'a>> {
        self.rules.check(url.as_str())?;
        let plan = Plan::new().and(Effect::Fetch(url.to_string()));
        Ok(plan.at_configured_host())
    }

    /// Connects to a server in the sandbox. Returns `None` for an address that leads outside, which
    /// includes a port of the machine's that the user has opened and that nothing inside has taken.
    pub async fn connect(&self, url: &Url) -> Result<Option<TcpStream>> {
        let (Some(network), Some(sockets)) = (&self.network, dial::loopback_sockets(url)) else {
            return Ok(None);
        };
        self.rules.check(url.as_str())?;
        let origin = addresses::origin(url);
        match dial::connect_with(&sockets, |address| network.socket_for(address)).await {
            Ok(stream) => Ok(Some(stream)),
            Err(_) if self.rules.is_approved(&origin) => Ok(None),
            Err(_) => Err(Error::unavailable(format!(
                "nothing listens at `{origin}` in the session's sandbox, which has its own ports"
            ))
            .hint(format!(
                "start the server with `bash`, and wait until it listens. For a server outside \
                 the sandbox, the user can pass `--allow 'fetch({origin}/*)'`"
            ))),
        }
    }
}

/// Returns a proxy whose one route is this connection. It lets an ordinary HTTP client use a socket
/// that only the sandbox can make.
pub fn proxy_to(stream: TcpStream) -> Result<Proxy> {
    let router = OneConnection(Some(stream).into());
    Proxy::with_login(Arc::new(router), Refusals::Silent)
}

struct OneConnection(Mutex<Option<TcpStream>>);

impl Router for OneConnection {
    fn route<'a>(&'a self, _: &'a Url) -> BoxFuture<'a, Result<Route>> {
        let route = lock(&self.0).take().map(Route::Direct);
        Box::pin(async { route.ok_or_else(|| Error::denied("the connection has been used")) })
    }
}
