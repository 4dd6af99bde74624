//! The user's own proxy.

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use url::{Position, Url};
use wstack_api::{Environment, Error, Result};

use crate::{Route, dial};

/// The proxy that a session's variables name for some address.
#[derive(Clone)]
pub struct Upstream {
    address: Url,
    /// The value of `Proxy-Authorization`, which no client of ours ever sees.
    pub(crate) login: Option<HeaderValue>,
}

impl Upstream {
    /// Returns the proxy that `env` names for `url`, unless `NO_PROXY` exempts that.
    pub fn for_address(url: &Url, env: &Environment) -> Result<Option<Self>> {
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            return Ok(None);
        }
        let variable = |name: &str| env.get(name).or(env.get(&name.to_uppercase()));
        let for_scheme = variable(&format!("{}_proxy", url.scheme()));
        let Some(proxy) = for_scheme.or(variable("all_proxy")) else {
            return Ok(None);
        };
        let matcher = Matcher::builder()
            .all(proxy)
            .no(variable("no_proxy").unwrap_or_default())
            .build();
        let origin: Uri = url[..Position::BeforePath]
            .parse()
            .map_err(Error::invalid)?;
        let Some(found) = matcher.intercept(&origin) else {
            return Ok(None);
        };
        let address = Url::parse(&found.uri().to_string()).map_err(Error::config)?;
        if address.scheme() != "http" {
            let scheme = address.scheme();
            let error = Error::config(format!("the sandbox cannot use a `{scheme}://` proxy"));
            return Err(
                error.hint("the user can set HTTPS_PROXY and HTTP_PROXY to an `http://` one")
            );
        }
        Ok(Some(Self {
            address,
            login: found.basic_auth().cloned(),
        }))
    }

    /// Connects to the proxy.
    pub async fn connect(self) -> Result<Route> {
        let sockets = dial::look_up(&self.address).await?;
        let stream = dial::connect(&sockets)
            .await
            .map_err(|cause| self.failure(&format!("cannot be reached: {}", cause.kind())))?;
        Ok(Route::Through(self, stream))
    }

    /// Returns the error for something that this proxy did.
    pub(crate) fn failure(&self, what: &str) -> Error {
        let origin = self.address.origin().ascii_serialization();
        Error::unavailable(format!("the user's proxy `{origin}` {what}"))
            .hint("the user can check HTTPS_PROXY and HTTP_PROXY")
    }
}
