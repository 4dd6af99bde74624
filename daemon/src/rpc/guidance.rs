//! Memories, modes and slash commands.

use wstack_api::{MemoryStore, ModeStore, Occasion, blocking};
use wstack_protocol::methods::{
    Done, ListCommands, ListMemories, ListModes, RemoveMemory, ScopedMemory,
};
use wstack_protocol::{AgentMode, CommandInfo, Error, MemoryScope, Result};

use super::Call;
use crate::sessions::{Settings, selection, setup_for};

pub async fn memories(
    Call { daemon, .. }: Call,
    params: ListMemories,
) -> Result<Vec<ScopedMemory>> {
    let store = daemon.projects.of(&params.cwd)?.memory.clone();
    blocking(move || all_memories(&*store)).await
}

pub async fn remove_memory(
    Call { daemon, .. }: Call,
    RemoveMemory { cwd, id }: RemoveMemory,
) -> Result<Done> {
    let store = daemon.projects.of(&cwd)?.memory.clone();
    blocking(move || {
        let scope = all_memories(&*store)?
            .into_iter()
            .find(|it| it.memory.id == id)
            .and_then(|it| it.scope);
        let missing = || {
            Error::not_found(format!("there is no memory `{id}`"))
                .hint("`wstack memory` lists them")
        };
        store.update(scope.ok_or_else(missing)?, &mut |all| {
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

pub async fn modes(Call { daemon, .. }: Call, _: ListModes) -> Result<Vec<AgentMode>> {
    blocking(move || daemon.modes.all()).await
}

pub async fn commands(
    call: Call,
    ListCommands { cwd, env }: ListCommands,
) -> Result<Vec<CommandInfo>> {
    let (scripts, daemon) = (
        call.dynamic_plugins(&cwd, Some(env.clone()), Occasion::Look)
            .await?,
        call.daemon,
    );
    blocking(move || {
        let project = daemon.projects.of(&cwd)?;
        let loaded = daemon.configs.load(&project)?;
        let first_party = selection(&daemon, &loaded)
            .into_iter()
            .flat_map(|it| it.definition.commands());
        let of_plugins = first_party
            .chain(scripts.iter().flat_map(|it| it.commands()))
            .collect();
        let (env, settings) = (
            loaded.config.environment(env),
            Settings {
                cwd,
                ..Settings::default()
            },
        );
        let setup = setup_for(
            &daemon,
            &project,
            loaded,
            &settings,
            env,
            &Default::default(),
        )?;
        Ok(wstack_core::commands::list(
            &setup.call.scope,
            &setup.guidance,
            of_plugins,
        ))
    })
    .await
}
