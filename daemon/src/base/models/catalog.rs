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
use crate::base::storage::document;

/// Names another address for the list, or is `none`.
pub const ADDRESS_VARIABLE: &str = "WRONGSTACK_MODELS_URL";
const ADDRESS: &str = "https://models.dev/api.json";
const MAX_BYTES: usize = 32 << 20;
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
/// After a failure, so that a machine without a way out does not try at every turn.
const RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Catalog {
    /// A file for each provider, so that a turn reads only a few kilobytes.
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
    pub fn new(home: &Home) -> Self {
        let (found, last_try, fetching) = Default::default();
        Self {
            folder: home.path().join("model-list"),
            found,
            last_try,
            fetching,
        }
    }

    /// `None` if the list is not to be fetched.
    pub fn address(env: &Environment) -> Option<&str> {
        Some(env.get(ADDRESS_VARIABLE).unwrap_or(ADDRESS)).filter(|address| *address != "none")
    }

    pub fn fetched_at(&self) -> Option<Timestamp> {
        self.fetched().map(|it| it.at)
    }

    /// Whether the copy is old, and no fetch has been tried lately. Asking counts as trying.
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
        let (catalog, env, connections) = (self.clone(), env.clone(), connections.clone());
        tokio::spawn(async move {
            // By then the turn's first request has left.
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Some(address) = Self::address(&env).filter(|_| catalog.is_due())
                && let Err(error) = catalog.fetch(address, &env, &connections).await
            {
                tracing::warn!("{}", error.message);
            }
        });
    }

    /// After a failure, the earlier copy still holds.
    pub async fn fetch(
        self: &Arc<Self>,
        address: &str,
        env: &Environment,
        connections: &Connections,
    ) -> Result<()> {
        let _alone = self.fetching.lock().await;
        let (text, catalog) = (
            connections.download(address, env, MAX_BYTES).await?,
            self.clone(),
        );
        blocking(move || catalog.store(models_dev::parse(&text)?)).await
    }

    pub fn all(&self) -> Vec<ModelInfo> {
        let copied = self
            .fetched()
            .into_iter()
            .flat_map(|it| it.providers)
            .flat_map(|it| self.listing(&it));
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

    /// A damaged file is no worse than none: the next fetch replaces it.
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
                .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        is_plain.then(|| self.folder.join(format!("of-{provider}.json")))
    }
}

impl ModelsRegistry for Catalog {
    fn find(&self, model: &str) -> Option<ModelInfo> {
        if model == wstack_providers::STARTER_MODEL {
            return Some(crate::base::starter::Starter::info());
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
