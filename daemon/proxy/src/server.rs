//! Serves a proxy's clients.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{
    CONNECTION, CONTENT_TYPE, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use url::Url;
use wstack_api::protocol::digest;
use wstack_api::{Error, ErrorKind, Result, lock};

use crate::exchange::{self, Duplex, MAX_HEADERS};
use crate::{Router, accept};

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// A running proxy. Dropping it closes its port and its connections.
pub struct Proxy {
    address: SocketAddr,
    login: Option<Login>,
    _serving: AbortOnDropHandle<()>,
}

/// How a client learns that its request has failed in the proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusals {
    /// It gets status 403 or 502, with the reason as the body.
    Explained,
    /// Its connection closes. A page then sees a network error, and no answer that its server never
    /// gave.
    Silent,
}

/// What keeps other local users out of a proxy on the machine's loopback.
#[derive(Clone)]
pub struct Login {
    /// The user's name.
    pub user: &'static str,
    /// The password, which is random.
    pub password: String,
}

impl Proxy {
    /// Starts a proxy that asks for no login. It is for a loopback that is private already.
    pub fn private(
        listener: TcpListener,
        router: Arc<dyn Router>,
        refusals: Refusals,
    ) -> Result<Self> {
        Self::start(listener, router, refusals, None).map_err(cannot_start)
    }

    /// Starts a proxy on a free port of the machine's loopback, with a login of its own.
    pub fn with_login(router: Arc<dyn Router>, refusals: Refusals) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(cannot_start)?;
        let login = Login {
            user: "wstack",
            password: uuid::Uuid::new_v4().simple().to_string(),
        };
        Self::start(listener, router, refusals, Some(login)).map_err(cannot_start)
    }

    /// Returns the socket that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the login that it asks for, if any.
    pub fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    /// Returns its address and its login, as `HTTPS_PROXY` holds them.
    pub fn url(&self) -> String {
        match &self.login {
            Some(Login { user, password }) => format!("http://{user}:{password}@{}", self.address),
            None => format!("http://{}", self.address),
        }
    }

    fn start(
        listener: TcpListener,
        router: Arc<dyn Router>,
        refusals: Refusals,
        login: Option<Login>,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let login_digest = login.as_ref().map(|Login { user, password }| {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            digest(format!("Basic {encoded}").as_bytes())
        });
        let server = Arc::new(Server {
            router,
            refusals,
            login_digest,
        });
        let serving = accept::serve_each(listener, move |client| server.clone().serve(client))?;
        Ok(Self {
            address,
            login,
            _serving: serving,
        })
    }
}

/// What all of a proxy's connections share.
struct Server {
    router: Arc<dyn Router>,
    refusals: Refusals,
    /// Digests are compared, so that the time of a comparison gives nothing away.
    login_digest: Option<String>,
}

/// A tunnel that has been agreed to, and opens once the client has been told so.
struct Tunnel {
    client: OnUpgrade,
    server: Box<dyn Duplex>,
}

impl Server {
    /// Answers a connection's requests. A tunnel runs in the same task, so that it counts as a
    /// connection and ends with the proxy.
    async fn serve(self: Arc<Self>, client: TcpStream) {
        let tunnel = Arc::new(Mutex::new(None));
        let agreed = tunnel.clone();
        let service = service_fn(move |request| self.clone().answer(request, agreed.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .preserve_header_case(true)
            .max_headers(MAX_HEADERS)
            .serve_connection(TokioIo::new(client), service);
        _ = connection.with_upgrades().await;

        let tunnel = lock(&tunnel).take();
        if let Some(Tunnel { client, mut server }) = tunnel
            && let Ok(client) = client.await
        {
            _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        tunnel: Arc<Mutex<Option<Tunnel>>>,
    ) -> Result<Answer> {
        if !self.is_logged_in(&request) {
            let mut answer = own_answer(StatusCode::PROXY_AUTHENTICATION_REQUIRED, String::new());
            let challenge = HeaderValue::from_static("Basic realm=\"wstack\"");
            let headers = answer.headers_mut();
            headers.insert(PROXY_AUTHENTICATE, challenge);
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            return Ok(answer);
        }
        match self.pass_on(request, &tunnel).await {
            Err(error) if self.refusals == Refusals::Explained => {
                let status = match error.kind {
                    ErrorKind::Denied => StatusCode::FORBIDDEN,
                    ErrorKind::Invalid => StatusCode::BAD_REQUEST,
                    _ => StatusCode::BAD_GATEWAY,
                };
                Ok(own_answer(status, format!("wstack: {error}\n")))
            }
            outcome => outcome,
        }
    }

    async fn pass_on(
        &self,
        request: Request<Incoming>,
        tunnel: &Mutex<Option<Tunnel>>,
    ) -> Result<Answer> {
        let url = destination(&request)?;
        if request.method() != Method::CONNECT {
            let route = self.router.route(&url).await?;
            let response = exchange::forward(request, &url, route).await?;
            return Ok(response.map(Either::Left));
        }
        let opened = self.open_tunnel(&url).await;
        let server = opened.inspect_err(|error| self.router.tunnel_failed(&url, error))?;
        let client = hyper::upgrade::on(request);
        *lock(tunnel) = Some(Tunnel { client, server });
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn open_tunnel(&self, url: &Url) -> Result<Box<dyn Duplex>> {
        let route = self.router.route(url).await?;
        exchange::open_tunnel(url, route).await
    }

    fn is_logged_in(&self, request: &Request<Incoming>) -> bool {
        let Some(expected) = &self.login_digest else {
            return true;
        };
        let given = request.headers().get(PROXY_AUTHORIZATION);
        given.is_some_and(|given| digest(given.as_bytes()) == *expected)
    }
}

/// Returns the origin that a request is for, with its host written in the one way that rules are
/// matched against.
fn destination(request: &Request<Incoming>) -> Result<Url> {
    let target = request.uri();
    let scheme = match target.scheme_str() {
        _ if request.method() == Method::CONNECT => "https",
        Some("http") => "http",
        _ => {
            let error = Error::invalid("this is a proxy, and takes only whole `http://` addresses");
            return Err(error.hint("use CONNECT for anything else"));
        }
    };
    let host = target.host().unwrap_or_default().trim_end_matches('.');
    let port = target.port().map(|port| format!(":{port}"));
    let origin = format!("{scheme}://{host}{}/", port.unwrap_or_default());
    // A name becomes part of a rule and of a question, where other marks would have a meaning.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let has_plain_name = |url: &Url| url.domain().is_none_or(|name| name.chars().all(is_plain));
    let url = Url::parse(&origin).ok().filter(has_plain_name);
    url.filter(|_| host.len() <= 253)
        .ok_or_else(|| Error::invalid("the request does not name a host"))
}

fn own_answer(status: StatusCode, text: String) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(text)));
    *answer.status_mut() = status;
    let kind = HeaderValue::from_static("text/plain; charset=utf-8");
    answer.headers_mut().insert(CONTENT_TYPE, kind);
    answer
}

fn cannot_start(cause: io::Error) -> Error {
    Error::io("start a proxy", cause)
}
