//! A script's `fetch`. Every hop is held to the manifest and to the session's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use wstack_api::{Context, Error, ErrorKind, Get, Http, Page, Result};
use wstack_tools::{Gate, addresses};

use super::manifest::Manifest;

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 5 << 20;
/// The headers that a script cannot set. With `Host`, a request could reach another site behind the
/// same address.
const OWN_HEADERS: [&str; 5] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
];

/// A request, as a script makes it.
#[derive(Deserialize)]
pub struct Fetch {
    url: String,
    method: String,
    headers: BTreeMap<String, String>,
    body: Option<String>,
    follow: bool,
}

/// Returns the response that a script gets for a request that was refused.
pub fn refusal(why: &str) -> Value {
    json!({ "url": "", "status": 403, "headers": {}, "body": format!("wstack refused {why}") })
}

/// Sends a request, and follows its redirects if the script wants that.
pub async fn fetch(mut fetch: Fetch, manifest: &Manifest, cx: &Context) -> Result<Value> {
    if !["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
        .contains(&fetch.method.as_str())
    {
        return Err(Error::denied(format!("the method {}", fetch.method)));
    }
    let mut url = addresses::parse(&fetch.url).map_err(refused)?;
    fetch
        .headers
        .retain(|name, _| !OWN_HEADERS.contains(&name.to_lowercase().as_str()));
    for _ in 0..=MAX_REDIRECTS {
        let page = send(&fetch, &url, manifest, cx).await?;
        let is_redirect = fetch.follow && matches!(page.status, 301..=303 | 307 | 308);
        let Some(location) = page.headers.get("location").filter(|_| is_redirect) else {
            let body = String::from_utf8_lossy(&page.body);
            return Ok(json!({
                "url": url.as_str(),
                "status": page.status,
                "headers": page.headers,
                "body": body,
            }));
        };
        let next = addresses::redirected(&url, location).map_err(refused)?;
        if next.origin() != url.origin() {
            fetch
                .headers
                .retain(|name, _| !["authorization", "cookie"].contains(&name.as_str()));
        }
        if page.status == 303 && fetch.method != "HEAD"
            || page.status < 303 && fetch.method == "POST"
        {
            fetch.method = "GET".into();
            fetch.body = None;
        }
        url = next;
    }
    Err(Error::failed(format!(
        "the address redirects more than {MAX_REDIRECTS} times"
    )))
}

async fn send(fetch: &Fetch, url: &Url, manifest: &Manifest, cx: &Context) -> Result<Page> {
    if !manifest.may_reach(url) {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        return Err(Error::denied(format!(
            "connecting to {host}:{port}, which is not in `permissions.network`"
        )));
    }
    let http = cx.service::<Arc<dyn Http>>()?;
    let mut request = Get::new(url.as_str());
    // Whoever agreed to `localhost` or to a number knew where it leads. Another name may be made to
    // lead anywhere.
    let is_plain = url.domain().is_none_or(|name| name == "localhost");
    request.sockets = match Gate::of(cx).opening_private(is_plain).admit(url).await {
        Err(error) if error.kind == ErrorKind::Unavailable && http.is_proxied(url.as_str()) => {
            Vec::new()
        }
        sockets => sockets?,
    };
    request.method = fetch.method.clone();
    request.headers = fetch.headers.clone();
    request.body = fetch.body.clone().map(Into::into);
    request.max_bytes = MAX_BODY_BYTES;
    let page = http.get(&request).await?;
    if page.is_cut {
        return Err(Error::failed("the answer is over 5 MiB"));
    }
    Ok(page)
}

fn refused(error: Error) -> Error {
    Error::denied(format!("a request: {}", error.message))
}
