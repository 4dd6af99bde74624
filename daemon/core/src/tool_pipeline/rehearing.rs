//! Judges a call that waits for approval again, when a person switches its turn's rights.

use std::sync::Arc;

use wstack_api::{Effects, Result, ToolSpec};

use super::confinement;
use super::guards::check_mode;
use crate::permission::Judgement;
use crate::scope::{ScopeRights, ScopeSettings};

/// A call that a switch may settle in place of an answer.
pub(super) struct Rehearing {
    settings: Arc<ScopeSettings>,
    /// The rights that the call is first judged by.
    first: Arc<ScopeRights>,
    effects: Effects,
    /// The tool as the mode sees it.
    tool: ToolSpec,
    /// The tool as the policy sees it. Without it, only an answer can let the call through.
    judged_as: Option<ToolSpec>,
}

impl Rehearing {
    /// Prepares for a call that is about to be judged. So far, a switch can only refuse it.
    pub fn new(settings: &Arc<ScopeSettings>, tool: &ToolSpec, effects: &Effects) -> Self {
        Self {
            settings: settings.clone(),
            first: settings.rights.get(),
            tool: tool.clone(),
            effects: effects.clone(),
            judged_as: None,
        }
    }

    /// Lets a switch also approve the call, if the new policy allows it to this tool.
    pub fn judging_as(self, tool: &ToolSpec) -> Self {
        Self {
            judged_as: Some(tool.clone()),
            ..self
        }
    }

    /// Waits until other rights let the call through, or refuse it.
    pub async fn verdict(&self) -> Result<()> {
        let mut rights = self.first.clone();
        loop {
            rights = self.settings.rights.other_than(&rights).await;
            check_mode(&self.settings, &self.tool, &self.effects)?;
            let Some(tool) = &self.judged_as else {
                continue;
            };
            match self.settings.judge(tool, &self.effects) {
                Judgement::Deny(error) => return Err(error),
                Judgement::Allow if !self.reaches_beyond_sandbox() => return Ok(()),
                _ => {}
            }
        }
    }

    /// Whether the call needs a person because of a sandbox, which the switch may have brought.
    fn reaches_beyond_sandbox(&self) -> bool {
        confinement::reach_beyond(&self.effects, &self.settings).is_some()
    }
}
