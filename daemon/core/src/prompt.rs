//! Writes the system prompt.

mod briefing;
mod coding;
mod instructions;

pub use self::briefing::{Briefing, SystemPromptBuilder};
pub use self::coding::CodingPrompt;
