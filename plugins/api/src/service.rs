//! What the program around the agent lends to plugins.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use wstack_protocol::{Draft, Mail, Sent};

use crate::{BoxFuture, Result};

/// What the program around the agent lends to plugins, one value of each type. The daemon lends an
/// `Arc<dyn Mailbox>`, for one; a program that embeds the agent may lend nothing.
#[derive(Clone, Default)]
pub struct Services(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl Services {
    /// Lends a service, in place of any other of its type.
    pub fn add<T: Clone + Send + Sync + 'static>(&mut self, service: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(service));
    }

    /// Returns the service of this type, if one is lent.
    pub fn get<T: Clone + 'static>(&self) -> Option<T> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }
}

/// The project's mail, from one session's side. A plugin may keep it; it does not hold the session
/// in memory.
pub trait Mailbox: Send + Sync {
    /// Returns the session's own address.
    fn address(&self) -> String;

    /// Sends a message as `plugin:<name>`. A secret in its text is replaced with a marker.
    fn send<'a>(&'a self, plugin: &'a str, draft: Draft) -> BoxFuture<'a, Result<Sent>>;

    /// Returns the session's unread mail, which stays unread.
    fn inbox(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Mail>>>;
}

/// The checkout's store of file contents, which undo uses too. The methods may block.
pub trait FileCopies: Send + Sync {
    /// Stores each of the contents under its digest.
    fn save(&self, contents: &[Arc<[u8]>]) -> Result<SavedCopies>;

    /// Returns whether the store has a copy with this digest.
    fn has(&self, digest: &str) -> bool;

    /// Returns the contents with this digest, or `None` if the copy has expired or is damaged.
    fn load(&self, digest: &str) -> Option<Vec<u8>>;
}

/// Copies that have just been saved.
pub struct SavedCopies {
    /// The digest of each of the contents, in their order.
    pub digests: Vec<String>,
    /// Keeps the copies in the store. Drop it once a checkpoint names them.
    pub hold: Arc<dyn Any + Send + Sync>,
}
