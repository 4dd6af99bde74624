//! One thing that the webhook is told, whatever shape it takes on the wire.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wstack_api::protocol::Timestamp;

/// What is posted. Its texts have been scrubbed. As JSON, it is the body in the `json` format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", tag = "source", rename = "wstack")]
pub struct Notification {
    pub event: Value,
    pub ts: Timestamp,
    pub title: String,
    pub message: String,
    pub level: Level,
    pub session_id: Option<String>,
    pub project: String,
    /// What the person should type next.
    pub next: String,
    /// The event's own fields.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

// How much a notification matters. A doc comment here would become part of the tool's schema.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Info,
    Warning,
    Critical,
}
