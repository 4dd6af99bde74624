//! The documents that a plugin keeps for a session or a project.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::secrets::Scrubber;
use crate::{Error, Result, blocking, lock};

/// Where a [`Store`] keeps its documents. The methods may block.
pub trait Storage: Send + Sync {
    /// Returns the document with this key, if there is one.
    fn load(&self, key: &str) -> Result<Option<Value>>;
    /// Replaces a document, or removes it. Returns once the change would survive a crash.
    fn save(&self, key: &str, document: Option<Value>) -> Result<()>;
    /// Returns where plugins may keep plain files, if the documents are on a disk at all.
    fn folder(&self) -> Option<PathBuf> {
        None
    }
}

/// One plugin's JSON documents. They outlive unloading, reloading and the daemon. A secret in one
/// is stored as a marker.
#[derive(Clone)]
pub struct Store {
    storage: Arc<dyn Storage>,
    plugin: Arc<str>,
    changing: Arc<Mutex<()>>,
    scrubber: Option<Arc<Scrubber>>,
}

impl Store {
    /// Returns a store that keeps its documents in this storage.
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            storage,
            plugin: "".into(),
            changing: Arc::default(),
            scrubber: None,
        }
    }

    /// Returns a store whose documents go when it is dropped.
    pub fn in_memory() -> Self {
        Self::new(Arc::new(Mutex::new(HashMap::new())))
    }

    pub(crate) fn for_plugin(&self, plugin: &str, scrubber: &Arc<Scrubber>) -> Self {
        Self {
            plugin: plugin.into(),
            scrubber: Some(scrubber.clone()),
            ..self.clone()
        }
    }

    /// Returns the same store without scrubbing, for copies of files, which have to come back byte
    /// for byte.
    #[must_use]
    pub fn verbatim(self) -> Self {
        Self {
            scrubber: None,
            ..self
        }
    }

    /// Returns the plugin's own place for files that a person opens. It may not exist yet.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.storage.folder()?.join(&*self.plugin))
    }

    /// Returns a document, if there is one.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let storage = self.storage.clone();
        let key = self.scoped(key);
        blocking(move || storage.load(&key))
            .await?
            .map(decode)
            .transpose()
    }

    /// Creates or replaces a document.
    pub async fn put<T: Serialize + Sync>(&self, key: &str, value: &T) -> Result<()> {
        self.replace(key, Some(encode(value)?)).await
    }

    /// Removes a document, if there is one.
    pub async fn remove(&self, key: &str) -> Result<()> {
        self.replace(key, None).await
    }

    /// Reads, changes and writes a document with no other session in between.
    pub async fn update<T, R>(
        &self,
        key: &str,
        change: impl FnOnce(&mut T) -> Result<R> + Send + 'static,
    ) -> Result<R>
    where
        T: Default + Serialize + DeserializeOwned,
        R: Send + 'static,
    {
        let store = self.clone();
        let key = self.scoped(key);
        blocking(move || {
            let _alone = lock(&store.changing);
            let mut value = store
                .storage
                .load(&key)?
                .map(decode)
                .transpose()?
                .unwrap_or_default();
            let result = change(&mut value)?;
            store.save(&key, Some(encode(&value)?))?;
            Ok(result)
        })
        .await
    }

    async fn replace(&self, key: &str, document: Option<Value>) -> Result<()> {
        let store = self.clone();
        let key = self.scoped(key);
        blocking(move || {
            let _alone = lock(&store.changing);
            store.save(&key, document)
        })
        .await
    }

    fn save(&self, key: &str, mut document: Option<Value>) -> Result<()> {
        if let (Some(scrubber), Some(document)) = (&self.scrubber, &mut document) {
            scrubber.refuse("the document's key", key)?;
            scrubber.scrub_value(document);
        }
        self.storage.save(key, document)
    }

    fn scoped(&self, key: &str) -> String {
        format!("{}.{key}", self.plugin)
    }
}

fn encode(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value)
        .map_err(|cause| Error::failed(format!("cannot store a document: {cause}")))
}

fn decode<T: DeserializeOwned>(document: Value) -> Result<T> {
    serde_json::from_value(document)
        .map_err(|cause| Error::failed(format!("a stored document is wrong: {cause}")))
}

impl Storage for Mutex<HashMap<String, Value>> {
    fn load(&self, key: &str) -> Result<Option<Value>> {
        Ok(lock(self).get(key).cloned())
    }

    fn save(&self, key: &str, document: Option<Value>) -> Result<()> {
        match document {
            Some(document) => lock(self).insert(key.into(), document),
            None => lock(self).remove(key),
        };
        Ok(())
    }
}
