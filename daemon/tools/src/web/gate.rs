//! The one check that every connection of `fetch`, of the browser and of a script passes.

use std::net::SocketAddr;
use std::sync::Arc;

use url::Url;
use wstack_api::{AddressRules, Context, Effect, Error, Plan, Result};
use wstack_proxy::dial;

use super::addresses::{self, why_private};

const SANDBOXED: &str = "the session is sandboxed";

/// May be kept after its call.
#[derive(Clone)]
pub struct Gate {
    rules: Arc<dyn AddressRules>,
    is_closed: bool,
    opens_private: bool,
}

impl Gate {
    pub fn of(cx: &Context) -> Self {
        Self {
            rules: cx.address_rules(),
            is_closed: cx.is_network_closed(),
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
        let needs_resolver = dial::known_sockets(url).is_none();
        let why = if cx.is_network_closed() {
            Some(SANDBOXED.into())
        } else if needs_resolver && !cx.may_contact(url.as_str()) {
            None
        } else {
            why_private(url, &dial::look_up(url).await.unwrap_or_default())?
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
        unless_approved(self.is_closed.then(|| SANDBOXED.into()))?;
        let sockets = dial::look_up(url).await?;
        unless_approved(why_private(url, &sockets)?.filter(|_| !self.opens_private))?;
        Ok(sockets)
    }
}
