//! Gives a turn its rights: the policy for its approvals, its mode, and the sandbox that they need.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::maybe_done;
use wstack_api::blocking;
use wstack_core::permission::{Mode, RulePolicy};
use wstack_core::{LiveRights, ScopeRights, ScopeSettings, Sponsor};
use wstack_protocol::{AgentMode, Approvals, Error, Result};
use wstack_sandbox::{Network, Sandbox, Surveyor};

use crate::base::gateway::{Terms, TurnGateway};
use crate::base::project::Project;
use crate::base::sandbox::{Registries, Survey, SurveyInput, check_apart, folder_in};
use crate::sessions::{Enclosures, OpenSession, directory_in};

/// What a turn's rights are made from, when it is set up and when a person switches it.
pub struct Confinement<'a> {
    pub enclosures: &'a Enclosures,
    pub registries: &'a Arc<Registries>,
    pub session: &'a OpenSession,
    /// A checkout to work in instead of the session's. It gets an enclosure of its own.
    pub scratch: Option<&'a Arc<Project>>,
    /// The sessions that the turn works for, nearest first.
    pub sponsors: &'a [Sponsor],
    /// The turn's scope so far. A sandbox that it has is used again.
    pub scope: &'a ScopeSettings,
    /// The turn's rules, in any mode.
    pub rules: &'a Arc<RulePolicy>,
    /// Whether the turn must have a sandbox with no network, as under `--sandbox`.
    pub is_required: bool,
}

/// A turn's scope with its new rights.
pub struct Confined {
    pub scope: ScopeSettings,
    /// The approvals that hold. Without a whole sandbox, `Auto` becomes `AcceptEdits`.
    pub approvals: Approvals,
    /// Why there is no whole sandbox, though one was asked for.
    pub shortfall: Option<Error>,
}

impl Confined {
    /// Returns what the person is told of a shortfall, given the approvals that they asked for.
    pub fn warning(&self, asked_for: Approvals) -> Option<String> {
        let why = self.shortfall.as_ref()?;
        Some(if asked_for == Approvals::Auto {
            format!("`--auto` accepts edits and asks about commands: {why}")
        } else {
            format!("the sandbox only limits writing and sockets: {why}")
        })
    }
}

impl Confinement<'_> {
    /// Returns the scope for these approvals and this mode. It shares no rights with the given one.
    pub async fn apply(
        &self,
        mut approvals: Approvals,
        mode: Option<AgentMode>,
    ) -> Result<Confined> {
        let mut scope = self.scope.clone();
        scope.workspace.own_temporary = Arc::default();
        let mut sandbox = None;
        let mut shortfall = None;
        if self.is_required || approvals == Approvals::Auto {
            match self.sandbox(&scope).await {
                Ok(found) => {
                    shortfall = found.enclosure().shortfall().cloned();
                    sandbox = (self.is_required || shortfall.is_none()).then_some(found);
                }
                Err(error) if self.is_required => return Err(error),
                Err(error) => shortfall = Some(error),
            }
        }
        if approvals == Approvals::Auto && shortfall.is_some() {
            approvals = Approvals::AcceptEdits;
        }
        if let Some(sandbox) = &sandbox
            && sandbox.enclosure().shortfall().is_none()
        {
            let folder = sandbox.enclosure().site().temporary_folder();
            _ = scope.workspace.own_temporary.set(folder);
        }
        let mut policy = self.rules.in_mode(policy_mode(approvals));
        policy.offers_auto = approvals < Approvals::Auto
            && self.enclosures.may_be_whole()
            && self.check_project().is_ok();
        if approvals == Approvals::Auto
            && let Some(sandbox) = &sandbox
        {
            policy.caches = sandbox.caches();
        }
        scope.rights = LiveRights::new(ScopeRights {
            policy: Arc::new(policy),
            mode,
            sandbox,
        });
        Ok(Confined {
            scope,
            approvals,
            shortfall,
        })
    }

    fn project(&self) -> &Arc<Project> {
        self.scratch.unwrap_or(&self.session.project)
    }

    /// Fails if a sandbox around this project would leave too much within reach.
    fn check_project(&self) -> Result<()> {
        let project = self.project();
        check_apart(project)?;
        let user_home = self.scope.workspace.user_home.as_ref();
        if !self.is_required && user_home.is_some_and(|home| home.starts_with(&project.root)) {
            let error = Error::config("the project holds your home directory and its settings");
            return Err(error.hint("work in a folder of its own"));
        }
        Ok(())
    }

    /// Returns the id of the session whose enclosure the turn uses. A subagent in its parent's
    /// checkout uses its parent's, and so finds the same servers and temporary files.
    fn enclosure_owner(&self) -> &str {
        let root = &self.session.project.root;
        let parents = self.sponsors.iter().map(|sponsor| &sponsor.session);
        let sharing = parents.take_while(|parent| parent.summary().project == *root);
        let owner = sharing.last().unwrap_or(&self.session.agent);
        owner.id()
    }

    async fn sandbox(&self, scope: &ScopeSettings) -> Result<Arc<Sandbox>> {
        if let Some(sandbox) = scope.sandbox() {
            return Ok(sandbox);
        }
        self.check_project()?;
        let network = if self.is_required {
            Network::Closed
        } else {
            Network::ByHost
        };
        let owner = self.enclosure_owner();
        let sandbox_folder = folder_in(&match self.scratch {
            Some(scratch) => scratch.state.clone(),
            None => directory_in(&self.session.project.state, owner),
        });
        let input = SurveyInput {
            project: self.project().clone(),
            session_folder: self.session.directory.clone(),
            sandbox_folder: sandbox_folder.clone(),
            workspace: scope.workspace.clone(),
            env: scope.env.clone(),
            policy: self.rules.clone(),
            network,
        };
        // A new enclosure is built while the survey is made.
        let mut surveying = pin!(maybe_done(blocking(move || Ok(Survey::new(input)))));
        let layout = async {
            surveying.as_mut().await;
            match surveying.as_mut().output_mut() {
                Some(Ok(survey)) => Ok(survey.survey()),
                _ => Err(no_survey()),
            }
        };
        let enclosure = match self.scratch {
            Some(scratch) => Enclosures::open_apart(sandbox_folder, &scratch.home, layout).await?,
            None => self.enclosures.open(self.session, owner, layout).await?,
        };
        surveying.as_mut().await;
        let survey = surveying.take_output().ok_or_else(no_survey)??;
        let mut sandbox = Sandbox::new(enclosure.clone(), Box::new(survey), network);
        if enclosure.shortfall().is_none() {
            let terms = self.terms(scope, network);
            let gateway = TurnGateway::open(&enclosure, self.session.id(), owner, terms)?;
            sandbox = sandbox.with_gateway(Arc::new(gateway));
        }
        Ok(Arc::new(sandbox))
    }

    fn terms(&self, scope: &ScopeSettings, network: Network) -> Terms {
        Terms {
            network,
            policy: self.rules.clone(),
            workspace: scope.workspace.clone(),
            env: scope.env.clone(),
            project: self.project().clone(),
            registries: self.registries.clone(),
            session: Arc::downgrade(&self.session.agent),
        }
    }
}

fn no_survey() -> Error {
    Error::failed("cannot work out what the sandbox must hide")
}

fn policy_mode(approvals: Approvals) -> Mode {
    match approvals {
        Approvals::AcceptEdits => Mode::AcceptEdits,
        Approvals::Auto => Mode::Auto,
        Approvals::Yolo => Mode::Yolo,
        _ => Mode::Ask,
    }
}
