//! What users add without building wstack: script plugins, shell hooks and MCP servers.

mod mcp;
mod outcome;
mod payloads;
pub mod scripts;
pub mod shell_hooks;

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::{Environment, Services};
use wstack_core::Selected;

use crate::base::config::Loaded;
use crate::daemon::Daemon;

/// What scripts and shell hooks are told of a turn, or held to, beyond what a context knows.
#[derive(Clone)]
struct Terms {
    transcript: PathBuf,
    /// In Claude Code's words.
    permission_mode: &'static str,
    limits: scripts::Limits,
    provider_keys: Arc<[String]>,
}

/// The user's own hooks come last, so that their word on approval is about the final input.
pub fn selection(loaded: &Loaded) -> impl Iterator<Item = Selected> {
    mcp::servers(&loaded.config).chain(shell_hooks::selected(
        &loaded.config.section::<shell_hooks::HooksConfig>().hooks,
    ))
}

pub fn loans(
    daemon: &Daemon,
    loaded: &Loaded,
    env: &Environment,
    transcript: PathBuf,
    options: &wstack_protocol::methods::TurnOptions,
) -> impl FnOnce(&mut Services) + use<> {
    let permission_mode = match (options.yolo, options.accept_edits) {
        (Some(true), _) => "bypassPermissions",
        (_, true) => "acceptEdits",
        _ => "default",
    };
    let (limits, provider_keys) = (
        *loaded.config.section::<scripts::Limits>(),
        loaded.config.provider_keys(env).into(),
    );
    let for_servers = mcp::loan(&daemon.models.connections, env);
    move |services| {
        services.add(Terms {
            transcript,
            permission_mode,
            limits,
            provider_keys,
        });
        services.add(for_servers);
    }
}
