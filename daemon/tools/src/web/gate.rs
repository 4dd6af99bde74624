//! The one check that every connection of `fetch`, of the browser and of a script passes.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use url::{Host, Url};
use wstack_api::{AddressRules, Context, Effect, Error, Plan, Result};

use super::addresses::{self, Scope};

const LOOKUP_TIME: Duration = Duration::from_secs(10);
const SANDBOXED: &str = "the session is sandboxed";

/// May be kept after its call.
#[derive(Clone)]
pub struct Gate {
    rules: Arc<dyn AddressRules>,
    is_sandboxed: bool,
    opens_private: bool,
}

impl Gate {
    pub fn of(cx: &Context) -> Self {
        Self {
            rules: cx.address_rules(),
            is_sandboxed: cx.is_sandboxed(),
            opens_private: false,
        }
    }

    /// For an address that the user has agreed to, knowing that it is a private one.
    #[must_use]
    pub fn opening_private(self, opens_private: bool) -> Self {
        Self {
            opens_private,
            ..self
        }
    }

    /// A plan to go to this address, which has a person asked if its origin is closed.
    pub async fn plan<'a>(url: &Url, cx: &Context) -> Result<Plan<'a>> {
        cx.address_rules().check(url.as_str())?;
        // Even a lookup tells the name's owner something, so none is made before a needed approval.
        let needs_resolver = url.domain().is_some_and(|name| !is_localhost(name));
        let why = if cx.is_sandboxed() {
            Some(SANDBOXED.into())
        } else if needs_resolver && !cx.may_contact(url.as_str()) {
            None
        } else {
            why_private(url, &look_up(url).await.unwrap_or_default())?
        };
        let closed = why.map(|why| Effect::ClosedOrigin {
            origin: addresses::origin(url),
            why,
        });
        Ok(closed
            .into_iter()
            .fold(Plan::new().and(Effect::Fetch(url.to_string())), Plan::and))
    }

    /// The sockets to use for this address. Resolving its name again could give others.
    ///
    /// The error is of kind `Unavailable` if the name does not resolve, and `Denied` if it is
    /// refused.
    pub async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>> {
        self.rules.check(url.as_str())?;
        let origin = addresses::origin(url);
        let unless_approved =
            |why: Option<String>| match why.filter(|_| !self.rules.is_approved(&origin)) {
                Some(why) => Err(Error::denied(format!("`{origin}` is closed: {why}")).hint(
                    format!(
                        "the user can open it with `wstack permissions allow 'fetch({origin}/*)'`"
                    ),
                )),
                None => Ok(()),
            };
        unless_approved(self.is_sandboxed.then(|| SANDBOXED.into()))?;
        let sockets = look_up(url).await.map_err(|cause| {
            Error::unavailable(format!(
                "cannot find `{}`: {cause}",
                url.host_str().unwrap_or_default()
            ))
            .hint("check the name and the network")
        })?;
        unless_approved(why_private(url, &sockets)?.filter(|_| !self.opens_private))?;
        Ok(sockets)
    }
}

/// One private address among public ones is enough, since any of them may be the one that answers.
fn why_private(url: &Url, sockets: &[SocketAddr]) -> Result<Option<String>> {
    match sockets
        .iter()
        .map(|socket| (addresses::scope(socket.ip()), socket.ip()))
        .max()
    {
        Some((Scope::Forbidden, address)) => Err(Error::denied(format!(
            "`{}` is at {address}, a link-local, reserved or cloud metadata address",
            addresses::origin(url)
        ))
        .hint("no rule opens those")),
        Some((Scope::Private, address)) => Ok(Some(format!("{address} is a private address"))),
        _ => Ok(None),
    }
}

/// As browsers have it, whatever the resolver says.
fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

async fn look_up(url: &Url) -> io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or(80);
    match url.host().ok_or(io::ErrorKind::InvalidInput)? {
        Host::Ipv4(address) => Ok(vec![(address, port).into()]),
        Host::Ipv6(address) => Ok(vec![(address, port).into()]),
        Host::Domain(name) if is_localhost(name) => Ok(vec![
            (Ipv4Addr::LOCALHOST, port).into(),
            (Ipv6Addr::LOCALHOST, port).into(),
        ]),
        Host::Domain(name) => {
            let found =
                tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host((name, port))).await??;
            Some(Vec::from_iter(found))
                .filter(|it| !it.is_empty())
                .ok_or(io::ErrorKind::NotFound.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_as_closed_as_the_worst_of_its_addresses() {
        let url = addresses::parse("https://a.example").unwrap();
        let why = |all: &[&str]| {
            why_private(
                &url,
                &Vec::from_iter(all.iter().map(|it| it.parse().unwrap())),
            )
        };
        assert_eq!(why(&["1.1.1.1:443", "[2606:4700::1]:443"]).unwrap(), None);
        assert_eq!(
            why(&["1.1.1.1:443", "10.0.0.7:443"]).unwrap().unwrap(),
            "10.0.0.7 is a private address"
        );
        assert!(why(&["10.0.0.7:443", "169.254.169.254:443"]).is_err());
    }
}
