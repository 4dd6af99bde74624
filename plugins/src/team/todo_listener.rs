use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use smart_default::SmartDefault;
use tokio::sync::Mutex;
use tokio::time::Instant;
use wstack_api::hooks::{AfterRun, AfterTool};
use wstack_api::protocol::{Draft, EVERYONE, MAX_BODY_BYTES};
use wstack_api::{
    CancellationToken, Context, Counter, Health, Hook, Host, Mailbox, Plugin, Registry, Result,
    Verdict,
};

use super::FromDaemon;
use super::letter::{BodyChars, compose};

pub struct TodoListener {
    config: Config,
    mailbox: FromDaemon<dyn Mailbox>,
    outbox: Arc<Outbox>,
    unchanged: Counter,
    delayed: Counter,
}

/// Tells the project's other agents what this one is working on, whenever its task list changes.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The start of each subject. The item in progress follows it.
    #[default("todo: ")]
    subject_prefix: String,
    /// Send a list only if it differs from the last one sent.
    #[default(true)]
    broadcast_on_change: bool,
    /// The least time between two messages. The newest list goes out when it has passed, or when
    /// the turn ends.
    #[default(5000)]
    cooldown_ms: u32,
}

/// Outlives the plugin by as long as it takes to send what is waiting.
struct Outbox {
    /// Held while sending, so that lists arrive in order.
    state: Mutex<State>,
    cooldown: Duration,
    unloaded: CancellationToken,
    health: Arc<Health>,
    sent: Counter,
}

#[derive(Default)]
struct State {
    waiting: Option<(Arc<dyn Mailbox>, Draft)>,
    last_body: String,
    quiet_until: Option<Instant>,
    has_timer: bool,
}

impl Plugin for TodoListener {
    const NAME: &str = "todo-listener";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let outbox = Arc::new(Outbox {
            state: Mutex::default(),
            cooldown: Duration::from_millis(config.cooldown_ms.into()),
            unloaded: CancellationToken::new(),
            health: host.health().clone(),
            sent: host.counter("sent"),
        });
        let (unchanged, delayed) = (host.counter("unchanged"), host.counter("delayed"));
        Ok(Self {
            config,
            mailbox: FromDaemon::new::<Self>(),
            outbox,
            unchanged,
            delayed,
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .hook::<AfterRun>()
            .status_tool("todo_listener_status");
    }
}

impl Drop for TodoListener {
    fn drop(&mut self) {
        self.outbox.unloaded.cancel();
    }
}

impl Hook<AfterTool> for TodoListener {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        if call.tool == "todo"
            && !call.is_error
            && let Some(todos) = call.input["todos"].as_array()
            && let Some(mailbox) = self.mailbox.get(cx)
        {
            let draft = self.describe(todos, &mailbox.address(), cx).await;
            self.offer(mailbox, draft).await;
        }
        Ok(Verdict::Continue)
    }
}

/// The daemon may stop as soon as no turn runs, and a timer would go with it.
impl Hook<AfterRun> for TodoListener {
    async fn on(&self, _: &AfterRun, _: &Context) -> Result<()> {
        self.outbox
            .flush(&mut *self.outbox.state.lock().await)
            .await;
        Ok(())
    }
}

impl TodoListener {
    async fn describe(&self, todos: &[Value], agent: &str, cx: &Context) -> Draft {
        let having = |status: &'static str| todos.iter().filter(move |it| it["status"] == status);
        let (current, completed) = (having("in_progress").next(), having("completed").count());
        let progress = format!("{completed} of {} done", todos.len());
        let headline = current
            .and_then(|it| it["content"].as_str())
            .unwrap_or(&progress);
        let item = |it: &Value| json!({ "id": it["id"], "status": it["status"], "content": it["content"] });
        let body = json!({
            "agent": agent,
            "count": todos.len(),
            "inProgress": current.map(|it| json!({ "id": it["id"], "content": it["content"] })),
            "pending": having("pending").count(),
            "completed": completed,
            "items": todos.iter().map(item).collect::<Value>(),
        });
        let subject = format!("{}{headline}", self.config.subject_prefix);
        compose(EVERYONE, subject, body, BodyChars(MAX_BODY_BYTES), cx).await
    }

    async fn offer(&self, mailbox: Arc<dyn Mailbox>, draft: Draft) {
        let mut state = self.outbox.state.lock().await;
        if self.config.broadcast_on_change && draft.body == state.last_body {
            // A change that was waiting has been taken back.
            state.waiting = None;
            return self.unchanged.increment();
        }
        state.waiting = Some((mailbox, draft));
        if state.quiet_until.is_none_or(|end| end <= Instant::now()) {
            return self.outbox.flush(&mut state).await;
        }
        self.delayed.increment();
        if !std::mem::replace(&mut state.has_timer, true) {
            tokio::spawn(self.outbox.clone().flush_later());
        }
    }
}

impl Outbox {
    async fn flush_later(self: Arc<Self>) {
        let mut state = self.state.lock().await;
        while let Some(end) = state
            .quiet_until
            .filter(|end| *end > Instant::now() && !self.unloaded.is_cancelled())
        {
            drop(state);
            self.unloaded
                .run_until_cancelled(tokio::time::sleep_until(end))
                .await;
            state = self.state.lock().await;
        }
        state.has_timer = false;
        self.flush(&mut state).await;
    }

    async fn flush(&self, state: &mut State) {
        let Some((mailbox, draft)) = state.waiting.clone() else {
            return;
        };
        match mailbox.send(TodoListener::NAME, draft).await {
            Ok(sent) => {
                (state.waiting, state.last_body) = (None, sent.mail.body);
                state.quiet_until = Some(Instant::now() + self.cooldown);
                self.health.recovered("mail");
                self.sent.increment();
            }
            Err(error) => self.health.failed("mail", &error.message),
        }
    }
}
