//! Carries jsonrpsee's methods over a local socket, which it has no transport for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use interprocess::local_socket::tokio::Stream;
use jsonrpsee::core::traits::IdProvider;
use jsonrpsee::types::error::METHOD_NOT_FOUND_CODE;
use jsonrpsee::types::{Id, Params, SubscriptionId};
use jsonrpsee::{
    BoundedSubscriptions, ConnectionId, Extensions, MethodCallback, MethodResponse, MethodSink,
    Methods, ResponsePayload, SubscriptionState,
};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wstack_api::lock;
use wstack_protocol::framing::{self, Frame, MAX_LINE_BYTES};
use wstack_protocol::methods::{
    CancelTool, CancelTurn, DISCOVER, GetDaemonStatus, Initialize, Initialized, Method, Respond,
    StopDaemon,
};
use wstack_protocol::{Error, ErrorKind, PROTOCOL_VERSION, Result, VERSION};

use super::Caller;
use super::request::{Message, Request, invalid_request, refusal};
use crate::base::children::Agent;
use crate::daemon::Daemon;

const MAX_CALLS_IN_FLIGHT: usize = 1024;
const MAX_SUBSCRIPTIONS: u32 = 1024;
const QUEUED_LINES: usize = 32;
const MAX_RESPONSE_BYTES: usize = 1 << 30;
/// These must work between any two versions.
const WITHOUT_HANDSHAKE: [&str; 3] = [DISCOVER, GetDaemonStatus::NAME, StopDaemon::NAME];
/// These make other calls end, so the cap on calls does not apply to them.
const URGENT: [&str; 3] = [CancelTurn::NAME, CancelTool::NAME, Respond::NAME];
/// How often, and how far apart, the daemon looks for the session that a command belongs to.
const OWNER_LOOKS: u32 = 25;
const OWNER_PAUSE: Duration = Duration::from_millis(10);

/// One client's connection.
struct Connection {
    id: ConnectionId,
    daemon: Arc<Daemon>,
    methods: Methods,
    caller: Mutex<Caller>,
    subscriptions: BoundedSubscriptions,
    out: mpsc::Sender<String>,
    /// The client will send nothing more and all its calls are answered.
    finished: CancellationToken,
}

/// A request that is to be run, or the response that it already has.
enum Step {
    Run(Request),
    Answered(Option<MethodResponse>),
}

type Notifications = mpsc::Receiver<Box<RawValue>>;

/// Serves one client until it leaves or the daemon stops.
pub async fn serve(stream: Stream, daemon: Arc<Daemon>, methods: Methods) {
    let Some(caller) = identify(&stream, &daemon).await else {
        return;
    };
    let (out, lines) = mpsc::channel(QUEUED_LINES);
    let connection = Arc::new(Connection {
        id: ConnectionId(Counting.next() as usize),
        daemon,
        methods,
        caller: Mutex::new(caller),
        subscriptions: BoundedSubscriptions::new(MAX_SUBSCRIPTIONS),
        out,
        finished: CancellationToken::new(),
    });
    tokio::join!(
        connection.read(BufReader::new(&stream)),
        write(&stream, lines)
    );
}

/// Finds out whether the client is a person's or an agent's. Returns `None` for one that is
/// refused.
async fn identify(stream: &Stream, daemon: &Daemon) -> Option<Caller> {
    let pid = crate::base::platform::client_pid(stream);
    let pid = pid
        .inspect_err(|cause| tracing::warn!("refused a connection: {cause}"))
        .ok()?;
    let look = || daemon.children.agent_of(pid?);
    let mut agent = look();
    // On a busy machine, a command can connect before the thread that started it has noted whose it
    // is.
    for _ in 0..OWNER_LOOKS {
        if agent != Some(Agent::Unknown) {
            break;
        }
        tokio::time::sleep(OWNER_PAUSE).await;
        agent = look().or(agent);
    }
    Some(Caller { agent })
}

async fn write(mut socket: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await {
        if framing::write_line(&mut socket, line).await.is_err() {
            return;
        }
    }
}

impl Connection {
    /// Reads and answers requests until the client leaves or the daemon stops.
    async fn read(self: Arc<Self>, socket: impl AsyncBufRead + Unpin) {
        let calls = TaskTracker::new();
        let reading = self.read_lines(socket, &calls);
        let ended = self.daemon.stopped.run_until_cancelled(reading).await;
        calls.close();
        calls.wait().await;
        // When the daemon stops, subscriptions end by themselves after their last events.
        if ended.is_some() {
            self.finished.cancel();
        }
    }

    async fn read_lines(
        self: &Arc<Self>,
        mut socket: impl AsyncBufRead + Unpin,
        calls: &TaskTracker,
    ) -> std::io::Result<()> {
        let mut greeted = false;
        loop {
            match framing::read_line(&mut socket, MAX_LINE_BYTES).await? {
                Frame::End => return Ok(()),
                Frame::TooLong => {
                    let message = format!("the line is longer than {} MiB", MAX_LINE_BYTES >> 20);
                    let response =
                        invalid_request(Error::invalid(message).hint("send less at once"));
                    self.send(response.as_json().get().into()).await;
                    framing::skip_line(&mut socket).await?;
                }
                Frame::Line(line) if line.trim_ascii().is_empty() => {}
                Frame::Line(line) => {
                    let Message { requests, is_batch } = Message::parse(&line);
                    let busy = calls.len() >= MAX_CALLS_IN_FLIGHT;
                    let screen = |request| self.screen(request, &mut greeted, busy);
                    let steps: Vec<_> = requests.into_iter().map(screen).collect();
                    let has_work = steps.iter().any(|step| matches!(step, Step::Run(_)));
                    let answering = self.clone().answer(steps, is_batch);
                    if has_work {
                        calls.spawn(answering);
                    } else {
                        // Refusals wait for room in the queue here, so a client that never reads is
                        // slowed down.
                        answering.await;
                    }
                }
            }
        }
    }

    /// Decides whether a request is run. It is called in the order of arrival, so that a request
    /// may follow `initialize` without waiting for it.
    fn screen(
        &self,
        request: Result<Request, MethodResponse>,
        greeted: &mut bool,
        busy: bool,
    ) -> Step {
        let request = match request {
            Ok(request) => request,
            Err(response) => return Step::Answered(Some(response)),
        };
        let method = request.method.as_str();
        let id = request.id.clone();
        let fail = |id: Option<Id<'_>>, error: Error| {
            Step::Answered(id.map(|id| MethodResponse::error(id, error)))
        };
        if method == Initialize::NAME {
            let hello = match self.initialize(&request) {
                Ok(hello) => ResponsePayload::success(hello),
                Err(error) => return fail(id, error),
            };
            *greeted = true;
            let respond = |id| MethodResponse::response(id, hello, MAX_RESPONSE_BYTES);
            return Step::Answered(id.map(respond));
        }
        if self.methods.method(method).is_none() {
            let hint = wstack_api::suggest(
                method,
                self.methods.method_names(),
                "`rpc.discover` lists the methods",
            );
            let error = Error::not_found(format!("there is no method `{method}`")).hint(hint);
            return Step::Answered(id.map(|id| refusal(id, METHOD_NOT_FOUND_CODE, error)));
        }
        if !*greeted && !WITHOUT_HANDSHAKE.contains(&method) {
            let message = format!("`{method}` came before `initialize`");
            let hint = "first call `initialize` with `protocolVersion` and `client`";
            return fail(id, Error::new(ErrorKind::Handshake, message).hint(hint));
        }
        if busy && !URGENT.contains(&method) {
            let message = format!("{MAX_CALLS_IN_FLIGHT} calls are already running");
            return fail(id, Error::limit(message).hint("wait for their responses"));
        }
        Step::Run(request)
    }

    fn initialize(&self, request: &Request) -> Result<Initialized> {
        let params = Params::new(request.params.as_deref().map(RawValue::get));
        let params = super::named(Initialize::NAME, &params)?;
        let hello: Initialize = super::parse(Initialize::NAME, &params)?;
        // The variable may come from a session of some other daemon.
        if let Some(id) = hello.agent_session
            && self.daemon.registry.has(&id)
        {
            lock(&self.caller).agent.get_or_insert(Agent::Session(id));
        }
        if hello.protocol_version != PROTOCOL_VERSION {
            let asked = hello.protocol_version;
            let message = format!(
                "wstackd {VERSION} speaks protocol version {PROTOCOL_VERSION}, not {asked}"
            );
            return Err(Error::new(ErrorKind::Handshake, message)
                .hint("upgrade the older of the two, then run `wstack daemon restart`"));
        }
        tracing::debug!(
            client = hello.client.name,
            version = hello.client.version,
            "connected"
        );
        let outdated = self.daemon.is_outdated();
        Ok(Initialized {
            protocol_version: PROTOCOL_VERSION,
            version: VERSION.into(),
            pid: std::process::id(),
            outdated,
        })
    }

    async fn answer(self: Arc<Self>, steps: Vec<Step>, is_batch: bool) {
        let mut responses = Vec::new();
        let mut streams = Vec::new();
        for step in steps {
            responses.extend(match step {
                Step::Run(request) => self.run(request, &mut streams).await,
                Step::Answered(response) => response,
            });
        }
        let texts: Vec<_> = responses
            .iter()
            .map(|response| response.as_json().get())
            .collect();
        if !texts.is_empty() {
            let line = if is_batch {
                format!("[{}]", texts.join(","))
            } else {
                texts.concat()
            };
            self.send(line).await;
        }
        // A client must have a subscription's id before its first event.
        for stream in streams {
            tokio::spawn(self.clone().forward(stream));
        }
    }

    async fn run(
        &self,
        request: Request,
        streams: &mut Vec<Notifications>,
    ) -> Option<MethodResponse> {
        let id = request.id.clone().unwrap_or(Id::Null);
        let params = Params::new(request.params.as_deref().map(RawValue::get)).into_owned();
        let mut extensions = Extensions::new();
        extensions.insert(lock(&self.caller).clone());
        tracing::trace!(method = request.method, "request");
        let response = match self.methods.method(&request.method)? {
            MethodCallback::Sync(call) => call(id, params, MAX_RESPONSE_BYTES, extensions),
            MethodCallback::Async(call) => {
                call(id, params, self.id, MAX_RESPONSE_BYTES, extensions).await
            }
            MethodCallback::Unsubscription(call) => {
                // jsonrpsee takes the id by position; every other parameter of ours has a name.
                let named: serde_json::Value = params.parse().unwrap_or_default();
                let by_position = named.get("subscription").map(|id| format!("[{id}]"));
                let params = match &by_position {
                    Some(text) => Params::new(Some(text)),
                    None => params,
                };
                call(id, params, self.id, MAX_RESPONSE_BYTES, extensions)
            }
            MethodCallback::Subscription(call) => match self.subscriptions.acquire() {
                None => MethodResponse::error(
                    id,
                    Error::limit(format!(
                        "{MAX_SUBSCRIPTIONS} subscriptions are already open"
                    )),
                ),
                Some(subscription_permit) => {
                    let (sink, mut stream) = mpsc::channel(QUEUED_LINES);
                    let state = SubscriptionState {
                        conn_id: self.id,
                        id_provider: &Counting,
                        subscription_permit,
                    };
                    let starting = call(id, params, MethodSink::new(sink), state, extensions);
                    let response = starting.await;
                    // jsonrpsee also puts the response first in the stream.
                    stream.recv().await;
                    if response.is_success() && request.id.is_some() {
                        streams.push(stream);
                    }
                    response
                }
            },
        };
        request.id.map(|_| response)
    }

    async fn forward(self: Arc<Self>, mut stream: Notifications) {
        let forwarding = async {
            while let Some(line) = stream.recv().await
                && self.out.send(line.get().into()).await.is_ok()
            {}
        };
        self.finished.run_until_cancelled(forwarding).await;
    }

    async fn send(&self, line: String) {
        _ = self.out.send(line).await;
    }
}

/// Small ids, which JavaScript can hold in a number.
#[derive(Debug)]
struct Counting;

impl Counting {
    fn next(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }
}

impl IdProvider for Counting {
    fn next_id(&self) -> SubscriptionId<'static> {
        SubscriptionId::Num(self.next())
    }
}
