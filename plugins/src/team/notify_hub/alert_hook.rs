//! The webhook as the daemon posts alerts to it. An alert needs no running plugin, because its
//! session may have left memory, or may not exist yet.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wstack_api::protocol::{Alert, AlertKind, Timestamp};
use wstack_api::{Error, Http, Plugin, Result, schema};

use super::endpoint::Endpoint;
use super::notification::{Level, Notification};
use super::{Config, NotifyHub, Outboxes};

/// The webhook that notify-hub's options describe.
pub struct AlertHook {
    endpoint: Arc<Endpoint>,
    wanted: Vec<AlertEvent>,
}

/// The service that the daemon lends to a turn whose end it tells of with an alert.
#[derive(Clone)]
pub struct Unfollowed;

// An alert's `event`. Doc comments here would turn its list of values into a list of schemas.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AlertEvent {
    #[serde(rename = "task.approval")]
    Approval,
    #[serde(rename = "task.question")]
    Question,
    #[serde(rename = "task.key")]
    Key,
    #[serde(rename = "task.held")]
    Held,
    #[serde(rename = "task.failed")]
    Failed,
    #[serde(rename = "task.silent")]
    Silent,
    #[serde(rename = "task.ready")]
    Ready,
    #[serde(rename = "task.landed")]
    Landed,
}

impl AlertHook {
    /// The name of the plugin whose options describe the webhook.
    pub const PLUGIN: &str = NotifyHub::NAME;

    /// Returns the webhook of these options, or `None` if they have no address.
    pub fn open(options: &Value) -> Result<Option<Self>> {
        let config: Config = schema::deserialize(options).map_err(Error::config)?;
        let Some(endpoint) = Endpoint::of(&config)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            endpoint: endpoint.into(),
            wanted: config.alerts,
        }))
    }

    /// Queues an alert and returns its outcome to come, unless the options leave its kind out.
    pub fn post(
        &self,
        alert: &Alert,
        http: Arc<dyn Http>,
        outboxes: &Arc<Outboxes>,
    ) -> Option<impl Future<Output = Result<()>> + Send + use<>> {
        let event = AlertEvent::of(alert.kind).filter(|event| self.wanted.contains(event))?;
        let notification = Notification {
            event: json!(event),
            ts: Timestamp::now(),
            title: alert.title.clone(),
            message: alert.message.clone(),
            level: event.level(),
            session_id: alert.session_id.clone(),
            project: alert.project.to_string_lossy().into(),
            next: alert.next.clone(),
            fields: Map::from_iter([("name".into(), json!(alert.name))]),
        };
        Some(outboxes.send(&self.endpoint, http, notification))
    }
}

impl AlertEvent {
    /// Every event, which is the default of the `alerts` option.
    pub const ALL: [Self; 8] = [
        Self::Approval,
        Self::Question,
        Self::Key,
        Self::Held,
        Self::Failed,
        Self::Silent,
        Self::Ready,
        Self::Landed,
    ];

    fn of(kind: AlertKind) -> Option<Self> {
        Some(match kind {
            AlertKind::Approval => Self::Approval,
            AlertKind::Question => Self::Question,
            AlertKind::Key => Self::Key,
            AlertKind::Held => Self::Held,
            AlertKind::Failed => Self::Failed,
            AlertKind::Silent => Self::Silent,
            AlertKind::Ready => Self::Ready,
            AlertKind::Landed => Self::Landed,
            _ => return None,
        })
    }

    fn level(self) -> Level {
        match self {
            Self::Failed => Level::Critical,
            Self::Ready | Self::Landed => Level::Info,
            _ => Level::Warning,
        }
    }
}
