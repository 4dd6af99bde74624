mod detector;
mod reply;
mod request;
mod valve;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{BeforeTool, UserPrompt, WrapProvider};
use wstack_api::secrets::{marker, visit_strings};
use wstack_api::{
    Block, Context, Counter, Hook, Host, Message, Pattern, Plugin, Provider, Registry, Reply,
    Request, Result, Stream, Verdict, lock,
};

use self::detector::{Detector, Kinds};
use self::valve::Prefixes;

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
    /// On a finding, `warn` tells the person and `block` fails the turn. `redact` puts
    /// `[REDACTED:<kind>]` in its place, and refuses to write or run that marker.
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

    fn start(
        Config {
            mode,
            scan_response,
            allow,
        }: Config,
        host: &Host,
    ) -> Result<Self> {
        Ok(Self {
            mode,
            scan_response,
            detector: Detector::new(host.daemon_shared(), allow),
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

/// A prompt that is refused here never joins the conversation, where it would block every later
/// call.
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
        Ok(Verdict::Block(format!(
            "the prompt holds {}; send it without that, or {EXEMPT}",
            names(&kinds)
        )))
    }
}

/// The model has seen a marker where a file has real text, and must not write the one over the
/// other.
impl Hook<BeforeTool> for PromptFirewall {
    async fn on(&self, call: &BeforeTool, _: &Context) -> Result<Verdict<Value>> {
        let added = lock(&self.memory)
            .hidden
            .iter()
            .map(|kind| marker(kind))
            .find(|it| call.effects.adds(it));
        Ok(added.map_or(Verdict::Continue, |marker| {
            self.blocked.increment();
            Verdict::Block(format!(
                "{marker} stands for text that was hidden; make the change without it"
            ))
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
        let request = if self.mode == Mode::Warn {
            request
        } else {
            &clean
        };
        match self.mode {
            _ if !self.scan_response => next.complete(request, stream).await,
            Mode::Warn => self.check_reply(next.complete(request, stream).await?, cx),
            _ => self.filter(request, stream, next, cx).await,
        }
    }
}

impl PromptFirewall {
    /// Leaves alone what a provider wants back unchanged.
    fn redact_block(&self, block: &mut Block, kinds: &mut Kinds) {
        match block {
            Block::Text { text }
            | Block::Thinking {
                text,
                signature: None,
            } => self.detector.redact(text, kinds),
            Block::ToolCall(call) => visit_strings(&mut call.input, &mut |text| {
                self.detector.redact(text, kinds)
            }),
            _ => {}
        }
    }

    fn report(&self, place: &str, mut kinds: Kinds, hidden: &mut Kinds, cx: &Context) {
        match self.mode {
            _ if kinds.is_empty() => {}
            Mode::Warn => cx.warn(format!(
                "prompt-firewall: the {place} holds {}",
                names(&kinds)
            )),
            _ => {
                cx.warn(format!(
                    "prompt-firewall: redacted {} in the {place}",
                    names(&kinds)
                ));
                hidden.append(&mut kinds);
            }
        }
    }
}

fn names(kinds: &Kinds) -> String {
    Vec::from_iter(kinds.iter().map(String::as_str)).join(", ")
}
