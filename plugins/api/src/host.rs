//! What a plugin is given when it starts, and what plugins share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use crate::secrets::Scrubber;
use crate::{Counter, Health, Store, lock};

/// What a plugin may borrow when it starts.
pub struct Host {
    pub(crate) plugin: String,
    pub(crate) session_store: Store,
    pub(crate) project: Arc<ProjectScope>,
    pub(crate) health: Arc<Health>,
}

impl Host {
    /// Returns the host of one plugin in one session.
    pub fn new(plugin: &str, session_store: &Store, project: &Arc<ProjectScope>) -> Self {
        Self {
            plugin: plugin.into(),
            session_store: session_store.for_plugin(plugin, &project.scrubber),
            project: project.clone(),
            health: Arc::new(Health::within(project.health(plugin))),
        }
    }

    /// Returns the root folder of the project.
    pub fn project_root(&self) -> &Path {
        &self.project.root
    }

    /// Returns the scrubber that takes this project's secrets out of a text.
    pub fn scrubber(&self) -> Arc<Scrubber> {
        self.project.scrubber.clone()
    }

    /// Returns a counter that shows in the plugin's health.
    pub fn counter(&self, name: &str) -> Counter {
        self.health.counter(name)
    }

    /// Returns the plugin's health, for problems that no failed hook would show, such as a missing
    /// program.
    pub fn health(&self) -> &Arc<Health> {
        &self.health
    }

    /// Returns the plugin's documents for this session.
    pub fn session_store(&self) -> Store {
        self.session_store.clone()
    }

    /// Returns the plugin's documents that all sessions of the project share.
    pub fn project_store(&self) -> Store {
        self.project
            .store
            .for_plugin(&self.plugin, &self.project.scrubber)
    }

    /// Returns the one `T` that all sessions of this project share, such as an index.
    pub fn project_shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.project.shared.get()
    }

    /// Returns the one `T` that all sessions of the daemon share, such as a rate window.
    pub fn daemon_shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.project.daemon.get()
    }

    /// Runs a timer or watcher for as long as the plugin keeps the handle.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Task {
        Task {
            _handle: AbortOnDropHandle::new(tokio::spawn(task)),
        }
    }
}

/// A plugin's background task, which stops when this is dropped.
#[must_use = "dropping a task stops it"]
pub struct Task {
    _handle: AbortOnDropHandle<()>,
}

/// What the plugins of one project have in common.
pub struct ProjectScope {
    root: PathBuf,
    store: Store,
    scrubber: Arc<Scrubber>,
    shared: Shared,
    daemon: Arc<Shared>,
    health: Mutex<HashMap<String, Arc<Health>>>,
}

impl ProjectScope {
    /// Returns the scope of the project at `root`. `daemon` holds what all projects share.
    pub fn new(root: PathBuf, store: Store, daemon: Arc<Shared>) -> Self {
        let scrubber = Arc::<Scrubber>::default();
        scrubber.add_checkout(&root);
        Self {
            root,
            store,
            scrubber,
            daemon,
            shared: Shared::default(),
            health: Mutex::default(),
        }
    }

    /// Returns the scrubber that takes this project's secrets out of a text.
    pub fn scrubber(&self) -> &Arc<Scrubber> {
        &self.scrubber
    }

    /// Returns one plugin's health over all of the project's sessions.
    pub fn health(&self, plugin: &str) -> Arc<Health> {
        lock(&self.health).entry(plugin.into()).or_default().clone()
    }
}

/// A set of shared values, at most one of each type.
#[derive(Default)]
pub struct Shared(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl Shared {
    /// Returns the value of this type, which is made on first use.
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let value = lock(&self.0)
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Arc::new(T::default()))
            .clone();
        value
            .downcast()
            .expect("values are stored under their own type")
    }
}
