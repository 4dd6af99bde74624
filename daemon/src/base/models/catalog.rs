//! Context sizes and prices: a copy of models.dev over the bundled table. A turn only ever reads
//! the copy.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wstack_api::{Environment, blocking, lock};
use wstack_core::models::{Bundled, ModelsRegistry, spellings};
use wstack_protocol::{Home, ModelInfo, Result, Timestamp};
use wstack_providers::Connections;

use super::models_dev;
use crate::base::starter::Starter;
use crate::base::storage::document;

/// The variable that names another address for the list, or is `none`.
pub const ADDRESS_VARIABLE: &str = "WRONGSTACK_MODELS_URL";
const ADDRESS: &str = "https://models.dev/api.json";
const MAX_BYTES: usize = 32 << 20;
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
/// The pause after a failure, so that a machine without a way out does not try at every turn.
const RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The daemon's copy of the list of models.
pub struct Catalog {
    /// Holds a file for each provider, so that a turn reads only a few kilobytes.
    folder: PathBuf,
    found: Mutex<HashMap<String, Option<ModelInfo>>>,
    last_try: Mutex<Option<Instant>>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    models: Vec<ModelInfo>,
}

#[derive(Serialize, Deserialize)]
struct Fetched {
    at: Timestamp,
    providers: Vec<String>,
}

impl Catalog {
    /// Creates the handle. It reads nothing yet.
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.path().join("model-list"),
            found: Mutex::default(),
            last_try: Mutex::default(),
            fetching: Default::default(),
        }
    }

    /// Returns where the list is fetched from, or `None` if it is not to be fetched.
    pub fn address(env: &Environment) -> Option<&str> {
        Some(env.get(ADDRESS_VARIABLE).unwrap_or(ADDRESS)).filter(|address| *address != "none")
    }

    /// Returns when the copy was made, if there is one.
    pub fn fetched_at(&self) -> Option<Timestamp> {
        self.fetched().map(|fetched| fetched.at)
    }

    /// Returns whether the copy is old and no fetch has been tried lately. Asking counts as trying.
    pub fn is_due(&self) -> bool {
        let mut last_try = lock(&self.last_try);
        let is_fresh =
            |at: Timestamp| Timestamp::now().duration_since(at).unsigned_abs() < FRESH_FOR;
        if last_try.is_some_and(|at| at.elapsed() < RETRY_AFTER)
            || self.fetched_at().is_some_and(is_fresh)
        {
            return false;
        }
        *last_try = Some(Instant::now());
        true
    }

    /// Fetches the list beside whatever else is going on, if that is due.
    pub fn refresh_later(self: &Arc<Self>, env: &Environment, connections: &Arc<Connections>) {
        let catalog = self.clone();
        let env = env.clone();
        let connections = connections.clone();
        tokio::spawn(async move {
            // By then the turn's first request has left.
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Some(address) = Self::address(&env)
                && catalog.is_due()
                && let Err(error) = catalog.fetch(address, &env, &connections).await
            {
                tracing::warn!("{}", error.message);
            }
        });
    }

    /// Replaces the copy. After a failure, the earlier copy still holds.
    pub async fn fetch(
        self: &Arc<Self>,
        address: &str,
        env: &Environment,
        connections: &Connections,
    ) -> Result<()> {
        let _alone = self.fetching.lock().await;
        let text = connections.download(address, env, MAX_BYTES).await?;
        let catalog = self.clone();
        blocking(move || catalog.store(models_dev::parse(&text)?)).await
    }

    /// Returns every model of the copy and of the bundled table, in the order of their ids.
    pub fn all(&self) -> Vec<ModelInfo> {
        let copied = self
            .fetched()
            .into_iter()
            .flat_map(|fetched| fetched.providers)
            .flat_map(|provider| self.listing(&provider));
        let by_id: BTreeMap<_, _> = Bundled::all()
            .chain(copied)
            .map(|info| (info.id.clone(), info))
            .collect();
        by_id.into_values().collect()
    }

    fn store(&self, providers: BTreeMap<String, Vec<ModelInfo>>) -> Result<()> {
        let mut fetched = Fetched {
            at: Timestamp::now(),
            providers: Vec::new(),
        };
        for (provider, models) in providers {
            if let Some(path) = self.path(&provider) {
                document::write(&path, &Listing { models })?;
                fetched.providers.push(provider);
            }
        }
        lock(&self.found).clear();
        document::write(&self.folder.join("fetched.json"), &fetched)
    }

    fn fetched(&self) -> Option<Fetched> {
        document::read(&self.folder.join("fetched.json")).ok()?
    }

    /// Returns a provider's models. A damaged file is no worse than none, since the next fetch
    /// replaces it.
    fn listing(&self, provider: &str) -> Vec<ModelInfo> {
        self.path(provider)
            .and_then(|path| document::read::<Listing>(&path).ok()?)
            .unwrap_or_default()
            .models
    }

    fn path(&self, provider: &str) -> Option<PathBuf> {
        let is_plain = provider.len() < 100
            && provider
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain.then(|| self.folder.join(format!("of-{provider}.json")))
    }
}

impl ModelsRegistry for Catalog {
    fn find(&self, model: &str) -> Option<ModelInfo> {
        if model == wstack_providers::STARTER_MODEL {
            return Some(Starter::info());
        }
        let mut listings = HashMap::new();
        let mut listed = |id: &String| {
            let provider = id.split('/').next().unwrap_or_default();
            let listing = listings
                .entry(provider.to_owned())
                .or_insert_with(|| self.listing(provider));
            listing
                .iter()
                .find(|info| info.id == *id)
                .cloned()
                .or_else(|| Bundled::exactly(id))
        };
        lock(&self.found)
            .entry(model.into())
            .or_insert_with(|| spellings(model).iter().find_map(&mut listed))
            .clone()
    }
}
