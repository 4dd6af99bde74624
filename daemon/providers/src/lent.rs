//! The providers' connections, lent to plugins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use wstack_api::{BoxFuture, Environment, Error, Get, Http, Page, Result, blocking};

use crate::Connections;
use crate::connections::{is_proxied, pinned_client};
use crate::http::root_cause;

impl Connections {
    pub fn for_plugins(&self, env: &Environment) -> Arc<dyn Http> {
        Arc::new(ForPlugins {
            connections: self.clone(),
            env: env.clone(),
        })
    }

    /// Waits until no plugin has a request under way.
    pub async fn posts_ended(&self) {
        self.posts.closed().await;
    }
}

#[derive(Clone)]
struct ForPlugins {
    connections: Connections,
    env: Environment,
}

impl Http for ForPlugins {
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
            let (Self { connections, env }, target) = (self.clone(), url.clone());
            // The first client for HTTPS reads the system's certificates.
            let client = blocking(move || connections.client(&target, &env)).await?;
            let request = client
                .post(url.clone())
                .header(CONTENT_TYPE, "application/json");
            let request = request.headers(header_map(headers)?).body(body.to_string());
            match request.timeout(timeout).send().await {
                Ok(response) => Ok(response.status().as_u16()),
                Err(cause) if cause.is_timeout() => Err(Error::unavailable(format!(
                    "no answer came within {} ms",
                    timeout.as_millis()
                ))),
                Err(cause) => {
                    let cause = root_cause(&cause.without_url());
                    Err(Error::unavailable(
                        url.host_str()
                            .map_or(cause.clone(), |it| cause.replace(it, "[host]")),
                    ))
                }
            }
        })
    }

    fn get<'a>(&'a self, get: &'a Get) -> BoxFuture<'a, Result<Page>> {
        Box::pin(async move {
            let url = Url::parse(&get.address)
                .map_err(|cause| Error::invalid(format!("the address is wrong: {cause}")))?;
            let failed = |cause: reqwest::Error| {
                let cause = match cause.is_timeout() {
                    true => format!("no whole answer came within {:?}", get.timeout),
                    false => root_cause(&cause.without_url()),
                };
                Error::unavailable(format!(
                    "cannot fetch from {}: {cause}",
                    url.origin().ascii_serialization()
                ))
            };
            let (env, sockets, target) = (self.env.clone(), get.sockets.clone(), url.clone());
            let client = blocking(move || pinned_client(&target, &sockets, &env)).await?;
            let request = client.request(get.method.parse().map_err(Error::invalid)?, url.clone());
            let request = get
                .body
                .clone()
                .into_iter()
                .fold(request, reqwest::RequestBuilder::body);
            let request = request
                .headers(header_map(&get.headers)?)
                .timeout(get.timeout);
            let (mut response, mut page) = (request.send().await.map_err(failed)?, Page::default());
            page.status = response.status().as_u16();
            page.headers = (response.headers().iter())
                .map(|(name, value)| {
                    (
                        name.to_string(),
                        String::from_utf8_lossy(value.as_bytes()).into(),
                    )
                })
                .collect();
            while !page.is_cut
                && let Some(chunk) = response.chunk().await.map_err(failed)?
            {
                page.body.extend(chunk);
                page.is_cut = page.body.len() > get.max_bytes;
            }
            page.body.truncate(get.max_bytes);
            Ok(page)
        })
    }

    fn is_proxied(&self, address: &str) -> bool {
        Url::parse(address).is_ok_and(|url| is_proxied(&url, &self.env))
    }
}

fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let parsed = name
            .parse::<HeaderName>()
            .ok()
            .zip(value.parse::<HeaderValue>().ok());
        let (name, value) = parsed.ok_or_else(|| {
            Error::config(format!(
                "the header `{name}` holds a character that HTTP forbids"
            ))
        })?;
        map.insert(name, value);
    }
    Ok(map)
}
