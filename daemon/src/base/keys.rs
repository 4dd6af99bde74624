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
use wstack_protocol::{Error, ErrorKind, Home, KeyInfo, KeyPlace, Result, Timestamp};

use crate::base::storage::document;

/// Time for a person to answer the keyring's own prompt.
const KEYRING_PATIENCE: Duration = Duration::from_secs(30);

/// The stored keys of a home. Each is in the system keyring, or else encrypted in the vault.
pub struct Keys {
    folder: PathBuf,
    /// What the keyring has answered, so that it is asked once for each daemon.
    known: Mutex<HashMap<String, String>>,
    changing: tokio::sync::Mutex<()>,
}

/// The content of `keys.json`, by variable.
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

/// A key that is to be stored.
pub struct NewKey<'a> {
    /// The variable that the key stands in for.
    pub variable: &'a str,
    /// The key itself.
    pub value: &'a str,
    /// Whether it is a provider's key, which no command gets.
    pub for_provider: bool,
    /// Whether to leave the system keyring alone.
    pub vault_only: bool,
}

impl Keys {
    /// Creates the handle. It reads nothing yet.
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.path().join("keys"),
            known: Mutex::default(),
            changing: Default::default(),
        }
    }

    /// Lists the stored keys, without their values.
    pub fn list(&self) -> Result<Vec<KeyInfo>> {
        let index = self.index()?;
        let entries = index.keys.iter();
        Ok(entries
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
        let index = self.index()?;
        let mut stored = Variables::new();
        let mut keyring_failed = false;
        for (variable, entry) in &index.keys {
            if env.get(variable).is_some() {
                continue;
            }
            let value = match &entry.encrypted {
                Some(encrypted) => vault::decrypt(&self.folder, variable, encrypted),
                None if keyring_failed && !lock(&self.known).contains_key(variable) => continue,
                None => {
                    let answer = self.ask_keyring(variable, entry, &env).await;
                    if let Err(error) = &answer {
                        keyring_failed |= error.kind == ErrorKind::Unavailable;
                    }
                    answer
                }
            };
            match value {
                Ok(value) => {
                    stored.insert(variable.clone(), value);
                }
                Err(error) => {
                    let why = error.message;
                    warnings.push(format!("cannot read the stored {variable}: {why}"));
                }
            }
        }
        Ok(env.with_stored(stored, |variable| index.keys[variable].for_provider))
    }

    /// Stores a key in the system keyring, or in the vault if the keyring fails or is not wanted.
    pub async fn set(&self, key: NewKey<'_>, env: &Environment) -> Result<KeyInfo> {
        let _alone = self.changing.lock().await;
        let mut index = self.index()?;
        let NewKey {
            variable,
            value,
            for_provider,
            vault_only,
        } = key;
        let mut entry = Entry {
            stored_at: Timestamp::now(),
            for_provider,
            encrypted: None,
            keyring: None,
        };
        let mut note = None;
        if !vault_only {
            let address = system::address(env);
            let account = self.account(variable);
            match patiently(system::store(address.as_deref(), &account, value)).await {
                Ok(()) => entry.keyring = address,
                Err(error) => note = Some(error.message),
            }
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
        if let Some(old) = replaced
            && info.place == KeyPlace::Vault
            && let Err(error) = self.erase(variable, &old, env).await
        {
            tracing::warn!("{}", error.message);
        }
        Ok(info)
    }

    /// Forgets a key. If the keyring cannot erase its copy, the returned note says so.
    pub async fn remove(&self, variable: &str, env: &Environment) -> Result<KeyInfo> {
        let _alone = self.changing.lock().await;
        let mut index = self.index()?;
        let entry = index.keys.remove(variable).ok_or_else(|| {
            Error::not_found(format!("no {variable} is stored"))
                .hint("`wstack auth list` shows what is")
        })?;
        self.save(index, variable).await?;
        let erased = self.erase(variable, &entry, env).await;
        Ok(KeyInfo {
            note: erased.err().map(|error| error.message),
            ..entry.info(variable)
        })
    }

    /// Removes an entry's value from the keyring, if that is where it is.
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

    /// Returns a variable's name in the keyring. Each home has its own keys in the one keyring.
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

/// Waits for the keyring, but not for ever.
async fn patiently<T>(asking: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(KEYRING_PATIENCE, asking).await;
    answer.map_err(|_| Error::unavailable("the system keyring is locked, or does not answer"))?
}

fn keyring_failure(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the system keyring failed: {cause}"))
}
