//! One turn's use of its session's enclosure.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::process::Command;
use wstack_api::{Workspace, blocking, lock};

use crate::{
    Access, Child, Enclosure, Gateway, Inspector, Layout, Mirror, Provenance, Streams, refusals,
};

/// How often an enclosure is looked after while programs run in it.
const TENDING_INTERVAL: Duration = Duration::from_secs(1);

/// Works out the layout. It is asked before each program starts, since a repository's checkouts
/// and the user's rules change while a turn runs.
pub trait Surveyor: Send + Sync {
    /// Returns the layout as it should be at this moment. It must be quick.
    fn survey(&self) -> Layout;

    /// Returns an inspector that takes the files as they are at this moment for the user's own.
    fn inspector(&self) -> Box<dyn Inspector>;

    /// Returns what tells the user's own protected files from a program's.
    fn provenance(&self) -> Arc<dyn Provenance>;

    /// Returns what keeps the layout's copies in step, if it has any.
    fn mirror(&self) -> Option<Arc<dyn Mirror>>;
}

/// How much of the network beyond their loopback a turn's programs may reach.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Network {
    /// None of it, as under `--sandbox`.
    #[default]
    Closed,
    /// The hosts that the user allows, as under `--auto`.
    ByHost,
}

/// Confines the programs of one turn or direct call.
pub struct Sandbox {
    enclosure: Arc<Enclosure>,
    surveyor: Box<dyn Surveyor>,
    network: Network,
    gateway: Option<Arc<dyn Gateway>>,
    latest: Mutex<Option<Arc<Layout>>>,
}

impl Sandbox {
    /// Returns a sandbox that runs programs in `enclosure`.
    pub fn new(enclosure: Arc<Enclosure>, surveyor: Box<dyn Surveyor>, network: Network) -> Self {
        Self {
            enclosure,
            surveyor,
            network,
            gateway: None,
            latest: Mutex::default(),
        }
    }

    /// Gives its programs a way to other hosts.
    #[must_use]
    pub fn with_gateway(mut self, gateway: Arc<dyn Gateway>) -> Self {
        self.gateway = Some(gateway);
        self
    }

    /// Returns its programs' way to other hosts, if they have one.
    pub fn gateway(&self) -> Option<&Arc<dyn Gateway>> {
        self.gateway.as_ref()
    }

    /// Returns the session's enclosure.
    pub fn enclosure(&self) -> &Arc<Enclosure> {
        &self.enclosure
    }

    /// Returns how much of the network its programs may reach.
    pub fn network(&self) -> Network {
        self.network
    }

    /// Starts a command in the sandbox. It does not start if the system refuses any part.
    pub fn spawn(
        &self,
        command: Command,
        umask: Option<u32>,
        streams: Streams,
    ) -> io::Result<Child> {
        // The lock keeps the inspection from ending between its start and the program's.
        let mut inspection = lock(&self.enclosure.inspection);
        inspection.begin(|| self.surveyor.inspector());
        if let Some(mirror) = self.mirror() {
            // The program may be the one that frees the disk. Its own end reports the failure.
            _ = mirror.sync();
            *lock(&self.enclosure.mirror) = Some(mirror);
        }
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        self.enclosure.system().consult(self.surveyor.provenance());
        let layout = self.survey();
        let child = self.enclosure.spawn(command, umask, streams, &layout);
        if self.enclosure.system().begin_tending() {
            tokio::spawn(tend(self.enclosure.clone()));
        }
        child
    }

    /// Returns what keeps its programs' copies in step, if they work on any. Whoever has waited for
    /// a program has it sync before reporting the end.
    pub fn mirror(&self) -> Option<Arc<dyn Mirror>> {
        let mirror = self.surveyor.mirror()?;
        self.enclosure.is_separate().then_some(mirror)
    }

    /// Works the layout out anew, and returns it.
    pub fn survey(&self) -> Arc<Layout> {
        let mut layout = self.enclosure.complete(self.surveyor.survey());
        layout.set_network(self.network);
        if let Some(gateway) = &self.gateway {
            gateway.lay_out(&mut layout);
        }
        let layout = Arc::new(layout);
        *lock(&self.latest) = Some(layout.clone());
        layout
    }

    /// Whether a resolved path is one that the sandbox hides from its programs.
    pub fn hides(&self, path: &Path) -> bool {
        matches!(
            self.layout().access_to(path),
            Access::Hidden | Access::Sealed | Access::Replaced(_)
        )
    }

    /// Returns the user's caches that its programs see.
    pub fn caches(&self) -> Vec<PathBuf> {
        let layout = self.layout();
        let caches = layout
            .places()
            .filter(|(_, access)| **access == Access::Cache);
        caches.map(|(path, _)| path.to_owned()).collect()
    }

    /// Whether its programs could change what a path leads to.
    pub fn may_write(&self, path: &Path) -> bool {
        self.layout().can_change(path)
    }

    /// Announces that a person has approved a change under this resolved path, so that it is not
    /// taken for the work of a sandboxed program.
    pub fn expect_change(&self, path: &Path) {
        self.enclosure.system().expect_change(path);
        if path.parent().is_none() || path.iter().any(|name| name == ".git") {
            lock(&self.enclosure.inspection).pause();
        }
    }

    /// Returns a sentence for each thing that the sandbox has undone since it was last asked. May
    /// block.
    pub fn take_news(&self) -> Vec<String> {
        let mut news = self.enclosure.system().take_news();
        if let Some(mirror) = self.mirror() {
            news.extend(mirror.take_news());
        }
        let mut inspection = lock(&self.enclosure.inspection);
        news.extend(inspection.take_news(|| self.surveyor.inspector()));
        news
    }

    /// Returns a sentence for each refusal that a command's text and output point to.
    pub fn explain(&self, command: &str, output: &str, workspace: &Workspace) -> Vec<String> {
        if self.enclosure.shortfall().is_some() {
            return refusals::of_weak_enclosure(output);
        }
        refusals::explain(command, output, &self.layout(), workspace)
    }

    fn layout(&self) -> Arc<Layout> {
        let latest = lock(&self.latest).clone();
        latest.unwrap_or_else(|| self.survey())
    }
}

/// Holds an enclosure, and looks after it, until its last program has ended.
async fn tend(enclosure: Arc<Enclosure>) {
    loop {
        tokio::time::sleep(TENDING_INTERVAL).await;
        let enclosure = enclosure.clone();
        let round = blocking(move || {
            let mut inspection = lock(&enclosure.inspection);
            let is_busy = enclosure.system().tend();
            if is_busy {
                inspection.inspect();
            } else {
                inspection.end();
            }
            drop(inspection);
            enclosure.sync_mirror();
            Ok(is_busy)
        });
        if matches!(round.await, Ok(false)) {
            return;
        }
    }
}
