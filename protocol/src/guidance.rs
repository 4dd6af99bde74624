//! What shapes an agent's work from one session to the next: memories and modes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Memory {
    pub id: String,
    pub text: String,
    #[serde(rename = "type")]
    pub kind: MemoryKind,
    pub tags: Vec<String>,
    pub priority: MemoryPriority,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MemoryScope {
    /// Every project of this user.
    User,
    Project,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemoryKind {
    #[default]
    Fact,
    Decision,
    Convention,
    Preference,
    Reference,
    AntiPattern,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum MemoryPriority {
    Critical,
    High,
    #[default]
    Medium,
    Low,
}

/// A way of working that a session can be put in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentMode {
    pub id: String,
    pub name: String,
    pub description: String,
    /// Joins the system prompt.
    pub prompt: String,
    pub tags: Vec<String>,
    pub tool_preferences: Vec<String>,
    pub suggested_skills: Vec<String>,
    /// Calls that may change something are refused, also under `yolo`.
    pub read_only: bool,
}
