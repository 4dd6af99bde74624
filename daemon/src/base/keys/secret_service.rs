//! GNOME Keyring, KWallet and KeePassXC, on the session's bus. The daemon's own environment names
//! none.

use std::collections::HashMap;

use secret_service::{EncryptionType, Item, SecretService};
use wstack_api::Environment;
use wstack_protocol::{Error, Result};

use super::keyring_failure;

/// Returns the address of the session bus, as the client's environment gives it.
pub fn address(env: &Environment) -> Option<String> {
    let usual = || Some(format!("unix:path={}/bus", env.get("XDG_RUNTIME_DIR")?));
    env.get("DBUS_SESSION_BUS_ADDRESS")
        .map(String::from)
        .or_else(usual)
}

/// Stores a value under an account, in place of any that is there.
pub async fn store(address: Option<&str>, account: &str, value: &str) -> Result<()> {
    let service = connect(address).await?;
    let collection = service
        .get_default_collection()
        .await
        .map_err(keyring_failure)?;
    collection.unlock().await.map_err(keyring_failure)?;
    let label = format!("wstack: {account}");
    let created = collection
        .create_item(
            &label,
            attributes(account),
            value.as_bytes(),
            true,
            "text/plain",
        )
        .await;
    created.map(drop).map_err(keyring_failure)
}

/// Returns an account's value, if the keyring has one.
pub async fn load(address: Option<&str>, account: &str) -> Result<Option<String>> {
    let service = connect(address).await?;
    let Some(item) = find(&service, account).await? else {
        return Ok(None);
    };
    let secret = item.get_secret().await.map_err(keyring_failure)?;
    Ok(String::from_utf8(secret).ok())
}

/// Removes an account's value, if the keyring has one.
pub async fn remove(address: Option<&str>, account: &str) -> Result<()> {
    let service = connect(address).await?;
    let Some(item) = find(&service, account).await? else {
        return Ok(());
    };
    item.delete().await.map_err(keyring_failure)
}

async fn connect(address: Option<&str>) -> Result<SecretService<'static>> {
    // Other kinds of address start a program or leave the machine.
    let address = address.filter(|address| address.starts_with("unix:"));
    let address =
        address.ok_or_else(|| Error::unavailable("this session has no system keyring"))?;
    let bus = zbus::connection::Builder::address(address)
        .build()
        .await
        .map_err(keyring_failure)?;
    SecretService::connect_with_existing(EncryptionType::Dh, bus)
        .await
        .map_err(keyring_failure)
}

async fn find<'a>(service: &'a SecretService<'a>, account: &str) -> Result<Option<Item<'a>>> {
    let found = service
        .search_items(attributes(account))
        .await
        .map_err(keyring_failure)?;
    let Some(item) = found.unlocked.into_iter().chain(found.locked).next() else {
        return Ok(None);
    };
    item.unlock().await.map_err(keyring_failure)?;
    Ok(Some(item))
}

fn attributes(account: &str) -> HashMap<&str, &str> {
    HashMap::from([("service", "wstack"), ("username", account)])
}
