//! The trait that a plugin implements, and the registry of its hooks and tools.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::definition::{RegisteredCommand, Running};
use crate::hooks::{Hook, Point, WrapProvider};
use crate::{
    CommandFn, Context, HookFn, Host, Instance, Output, Parts, Plan, Result, SlashCommand, Tool,
    ToolSpec, WrapFn, schema,
};

/// A plugin. Each session has its own value, and unloading drops it.
pub trait Plugin: Sized + Send + Sync + 'static {
    /// The name by which config enables the plugin, such as `lint-gate`.
    const NAME: &'static str;
    /// Whether the plugin runs when config does not mention it.
    const ON_BY_DEFAULT: bool = false;

    /// The options under `extensions.<name>`. Its doc comment describes the plugin.
    type Config: DeserializeOwned + JsonSchema;

    /// Makes the plugin's value for one session. It must be quick, since it runs on the way to the
    /// session's first request.
    fn start(config: Self::Config, host: &Host) -> Result<Self>;

    /// Names the plugin's hooks, tools and commands.
    fn register(plugin: &mut Registry<Self>);

    /// Returns how long one hook may take before it counts as failed.
    fn hook_time_limit(&self) -> Duration {
        Duration::from_secs(30)
    }
}

/// The config of a plugin without options, and the input of a tool without any.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Nothing {}

/// Collects a plugin's hooks and tools.
pub struct Registry<P> {
    pub(crate) parts: Parts,
    plugin: PhantomData<P>,
}

impl<P: Any> Registry<P> {
    pub(crate) fn collect(register: fn(&mut Self)) -> Parts {
        let mut registry = Self {
            parts: Parts::default(),
            plugin: PhantomData,
        };
        register(&mut registry);
        registry.parts
    }

    /// Adds the plugin's [`Hook`] at this point.
    pub fn hook<E: Point>(&mut self) -> &mut Self
    where
        P: Hook<E>,
    {
        let hook: HookFn<E> = |instance, event, cx| Box::pin(value::<P>(instance).on(event, cx));
        self.parts.add_hook(hook);
        self
    }
}

impl<P: Plugin> Registry<P> {
    /// Puts the plugin between the agent and its model.
    pub fn wrap_provider(&mut self) -> &mut Self
    where
        P: WrapProvider,
    {
        let wrap: WrapFn = |instance, request, stream, next, cx| {
            Box::pin(value::<P>(instance).wrap(request, stream, next, cx))
        };
        self.parts.wrapper = Some(wrap);
        self
    }

    /// Adds the plugin's [`Tool`] that takes this input.
    pub fn tool<I: DeserializeOwned + JsonSchema + Send + 'static>(&mut self) -> &mut Self
    where
        P: Tool<I>,
    {
        let (description, input_schema) = schema::describe::<I>();
        let mut spec = ToolSpec::new(<P as Tool<I>>::NAME, description, input_schema);
        spec.access = P::ACCESS;
        spec.exposure = P::EXPOSURE;
        spec.presentation = P::PRESENTATION;
        spec.tags = P::TAGS
            .iter()
            .chain([&<P as Plugin>::NAME])
            .map(|tag| (*tag).to_owned())
            .collect();
        self.parts.add_tool(spec, |instance, spec, input, cx| {
            Box::pin(async move { value::<P>(instance).prepare(spec.parse(input)?, cx).await })
        });
        self
    }

    /// Adds one of the plugin's [`SlashCommand`]s.
    pub fn command<C: 'static>(&mut self) -> &mut Self
    where
        P: SlashCommand<C>,
    {
        let run: CommandFn =
            |instance, arguments, cx| Box::pin(value::<P>(instance).run(arguments, cx));
        self.parts.commands.push(RegisteredCommand {
            name: <P as SlashCommand<C>>::NAME,
            help: P::HELP,
            run,
        });
        self
    }

    /// Adds a tool that reports the plugin's health, counters and options.
    pub fn status_tool(&mut self, name: &str) -> &mut Self {
        let description = format!(
            "Shows the health, counters and options of the {} plugin.",
            P::NAME
        );
        let mut spec = ToolSpec::new(name, description, schema::describe::<Nothing>().1);
        spec.tags = vec![P::NAME.into()];
        self.parts.add_tool(spec, |instance, spec, input, cx| {
            Box::pin(status(instance, spec, input, cx))
        });
        self
    }
}

async fn status<'a>(
    instance: &Instance,
    spec: &ToolSpec,
    input: &Value,
    _: &Context,
) -> Result<Plan<'a>> {
    spec.parse::<Nothing>(input)?;
    let mut report = json!(instance.health().report(instance.name()));
    report["options"] = instance.definition().with_defaults(instance.options());
    Ok(Plan::new().say(Output::json(&report)?))
}

fn value<P: Any>(instance: &Instance) -> &P {
    instance
        .value()
        .expect("an instance holds the type that registered its parts")
}

pub(crate) fn start<P: Plugin>(options: &Value, host: &Host) -> Result<Running> {
    let config = schema::deserialize(options).map_err(crate::Error::config)?;
    let plugin = P::start(config, host)?;
    Ok(Running {
        time_limit: plugin.hook_time_limit(),
        value: Arc::new(plugin),
        dynamic: None,
    })
}
