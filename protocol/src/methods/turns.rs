//! Starting, stopping and undoing turns.

use std::path::PathBuf;

use super::{Done, Variables};
use crate::{Amount, UndoReport};

table! {
    methods {
        "turn/start": StartTurn => TurnAccepted,
        "turn/cancel": CancelTurn => TurnCancelled,
        "turn/resume": ResumeTurn => Done,
        "turn/undo": UndoTurn => UndoReport,
        "turn/redo": RedoTurn => UndoReport,
    }
    subscriptions {}
}

wire_structs! {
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

    /// `cwd`, `env`, `model`, `mode`, a true `sandbox`, `verify` and the limits on cost, time,
    /// steps, calls and tokens stay with the session. The rest holds for one turn.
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
        /// Approve writes to the project's files, and commands, which run in the sandbox.
        pub auto: Option<bool>,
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
        /// Confine commands to the project and a temporary folder, with no network. False lifts
        /// that.
        pub sandbox: Option<bool>,
        /// For new files and commands. The daemon's own, if left out.
        pub umask: Option<u32>,
        /// A command that must pass before a turn may end, instead of that in config. An empty one
        /// runs this turn with none, and the session forgets its own.
        pub verify: Option<String>,
        /// The session forgets the limits that earlier turns gave it.
        #[serde(default)]
        pub no_limits: bool,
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

    /// Takes back the file changes of an idle session's last turn that made any. What it removes or
    /// overwrites is saved first.
    pub struct UndoTurn {
        pub session_id: String,
        /// Only these files and folders, absolute or from the project's root, in the last turn that
        /// changed any of them.
        #[serde(default)]
        pub paths: Vec<PathBuf>,
        /// Refuse unless this is that turn, as a dry run named it.
        pub turn_id: Option<String>,
        /// Only report what would be done.
        #[serde(default)]
        pub dry_run: bool,
        /// Give up on files that have been edited since, so that the next undo goes to the turn
        /// before.
        #[serde(default)]
        pub keep_conflicts: bool,
        /// Also take back files that have been edited since.
        #[serde(default)]
        pub force: bool,
    }

    /// Puts back what an idle session's last undo took.
    pub struct RedoTurn {
        #[serde(flatten)]
        pub request: UndoTurn,
    }
}
