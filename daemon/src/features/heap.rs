//! Returns freed memory to the system once the daemon is idle. glibc's allocator would keep it.

use std::future::ready;
use std::sync::Arc;

use wstack_api::BoxFuture;

use crate::sessions::{Feature, OpenSession, SessionRegistry};

/// Trims the heap whenever the last running turn ends.
pub struct HeapTrimmer {
    /// Says whether any session still has a turn.
    pub registry: Arc<SessionRegistry>,
}

impl Feature for HeapTrimmer {
    fn went_idle<'a>(&'a self, _: &'a Arc<OpenSession>) -> BoxFuture<'a, ()> {
        let sessions = self.registry.loaded();
        if !sessions.iter().any(|session| session.has_turns()) {
            tokio::task::spawn_blocking(trim);
        }
        Box::pin(ready(()))
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, and locks what it touches.
    unsafe {
        libc::malloc_trim(0);
    }
}
