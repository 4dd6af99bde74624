//! Shows events to listeners that cannot harm the sender.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{Result, lock};

type Listener<E> = dyn Fn(&E) -> Result<()> + Send + Sync;

/// Shows events to listeners, in the order in which they joined. One that fails or panics is
/// logged, and neither the sender nor the other listeners notice. Clones are the same bus.
///
/// ```
/// let bus = wstack_core::EventBus::<u32>::default();
/// let _broken = bus.listen(|_| panic!("not the sender's problem"));
/// let (sender, received) = std::sync::mpsc::channel();
/// let listening = bus.listen(move |number| {
///     sender.send(*number).map_err(wstack_core::api::Error::failed)
/// });
///
/// bus.emit(&1);
/// drop(listening);
/// bus.emit(&2);
///
/// assert_eq!(Vec::from_iter(received), [1]);
/// ```
pub struct EventBus<E>(Arc<Mutex<Vec<Weak<Listener<E>>>>>);

/// Keeps a listener on its bus.
#[must_use = "dropping it removes the listener"]
pub struct Listening<E> {
    _listener: Arc<Listener<E>>,
}

impl<E: 'static> EventBus<E> {
    /// Adds a listener, for as long as the returned value is held.
    pub fn listen(
        &self,
        listener: impl Fn(&E) -> Result<()> + Send + Sync + 'static,
    ) -> Listening<E> {
        let listener: Arc<Listener<E>> = Arc::new(listener);
        let mut listeners = lock(&self.0);
        listeners.retain(|other| other.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        Listening {
            _listener: listener,
        }
    }

    /// Shows an event to each listener.
    pub fn emit(&self, event: &E) {
        // The list is copied, so that a listener may itself listen or emit.
        let listeners = lock(&self.0).clone();
        for listener in listeners.iter().filter_map(Weak::upgrade) {
            match catch_unwind(AssertUnwindSafe(|| listener(event))) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!("a listener failed: {}", error.message),
                Err(_) => tracing::warn!("a listener panicked"),
            }
        }
    }
}

impl<E> Default for EventBus<E> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<E> Clone for EventBus<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
