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

    pub fn name(&self) -> &str {
        self.definition.name()
    }

    /// Whether starting this definition with these options would give the same plugin.
    pub fn is(&self, definition: &PluginDefinition, options: &Value) -> bool {
        let (own, other) = (&self.definition.label, &definition.label);
        own.name == other.name && own.revision == other.revision && self.options == *options
    }

    pub fn is_dynamic(&self) -> bool {
        self.running.dynamic.is_some()
    }

    pub async fn wake(&self, occasion: Occasion<'_>, cx: &Context) -> Result<()> {
        let Some(dynamic) = &self.running.dynamic else {
            return Ok(());
        };
        contain(dynamic.wake(occasion, cx)).await
    }

    pub fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        self.running
            .dynamic
            .as_ref()
            .map_or_else(|| self.definition.parts.tools.clone(), |it| it.tools())
    }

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
            .is_none_or(|it| it.listens(point))
    }

    pub fn definition(&self) -> &Arc<PluginDefinition> {
        &self.definition
    }

    pub fn options(&self) -> &Value {
        &self.options
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    /// The plugin itself, if it is a `P`.
    pub fn value<P: Any>(&self) -> Option<&P> {
        self.running.value.downcast_ref()
    }

    pub fn handles<E: Point>(&self) -> bool {
        self.hook::<E>().is_some()
    }

    /// The default verdict, if the plugin has no hook at this point.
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

    pub fn wraps_provider(&self) -> bool {
        self.definition.parts.wrapper.is_some()
    }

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
        let (began, next) = (
            std::time::Instant::now(),
            Timed {
                next,
                inner: Mutex::default(),
            },
        );
        let reply = contain(wrap(self, request, stream, &next, cx)).await;
        let (inner, mut layer) = (lock(&next.inner), lock(&self.layer));
        layer.calls += 1;
        layer.short_circuits += u64::from(reply.is_ok() && !inner.called);
        layer.errors += u64::from(reply.is_err() && !inner.failed);
        layer.added_delay += began.elapsed().saturating_sub(inner.took);
        reply
    }

    /// `None` if the plugin does not wrap the provider.
    pub fn layer(&self) -> Option<Layer> {
        self.wraps_provider().then(|| lock(&self.layer).clone())
    }

    /// `None` if the plugin has no such command.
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
        let (.., run) = self
            .definition
            .parts
            .commands
            .iter()
            .find(|(known, ..)| *known == name)?;
        Some(contain(run(self, arguments, cx)).await)
    }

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
