//! Keys that `wstack auth` has stored. Each stands in for a variable that a client did not send.

#[cfg_attr(any(windows, target_os = "macos"), path = "keys/native.rs")]
#[cfg_attr(
    not(any(windows, target_os = "macos")),
    path = "keys/secret_service.rs"
)]
mod system;
mod vault;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::{Environment, blocking, lock};
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Home, KeyInfo, KeyPlace, Result, Timestamp};

use crate::base::storage::document;

/// Time for a person to answer the keyring's own prompt.
const KEYRING_PATIENCE: Duration = Duration::from_secs(30);

pub struct Keys {
    folder: PathBuf,
    /// What the keyring has answered, so that it is asked once for each daemon.
    known: Mutex<HashMap<String, String>>,
    changing: tokio::sync::Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    keys: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    stored_at: Timestamp,
    /// A provider's key, which no command gets.
    for_provider: bool,
    /// Absent for a key that is in the keyring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    encrypted: Option<String>,
    /// Where that keyring was, for sessions whose environment does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keyring: Option<String>,
}

impl Entry {
    fn info(&self, variable: &str) -> KeyInfo {
        let place = if self.encrypted.is_some() {
            KeyPlace::Vault
        } else {
            KeyPlace::Keyring
        };
        KeyInfo {
            variable: variable.into(),
            place,
            stored_at: self.stored_at,
            note: None,
        }
    }
}

pub struct NewKey<'a> {
    pub variable: &'a str,
    pub value: &'a str,
    pub for_provider: bool,
    pub vault_only: bool,
}

impl Keys {
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.path().join("keys"),
            known: Mutex::default(),
            changing: Default::default(),
        }
    }

    pub fn list(&self) -> Result<Vec<KeyInfo>> {
        Ok(self
            .index()?
            .keys
            .iter()
            .map(|(variable, entry)| entry.info(variable))
            .collect())
    }

    /// Adds the stored keys that the environment lacks. One that cannot be read is only warned
    /// about, since the turn may not need it.
    pub async fn complete(
        &self,
        env: Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Environment> {
        let (index, mut stored, mut keyring_failed) = (self.index()?, Variables::new(), false);
        for (variable, entry) in index
            .keys
            .iter()
            .filter(|(variable, _)| env.get(variable).is_none())
        {
            let value = match &entry.encrypted {
                Some(encrypted) => vault::decrypt(&self.folder, variable, encrypted),
                None if keyring_failed && !lock(&self.known).contains_key(variable) => continue,
                None => self
                    .ask_keyring(variable, entry, &env)
                    .await
                    .inspect_err(|error| {
                        keyring_failed |= error.kind == wstack_protocol::ErrorKind::Unavailable;
                    }),
            };
            match value {
                Ok(value) => _ = stored.insert(variable.clone(), value),
                Err(error) => warnings.push(format!(
                    "cannot read the stored {variable}: {}",
                    error.message
                )),
            }
        }
        Ok(env.with_stored(stored, |variable| index.keys[variable].for_provider))
    }

    pub async fn set(&self, key: NewKey<'_>, env: &Environment) -> Result<KeyInfo> {
        let _alone = self.changing.lock().await;
        let (
            mut index,
            NewKey {
                variable,
                value,
                for_provider,
                vault_only,
            },
        ) = (self.index()?, key);
        let mut entry = Entry {
            stored_at: Timestamp::now(),
            for_provider,
            encrypted: None,
            keyring: None,
        };
        let mut note = None;
        if !vault_only {
            let address = system::address(env);
            let stored = patiently(system::store(
                address.as_deref(),
                &self.account(variable),
                value,
            ))
            .await;
            (entry.keyring, note) = (
                address.filter(|_| stored.is_ok()),
                stored.err().map(|error| error.message),
            );
        }
        if vault_only || note.is_some() {
            entry.encrypted = Some(vault::encrypt(&self.folder, variable, value)?);
        }
        let info = KeyInfo {
            note,
            ..entry.info(variable)
        };
        let replaced = index.keys.insert(variable.into(), entry);
        self.save(index, variable).await?;
        if let Some(old) = replaced.filter(|_| info.place == KeyPlace::Vault) {
            self.erase(variable, &old, env)
                .await
                .unwrap_or_else(|error| tracing::warn!("{}", error.message));
        }
        Ok(info)
    }

    pub async fn remove(&self, variable: &str, env: &Environment) -> Result<KeyInfo> {
        let _alone = self.changing.lock().await;
        let mut index = self.index()?;
        let entry = index.keys.remove(variable).ok_or_else(|| {
            Error::not_found(format!("no {variable} is stored"))
                .hint("`wstack auth list` shows what is")
        })?;
        self.save(index, variable).await?;
        let note = self
            .erase(variable, &entry, env)
            .await
            .err()
            .map(|error| error.message);
        Ok(KeyInfo {
            note,
            ..entry.info(variable)
        })
    }

    async fn erase(&self, variable: &str, entry: &Entry, env: &Environment) -> Result<()> {
        if entry.encrypted.is_some() {
            return Ok(());
        }
        let address = system::address(env).or(entry.keyring.clone());
        patiently(system::remove(address.as_deref(), &self.account(variable))).await
    }

    async fn ask_keyring(
        &self,
        variable: &str,
        entry: &Entry,
        env: &Environment,
    ) -> Result<String> {
        if let Some(value) = lock(&self.known).get(variable) {
            return Ok(value.clone());
        }
        let _not_while_it_changes = self.changing.lock().await;
        let address = system::address(env).or(entry.keyring.clone());
        let value = patiently(system::load(address.as_deref(), &self.account(variable))).await?;
        let value = value
            .ok_or_else(|| Error::not_found("the keyring no longer has it; store it again"))?;
        lock(&self.known).insert(variable.into(), value.clone());
        Ok(value)
    }

    /// Each home has its own keys in the one keyring.
    fn account(&self, variable: &str) -> String {
        format!(
            "{variable} for {}",
            self.folder.parent().unwrap_or(&self.folder).display()
        )
    }

    fn index(&self) -> Result<Index> {
        Ok(document::read(&self.folder.join("keys.json"))?.unwrap_or_default())
    }

    async fn save(&self, index: Index, changed: &str) -> Result<()> {
        let path = self.folder.join("keys.json");
        lock(&self.known).remove(changed);
        blocking(move || document::write(&path, &index)).await
    }
}

async fn patiently<T>(asking: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| {
        Err(Error::unavailable(
            "the system keyring is locked, or does not answer",
        ))
    };
    tokio::time::timeout(KEYRING_PATIENCE, asking)
        .await
        .unwrap_or_else(silent)
}

fn keyring_failure(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the system keyring failed: {cause}"))
}
