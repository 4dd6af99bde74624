//! Sessions and their journals.

use std::path::PathBuf;

use super::{Done, Variables};
use crate::{Event, SessionSummary};

table! {
    methods {
        "session/create": CreateSession => SessionCreated,
        "session/list": ListSessions => Vec<SessionSummary>,
        "session/get": GetSession => SessionSummary,
        "session/events": ReadEvents => Vec<Event>,
        "session/remove": RemoveSession => Done,
    }
    subscriptions {
        "session/subscribe", "session/event", "session/unsubscribe": SubscribeToSession => Event,
    }
}

wire_structs! {
    /// Starts an empty session.
    pub struct CreateSession {
        pub cwd: PathBuf,
        pub env: Variables,
        /// `provider/model`.
        pub model: Option<String>,
        /// Approve every call, in turns that do not say otherwise.
        #[serde(default)]
        pub yolo: bool,
        /// Approve edits and sandboxed commands, in turns that do not say otherwise.
        #[serde(default)]
        pub auto: bool,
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

    /// Deletes an idle session and its journal, and those of its subagents.
    pub struct RemoveSession {
        pub session_id: String,
    }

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
}
