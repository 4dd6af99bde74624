use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_api::hooks::WrapProvider;
use wstack_api::protocol::digest;
use wstack_api::secrets::Scanner;
use wstack_api::{
    Access, Block, Context, Counter, Delta, Host, Plan, Plugin, Provider, Registry, Reply, Request,
    Result, Route, StopReason, Stream, Tool, Usage, lock,
};

use crate::status::Status;

pub struct LlmCache {
    config: Config,
    entries: Arc<Mutex<Entries>>,
    secrets: Scanner,
    status: Status,
    hits: Counter,
    misses: Counter,
    skipped: Counter,
    evictions: Counter,
}

/// Answers a model request that this project has made before from memory.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// How many replies a project keeps. The one unused for longest goes first.
    #[default(NonZeroUsize::new(256).unwrap())]
    max_entries: NonZeroUsize,
    /// How many bytes of replies a project keeps.
    #[default(NonZeroUsize::new(8 << 20).unwrap())]
    max_bytes: NonZeroUsize,
    /// How long a reply may be used; 0 is until the daemon stops.
    ttl_ms: u64,
    /// Leave out calls whose temperature is set above 0.
    #[default(true)]
    only_deterministic: bool,
    /// Have a reply from the cache report no tokens, instead of those of the first call.
    zero_usage_on_hit: bool,
}

impl Plugin for LlmCache {
    const NAME: &str = "llm-cache";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            entries: host.project_shared(),
            secrets: Scanner::default(),
            status: Status::of::<Self>(host),
            hits: host.counter("hits"),
            misses: host.counter("misses"),
            skipped: host.counter("skipped"),
            evictions: host.counter("evictions"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.wrap_provider().tool::<Show>().tool::<Clear>();
    }
}

impl WrapProvider for LlmCache {
    async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        _: &Context,
    ) -> Result<Reply> {
        let Some(key) = self.config.key(request, &next.route(&request.model)) else {
            self.skipped.increment();
            return next.complete(request, stream).await;
        };
        let cached = lock(&self.entries).get(&key, &self.config, Instant::now());
        if let Some(reply) = cached {
            self.hits.increment();
            return Ok(self.replay(reply, stream));
        }
        self.misses.increment();
        let reply = next.complete(request, stream).await?;
        if reply.stop_reason == StopReason::Finished && !reply.content.is_empty() {
            let json = json!(reply.content).to_string();
            if !self.holds_secret(&reply, &json) {
                let entry = Entry {
                    key,
                    reply: reply.clone(),
                    bytes: json.len(),
                    stored: Instant::now(),
                };
                self.evictions
                    .add(lock(&self.entries).put(entry, &self.config));
            }
        }
        Ok(reply)
    }
}

impl LlmCache {
    fn replay(&self, mut reply: Reply, stream: Stream<'_>) -> Reply {
        for block in &reply.content {
            match block {
                Block::Text { text } => stream(Delta::Text(text)),
                Block::Thinking { text, .. } => stream(Delta::Thinking(text)),
                _ => {}
            }
        }
        if self.config.zero_usage_on_hit {
            reply.usage = Usage::default();
        }
        reply
    }

    /// The text is also looked at as it is, because JSON's escapes can hide where a secret starts.
    fn holds_secret(&self, reply: &Reply, json: &str) -> bool {
        [&reply.text(), json]
            .iter()
            .any(|text| !self.secrets.find(text).is_empty())
    }
}

impl Config {
    /// `None` for a call that is not to be cached. `Debug` shows every field, also one that is
    /// added later.
    fn key(&self, request: &Request, route: &Route) -> Option<String> {
        let is_sampled = route
            .temperature
            .is_some_and(|temperature| temperature > 0.0);
        (!is_sampled || !self.only_deterministic)
            .then(|| digest(format!("{request:?}{route:?}").as_bytes()))
    }
}

/// A project's replies, the one used last at the back.
#[derive(Default)]
struct Entries(VecDeque<Entry>);

struct Entry {
    key: String,
    reply: Reply,
    bytes: usize,
    stored: Instant,
}

impl Entries {
    fn get(&mut self, key: &str, config: &Config, now: Instant) -> Option<Reply> {
        self.expire(config, now);
        let entry = self
            .0
            .remove(self.0.iter().position(|entry| entry.key == key)?)?;
        let reply = entry.reply.clone();
        self.0.push_back(entry);
        Some(reply)
    }

    /// Returns how many others had to go.
    fn put(&mut self, entry: Entry, config: &Config) -> u64 {
        if entry.bytes > config.max_bytes.get() {
            return 0;
        }
        self.0.retain(|other| other.key != entry.key);
        self.0.push_back(entry);
        let (mut bytes, mut evicted) = (self.bytes(), 0);
        while self.0.len() > config.max_entries.get() || bytes > config.max_bytes.get() {
            bytes -= self.0.pop_front().map_or(0, |entry| entry.bytes);
            evicted += 1;
        }
        evicted
    }

    fn expire(&mut self, config: &Config, now: Instant) {
        if config.ttl_ms > 0 {
            self.0.retain(|entry| {
                now.duration_since(entry.stored) < Duration::from_millis(config.ttl_ms)
            });
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|entry| entry.bytes).sum()
    }
}

/// Shows the size, hits and misses of the cache of model replies.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for LlmCache {
    const NAME: &str = "llm_cache_status";

    async fn prepare(&self, _: Show, _: &Context) -> Result<Plan<'_>> {
        let mut entries = lock(&self.entries);
        entries.expire(&self.config, Instant::now());
        self.status.show(
            &self.config,
            json!({ "entries": entries.0.len(), "bytes": entries.bytes() }),
        )
    }
}

/// Empties this project's cache of model replies.
#[derive(Deserialize, JsonSchema)]
struct Clear {}

impl Tool<Clear> for LlmCache {
    const NAME: &str = "llm_cache_clear";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, _: Clear, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async |_| {
            let removed = std::mem::take(&mut lock(&self.entries).0).len();
            Ok(format!("The cache is empty; replies removed: {removed}.").into())
        }))
    }
}

#[cfg(test)]
mod tests {
    use wstack_api::{Message, ToolSpec};

    use super::*;

    #[test]
    fn whatever_shapes_a_reply_changes_the_key() {
        let changes: [fn(&mut Request, &mut Route); 8] = [
            |_, _| {},
            |request, _| request.model = "a/other".into(),
            |request, _| request.system = "other".into(),
            |request, _| request.messages.push(Arc::new(Message::user("other"))),
            |request, _| request.tools = [Arc::new(ToolSpec::new("other", "", json!({})))].into(),
            |_, route| route.account = "other".into(),
            |_, route| route.settings = json!({ "effort": "high" }),
            |_, route| route.temperature = Some(0.0),
        ];
        let keys = changes.map(|change| {
            let (mut request, mut route) =
                (Request::new("a/model", "", Vec::new()), Route::new("a"));
            change(&mut request, &mut route);
            Config::default().key(&request, &route).unwrap()
        });
        assert_eq!(std::collections::BTreeSet::from(keys).len(), changes.len());
    }

    #[test]
    fn a_sampled_call_is_cached_only_on_request() {
        let mut route = Route::default();
        route.temperature = Some(0.7);
        let key = |only_deterministic| {
            Config {
                only_deterministic,
                ..Config::default()
            }
            .key(&Request::default(), &route)
        };
        assert!(key(true).is_none() && key(false).is_some());
    }

    #[test]
    fn entries_go_by_count_bytes_and_age() {
        let config: Config =
            serde_json::from_value(json!({ "maxEntries": 2, "maxBytes": 10, "ttlMs": 50 }))
                .unwrap();
        let (mut entries, now) = (Entries::default(), Instant::now());
        let put = |entries: &mut Entries, key: &str, bytes| {
            entries.put(
                Entry {
                    key: key.into(),
                    reply: Reply::default(),
                    bytes,
                    stored: now,
                },
                &config,
            );
            entries
                .0
                .iter()
                .map(|entry| entry.key.as_str())
                .collect::<String>()
        };
        put(&mut entries, "a", 1);
        put(&mut entries, "b", 1);
        assert!(entries.get("a", &config, now).is_some());
        assert_eq!(put(&mut entries, "c", 1), "ac");
        assert_eq!(put(&mut entries, "d", 11), "ac");
        assert_eq!(put(&mut entries, "e", 10), "e");
        assert!(
            entries
                .get("e", &config, now + Duration::from_millis(49))
                .is_some()
        );
        assert!(
            entries
                .get("e", &config, now + Duration::from_millis(50))
                .is_none()
        );
    }
}
