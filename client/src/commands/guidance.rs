//! `memory`, `modes` and `commands`.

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
        let (connection, cwd) = (cx.connect().await?, cx.cwd()?);
        if let Some(Action::Rm { id }) = self.action {
            return cx.report(&connection.call(RemoveMemory { cwd, id }).await?, |_| {
                output::note("Removed.")
            });
        }
        let row = |ScopedMemory { scope, memory }: &ScopedMemory| {
            let scope = if *scope == Some(MemoryScope::User) {
                "all projects"
            } else {
                "this project"
            };
            [
                memory.id.clone(),
                scope.into(),
                memory.tags.join(", "),
                memory.text.clone(),
            ]
        };
        cx.report(
            &connection.call(ListMemories { cwd }).await?,
            |memories| match memories.is_empty() {
                true => output::note("Nothing is remembered; ask an agent to remember something."),
                false => output::table(["ID", "FOR", "TAGS", "TEXT"], memories.iter().map(row)),
            },
        )
    }
}

pub(super) async fn modes(cx: &Context) -> Result<()> {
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
    cx.report(&cx.connect().await?.call(ListModes {}).await?, |modes| {
        output::table(
            ["ID", "NAME", "READ-ONLY", "TAGS", "DESCRIPTION"],
            modes.iter().map(row),
        );
    })
}

pub(super) async fn commands(cx: &Context) -> Result<()> {
    let row = |it: &CommandInfo| {
        [
            format!("/{}", it.name),
            headline(&it.description, 90),
            it.source.clone(),
        ]
    };
    let commands = cx
        .connect()
        .await?
        .call(ListCommands {
            cwd: cx.cwd()?,
            env: cx.env(),
        })
        .await?;
    cx.report(&commands, |commands| {
        output::table(["COMMAND", "DESCRIPTION", "FROM"], commands.iter().map(row))
    })
}
