//! A lock for each session id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use wstack_api::lock;

/// Locks that exist only while someone holds them or waits for them.
#[derive(Default)]
pub struct IdLocks(Mutex<HashMap<String, Weak<AsyncMutex<()>>>>);

impl IdLocks {
    /// Waits for the lock on `id`.
    pub async fn lock(&self, id: &str) -> OwnedMutexGuard<()> {
        self.mutex_for(id).lock_owned().await
    }

    fn mutex_for(&self, id: &str) -> Arc<AsyncMutex<()>> {
        let mut locks = lock(&self.0);
        if let Some(in_use) = locks.get(id).and_then(Weak::upgrade) {
            return in_use;
        }
        locks.retain(|_, mutex| mutex.strong_count() > 0);
        let mutex = Arc::default();
        locks.insert(id.into(), Arc::downgrade(&mutex));
        mutex
    }
}
