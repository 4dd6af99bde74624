//! The models that sessions can use: choosing one, reaching it, and what is known about it.

mod catalog;
mod models_dev;

use std::sync::Arc;

use wstack_api::{Environment, PriceOverrides};
use wstack_core::Model;
use wstack_core::models::{Bundled, ModelsRegistry};
use wstack_protocol::{Home, ModelInfo, Result};
use wstack_providers::{Connections, Switchboard};

pub use self::catalog::{ADDRESS_VARIABLE, Catalog};
use crate::base::config::Config;
use crate::base::starter::Starter;

/// The daemon's way to every model. All sessions share its connections and its starter model.
pub struct Models {
    /// Context sizes and prices.
    pub catalog: Arc<Catalog>,
    /// The local model that needs no key.
    pub starter: Arc<Starter>,
    /// The pool of HTTP connections, which plugins and MCP servers use too.
    pub connections: Arc<Connections>,
}

impl Models {
    /// Creates the handle. `starter` should download through the same `connections`.
    pub fn new(home: &Home, starter: Starter, connections: Arc<Connections>) -> Self {
        Self {
            catalog: Arc::new(Catalog::new(home)),
            starter: Arc::new(starter),
            connections,
        }
    }

    /// Returns every provider that a session with this config and environment can reach.
    pub fn switchboard(&self, config: &Arc<Config>, env: &Environment) -> Switchboard {
        Switchboard::with_settings(config.model_settings(), env.clone(), &self.connections)
            .with_starter(self.starter.provider(config, env))
    }

    /// Chooses the model for a turn, and refreshes the catalog in the background if that is due.
    pub async fn choose(
        &self,
        config: &Arc<Config>,
        requested: Option<&str>,
        env: &Environment,
    ) -> Result<Model> {
        let chosen = self.switchboard(config, env).choose(requested).await?;

        // Someone who works only with local models or a gateway has not asked for any other
        // connection.
        let may_connect = chosen.is_hosted || env.get(ADDRESS_VARIABLE).is_some();
        if config.features.models_registry && may_connect {
            self.catalog.refresh_later(env, &self.connections);
        }
        Ok(Model::new(chosen.name, chosen.provider, chosen.profile))
    }

    /// Returns where context sizes and prices are looked up under this config.
    pub fn registry(&self, config: &Config) -> Arc<dyn ModelsRegistry> {
        if config.features.models_registry {
            self.catalog.clone()
        } else {
            Arc::new(Bundled)
        }
    }
}

/// A registry with the user's own prices laid over it. They hold for spending caps even while
/// cost-tracker is off.
pub struct WithOwnPrices {
    /// The prices from config.
    pub prices: PriceOverrides,
    /// The source of everything else.
    pub registry: Arc<dyn ModelsRegistry>,
}

impl ModelsRegistry for WithOwnPrices {
    fn find(&self, model: &str) -> Option<ModelInfo> {
        let known = self.registry.find(model);
        let Some(rates) = self.prices.find(model) else {
            return known;
        };
        let mut info = known.unwrap_or_default();
        info.price = Some(rates);
        info.tiers.clear();
        Some(info)
    }
}
