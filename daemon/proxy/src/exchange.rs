//! Carries one request along its route.

use http_body_util::Empty;
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONNECTION, HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::{Position, Url};
use wstack_api::{Error, Result};

use crate::{Route, dial};

/// How many headers a message may have. A page may set hundreds of cookies.
pub const MAX_HEADERS: usize = 1000;

/// The headers that are about one hop, beside those that `Connection` names.
const OF_ONE_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

/// The server's end of a tunnel.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Returns a stream that leads to the server at `url`.
pub async fn open_tunnel(url: &Url, route: Route) -> Result<Box<dyn Duplex>> {
    let (upstream, stream) = match route {
        Route::Direct(stream) => return Ok(Box::new(stream)),
        Route::Through(upstream, stream) => (upstream, stream),
    };
    let host = url.host_str().unwrap_or_default();
    let target = format!("{host}:{}", dial::port_of(url));
    let mut request = Request::connect(&target).header(HOST, &target);
    if let Some(login) = &upstream.login {
        request = request.header(PROXY_AUTHORIZATION, login);
    }
    let request = request
        .body(Empty::<Bytes>::new())
        .map_err(Error::invalid)?;
    let failed = |cause| upstream.failure(&format!("failed: {cause}"));
    let response = send(request, stream).await.map_err(failed)?;
    let status = response.status();
    if !status.is_success() {
        return Err(upstream.failure(&format!("answered `{status}` for `{target}`")));
    }
    let tunnel = hyper::upgrade::on(response).await.map_err(failed)?;
    Ok(Box::new(TokioIo::new(tunnel)))
}

/// Sends a plain request on, and returns the answer while its body still arrives.
pub async fn forward(
    mut request: Request<Incoming>,
    url: &Url,
    route: Route,
) -> Result<Response<Incoming>> {
    // The server is told of the host that was judged, and not of one that the client prefers.
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let path = request.uri().path_and_query();
    let mut target = path.map_or("/", |path| path.as_str()).to_owned();
    let headers = request.headers_mut();
    remove_hop_headers(headers);
    headers.insert(HOST, host.parse().map_err(Error::invalid)?);
    let (upstream, stream) = match route {
        Route::Direct(stream) => (None, stream),
        Route::Through(upstream, stream) => (Some(upstream), stream),
    };
    if let Some(upstream) = &upstream {
        target = format!("http://{host}{target}");
        if let Some(login) = &upstream.login {
            headers.insert(PROXY_AUTHORIZATION, login.clone());
        }
    }
    *request.uri_mut() = target.parse().map_err(Error::invalid)?;

    let mut response = send(request, stream)
        .await
        .map_err(|cause| Error::unavailable(format!("`{host}` did not answer: {cause}")))?;
    if let Some(upstream) = upstream
        && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
    {
        return Err(upstream.failure("wants another login"));
    }
    remove_hop_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response)
}

/// Makes one exchange on a connection, which closes once the answer is read or dropped.
async fn send<B>(request: Request<B>, stream: TcpStream) -> hyper::Result<Response<Incoming>>
where
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: std::error::Error + Send + Sync,
{
    let mut builder = http1::Builder::new();
    builder
        .preserve_header_case(true)
        .title_case_headers(true)
        .max_headers(MAX_HEADERS)
        .ignore_invalid_headers_in_responses(true);
    let (mut sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).into_iter();
    let lists = lists.filter_map(|list| list.to_str().ok());
    let named: Vec<_> = lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_owned())
        .collect();
    for name in named.iter().map(String::as_str).chain(OF_ONE_HOP) {
        headers.remove(name);
    }
}
