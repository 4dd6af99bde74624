//! Plugins whose tools and hooks are known only once they run: scripts, shell hooks and MCP
//! servers.

use std::sync::Arc;

use serde_json::Value;

use crate::{BoxFuture, Context, Error, Plan, Response, Result, ToolSpec};

/// Made with [`PluginDefinition::dynamic`](crate::PluginDefinition::dynamic). It keeps its own time
/// limits.
pub trait Dynamic: Send + Sync + 'static {
    /// Gets ready as far as the occasion needs.
    fn wake<'a>(&'a self, _occasion: Occasion<'a>, _cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Whether its hook at this point has anything to do.
    fn listens(&self, point: &str) -> bool;

    fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        Arc::default()
    }

    /// The name and the help of each slash command.
    fn commands(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn prepare<'a>(
        &'a self,
        tool: &'a str,
        _input: &'a Value,
        _cx: &'a Context,
    ) -> BoxFuture<'a, Result<Plan<'a>>> {
        Box::pin(async move { Err(Error::not_found(format!("there is no tool `{tool}`"))) })
    }

    fn run_command<'a>(
        &'a self,
        name: &'a str,
        _arguments: &'a str,
        _cx: &'a Context,
    ) -> BoxFuture<'a, Result<Response>> {
        Box::pin(async move { Err(Error::not_found(format!("there is no command `/{name}`"))) })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Occasion<'a> {
    /// A turn or a direct call begins. An error ends it.
    Turn,
    /// Its hooks and slash commands are about to be looked through.
    Look,
    /// No plugin has this tool yet. An error is the call's result.
    Call(&'a str),
    /// Every tool is about to be listed or searched.
    Search,
}

/// What is known of a dynamic plugin before it runs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Label {
    pub name: String,
    pub description: String,
    /// A running plugin is replaced when this changes.
    pub revision: u64,
    /// It is not the user's own, and hears nothing of what plugins do by themselves.
    pub is_third_party: bool,
}

impl Label {
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            ..Self::default()
        }
    }
}

/// A turn's rights, in a form that a plugin may keep for its timers. It does not hold the session
/// in memory.
pub trait IdleContext: Send + Sync {
    /// Nobody is asked for an approval in this context. `None` once the session has left memory.
    fn context(&self) -> Option<Context>;
}
