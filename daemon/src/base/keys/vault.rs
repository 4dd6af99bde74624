//! ChaCha20-Poly1305 under a random key in a file of its own. It keeps keys out of a copied or
//! searched `keys.json`, not away from a program that runs as the user.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Result};

use crate::base::storage::document;

const FILE_NAME: &str = "vault-key.json";

#[derive(Serialize, Deserialize)]
struct KeyFile {
    key: String,
}

/// Encrypts a value, and returns the nonce and the sealed value in base64. It opens only under the
/// same variable's name.
pub fn encrypt(folder: &Path, variable: &str, value: &str) -> Result<String> {
    let key_file = folder.join(FILE_NAME);
    if !key_file.exists() {
        let key = BASE64_STANDARD.encode(random::<32>()?);
        document::write(&key_file, &KeyFile { key })?;
    }
    let nonce = random::<NONCE_LEN>()?;
    let unique = Nonce::assume_unique_for_key(nonce);
    let mut bytes = value.as_bytes().to_vec();
    key(folder)?
        .seal_in_place_append_tag(unique, Aad::from(variable), &mut bytes)
        .map_err(|_| Error::failed("cannot encrypt the key"))?;
    Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
}

/// Returns the value that [`encrypt`] was given for this variable.
pub fn decrypt(folder: &Path, variable: &str, encrypted: &str) -> Result<String> {
    open(&key(folder)?, variable, encrypted)
        .ok_or_else(|| Error::failed("it does not decrypt; store it again with `wstack auth set`"))
}

fn open(key: &LessSafeKey, variable: &str, encrypted: &str) -> Option<String> {
    let mut bytes = BASE64_STANDARD.decode(encrypted).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
    let nonce = Nonce::assume_unique_for_key(*nonce);
    let value = key.open_in_place(nonce, Aad::from(variable), sealed).ok()?;
    String::from_utf8(value.into()).ok()
}

fn key(folder: &Path) -> Result<LessSafeKey> {
    let path = folder.join(FILE_NAME);
    let bytes =
        document::read::<KeyFile>(&path)?.and_then(|file| BASE64_STANDARD.decode(file.key).ok());
    let key = bytes.and_then(|bytes| UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok());
    key.map(LessSafeKey::new).ok_or_else(|| {
        Error::failed(format!(
            "`{}` is missing or damaged; remove it and store the keys again",
            path.display()
        ))
    })
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| Error::failed("the system has no randomness"))?;
    Ok(bytes)
}
