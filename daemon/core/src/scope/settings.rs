//! The part of a scope that the host decides.

use std::path::Path;
use std::sync::Arc;

use wstack_api::protocol::AgentMode;
use wstack_api::{Effects, Environment, Result, ToolSpec, Workspace};
use wstack_sandbox::Sandbox;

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
    /// Decides which calls pass, which need approval and which are denied.
    pub policy: Arc<dyn Policy>,
    /// Whether programs that the repository chooses may run unasked.
    pub trusted: bool,
    /// The mode, such as `plan`, unless it is the default one.
    pub mode: Option<AgentMode>,
    /// Confines every program that a tool or a hook runs.
    pub sandbox: Option<Arc<Sandbox>>,
}

impl ScopeSettings {
    /// Whether the mode refuses every call that could change something.
    pub fn is_read_only(&self) -> bool {
        self.mode.as_ref().is_some_and(|mode| mode.read_only)
    }

    /// Asks the policy about a call in this workspace.
    pub(crate) fn judge(&self, tool: &ToolSpec, effects: &Effects) -> Judgement {
        self.policy.judge(tool, effects, &self.workspace)
    }

    /// Asks the policy about a call that no person will look at.
    pub(crate) fn judge_approved(&self, tool: &ToolSpec, effects: &Effects) -> Result<()> {
        self.policy.judge_approved(tool, effects, &self.workspace)
    }

    /// Whether the content of this resolved path may reach the model.
    pub(crate) fn may_read(&self, path: &Path) -> bool {
        let sandbox = self.sandbox.as_ref();
        self.policy.may_read(path, &self.workspace)
            && !sandbox.is_some_and(|sandbox| sandbox.hides(path))
    }
}
