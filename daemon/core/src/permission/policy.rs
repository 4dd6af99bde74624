//! The questions that the agent asks of a permission policy.

use std::path::Path;

use url::Url;
use wstack_api::{Effects, Error, Result, ToolSpec, Workspace};

use super::outside::Outside;
use super::rule::Rule;

/// Says what calls may do. Only [`judge`](Self::judge) has to be written.
pub trait Policy: Send + Sync {
    /// Decides about a call that the guards have let through.
    fn judge(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> Judgement;

    /// Decides about a call that the user has approved beforehand, and that no person will look at.
    fn judge_approved(
        &self,
        tool: &ToolSpec,
        effects: &Effects,
        workspace: &Workspace,
    ) -> Result<()> {
        match self.judge(tool, effects, workspace) {
            Judgement::Deny(error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the content of this resolved path may reach the model.
    fn may_read(&self, path: &Path, workspace: &Workspace) -> bool {
        path.starts_with(&workspace.root)
    }

    /// Says what a person could open, for a call that is refused only because it reaches outside
    /// the project.
    fn outside(
        &self,
        _tool: &ToolSpec,
        _effects: &Effects,
        _workspace: &Workspace,
    ) -> Option<Outside> {
        None
    }

    /// Whether the content of this resolved path may reach the model once a person has opened it.
    fn may_open(&self, path: &Path, workspace: &Workspace) -> bool {
        self.may_read(path, workspace)
    }

    /// Whether a command that no rule allows needs approval.
    fn asks_about_commands(&self) -> bool {
        true
    }

    /// Whether [`rule_against_reading`](Self::rule_against_reading) can ever find a rule.
    fn has_rules_against_reading(&self) -> bool {
        false
    }

    /// Returns the deny rule that keeps this resolved path's content from the model, also where a
    /// command would show it.
    fn rule_against_reading(&self, _path: &Path, _workspace: &Workspace) -> Option<Rule> {
        None
    }

    /// Whether a person has lifted this guard's block for good, for calls with this subject.
    fn lifts(&self, _guard: &str, _subject: &str) -> bool {
        false
    }

    /// Judges an address that a call comes across as it runs, such as a redirect's.
    fn check_address(&self, _address: &str, _workspace: &Workspace) -> Result<()> {
        Ok(())
    }

    /// Whether an origin that is otherwise closed, such as `http://localhost:3000`, may be reached.
    fn opens_origin(&self, _origin: &str) -> bool {
        false
    }

    /// Judges a sandboxed command's connection to the host and the port of this address.
    fn judge_host(&self, _origin: &Url, _workspace: &Workspace) -> HostAccess {
        HostAccess::Unlisted
    }

    /// Returns the servers that are allowed by both their host and their port.
    fn allowed_servers(&self) -> Vec<Url> {
        Vec::new()
    }

    /// Keeps the rules of an "always" answer. May block.
    fn remember(&self, _rules: &[Rule]) -> Result<()> {
        Ok(())
    }

    /// Keeps the rules of an "everywhere" answer. May block.
    fn remember_everywhere(&self, rules: &[Rule]) -> Result<()> {
        self.remember(rules)
    }

    /// Whether a call that needs approval would do its work unasked under `--auto`.
    fn leaves_to_auto(&self, _tool: &ToolSpec, _effects: &Effects, _workspace: &Workspace) -> bool {
        false
    }
}

/// A policy's decision about a call.
#[derive(Debug)]
pub enum Judgement {
    /// The call runs, and nobody is asked.
    Allow,
    /// The call needs approval.
    Ask {
        /// The rules that would let the same call through next time, if any could.
        always: Vec<Rule>,
    },
    /// The call is refused, and no approval lifts that.
    Deny(Error),
}

/// What a policy says about a host.
#[derive(Debug, Clone, PartialEq)]
pub enum HostAccess {
    /// This rule denies it.
    Denied(Rule),
    /// It needs approval.
    Unlisted,
    /// It may be reached at a public address.
    Public,
    /// It may be reached at a private address too.
    Private,
}
