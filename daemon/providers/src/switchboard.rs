//! The one [`Provider`] that serves every `provider/model`.

use std::borrow::Cow;
use std::sync::Arc;

use wstack_api::{
    BoxFuture, Environment, Error, Profile, Provider, Reply, Request, Result, Route, Stream,
};

use crate::chooser::{Chooser, PartialName};
use crate::directory::{Directory, STARTER_ID, STARTER_MODEL};
use crate::remote::Remote;
use crate::settings::{ProfileChoice, Settings};
use crate::transport::connections::Connections;
use crate::wire::model::is_small;

/// Sends each request to the provider that its model names.
#[derive(Default)]
pub struct Switchboard {
    directory: Directory,
    /// The config's `model`.
    configured_model: Option<String>,
    profile: ProfileChoice,
}

/// The model that [`Switchboard::choose`] has settled on.
#[non_exhaustive]
pub struct Chosen {
    /// The model's full name, `provider/model`.
    pub name: String,
    /// The provider that serves this model and every other.
    pub provider: Arc<dyn Provider>,
    /// The size of prompt and tool list that suits the model.
    pub profile: Profile,
    /// Whether the model is served by a known service at its maker's own address, and not by a
    /// local server or a gateway.
    pub is_hosted: bool,
}

/// A model, and what serves it.
struct Resolved<'a> {
    provider: &'a str,
    model: String,
    backend: Backend<'a>,
}

enum Backend<'a> {
    Remote(Arc<Remote>),
    Starter(&'a dyn Provider),
}

impl Resolved<'_> {
    fn full_name(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }
}

impl Switchboard {
    /// Makes a switchboard without config. It takes keys and addresses from `env`.
    pub fn new(env: Environment) -> Self {
        Self {
            directory: Directory::new(env),
            ..Self::default()
        }
    }

    /// Makes a switchboard that also reads the config, and shares `connections` with others.
    pub fn with_settings(
        settings: Settings<'_>,
        env: Environment,
        connections: &Connections,
    ) -> Self {
        Self {
            directory: Directory::with_settings(settings, env, connections),
            configured_model: settings.model.map(String::from),
            profile: settings.runtime.profile,
        }
    }

    /// Has `starter` serve [`STARTER_MODEL`], unless the config has a provider called `local`. That
    /// model is never chosen unasked.
    #[must_use]
    pub fn with_starter(mut self, starter: Arc<dyn Provider>) -> Self {
        self.directory.offer_starter(starter);
        self
    }

    /// Whether the starter model is all there is: no model is configured, no key is set, and no
    /// local server answers.
    pub async fn has_only_the_starter(&self) -> bool {
        self.directory.starter().is_some()
            && self.directory.default_provider().is_none()
            && self.configured_model.is_none()
            && matches!(self.chooser().detect().await, Ok(None))
    }

    /// Chooses the model that was asked for, or else the configured one, or else that of a service
    /// with a key, or else a local server's.
    pub async fn choose(self, requested: Option<&str>) -> Result<Chosen> {
        let resolved = self.resolve(requested).await?;
        let profile = match self.profile {
            ProfileChoice::Compact => Profile::Compact,
            ProfileChoice::Auto if is_small(&resolved.model) => Profile::Compact,
            ProfileChoice::Auto | ProfileChoice::Full => Profile::Full,
        };
        let is_hosted = matches!(&resolved.backend, Backend::Remote(remote) if remote.is_hosted);
        let name = resolved.full_name();
        Ok(Chosen {
            name,
            provider: Arc::new(self),
            profile,
            is_hosted,
        })
    }

    /// Returns a variable that `model` needs and the environment lacks, among those that an earlier
    /// environment had. Without it, a request would go without its key or to another address.
    pub fn missing_variable<'a>(&self, model: &str, earlier: &'a [String]) -> Option<&'a str> {
        let provider = self.chooser().parse(model).ok()?.provider;
        self.directory.missing_variable(provider, earlier)
    }

    async fn resolve<'a>(&'a self, requested: Option<&'a str>) -> Result<Resolved<'a>> {
        let chooser = self.chooser();
        let PartialName { provider, model } = chooser.name(requested).await?;
        if provider == STARTER_ID
            && let Some(starter) = self.directory.starter()
        {
            return Ok(Resolved {
                provider,
                model: starter_model(model)?,
                backend: Backend::Starter(starter),
            });
        }
        let remote = self.directory.remote(provider)?;
        let model = match model {
            Some(model) => model,
            None => chooser.default_model(provider, &remote).await?,
        };
        Ok(Resolved {
            provider,
            model,
            backend: Backend::Remote(remote),
        })
    }

    fn chooser(&self) -> Chooser<'_> {
        Chooser {
            directory: &self.directory,
            configured_model: self.configured_model.as_deref(),
        }
    }
}

impl Provider for Switchboard {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let resolved = self.resolve(Some(&request.model)).await?;
            let name = resolved.full_name();
            let mut request = Cow::Borrowed(request);
            if name != request.model {
                request.to_mut().model = name;
            }
            match resolved.backend {
                Backend::Remote(remote) => remote.complete(&request, stream).await,
                Backend::Starter(starter) => starter.complete(&request, stream).await,
            }
        })
    }

    fn context_tokens<'a>(&'a self, model: &'a str) -> BoxFuture<'a, Option<u64>> {
        Box::pin(async move {
            // If the server cannot be asked, the request itself will say why.
            let resolved = self.resolve(Some(model)).await.ok()?;
            match resolved.backend {
                Backend::Remote(remote) => remote.context_tokens(&resolved.model).await.ok()?,
                Backend::Starter(_) => None,
            }
        })
    }

    fn route(&self, model: &str) -> Route {
        let name = self.chooser().parse(model);
        match name.and_then(|name| self.directory.remote(name.provider)) {
            Ok(remote) => remote.route(),
            // The request itself will say what is wrong.
            Err(_) => Route::new(model.split('/').next().unwrap_or_default()),
        }
    }
}

/// Returns the starter model's name without its provider, and refuses a request for any other.
fn starter_model(requested: Option<String>) -> Result<String> {
    let (_, only_model) = STARTER_MODEL.split_once('/').unwrap_or_default();
    match requested {
        Some(other) if other != only_model => {
            let message = format!("`{STARTER_ID}` is the starter model, and has no `{other}`");
            Err(Error::config(message).hint(format!(
                "use `--model {STARTER_ID}`, or name a server, as in `ollama/{other}`"
            )))
        }
        _ => Ok(only_model.into()),
    }
}
