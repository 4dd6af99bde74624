//! Memories, modes and slash commands.

use std::path::PathBuf;

use super::{Done, Variables};
use crate::{AgentMode, CommandInfo, Memory, MemoryScope};

table! {
    methods {
        "memory/list": ListMemories => Vec<ScopedMemory>,
        "memory/remove": RemoveMemory => Done,
        "mode/list": ListModes => Vec<AgentMode>,
        "command/list": ListCommands => Vec<CommandInfo>,
    }
    subscriptions {}
}

wire_structs! {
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
        pub memory: Memory,
    }

    /// Lists the modes that a session can be put in.
    pub struct ListModes {}

    /// Lists the slash commands that a prompt in this directory can be, skills included.
    pub struct ListCommands {
        pub cwd: PathBuf,
        pub env: Variables,
    }
}
