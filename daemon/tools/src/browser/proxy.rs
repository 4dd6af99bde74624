//! An HTTP proxy on loopback, through which one browser session makes every connection.
//!
//! Only here is the address known that a name really leads to. Chromium cannot reach a proxy over a
//! Unix socket, so a password keeps other local users out.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use wstack_api::protocol::digest;
use wstack_api::{Error, Result};

use super::guard::{self, Guard};

pub const USER: &str = "wstack";
const CHALLENGE: &[u8] = b"HTTP/1.1 407 Proxy Authentication Required\r\n\
    proxy-authenticate: Basic realm=\"wstack\"\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// Headers about the hop to the proxy.
const NOT_FORWARDED: &[&str] = &[
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
];
const MAX_HEAD_BYTES: u64 = 256 << 10;
const MAX_CONNECTIONS: usize = 256;
const HEAD_TIME: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE: u8 = 0x16;

/// Dropping it closes its port and its connections.
pub struct Proxy {
    pub address: SocketAddr,
    pub password: String,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(guard: Arc<Guard>) -> Result<Self> {
        let cannot_listen = |cause| Error::io("start the browser's proxy", cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(cannot_listen)?;
        let (address, password) = (
            listener.local_addr().map_err(cannot_listen)?,
            uuid::Uuid::new_v4().to_string(),
        );
        // Digests are compared, so that the time of a comparison gives nothing away.
        let login = digest(
            format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{USER}:{password}"))
            )
            .as_bytes(),
        );
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                        Ok((client, _)) => _ = connections.spawn(serve(client, login.clone(), guard.clone())),
                        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    },
                    Some(_) = connections.join_next() => {}
                }
            }
        });
        Ok(Self {
            address,
            password,
            _serving: AbortOnDropHandle::new(serving),
        })
    }
}

/// A refusal closes the connection, so that the page sees a network error and no made-up answer.
async fn serve(client: TcpStream, login: String, guard: Arc<Guard>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(client);
    let head = timeout(HEAD_TIME, read_head(&mut client)).await??;
    let mut headers = vec![httparse::EMPTY_HEADER; lines(&head).count()];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let given = request
        .headers
        .iter()
        .find(|it| it.name.eq_ignore_ascii_case("proxy-authorization"));
    if given.is_none_or(|given| digest(given.value) != login) {
        client.write_all(CHALLENGE).await?;
        // Closing with a body unread would reset the connection before the challenge is seen.
        client.shutdown().await?;
        return timeout(
            HEAD_TIME,
            tokio::io::copy(&mut client, &mut tokio::io::sink()),
        )
        .await?
        .map(drop);
    }
    let (method, target) = (
        request.method.unwrap_or_default(),
        request.path.unwrap_or_default(),
    );
    if method == "CONNECT" {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        // A tunnel does not name its scheme, and a plain WebSocket uses one too.
        let is_encrypted = *client
            .fill_buf()
            .await?
            .first()
            .ok_or(io::ErrorKind::UnexpectedEof)?
            == TLS_HANDSHAKE;
        let scheme = if is_encrypted { "https" } else { "http" };
        let mut server = connect(&format!("{scheme}://{target}/"), &guard).await?;
        return tokio::io::copy_bidirectional(&mut client, &mut server)
            .await
            .map(drop);
    }
    let path = target.splitn(4, '/').nth(3).unwrap_or_default();
    let mut server = connect(target, &guard).await?;
    server
        .write_all(&for_one_exchange(
            format!("{method} /{path} HTTP/1.1\r\n").as_bytes(),
            &head,
        ))
        .await?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (tokio::io::split(client), server.split());
    let send_body = async {
        // A server may answer before it has read the body, and that answer must still arrive.
        _ = tokio::io::copy(&mut from_client, &mut to_server).await;
        tokio::io::copy(&mut from_client, &mut tokio::io::sink())
            .await
            .map(drop)
    };
    tokio::select! {
        hung_up = send_body => hung_up,
        answered = relay_answer(BufReader::new(from_server), &mut to_client) => answered,
    }
}

async fn connect(address: &str, guard: &Guard) -> io::Result<TcpStream> {
    let url = guard::parse(address).map_err(io::Error::other)?;
    let server = guard
        .connect(&url)
        .await
        .ok_or(io::ErrorKind::PermissionDenied)?;
    server.set_nodelay(true)?;
    Ok(server)
}

async fn relay_answer(
    mut server: impl AsyncBufRead + Unpin,
    client: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    loop {
        let head = read_head(&mut server).await?;
        let status = lines(&head).next().unwrap_or_default();
        client.write_all(&for_one_exchange(status, &head)).await?;
        let is_interim = status
            .split(|byte| *byte == b' ')
            .nth(1)
            .is_some_and(|code| code.starts_with(b"1"));
        if !is_interim {
            return tokio::io::copy_buf(&mut server, client).await.map(drop);
        }
    }
}

/// On a connection that stayed open, Chromium would send another origin's request to this server.
fn for_one_exchange(first_line: &[u8], head: &[u8]) -> Vec<u8> {
    let is_forwarded = |line: &&[u8]| {
        let name = line
            .split(|byte| *byte == b':')
            .next()
            .unwrap_or_default()
            .trim_ascii();
        !name.is_empty()
            && !NOT_FORWARDED
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
    };
    let headers = lines(head).skip(1).filter(is_forwarded);
    [first_line, b"connection: close\r\n"]
        .into_iter()
        .chain(headers)
        .chain([&b"\r\n"[..]])
        .flatten()
        .copied()
        .collect()
}

async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let (mut head, mut stream) = (Vec::new(), stream.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split_inclusive(|byte| *byte == b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{generators, mutant};

    #[test]
    fn a_server_gets_neither_the_password_nor_a_second_request() {
        let head = b"GET http://a/x HTTP/1.1\r\nHost: a\r\nProxy-Authorization: Basic eA==\r\nConnection: keep-alive\r\n\r\n";
        let forwarded = for_one_exchange(b"GET /x HTTP/1.1\r\n", head);
        assert_eq!(
            forwarded,
            b"GET /x HTTP/1.1\r\nconnection: close\r\nHost: a\r\n\r\n"
        );
    }

    #[tokio::test]
    async fn a_damaged_head_is_forwarded_as_one_head_without_the_password() {
        let sample = "GET http://a/é HTTP/1.1\r\nHost: a\r\nX: b\r\n\r\nGET / HTTP/1.1\r\n\r\n";
        for mut random in generators(200) {
            let text = mutant(&[sample], &mut random).replacen(
                '\n',
                "\nProxy-Authorization: secret\r\n",
                1,
            );
            let Ok(head) = read_head(&mut text.as_bytes()).await else {
                continue;
            };
            let forwarded = for_one_exchange(b"GET / HTTP/1.1\r\n", &head);
            assert_eq!(
                read_head(&mut &forwarded[..]).await.unwrap(),
                forwarded,
                "{text:?}"
            );
            assert!(
                !String::from_utf8_lossy(&forwarded).contains("secret"),
                "{text:?}"
            );
        }
    }
}
