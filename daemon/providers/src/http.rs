//! Sending a request, reading its event stream, and saying what went wrong.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::{Stream, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, Url};
use serde_json::Value;
use tokio::time::timeout;
use wstack_api::{Environment, Error, Result};

use crate::connections::proxy_variable;
use crate::presets::how_to_add_key;
use crate::refusal::Refusal;
use crate::{Connections, Family, wire};

const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// Reading a finished stream to its end lets the connection be used again.
const TRAILER_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct Key {
    pub value: String,
    /// The variable or config key that it came from.
    pub source: String,
}

/// Whether a stream has more to say.
#[derive(PartialEq)]
pub(crate) enum Flow {
    More,
    Done,
}

pub(crate) struct Endpoint {
    id: String,
    base: Url,
    client: Client,
    proxy_variable: Option<String>,
    headers: HeaderMap,
    key: Option<String>,
    key_advice: String,
    has_answered: AtomicBool,
}

impl Endpoint {
    pub fn new(
        id: &str,
        base_url: &str,
        env: &Environment,
        connections: &Connections,
    ) -> Result<Self> {
        let base = Url::parse(base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::config(format!("the base URL of {id} is not an address"))
                    .hint("it must start with http:// or https://")
            })?;
        let client = connections.client(&base, env)?;
        Ok(Self {
            id: id.into(),
            proxy_variable: proxy_variable(&base, env),
            base,
            client,
            headers: HeaderMap::new(),
            key: None,
            key_advice: String::new(),
            has_answered: AtomicBool::new(false),
        })
    }

    pub fn authenticate(&mut self, family: Family, key: Option<Key>) -> Result<()> {
        if family == Family::Anthropic {
            self.add_header("anthropic-version", "2023-06-01")?;
        }
        let Some(Key { value, source }) = key else {
            self.key_advice = format!("no key was sent; {}", how_to_add_key(&self.id));
            return Ok(());
        };
        self.key_advice = format!("check the key in {source}");
        let added = match family {
            Family::Anthropic => self.add_header("x-api-key", &value),
            Family::Google => self.add_header("x-goog-api-key", &value),
            Family::Openai | Family::OpenaiCompatible => {
                self.add_header("authorization", &format!("Bearer {value}"))
            }
        };
        self.key = Some(value);
        added.map_err(|error| error.hint(&self.key_advice))
    }

    pub fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = header.ok_or_else(|| {
            Error::config(format!(
                "the header `{name}` for {} has characters that HTTP does not allow",
                self.id
            ))
        })?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    pub fn is_at(&self, url: &str) -> bool {
        self.base.as_str().trim_end_matches('/') == url
    }

    pub fn path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// Names this key at this address, and reveals neither.
    pub fn account(&self) -> String {
        wire::digest(
            &[
                self.base.as_str().trim_end_matches('/'),
                self.key.as_deref().unwrap_or_default(),
            ],
            16,
        )
    }

    /// The chat models that the server lists. Empty if it does not answer as a model server.
    pub async fn models(&self) -> Vec<String> {
        let request = self
            .client
            .get(self.url("models"))
            .headers(self.headers.clone())
            .timeout(PROBE_TIMEOUT);
        let Ok(response) = request.send().await else {
            return Vec::new();
        };
        let listing: Value =
            serde_json::from_str(&start_of(response, MAX_DOCUMENT_BYTES).await).unwrap_or_default();
        let ids = listing["data"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|model| model["id"].as_str());
        ids.filter(|id| !id.contains("embed"))
            .map(String::from)
            .collect()
    }

    pub async fn first_model(&self) -> Option<String> {
        self.models().await.into_iter().next()
    }

    pub fn is_plain_http(&self) -> bool {
        self.base.scheme() == "http"
    }

    /// Gets a JSON document from the server's own API, which lies beside `/v1`. `None` if there is
    /// none in time.
    pub async fn look(&self, path: &str, query: Option<(&str, &str)>) -> Option<Value> {
        let mut url = self.native_url(path);
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let response = self
            .client
            .get(url)
            .headers(self.headers.clone())
            .timeout(PROBE_TIMEOUT)
            .send()
            .await;
        let is_starting = match &response {
            Ok(response) => response.status() == reqwest::StatusCode::SERVICE_UNAVAILABLE,
            Err(cause) => cause.is_connect(),
        };
        self.has_answered.fetch_or(!is_starting, Ordering::Relaxed);
        let response = response
            .ok()
            .filter(|response| response.status().is_success())?;
        serde_json::from_str(&start_of(response, MAX_DOCUMENT_BYTES).await).ok()
    }

    /// Whether a [look](Self::look) has found the server up.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// Posts to the server's own API, and returns the answer; null if that is not JSON.
    pub async fn call(&self, path: &str, body: &Value, idle: Duration) -> Result<Value> {
        let response = self
            .post(self.native_url(path), body.to_string().into(), idle, |_| {
                true
            })
            .await?;
        let text = timeout(idle, start_of(response, MAX_DOCUMENT_BYTES))
            .await
            .map_err(|_| self.silent(idle))?;
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Posts to the server's own API, and gives `handle` each line until it is done or the response
    /// ends.
    pub async fn stream_lines(
        &self,
        path: &str,
        body: Vec<u8>,
        idle: Duration,
        mut handle: impl FnMut(&str) -> Result<Flow>,
    ) -> Result<Flow> {
        let response = self
            .post(self.native_url(path), body, idle, |kind| {
                !kind.contains("html")
            })
            .await?;
        let mut chunks = std::pin::pin!(self.chunks(response, idle));
        let mut line = Vec::new();
        while let Some(chunk) = chunks.next().await {
            for piece in chunk?.as_ref().split_inclusive(|byte| *byte == b'\n') {
                line.extend(piece);
                if !line.ends_with(b"\n") || line.trim_ascii().is_empty() {
                    continue;
                }
                if handle(&String::from_utf8_lossy(&std::mem::take(&mut line)))? == Flow::Done {
                    _ = timeout(TRAILER_TIMEOUT, chunks.next()).await;
                    return Ok(Flow::Done);
                }
            }
        }
        Ok(Flow::More)
    }

    /// Returns the response if it is a success, and of a content type that `is_expected`.
    async fn post(
        &self,
        url: Url,
        body: Vec<u8>,
        idle: Duration,
        is_expected: fn(&str) -> bool,
    ) -> Result<Response> {
        let request = self
            .client
            .post(url)
            .header(CONTENT_TYPE, "application/json");
        let sent = timeout(
            idle,
            request.headers(self.headers.clone()).body(body).send(),
        )
        .await;
        let response = sent
            .map_err(|_| self.silent(idle))?
            .map_err(|cause| self.unreachable(&cause))?;
        let kind = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default();
        if response.status().is_success() && is_expected(kind) {
            return Ok(response);
        }
        Err(timeout(idle, self.refusal(response))
            .await
            .map_err(|_| self.silent(idle))?)
    }

    /// A response's bytes. Silence is measured in bytes, so that keep-alive comments count as signs
    /// of life.
    fn chunks(
        &self,
        response: Response,
        idle: Duration,
    ) -> impl Stream<Item = Result<impl AsRef<[u8]>>> {
        futures_util::stream::unfold((response, 0), move |(mut response, total)| async move {
            let chunk = match timeout(idle, response.chunk()).await {
                Ok(Ok(chunk)) if total > MAX_STREAM_BYTES => {
                    chunk.map(|_| Err(Error::failed("the reply has no end")))
                }
                Ok(Ok(chunk)) => chunk.map(Ok),
                Ok(Err(_)) => None,
                Err(_) => Some(Err(self.silent(idle))),
            }?;
            let total = total + chunk.as_ref().map_or(0, |chunk| chunk.len());
            Some((chunk, (response, total)))
        })
    }

    fn silent(&self, idle: Duration) -> Error {
        Error::unavailable(format!("{} sent nothing for {idle:?}", self.id))
            .hint("if the model is only slow, raise `modelRuntime.idleTimeoutMs`")
    }

    /// Posts `body`, and gives `handle` the data of each event until it is done or the stream ends.
    pub async fn stream(
        &self,
        path: &str,
        body: Vec<u8>,
        idle: Duration,
        mut handle: impl FnMut(&str) -> Result<Flow>,
    ) -> Result<Flow> {
        let is_events = |kind: &str| !kind.contains("json") && !kind.contains("html");
        let response = self.post(self.url(path), body, idle, is_events).await?;
        let mut events = std::pin::pin!(crate::events::of(self.chunks(response, idle)));
        while let Some(event) = events.next().await {
            let event = event.map_err(|cause| match cause {
                eventsource_stream::EventStreamError::Transport(error) => error,
                cause => self.garbled(cause),
            })?;
            if !event.data.is_empty() && handle(&event.data)? == Flow::Done {
                _ = timeout(TRAILER_TIMEOUT, events.next()).await;
                return Ok(Flow::Done);
            }
        }
        Ok(Flow::More)
    }

    pub fn parse(&self, data: &str) -> Result<Value> {
        serde_json::from_str(data).map_err(|cause| self.garbled(cause))
    }

    fn garbled(&self, cause: impl std::fmt::Display) -> Error {
        Error::unavailable(format!("{} sent something unreadable: {cause}", self.id))
    }

    pub fn cut_off(&self) -> Error {
        Error::unavailable(format!(
            "{} closed the connection in the middle of its reply",
            self.id
        ))
    }

    /// The error for a failure with this HTTP status, whether it came as a response or within a
    /// stream.
    pub fn failure(&self, status: u16, body: &Value) -> Error {
        let refusal = Refusal {
            provider: &self.id,
            place: &self.place(),
            key: self.key.as_deref(),
            key_advice: &self.key_advice,
        };
        refusal.explain(status, body)
    }

    async fn refusal(&self, response: Response) -> Error {
        let (status, wait) = (response.status().as_u16(), retry_after(response.headers()));
        let text = start_of(response, 64 << 10).await;
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        match status {
            200..300 if body.get("error").is_none() => {
                self.failure(status, &"not a stream of events".into())
            }
            _ if wait.is_some() => self.failure(status, &body).retry_after(wait),
            _ => self.failure(status, &body),
        }
    }

    fn unreachable(&self, cause: &reqwest::Error) -> Error {
        let cause = root_cause(cause);
        let message = format!("cannot reach {} at {}: {cause}", self.id, self.place());
        match &self.proxy_variable {
            _ if cause.contains("certificate") => Error::failed(message)
                .hint("name a file that holds the issuer in SSL_CERT_FILE, or add it to the system's certificates and run `wstack daemon restart`"),
            Some(name) if cause.contains("proxy auth") => {
                Error::failed(message).hint(format!("check the login in {name}")).with_status(407)
            }
            Some(name) => Error::unavailable(message).hint(format!("check the address, the proxy in {name}, and NO_PROXY")),
            None => Error::unavailable(message).hint("check the address and the network, and that a local server is running"),
        }
    }

    fn url(&self, path: &str) -> Url {
        let (mut url, (path, query)) = (
            self.base.clone(),
            path.split_once('?').unwrap_or((path, "")),
        );
        url.set_path(&format!("{}/{path}", self.path()));
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    fn native_url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.path().trim_end_matches("/v1")));
        url
    }

    /// The address without any login or query, which may be secret.
    fn place(&self) -> String {
        format!(
            "{}{}",
            self.base.origin().ascii_serialization(),
            self.path()
        )
    }
}

pub(crate) async fn start_of(mut response: Response, limit: usize) -> String {
    let mut bytes = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .ok()
        .flatten()
        .filter(|_| bytes.len() < limit)
    {
        bytes.extend(chunk);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            httpdate::parse_http_date(value)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        ),
    }
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
