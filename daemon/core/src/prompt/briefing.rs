//! The trait for writing the system prompt, and what it is told.

use std::path::PathBuf;

use wstack_api::protocol::{AgentMode, Section};
use wstack_api::{Context, Profile, Result};

use crate::guidance::skills::Skill;

/// Writes the system prompt, apart from what plugins add. It is asked at each turn, and may block.
pub trait SystemPromptBuilder: Send + Sync {
    /// Returns the sections. One that differs from the last turn's of the same name is appended to
    /// the conversation.
    fn sections(&self, briefing: &Briefing, cx: &Context) -> Result<Vec<Section>>;
}

/// What a system prompt is written from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Briefing {
    /// How large a prompt the model can use.
    pub profile: Profile,
    /// A file of instructions that hold in every project.
    pub user_instructions: Option<PathBuf>,
    /// The mode, unless it is the default one.
    pub mode: Option<AgentMode>,
    /// The skills, by name.
    pub skills: Vec<Skill>,
}
