//! One provider for every `provider/model`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use wstack_api::{
    BoxFuture, Environment, Error, Profile, Provider, Reply, Request, Result, Route, Stream, lock,
};

use crate::remote::Remote;
use crate::select::{Chooser, STARTER};
use crate::{Connections, ProfileChoice, ProviderConfig, Runtime, Settings, presets};

/// The one model of the provider `local`.
pub const STARTER_MODEL: &str = "local/smollm2-1.7b";

/// Sends each request to the provider that its model names.
#[derive(Default)]
pub struct Switchboard {
    provider: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
    base_url: Option<String>,
    providers: BTreeMap<String, ProviderConfig>,
    runtime: Runtime,
    env: Environment,
    connections: Connections,
    remotes: Mutex<HashMap<String, Arc<Remote>>>,
    starter: Option<Arc<dyn Provider>>,
}

#[non_exhaustive]
pub struct Chosen {
    /// `provider/model`.
    pub name: String,
    /// Serves this model and every other.
    pub provider: Arc<dyn Provider>,
    pub profile: Profile,
    /// Whether it is a known service at its maker's own address, and not a local server or a
    /// gateway.
    pub is_hosted: bool,
}

/// [`Switchboard::with_settings`], then [`Switchboard::choose`].
pub async fn choose(
    requested: Option<&str>,
    settings: Settings<'_>,
    env: &Environment,
    connections: &Connections,
) -> Result<Chosen> {
    Switchboard::with_settings(settings, env.clone(), connections)
        .choose(requested)
        .await
}

impl Switchboard {
    /// With no config: keys and addresses come from `env`.
    pub fn new(env: Environment) -> Self {
        Self {
            env,
            ..Self::default()
        }
    }

    pub fn with_settings(
        settings: Settings<'_>,
        env: Environment,
        connections: &Connections,
    ) -> Self {
        Self {
            provider: settings.provider.map(String::from),
            model: settings.model.map(String::from),
            api_key: settings.api_key.map(String::from),
            base_url: settings.base_url.map(String::from),
            providers: settings.providers.clone(),
            runtime: settings.runtime.clone(),
            connections: connections.clone(),
            ..Self::new(env)
        }
    }

    /// Serves [`STARTER_MODEL`], unless config has a provider called `local`. It is never chosen
    /// unasked.
    #[must_use]
    pub fn with_starter(self, starter: Arc<dyn Provider>) -> Self {
        Self {
            starter: Some(starter),
            ..self
        }
    }

    /// Whether the starter model is all there is: none is configured, no key is set, and no local
    /// server answers.
    pub async fn has_only_the_starter(&self) -> bool {
        let chooser = self.chooser();
        chooser.has_starter
            && self.provider.is_none()
            && self.model.is_none()
            && chooser.detect().await.is_ok_and(|it| it.is_none())
    }

    /// The model that was asked for, else the configured one, else one with a key, else a local
    /// server's.
    pub async fn choose(self, requested: Option<&str>) -> Result<Chosen> {
        let (id, model, remote) = self.resolve(requested).await?;
        let profile = match self.runtime.profile {
            ProfileChoice::Compact => Profile::Compact,
            ProfileChoice::Auto if presets::is_small(&model) => Profile::Compact,
            _ => Profile::Full,
        };
        let is_hosted = remote.is_some_and(|it| it.is_hosted);
        Ok(Chosen {
            name: format!("{id}/{model}"),
            provider: Arc::new(self),
            profile,
            is_hosted,
        })
    }

    /// The starter model has no remote.
    async fn resolve<'a>(
        &'a self,
        requested: Option<&'a str>,
    ) -> Result<(&'a str, String, Option<Arc<Remote>>)> {
        let chooser = self.chooser();
        let (id, model) = chooser.name(requested).await?;
        if let Some((_, only)) = STARTER_MODEL
            .split_once('/')
            .filter(|it| it.0 == id && chooser.has_starter)
        {
            return match model.filter(|it| it != only) {
                None => Ok((id, only.into(), None)),
                Some(other) => Err(Error::config(format!(
                    "`{id}` is the starter model, and has no `{other}`"
                ))
                .hint(format!(
                    "use `--model {id}`, or name a server, as in `ollama/{other}`"
                ))),
            };
        }
        let remote = self.remote(id)?;
        let model = match model {
            Some(model) => model,
            None => chooser.default_model(id, &remote).await?,
        };
        Ok((id, model, Some(remote)))
    }

    fn remote(&self, id: &str) -> Result<Arc<Remote>> {
        let mut remotes = lock(&self.remotes);
        if !remotes.contains_key(id) {
            remotes.insert(id.into(), Arc::new(self.chooser().remote(id)?));
        }
        Ok(remotes[id].clone())
    }

    fn chooser(&self) -> Chooser<'_> {
        let settings = Settings {
            provider: self.provider.as_deref(),
            model: self.model.as_deref(),
            api_key: self.api_key.as_deref(),
            base_url: self.base_url.as_deref(),
            providers: &self.providers,
            runtime: &self.runtime,
        };
        let is_taken = self.providers.contains_key(STARTER)
            || self.provider.as_deref() == Some(STARTER) && self.base_url.is_some();
        let has_starter = self.starter.is_some() && !is_taken;
        Chooser {
            settings,
            env: &self.env,
            connections: &self.connections,
            has_starter,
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
            let (id, model, remote) = self.resolve(Some(&request.model)).await?;
            let name = format!("{id}/{model}");
            let mut request = Cow::Borrowed(request);
            if name != request.model {
                request.to_mut().model = name;
            }
            match (remote, &self.starter) {
                (Some(remote), _) => remote.complete(&request, stream).await,
                (None, starter) => {
                    starter
                        .as_ref()
                        .expect("it resolves only if it is there")
                        .complete(&request, stream)
                        .await
                }
            }
        })
    }

    fn context_tokens<'a>(&'a self, model: &'a str) -> BoxFuture<'a, Option<u64>> {
        Box::pin(async move {
            // If the server cannot be asked, the request itself will say why.
            let (_, model, remote) = self.resolve(Some(model)).await.ok()?;
            remote?.serving(&model).await.ok()?.context_tokens()
        })
    }

    fn route(&self, model: &str) -> Route {
        match self
            .chooser()
            .split(model)
            .and_then(|(id, _)| self.remote(id))
        {
            Ok(remote) => remote.route(),
            // The request itself will say what is wrong.
            Err(_) => Route::new(model.split('/').next().unwrap_or_default()),
        }
    }
}
