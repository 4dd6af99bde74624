mod webhook;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterRun, OnEvent};
use wstack_api::protocol::{NoticeTopic, Origin, Outcome, Timestamp, TurnReport};
use wstack_api::{
    Access, Context, Error, EventKind, Hook, Host, Http, Plan, Plugin, Registry, Result, Tool,
};

use self::webhook::Webhook;
use super::FromDaemon;
use super::letter::cut;

const MAX_TITLE_CHARS: usize = 200;
const MAX_MESSAGE_CHARS: usize = 2000;
/// How long `notify_send` waits to hear how it went.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct NotifyHub {
    events: Vec<Occasion>,
    webhook: Option<Arc<Webhook>>,
    http: FromDaemon<dyn Http>,
}

/// Posts JSON to a webhook when a turn ends, a tool fails or a budget runs low.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Where to post. It is treated as a secret. Empty sends nothing.
    #[schemars(extend("writeOnly" = true))]
    webhook_url: String,
    /// The events to post.
    #[default(vec![Occasion::SessionStop, Occasion::ToolError])]
    events: Vec<Occasion>,
    /// More headers for each request. Their values are treated as secrets.
    #[schemars(extend("writeOnly" = true))]
    headers: BTreeMap<String, String>,
    /// How long the webhook may take to answer.
    #[default(NonZeroU32::new(5000).unwrap())]
    timeout_ms: NonZeroU32,
    /// After this many failures in a row, a session tries only a turn's end and `notify_send`,
    /// until one gets through.
    #[default(NonZeroU32::new(5).unwrap())]
    max_consecutive_failures: NonZeroU32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Occasion {
    #[serde(rename = "session.stop")]
    SessionStop,
    #[serde(rename = "tool.error")]
    ToolError,
    #[serde(rename = "budget.threshold")]
    BudgetThreshold,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    #[default]
    Info,
    Warning,
    Critical,
}

struct Notification {
    title: String,
    message: String,
    level: Level,
    /// The event's own.
    fields: Value,
}

impl Plugin for NotifyHub {
    const NAME: &str = "notify-hub";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            webhook: Webhook::open(&config, host)?,
            events: config.events,
            http: FromDaemon::new::<Self>(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<OnEvent>()
            .hook::<AfterRun>()
            .tool::<Notify>()
            .status_tool("notify_hub_status");
    }
}

impl Hook<OnEvent> for NotifyHub {
    async fn on(&self, OnEvent { event, .. }: &OnEvent, cx: &Context) -> Result<()> {
        if let Some((occasion, notification)) = Notification::of(&event.kind) {
            self.post(occasion, notification, cx).await;
        }
        Ok(())
    }
}

/// Within the turn, so that the request is under way before a stopping daemon looks for such
/// requests.
impl Hook<AfterRun> for NotifyHub {
    async fn on(&self, AfterRun { report, .. }: &AfterRun, cx: &Context) -> Result<()> {
        // A subagent's end is a step of its parent's turn.
        if cx.summary().origin != Origin::Subagent {
            self.post(Occasion::SessionStop, Notification::of_turn(report, cx), cx)
                .await;
        }
        Ok(())
    }
}

impl NotifyHub {
    /// Does not wait for the answer.
    async fn post(&self, occasion: Occasion, notification: Notification, cx: &Context) {
        if let Some(webhook) = &self.webhook
            && self.events.contains(&occasion)
            && let Some(http) = self.http.get(cx)
            && (occasion == Occasion::SessionStop || webhook.admits_more())
        {
            drop(webhook.send(http, notification.body(json!(occasion), cx).await));
        }
    }
}

impl Notification {
    fn of(event: &EventKind) -> Option<(Occasion, Self)> {
        let warning = |title: String, message: &str, fields| Self {
            title,
            message: message.into(),
            level: Level::Warning,
            fields,
        };
        let low = |unit, message| {
            let notification = warning(
                "A budget is running low".into(),
                message,
                json!({ "budget": unit }),
            );
            (Occasion::BudgetThreshold, notification)
        };
        Some(match event {
            EventKind::ToolResult(result) if result.is_error => {
                let title = format!("The tool {} failed", result.name);
                (
                    Occasion::ToolError,
                    warning(title, &result.content, json!({ "tool": result.name })),
                )
            }
            // The warnings of token-budget and of cost-tracker.
            EventKind::ContextAdded { source, text } if source == "token-budget" => {
                low("tokens", text)
            }
            EventKind::Notice {
                message,
                topic: Some(NoticeTopic::CostBudget),
                ..
            } => low("cost", message),
            _ => return None,
        })
    }

    fn of_turn(report: &TurnReport, cx: &Context) -> Self {
        let (ending, level) = match report.outcome {
            Outcome::Completed => ("finished", Level::Info),
            Outcome::Failed => ("failed", Level::Critical),
            _ => ("stopped short", Level::Warning),
        };
        Self {
            title: format!("{} {ending}", cx.summary().address()),
            message: report
                .error
                .as_ref()
                .map_or(&report.answer, |error| &error.message)
                .clone(),
            level,
            fields: json!({ "turnId": report.turn_id, "outcome": report.outcome, "costUsd": report.spend.cost_usd }),
        }
    }

    async fn body(self, event: Value, cx: &Context) -> Value {
        let mut body = json!({
            "source": "wstack",
            "event": event,
            "ts": Timestamp::now(),
            "title": cut(&cx.scrub(self.title).await, MAX_TITLE_CHARS),
            "message": cut(&cx.scrub(self.message).await, MAX_MESSAGE_CHARS),
            "level": self.level,
            "sessionId": cx.session_id(),
            "project": cx.summary().project.to_string_lossy(),
        });
        self.fields
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| body[name] = value.clone());
        body
    }
}

/// Sends the user a notification, through the webhook that they have set up.
#[derive(Deserialize, JsonSchema)]
struct Notify {
    message: String,
    title: Option<String>,
    level: Option<Level>,
}

impl Tool<Notify> for NotifyHub {
    const NAME: &str = "notify_send";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(
        &self,
        Notify {
            message,
            title,
            level,
        }: Notify,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let webhook = self.webhook.as_ref().ok_or_else(|| {
            Error::config("there is no webhook to send it to")
                .hint("the user can set `extensions.notify-hub.webhookUrl`")
        })?;
        if message.trim().is_empty() {
            return Err(
                Error::invalid("`message` is empty").hint("call it again with some text there")
            );
        }
        let (http, title) = (
            cx.service()?,
            title.unwrap_or_else(|| cx.summary().address()),
        );
        let notification = Notification {
            title,
            message,
            level: level.unwrap_or_default(),
            fields: Value::Null,
        };
        Ok(Plan::new().then(async move |cx| {
            let sending = webhook.send(http, notification.body("manual".into(), &cx).await);
            match tokio::time::timeout(PATIENCE, sending).await {
                Ok(sent) => sent.map_err(Error::failed)?.map(|()| "Sent.".into()),
                Err(_) => Ok(
                    "The webhook has not answered yet; `notify_hub_status` will show a failure."
                        .into(),
                ),
            }
        }))
    }
}
