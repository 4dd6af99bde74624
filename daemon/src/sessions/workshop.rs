//! Runs the daemon's own programs with a session's rights, outside any turn.

use std::sync::Arc;

use wstack_api::{CancellationToken, Finished, Process, blocking};
use wstack_core::ScopeSettings;
use wstack_core::process::{Launch, Processes};
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Error, Result};
use wstack_sandbox::Site;

use super::setup::Confinement;
use super::{OpenSession, SetupBuilder};
use crate::base::project::Project;

/// A checkout in which programs are confined as a session's own are. It is for commands that run
/// what the session's agent has written, such as tests and git hooks.
pub struct Workshop {
    scope: ScopeSettings,
    processes: Processes,
    session_id: String,
    /// Fires when the daemon stops.
    winding_down: CancellationToken,
}

impl Workshop {
    /// Opens the place where the daemon runs programs with the rights that a turn with these
    /// options would have. That is the session's checkout, or else `scratch`.
    pub async fn open(
        setups: &SetupBuilder,
        session: &OpenSession,
        options: &TurnOptions,
        scratch: Option<Arc<Project>>,
        processes: Processes,
    ) -> Result<Self> {
        let project = scratch.as_ref().unwrap_or(&session.project);
        let settings = session.settings().await;
        let mut loaded = setups.configs.load(project)?;
        let options = settings.complete(options, &loaded.config);
        let variables = setups.secrets.restore(session.id(), &settings.env);
        let env = setups
            .keys
            .complete(loaded.config.environment(variables), &mut Vec::new())
            .await?;
        let for_session = vec![session.agent.rules()];
        // The sandbox also protects the settings in the folders down to the session's own.
        let is_usable = settings.cwd.starts_with(&project.root) && settings.cwd.is_dir();
        let cwd = if is_usable {
            &settings.cwd
        } else {
            &project.root
        };
        let (scope, rules) = setups.scope(project, cwd, env, &options, for_session, &mut loaded)?;
        let confinement = Confinement {
            enclosures: &setups.enclosures,
            registries: &setups.registries,
            session,
            scratch: scratch.as_ref(),
            sponsors: &[],
            scope: &scope,
            rules: &rules,
            is_required: options.sandbox == Some(true),
        };
        let confined = confinement.apply(options.approvals(), None).await?;
        // Where this system has sandboxes, one that fails to open must not set the work free.
        if let Some(why) = confined.shortfall
            && confined.scope.sandbox().is_none()
            && (settings.last_turn.auto == Some(true) || setups.enclosures.has_been_whole())
        {
            return Err(why);
        }
        Ok(Self {
            scope: confined.scope,
            processes,
            session_id: session.id().into(),
            winding_down: session.winding_down().clone(),
        })
    }

    /// Runs a program at the checkout's root, until it ends or `interruption` fires.
    pub async fn run(
        &self,
        process: Process,
        interruption: &CancellationToken,
    ) -> Result<Finished> {
        let sandbox = self.scope.sandbox();
        if let Some(gateway) = sandbox.as_ref().and_then(|sandbox| sandbox.gateway()) {
            gateway.ready().await;
            gateway.take_over();
        }
        let cancellation = self.winding_down.child_token();
        let mut launch = Launch::new(&self.scope.workspace.root, &self.scope.env, &cancellation);
        launch.session_id = &self.session_id;
        launch.umask = self.scope.umask;
        launch.sandbox = sandbox.as_ref();
        let mut running = std::pin::pin!(self.processes.launch(process, &launch));
        if let Some(finished) = interruption.run_until_cancelled(&mut running).await {
            return finished;
        }
        cancellation.cancel();
        running.await
    }

    /// Returns a sentence for each connection that has been refused since it was last asked.
    pub fn take_refusals(&self) -> Vec<String> {
        let blocked = self
            .scope
            .sandbox()
            .and_then(|sandbox| Some(sandbox.gateway()?.take_blocked()));
        blocked
            .into_iter()
            .flatten()
            .map(|blocked| blocked.explanation)
            .collect()
    }

    /// Returns those of the checkout's paths that its programs cannot change. May block.
    pub fn protected_among(&self, mut paths: Vec<String>) -> Vec<String> {
        let Some(sandbox) = self.scope.sandbox() else {
            return Vec::new();
        };
        let layout = sandbox.survey();
        let root = &self.scope.workspace.root;
        let closed = layout.places().filter(|(_, access)| !access.is_writable());
        let closed = closed.filter_map(|(place, _)| place.strip_prefix(root).ok());
        // Where names ignore case, `.Claude` is `.claude`.
        let closed = Vec::from_iter(
            closed.map(|place| wstack_api::with_slashes(place).to_lowercase() + "/"),
        );
        paths.retain(|path| {
            let path = path.to_lowercase() + "/";
            closed
                .iter()
                .any(|place| path.starts_with(place) || place.starts_with(&path))
        });
        paths
    }

    /// Ends whatever still runs in the workshop of a scratch checkout, and deletes its sandbox's
    /// files.
    pub async fn close(self) -> Result<()> {
        let Some(sandbox) = self.scope.sandbox() else {
            return Ok(());
        };
        blocking(move || {
            let enclosure = sandbox.enclosure();
            enclosure.close();
            let folder = &enclosure.site().folder;
            Site::remove(folder)
                .map_err(|cause| Error::io(format!("remove `{}`", folder.display()), cause))
        })
        .await
    }
}
