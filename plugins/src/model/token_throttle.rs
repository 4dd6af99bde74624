mod window;

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_api::hooks::WrapProvider;
use wstack_api::{
    Context, Counter, Delta, Host, Plan, Plugin, Provider, Registry, Reply, Request, Result,
    Stream, Tool, json_bytes, lock,
};

use self::window::Window;
use super::{Positive, tokens};
use crate::status::Status;

pub struct TokenThrottle {
    config: Config,
    /// By account, for the whole daemon.
    windows: Arc<Mutex<HashMap<String, Arc<Window>>>>,
    last_used: Mutex<Option<Arc<Window>>>,
    status: Status,
    delayed: Counter,
    delay_ms: Counter,
    overruns: Counter,
}

/// Delays model calls so that all sessions on one key stay within a number of tokens a minute.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The most input tokens, cached or not, and output tokens in any sixty seconds.
    #[default(NonZeroU64::new(100_000).unwrap())]
    tokens_per_minute: NonZeroU64,
    /// The longest wait. After it the call is made all the same.
    #[default(30_000)]
    max_delay_ms: u64,
    /// For judging a request's size until the provider reports it.
    #[default(Positive(4.0))]
    chars_per_token: Positive,
}

impl Plugin for TokenThrottle {
    const NAME: &str = "token-throttle";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            windows: host.daemon_shared(),
            last_used: Mutex::default(),
            status: Status::of::<Self>(host),
            delayed: host.counter("delayed"),
            delay_ms: host.counter("delayMs"),
            overruns: host.counter("overruns"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.wrap_provider().tool::<Show>();
    }
}

impl WrapProvider for TokenThrottle {
    async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let window = lock(&self.windows)
            .entry(next.route(&request.model).account)
            .or_default()
            .clone();
        *lock(&self.last_used) = Some(window.clone());
        let estimate = self.estimate(request);
        let ticket = self.admit(&window, estimate, cx).await;

        let has_begun = AtomicBool::new(false);
        let watched = |delta: Delta<'_>| {
            has_begun.store(true, Ordering::Relaxed);
            stream(delta);
        };
        let reply = next.complete(request, &watched).await;
        let used = match &reply {
            Ok(reply) if tokens(&reply.usage) > 0 => tokens(&reply.usage),
            Err(_) if !has_begun.into_inner() => 0,
            _ => estimate,
        };
        window.settle(ticket, used);
        reply
    }
}

impl TokenThrottle {
    fn estimate(&self, request: &Request) -> u64 {
        let tools = request
            .tools
            .iter()
            .map(|it| it.description.len() + json_bytes(&it.input_schema));
        ((request.text_bytes() + tools.sum::<usize>()) as f64 / self.config.chars_per_token.0)
            .ceil() as u64
    }

    async fn admit(&self, window: &Window, estimate: u64, cx: &Context) -> u64 {
        let (limit, longest) = (
            self.config.tokens_per_minute.get(),
            self.config.max_delay_ms,
        );
        if let Some(ticket) = window.try_enter(estimate, limit) {
            return ticket;
        }
        self.delayed.increment();
        cx.warn(format!(
            "token-throttle: waiting up to {:?}, as this key has used {} of its {limit} tokens a minute and the call needs about {estimate}",
            Duration::from_millis(longest),
            window.used(),
        ));
        let began = Instant::now();
        let entered = tokio::time::timeout(
            Duration::from_millis(longest),
            window.enter(estimate, limit),
        )
        .await;
        self.delay_ms.add(began.elapsed().as_millis() as u64);
        entered.unwrap_or_else(|_| {
            self.overruns.increment();
            cx.warn("token-throttle: going over the rate, because `extensions.token-throttle.maxDelayMs` has passed");
            window.push_in(estimate)
        })
    }
}

/// Shows how many tokens this session's key has used in the last minute, and how long calls have
/// waited.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for TokenThrottle {
    const NAME: &str = "token_throttle_status";

    async fn prepare(&self, _: Show, _: &Context) -> Result<Plan<'_>> {
        let used = lock(&self.last_used).as_ref().map(|window| window.used());
        self.status
            .show(&self.config, json!({ "tokensInWindow": used }))
    }
}
