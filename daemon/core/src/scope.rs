//! Where work happens and what it may do: workspace, environment, rights, sandbox and scrubbing.

mod addresses;
mod redactor;
mod rights;
mod settings;

use std::sync::Arc;

use wstack_api::{CancellationToken, Finished, Process, Result, Started};
use wstack_sandbox::Sandbox;

pub(crate) use self::addresses::{Addresses, needing_approval};
pub(crate) use self::redactor::Redactor;
pub use self::redactor::{KnownSecrets, SecretScrubber};
pub use self::rights::{LiveRights, ScopeRights};
pub use self::settings::ScopeSettings;
use crate::hooks::Hooks;
use crate::process::{Launch, Processes};
use crate::session::Family;

/// The surroundings of a piece of work, whether that is a turn, a direct call or a plugin's timer.
pub(crate) struct Scope {
    /// The workspace, the environment and the rights.
    pub settings: Arc<ScopeSettings>,
    /// Keeps secrets out of what is stored and sent.
    pub redactor: Arc<Redactor>,
    /// Knows where the work may connect.
    pub addresses: Addresses,
    processes: Processes,
    session_id: String,
    cancellation: CancellationToken,
}

impl Scope {
    /// Builds a scope whose programs end when `cancellation` fires.
    pub fn new(
        settings: ScopeSettings,
        family: &Family,
        hooks: Arc<Hooks>,
        scrubber: Arc<dyn SecretScrubber>,
        cancellation: CancellationToken,
    ) -> Self {
        let settings = Arc::new(settings);
        let session = &family.own;
        Self {
            redactor: Arc::new(Redactor::new(session, settings.clone(), hooks, scrubber)),
            addresses: Addresses::new(settings.clone(), family.clone()),
            processes: session.processes.clone(),
            session_id: session.id().into(),
            cancellation,
            settings,
        }
    }

    /// Runs a program to its end, in the sandbox if there is one.
    pub async fn run(&self, process: Process) -> Result<Finished> {
        let sandbox = self.settings.sandbox();
        let launch = self.launch(sandbox.as_ref());
        self.processes.launch(process, &launch).await
    }

    /// Starts a program that may outlive the work, in the sandbox if there is one.
    pub fn start(&self, process: &Process) -> Result<Started> {
        let sandbox = self.settings.sandbox();
        let launch = self.launch(sandbox.as_ref());
        self.processes.start(process, &launch)
    }

    fn launch<'a>(&'a self, sandbox: Option<&'a Arc<Sandbox>>) -> Launch<'a> {
        Launch {
            cwd: &self.settings.workspace.cwd,
            env: &self.settings.env,
            cancellation: &self.cancellation,
            session_id: &self.session_id,
            umask: self.settings.umask,
            sandbox,
        }
    }
}
