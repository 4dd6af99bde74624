//! Starting, stopping and undoing turns.

use std::path::PathBuf;

use super::{Done, Pause, Variables};
use crate::{Amount, Approvals, Result, UndoReport};

table! {
    methods {
        "turn/start": StartTurn => TurnAccepted,
        "turn/cancel": CancelTurn => TurnCancelled,
        "turn/switch": SwitchTurns => Done,
        "turn/resume": ResumeTurn => Done,
        "turn/supply": SupplySecrets => Vec<Supplied>,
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
        /// Go on after a crash or a reboot, pause for a usage limit, and wait out a provider's
        /// outage even while a client follows the turn.
        #[serde(default)]
        pub unattended: bool,
        /// Resume an unattended turn after `daemon/stop` too, and not only after a crash or a
        /// reboot.
        #[serde(default)]
        pub durable: bool,
        /// Approve every call that no guard or deny rule refuses.
        pub yolo: Option<bool>,
        /// Approve writes to the project's files, and commands, which run in the sandbox. False
        /// turns off the `auto` that the session or the config has.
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

    /// Changes the approvals or the mode of the running turn, its subagents' tasks and the queued
    /// turns, from their next call on. A running turn that has a sandbox keeps it.
    pub struct SwitchTurns {
        pub session_id: String,
        /// They also hold for a turn that mail starts, but not for a later `turn/start`.
        pub approvals: Option<Approvals>,
        /// Such as `plan` or `default`. The session keeps it.
        pub mode: Option<String>,
    }

    /// Carries on with a turn that `daemon/stop` suspended.
    pub struct ResumeTurn {
        pub session_id: String,
        pub turn_id: String,
        #[serde(flatten)]
        pub options: TurnOptions,
    }

    /// Gives the secrets among these variables to turns and queued tasks that lost theirs with an
    /// earlier daemon. Those that waited for a key go on. No secret is stored.
    pub struct SupplySecrets {
        /// Names are looked for in this directory's project first.
        pub cwd: PathBuf,
        /// The sessions or tasks. Without any, it means all that wait for a key.
        #[serde(default)]
        pub names: Vec<String>,
        pub env: Variables,
    }

    pub struct Supplied {
        pub session_id: String,
        pub name: Option<String>,
        /// Whether it was waiting for a key.
        pub was_waiting: bool,
        /// Set if it still cannot go on.
        pub pause: Option<Pause>,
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

impl TurnOptions {
    /// Returns the approvals that these options name, which is `Ask` if they name none.
    pub fn approvals(&self) -> Approvals {
        self.approvals_or(Approvals::Ask)
    }

    /// Returns the approvals that these options name, or else `usual` unless they turn that off.
    pub fn approvals_or(&self, usual: Approvals) -> Approvals {
        if self.auto == Some(true) {
            return Approvals::Auto;
        }
        if self.yolo == Some(true) {
            return Approvals::Yolo;
        }
        if self.accept_edits {
            return Approvals::AcceptEdits;
        }
        match usual {
            Approvals::Auto if self.auto == Some(false) => Approvals::Ask,
            Approvals::Yolo if self.yolo == Some(false) => Approvals::Ask,
            usual => usual,
        }
    }

    /// Makes these options name exactly these approvals, whatever the usual ones are.
    pub fn set_approvals(&mut self, approvals: Approvals) {
        self.accept_edits = approvals == Approvals::AcceptEdits;
        self.auto = Some(approvals == Approvals::Auto);
        self.yolo = Some(approvals == Approvals::Yolo);
    }

    /// Fails if these options name both `auto` and `yolo`.
    pub fn check_approvals(&self) -> Result<()> {
        Approvals::check_one_of(self.auto == Some(true), self.yolo == Some(true))
    }
}
