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
mod alerts;
mod bridges;
mod daemon;
mod guidance;
mod jobs;
mod models;
mod openrpc;
mod plugins;
mod ports;
mod sessions;
mod settings;
mod tasks;
mod team;
mod tools;
mod turns;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::activity::*;
pub use self::alerts::*;
pub use self::bridges::*;
pub use self::daemon::*;
pub use self::guidance::*;
pub use self::jobs::*;
pub use self::models::*;
pub use self::plugins::*;
pub use self::ports::*;
pub use self::sessions::*;
pub use self::settings::*;
pub use self::tasks::*;
pub use self::team::*;
pub use self::tools::*;
pub use self::turns::*;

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

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Done {}

/// The name of the method that describes all the others.
pub const DISCOVER: &str = "rpc.discover";

/// The OpenRPC document that `rpc.discover` returns.
pub fn describe() -> serde_json::Value {
    let mut document = openrpc::Document::new();
    add_to(&mut document);
    document.finish()
}

fn add_to(document: &mut openrpc::Document) {
    let tables = [
        daemon::add_to,
        sessions::add_to,
        turns::add_to,
        tools::add_to,
        plugins::add_to,
        models::add_to,
        guidance::add_to,
        settings::add_to,
        activity::add_to,
        ports::add_to,
        tasks::add_to,
        alerts::add_to,
        team::add_to,
        jobs::add_to,
        bridges::add_to,
    ];
    for add in tables {
        add(document);
    }
}
