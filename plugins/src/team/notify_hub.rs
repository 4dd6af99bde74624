//! Posts to a webhook: a session's own events from the plugin, and alerts from the daemon.

mod alert_hook;
mod endpoint;
mod notification;
mod outbox;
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

use self::alert_hook::AlertEvent;
pub use self::alert_hook::{AlertHook, Unfollowed};
use self::endpoint::Format;
use self::notification::{Level, Notification};
pub use self::outbox::Outboxes;
use self::webhook::Webhook;
use super::FromDaemon;
use super::letter::cut;

const MAX_TITLE_CHARS: usize = 200;
const MAX_MESSAGE_CHARS: usize = 2000;
/// How long `notify_send` waits to hear how it went.
const PATIENCE: Duration = Duration::from_secs(1);

/// The plugin, which posts the events of one session.
pub struct NotifyHub {
    events: Vec<Occasion>,
    /// Whether alerts tell the webhook how unattended turns end.
    has_alerts: bool,
    webhook: Option<Arc<Webhook>>,
    http: FromDaemon<dyn Http>,
}

/// Posts to a webhook, ntfy or Slack when work needs you, a turn ends, a tool fails or a budget
/// runs low.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Where to post. It is treated as a secret. Empty sends nothing.
    #[schemars(extend("writeOnly" = true))]
    webhook_url: String,
    /// The shape of a post. `auto` knows the addresses of ntfy and Slack, and otherwise means
    /// `json`.
    format: Format,
    /// The alerts to post about work that nobody is following.
    #[default(AlertEvent::ALL.into())]
    alerts: Vec<AlertEvent>,
    /// The other events to post.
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

/// A notification whose texts have yet to be scrubbed.
struct Draft {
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
            has_alerts: config.alerts.contains(&AlertEvent::Failed)
                && config.alerts.contains(&AlertEvent::Ready),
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
        if let Some((occasion, draft)) = Draft::of(&event.kind)
            && !(occasion == Occasion::ToolError && self.leaves_it_to_alerts(cx))
        {
            self.post(occasion, draft, cx).await;
        }
        Ok(())
    }
}

/// Within the turn, so that the request is under way before a stopping daemon looks for such
/// requests.
impl Hook<AfterRun> for NotifyHub {
    async fn on(&self, AfterRun { report, .. }: &AfterRun, cx: &Context) -> Result<()> {
        let origin = cx.summary().origin;
        // A job's run that goes well raises no alert.
        let is_routine = origin == Origin::Job
            && report.outcome == Outcome::Completed
            && !report.ends_on_question();
        // A subagent's end is a step of its parent's turn.
        if origin != Origin::Subagent && (is_routine || !self.leaves_it_to_alerts(cx)) {
            let draft = Draft::of_turn(report, cx);
            self.post(Occasion::SessionStop, draft, cx).await;
        }
        Ok(())
    }
}

impl NotifyHub {
    /// Returns whether people read the webhook, and will get an alert about this turn. They need
    /// not hear of its end twice, and its failed calls would use up the service's quota.
    fn leaves_it_to_alerts(&self, cx: &Context) -> bool {
        let webhook = self.webhook.as_ref();
        self.has_alerts
            && webhook.is_some_and(|webhook| webhook.endpoint.is_for_people())
            && cx.service::<Unfollowed>().is_ok()
    }

    /// Does not wait for the answer.
    async fn post(&self, occasion: Occasion, draft: Draft, cx: &Context) {
        if let Some(webhook) = &self.webhook
            && self.events.contains(&occasion)
            && let Some(http) = self.http.get(cx)
            && (occasion == Occasion::SessionStop || webhook.admits_more())
        {
            drop(webhook.send(http, draft.finish(json!(occasion), cx).await));
        }
    }
}

impl Draft {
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

    async fn finish(self, event: Value, cx: &Context) -> Notification {
        Notification {
            event,
            ts: Timestamp::now(),
            title: cut(&cx.scrub(self.title).await, MAX_TITLE_CHARS),
            message: cut(&cx.scrub(self.message).await, MAX_MESSAGE_CHARS),
            level: self.level,
            session_id: Some(cx.session_id().into()),
            project: cx.summary().project.to_string_lossy().into(),
            next: format!("`wstack attach {}` shows it", cx.session_id()),
            fields: self.fields.as_object().cloned().unwrap_or_default(),
        }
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
        let draft = Draft {
            title,
            message,
            level: level.unwrap_or_default(),
            fields: Value::Null,
        };
        Ok(Plan::new().then(async move |cx| {
            let sending = webhook.send(http, draft.finish("manual".into(), &cx).await);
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
