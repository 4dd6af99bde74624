//! The handshake, and the daemon as a whole.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, ResumeTurn, Variables};
use crate::{DaemonStatus, Error, SessionSummary, TaskInfo};

table! {
    methods {
        "initialize": Initialize => Initialized,
        "daemon/status": GetDaemonStatus => DaemonStatus,
        "daemon/stop": StopDaemon => DaemonStopped,
        "daemon/takeOver": TakeOver => Done,
        "sandbox/check": CheckSandbox => SandboxReport,
    }
    subscriptions {
        "daemon/subscribe", "daemon/event", "daemon/unsubscribe": SubscribeToDaemon => DaemonEvent,
    }
}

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
        /// By session id, the secret variables that the daemon held. Give them to
        /// `daemon/takeOver` afterwards. The mode `interrupt` returns none.
        #[serde(default)]
        pub secrets: BTreeMap<String, Variables>,
    }

    /// Gives a new daemon the secrets that `daemon/stop` returned. After a restart, unattended
    /// turns wait up to 20 seconds for this call.
    pub struct TakeOver {
        pub secrets: BTreeMap<String, Variables>,
    }

    /// Opens and probes a sandbox in a scratch folder, to learn what this system offers.
    pub struct CheckSandbox {}

    pub struct SandboxReport {
        pub state: SandboxState,
        /// What the sandbox lacks, and how to get it.
        pub problem: Option<Error>,
        /// The shell commands that do what the problem's hint says, if any can.
        #[serde(default)]
        pub commands: Vec<String>,
    }

    /// Reports each active session, then every change of state in any session.
    pub struct SubscribeToDaemon {}
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StopMode {
    /// Interrupt running turns. The next daemon resumes those that are `durable`.
    #[default]
    Interrupt,
    /// Let each running step finish, and hand the turns back for the next daemon.
    Suspend,
    /// Refuse while anything is running.
    IfIdle,
}

/// How much of a sandbox a system offers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum SandboxState {
    /// It passed its probe, and `--auto` runs commands in it unasked.
    Whole,
    /// It only limits writing and sockets, which is enough for `--sandbox` but not for `--auto`.
    Weak,
    /// There is none, or it did not pass its probe.
    #[default]
    Missing,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum DaemonEvent {
    #[serde(rename = "session.state")]
    SessionState {
        session_id: String,
        session: Box<SessionSummary>,
    },
    #[serde(rename = "session.removed")]
    SessionRemoved { session_id: String },
    /// A task, or another session that has a worktree, has a new state or reason.
    #[serde(rename = "task.state")]
    TaskState { task: Box<TaskInfo> },
    #[serde(other, rename = "unknown")]
    Unknown,
}
