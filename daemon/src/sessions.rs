//! Sessions: loading, creating and removing them, and stopping their work.
//!
//! [`SessionRegistry`] finds sessions, [`Admission`] lets work begin, and an [`OpenSession`] takes
//! turns. This layer knows features only through the [`Feature`] trait.

mod admission;
mod chat_history;
mod create;
mod enclosures;
mod feature;
mod id_locks;
mod open;
mod queue;
mod registry;
mod resumables;
mod resumer;
pub mod rights;
mod runs;
mod settings;
mod setup;
mod store;
mod switch;
mod terms;
mod turn_handle;
mod workshop;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::{blocking, follow_links};
use wstack_core::Control;
use wstack_protocol::methods::{ResumeTurn, StopMode, Variables};
use wstack_protocol::{Approvals, Error, Origin, Outcome, Result, SessionHeader};
use wstack_tools::BackgroundJobs;

pub use self::admission::Admission;
pub use self::create::{Base, Checkout, CheckoutMaker, CheckoutRequest, NewSession, check_name};
pub use self::enclosures::Enclosures;
pub use self::feature::{Additions, Feature, Features, FollowUp, Removal, Work};
use self::id_locks::IdLocks;
pub use self::open::{OpenSession, SessionServices};
pub use self::registry::SessionRegistry;
use self::resumables::Marker;
pub use self::resumables::Resumables;
pub use self::resumer::Resumer;
pub use self::runs::{OnStop, Run, RunEnd, Runs};
pub use self::settings::{Secrets, Settings};
pub use self::setup::{EarlierWork, Initiator, SetupBuilder};
use self::store::SessionStorage;
pub use self::store::{SharedResources, directory_in};
pub use self::switch::Switch;
pub use self::turn_handle::TurnHandle;
pub use self::workshop::Workshop;
use crate::base::config::ConfigLoader;
use crate::base::project::{Project, Projects};
use crate::base::storage::Journal;

/// Brings sessions into memory, makes new ones and removes old ones.
///
/// Each of these holds a lock on the one session's id, so a slow disk or a long journal holds up no
/// other session.
pub struct Sessions {
    registry: Arc<SessionRegistry>,
    storage: SessionStorage,
    services: SessionServices,
    projects: Arc<Projects>,
    configs: Arc<ConfigLoader>,
    secrets: Arc<Secrets>,
    background: Arc<BackgroundJobs>,
    locks: IdLocks,
}

impl Sessions {
    /// Creates the service. It takes its projects, config and secrets from `services.setups`.
    pub fn new(
        registry: Arc<SessionRegistry>,
        services: SessionServices,
        resources: SharedResources,
        background: Arc<BackgroundJobs>,
    ) -> Self {
        Self {
            storage: SessionStorage::new(&registry, resources),
            projects: services.setups.projects.clone(),
            configs: services.setups.configs.clone(),
            secrets: services.setups.secrets.clone(),
            registry,
            services,
            background,
            locks: IdLocks::default(),
        }
    }

    /// Returns the registry, which finds and lists sessions without loading them.
    pub fn registry(&self) -> &Arc<SessionRegistry> {
        &self.registry
    }

    /// Returns the secret variables that the daemon holds.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Returns the gate that new work passes.
    pub fn admission(&self) -> &Arc<Admission> {
        &self.services.admission
    }

    /// Returns the ids of the sessions that have a turn which would go on after a crash.
    pub fn with_resumable_turns(&self) -> BTreeSet<String> {
        self.services.resumables.session_ids()
    }

    /// Returns the session with this id, name or start of an id, and loads it if need be.
    pub async fn open(&self, reference: &str) -> Result<Arc<OpenSession>> {
        let stored = self.registry.find(reference, None)?;
        self.projects.check_folder(&stored.project)?;
        let Some(session) = self.registry.in_memory(&stored.id) else {
            return self.load(&stored.id).await;
        };
        let project = self.projects.at(session.agent.summary().project);
        let session = session.move_to(project).await;
        self.registry.keep(&session);
        Ok(session)
    }

    async fn load(&self, id: &str) -> Result<Arc<OpenSession>> {
        let _only_loader = self.locks.lock(id).await;
        if let Some(session) = self.registry.in_memory(id) {
            self.registry.keep(&session);
            return Ok(session);
        }
        // It may have moved, or been removed, since it was found.
        let root = self.registry.find(id, None)?.project;
        let project = self.projects.at(root);
        let stored = self.storage.load(id, &project).await?;

        let mut summary = stored.agent.summary();
        let folder = self.projects.folders().get_or_new(&project.root);
        folder.locate(&mut summary);
        stored
            .agent
            .set_place(summary.project, summary.main_checkout);

        let session = OpenSession::new(stored, project, self.services.clone());
        session.recover().await?;
        self.registry.keep(&session);
        Ok(session)
    }

    /// Makes a session for a person, an agent or a job.
    pub async fn create(&self, new: NewSession) -> Result<Arc<OpenSession>> {
        if let Some(name) = &new.name {
            check_name(name)?;
        }
        Approvals::check_one_of(new.auto, new.yolo)?;
        let id = new.id.unwrap_or_else(wstack_core::new_id);
        let mut project = self.projects.of(&new.cwd)?;
        let config = self.configs.load(&project)?.config;
        let env = config.environment(new.env);

        let mut cwd = follow_links(&new.cwd);
        let mut branch = None;
        let mut base = None;
        if let Some(maker) = &new.checkout {
            let request = CheckoutRequest {
                project: &project,
                config: &config,
                session_id: &id,
                session_name: new.name.as_deref(),
                env: &env,
                start: new.start.as_deref(),
                like: new.like.as_deref(),
            };
            let checkout = maker.make(request).await?;
            cwd = checkout.counterpart(&cwd, &project.root);
            project = self.projects.of(&cwd)?;
            branch = Some(checkout.branch);
            base = Some(checkout.base);
        }

        let _admitted = self.admission().admit().await?;
        let settings = Settings {
            cwd,
            env: env.public().clone(),
            model: new.model,
            yolo: new.yolo,
            auto: new.auto,
            role: new.role,
            base,
            ..Settings::default()
        };
        let header = SessionHeader {
            name: new.name,
            origin: new.origin,
            parent: new.parent,
            branch,
            ..SessionHeader::default()
        };
        let _no_loading = self.locks.lock(&id).await;
        let session = self.store_new(&id, project, header, settings).await?;
        self.secrets.keep(&id, &env);
        Ok(session)
    }

    /// Returns the project's session for the tool calls that a person types. It lets one command
    /// `read` a file and the next one `edit` it.
    pub async fn for_typed_calls(&self, project: Arc<Project>) -> Result<Arc<OpenSession>> {
        let id = format!("tools-{}", wstack_protocol::path_digest(&project.origin));
        let header = SessionHeader {
            origin: Origin::Tools,
            ..SessionHeader::default()
        };
        self.open_or_create(&id, project, header).await
    }

    /// Returns a session with a fixed id, which is made the first time that it is asked for.
    pub async fn open_or_create(
        &self,
        id: &str,
        project: Arc<Project>,
        header: SessionHeader,
    ) -> Result<Arc<OpenSession>> {
        let only_creator = self.locks.lock(id).await;
        if self.registry.in_memory(id).is_none() && !store::exists(&project, id) {
            let settings = Settings::working_in(&project.root);
            return self.store_new(id, project, header, settings).await;
        }
        drop(only_creator);
        self.open(id).await
    }

    /// Stores a new session and keeps it in memory. The caller holds the lock on its id.
    async fn store_new(
        &self,
        id: &str,
        project: Arc<Project>,
        header: SessionHeader,
        settings: Settings,
    ) -> Result<Arc<OpenSession>> {
        let stored = self.storage.create(id, &project, header, settings).await?;
        let session = OpenSession::new(stored, project, self.services.clone());
        self.registry.keep(&session);
        Ok(session)
    }

    /// Switches a session's turns, and then the tasks of its subagents of every generation. A
    /// failure in one session does not keep the others from changing.
    pub async fn switch(&self, session: &Arc<OpenSession>, switch: &Switch) -> Result<()> {
        let mut outcome = session.switch(switch).await;
        let mut parents = vec![session.clone()];
        while let Some(parent) = parents.pop() {
            let Some(turn) = parent.running_turn() else {
                continue;
            };
            for child in self.registry.loaded() {
                if child.agent.summary().parent.as_deref() == Some(parent.id()) {
                    let inherited = Switch::to_parents(&turn.handle.options());
                    outcome = outcome.and(child.switch(&inherited).await);
                    parents.push(child);
                }
            }
        }
        outcome
    }

    /// Removes a session and its subagents of every generation, or nothing if one is running.
    pub async fn remove_with_subagents(&self, reference: &str) -> Result<()> {
        let family = self.registry.family(self.registry.find(reference, None)?)?;
        for member in &family {
            if let Some(session) = self.registry.in_memory(&member.id) {
                session.check_idle()?;
            }
        }
        // The parent goes last, so that repeating the command finishes what a crash cut short.
        for member in family.iter().rev() {
            self.remove(&member.id).await?;
        }
        Ok(())
    }

    /// Removes one idle session, with every copy of its words that wstack made. Its subagents stay.
    pub async fn remove(&self, reference: &str) -> Result<()> {
        let summary = self.registry.find(reference, None)?;
        let id = summary.id.as_str();
        let _no_loading = self.locks.lock(id).await;
        if let Some(session) = self.registry.in_memory(id) {
            session.retire().await?;
        }
        self.registry.evict(id);
        self.secrets.forget(id);
        let resumables = &self.services.resumables;
        resumables.remove_where(|record| record.session_id == id);
        self.end_programs(id).await?;

        let project = self.projects.at(summary.project);
        let directory = directory_in(&project.state, id);
        let removal = Removal {
            session_id: id,
            project: &project,
            directory: &directory,
        };
        let mut follow_ups = Vec::new();
        for feature in self.services.features.all() {
            follow_ups.extend(feature.removing(removal).await?);
        }
        let history = project.home.chat_history();
        blocking(move || {
            chat_history::erase_prompts(&history, &Journal::path_in(&directory))?;
            store::erase(&directory)
        })
        .await?;
        self.registry.forget(id)?;
        for follow_up in follow_ups {
            follow_up.await?;
        }
        Ok(())
    }

    /// Ends a session's background commands, and whatever else runs in its sandbox.
    pub async fn end_programs(&self, id: &str) -> Result<()> {
        self.background.end_with(id).await;
        self.services.setups.enclosures.close(id).await
    }

    /// Returns the variables of a session's last turn, without loading the session. May block.
    pub fn variables(&self, id: &str) -> Result<Variables> {
        let project = self.projects.at(self.registry.find(id, None)?.project);
        let settings = Settings::load(&directory_in(&project.state, id))?;
        Ok(self.secrets.restore(id, &settings.unwrap_or_default().env))
    }

    /// Whether a turn or a program is using a session's sandbox.
    pub fn is_sandbox_used(&self, id: &str) -> bool {
        let enclosures = &self.services.setups.enclosures;
        enclosures.is_used(id, &self.registry.loaded())
    }

    /// Deletes the temporary files and the caches of a sandbox that nothing is using. The session's
    /// next turn gets a new one.
    pub async fn clear_sandbox(&self, id: &str, folder: PathBuf) -> Result<()> {
        let enclosures = &self.services.setups.enclosures;
        enclosures.clear(id, &self.registry.loaded(), folder).await
    }

    /// Ends or suspends all work. Returns once nothing runs, with the turns that a client should
    /// give to the next daemon.
    pub async fn stop(&self, mode: StopMode) -> Result<Vec<ResumeTurn>> {
        self.admission().close(mode).await?;
        let resumables = &self.services.resumables;
        match mode {
            StopMode::Suspend => {
                resumables.mark(Marker::Restarting);
                return Ok(self.wind_down(Control::suspend, Control::suspend).await);
            }
            StopMode::IfIdle => {}
            _ => {
                resumables.unmark(Marker::Restarting);
                resumables.remove_where(|record| !record.options.durable);
                for session in self.registry.loaded() {
                    // The next daemon ends the turn if this one cannot.
                    _ = session.close_for_stop().await;
                }
            }
        }
        self.wind_down(set_aside, interrupt).await;
        Ok(Vec::new())
    }

    /// Ends all work at once, as at a logout. The next daemon resumes the unattended turns.
    pub async fn shut_down(&self) -> Result<()> {
        self.admission().close(StopMode::Interrupt).await?;
        self.wind_down(set_aside, interrupt).await;
        Ok(())
    }

    /// Stops each turn that has a record in one way, and all other work in another. Returns once
    /// nothing runs, with the turns that are still open.
    async fn wind_down(
        &self,
        stop_resumable: fn(&Control),
        stop_other: fn(&Control),
    ) -> Vec<ResumeTurn> {
        let admission = self.admission();
        let sessions = self.registry.loaded();
        for turn in sessions.iter().flat_map(|session| session.turns()) {
            if self.services.resumables.holds(&turn.id) {
                stop_resumable(&turn.control);
            } else {
                stop_other(&turn.control);
            }
        }
        for control in admission.direct_calls() {
            stop_other(&control);
        }
        admission.winding_down().cancel();
        for session in &sessions {
            session.end_parked_turn_if_stopped();
        }
        admission.drained().await;
        let open = sessions.iter().flat_map(|session| session.hand_over());
        open.collect()
    }
}

fn set_aside(control: &Control) {
    control.set_aside(stopped());
}

fn interrupt(control: &Control) {
    control.stop(Outcome::Interrupted, stopped());
}

fn stopped() -> Error {
    Error::failed("the daemon was stopped").hint("the session can be continued")
}
