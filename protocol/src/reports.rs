//! What the methods that only look return.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::headline;
use crate::{ModelInfo, Origin, Spend, TurnReport};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    pub id: String,
    pub name: Option<String>,
    pub status: Status,
    /// The start of the first prompt.
    pub title: String,
    pub project: PathBuf,
    pub origin: Origin,
    /// These three are as in `session.created`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main_checkout: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// How the last turn ended.
    #[serde(default)]
    pub outcome: Option<crate::Outcome>,
    /// What was said at the end of that turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    pub model: Option<String>,
    /// The mode of the latest turn, unless that was the default.
    #[serde(default)]
    pub mode: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// The newest event on disk.
    pub last_seq: u64,
    /// By model.
    pub spend: BTreeMap<String, Spend>,
}

/// The end of a turn, short enough for a list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    /// The first line of the last reply, or its last line if that is a question.
    pub answer: String,
    pub is_question: bool,
    /// The first line of the reason why the turn did not complete.
    pub problem: Option<String>,
}

impl Ending {
    const MAX_CHARS: usize = 200;

    /// Returns the ending of the turn that a report is about.
    pub fn of(report: &TurnReport) -> Self {
        let is_question = report.ends_on_question();
        let mut answer = report.answer.trim();
        if is_question {
            answer = answer.lines().last().unwrap_or_default();
        }
        let error = report.error.as_ref();
        Self {
            answer: headline(answer, Self::MAX_CHARS),
            is_question,
            problem: error.map(|error| headline(&error.message, Self::MAX_CHARS)),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Status {
    Running,
    /// A call needs approval, or the turn needs a key.
    Waiting,
    /// The daemon stopped or died during the last turn.
    Interrupted,
    /// The last turn failed.
    Failed,
    #[default]
    #[serde(other)]
    Idle,
}

impl Status {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

/// Whether a tool runs unasked, asks first, or never runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Permission {
    Auto,
    Confirm,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub permission: Permission,
    pub mutating: bool,
    /// Null for a built-in tool.
    pub plugin: Option<String>,
    pub input_schema: Value,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginInfo {
    pub name: String,
    pub description: String,
    pub enabled: bool,
    pub tools: Vec<String>,
    pub hooks: Vec<String>,
    /// The options that config sets.
    pub options: Value,
    pub options_schema: Value,
    /// Set for a third-party plugin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<ScriptInfo>,
}

/// A third-party plugin, as its manifest describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScriptInfo {
    pub name: String,
    pub version: String,
    /// Where its code is read from.
    pub folder: PathBuf,
    pub permissions: ScriptPermissions,
}

/// The rule for a plugin's name, in words for an error's hint.
pub const PLUGIN_NAME_RULE: &str =
    "a plugin's name is up to 40 lower-case letters, digits, `-` and `_`, and starts with a letter";

/// Returns whether a name follows [`PLUGIN_NAME_RULE`].
pub fn is_plugin_name(name: &str) -> bool {
    let is_plain = |letter: char| {
        letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter)
    };
    name.len() <= 40
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(is_plain)
}

/// What a third-party plugin may do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScriptPermissions {
    /// Globs, from the project's root.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Each is `host:port`.
    pub network: Vec<String>,
    /// Names of variables.
    pub env: Vec<String>,
    /// The hook points that it may use; all of them, if null.
    pub hooks: Option<Vec<String>>,
    pub mail: bool,
}

impl Default for ScriptPermissions {
    fn default() -> Self {
        let (read, write, network, env) = Default::default();
        Self {
            read,
            write,
            network,
            env,
            hooks: None,
            mail: true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginHealth {
    pub name: String,
    pub ok: bool,
    pub message: String,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DaemonStatus {
    pub pid: u32,
    pub socket: PathBuf,
    pub version: String,
    pub uptime_ms: u64,
    /// Sessions held in memory.
    pub loaded_sessions: usize,
    /// Sessions with a turn running or queued.
    pub active_sessions: usize,
    /// Its asynchronous tasks. A number that keeps growing is a leak.
    #[serde(default)]
    pub tasks: usize,
    #[serde(default)]
    pub counters: Counters,
}

/// What all sessions have done since the daemon started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Counters {
    pub turns: u64,
    /// Those that a provider charged for.
    pub model_calls: u64,
    pub retries: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub tool_calls: u64,
    /// Calls that failed or were refused.
    pub tool_errors: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleInfo {
    pub rule: String,
    pub action: RuleAction,
    /// The file that holds the rule.
    pub source: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RuleAction {
    Allow,
    Deny,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrustStatus {
    pub project: PathBuf,
    /// Whether the project is trusted with `config` as it is now.
    pub trusted: bool,
    /// The part of the repository's config that needs trust.
    pub config: Value,
    /// Identifies `config`; `trust/set` takes it.
    pub digest: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostReport {
    pub sessions: usize,
    pub total: Spend,
    pub by_model: BTreeMap<String, Spend>,
    /// By date, in the system's time zone.
    #[serde(default)]
    pub by_day: BTreeMap<String, Spend>,
    /// By the project's root.
    #[serde(default)]
    pub by_project: BTreeMap<String, Spend>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelList {
    pub models: Vec<ModelInfo>,
    /// When models.dev was last read. Null if only the bundled table is known.
    #[schemars(with = "Option<String>")]
    pub fetched_at: Option<Timestamp>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyInfo {
    /// The variable that the key stands in for.
    pub variable: String,
    pub place: KeyPlace,
    #[schemars(with = "String")]
    pub stored_at: Timestamp,
    /// Why the keyring was not used, in answer to `auth/set`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum KeyPlace {
    Keyring,
    Vault,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandInfo {
    /// Without the slash.
    pub name: String,
    pub description: String,
    /// A plugin's name, `wstack`, or the file that holds the command or skill.
    pub source: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigReport {
    /// All files merged over the defaults, with keys and headers hidden.
    pub config: Value,
    /// The files that were read, lowest precedence first.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// What an undo or a redo would do, or did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UndoReport {
    pub turn_id: String,
    /// When the turn made its first change.
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub applied: bool,
    pub files: Vec<UndoFile>,
    /// What else cannot be taken back.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UndoFile {
    /// From the project's root.
    pub path: String,
    pub action: UndoAction,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum UndoAction {
    Restore,
    Remove,
    /// Someone has changed the file since, so it stays.
    Conflict,
    /// Writing the file failed.
    Failed,
    /// There is no copy, or the change may be another session's.
    #[serde(other)]
    Unrecoverable,
}

impl UndoAction {
    pub fn changes_file(self) -> bool {
        matches!(self, Self::Restore | Self::Remove)
    }
}
