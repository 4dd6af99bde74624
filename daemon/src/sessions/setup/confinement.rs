//! Gives a turn its sandbox, and under `--auto` the approvals that the sandbox makes safe.

use std::sync::Arc;

use wstack_api::blocking;
use wstack_core::ScopeSettings;
use wstack_core::permission::{Mode, RulePolicy};
use wstack_protocol::{Error, Result};
use wstack_sandbox::{Network, Sandbox};

use crate::base::sandbox::{Survey, check_apart};
use crate::sessions::{Enclosures, OpenSession};

/// What a turn's options ask of the sandbox.
pub struct Confinement<'a> {
    pub enclosures: &'a Enclosures,
    pub session: &'a OpenSession,
    /// Whether the turn must not start without a sandbox, as under `--sandbox`.
    pub is_required: bool,
    /// Whether commands run unasked if a whole sandbox confines them.
    pub is_auto: bool,
}

impl Confinement<'_> {
    /// Adds the sandbox to a scope whose policy asks about commands.
    pub async fn apply(
        &self,
        mut scope: ScopeSettings,
        policy: Arc<RulePolicy>,
        warnings: &mut Vec<String>,
    ) -> Result<ScopeSettings> {
        if !self.is_required && !self.is_auto {
            return Ok(scope);
        }
        let (sandbox, shortfall) = match self.sandbox(&scope, policy.clone()).await {
            Ok(sandbox) => {
                let shortfall = sandbox.enclosure().shortfall().cloned();
                let sandbox = (self.is_required || shortfall.is_none()).then_some(sandbox);
                (sandbox, shortfall)
            }
            Err(error) if self.is_required => return Err(error),
            Err(error) => (None, Some(error)),
        };
        match shortfall {
            Some(why) if self.is_auto => {
                warnings.push(format!(
                    "`--auto` accepts edits and asks about commands: {why}"
                ));
            }
            Some(why) => {
                warnings.push(format!(
                    "the sandbox only limits writing and sockets: {why}"
                ));
            }
            None if self.is_auto => scope.policy = Arc::new(policy.in_mode(Mode::Auto)),
            None => {}
        }
        if let Some(sandbox) = sandbox {
            let enclosure = sandbox.enclosure();
            if enclosure.shortfall().is_none() {
                let folder = enclosure.site().temporary_folder();
                _ = scope.workspace.own_temporary.set(folder);
            }
            scope.sandbox = Some(Arc::new(sandbox));
        }
        Ok(scope)
    }

    async fn sandbox(&self, scope: &ScopeSettings, policy: Arc<RulePolicy>) -> Result<Sandbox> {
        let project = self.session.project.clone();
        check_apart(&project)?;
        let user_home = scope.workspace.user_home.as_ref();
        if !self.is_required && user_home.is_some_and(|home| home.starts_with(&project.root)) {
            let error = Error::config("the project holds your home directory and its settings");
            return Err(error.hint("work in a folder of its own"));
        }
        let folder = self.session.directory.clone();
        let workspace = scope.workspace.clone();
        let env = scope.env.clone();
        let survey = blocking(move || Ok(Survey::new(project, &folder, workspace, env, policy)));
        let survey = survey.await?;
        let enclosure = self.enclosures.open(self.session, &survey).await?;
        let network = if self.is_required {
            Network::Closed
        } else {
            Network::ByHost
        };
        Ok(Sandbox::new(enclosure, Box::new(survey), network))
    }
}
