//! Mail, leases and worktrees.

use std::path::PathBuf;

use super::Variables;
use crate::{Draft, Lease, Mail, MailQuery, Member, Sent, WorktreeInfo};

table! {
    methods {
        "mail/send": SendMail => Sent,
        "mail/list": ListMail => Vec<Mail>,
        "mail/ack": AcknowledgeMail => Vec<Mail>,
        "mail/roster": GetRoster => Vec<Member>,
        "lease/claim": ClaimLease => Vec<Lease>,
        "lease/list": ListLeases => Vec<Lease>,
        "lease/release": ReleaseLease => Vec<Lease>,
        "worktree/list": ListWorktrees => Vec<WorktreeInfo>,
        "worktree/remove": RemoveWorktree => WorktreeRemoved,
    }
    subscriptions {
        "mail/subscribe", "mail/message", "mail/unsubscribe": SubscribeToMail => Mail,
    }
}

wire_structs! {
    /// Sends a message as `user`, or as the agent that started the client. Answers once it is on
    /// disk.
    pub struct SendMail {
        pub cwd: PathBuf,
        #[serde(flatten)]
        pub draft: Draft,
    }

    /// Lists the newest messages that match, oldest first.
    pub struct ListMail {
        pub cwd: PathBuf,
        #[serde(flatten)]
        pub query: MailQuery,
    }

    /// Marks messages as read by the caller, and perhaps as dealt with.
    pub struct AcknowledgeMail {
        pub cwd: PathBuf,
        /// Each may be the start of an id.
        pub ids: Vec<String>,
        #[serde(default)]
        pub completed: bool,
        pub outcome: Option<String>,
    }

    /// Lists the project's agents that are running or have been within a day.
    pub struct GetRoster {
        pub cwd: PathBuf,
    }

    /// Reports each new message of the project.
    pub struct SubscribeToMail {
        pub cwd: PathBuf,
        /// First replay the messages after this one.
        pub after_seq: Option<u64>,
    }

    /// Reserves paths for a session, all of them or none.
    pub struct ClaimLease {
        pub cwd: PathBuf,
        pub session_id: String,
        /// Files, folders or globs, from `cwd`.
        pub paths: Vec<String>,
        pub ttl_ms: Option<u64>,
        pub reason: Option<String>,
    }

    /// Lists the leases in a checkout, and then those in the repository's other checkouts.
    pub struct ListLeases {
        pub cwd: PathBuf,
    }

    /// Ends the leases on these paths, or of this session, or both. Returns those that ended. A
    /// person can also end those in the repository's other checkouts.
    pub struct ReleaseLease {
        pub cwd: PathBuf,
        pub session_id: Option<String>,
        #[serde(default)]
        pub paths: Vec<String>,
    }

    /// Lists the worktrees that wstack has made for a project.
    pub struct ListWorktrees {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    /// Removes one with its branch. Refuses if it is in use, or has work that is nowhere else.
    pub struct RemoveWorktree {
        pub cwd: PathBuf,
        pub env: Variables,
        /// Its session's name or id, or its branch with or without `wstack/`.
        pub name: String,
    }

    pub struct WorktreeRemoved {
        /// The folder that its build output and logs were moved to, if it had any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub leftovers: Option<PathBuf>,
    }
}
