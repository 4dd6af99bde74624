//! The DevTools protocol over a pair of pipes: JSON messages, each ended by a NUL byte.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use wstack_api::{Error, Result, lock};

/// A page decides how large some messages are. Larger ones are dropped.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// The browser itself, or a tab or worker that is attached.
#[derive(Clone)]
pub struct Target {
    pipe: Arc<Pipe>,
    /// Empty for the browser.
    session: String,
}

pub struct Event {
    pub method: String,
    pub from: Target,
    pub params: Value,
}

pub trait Listener: Send + Sync {
    /// Runs before any later answer is handed out, so a caller sees the events that its command
    /// caused.
    fn hear(&self, event: &Event);
}

struct Pipe {
    outgoing: mpsc::UnboundedSender<String>,
    calls: Mutex<Calls>,
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    /// Each with its session.
    waiting: HashMap<u64, (String, oneshot::Sender<Result<Value>>)>,
    ended: Option<Error>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    id: Option<u64>,
    result: Value,
    error: Option<Value>,
    method: String,
    session_id: String,
    params: Value,
}

impl Target {
    /// The browser, and the work of talking to it, which ends when a pipe closes.
    pub fn connect(
        mut input: impl AsyncWrite + Unpin,
        output: impl AsyncRead + Unpin,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let pipe = Arc::new(Pipe {
            outgoing,
            calls: Mutex::default(),
            listeners: Mutex::default(),
        });
        let browser = Self {
            pipe,
            session: String::new(),
        };
        let write = async move {
            while let Some(message) = queue.recv().await {
                input.write_all(message.as_bytes()).await?;
            }
            Ok(())
        };
        (browser.clone(), async move {
            tokio::select! {
                ended = write => ended,
                ended = browser.read(output) => ended,
            }
        })
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn attached(&self, session: &str) -> Self {
        Self {
            pipe: self.pipe.clone(),
            session: session.into(),
        }
    }

    /// Tells the listener of every target's events, for as long as it lives.
    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let mut listeners = lock(&self.pipe.listeners);
        listeners.retain(|it| it.strong_count() > 0);
        listeners.push(listener);
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let (waiter, answer) = oneshot::channel();
        self.send(method, params, Some(waiter))?;
        let gone = || Error::conflict("the tab closed or crashed meanwhile");
        answer
            .await
            .unwrap_or_else(|_| Err(self.why_ended().unwrap_or_else(gone)))
    }

    /// One field of a command's answer.
    pub async fn get<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        field: &str,
    ) -> Result<T> {
        serde_json::from_value(self.call(method, params).await?[field].take()).map_err(|cause| {
            Error::failed(format!(
                "cannot read the browser's answer to {method}: {cause}"
            ))
        })
    }

    /// Sends a command whose answer does not matter.
    pub fn tell(&self, method: &str, params: Value) {
        _ = self.send(method, params, None);
    }

    /// Fails every call, now and from now on.
    pub fn end(&self, why: Error) {
        let mut calls = lock(&self.pipe.calls);
        calls.ended = Some(why);
        calls.waiting.clear();
    }

    pub fn why_ended(&self) -> Option<Error> {
        lock(&self.pipe.calls).ended.clone()
    }

    fn send(
        &self,
        method: &str,
        params: Value,
        waiter: Option<oneshot::Sender<Result<Value>>>,
    ) -> Result<()> {
        let mut calls = lock(&self.pipe.calls);
        calls.ended.clone().map_or(Ok(()), Err)?;
        calls.last_id += 1;
        let id = calls.last_id;
        calls
            .waiting
            .extend(waiter.map(|waiter| (id, (self.session.clone(), waiter))));
        let mut message = json!({ "id": id, "method": method, "params": params });
        if !self.session.is_empty() {
            message["sessionId"] = self.session.as_str().into();
        }
        _ = self.pipe.outgoing.send(format!("{message}\0"));
        Ok(())
    }

    async fn read(&self, output: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(64 << 10, output);
        loop {
            let mut bytes = Vec::new();
            if (&mut reader)
                .take(MAX_MESSAGE_BYTES)
                .read_until(0, &mut bytes)
                .await?
                == 0
            {
                return Ok(());
            }
            if let Some(message) = bytes.strip_suffix(b"\0").and_then(parse) {
                self.receive(message);
            }
        }
    }

    fn receive(
        &self,
        Message {
            id,
            result,
            error,
            method,
            session_id,
            params,
        }: Message,
    ) {
        if let Some(id) = id {
            let refusal = |error: Value| {
                Error::failed(format!("the browser says: {}", text(&error["message"])))
            };
            if let Some((_, waiter)) = lock(&self.pipe.calls).waiting.remove(&id) {
                _ = waiter.send(error.map(refusal).map_or(Ok(result), Err));
            }
            return;
        }
        let event = Event {
            method,
            from: self.attached(&session_id),
            params,
        };
        let listeners: Vec<_> = lock(&self.pipe.listeners)
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        listeners.iter().for_each(|listener| listener.hear(&event));
        if event.method == "Target.detachedFromTarget" {
            lock(&self.pipe.calls)
                .waiting
                .retain(|_, (session, _)| *session != event.params["sessionId"]);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JavaScript string may hold half of a surrogate pair, which a Rust string cannot.
fn parse(bytes: &[u8]) -> Option<Message> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
            .expect("the pattern is valid")
    });
    serde_json::from_slice(bytes).ok().or_else(|| {
        let mend = |it: &Captures| {
            if it.get(1).is_some() {
                br"\ufffd".to_vec()
            } else {
                it[0].to_vec()
            }
        };
        serde_json::from_slice(&ESCAPES.replace_all(bytes, mend)).ok()
    })
}
