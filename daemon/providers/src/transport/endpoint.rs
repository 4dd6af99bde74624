//! One provider's address, and the requests that can be sent to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eventsource_stream::EventStreamError;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, future};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;
use tokio::time::timeout;
use wstack_api::{Environment, Error, ErrorKind, Result};

use crate::digest::digest;
use crate::json::items;
use crate::transport::connections::{Connections, proxy_variable};
use crate::transport::events;
use crate::transport::failures::Failures;
use crate::transport::resets;
use crate::transport::response::{read_start, retry_after};

const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A provider's base URL, with the client and the headers that every request to it uses.
///
/// A local server has its own API beside the `/v1` of the base URL. The methods that say "native"
/// address that API.
pub(crate) struct Endpoint {
    base: Url,
    client: Client,
    headers: HeaderMap,
    /// How long the server may be silent.
    idle_timeout: Duration,
    failures: Failures,
    has_answered: AtomicBool,
}

/// What an [`Endpoint`] is made from.
pub(crate) struct EndpointConfig<'a> {
    /// The provider's id, which errors name.
    pub provider: &'a str,
    pub base_url: &'a str,
    pub idle_timeout: Duration,
    /// The API key, which is kept out of errors. The caller adds the header that carries it.
    pub key: Option<&'a str>,
    /// The hint for a request that is refused over its key.
    pub key_advice: &'a str,
}

impl Endpoint {
    /// Checks the base URL, and takes a client that reaches it the way that `env` asks for.
    pub fn new(
        config: EndpointConfig<'_>,
        env: &Environment,
        connections: &Connections,
    ) -> Result<Self> {
        let provider = config.provider;
        let base = Url::parse(config.base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::config(format!("the base URL of {provider} is not an address"))
                    .hint("it must start with http:// or https://")
            })?;
        let client = connections.client(&base, env)?;
        let origin = base.origin().ascii_serialization();
        let failures = Failures {
            provider: provider.into(),
            address: format!("{origin}{}", base.path().trim_end_matches('/')),
            key: config.key.map(String::from),
            key_advice: config.key_advice.into(),
            proxy_variable: proxy_variable(&base, env),
        };
        Ok(Self {
            base,
            client,
            headers: HeaderMap::new(),
            idle_timeout: config.idle_timeout,
            failures,
            has_answered: AtomicBool::new(false),
        })
    }

    /// Adds a header to every request. Its value is marked as sensitive, since it may be a key.
    pub fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let invalid = || {
            Error::config(format!(
                "the header `{name}` for {} has characters that HTTP does not allow",
                self.failures.provider
            ))
        };
        let header_name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut header_value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        header_value.set_sensitive(true);
        self.headers.insert(header_name, header_value);
        Ok(())
    }

    /// Returns the maker of this provider's errors.
    pub fn failures(&self) -> &Failures {
        &self.failures
    }

    /// Whether the base URL is `url`, apart from a final slash.
    pub fn is_at(&self, url: &str) -> bool {
        self.base.as_str().trim_end_matches('/') == url
    }

    /// Whether requests are sent without TLS.
    pub fn is_plain_http(&self) -> bool {
        self.base.scheme() == "http"
    }

    /// Returns the path of the base URL, without a final slash.
    pub fn base_path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// Returns a name for this key at this address that reveals neither.
    pub fn account(&self) -> String {
        let address = self.base.as_str().trim_end_matches('/');
        let key = self.failures.key.as_deref().unwrap_or_default();
        digest(&[address, key], 16)
    }

    /// Lists the server's chat models. The list is empty if it does not answer as a model server.
    pub async fn models(&self) -> Vec<String> {
        let Ok(response) = self.probe(self.url("models")).await else {
            return Vec::new();
        };
        let text = read_start(response, MAX_DOCUMENT_BYTES).await;
        let listing: Value = serde_json::from_str(&text).unwrap_or_default();
        items(&listing["data"])
            .iter()
            .filter_map(|model| model["id"].as_str())
            .filter(|id| !id.contains("embed"))
            .map(String::from)
            .collect()
    }

    /// Gets a JSON document from the native API, or `None` if none comes in time.
    pub async fn get_native(&self, path: &str, query: Option<(&str, &str)>) -> Option<Value> {
        let mut url = self.native_url(path);
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let response = self.probe(url).await;
        let is_starting = match &response {
            Ok(response) => response.status() == StatusCode::SERVICE_UNAVAILABLE,
            Err(cause) => cause.is_connect(),
        };
        self.has_answered.fetch_or(!is_starting, Ordering::Relaxed);
        let response = response.ok()?;
        if !response.status().is_success() {
            return None;
        }
        serde_json::from_str(&read_start(response, MAX_DOCUMENT_BYTES).await).ok()
    }

    /// Whether a call of [`get_native`](Self::get_native) has found the server up.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// Posts to the native API and returns the answer, which is null if it is not JSON.
    pub async fn post_native(&self, path: &str, body: &Value) -> Result<Value> {
        let body = body.to_string().into_bytes();
        let response = self.post(self.native_url(path), body, &[]).await?;
        let text = self
            .in_time(read_start(response, MAX_DOCUMENT_BYTES))
            .await?;
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Posts to the native API, and streams the lines of the response.
    pub async fn stream_native_lines(
        &self,
        path: &str,
        body: Vec<u8>,
    ) -> Result<BoxStream<'_, Result<String>>> {
        let response = self.post(self.native_url(path), body, &["html"]).await?;
        Ok(events::lines(self.chunks(response)).boxed())
    }

    /// Posts to a path below the base URL, and streams the data of each event that has any.
    pub async fn stream_events(
        &self,
        path: &str,
        body: Vec<u8>,
    ) -> Result<BoxStream<'_, Result<String>>> {
        let response = self.post(self.url(path), body, &["json", "html"]).await?;
        let data = events::server_sent(self.chunks(response))
            .map_ok(|event| event.data)
            .try_filter(|data| future::ready(!data.is_empty()))
            .map_err(|cause| match cause {
                EventStreamError::Transport(error) => error,
                cause => self.failures.unreadable(cause),
            });
        Ok(data.boxed())
    }

    async fn probe(&self, url: Url) -> reqwest::Result<Response> {
        let request = self.client.get(url).headers(self.headers.clone());
        request.timeout(PROBE_TIMEOUT).send().await
    }

    /// Returns the response if it is a success whose content type names none of `wrong_types`.
    async fn post(&self, url: Url, body: Vec<u8>, wrong_types: &[&str]) -> Result<Response> {
        let request = self
            .client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .headers(self.headers.clone())
            .body(body);
        let sent = self.in_time(request.send()).await?;
        let response = sent.map_err(|cause| self.failures.unreachable(&cause))?;
        let content_type = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let has_wrong_type = wrong_types.iter().any(|word| content_type.contains(word));
        if response.status().is_success() && !has_wrong_type {
            return Ok(response);
        }
        Err(self.in_time(self.read_refusal(response)).await?)
    }

    async fn read_refusal(&self, response: Response) -> Error {
        let status = response.status();
        let wait = retry_after(response.headers());
        let plan_reset = resets::of_plan(response.headers());
        let allowance_reset = resets::of_allowances(response.headers());
        let text = read_start(response, MAX_REFUSAL_BYTES).await;
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status.is_success() && body.get("error").is_none() {
            let body = "not a stream of events".into();
            return self.failures.refused(status.as_u16(), &body);
        }
        let mut error = self.failures.refused(status.as_u16(), &body);
        if status == StatusCode::TOO_MANY_REQUESTS && error.kind == ErrorKind::Unavailable {
            // An allowance has room for one request long before it is full, so any other time that
            // the provider names is the better one.
            let names_wait = wait.is_some() || error.retry_after_ms.is_some();
            let last_resort = allowance_reset.filter(|_| !names_wait);
            error.resets_at = plan_reset.or(error.resets_at).or(last_resort);
        }
        match wait {
            Some(_) => error.retry_after(wait),
            None => error,
        }
    }

    /// Streams a response's bytes, and ends if the connection breaks. Silence is measured here, and
    /// not between events, so that keep-alive comments count as signs of life.
    fn chunks(&self, response: Response) -> impl Stream<Item = Result<impl AsRef<[u8]>>> {
        futures_util::stream::unfold((response, 0), move |(mut response, total)| async move {
            let chunk = match self.in_time(response.chunk()).await {
                Ok(Ok(None) | Err(_)) => return None,
                Ok(Ok(Some(_))) if total > MAX_STREAM_BYTES => {
                    Err(Error::failed("the reply has no end"))
                }
                Ok(Ok(Some(chunk))) => Ok(chunk),
                Err(silence) => Err(silence),
            };
            let total = total + chunk.as_ref().map_or(0, |chunk| chunk.len());
            Some((chunk, (response, total)))
        })
    }

    /// Awaits one step of a request, and fails if the server is silent for too long.
    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Result<T> {
        let outcome = timeout(self.idle_timeout, step).await;
        outcome.map_err(|_| self.failures.silent(self.idle_timeout))
    }

    /// Appends `path`, which may end in one `?name=value`, to the base URL.
    fn url(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base_path()));
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    fn native_url(&self, path: &str) -> Url {
        let root = self.base_path().trim_end_matches("/v1");
        let mut url = self.base.clone();
        url.set_path(&format!("{root}/{path}"));
        url
    }
}
