//! The part of a scope that the host decides.

use std::path::Path;
use std::sync::Arc;

use wstack_api::protocol::AgentMode;
use wstack_api::{Effects, Environment, Result, ToolSpec, Workspace};
use wstack_sandbox::{Gateway, Network, Sandbox};

use super::{LiveRights, ScopeRights};
use crate::permission::{Judgement, Policy};

/// Where work happens and what it may do.
#[derive(Clone)]
pub struct ScopeSettings {
    /// The project and the working directory.
    pub workspace: Workspace,
    /// The variables. Commands inherit those that are not secret.
    pub env: Environment,
    /// Further values to keep out of the conversation, such as the keys in config.
    pub secrets: Vec<String>,
    /// The umask for new files and commands, if it is not this process's own.
    pub umask: Option<u32>,
    /// Whether programs that the repository chooses may run unasked.
    pub trusted: bool,
    /// The policy, the mode and the sandbox.
    pub rights: LiveRights,
}

impl ScopeSettings {
    /// Returns the present policy.
    pub fn policy(&self) -> Arc<dyn Policy> {
        self.rights.get().policy.clone()
    }

    /// Returns the present mode, unless it is the default one.
    pub fn mode(&self) -> Option<AgentMode> {
        self.rights.get().mode.clone()
    }

    /// Returns the sandbox, if there is one at present.
    pub fn sandbox(&self) -> Option<Arc<Sandbox>> {
        self.rights.get().sandbox.clone()
    }

    /// Whether the mode refuses every call that could change something.
    pub fn is_read_only(&self) -> bool {
        let rights = self.rights.get();
        rights.mode.as_ref().is_some_and(|mode| mode.read_only)
    }

    /// Changes the rights for work that starts with these settings from here on.
    pub fn change_rights(&mut self, change: impl FnOnce(&mut ScopeRights)) {
        let mut rights = ScopeRights::clone(&self.rights.get());
        change(&mut rights);
        self.rights = LiveRights::new(rights);
    }

    /// Gives the work that is running with these settings the rights of `next`, from its next call
    /// on. If it has a sandbox, it keeps that.
    pub fn switch_to(&self, next: &Self) {
        if let Some(folder) = next.workspace.own_temporary.get() {
            _ = self.workspace.own_temporary.set(folder.clone());
        }
        self.rights.switch(ScopeRights::clone(&next.rights.get()));
    }

    /// Whether the work reaches no origin that the user has not opened, as under `--sandbox`.
    pub(crate) fn is_network_closed(&self) -> bool {
        let sandbox = self.sandbox();
        sandbox.is_some_and(|sandbox| sandbox.network() == Network::Closed)
    }

    /// Returns the way from the sandbox's programs to other hosts, if there is one.
    pub(crate) fn gateway(&self) -> Option<Arc<dyn Gateway>> {
        self.sandbox()?.gateway().cloned()
    }

    /// Asks the policy about a call in this workspace.
    pub(crate) fn judge(&self, tool: &ToolSpec, effects: &Effects) -> Judgement {
        self.policy().judge(tool, effects, &self.workspace)
    }

    /// Asks the policy about a call that no person will look at.
    pub(crate) fn judge_approved(&self, tool: &ToolSpec, effects: &Effects) -> Result<()> {
        self.policy().judge_approved(tool, effects, &self.workspace)
    }

    /// Whether the content of this resolved path may reach the model.
    pub(crate) fn may_read(&self, path: &Path) -> bool {
        let rights = self.rights.get();
        let sandbox = rights.sandbox.as_ref();
        rights.policy.may_read(path, &self.workspace)
            && !sandbox.is_some_and(|sandbox| sandbox.hides(path))
    }

    /// Whether the content of this resolved path may reach the model once a person has opened the
    /// file or folder `opened`. What the sandbox hides in such a folder stays hidden.
    pub(crate) fn may_read_within(&self, path: &Path, opened: &Path) -> bool {
        let sandbox = self.sandbox();
        self.policy().may_open(path, &self.workspace)
            && !sandbox.is_some_and(|sandbox| sandbox.hides(path) && !sandbox.hides(opened))
    }
}
