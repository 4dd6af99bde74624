//! The HTTP client that plugins are given. It shares the providers' connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, Url};
use serde_json::Value;
use wstack_api::{BoxFuture, Environment, Error, Get, Http, Page, Result, blocking};

use crate::transport::connections::{Connections, is_proxied, pinned_client};
use crate::transport::response::root_cause;

impl Connections {
    /// Returns a client for plugins that uses the proxy and the certificates which `env` names.
    pub fn for_plugins(&self, env: &Environment) -> Arc<dyn Http> {
        Arc::new(PluginHttp {
            connections: self.clone(),
            env: env.clone(),
        })
    }

    /// Waits until no plugin has a request under way.
    pub async fn posts_ended(&self) {
        self.posts.closed().await;
    }
}

struct PluginHttp {
    connections: Connections,
    env: Environment,
}

impl Http for PluginHttp {
    fn post<'a>(
        &'a self,
        address: &'a str,
        headers: &'a BTreeMap<String, String>,
        body: &'a Value,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<u16>> {
        Box::pin(async move {
            let _under_way = self.connections.posts.subscribe();
            let url = Url::parse(address)
                .map_err(|cause| Error::config(format!("the address is wrong: {cause}")))?;
            let connections = self.connections.clone();
            let env = self.env.clone();
            let target = url.clone();
            // The first client for HTTPS reads the system's certificates.
            let client = blocking(move || connections.client(&target, &env)).await?;
            let request = client
                .post(url.clone())
                .header(CONTENT_TYPE, "application/json")
                .headers(header_map(headers)?)
                .body(body.to_string())
                .timeout(timeout);
            match request.send().await {
                Ok(response) => Ok(response.status().as_u16()),
                Err(cause) => Err(post_error(cause, &url, timeout)),
            }
        })
    }

    fn get<'a>(&'a self, get: &'a Get) -> BoxFuture<'a, Result<Page>> {
        Box::pin(async move {
            let url = Url::parse(&get.address)
                .map_err(|cause| Error::invalid(format!("the address is wrong: {cause}")))?;
            let env = self.env.clone();
            let sockets = get.sockets.clone();
            let proxy = get.proxy.clone();
            let target = url.clone();
            let client = blocking(move || pinned_client(&target, &sockets, proxy, &env)).await?;
            let method = get.method.parse().map_err(Error::invalid)?;
            let mut request = client.request(method, url.clone());
            if let Some(body) = &get.body {
                request = request.body(body.clone());
            }
            let request = request
                .headers(header_map(&get.headers)?)
                .timeout(get.timeout);
            let failed = |cause| get_error(cause, &url, get.timeout);
            let response = request.send().await.map_err(failed)?;
            read_page(response, get.max_bytes).await.map_err(failed)
        })
    }

    fn is_proxied(&self, address: &str) -> bool {
        Url::parse(address).is_ok_and(|url| is_proxied(&url, &self.env))
    }
}

async fn read_page(mut response: Response, max_bytes: usize) -> reqwest::Result<Page> {
    let mut page = Page::default();
    page.status = response.status().as_u16();
    page.headers = response
        .headers()
        .iter()
        .map(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.to_string(), value.into_owned())
        })
        .collect();
    while !page.is_cut
        && let Some(chunk) = response.chunk().await?
    {
        page.body.extend(chunk);
        page.is_cut = page.body.len() > max_bytes;
    }
    page.body.truncate(max_bytes);
    Ok(page)
}

/// Describes a failed post without any part of its address, which may be a secret.
fn post_error(cause: reqwest::Error, url: &Url, timeout: Duration) -> Error {
    if cause.is_timeout() {
        let millis = timeout.as_millis();
        return Error::unavailable(format!("no answer came within {millis} ms"));
    }
    let cause = root_cause(&cause.without_url());
    match url.host_str() {
        Some(host) => Error::unavailable(cause.replace(host, "[host]")),
        None => Error::unavailable(cause),
    }
}

fn get_error(cause: reqwest::Error, url: &Url, timeout: Duration) -> Error {
    let cause = if cause.is_timeout() {
        format!("no whole answer came within {timeout:?}")
    } else {
        root_cause(&cause.without_url())
    };
    let origin = url.origin().ascii_serialization();
    Error::unavailable(format!("cannot fetch from {origin}: {cause}"))
}

fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let invalid = || {
            Error::config(format!(
                "the header `{name}` holds a character that HTTP forbids"
            ))
        };
        let header_name: HeaderName = name.parse().map_err(|_| invalid())?;
        let header_value: HeaderValue = value.parse().map_err(|_| invalid())?;
        map.insert(header_name, header_value);
    }
    Ok(map)
}
