//! A connection to the daemon: jsonrpsee's client, over the daemon's socket.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::traits::tokio::Stream as _;
use jsonrpsee::core::client::{
    Client, ClientBuilder, ClientT, Error as ClientError, ReceivedMessage,
    Subscription as Notifications, SubscriptionClientT, TransportReceiverT, TransportSenderT,
};
use jsonrpsee::core::traits::ToRpcParams;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, BufReader, ReadBuf};
use wstack_protocol::framing::{self, Frame, MAX_LINE_BYTES};
use wstack_protocol::methods::{
    ClientInfo, GetDaemonStatus, Initialize, Initialized, Method, Subscription,
};
use wstack_protocol::{
    DaemonStatus, Error, Home, PROTOCOL_VERSION, Result, SESSION_VARIABLE, VERSION,
};

/// Stands for no time limit. A tool or a restart may take an hour, and a call ends when its daemon
/// does.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

/// A connection to one daemon, which ends with it.
pub struct Connection(Client);

impl Connection {
    /// Connects, or returns `None` if no daemon is listening.
    pub async fn open(home: &Home) -> Result<Option<Self>> {
        Ok(dial(home).await?.map(Self::on))
    }

    /// Returns a connection over a stream that is already open.
    pub fn on(stream: Stream) -> Self {
        let stream = Arc::new(stream);
        let sender = Shared(stream.clone());
        let receiver = Receiver(BufReader::new(Shared(stream)));
        let builder = ClientBuilder::new().request_timeout(NO_TIMEOUT);
        Self(builder.build_with_tokio(sender, receiver))
    }

    /// Returns whether the daemon is still at the other end.
    pub fn is_open(&self) -> bool {
        self.0.is_connected()
    }

    /// Waits until the daemon has gone, and returns that as an error.
    pub async fn closed(&self) -> Error {
        translate(self.0.on_disconnect().await)
    }

    /// Shakes hands.
    pub async fn initialize(&self) -> Result<Initialized> {
        self.call_promptly(hello()).await
    }

    /// Calls a method that a working daemon answers at once, and fails if it does not.
    pub async fn call_promptly<M: Method>(&self, params: M) -> Result<M::Result> {
        let answer = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.call(params)).await;
        answer.map_err(|_| unanswered())?
    }

    /// Calls a method, and waits for as long as it takes.
    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result> {
        let params = Named::of(&params)?;
        self.0.request(M::NAME, params).await.map_err(translate)
    }

    /// Opens a subscription.
    pub async fn subscribe<S: Subscription>(&self, params: S) -> Result<Notifications<S::Item>> {
        let params = Named::of(&params)?;
        let subscribed = self.0.subscribe(S::NAME, params, S::UNSUBSCRIBE).await;
        subscribed.map_err(translate)
    }
}

/// A daemon that has answered, with the stream on which it did.
pub struct Probe {
    pub status: DaemonStatus,
    pub stream: Stream,
}

/// Asks for the daemon's status, or returns `None` if no daemon answers. It writes the request by
/// itself, since setting up the client and its timer thread would take longer than the answer.
pub async fn probe(home: &Home) -> Result<Option<Probe>> {
    let Some(stream) = dial(home).await? else {
        return Ok(None);
    };
    let status = tokio::time::timeout(HANDSHAKE_TIMEOUT, ask_status(&stream)).await;
    let status = status.map_err(|_| unanswered())?;
    Ok(status.map(|status| Probe { status, stream }))
}

async fn ask_status(mut stream: &Stream) -> Option<DaemonStatus> {
    let request = json!({ "jsonrpc": "2.0", "id": 0, "method": GetDaemonStatus::NAME });
    framing::write_line(&mut stream, request.to_string())
        .await
        .ok()?;
    let answer = framing::read_line(&mut BufReader::new(stream), MAX_LINE_BYTES).await;
    let Ok(Frame::Line(line)) = answer else {
        return None;
    };
    let mut answer: Value = serde_json::from_slice(&line).ok()?;
    serde_json::from_value(answer.get_mut("result")?.take()).ok()
}

/// Returns the handshake's parameters.
pub fn hello() -> Initialize {
    Initialize {
        protocol_version: PROTOCOL_VERSION,
        client: ClientInfo {
            name: "wstack".into(),
            version: VERSION.into(),
        },
        agent_session: std::env::var(SESSION_VARIABLE).ok(),
    }
}

async fn dial(home: &Home) -> Result<Option<Stream>> {
    match Stream::connect(home.socket_name()?).await {
        Ok(stream) => Ok(crate::platform::leads_to_daemon(&stream, home).then_some(stream)),
        Err(cause) => match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
            _ => {
                let action = format!("connect to `{}`", home.socket().display());
                Err(Error::io(action, cause))
            }
        },
    }
}

fn unanswered() -> Error {
    Error::failed(format!(
        "the daemon has not answered for {HANDSHAKE_TIMEOUT:?}"
    ))
    .hint("look at `wstack daemon logs`; killing wstackd loses no session")
}

fn translate(error: ClientError) -> Error {
    match error {
        ClientError::Call(object) => object.into(),
        ClientError::ParseError(cause) => {
            Error::failed(format!("cannot read the daemon's answer: {cause}"))
                .hint("run `wstack daemon restart`")
        }
        _ => Error::unavailable("the connection to the daemon was lost")
            .hint("try again; `wstack daemon logs` may say why"),
    }
}

/// Parameters that are sent by name.
struct Named(Box<RawValue>);

impl Named {
    fn of(params: &impl Serialize) -> Result<Self> {
        let json = serde_json::value::to_raw_value(params).map_err(Error::invalid)?;
        // The daemon's refusal would carry no id, so nothing would answer this request.
        if json.get().len() + 200 > MAX_LINE_BYTES {
            return Err(Error::invalid(format!(
                "the request is larger than {} MiB",
                MAX_LINE_BYTES >> 20
            ))
            .hint("send less at once"));
        }
        Ok(Self(json))
    }
}

impl ToRpcParams for Named {
    fn to_rpc_params(self) -> serde_json::Result<Option<Box<RawValue>>> {
        Ok(Some(self.0))
    }
}

/// The stream, of which the sender and the receiver each have a handle.
struct Shared(Arc<Stream>);

impl AsyncRead for Shared {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut &*self.0).poll_read(cx, buffer)
    }
}

impl TransportSenderT for Shared {
    type Error = io::Error;

    async fn send(&mut self, message: String) -> io::Result<()> {
        framing::write_line(&mut &*self.0, message).await
    }
}

struct Receiver(BufReader<Shared>);

impl TransportReceiverT for Receiver {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        match framing::read_line(&mut self.0, 1 << 30).await? {
            Frame::Line(line) => Ok(ReceivedMessage::Bytes(line)),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
