//! The methods for memories, modes and slash commands.

use wstack_api::{MemoryStore, ModeStore, Occasion, blocking};
use wstack_protocol::methods::{
    Done, ListCommands, ListMemories, ListModes, RemoveMemory, ScopedMemory,
};
use wstack_protocol::{AgentMode, CommandInfo, Error, MemoryScope, Result};

use super::{Call, Table};

pub(super) fn register(table: &mut Table) {
    table.anyone(memories).anyone(modes).anyone(commands);
    table.people(remove_memory);
}

async fn memories(Call { daemon, .. }: Call, params: ListMemories) -> Result<Vec<ScopedMemory>> {
    let store = daemon.projects.of(&params.cwd)?.memory.clone();
    blocking(move || all_memories(&*store)).await
}

async fn remove_memory(Call { daemon, .. }: Call, params: RemoveMemory) -> Result<Done> {
    let store = daemon.projects.of(&params.cwd)?.memory.clone();
    let id = params.id;
    blocking(move || {
        let mut memories = all_memories(&*store)?.into_iter();
        let found = memories.find(|scoped| scoped.memory.id == id);
        let Some(scope) = found.and_then(|scoped| scoped.scope) else {
            let message = format!("there is no memory `{id}`");
            return Err(Error::not_found(message).hint("`wstack memory` lists them"));
        };
        store.update(scope, &mut |all| {
            all.retain(|memory| memory.id != id);
            Ok(())
        })?;
        Ok(Done {})
    })
    .await
}

fn all_memories(store: &dyn MemoryStore) -> Result<Vec<ScopedMemory>> {
    let mut all = Vec::new();
    for scope in [MemoryScope::User, MemoryScope::Project] {
        all.extend(store.load(scope)?.into_iter().map(|memory| ScopedMemory {
            scope: Some(scope),
            memory,
        }));
    }
    Ok(all)
}

async fn modes(Call { daemon, .. }: Call, _: ListModes) -> Result<Vec<AgentMode>> {
    blocking(move || daemon.modes.all()).await
}

async fn commands(call: Call, ListCommands { cwd, env }: ListCommands) -> Result<Vec<CommandInfo>> {
    let asker = call.asker(cwd.clone(), Some(env.clone()));
    let scripts = call.daemon.plugins.dynamic(&asker, Occasion::Look).await?;
    let of_scripts = scripts
        .iter()
        .flat_map(|script| script.commands())
        .collect();
    blocking(move || call.daemon.setups.commands(&cwd, env, of_scripts)).await
}
