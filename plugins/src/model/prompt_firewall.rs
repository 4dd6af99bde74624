mod detector;
mod valve;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{BeforeTool, UserPrompt, WrapProvider};
use wstack_api::protocol::digest;
use wstack_api::{
    Block, Context, Counter, Delta, Error, Hook, Host, Message, Pattern, Plugin, Provider, Registry, Reply,
    Request, Result, Stream, Verdict, lock,
};

use self::detector::{Detector, Kinds, marker};
use self::valve::{Prefixes, Valve};
use crate::guards::secret_scanner::visit_strings;

const EXEMPT: &str = "exempt it with `extensions.prompt-firewall.allow`";

pub struct PromptFirewall {
    mode: Mode,
    scan_response: bool,
    detector: Detector,
    prefixes: Arc<Prefixes>,
    memory: Mutex<Memory>,
    scanned_messages: Counter,
    request_findings: Counter,
    response_findings: Counter,
    blocked: Counter,
}

/// Looks for credentials and prompt injection in what goes to the model and in what comes back.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// On a finding, `warn` tells the person and `block` fails the turn. `redact` puts `[REDACTED:<kind>]` in its
    /// place, and refuses to write or run that marker.
    mode: Mode,
    /// Check replies too.
    #[default(true)]
    scan_response: bool,
    /// Regexes. A finding whose own text matches one is let through.
    allow: Vec<Pattern>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Warn,
    Redact,
    Block,
}

/// What is known from earlier steps, so that each text is scanned once.
#[derive(Default)]
struct Memory {
    /// The system prompt as it was given.
    system: Option<(Arc<str>, Checked<str>)>,
    /// By address, which the weak reference keeps from being used again.
    messages: HashMap<usize, (Weak<Message>, Checked<Message>)>,
    /// Reasoning that must go back as it came, by the text that stands for it in the conversation.
    sealed: HashMap<String, Block>,
    /// The kinds whose markers the model may have seen.
    hidden: Kinds,
}

struct Checked<T: ?Sized> {
    kinds: Kinds,
    /// What to send instead, if that differs.
    clean: Option<Arc<T>>,
}

impl Plugin for PromptFirewall {
    const NAME: &str = "prompt-firewall";
    type Config = Config;

    fn start(Config { mode, scan_response, allow }: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            mode,
            scan_response,
            detector: Detector::new(host.daemon_shared(), host.daemon_shared(), allow),
            prefixes: host.daemon_shared(),
            memory: Mutex::default(),
            scanned_messages: host.counter("scannedMessages"),
            request_findings: host.counter("requestFindings"),
            response_findings: host.counter("responseFindings"),
            blocked: host.counter("blocked"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<UserPrompt>()
            .hook::<BeforeTool>()
            .wrap_provider()
            .status_tool("prompt_firewall_status");
    }
}

/// A prompt that is refused here never joins the conversation, where it would block every later call.
impl Hook<UserPrompt> for PromptFirewall {
    async fn on(&self, event: &UserPrompt, _: &Context) -> Result<Verdict<String>> {
        let mut kinds = Kinds::new();
        if self.mode == Mode::Block {
            self.detector.redact(&mut event.prompt.clone(), &mut kinds);
        }
        if kinds.is_empty() {
            return Ok(Verdict::Continue);
        }
        self.request_findings.increment();
        self.blocked.increment();
        Ok(Verdict::Block(format!("the prompt holds {}; send it without that, or {EXEMPT}", names(&kinds))))
    }
}

/// The model has seen a marker where a file has real text, and must not write the one over the other.
impl Hook<BeforeTool> for PromptFirewall {
    async fn on(&self, call: &BeforeTool, _: &Context) -> Result<Verdict<Value>> {
        let is_added = |marker: &String| {
            let count = |bytes: Option<&[u8]>| {
                String::from_utf8_lossy(bytes.unwrap_or_default()).matches(marker).count()
            };
            call.effects.writes().any(|write| count(write.after.as_deref()) > count(write.before.as_deref()))
                || call.effects.scripts().any(|script| script.text.contains(marker))
        };
        let added = lock(&self.memory).hidden.iter().map(|kind| marker(kind)).find(is_added);
        Ok(added.map_or(Verdict::Continue, |marker| {
            self.blocked.increment();
            Verdict::Block(format!("{marker} stands for text that was hidden; make the change without it"))
        }))
    }
}

impl WrapProvider for PromptFirewall {
    async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let clean = self.check_request(request, cx)?;
        let request = if self.mode == Mode::Warn { request } else { &clean };
        match self.mode {
            _ if !self.scan_response => next.complete(request, stream).await,
            Mode::Warn => self.check_reply(next.complete(request, stream).await?, cx),
            _ => self.filter(request, stream, next, cx).await,
        }
    }
}

impl PromptFirewall {
    /// The request with its findings redacted.
    fn check_request(&self, request: &Request, cx: &Context) -> Result<Request> {
        let (mut clean, mut all, mut new) = (request.clone(), Kinds::new(), Kinds::new());
        let Memory { system, messages, sealed, hidden } = &mut *lock(&self.memory);
        let mut note = |kinds: &Kinds| {
            self.request_findings.add((!kinds.is_empty()).into());
            new.extend(kinds.iter().cloned());
        };

        system.take_if(|(text, _)| *text != request.system);
        let (_, checked) = system.get_or_insert_with(|| {
            let (mut text, mut kinds) = (request.system.to_string(), Kinds::new());
            self.detector.redact(&mut text, &mut kinds);
            note(&kinds);
            (request.system.clone(), Checked { clean: (!kinds.is_empty()).then(|| text.into()), kinds })
        });
        all.extend(checked.kinds.iter().cloned());
        clean.system = checked.clean.clone().unwrap_or(clean.system);

        messages.retain(|_, (message, _)| message.strong_count() > 0);
        for message in &mut clean.messages {
            let (_, checked) = messages.entry(Arc::as_ptr(message).addr()).or_insert_with(|| {
                let checked = self.check_message(message, sealed);
                note(&checked.kinds);
                (Arc::downgrade(message), checked)
            });
            all.extend(checked.kinds.iter().cloned());
            checked.clean.iter().for_each(|clean| *message = clean.clone());
        }

        if self.mode == Mode::Block && !all.is_empty() {
            self.blocked.increment();
            return Err(Error::denied(format!("blocked by prompt-firewall: the request holds {}", names(&all)))
                .hint(format!(
                    "it stays in this conversation: to go on, set `extensions.prompt-firewall.mode` to `redact` or {EXEMPT}; \
                     or remove it at its source and start a new session"
                )));
        }
        self.report("request", new, hidden, cx);
        Ok(clean)
    }

    fn check_message(&self, message: &Message, sealed: &HashMap<String, Block>) -> Checked<Message> {
        self.scanned_messages.increment();
        let (mut clean, mut kinds) = (message.clone(), Kinds::new());
        match &mut clean {
            Message::User { text, .. } | Message::ToolResult { content: text, .. } => {
                self.detector.redact(text, &mut kinds);
            }
            Message::Assistant { content, .. } => {
                for block in content {
                    match block {
                        Block::Thinking { text, signature: None } if sealed.contains_key(text) => {
                            *block = sealed[text].clone();
                        }
                        _ => self.redact_block(block, &mut kinds),
                    }
                }
            }
            _ => {}
        }
        Checked { kinds, clean: (clean != *message).then(|| Arc::new(clean)) }
    }

    /// Leaves alone what a provider wants back unchanged.
    fn redact_block(&self, block: &mut Block, kinds: &mut Kinds) {
        match block {
            Block::Text { text } | Block::Thinking { text, signature: None } => {
                self.detector.redact(text, kinds)
            }
            Block::ToolCall(call) => {
                visit_strings(&mut call.input, &mut |text| self.detector.redact(text, kinds))
            }
            _ => {}
        }
    }

    /// Makes the call with a valve on its text and another on its reasoning.
    async fn filter(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let valve = || Mutex::new(Valve::new(&self.prefixes, &self.detector, self.mode == Mode::Block));
        let (said, thought) = (valve(), valve());
        let filtered = |delta: Delta<'_>| match delta {
            Delta::Text(text) => stream(Delta::Text(&lock(&said).push(text))),
            Delta::Thinking(text) => stream(Delta::Thinking(&lock(&thought).push(text))),
            other => stream(other),
        };
        // After a failure, what is held may be the first half of a secret, and is dropped.
        let reply = self.check_reply(next.complete(request, &filtered).await?, cx)?;
        stream(Delta::Thinking(&lock(&thought).finish()));
        stream(Delta::Text(&lock(&said).finish()));
        Ok(reply)
    }

    fn check_reply(&self, mut reply: Reply, cx: &Context) -> Result<Reply> {
        let (mut content, mut kinds, mut sealed) = (reply.content.clone(), Kinds::new(), Vec::new());
        // The answer is all text blocks joined, so a secret may lie across two of them.
        let mut answer = reply.text();
        self.detector.redact(&mut answer, &mut kinds);
        let mut answer = (!kinds.is_empty()).then_some(Some(answer));
        content.retain_mut(|block| match (block, &mut answer) {
            (Block::Text { text }, Some(answer)) => answer.take().map(|clean| *text = clean).is_some(),
            _ => true,
        });
        for block in &mut content {
            let (mut text, mut found) = (sealed_text(block), Kinds::new());
            self.detector.redact(&mut text, &mut found);
            self.redact_block(block, &mut kinds);
            if !found.is_empty() {
                // The digest tells apart two blocks that differ only in what was hidden.
                text += &format!("\n[reasoning {}]", &digest(format!("{block:?}").as_bytes())[..8]);
                sealed.push((
                    text.clone(),
                    std::mem::replace(block, Block::Thinking { text, signature: None }),
                ));
                kinds.append(&mut found);
            }
        }
        self.response_findings.add((!kinds.is_empty()).into());

        let mut memory = lock(&self.memory);
        match self.mode {
            Mode::Block if !kinds.is_empty() => {
                self.blocked.increment();
                return Err(Error::denied(format!(
                    "blocked by prompt-firewall: the reply holds {}",
                    names(&kinds)
                ))
                .hint(format!(
                    "the reply was dropped; continue the session with another prompt, or {EXEMPT}"
                )));
            }
            Mode::Redact => {
                memory.sealed.extend(sealed);
                reply.content = content;
            }
            _ => {}
        }
        self.report("reply", kinds, &mut memory.hidden, cx);
        Ok(reply)
    }

    fn report(&self, place: &str, mut kinds: Kinds, hidden: &mut Kinds, cx: &Context) {
        match self.mode {
            _ if kinds.is_empty() => {}
            Mode::Warn => cx.warn(format!("prompt-firewall: the {place} holds {}", names(&kinds))),
            _ => {
                cx.warn(format!("prompt-firewall: redacted {} in the {place}", names(&kinds)));
                hidden.append(&mut kinds);
            }
        }
    }
}

/// The readable part of reasoning that may not be changed. Encrypted parts could match a pattern by chance.
fn sealed_text(block: &Block) -> String {
    fn readable(value: &Value) -> String {
        match value {
            Value::Array(items) => items.iter().map(readable).collect(),
            Value::Object(fields) => (fields.iter())
                .map(|(name, value)| match value {
                    Value::String(text) if name == "text" || name == "summary" => text.clone(),
                    other => readable(other),
                })
                .collect(),
            _ => String::new(),
        }
    }
    match block {
        Block::Thinking { text, signature: Some(_) } => text.clone(),
        Block::Opaque { data } => readable(data),
        _ => String::new(),
    }
}

fn names(kinds: &Kinds) -> String {
    Vec::from_iter(kinds.iter().map(String::as_str)).join(", ")
}
