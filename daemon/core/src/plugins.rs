use std::sync::{Arc, Mutex};

use serde_json::Value;
use wstack_api::protocol::CommandInfo;
use wstack_api::{
    Error, Host, Instance, PluginDefinition, ProjectScope, Result, Store, ToolSpec, lock,
};

/// A plugin to run, with its options.
#[derive(Clone)]
pub struct Selected {
    pub definition: Arc<PluginDefinition>,
    pub options: Value,
}

/// One session's running plugins, in hook order.
pub(crate) struct Plugins {
    running: Mutex<Arc<[Arc<Instance>]>>,
    /// Those that did not start, each with the reason.
    failed: Mutex<Vec<(Arc<PluginDefinition>, String)>>,
    store: Store,
    project: Mutex<Arc<ProjectScope>>,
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

    pub fn change_project(&self, project: Arc<ProjectScope>) {
        let mut running = lock(&self.running);
        *lock(&self.project) = project;
        *running = Arc::default();
    }

    pub fn all(&self) -> Arc<[Arc<Instance>]> {
        lock(&self.running).clone()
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

    pub fn tool(&self, name: &str) -> Result<(Arc<Instance>, Arc<ToolSpec>)> {
        let found = self.all().iter().find_map(|plugin| {
            Some((
                plugin.clone(),
                plugin
                    .tools()
                    .iter()
                    .find(|spec| spec.name == name)?
                    .clone(),
            ))
        });
        found.ok_or_else(|| {
            if let Some((plugin, why)) = lock(&self.failed)
                .iter()
                .find(|(it, _)| it.tools().any(|it| it.name == name))
            {
                return Error::config(format!("the plugin {} did not start: {why}", plugin.name()))
                    .hint(format!("the user can fix `extensions.{}`", plugin.name()));
            }
            let tools = self.tools();
            let hint = wstack_api::suggest(
                name,
                tools.iter().map(|spec| &*spec.name),
                "`tool_search` lists the tools",
            );
            Error::not_found(format!("there is no tool `{name}`")).hint(hint)
        })
    }

    pub fn select(&self, selection: &[Selected], restart: impl Fn(&str) -> bool) -> Result<()> {
        let mut running = lock(&self.running);
        let project = self.project();
        let (mut next, mut failed) = (Vec::new(), Vec::new());
        for Selected {
            definition,
            options,
        } in selection
        {
            let name = definition.name();
            let unchanged = running
                .iter()
                .find(|it| it.is(definition, options) && !restart(name));
            if let Some(instance) = unchanged {
                next.push(instance.clone());
                continue;
            }
            match definition.start(options.clone(), Host::new(name, &self.store, &project)) {
                Ok(instance) => next.push(Arc::new(instance)),
                Err(error) if definition.is_guard() => {
                    return Err(Error::config(format!(
                        "the guard {name} did not start: {}",
                        error.message
                    ))
                    .hint(format!(
                        "fix `extensions.{name}`, or run `wstack plugins disable {name}`"
                    )));
                }
                Err(error) => {
                    tracing::warn!(plugin = name, "did not start: {}", error.message);
                    failed.push((definition.clone(), error.message));
                }
            }
        }
        (*running, *lock(&self.failed)) = (next.into(), failed);
        Ok(())
    }
}
