//! The JSON-RPC methods, and who may call each.
//!
//! Each module registers its methods as open to anyone or only to people. A method is for people if
//! an agent that called it would gain rights that nobody gave it.

mod alerts;
mod bridges;
mod connection;
mod follow;
mod guidance;
mod jobs;
mod models;
mod plugins;
mod ports;
mod request;
mod sessions;
mod settings;
mod stored_text;
mod tasks;
mod team;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;

use jsonrpsee::types::{ErrorObjectOwned, Params};
use jsonrpsee::{
    IntoSubscriptionCloseResponse, Methods, PendingSubscriptionSink, RpcModule,
    SubscriptionCloseResponse,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wstack_protocol::methods::{
    self, CheckSandbox, DaemonStopped, Done, GetDaemonStatus, Method, SandboxReport, StopDaemon,
    Subscription, TakeOver, Variables,
};
use wstack_protocol::{DaemonStatus, Error, Result, SessionSummary, VERSION};

pub use self::connection::serve;
use crate::base::children::Agent;
use crate::base::sandbox;
use crate::daemon::Daemon;
use crate::features::plugins::Asker;

/// Who is on a connection.
#[derive(Clone, Default)]
pub struct Caller {
    /// Set for a process that an agent started.
    pub agent: Option<Agent>,
}

impl Caller {
    fn admit(
        extensions: &jsonrpsee::Extensions,
        method: &str,
        open_to_agents: bool,
    ) -> Result<Self> {
        let caller = extensions.get::<Self>().cloned().unwrap_or_default();
        if caller.agent.is_some() && !open_to_agents {
            return Err(Error::denied(format!(
                "a process that an agent started may not use `{method}`"
            ))
            .hint("only a person can, from their own terminal"));
        }
        Ok(caller)
    }
}

/// What a method's handler gets beside its parameters.
struct Call {
    daemon: Arc<Daemon>,
    caller: Caller,
}

impl Call {
    /// Returns the session of the agent that calls, or `None` if a person does.
    fn agent_session(&self) -> Result<Option<SessionSummary>> {
        let Some(agent) = &self.caller.agent else {
            return Ok(None);
        };
        let find = |id| self.daemon.registry.find(id, None).ok();
        match agent.session_id().and_then(find) {
            Some(session) => Ok(Some(session)),
            None => Err(Error::denied(
                "this process belongs to an agent that is not known",
            )),
        }
    }

    /// Returns the caller as one who asks about plugins.
    fn asker(&self, cwd: PathBuf, env: Option<Variables>) -> Asker {
        let agent = self.caller.agent.clone();
        Asker { cwd, env, agent }
    }
}

/// Returns the table of every method.
pub fn methods(daemon: Arc<Daemon>) -> Methods {
    let mut table = Table(RpcModule::from_arc(daemon));
    table.anyone(status).people(check_sandbox);
    table.people(stop).people(take_over);
    alerts::register(&mut table);
    bridges::register(&mut table);
    follow::register(&mut table);
    guidance::register(&mut table);
    jobs::register(&mut table);
    models::register(&mut table);
    plugins::register(&mut table);
    sessions::register(&mut table);
    ports::register(&mut table);
    settings::register(&mut table);
    tasks::register(&mut table);
    team::register(&mut table);
    tools::register(&mut table);
    table
        .0
        .register_method(methods::DISCOVER, |_, _, _| methods::describe())
        .expect(UNIQUE);
    table.0.into()
}

const UNIQUE: &str = "each method is registered once";

/// The methods, while they are being registered.
struct Table(RpcModule<Daemon>);

impl Table {
    fn anyone<M: Method, F>(&mut self, handler: fn(Call, M) -> F) -> &mut Self
    where
        F: Future<Output = Result<M::Result>> + Send + 'static,
    {
        self.method(true, handler)
    }

    fn people<M: Method, F>(&mut self, handler: fn(Call, M) -> F) -> &mut Self
    where
        F: Future<Output = Result<M::Result>> + Send + 'static,
    {
        self.method(false, handler)
    }

    fn method<M: Method, F>(&mut self, open_to_agents: bool, handler: fn(Call, M) -> F) -> &mut Self
    where
        F: Future<Output = Result<M::Result>> + Send + 'static,
    {
        let answer = move |params: Params<'static>, daemon, extensions: jsonrpsee::Extensions| async move {
            let caller = Caller::admit(&extensions, M::NAME, open_to_agents)?;
            let params = stored_text::admit(&daemon, M::NAME, named(M::NAME, &params)?).await?;
            let params = parse(M::NAME, &params)?;
            wstack_api::contain(handler(Call { daemon, caller }, params))
                .await
                .map_err(ErrorObjectOwned::from)
        };
        self.0.register_async_method(M::NAME, answer).expect(UNIQUE);
        self
    }

    fn subscription<S: Subscription, F>(
        &mut self,
        handler: fn(Arc<Daemon>, S, PendingSubscriptionSink) -> F,
    ) -> &mut Self
    where
        F: Future<Output: IntoSubscriptionCloseResponse> + Send + 'static,
    {
        self.guarded_subscription(handler, |_| false)
    }

    /// Adds a subscription that is only for people if `is_for_people` says so of its parameters.
    fn guarded_subscription<S: Subscription, F>(
        &mut self,
        handler: fn(Arc<Daemon>, S, PendingSubscriptionSink) -> F,
        is_for_people: fn(&S) -> bool,
    ) -> &mut Self
    where
        F: Future<Output: IntoSubscriptionCloseResponse> + Send + 'static,
    {
        let start = move |params: Params<'static>,
                          sink: PendingSubscriptionSink,
                          daemon,
                          extensions| async move {
            let admit = |params| {
                Caller::admit(&extensions, S::NAME, !is_for_people(&params)).map(|_| params)
            };
            match named(S::NAME, &params)
                .and_then(|params| parse(S::NAME, &params))
                .and_then(admit)
            {
                Ok(params) => handler(daemon, params, sink).await.into_response(),
                Err(error) => {
                    sink.reject(error).await;
                    SubscriptionCloseResponse::None
                }
            }
        };
        self.0
            .register_subscription(S::NAME, S::NOTIFICATION, S::UNSUBSCRIBE, start)
            .expect(UNIQUE);
        self
    }
}

/// Runs `work` on a task of its own, so that a client that leaves cannot stop it half-way.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work)
        .await
        .map_err(|cause| Error::failed(format!("internal error: {cause}")))?
}

/// Returns the parameters as one object.
fn named(method: &str, params: &Params<'_>) -> Result<Value> {
    let params = params.as_str().map(serde_json::from_str).transpose();
    match params.map_err(|cause| invalid_parameters(method, cause))? {
        Some(Value::Array(items)) if items.is_empty() => Ok(Map::new().into()),
        None | Some(Value::Null) => Ok(Map::new().into()),
        Some(fields @ Value::Object(_)) => Ok(fields),
        Some(_) => Err(invalid_parameters(
            method,
            "they must be named, in an object",
        )),
    }
}

fn parse<T: DeserializeOwned>(method: &str, params: &Value) -> Result<T> {
    wstack_api::schema::deserialize(params).map_err(|problem| invalid_parameters(method, problem))
}

fn invalid_parameters(method: &str, problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("invalid parameters for `{method}`: {problem}"))
        .hint("`rpc.discover` describes every method")
}

async fn status(Call { daemon, .. }: Call, _: GetDaemonStatus) -> Result<DaemonStatus> {
    let loaded = daemon.registry.loaded();
    Ok(DaemonStatus {
        pid: std::process::id(),
        socket: daemon.home.socket(),
        version: VERSION.into(),
        uptime_ms: daemon.started.elapsed().as_millis() as u64,
        loaded_sessions: loaded.len(),
        active_sessions: loaded.iter().filter(|session| session.has_turns()).count(),
        tasks: tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        counters: *wstack_api::lock(&daemon.counters),
    })
}

async fn stop(Call { daemon, .. }: Call, StopDaemon { mode }: StopDaemon) -> Result<DaemonStopped> {
    daemon.stop(mode).await
}

async fn take_over(Call { daemon, .. }: Call, params: TakeOver) -> Result<Done> {
    daemon.setups.secrets.take_over(params.secrets);
    Ok(Done {})
}

async fn check_sandbox(Call { daemon, .. }: Call, _: CheckSandbox) -> Result<SandboxReport> {
    sandbox::check_up(&daemon.home).await
}
