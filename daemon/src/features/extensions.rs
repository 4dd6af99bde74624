//! What users add without building wstack: script plugins, shell hooks and MCP servers.

mod mcp;
mod outcome;
mod payloads;
pub mod scripts;
pub mod shell_hooks;

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::Workspace;
use wstack_core::Selected;
use wstack_providers::Connections;

use crate::base::config::Loaded;
use crate::base::storage::Journal;
use crate::sessions::{Additions, Feature, Work};

/// What scripts and shell hooks are told of a turn, or held to, beyond what a context knows.
#[derive(Clone)]
struct Terms {
    transcript: PathBuf,
    limits: scripts::Limits,
    provider_keys: Arc<[String]>,
}

/// Returns the plugins for the MCP servers and the shell hooks in config. The user's own hooks come
/// last, so that their word on approval is about the final input.
pub fn selection(loaded: &Loaded) -> impl Iterator<Item = Selected> {
    let hooks = &loaded.config.section::<shell_hooks::HooksConfig>().hooks;
    mcp::servers(&loaded.config).chain(shell_hooks::selected(hooks))
}

/// Runs MCP servers and shell hooks in each session, and lends them and scripts what they need.
pub struct Extensions {
    /// The connections through which MCP servers are reached.
    pub connections: Arc<Connections>,
}

impl Feature for Extensions {
    fn plugins(&self, loaded: &Loaded) -> Vec<Selected> {
        selection(loaded).collect()
    }

    fn hook_scripts(&self, loaded: &Loaded, workspace: &Workspace) -> Vec<PathBuf> {
        let hooks = &loaded.config.section::<shell_hooks::HooksConfig>().hooks;
        let mut scripts = Vec::from_iter(hooks.iter().flat_map(|hook| hook.scripts(workspace)));
        scripts.extend(mcp::scripts(&loaded.config, workspace));
        scripts
    }

    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let config = &work.config.config;
        additions.services.add(Terms {
            transcript: Journal::path_in(&work.session.directory),
            limits: *config.section(),
            provider_keys: config.provider_keys(work.env).into(),
        });
        additions
            .services
            .add(mcp::loan(&self.connections, work.env));
    }
}
