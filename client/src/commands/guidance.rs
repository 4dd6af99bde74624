//! `wstack memory`, `wstack modes` and `wstack commands`.

use clap::{Args, Subcommand};
use wstack_protocol::methods::{ListCommands, ListMemories, ListModes, RemoveMemory, ScopedMemory};
use wstack_protocol::text::headline;
use wstack_protocol::{AgentMode, CommandInfo, MemoryScope, Result};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Memory {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List what is remembered for you and for this project (the default)
    List,
    /// Remove one memory
    #[command(alias = "remove")]
    Rm { id: String },
}

impl Memory {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let cwd = cx.cwd()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let memories = cx.call(ListMemories { cwd }).await?;
                cx.report(&memories, |memories| list_memories(memories))
            }
            Action::Rm { id } => {
                let removed = cx.call(RemoveMemory { cwd, id }).await?;
                cx.report(&removed, |_| output::note("Removed."))
            }
        }
    }
}

fn list_memories(memories: &[ScopedMemory]) {
    if memories.is_empty() {
        output::note("Nothing is remembered; ask an agent to remember something.");
        return;
    }
    let row = |ScopedMemory { scope, memory }: &ScopedMemory| {
        let scope = match scope {
            Some(MemoryScope::User) => "all projects",
            _ => "this project",
        };
        [
            memory.id.clone(),
            scope.into(),
            memory.tags.join(", "),
            memory.text.clone(),
        ]
    };
    output::table(["ID", "FOR", "TAGS", "TEXT"], memories.iter().map(row));
}

pub(super) async fn modes(cx: &Context) -> Result<()> {
    let modes = cx.call(ListModes {}).await?;
    let row = |mode: &AgentMode| {
        let read_only = if mode.read_only { "yes" } else { "no" };
        [
            mode.id.clone(),
            mode.name.clone(),
            read_only.into(),
            mode.tags.join(", "),
            headline(&mode.description, 100),
        ]
    };
    let header = ["ID", "NAME", "READ-ONLY", "TAGS", "DESCRIPTION"];
    cx.report(&modes, |modes| output::table(header, modes.iter().map(row)))
}

pub(super) async fn commands(cx: &Context) -> Result<()> {
    let list = ListCommands {
        cwd: cx.cwd()?,
        env: cx.env(),
    };
    let commands = cx.call(list).await?;
    let row = |command: &CommandInfo| {
        [
            format!("/{}", command.name),
            headline(&command.description, 90),
            command.source.clone(),
        ]
    };
    let header = ["COMMAND", "DESCRIPTION", "FROM"];
    cx.report(&commands, |commands| {
        output::table(header, commands.iter().map(row))
    })
}
