//! The system prompt of a session that was given a role.

use wstack_api::Context;
use wstack_core::prompt::{Briefing, CodingPrompt, SystemPromptBuilder};
use wstack_protocol::{Result, Section};

/// The usual prompt, with this text as its first part.
pub struct OwnRole(pub String);

impl SystemPromptBuilder for OwnRole {
    fn sections(&self, briefing: &Briefing, cx: &Context) -> Result<Vec<Section>> {
        let mut sections = CodingPrompt.sections(briefing, cx)?;
        if let Some(role) = sections.first_mut() {
            role.text.clone_from(&self.0);
        }
        Ok(sections)
    }
}
