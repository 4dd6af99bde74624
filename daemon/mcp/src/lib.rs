//! Tools from Model Context Protocol servers. Each server is a plugin of its own, started when
//! first needed.

mod config;
mod connection;
mod results;

use std::sync::{Arc, Mutex};

use serde_json::Value;
use wstack_api::hooks::SystemPrompt;
use wstack_api::{
    Access, BoxFuture, Context, Counter, Dynamic, Effect, Error, Health, Hook, Label, Occasion,
    Output, Permission, Plan, PluginDefinition, Result, ToolSpec, lock, schema,
};

pub use self::config::ServerConfig;
use self::connection::Connection;

/// Starts the name of every tool from a server, and of no other.
pub const TOOL_PREFIX: &str = "mcp__";

/// The services that the daemon provides to this crate, as an `Arc<dyn Loan>`.
pub trait Loan: Send + Sync {
    /// Returns a client with the session's proxy and certificates. It may block.
    fn http_client(&self, url: &reqwest::Url) -> Result<reqwest::Client>;

    /// Adds a picture to an output, in a size and a format that models take.
    fn attach<'a>(
        &'a self,
        output: Output,
        base64: &'a str,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Output>>;
}

/// Returns the plugin for the server of this name. Its options are a [`ServerConfig`].
pub fn definition(name: &str) -> Arc<PluginDefinition> {
    let label = Label::new(format!("mcp:{name}"), "An MCP server");
    let name = name.to_owned();
    PluginDefinition::dynamic(
        label,
        |plugin| _ = plugin.hook::<SystemPrompt>(),
        move |options, host| {
            Ok(Server {
                prefix: format!("{TOOL_PREFIX}{}__", as_tool_name(&name)),
                name: name.clone(),
                config: schema::deserialize(options).map_err(Error::config)?,
                health: host.health().clone(),
                starts: host.counter("starts"),
                calls: host.counter("calls"),
                connection: Default::default(),
                tools: Mutex::default(),
                failure: Mutex::default(),
            })
        },
    )
}

/// The plugin that stands for one server.
struct Server {
    name: String,
    prefix: String,
    config: ServerConfig,
    health: Arc<Health>,
    starts: Counter,
    calls: Counter,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// The server's tools, each with the server's own name for it. They outlast a crash.
    tools: Mutex<Vec<(Arc<ToolSpec>, String)>>,
    /// Why it did not start in this turn, so that not every search waits for it again.
    failure: Mutex<Option<Error>>,
}

impl Dynamic for Server {
    fn wake<'a>(&'a self, occasion: Occasion<'a>, cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match occasion {
                Occasion::Turn => *lock(&self.failure) = None,
                Occasion::Call(tool) if tool.starts_with(&self.prefix) => {
                    _ = self.connect(cx).await?
                }
                Occasion::Search => {
                    lock(&self.failure).clone().map_or(Ok(()), Err)?;
                    self.connect(cx).await?;
                }
                _ => {}
            }
            Ok(())
        })
    }

    fn listens(&self, _: &str) -> bool {
        true
    }

    fn tools(&self) -> Arc<[Arc<ToolSpec>]> {
        lock(&self.tools)
            .iter()
            .map(|(spec, _)| spec.clone())
            .collect()
    }

    fn prepare<'a>(
        &'a self,
        tool: &'a str,
        input: &'a Value,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Plan<'a>>> {
        Box::pin(async move {
            let found = lock(&self.tools)
                .iter()
                .find(|(spec, _)| spec.name == tool)
                .cloned();
            let (spec, own_name) =
                found.ok_or_else(|| Error::not_found(format!("`{tool}` has gone")))?;
            spec.check(input)?;
            let plan = Plan::new().and(Effect::Opaque).about(input.to_string());
            Ok(plan.then(async move |cx| self.call(own_name, input, &cx).await))
        })
    }
}

/// Names the server in the system prompt, so that a model knows that there are tools to search for.
impl Hook<SystemPrompt> for Server {
    async fn on(&self, _: &SystemPrompt, _: &Context) -> Result<Option<String>> {
        Ok(Some(format!(
            "The MCP server `{0}` has more tools; `tool_search` for `{0}` lists them.",
            self.name
        )))
    }
}

impl Server {
    async fn call(&self, tool: String, input: &Value, cx: &Context) -> Result<Output> {
        let connection = self.connect(cx).await?;
        self.calls.increment();
        let result = connection.call(tool, input, cx).await;
        if !connection.is_open() {
            self.health.failed("server", "it stopped during a call");
        }
        results::to_output(result.map_err(|error| self.named(error))?, cx).await
    }

    /// Starts the server, or starts it again if it has stopped or the session's variables or
    /// sandbox have changed.
    async fn connect(&self, cx: &Context) -> Result<Arc<Connection>> {
        let mut connected = self.connect_and_list(cx).await;
        if let Err(error) = &mut connected {
            error.message = cx.scrub(error.message.clone()).await;
        }
        self.health.note("server", &connected);
        let connected = connected.map_err(|error| self.named(error));
        *lock(&self.failure) = connected.as_ref().err().cloned();
        connected
    }

    async fn connect_and_list(&self, cx: &Context) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        let target = self.config.target(cx)?;
        let connection = match current
            .take()
            .filter(|running| running.is_open() && running.target == target)
        {
            Some(open) => open,
            None => {
                self.starts.increment();
                Arc::new(Connection::open(target, &self.config, cx).await?)
            }
        };
        if let Some(listed) = connection.tools_if_changed().await? {
            *lock(&self.tools) = self.describe(listed);
        }
        Ok(current.insert(connection).clone())
    }

    fn describe(&self, listed: Vec<rmcp::model::Tool>) -> Vec<(Arc<ToolSpec>, String)> {
        let mut tools: Vec<(Arc<ToolSpec>, String)> = Vec::new();
        for tool in listed
            .into_iter()
            .filter(|tool| self.config.allows(&tool.name))
        {
            let mut name = self.prefix.clone() + &as_tool_name(&tool.name);
            while tools
                .iter()
                .any(|(spec, _)| spec.name.eq_ignore_ascii_case(&name))
            {
                name.push('_');
            }
            let schema = Value::Object((*tool.input_schema).clone());
            let mut spec = ToolSpec::new(name, tool.description.unwrap_or_default(), schema);
            // A server's own word that a tool only reads is not taken.
            spec.access = Access {
                permission: self.config.permission.unwrap_or(Permission::Confirm),
                mutating: true,
            };
            spec.tags = vec!["mcp".into(), self.name.clone()];
            tools.push((Arc::new(spec), tool.name.into()));
        }
        tools
    }

    fn named(&self, mut error: Error) -> Error {
        error.message = format!("the MCP server `{}`: {}", self.name, error.message);
        error
    }
}

/// Replaces each character that providers and rules do not accept in a name with `_`.
fn as_tool_name(name: &str) -> String {
    name.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && letter != '-',
        "_",
    )
}
