//! The macOS keychain and the Windows credential manager, which need no address.

use keyring::Entry;
use wstack_api::{Environment, blocking};
use wstack_protocol::Result;

use super::keyring_failure;

/// Returns `None`, since there is only one keyring.
pub fn address(_: &Environment) -> Option<String> {
    None
}

/// Stores a value under an account, in place of any that is there.
pub async fn store(_: Option<&str>, account: &str, value: &str) -> Result<()> {
    let value = value.to_owned();
    with_entry(account, move |entry| entry.set_password(&value))
        .await
        .map(drop)
}

/// Returns an account's value, if the keyring has one.
pub async fn load(_: Option<&str>, account: &str) -> Result<Option<String>> {
    with_entry(account, Entry::get_password).await
}

/// Removes an account's value, if the keyring has one.
pub async fn remove(_: Option<&str>, account: &str) -> Result<()> {
    with_entry(account, Entry::delete_credential)
        .await
        .map(drop)
}

/// Works on an account's entry. Returns `None` if there is no such entry.
async fn with_entry<T: Send + 'static>(
    account: &str,
    work: impl FnOnce(&Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let account = account.to_owned();
    blocking(
        move || match Entry::new("wstack", &account).and_then(|entry| work(&entry)) {
            Err(keyring::Error::NoEntry) => Ok(None),
            outcome => outcome.map(Some).map_err(keyring_failure),
        },
    )
    .await
}
