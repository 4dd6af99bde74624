//! Plugins with their types erased, as the host holds them.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::hooks::{PROVIDER_WRAPPER, Point};
use crate::protocol::CommandInfo;
use crate::schema::{self, Problem};
use crate::{
    BoxFuture, Context, Dynamic, Host, Instance, Label, Plan, Plugin, Provider, Registry, Reply,
    Request, Response, Result, Stream, ToolSpec,
};

pub(crate) type HookFn<E> =
    for<'a> fn(&'a Instance, &'a E, &'a Context) -> BoxFuture<'a, Result<<E as Point>::Verdict>>;
pub(crate) type WrapFn = for<'a> fn(
    &'a Instance,
    &'a Request,
    Stream<'a>,
    &'a dyn Provider,
    &'a Context,
) -> BoxFuture<'a, Result<Reply>>;
pub(crate) type CommandFn =
    for<'a> fn(&'a Instance, &'a str, &'a Context) -> BoxFuture<'a, Result<Response>>;
type ToolFn = for<'a> fn(
    &'a Instance,
    &'a ToolSpec,
    &'a Value,
    &'a Context,
) -> BoxFuture<'a, Result<Plan<'a>>>;
type StartFn = Box<dyn Fn(&Value, &Host) -> Result<Running> + Send + Sync>;

pub(crate) struct Running {
    pub value: Arc<dyn Any + Send + Sync>,
    /// The same value, if it is one.
    pub dynamic: Option<Arc<dyn Dynamic>>,
    pub time_limit: Duration,
}

#[derive(Default)]
pub(crate) struct Parts {
    pub hooks: Vec<(&'static str, Box<dyn Any + Send + Sync>)>,
    pub tools: Arc<[Arc<ToolSpec>]>,
    /// In the order of `tools`.
    pub planners: Vec<ToolFn>,
    guards: bool,
    pub wrapper: Option<WrapFn>,
    pub commands: Vec<RegisteredCommand>,
}

/// A slash command with its types erased.
pub(crate) struct RegisteredCommand {
    pub name: &'static str,
    pub help: &'static str,
    pub run: CommandFn,
}

impl Parts {
    pub fn add_hook<E: Point>(&mut self, hook: HookFn<E>) {
        self.guards |= E::GUARDS;
        self.hooks.push((E::NAME, Box::new(hook)));
    }

    pub fn add_tool(&mut self, spec: ToolSpec, prepare: ToolFn) {
        self.tools = self.tools.iter().cloned().chain([Arc::new(spec)]).collect();
        self.planners.push(prepare);
    }
}

/// A plugin that can be started. Its schemas are built on first use, so a disabled one costs
/// nothing.
pub struct PluginDefinition {
    pub(crate) label: Label,
    is_dynamic: bool,
    on_by_default: bool,
    described: LazyLock<(String, Value)>,
    pub(crate) parts: LazyLock<Parts, Box<dyn FnOnce() -> Parts + Send>>,
    check: fn(&Value) -> Result<(), Problem>,
    start: StartFn,
}

impl PluginDefinition {
    /// Returns the definition of a plugin that is written in Rust.
    pub fn of<P: Plugin>() -> Arc<Self> {
        Arc::new(Self {
            label: Label::new(P::NAME, ""),
            is_dynamic: false,
            on_by_default: P::ON_BY_DEFAULT,
            described: LazyLock::new(schema::describe::<P::Config>),
            parts: LazyLock::new(Box::new(|| Registry::collect(P::register))),
            check: |options| schema::deserialize::<P::Config>(options).map(drop),
            start: Box::new(crate::plugin::start::<P>),
        })
    }

    /// Returns the definition of a plugin whose parts are known only once it runs.
    ///
    /// `register` names every point at which it could have a hook. `start` is given the options
    /// unchecked.
    pub fn dynamic<P: Dynamic>(
        label: Label,
        register: fn(&mut Registry<P>),
        start: impl Fn(&Value, &Host) -> Result<P> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            label,
            is_dynamic: true,
            on_by_default: false,
            described: LazyLock::new(|| (String::new(), json!({ "type": "object" }))),
            parts: LazyLock::new(Box::new(move || Registry::collect(register))),
            check: |_| Ok(()),
            start: Box::new(move |options, host| {
                let value = Arc::new(start(options, host)?);
                Ok(Running {
                    dynamic: Some(value.clone()),
                    value,
                    time_limit: Duration::MAX,
                })
            }),
        })
    }

    /// Returns whether the plugin's tools and hooks are known only once it runs.
    pub fn is_dynamic(&self) -> bool {
        self.is_dynamic
    }

    /// Returns whether the plugin comes from someone other than wstack or the user.
    pub fn is_third_party(&self) -> bool {
        self.label.is_third_party
    }

    /// Returns the name by which config enables the plugin.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Returns whether the plugin runs when config does not mention it.
    pub fn on_by_default(&self) -> bool {
        self.on_by_default
    }

    /// Returns what the plugin is for, in the words that users are shown.
    pub fn description(&self) -> &str {
        if self.is_dynamic {
            &self.label.description
        } else {
            &self.described.0
        }
    }

    /// Returns the JSON schema of the plugin's options.
    pub fn options_schema(&self) -> &Value {
        &self.described.1
    }

    /// Returns the tools that the plugin registers. A dynamic plugin has none until it runs.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.parts.tools.iter()
    }

    /// Returns the slash commands that the plugin registers.
    pub fn commands(&self) -> Vec<CommandInfo> {
        self.parts
            .commands
            .iter()
            .map(|command| self.command(command.name, command.help))
            .collect()
    }

    pub(crate) fn command(&self, name: &str, help: &str) -> CommandInfo {
        CommandInfo {
            name: name.into(),
            description: help.into(),
            source: self.name().into(),
        }
    }

    /// Returns the names of the points at which the plugin has a hook.
    pub fn hook_names(&self) -> impl Iterator<Item = &'static str> {
        self.parts
            .hooks
            .iter()
            .map(|(name, _)| *name)
            .chain(self.parts.wrapper.map(|_| PROVIDER_WRAPPER))
    }

    /// Returns whether the plugin can block something, so that running without it would let that
    /// through.
    pub fn is_guard(&self) -> bool {
        self.parts.guards
    }

    /// Checks options without starting the plugin.
    pub fn check(&self, options: &Value) -> Result<(), Problem> {
        (self.check)(options)
    }

    /// Returns the options as they may be shown: with defaults for those that are left out, and
    /// with secret ones hidden.
    pub fn with_defaults(&self, options: &Value) -> Value {
        if self.is_dynamic {
            // No schema says which of them are secret.
            let mut shown = options.as_object().cloned().unwrap_or_default();
            for (key, value) in &mut shown {
                if is_secret_option(key, value) {
                    *value = "[hidden]".into();
                }
            }
            return shown.into();
        }
        let fields = self.options_schema()["properties"]
            .as_object()
            .into_iter()
            .flatten();
        let values = fields.filter_map(|(key, field)| {
            let mut value = options.get(key).or(field.get("default"))?.clone();
            if field["writeOnly"] == true {
                hide(&mut value);
            }
            Some((key.clone(), value))
        });
        values.collect::<Map<_, _>>().into()
    }

    /// Returns the texts of the options that [`with_defaults`](Self::with_defaults) hides.
    pub fn secrets(&self, options: &Value) -> Vec<String> {
        let is_secret = |(key, value): &(&String, &Value)| {
            if self.is_dynamic {
                is_secret_option(key, value)
            } else {
                self.options_schema()["properties"][*key]["writeOnly"] == true
            }
        };
        let secret = options
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_secret)
            .map(|(_, value)| value);
        let values = secret.flat_map(|value| {
            value
                .as_object()
                .into_iter()
                .flat_map(Map::values)
                .chain([value])
        });
        // A `Content-Type` among secret headers must not have these words redacted from every file.
        let texts = values
            .filter_map(Value::as_str)
            .filter(|text| !text.starts_with("application/"));
        texts.map(String::from).collect()
    }

    /// Starts the plugin for one session. A failure also shows in the plugin's health.
    pub fn start(self: &Arc<Self>, options: Value, host: Host) -> Result<Instance> {
        let started = catch_unwind(AssertUnwindSafe(|| (self.start)(&options, &host)));
        let started = started.unwrap_or_else(|panic| Err(crate::panicked(&*panic)));
        host.health.note("start", &started);
        Ok(Instance::new(self.clone(), started?, options, host.health))
    }
}

fn is_secret_option(key: &str, value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| crate::secrets::is_secret_variable(key, text))
}

fn hide(secret: &mut Value) {
    match secret {
        Value::Object(fields) => {
            for field in fields.values_mut() {
                hide(field);
            }
        }
        _ if *secret == "" => {}
        _ => *secret = "[hidden]".into(),
    }
}
