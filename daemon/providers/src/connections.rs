//! Connection pools, and the proxy and certificates that a session's environment asks for.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response, Url, redirect};
use wstack_api::{Environment, Error, Result, lock};

use crate::http::{root_cause, start_of};

/// Connection pools, shared by all sessions that reach the network the same way. A clone shares
/// them too.
#[derive(Clone, Default)]
pub struct Connections {
    clients: Arc<Mutex<HashMap<Way, Client>>>,
    /// Each of the plugins' requests holds a receiver while it is under way.
    pub(crate) posts: tokio::sync::watch::Sender<()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Way {
    /// `None` where nothing is encrypted.
    trust: Option<Trust>,
    proxy: Option<String>,
    no_proxy: Option<String>,
}

/// Where the trusted issuers are. With no place named, they are the system's.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Trust {
    file: Option<PathBuf>,
    directories: Vec<PathBuf>,
    /// So that an issuer that was added counts from the next turn.
    changed: Option<SystemTime>,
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
        let request = self
            .client(&url, env)?
            .get(url)
            .timeout(Duration::from_secs(30));
        let response = request
            .send()
            .await
            .and_then(Response::error_for_status)
            .map_err(|cause| {
                Error::unavailable(format!("cannot fetch {address}: {}", root_cause(&cause)))
            })?;
        Ok(start_of(response, max_bytes).await)
    }

    /// It follows no redirect. The first one for HTTPS reads the system's certificates, and so may
    /// block.
    pub fn client(&self, url: &Url, env: &Environment) -> Result<Client> {
        let way = Way::to(url, env);
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&way) {
            return Ok(client.clone());
        }
        let client = way.connect(|builder| builder)?;
        Ok(clients.entry(way).or_insert(client).clone())
    }
}

/// A client for one request, which connects only to these sockets, if there are any.
pub(crate) fn pinned_client(
    url: &Url,
    sockets: &[SocketAddr],
    env: &Environment,
) -> Result<Client> {
    Way::to(url, env).connect(
        |builder| match url.domain().filter(|_| !sockets.is_empty()) {
            Some(name) => builder.gzip(true).resolve_to_addrs(name, sockets),
            None => builder.gzip(true),
        },
    )
}

/// Asks the matcher that reqwest itself uses.
pub(crate) fn is_proxied(url: &Url, env: &Environment) -> bool {
    let Way {
        proxy: Some(proxy),
        no_proxy,
        ..
    } = Way::to(url, env)
    else {
        return false;
    };
    let matcher = Matcher::builder()
        .all(proxy)
        .no(no_proxy.unwrap_or_default())
        .build();
    url.as_str()
        .parse()
        .is_ok_and(|address| matcher.intercept(&address).is_some())
}

/// The variable that names the proxy for `url`, unless `NO_PROXY` exempts it.
pub(crate) fn proxy_variable(url: &Url, env: &Environment) -> Option<String> {
    let names = [format!("{}_proxy", url.scheme()), "all_proxy".into()];
    let mut spellings = names
        .iter()
        .flat_map(|name| [name.clone(), name.to_uppercase()]);
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    spellings.find(|name| !is_local && env.get(name).is_some())
}

impl Way {
    fn to(url: &Url, env: &Environment) -> Self {
        let proxy = proxy_variable(url, env)
            .and_then(|name| env.get(&name))
            .map(String::from);
        let tls =
            url.scheme() == "https" || proxy.as_ref().is_some_and(|it| it.starts_with("https:"));
        let no_proxy = env
            .get("no_proxy")
            .or(env.get("NO_PROXY"))
            .map(String::from);
        Self {
            trust: tls.then(|| Trust::of(env)),
            proxy,
            no_proxy,
        }
    }

    fn connect(&self, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client> {
        let unusable = |cause: reqwest::Error| {
            Error::config(format!("cannot set up HTTP: {}", root_cause(&cause)))
                .hint("check the proxy variables and the system's certificates")
        };
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds quickly and everywhere"
        )]
        let cryptography = rustls::crypto::ring::default_provider();
        _ = cryptography.install_default();
        // A redirect would carry the key to another host.
        let mut builder = Client::builder()
            .no_gzip()
            .no_proxy()
            .redirect(redirect::Policy::none());
        builder = builder
            .connect_timeout(Duration::from_secs(15))
            .user_agent(concat!("wstack/", env!("CARGO_PKG_VERSION")));
        builder = match &self.trust {
            // Loading the system's certificates takes longer than all the rest of a turn's start.
            None => builder.tls_certs_only([]),
            Some(Trust {
                file: None,
                directories,
                ..
            }) if directories.is_empty() => builder,
            Some(trust) => builder.tls_certs_only(trust.issuers()?),
        };
        if let Some(proxy) = &self.proxy {
            let exempt = self.no_proxy.as_deref().and_then(NoProxy::from_string);
            builder = builder.proxy(Proxy::all(proxy).map_err(unusable)?.no_proxy(exempt));
        }
        adjust(builder).build().map_err(unusable)
    }
}

impl Trust {
    fn of(env: &Environment) -> Self {
        let here = Path::new(env.get("PWD").unwrap_or_default());
        let file = env.get("SSL_CERT_FILE").map(|file| here.join(file));
        let directories = env
            .get("SSL_CERT_DIR")
            .into_iter()
            .flat_map(std::env::split_paths);
        let directories: Vec<_> = directories.map(|directory| here.join(directory)).collect();
        let changed = file
            .iter()
            .chain(&directories)
            .filter_map(|it| it.metadata().ok()?.modified().ok())
            .max();
        Self {
            file,
            directories,
            changed,
        }
    }

    fn issuers(&self) -> Result<Vec<Certificate>> {
        let load = rustls_native_certs::load_certs_from_paths;
        let in_directories = self
            .directories
            .iter()
            .flat_map(|directory| load(None, Some(directory)).certs);
        // One odd entry in a bundle must not spoil the others.
        let issuers: Vec<_> = (load(self.file.as_deref(), None)
            .certs
            .into_iter()
            .chain(in_directories))
        .filter(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok())
        .filter_map(|der| Certificate::from_der(&der).ok())
        .collect();
        if issuers.is_empty() {
            let places = self
                .file
                .iter()
                .chain(&self.directories)
                .map(|it| format!("`{}`", it.display()));
            return Err(Error::config(format!(
                "there is no certificate in {}",
                Vec::from_iter(places).join(" or ")
            ))
            .hint(
                "point SSL_CERT_FILE or SSL_CERT_DIR at PEM certificates, or unset them to use the system's",
            ));
        }
        Ok(issuers)
    }
}
