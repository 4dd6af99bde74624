//! Every JSON-RPC method. Tables pair each name with its parameters and result, and serve
//! the daemon, the client and `rpc.discover` alike.

macro_rules! wire_structs {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

macro_rules! table {
    (
        methods { $($name:literal: $params:ident => $result:ty,)* }
        subscriptions { $($start:literal, $notify:literal, $end:literal: $filter:ident => $item:ty,)* }
    ) => {
        $(impl $crate::methods::Method for $params {
            const NAME: &'static str = $name;
            type Result = $result;
        })*

        $(impl $crate::methods::Subscription for $filter {
            const NAME: &'static str = $start;
            const NOTIFICATION: &'static str = $notify;
            const UNSUBSCRIBE: &'static str = $end;
            type Item = $item;
        })*

        pub(in $crate::methods) fn add_to(document: &mut $crate::methods::openrpc::Document) {
            $(document.method::<$params>();)*
            $(document.subscription::<$filter>();)*
        }
    };
}

mod activity;
mod bridges;
mod jobs;
mod openrpc;
mod params;
mod team;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::activity::*;
pub use self::bridges::*;
pub use self::jobs::*;
pub use self::params::*;
pub use self::team::*;
use crate::{
    AgentMode, CommandInfo, ConfigReport, CostReport, DaemonStatus, Event, KeyInfo, ModelList,
    PermissionRequest, PluginHealth, PluginInfo, RuleInfo, ScriptInfo, SessionSummary, ToolInfo, ToolResult,
    TrustStatus, UndoReport,
};

/// Implemented by the parameters of a method.
pub trait Method: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    type Result: Serialize + DeserializeOwned + JsonSchema + Clone + Send + 'static;
}

/// Implemented by the parameters of a method that starts a stream of notifications.
pub trait Subscription: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const NOTIFICATION: &'static str;
    const UNSUBSCRIBE: &'static str;
    type Item: Serialize + DeserializeOwned + JsonSchema;
}

pub const DISCOVER: &str = "rpc.discover";

/// The OpenRPC document that `rpc.discover` returns.
pub fn describe() -> serde_json::Value {
    let mut document = openrpc::Document::new();
    [add_to, activity::add_to, team::add_to, jobs::add_to, bridges::add_to]
        .iter()
        .for_each(|add| add(&mut document));
    document.finish()
}

table! {
    methods {
        "initialize": Initialize => Initialized,
        "daemon/status": GetDaemonStatus => DaemonStatus,
        "daemon/stop": StopDaemon => DaemonStopped,
        "session/create": CreateSession => SessionCreated,
        "session/list": ListSessions => Vec<SessionSummary>,
        "session/get": GetSession => SessionSummary,
        "session/events": ReadEvents => Vec<Event>,
        "session/remove": RemoveSession => Done,
        "turn/start": StartTurn => TurnAccepted,
        "turn/cancel": CancelTurn => TurnCancelled,
        "turn/resume": ResumeTurn => Done,
        "turn/undo": UndoTurn => UndoReport,
        "permission/respond": Respond => PermissionRequest,
        "permission/rules": ListRules => Vec<RuleInfo>,
        "permission/set": SetRule => Done,
        "tool/list": ListTools => Vec<ToolInfo>,
        "tool/call": CallTool => ToolResult,
        "tool/cancel": CancelTool => Done,
        "plugins/list": ListPlugins => Vec<PluginInfo>,
        "plugins/health": GetHealth => Vec<PluginHealth>,
        "plugins/check": CheckPlugins => Vec<Need>,
        "plugins/enable": EnablePlugin => FileChanged,
        "plugins/disable": DisablePlugin => FileChanged,
        "plugins/reload": ReloadPlugins => Reloaded,
        "plugins/examine": ExaminePlugin => ScriptInfo,
        "plugins/add": AddPlugin => FileChanged,
        "plugins/remove": RemovePlugin => Reloaded,
        "trust/get": GetTrust => TrustStatus,
        "trust/set": SetTrust => TrustStatus,
        "cost/report": GetCost => CostReport,
        "models/list": ListModels => ModelList,
        "models/choose": ChooseModel => ChosenModel,
        "models/offer": OfferModel => Option<crate::StarterOffer>,
        "auth/list": ListKeys => Vec<KeyInfo>,
        "auth/set": SetKey => KeyInfo,
        "memory/list": ListMemories => Vec<ScopedMemory>,
        "memory/remove": RemoveMemory => Done,
        "mode/list": ListModes => Vec<AgentMode>,
        "command/list": ListCommands => Vec<CommandInfo>,
        "config/get": GetConfig => ConfigReport,
        "config/set": SetConfig => FileChanged,
    }
    subscriptions {
        "session/subscribe", "session/event", "session/unsubscribe": SubscribeToSession => Event,
        "daemon/subscribe", "daemon/event", "daemon/unsubscribe": SubscribeToDaemon => DaemonEvent,
    }
}
