//! Proxies and certificates. Only the proxy knows where `models.invalid` is.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::*;

const LOGIN: &str = "ann:open%20sesame";
const LOGIN_HEADER: &str = "Basic YW5uOm9wZW4gc2VzYW1l";

/// A server in front of the model, with a certificate from an issuer of its own.
struct Front {
    address: String,
    issuer: String,
    /// The first line of each request.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Front {
    fn start(ip: &str, world: &World, serve: fn(TcpStream, &Site) -> io::Result<()>) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "Test issuer");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (names, key) = (
            ["models.invalid".into(), ip.into()],
            KeyPair::generate().unwrap(),
        );
        let certificate = CertificateParams::new(names)
            .unwrap()
            .signed_by(&key, &issuer)
            .unwrap();
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        #[allow(deprecated, reason = "the daemon uses ring too")]
        let tls =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key);

        let (listener, seen) = (
            TcpListener::bind((ip, 0)).unwrap(),
            Arc::<Mutex<_>>::default(),
        );
        let site = Site {
            tls: tls.unwrap().into(),
            model: world.model.url.replace("http://", ""),
            seen: seen.clone(),
        };
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| _ = serve(stream, &site))
        });
        Self {
            address,
            issuer: issuer.pem(),
            seen,
        }
    }

    fn proxy(world: &World) -> Self {
        Self::start("127.0.0.1", world, |mut stream, site| {
            let head = site.read_head(&mut stream)?;
            if !head.contains(LOGIN_HEADER) {
                read_body(&mut stream, &head)?;
                return stream.write_all(
                    b"HTTP/1.1 407 Login Needed\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
                );
            }
            if !head.starts_with("CONNECT ") {
                return site.relay(stream, &head.replacen("http://models.invalid", "", 1));
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            secure(stream, site)
        })
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

struct Site {
    tls: Arc<ServerConfig>,
    model: String,
    seen: Arc<Mutex<Vec<String>>>,
}

fn secure(stream: TcpStream, site: &Site) -> io::Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(site.tls.clone()).unwrap(), stream);
    let head = site.read_head(&mut stream)?;
    site.relay(stream, &head)
}

impl Site {
    fn read_head(&self, stream: &mut impl Read) -> io::Result<String> {
        let head = read_through(stream, "\r\n\r\n")?;
        self.seen
            .lock()
            .unwrap()
            .extend(head.split(" HTTP/").next().map(String::from));
        Ok(head)
    }

    /// Passes on one request and its streamed reply.
    fn relay(&self, mut client: impl Read + Write, head: &str) -> io::Result<()> {
        let mut model = TcpStream::connect(&self.model)?;
        model.write_all(&[head.as_bytes(), &read_body(&mut client, head)?].concat())?;
        let reply = read_through(&mut model, "\r\n0\r\n\r\n")?;
        client.write_all(
            reply
                .replacen("\r\n", "\r\nconnection: close\r\n", 1)
                .as_bytes(),
        )?;
        client.flush()
    }
}

fn read_through(stream: &mut impl Read, end: &str) -> io::Result<String> {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    while !bytes.ends_with(end.as_bytes()) {
        stream.read_exact(&mut byte)?;
        bytes.extend(byte);
    }
    String::from_utf8(bytes).map_err(io::Error::other)
}

fn read_body(stream: &mut impl Read, head: &str) -> io::Result<Vec<u8>> {
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).map(|()| body)
}

fn set(world: &mut World, name: &'static str, value: impl ToString) {
    world.env.retain(|(other, _)| *other != name);
    world.env.push((name, value.to_string()));
}

#[test]
fn plain_requests_go_through_the_sessions_proxy() {
    let mut world = World::new();
    let proxy = Front::proxy(&world);
    world.daemon();
    set(&mut world, "ANTHROPIC_BASE_URL", "http://models.invalid");
    set(
        &mut world,
        "HTTP_PROXY",
        format!("http://{}", proxy.address),
    );
    world.run(&[], "go").fails(1, "check the login");

    set(
        &mut world,
        "HTTP_PROXY",
        format!("http://{LOGIN}@{}", proxy.address),
    );
    world.model.says("ok").says("ok");
    world.run(&[], "go").ok();
    world
        .wstack(&[
            "run",
            "--model",
            Wire::Chat.model(),
            "loopback needs no proxy",
        ])
        .ok();

    assert_eq!(proxy.seen(), ["POST http://models.invalid/v1/messages"; 2]);
    assert_lacks(world.stored(), "sesame");
}

#[test]
fn encrypted_requests_go_through_a_tunnel_that_needs_a_login() {
    let mut world = World::new();
    let proxy = Front::proxy(&world);
    world.write("issuer.pem", &proxy.issuer);
    let issuer = world.path("issuer.pem");
    set(&mut world, "SSL_CERT_FILE", issuer.display());
    set(&mut world, "ANTHROPIC_BASE_URL", "https://models.invalid");
    set(
        &mut world,
        "HTTPS_PROXY",
        format!("http://ann:guesswork@{}", proxy.address),
    );
    assert_lacks(
        world
            .run(&[], "go")
            .fails(1, "check the login in HTTPS_PROXY")
            .stderr,
        "guesswork",
    );

    set(
        &mut world,
        "HTTPS_PROXY",
        format!("http://{LOGIN}@{}", proxy.address),
    );
    world.model.says("Through.");
    assert_eq!(world.run(&[], "go").ok(), "Through.\n");

    assert_eq!(
        proxy.seen(),
        [
            "CONNECT models.invalid:443",
            "CONNECT models.invalid:443",
            "POST /v1/messages"
        ]
    );
    assert!(
        world
            .model
            .last_request()
            .headers
            .get("proxy-authorization")
            .is_none()
    );
}

#[test]
fn each_session_trusts_the_issuers_that_its_own_environment_names() {
    let mut world = World::new();
    let (server, stranger) = (
        Front::start("127.0.0.1", &world, secure),
        Front::proxy(&world),
    );
    let (file, directory) = (world.path("issuer.pem"), world.path("issuers"));
    world.write("issuer.pem", &server.issuer);
    world.write("issuers/ours.pem", &server.issuer);
    world.model.says("ok").says("ok");
    set(
        &mut world,
        "ANTHROPIC_BASE_URL",
        format!("https://{}", server.address),
    );

    set(&mut world, "SSL_CERT_FILE", file.display());
    world.run(&[], "this client starts the daemon").ok();
    world.write("issuer.pem", &stranger.issuer);
    world.run(&[], "go").fails(1, "SSL_CERT_FILE");
    world.write("issuer.pem", &server.issuer);
    set(&mut world, "SSL_CERT_FILE", "/nowhere.pem");
    world
        .run(&[], "go")
        .fails(2, "there is no certificate in `/nowhere.pem`");
    set(&mut world, "SSL_CERT_FILE", "");
    world.run(&[], "go").fails(1, "invalid peer certificate");
    set(&mut world, "SSL_CERT_DIR", directory.display());
    world.run(&[], "go").ok();

    assert_eq!(server.seen().len(), 2);
}

/// Only Linux has a second loopback address without being asked.
#[cfg(target_os = "linux")]
#[test]
fn no_proxy_exempts_an_address() {
    let mut world = World::new();
    let (proxy, server) = (
        Front::proxy(&world),
        Front::start("127.0.0.2", &world, secure),
    );
    world.write("issuer.pem", &server.issuer);
    let issuer = world.path("issuer.pem");
    set(&mut world, "SSL_CERT_FILE", issuer.display());
    set(
        &mut world,
        "ANTHROPIC_BASE_URL",
        format!("https://{}", server.address),
    );
    set(&mut world, "all_proxy", format!("http://{}", proxy.address));
    world
        .run(&[], "go")
        .fails(1, "check the login in all_proxy");

    set(&mut world, "NO_PROXY", "example.invalid, 127.0.0.0/8");
    world.model.says("ok");
    world.run(&[], "go").ok();

    assert_eq!((proxy.seen().len(), server.seen().len()), (1, 1));
}
