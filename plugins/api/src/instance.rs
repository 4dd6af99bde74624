//! A running plugin, as the agent calls it.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::definition::Running;
use crate::hooks::Point;
use crate::{
    BoxFuture, Context, Error, Health, HookFn, Layer, Occasion, Plan, PluginDefinition, Provider,
    Reply, Request, Response, Result, Stream, ToolSpec, contain, lock,
};

/// A started plugin. Panics and timeouts come back as errors, and show in its health.
pub struct Instance {
    definition: Arc<PluginDefinition>,
    running: Running,
    options: Value,
    health: Arc<Health>,
    layer: Mutex<Layer>,
}

impl Instance {
    pub(crate) fn new(
        definition: Arc<PluginDefinition>,
        running: Running,
        options: Value,
        health: Arc<Health>,
    ) -> Self {
        let layer = Mutex::new(Layer {
            plugin: definition.name().into(),
            ..Layer::default()
        });
        Self {
            definition,
            running,
            options,
            health,
            layer,
        }
    }

    /// Returns the plugin's name.
    pub fn name(&self) -> &str {
        self.definition.name()
    }

    /// Returns whether starting this definition with these options would give the same plugin.
    pub fn is(&self, definition: &PluginDefinition, options: &Value) -> bool {
        let own = &self.definition.label;
        let other = &definition.label;
        own.name == other.name && own.revision == other.revision && self.options == *options
    }

    /// Returns whether the plugin is a [`Dynamic`](crate::Dynamic) one.
    pub fn is_dynamic(&self) -> bool {
        self.running.dynamic.is_some()
    }

    /// Has a dynamic plugin get ready for an occasion. Any other plugin is always ready.
    pub async fn wake(&self, occasion: Occasion<'_>, cx: &Context) -> Result<()> {
        let Some(dynamic) = &self.running.dynamic else {
            return Ok(());
        };
        contain(dynamic.wake(occasion, cx)).await
    }

    /// Returns the tools that the plugin has at this moment.
    pub fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        match &self.running.dynamic {
            Some(dynamic) => dynamic.tools(),
            None => self.definition.parts.tools.clone(),
        }
    }

    /// Returns the slash commands that the plugin has at this moment.
    pub fn commands(&self) -> Vec<wstack_protocol::CommandInfo> {
        let Some(dynamic) = &self.running.dynamic else {
            return self.definition.commands();
        };
        dynamic
            .commands()
            .iter()
            .map(|(name, help)| self.definition.command(name, help))
            .collect()
    }

    fn listens(&self, point: &str) -> bool {
        self.running
            .dynamic
            .as_ref()
            .is_none_or(|dynamic| dynamic.listens(point))
    }

    /// Returns the definition from which the plugin was started.
    pub fn definition(&self) -> &Arc<PluginDefinition> {
        &self.definition
    }

    /// Returns the options with which the plugin was started.
    pub fn options(&self) -> &Value {
        &self.options
    }

    /// Returns the plugin's health in this session.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Returns the plugin itself, if it is a `P`.
    pub fn value<P: Any>(&self) -> Option<&P> {
        self.running.value.downcast_ref()
    }

    /// Returns whether the plugin has a hook at this point.
    pub fn handles<E: Point>(&self) -> bool {
        self.hook::<E>().is_some()
    }

    /// Runs the plugin's hook at this point within its time limit. A plugin without one gives the
    /// default verdict.
    pub async fn fire<E: Point>(&self, event: &E, cx: &Context) -> Result<E::Verdict> {
        let Some(hook) = self.hook::<E>() else {
            return Ok(E::Verdict::default());
        };
        let running = tokio::time::timeout(
            self.running.time_limit,
            contain(async { hook(self, event, cx).await }),
        );
        let verdict = running.await.unwrap_or_else(|_| {
            Err(Error::failed(format!(
                "no answer within {} ms",
                self.running.time_limit.as_millis()
            )))
        });
        self.health.note(E::NAME, &verdict);
        verdict
    }

    /// Returns whether the plugin stands between the agent and its model.
    pub fn wraps_provider(&self) -> bool {
        self.definition.parts.wrapper.is_some()
    }

    /// Passes a model call through the plugin on its way to `next`.
    pub async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let Some(wrap) = self.definition.parts.wrapper else {
            return next.complete(request, stream).await;
        };
        let began = std::time::Instant::now();
        let next = Timed {
            next,
            inner: Mutex::default(),
        };
        let reply = contain(wrap(self, request, stream, &next, cx)).await;
        let inner = lock(&next.inner);
        let mut layer = lock(&self.layer);
        layer.calls += 1;
        layer.short_circuits += u64::from(reply.is_ok() && !inner.called);
        layer.errors += u64::from(reply.is_err() && !inner.failed);
        layer.added_delay += began.elapsed().saturating_sub(inner.took);
        reply
    }

    /// Returns what the plugin has done to model calls, or `None` if it does not wrap the provider.
    pub fn layer(&self) -> Option<Layer> {
        self.wraps_provider().then(|| lock(&self.layer).clone())
    }

    /// Runs a slash command. Returns `None` if the plugin has no such command.
    pub async fn run_command(
        &self,
        name: &str,
        arguments: &str,
        cx: &Context,
    ) -> Option<Result<Response>> {
        if let Some(dynamic) = &self.running.dynamic {
            dynamic.commands().iter().find(|(known, _)| known == name)?;
            return Some(contain(dynamic.run_command(name, arguments, cx)).await);
        }
        let commands = &self.definition.parts.commands;
        let command = commands.iter().find(|command| command.name == name)?;
        Some(contain((command.run)(self, arguments, cx)).await)
    }

    /// Works out what a call of one of the plugin's tools would do.
    pub async fn prepare<'a>(
        &'a self,
        tool: &'a str,
        input: &'a Value,
        cx: &'a Context,
    ) -> Result<Plan<'a>> {
        if let Some(dynamic) = &self.running.dynamic {
            return contain(dynamic.prepare(tool, input, cx)).await;
        }
        let parts = &self.definition.parts;
        let found = parts
            .tools
            .iter()
            .zip(&parts.planners)
            .find(|(spec, _)| spec.name == tool);
        let (spec, prepare) =
            found.ok_or_else(|| Error::not_found(format!("there is no tool `{tool}`")))?;
        contain(prepare(self, spec, input, cx)).await
    }

    fn hook<E: Point>(&self) -> Option<HookFn<E>> {
        let hook = self
            .definition
            .parts
            .hooks
            .iter()
            .find_map(|(_, hook)| hook.downcast_ref().copied());
        hook.filter(|_| self.listens(E::NAME))
    }
}

/// The layers within a wrapper, watched so that its own share can be told from theirs.
struct Timed<'a> {
    next: &'a dyn Provider,
    inner: Mutex<InnerCalls>,
}

#[derive(Default)]
struct InnerCalls {
    called: bool,
    failed: bool,
    took: Duration,
}

impl Provider for Timed<'_> {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let began = std::time::Instant::now();
            let reply = self.next.complete(request, stream).await;
            let mut inner = lock(&self.inner);
            *inner = InnerCalls {
                called: true,
                failed: reply.is_err(),
                took: inner.took + began.elapsed(),
            };
            reply
        })
    }

    fn route(&self, model: &str) -> crate::Route {
        self.next.route(model)
    }
}
