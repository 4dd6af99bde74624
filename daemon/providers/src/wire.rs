//! The trait that a wire format implements, and the helpers that the formats share.
//!
//! A wire format does no I/O. It turns a request into bytes, and the events of a response into a
//! reply.

pub(crate) mod body;
pub(crate) mod effort;
pub(crate) mod model;
pub(crate) mod reply;
pub(crate) mod thought_signature;

use serde_json::Value;
use wstack_api::{Error, Reply, Request, Result, Stream};

use crate::json::text;
use crate::settings::Runtime;

/// A way of writing requests to a model and reading its replies.
pub(crate) trait Wire: Send + Sync {
    /// Says where a request is posted, given the path of the provider's base URL.
    fn target(&self, request: &Request, base_path: &str) -> Target;

    /// Writes the body of a request.
    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>>;

    /// Returns a reader for the response to `request`. It passes text to `stream` as that arrives.
    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a>;

    /// Returns the headers that every request carries, with or without a key.
    fn fixed_headers(&self) -> Vec<Header> {
        Vec::new()
    }

    /// Returns the header that carries an API key.
    fn key_header(&self, key: &str) -> Header {
        Header::new("authorization", format!("Bearer {key}"))
    }

    /// Whether servers of this format list their models at `models` below the base URL.
    fn lists_models(&self) -> bool {
        true
    }

    /// Returns the temperature that the user's parameters set.
    fn temperature(&self, runtime: &Runtime) -> Option<f64> {
        runtime.parameters.get("temperature")?.as_f64()
    }

    /// Returns a warning for the person if a setting cannot be honoured in this request.
    fn warning(&self, _request: &Request, _runtime: &Runtime) -> Option<String> {
        None
    }

    /// Adds to an error what the server has left unsaid.
    fn explain(&self, error: Error) -> Error {
        error
    }
}

/// Gathers one reply from the events of a response.
pub(crate) trait Reader: Send {
    /// Takes in the data of one event.
    fn read(&mut self, data: &str) -> Result<Flow, Fault>;

    /// Returns the reply, or `None` if the response ended before the reply did. `flow` is what the
    /// last call of [`read`](Self::read) returned.
    fn finish(self: Box<Self>, flow: Flow) -> Option<Reply>;
}

/// Where a request is posted, and how its response is divided into events.
pub(crate) enum Target {
    /// A path below the base URL, which answers with server-sent events.
    Events(String),
    /// A path in the server's own API, beside `/v1`, which answers with one event on each line.
    NativeLines(String),
}

/// An HTTP header.
pub(crate) struct Header {
    pub name: &'static str,
    pub value: String,
}

impl Header {
    /// Makes a header from its name and its value.
    pub fn new(name: &'static str, value: impl Into<String>) -> Self {
        Self {
            name,
            value: value.into(),
        }
    }
}

/// Whether a response has more to say.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    More,
    Done,
}

/// Why a [`Reader`] cannot go on.
pub(crate) enum Fault {
    /// An event is not JSON.
    Unreadable(serde_json::Error),
    /// The server reported an error, which would have had this status as a response.
    Refused { status: u16, body: Value },
}

impl Fault {
    /// Makes the fault for an `error` object within the event `body`. Its status is the one that
    /// the object states, or else the one that its code stands for.
    pub fn reported(error: &Value, body: &Value) -> Self {
        let stated = ["code", "status_code"]
            .iter()
            .filter_map(|key| error[key].as_u64())
            .find(|status| (400..600).contains(status));
        let kind = format!("{} {}", text(&error["code"]), text(&error["type"]));
        let mentions = |words: &[&str]| words.iter().any(|word| kind.contains(word));
        let status = match stated {
            Some(status) => status as u16,
            None if mentions(&["rate_limit", "insufficient_quota"]) => 429,
            None if mentions(&["invalid_api_key"]) => 401,
            None if mentions(&["overloaded", "slow_down"]) => 503,
            None if mentions(&["invalid_", "context_length", "_policy", "_mismatch"]) => 400,
            None => 500,
        };
        Self::Refused {
            status,
            body: body.clone(),
        }
    }

    /// Makes the fault for a reply whose reason for stopping is a failure of the server.
    pub fn ended_with(reason: &str) -> Self {
        Self::Refused {
            status: 500,
            body: format!("the reply ended with `{reason}`").into(),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(cause: serde_json::Error) -> Self {
        Self::Unreadable(cause)
    }
}
