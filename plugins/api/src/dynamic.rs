//! Plugins whose tools and hooks are known only once they run: scripts, shell hooks and MCP
//! servers.

use std::sync::Arc;

use serde_json::Value;

use crate::{BoxFuture, Context, Error, Plan, Response, Result, ToolSpec};

/// A plugin whose tools and hooks are known only once it runs. It keeps its own time limits.
///
/// [`PluginDefinition::dynamic`](crate::PluginDefinition::dynamic) defines one.
pub trait Dynamic: Send + Sync + 'static {
    /// Gets ready as far as the occasion needs.
    fn wake<'a>(&'a self, _occasion: Occasion<'a>, _cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Returns whether the plugin's hook at this point has anything to do.
    fn listens(&self, point: &str) -> bool;

    /// Returns the tools that the plugin has at this moment.
    fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        Arc::default()
    }

    /// Returns the name and the help of each slash command.
    fn commands(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Works out what a call of one of its tools would do, as
    /// [`Tool::prepare`](crate::Tool::prepare) does.
    fn prepare<'a>(
        &'a self,
        tool: &'a str,
        _input: &'a Value,
        _cx: &'a Context,
    ) -> BoxFuture<'a, Result<Plan<'a>>> {
        Box::pin(async move { Err(Error::not_found(format!("there is no tool `{tool}`"))) })
    }

    /// Runs one of its slash commands.
    fn run_command<'a>(
        &'a self,
        name: &'a str,
        _arguments: &'a str,
        _cx: &'a Context,
    ) -> BoxFuture<'a, Result<Response>> {
        Box::pin(async move { Err(Error::not_found(format!("there is no command `/{name}`"))) })
    }
}

/// The reason for which a dynamic plugin is woken.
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
    /// The name by which config enables the plugin.
    pub name: String,
    /// What the plugin is for.
    pub description: String,
    /// The version of the plugin's code. A running plugin is replaced when this changes.
    pub revision: u64,
    /// Whether the plugin is not the user's own. Such a plugin hears nothing of what plugins do by
    /// themselves.
    pub is_third_party: bool,
}

impl Label {
    /// Returns the label of a plugin that is the user's own.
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
    /// Returns a context in which nobody is asked for an approval, or `None` once the session has
    /// left memory.
    fn context(&self) -> Option<Context>;
}
