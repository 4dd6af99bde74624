//! Connection pools, and the proxy and certificates that a session's environment asks for.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response, Url, redirect};
use rustls_native_certs::load_certs_from_paths;
use wstack_api::{Environment, Error, Result, lock};

use crate::transport::response::{read_start, root_cause};

/// Connection pools, shared by all sessions that reach the network the same way. A clone shares
/// them too.
#[derive(Clone, Default)]
pub struct Connections {
    clients: Arc<Mutex<HashMap<ClientConfig, Client>>>,
    /// Counts the plugins' requests. Each holds a receiver while it is under way.
    pub(super) posts: tokio::sync::watch::Sender<()>,
}

impl Connections {
    /// Fetches a public document of at most `max_bytes`, through the proxy that `env` names.
    pub async fn download(
        &self,
        address: &str,
        env: &Environment,
        max_bytes: usize,
    ) -> Result<String> {
        let url = Url::parse(address)
            .map_err(|_| Error::config(format!("`{address}` is not an address")))?;
        let client = self.client(&url, env)?;
        let sent = client
            .get(url)
            .timeout(Duration::from_secs(30))
            .send()
            .await;
        let response = sent.and_then(Response::error_for_status).map_err(|cause| {
            Error::unavailable(format!("cannot fetch {address}: {}", root_cause(&cause)))
        })?;
        Ok(read_start(response, max_bytes).await)
    }

    /// Returns a pooled client for `url`, which follows no redirect. The first call for HTTPS reads
    /// the system's certificates, and so may block.
    pub fn client(&self, url: &Url, env: &Environment) -> Result<Client> {
        let config = ClientConfig::new(url, env);
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&config) {
            return Ok(client.clone());
        }
        let client = config.builder()?.build().map_err(setup_error)?;
        clients.insert(config, client.clone());
        Ok(client)
    }
}

/// Returns a client for one request. If `sockets` is not empty, it connects only to those. `proxy`
/// stands in for the one that `env` names.
pub(super) fn pinned_client(
    url: &Url,
    sockets: &[SocketAddr],
    proxy: Option<String>,
    env: &Environment,
) -> Result<Client> {
    let mut config = ClientConfig::new(url, env);
    if proxy.is_some() {
        config.proxy = proxy;
        config.no_proxy = None;
    }
    let mut builder = config.builder()?.gzip(true);
    if let Some(domain) = url.domain()
        && !sockets.is_empty()
    {
        builder = builder.resolve_to_addrs(domain, sockets);
    }
    builder.build().map_err(setup_error)
}

/// Whether a request for `url` goes through a proxy, by the matcher that reqwest itself uses.
pub(super) fn is_proxied(url: &Url, env: &Environment) -> bool {
    let config = ClientConfig::new(url, env);
    let Some(proxy) = config.proxy else {
        return false;
    };
    let exempt = config.no_proxy.unwrap_or_default();
    let matcher = Matcher::builder().all(proxy).no(exempt).build();
    url.as_str()
        .parse()
        .is_ok_and(|address| matcher.intercept(&address).is_some())
}

/// Returns the name of the variable that sets the proxy for `url`. Loopback addresses have none.
pub(super) fn proxy_variable(url: &Url, env: &Environment) -> Option<String> {
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        return None;
    }
    let names = [format!("{}_proxy", url.scheme()), "all_proxy".into()];
    names
        .iter()
        .flat_map(|name| [name.clone(), name.to_uppercase()])
        .find(|name| env.get(name).is_some())
}

/// All that sets one pool of connections apart from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ClientConfig {
    /// The trusted issuers, or `None` where nothing is encrypted.
    trust: Option<Trust>,
    proxy: Option<String>,
    no_proxy: Option<String>,
}

impl ClientConfig {
    fn new(url: &Url, env: &Environment) -> Self {
        let proxy = proxy_variable(url, env).and_then(|name| env.get(&name));
        let no_proxy = env.get("no_proxy").or(env.get("NO_PROXY"));
        let uses_tls =
            url.scheme() == "https" || proxy.is_some_and(|proxy| proxy.starts_with("https:"));
        Self {
            trust: uses_tls.then(|| Trust::new(env)),
            proxy: proxy.map(String::from),
            no_proxy: no_proxy.map(String::from),
        }
    }

    fn builder(&self) -> Result<ClientBuilder> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds quickly and everywhere"
        )]
        let cryptography = rustls::crypto::ring::default_provider();
        _ = cryptography.install_default();
        let mut builder = Client::builder()
            .no_gzip()
            .no_proxy()
            // A redirect would carry the key to another host.
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(15))
            .user_agent(concat!("wstack/", env!("CARGO_PKG_VERSION")));
        builder = match &self.trust {
            // Loading the system's certificates takes longer than all the rest of a turn's start.
            None => builder.tls_certs_only([]),
            Some(trust) if trust.is_system() => builder,
            Some(trust) => builder.tls_certs_only(trust.issuers()?),
        };
        if let Some(address) = &self.proxy {
            let exempt = self.no_proxy.as_deref().and_then(NoProxy::from_string);
            let proxy = Proxy::all(address).map_err(setup_error)?;
            builder = builder.proxy(proxy.no_proxy(exempt));
        }
        Ok(builder)
    }
}

fn setup_error(cause: reqwest::Error) -> Error {
    Error::config(format!("cannot set up HTTP: {}", root_cause(&cause)))
        .hint("check the proxy variables and the system's certificates")
}

/// The places that hold the trusted issuers of certificates.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Trust {
    file: Option<PathBuf>,
    directories: Vec<PathBuf>,
    /// When one of them last changed, so that an issuer that was added counts from the next turn.
    modified: Option<SystemTime>,
}

impl Trust {
    fn new(env: &Environment) -> Self {
        let here = Path::new(env.get("PWD").unwrap_or_default());
        let file = env.get("SSL_CERT_FILE").map(|file| here.join(file));
        let directories: Vec<_> = env
            .get("SSL_CERT_DIR")
            .into_iter()
            .flat_map(std::env::split_paths)
            .map(|directory| here.join(directory))
            .collect();
        let modified = file
            .iter()
            .chain(&directories)
            .filter_map(|path| path.metadata().ok()?.modified().ok())
            .max();
        Self {
            file,
            directories,
            modified,
        }
    }

    /// Whether no place is named, so that the system's issuers are trusted.
    fn is_system(&self) -> bool {
        self.file.is_none() && self.directories.is_empty()
    }

    fn issuers(&self) -> Result<Vec<Certificate>> {
        let mut found = load_certs_from_paths(self.file.as_deref(), None).certs;
        for directory in &self.directories {
            found.extend(load_certs_from_paths(None, Some(directory)).certs);
        }
        // One odd entry in a bundle must not spoil the others.
        let issuers: Vec<_> = found
            .into_iter()
            .filter(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok())
            .filter_map(|der| Certificate::from_der(&der).ok())
            .collect();
        if !issuers.is_empty() {
            return Ok(issuers);
        }
        let places: Vec<_> = self
            .file
            .iter()
            .chain(&self.directories)
            .map(|path| format!("`{}`", path.display()))
            .collect();
        let message = format!("there is no certificate in {}", places.join(" or "));
        Err(Error::config(message).hint(
            "point SSL_CERT_FILE or SSL_CERT_DIR at PEM certificates, or unset them to use the \
             system's",
        ))
    }
}
