mod dumps;

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, BeforeTool, Scrub, TextSource};
use wstack_api::secrets::{self, CustomPattern, Finding, Scanner, Scrubber, visit_strings};
use wstack_api::{
    Context, Counter, Hook, Host, Matcher, Output, Plan, Plugin, Registry, Result, Tool, Verdict,
};

pub struct SecretScanner {
    config: Config,
    scanner: Scanner,
    scrubber: Arc<Scrubber>,
    blocked: Counter,
    redacted: Counter,
    allowed: Counter,
    leaks: Counter,
}

/// Keeps credentials out of files and commands, and hides them from the model and the journal.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// For a call that holds a secret: `block` it, `redact` the secret with a marker, or `allow` it
    /// with a warning. With `allow`, nothing is hidden either.
    mode: Mode,
    /// The calls to check: `*`, or tool names joined by `|`. `write` and `edit` mean any call that
    /// writes files, and `bash` any that runs commands.
    #[default(Matcher::new("bash|write|edit"))]
    matcher: Matcher,
    /// The calls whose output is checked, written as for `matcher`.
    #[default(Matcher::new("*"))]
    post_tool_use_matcher: Matcher,
    /// More kinds of secret.
    custom_patterns: Vec<CustomPattern>,
}

impl Config {
    /// Whether no output is exempt. Only then is a found value remembered, which hides it in every
    /// output.
    fn checks_all_output(&self) -> bool {
        self.mode != Mode::Allow && self.post_tool_use_matcher.matches_everything()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Block,
    Redact,
    Allow,
}

impl Plugin for SecretScanner {
    const NAME: &str = "secret-scanner";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(mut config: Config, host: &Host) -> Result<Self> {
        if !config.checks_all_output() {
            host.scrubber().forget_found_values();
        }
        Ok(Self {
            scanner: Scanner::with(std::mem::take(&mut config.custom_patterns)),
            scrubber: host.scrubber(),
            config,
            blocked: host.counter("blocked"),
            redacted: host.counter("redacted"),
            allowed: host.counter("allowed"),
            leaks: host.counter("leaks"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<Scrub>();
        plugin.status_tool("secret_scanner_status").tool::<Test>();
    }
}

impl Hook<BeforeTool> for SecretScanner {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        if !self.config.matcher.matches(&call.tool, &call.effects) {
            return Ok(Verdict::Continue);
        }
        if self.config.mode != Mode::Allow
            && let Some(objection) = dumps::objection(&call.effects, cx).await?
        {
            self.blocked.increment();
            return Ok(Verdict::Block(objection));
        }
        let found = self.introduced_by(call);
        if found.is_empty() {
            return Ok(Verdict::Continue);
        }
        let kinds = names(found);
        let redacted = self.redact_value(&call.input);
        Ok(match self.config.mode {
            Mode::Allow => {
                self.allowed.increment();
                cx.warn(format!(
                    "secret-scanner: a `{}` call holds a secret ({kinds})",
                    call.tool
                ));
                Verdict::Continue
            }
            Mode::Redact if redacted != call.input => {
                self.redacted.increment();
                Verdict::Change(
                    redacted,
                    Some(format!(
                        "A secret ({kinds}) in this call was replaced with a marker."
                    )),
                )
            }
            _ => {
                self.blocked.increment();
                Verdict::Block(format!(
                    "this call holds a secret ({kinds}). Read it from an environment variable, or use a placeholder such as `your-key-here`"
                ))
            }
        })
    }
}

impl Hook<AfterTool> for SecretScanner {
    async fn on(&self, call: &AfterTool, _: &Context) -> Result<Verdict<String>> {
        let checked = self
            .config
            .post_tool_use_matcher
            .matches(&call.tool, &call.effects);
        let found = if checked {
            self.credentials(&call.output)
        } else {
            Vec::new()
        };
        if found.is_empty() {
            return Ok(Verdict::Continue);
        }
        self.leaks.increment();
        let kinds = names(found.iter().map(Finding::label));
        Ok(Verdict::Note(format!(
            "This output holds a secret ({kinds}). Do not repeat, store or commit it."
        )))
    }
}

impl Hook<Scrub> for SecretScanner {
    async fn on(&self, event: &Scrub, _: &Context) -> Result<Option<String>> {
        if self.config.mode == Mode::Allow {
            return Ok(None);
        }
        let TextSource::ToolOutput { tool, effects } = &event.source else {
            return Ok(self.scrubber.redact_by_look(&event.text, &self.scanner));
        };
        if !self.config.post_tool_use_matcher.matches(tool, effects) {
            return Ok(None);
        }
        if !self.config.checks_all_output() {
            return Ok(self.scrubber.redact_by_look(&event.text, &self.scanner));
        }
        Ok(self
            .scrubber
            .redact_output(&event.text, effects, &self.scanner))
    }
}

impl SecretScanner {
    /// The findings that are sure enough to stop a call. The others are only hidden.
    fn credentials(&self, text: &str) -> Vec<Finding<'_>> {
        let mut found = self.scanner.find(text);
        found.retain(|finding| !finding.is_by_name_only());
        found
    }

    /// A secret that a file already holds is not this call's doing.
    fn introduced_by(&self, call: &BeforeTool) -> Vec<String> {
        let mut found = Vec::new();
        for write in call.effects.writes() {
            let [before, after] =
                [&write.before, &write.after].map(|it| as_text(it.as_deref().unwrap_or_default()));
            let added = self
                .credentials(&after)
                .into_iter()
                .filter(|it| !before.contains(&after[it.range.clone()]));
            found.extend(added.map(|finding| finding.label()));
        }
        if call.effects.writes().next().is_none() {
            visit_strings(&mut call.input.clone(), &mut |text| {
                found.extend(self.credentials(text).iter().map(Finding::label))
            });
        }
        found
    }

    fn redact_value(&self, value: &Value) -> Value {
        let mut value = value.clone();
        visit_strings(&mut value, &mut |text| {
            if let Some(clean) = secrets::redact(text, self.credentials(text)) {
                *text = clean;
            }
        });
        value
    }
}

/// Without its zero bytes, a secret in UTF-16 looks like any other.
fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}

fn names(labels: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(labels)).join(", ")
}

/// Says which kinds of secret a text holds, and on which lines.
#[derive(Deserialize, JsonSchema)]
struct Test {
    text: String,
}

impl Tool<Test> for SecretScanner {
    const NAME: &str = "secret_scanner_test";

    async fn prepare(&self, Test { text }: Test, _: &Context) -> Result<Plan<'_>> {
        let (mut line, mut counted_to) = (1, 0);
        let findings = self.scanner.find(&text).into_iter().map(|found| {
            line += text[std::mem::replace(&mut counted_to, found.range.start)..found.range.start]
                .matches('\n')
                .count();
            json!({ "type": found.kind, "line": line })
        });
        let findings: Vec<_> = findings.collect();
        Ok(Plan::new().say(Output::json(
            &json!({ "count": findings.len(), "findings": findings }),
        )?))
    }
}
