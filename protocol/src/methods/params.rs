use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Amount, Decision, MemoryScope, RuleAction, SessionSummary};

pub type Variables = BTreeMap<String, String>;

wire_structs! {
    /// Opens a connection. Only `rpc.discover`, `daemon/status` and `daemon/stop` work without it.
    pub struct Initialize {
        pub protocol_version: u32,
        pub client: ClientInfo,
        /// The value of `WSTACK_SESSION_ID`, when an agent started this client.
        pub agent_session: Option<String>,
    }

    pub struct ClientInfo {
        pub name: String,
        pub version: String,
    }

    pub struct Initialized {
        pub protocol_version: u32,
        pub version: String,
        pub pid: u32,
        /// The daemon's program file has been replaced since it started.
        #[serde(default)]
        pub outdated: bool,
    }

    /// Describes the running daemon.
    pub struct GetDaemonStatus {}

    /// Stops the daemon, and answers once no turn is running.
    pub struct StopDaemon {
        #[serde(default)]
        pub mode: StopMode,
    }

    pub struct DaemonStopped {
        /// Give each of these to `turn/resume` on the next daemon.
        #[serde(default)]
        pub suspended: Vec<ResumeTurn>,
    }

    /// Starts an empty session.
    pub struct CreateSession {
        pub cwd: PathBuf,
        pub env: Variables,
        /// `provider/model`.
        pub model: Option<String>,
        /// Approve every call, in turns that do not say otherwise.
        #[serde(default)]
        pub yolo: bool,
        pub name: Option<String>,
        /// Work in a new git worktree, on a branch of its own.
        #[serde(default)]
        pub worktree: bool,
    }

    pub struct SessionCreated {
        pub session_id: String,
    }

    /// Lists sessions, newest first.
    pub struct ListSessions {
        /// Only the sessions that people started in this directory's project.
        pub cwd: Option<PathBuf>,
        pub limit: Option<usize>,
    }

    /// Finds a session by its id, the start of its id, or its name.
    pub struct GetSession {
        pub session_id: String,
        /// A name is looked for in this directory's project first.
        pub cwd: Option<PathBuf>,
    }

    /// Reads a page of journalled events. An empty page is the end.
    pub struct ReadEvents {
        pub session_id: String,
        #[serde(default)]
        pub after_seq: u64,
    }

    /// Deletes an idle session and its journal.
    pub struct RemoveSession {
        pub session_id: String,
    }

    /// Sends a prompt, and answers once it is on disk. It queues behind a running turn.
    pub struct StartTurn {
        pub session_id: String,
        pub prompt: String,
        /// Sending the same key again returns the first turn and starts nothing.
        pub idempotency_key: Option<String>,
        /// Join the running turn at its next step, if there is one.
        #[serde(default)]
        pub steer: bool,
        #[serde(flatten)]
        pub options: TurnOptions,
    }

    /// `cwd`, `env`, `model`, `mode` and a true `sandbox` stay with the session; the rest holds for one turn.
    #[derive(PartialEq)]
    pub struct TurnOptions {
        pub cwd: Option<PathBuf>,
        pub env: Option<Variables>,
        pub model: Option<String>,
        /// Such as `plan`; `default` leaves the session's mode.
        pub mode: Option<String>,
        /// US dollars that this turn may spend.
        pub max_cost_usd: Option<Amount>,
        /// Wait out a provider's outage even while a client follows the turn.
        #[serde(default)]
        pub unattended: bool,
        /// Approve every call that no guard or deny rule refuses.
        pub yolo: Option<bool>,
        /// Approve writes to the project's files.
        #[serde(default)]
        pub accept_edits: bool,
        /// Rules such as `bash(cargo test)`.
        #[serde(default)]
        pub allow: Vec<String>,
        /// Refuse a call that needs approval instead of waiting for `permission/respond`.
        #[serde(default)]
        pub no_prompts: bool,
        /// Refuse a call whose approval has waited this long.
        pub approval_timeout_ms: Option<u64>,
        pub timeout_ms: Option<u64>,
        pub max_steps: Option<u32>,
        pub max_tool_calls: Option<u32>,
        /// Input and output together.
        pub max_tokens: Option<u64>,
        /// In a subagent's session: its parent pays for the turn, and is asked for its approvals.
        #[serde(default)]
        pub for_parent: bool,
        /// Confine commands to the project and a temporary folder, with no network. False lifts that.
        pub sandbox: Option<bool>,
        /// For new files and commands. The daemon's own, if left out.
        pub umask: Option<u32>,
        /// A command that must pass before the turn may end, instead of that in config. Empty for none.
        pub verify: Option<String>,
    }

    pub struct TurnAccepted {
        pub turn_id: String,
        /// Subscribe from here to see all of the turn that follows.
        #[serde(default)]
        pub after_seq: u64,
    }

    /// Stops one turn, or without `turnId` the running turn and all queued ones.
    pub struct CancelTurn {
        pub session_id: String,
        pub turn_id: Option<String>,
    }

    pub struct TurnCancelled {
        /// Empty when nothing was running.
        pub turn_ids: Vec<String>,
    }

    /// Carries on with a turn that `daemon/stop` suspended.
    pub struct ResumeTurn {
        pub session_id: String,
        pub turn_id: String,
        #[serde(flatten)]
        pub options: TurnOptions,
    }

    /// Takes back the file changes of an idle session's last turn that made any.
    pub struct UndoTurn {
        pub session_id: String,
        /// Refuse unless this is that turn, as a dry run named it.
        pub turn_id: Option<String>,
        /// Only report what would be done.
        #[serde(default)]
        pub dry_run: bool,
        /// Give up on files that have been edited since, so that the next undo goes to the turn before.
        #[serde(default)]
        pub keep_conflicts: bool,
    }

    /// Lists the allow and deny rules that hold in a project.
    pub struct ListRules {
        pub cwd: PathBuf,
    }

    /// Saves a rule for a project, or without `action` removes it.
    pub struct SetRule {
        pub cwd: PathBuf,
        pub rule: String,
        pub action: Option<RuleAction>,
    }

    /// Lists the tools that a session in this directory has.
    pub struct ListTools {
        pub cwd: PathBuf,
        /// With it, MCP servers are started and their tools are listed too.
        pub env: Option<Variables>,
    }

    /// Runs one tool through the whole pipeline, with no model. Asking counts as approving.
    pub struct CallTool {
        pub cwd: PathBuf,
        pub env: Variables,
        pub name: String,
        #[serde(default)]
        pub input: Value,
        /// The project's standing session, if left out.
        pub session_id: Option<String>,
        /// Needed only for `tool/cancel`.
        pub call_id: Option<String>,
        pub umask: Option<u32>,
    }

    /// Stops a running `tool/call`.
    pub struct CancelTool {
        pub call_id: String,
    }

    /// Lists every plugin, enabled or not.
    pub struct ListPlugins {
        pub cwd: PathBuf,
        /// For scripts, which are loaded to find out what they offer.
        pub env: Option<Variables>,
    }

    /// Reports on a project's enabled plugins, counting since the daemon started.
    pub struct GetHealth {
        pub cwd: PathBuf,
        /// For scripts that no session has loaded yet.
        pub env: Option<Variables>,
    }

    /// Looks for the programs that a project's enabled plugins need. It runs none of them.
    pub struct CheckPlugins {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    pub struct Need {
        pub plugin: String,
        /// What was found.
        pub found: Option<String>,
        /// What is missing, and how to get it.
        pub problem: Option<crate::Error>,
        /// Only some tools cannot be used without it.
        pub optional: bool,
    }

    /// Turns a plugin on, in config and in running sessions.
    pub struct EnablePlugin {
        pub cwd: PathBuf,
        pub name: String,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Turns a plugin off, in config and in running sessions.
    pub struct DisablePlugin {
        pub cwd: PathBuf,
        pub name: String,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Restarts one plugin, or all, in a project's sessions with the config and a script's code as they are now.
    pub struct ReloadPlugins {
        pub cwd: PathBuf,
        pub name: Option<String>,
        pub env: Option<Variables>,
    }

    pub struct Reloaded {
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    /// Reads and compiles a third-party plugin, and runs none of it.
    pub struct ExaminePlugin {
        pub cwd: PathBuf,
        pub folder: PathBuf,
    }

    /// Installs and enables a third-party plugin.
    pub struct AddPlugin {
        pub cwd: PathBuf,
        pub env: Option<Variables>,
        /// As `plugins/examine` returned it. If the manifest has changed since, nothing is installed.
        pub plugin: crate::ScriptInfo,
        /// Read its code from its folder at each reload, instead of copying it.
        #[serde(default)]
        pub link: bool,
        #[serde(default)]
        pub scope: Scope,
    }

    /// Uninstalls a third-party plugin. What it has stored stays.
    pub struct RemovePlugin {
        pub cwd: PathBuf,
        pub name: String,
    }

    /// Shows what trusting a project would admit.
    pub struct GetTrust {
        pub cwd: PathBuf,
    }

    /// Trusts a project with the config that `digest` identifies, or without `digest` revokes trust.
    pub struct SetTrust {
        pub cwd: PathBuf,
        pub digest: Option<String>,
    }

    /// Adds up what one session, one project or everything has cost.
    pub struct GetCost {
        pub cwd: Option<PathBuf>,
        pub session_id: Option<String>,
        /// Only this many days, of which today is the last.
        pub days: Option<u32>,
    }

    /// Lists models with their context sizes and prices. Fetches the list first if it is over a day old.
    pub struct ListModels {
        pub cwd: PathBuf,
        pub env: Variables,
        /// Only models with this text in their name, whether or not their provider has a key.
        pub filter: Option<String>,
        /// Fetch the list however new it is, and fail if that fails.
        #[serde(default)]
        pub refresh: bool,
    }

    /// Says which model a turn in this directory would use, or fails as that turn would. It calls no model.
    pub struct ChooseModel {
        pub cwd: PathBuf,
        pub env: Variables,
        pub model: Option<String>,
    }

    /// Offers the starter model if a turn that names none would find no other. It downloads nothing.
    pub struct OfferModel {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    pub struct ChosenModel {
        /// `provider/model`.
        pub model: String,
        /// The largest request, if that is known.
        pub window_tokens: Option<u64>,
    }

    /// Lists the stored keys, without their values.
    pub struct ListKeys {}

    /// Stores a key for all sessions, or without `value` removes it.
    pub struct SetKey {
        pub cwd: PathBuf,
        /// Says where the system keyring is.
        pub env: Variables,
        /// A provider, or a variable such as `NPM_TOKEN`.
        pub name: String,
        pub value: Option<String>,
        /// Use the vault even if there is a keyring.
        #[serde(default)]
        pub vault: bool,
    }

    /// Lists what agents remember for the user and for this project.
    pub struct ListMemories {
        pub cwd: PathBuf,
    }

    /// Removes one memory.
    pub struct RemoveMemory {
        pub cwd: PathBuf,
        pub id: String,
    }

    pub struct ScopedMemory {
        pub scope: Option<MemoryScope>,
        #[serde(flatten)]
        pub memory: crate::Memory,
    }

    /// Lists the modes that a session can be put in.
    pub struct ListModes {}

    /// Lists the slash commands that a prompt in this directory can be, skills included.
    pub struct ListCommands {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    /// Returns the config that a turn in this directory would use.
    pub struct GetConfig {
        pub cwd: PathBuf,
    }

    /// Changes one key of a config file and leaves the rest as written. Without `value`, removes it.
    pub struct SetConfig {
        pub cwd: PathBuf,
        /// The names that lead to the key, outermost first.
        pub key: Vec<String>,
        pub value: Option<Value>,
        #[serde(default)]
        pub scope: Scope,
    }

    pub struct FileChanged {
        pub file: PathBuf,
        /// Why the change may not have the effect that was meant.
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    pub struct Done {}

    /// Replays the journal after `afterSeq`, then the reply so far, then follows.
    pub struct SubscribeToSession {
        /// A person is watching, and is to be asked whether to lift a guard's block.
        #[serde(default)]
        pub attended: bool,
        /// Also get `tool.planned` and `buffer.requested`, and answer the latter. Not for agents.
        #[serde(default)]
        pub editor: bool,
        pub session_id: String,
        #[serde(default)]
        pub after_seq: u64,
    }

    /// Reports each active session, then every change of state in any session.
    pub struct SubscribeToDaemon {}
}

/// Answers a waiting request. The first answer wins.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Respond {
    pub session_id: String,
    /// The oldest waiting request, if left out.
    pub request_id: Option<String>,
    pub decision: Decision,
    /// What the model is told with a denial.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StopMode {
    /// Interrupt running turns.
    #[default]
    Interrupt,
    /// Let each running step finish, and hand the turns back for the next daemon.
    Suspend,
    /// Refuse while anything is running.
    IfIdle,
}

/// Which config file to change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    #[default]
    User,
    /// The user's own settings for one project, kept outside the repository.
    Project,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum DaemonEvent {
    #[serde(rename = "session.state")]
    SessionState { session_id: String, session: Box<SessionSummary> },
    #[serde(rename = "session.removed")]
    SessionRemoved { session_id: String },
    #[serde(other, rename = "unknown")]
    Unknown,
}
