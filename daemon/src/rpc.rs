//! The JSON-RPC methods, and who may call each.

mod bridges;
mod connection;
mod follow;
mod guidance;
mod jobs;
mod models;
mod offers;
mod plugins;
mod request;
mod sessions;
mod settings;
mod stored_text;
mod team;
mod tools;

use std::sync::Arc;

use jsonrpsee::types::{ErrorObjectOwned, Params};
use jsonrpsee::{
    IntoSubscriptionCloseResponse, Methods, PendingSubscriptionSink, RpcModule,
    SubscriptionCloseResponse,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wstack_protocol::methods::{
    self, DaemonStopped, GetDaemonStatus, Method, StopDaemon, Subscription,
};
use wstack_protocol::{DaemonStatus, Error, Result, VERSION};

pub use self::connection::serve;
use crate::daemon::Daemon;

/// Who is on a connection.
#[derive(Clone, Default)]
pub struct Caller {
    /// Set for a process that an agent started: its session, or empty if that is not known.
    pub agent: Option<String>,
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

/// A method's handler gets this beside its parameters.
pub struct Call {
    pub daemon: Arc<Daemon>,
    pub caller: Caller,
}

pub fn methods(daemon: Arc<Daemon>) -> Methods {
    let mut table = Table(RpcModule::from_arc(daemon));
    table
        .anyone(status)
        .anyone(sessions::list)
        .anyone(sessions::get)
        .anyone(sessions::events)
        .anyone(sessions::activity)
        .anyone(models::cost);
    table
        .anyone(guidance::memories)
        .anyone(guidance::modes)
        .anyone(guidance::commands);
    table
        .anyone(tools::list)
        .anyone(tools::call)
        .anyone(tools::cancel)
        .anyone(plugins::list)
        .anyone(plugins::health);
    table
        .anyone(settings::rules)
        .anyone(settings::trust)
        .anyone(settings::config);
    table
        .guarded_subscription(follow::session, |params| params.editor)
        .subscription(follow::daemon);

    // An agent that could call these would gain rights that nobody gave it.
    table
        .people(stop)
        .people(sessions::create)
        .people(sessions::remove)
        .people(sessions::respond);
    table
        .people(sessions::start_turn)
        .people(sessions::cancel_turn)
        .people(sessions::resume_turn);
    table
        .people(sessions::undo_turn)
        .people(sessions::redo_turn);
    table
        .people(sessions::stop_background_job)
        .people(guidance::remove_memory);
    // Listing models may fetch prices from an address that the caller names.
    table
        .people(models::list)
        .people(models::choose)
        .people(models::offer);
    table.people(models::keys).people(models::set_key);
    table
        .people(tools::check_up)
        .people(plugins::enable)
        .people(plugins::disable)
        .people(plugins::reload);
    table
        .people(plugins::examine)
        .people(plugins::add)
        .people(plugins::remove);
    table
        .people(settings::set_rule)
        .people(settings::set_trust)
        .people(settings::set_config);

    team::register(&mut table);
    jobs::register(&mut table);
    bridges::register(&mut table);

    table
        .0
        .register_method(methods::DISCOVER, |_, _, _| methods::describe())
        .expect(UNIQUE);
    table.0.into()
}

const UNIQUE: &str = "each method is registered once";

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

/// The parameters as one object.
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
    let loaded = daemon.sessions.loaded();
    Ok(DaemonStatus {
        pid: std::process::id(),
        socket: daemon.home.socket(),
        version: VERSION.into(),
        uptime_ms: daemon.started.elapsed().as_millis() as u64,
        loaded_sessions: loaded.len(),
        active_sessions: loaded.iter().filter(|live| !live.inbox.is_empty()).count(),
        tasks: tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        counters: *wstack_api::lock(&daemon.counters),
    })
}

async fn stop(Call { daemon, .. }: Call, StopDaemon { mode }: StopDaemon) -> Result<DaemonStopped> {
    Ok(DaemonStopped {
        suspended: daemon.stop(mode).await?,
    })
}
