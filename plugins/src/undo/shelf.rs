//! A session's checkpoints: an index in its plugin store, and the files' contents in the store that
//! undo uses.
//!
//! A program that embeds the agent has no such store. There each checkpoint's contents are one more
//! document.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use wstack_api::protocol::{Timestamp, digest};
use wstack_api::{
    Context, Error, FileCopies, Result, SavedCopies, Snapshot, Storage, Store, blocking,
};

const INDEX: &str = "index";

/// By path from the project's root. `None` is a file that did not exist.
pub type Contents<T> = BTreeMap<String, Option<T>>;

pub struct Shelf {
    pub store: Store,
    pub caps: Caps,
}

#[derive(Clone, Copy)]
pub struct Caps {
    pub count: usize,
    pub bytes: u64,
    pub age: Duration,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Asked,
    BeforeChange,
    BeforeRestore,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub label: String,
    pub cause: Cause,
    pub at: Timestamp,
    pub sizes: Contents<u64>,
    #[serde(flatten)]
    place: Place,
}

/// Where a checkpoint's contents are.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Place {
    /// In the shared store, under these digests.
    Copies(Contents<String>),
    /// In the document of this name, which is the digest of the contents.
    Document(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    /// Numbers are never used again, so an old id cannot come to mean something else.
    issued: u64,
    entries: Vec<Entry>,
    /// The cap on age when the index was last changed, for whoever tidies the shared store.
    #[serde(default)]
    max_age_seconds: u64,
}

/// Returns the digests that a session's checkpoints need in the shared store, each with its
/// checkpoint's time.
pub fn copies_of_checkpoints(session: &dyn Storage) -> Result<Vec<(String, Timestamp)>> {
    let Some(index) = session.load(&format!("checkpoint.{INDEX}"))? else {
        return Ok(Vec::new());
    };
    let index: Index = serde_json::from_value(index).map_err(Error::failed)?;
    let mut needed = Vec::new();
    for entry in index.entries {
        let is_offered = entry.age().as_secs() <= index.max_age_seconds;
        if let (Place::Copies(digests), true) = (entry.place, is_offered) {
            needed.extend(
                digests
                    .into_values()
                    .flatten()
                    .map(|digest| (digest, entry.at)),
            );
        }
    }
    Ok(needed)
}

impl Shelf {
    /// Saves a checkpoint, and returns its id.
    pub async fn add(
        &self,
        files: &[Snapshot],
        label: String,
        cause: Cause,
        cx: &Context,
    ) -> Result<String> {
        let contents: Contents<Arc<[u8]>> = files
            .iter()
            .map(|file| (file.path.relative().to_owned(), file.bytes.clone()))
            .collect();
        let sizes = map_contents(&contents, |bytes| bytes.len() as u64);
        if sizes.values().flatten().sum::<u64>() > self.caps.bytes {
            return Err(Error::limit(
                "the files together are larger than `checkpoint.maxTotalBytes`",
            )
            .hint("save fewer files, or ask the user to raise it"));
        }
        let (place, _held) = self.put(&contents, cx).await?;
        let caps = self.caps;
        let adding = self.store.update(INDEX, move |index: &mut Index| {
            let id = index.add(label, cause, sizes, place);
            Ok((id, index.trim(caps)))
        });
        let (id, unused) = adding.await?;
        for document in unused {
            self.store.remove(&document).await?;
        }
        Ok(id)
    }

    /// Returns the checkpoints that can be restored, newest first.
    pub async fn entries(&self, cx: &Context) -> Result<Vec<Entry>> {
        let mut index: Index = self.store.get(INDEX).await?.unwrap_or_default();
        index.trim(self.caps);
        index.entries.reverse();
        let Some(copies) = shared_store(cx) else {
            return Ok(index.entries);
        };
        blocking(move || {
            // `wstack gc` removes copies and leaves the index.
            index.entries.retain(|entry| match &entry.place {
                Place::Copies(digests) => {
                    digests.values().flatten().all(|digest| copies.has(digest))
                }
                Place::Document(_) => true,
            });
            Ok(index.entries)
        })
        .await
    }

    pub async fn contents(&self, entry: &Entry, cx: &Context) -> Result<Contents<Vec<u8>>> {
        let contents = match entry.place.clone() {
            Place::Copies(digests) => {
                let copies: Arc<dyn FileCopies> = cx.service()?;
                blocking(move || Ok(try_map_contents(&digests, |digest| copies.load(digest))))
                    .await?
            }
            Place::Document(name) => {
                let encoded: Option<Contents<String>> = self.store.get(&name).await?;
                encoded.and_then(|encoded| {
                    try_map_contents(&encoded, |text| STANDARD.decode(text).ok())
                })
            }
        };
        contents.ok_or_else(|| {
            Error::failed(format!("the copies of {} are missing or damaged", entry.id))
                .hint("choose another from `checkpoint_list`")
        })
    }

    async fn put(
        &self,
        contents: &Contents<Arc<[u8]>>,
        cx: &Context,
    ) -> Result<(Place, Option<SavedCopies>)> {
        let Some(copies) = shared_store(cx) else {
            let encoded = map_contents(contents, |bytes| STANDARD.encode(bytes));
            let name = digest(&serde_json::to_vec(&encoded).map_err(Error::failed)?);
            self.store.put(&name, &encoded).await?;
            return Ok((Place::Document(name), None));
        };
        let existing: Vec<_> = contents.values().flatten().cloned().collect();
        let saved = blocking(move || copies.save(&existing)).await?;
        let mut digests = saved.digests.iter().cloned();
        let digests = map_contents(contents, |_| digests.next().unwrap_or_default());
        Ok((Place::Copies(digests), Some(saved)))
    }
}

impl Entry {
    fn age(&self) -> Duration {
        Timestamp::now()
            .duration_since(self.at)
            .try_into()
            .unwrap_or_default()
    }
}

impl Index {
    fn add(&mut self, label: String, cause: Cause, sizes: Contents<u64>, place: Place) -> String {
        // A call that is refused and tried again must not push older checkpoints out.
        if let Some(last) = self.entries.last()
            && cause != Cause::Asked
            && last.cause == cause
            && last.place == place
        {
            return last.id.clone();
        }
        self.issued += 1;
        let id = format!("cp-{}", self.issued);
        self.entries.push(Entry {
            id: id.clone(),
            label,
            cause,
            at: Timestamp::now(),
            sizes,
            place,
        });
        id
    }

    /// Drops the oldest entries until the caps hold, and returns the documents that nothing needs
    /// now.
    fn trim(&mut self, caps: Caps) -> Vec<String> {
        self.max_age_seconds = caps.age.as_secs();
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            bytes += entry.sizes.values().flatten().sum::<u64>();
            bytes <= caps.bytes && entry.age() <= caps.age
        };
        let kept = self
            .entries
            .iter()
            .rev()
            .take(caps.count)
            .take_while(fits)
            .count();
        let dropped: Vec<_> = self.entries.drain(..self.entries.len() - kept).collect();
        let mut unused = Vec::new();
        for entry in dropped {
            let is_shared = self.entries.iter().any(|other| other.place == entry.place);
            if let (Place::Document(name), false) = (entry.place, is_shared) {
                unused.push(name);
            }
        }
        unused
    }
}

fn shared_store(cx: &Context) -> Option<Arc<dyn FileCopies>> {
    cx.service().ok()
}

fn map_contents<T, U>(contents: &Contents<T>, mut convert: impl FnMut(&T) -> U) -> Contents<U> {
    contents
        .iter()
        .map(|(path, value)| (path.clone(), value.as_ref().map(&mut convert)))
        .collect()
}

/// Returns `None` if any file cannot be converted.
fn try_map_contents<T, U>(
    contents: &Contents<T>,
    convert: impl Fn(&T) -> Option<U>,
) -> Option<Contents<U>> {
    let mut converted = Contents::new();
    for (path, value) in contents {
        let value = match value {
            Some(value) => Some(convert(value)?),
            None => None,
        };
        converted.insert(path.clone(), value);
    }
    Some(converted)
}
