//! Starts, finds and wakes a session's plugins.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use serde_json::Value;
use wstack_api::protocol::CommandInfo;
use wstack_api::{
    Context, Error, Host, Instance, Occasion, PluginDefinition, ProjectScope, Result, Store,
    ToolSpec, lock, suggest,
};

use crate::control::Control;

/// A plugin to run, with its options.
#[derive(Clone)]
pub struct Selected {
    /// The plugin.
    pub definition: Arc<PluginDefinition>,
    /// Its options, as config has them.
    pub options: Value,
}

/// One session's running plugins, in hook order.
pub(crate) struct Plugins {
    running: Mutex<Arc<[Arc<Instance>]>>,
    failed: Mutex<Vec<FailedStart>>,
    store: Store,
    project: Mutex<Arc<ProjectScope>>,
}

/// A plugin that did not start. It is remembered so that a call of one of its tools can say why.
struct FailedStart {
    definition: Arc<PluginDefinition>,
    reason: String,
}

/// A tool, and the plugin that offers it.
pub(crate) struct FoundTool {
    pub plugin: Arc<Instance>,
    pub spec: Arc<ToolSpec>,
}

impl Plugins {
    pub fn new(store: Store, project: Arc<ProjectScope>) -> Self {
        Self {
            running: Mutex::default(),
            failed: Mutex::default(),
            store,
            project: project.into(),
        }
    }

    pub fn project(&self) -> Arc<ProjectScope> {
        lock(&self.project).clone()
    }

    /// Stops the plugins, so that the next selection starts them in this project.
    pub fn change_project(&self, project: Arc<ProjectScope>) {
        let mut running = lock(&self.running);
        *lock(&self.project) = project;
        *running = Arc::default();
    }

    /// Starts, restarts and drops plugins until these are the ones running. Fails, and changes
    /// nothing, if a guard does not start.
    pub fn select(&self, selection: &[Selected], restart: impl Fn(&str) -> bool) -> Result<()> {
        let mut running = lock(&self.running);
        let project = self.project();
        let mut next = Vec::new();
        let mut failed = Vec::new();
        for Selected {
            definition,
            options,
        } in selection
        {
            let name = definition.name();
            let unchanged = running
                .iter()
                .find(|plugin| plugin.is(definition, options) && !restart(name));
            if let Some(plugin) = unchanged {
                next.push(plugin.clone());
                continue;
            }
            match definition.start(options.clone(), Host::new(name, &self.store, &project)) {
                Ok(plugin) => next.push(Arc::new(plugin)),
                Err(error) if definition.is_guard() => {
                    let message = format!("the guard {name} did not start: {}", error.message);
                    let hint =
                        format!("fix `extensions.{name}`, or run `wstack plugins disable {name}`");
                    return Err(Error::config(message).hint(hint));
                }
                Err(error) => {
                    tracing::warn!(plugin = name, "did not start: {}", error.message);
                    failed.push(FailedStart {
                        definition: definition.clone(),
                        reason: error.message,
                    });
                }
            }
        }
        *running = next.into();
        *lock(&self.failed) = failed;
        Ok(())
    }

    pub fn all(&self) -> Arc<[Arc<Instance>]> {
        lock(&self.running).clone()
    }

    pub fn named(&self, name: &str) -> Option<Arc<Instance>> {
        self.all()
            .iter()
            .find(|plugin| plugin.name() == name)
            .cloned()
    }

    pub fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.all()
            .iter()
            .flat_map(|plugin| plugin.tools().to_vec())
            .collect()
    }

    pub fn commands(&self) -> Vec<CommandInfo> {
        self.all()
            .iter()
            .flat_map(|plugin| plugin.commands())
            .collect()
    }

    /// Finds a tool. Of two plugins that offer the name, the earlier one has it.
    pub fn tool(&self, name: &str) -> Result<FoundTool> {
        for plugin in self.all().iter() {
            if let Some(spec) = plugin.tools().iter().find(|spec| spec.name == name) {
                return Ok(FoundTool {
                    plugin: plugin.clone(),
                    spec: spec.clone(),
                });
            }
        }
        Err(self.why_missing(name))
    }

    fn why_missing(&self, tool: &str) -> Error {
        for FailedStart { definition, reason } in lock(&self.failed).iter() {
            if definition.tools().any(|spec| spec.name == tool) {
                let name = definition.name();
                return Error::config(format!("the plugin {name} did not start: {reason}"))
                    .hint(format!("the user can fix `extensions.{name}`"));
            }
        }
        let tools = self.tools();
        let names = tools.iter().map(|spec| spec.name.as_str());
        let hint = suggest(tool, names, "`tool_search` lists the tools");
        Error::not_found(format!("there is no tool `{tool}`")).hint(hint)
    }

    /// Has scripts and servers find out what they offer. They do so one after another, so that of
    /// two that want a name, the earlier one has it.
    pub async fn wake(
        &self,
        occasion: Occasion<'_>,
        cx: &Context,
        control: &Control,
    ) -> Result<()> {
        for plugin in self.all().iter() {
            if plugin.is_dynamic() {
                control.unless_stopped(plugin.wake(occasion, cx)).await??;
            }
        }
        Ok(())
    }

    /// Wakes them all at once, and returns the failures.
    pub async fn wake_together(&self, occasion: Occasion<'_>, cx: &Context) -> Vec<Error> {
        let plugins = self.all();
        let waking: Vec<_> = plugins
            .iter()
            .map(|plugin| plugin.wake(occasion, cx))
            .collect();
        let outcomes = join_all(waking).await;
        outcomes.into_iter().filter_map(Result::err).collect()
    }
}
