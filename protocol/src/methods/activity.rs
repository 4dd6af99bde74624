//! What sessions are doing at this moment.

use super::Done;
use crate::{PermissionRequest, SessionSummary, Timestamp};

table! {
    methods {
        "session/activity": GetActivity => Vec<Activity>,
        "background/stop": StopBackgroundJob => Done,
    }
    subscriptions {}
}

wire_structs! {
    /// Describes each session that is in memory or has a command in the background. It loads none.
    pub struct GetActivity {}

    pub struct Activity {
        pub session: SessionSummary,
        pub calls: Vec<RunningCall>,
        /// Oldest first.
        pub requests: Vec<PermissionRequest>,
        pub background: Vec<BackgroundJob>,
        /// The `verify` command, while it runs.
        pub verifying: Option<String>,
        /// Set while the session's turn cannot go on.
        pub pause: Option<Pause>,
    }

    #[derive(PartialEq)]
    pub struct Pause {
        /// What the turn waits for, and what a person can do about it.
        pub message: String,
        pub hint: Option<String>,
        /// When a usage limit ends. A turn that waits for a key has no such time.
        #[schemars(with = "Option<String>")]
        pub until: Option<Timestamp>,
    }

    pub struct RunningCall {
        pub call_id: String,
        pub name: String,
        pub subject: String,
        #[schemars(with = "String")]
        pub started_at: Timestamp,
    }

    pub struct BackgroundJob {
        pub id: u32,
        /// Its first line.
        pub command: String,
        pub running_ms: u64,
    }

    /// Ends a command that `bash` has left running, and answers once it has ended.
    pub struct StopBackgroundJob {
        pub session_id: String,
        pub id: u32,
    }
}
