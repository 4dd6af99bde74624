//! The `hooks` key of a config file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::protocol::text::headline;
use wstack_api::schema::Problem;
use wstack_api::{Result, Workspace, schema};

use super::action::Action;
use super::condition::Condition;
use super::{claude, claude_tools};
use crate::base::config::{ConfigFile, ConfigSection, Layer};
use crate::features::extensions::outcome::FailurePolicy;
use crate::features::extensions::payloads::{point_named, unknown_point};

/// The `hooks` key. Each file adds its hooks to those of the files before it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct HooksConfig {
    /// The entries of each event, as they are written.
    entries: BTreeMap<String, Value>,
    /// The hooks that those entries define, each of them once.
    #[serde(skip)]
    pub hooks: Vec<ShellHook>,
}

impl ConfigSection for HooksConfig {
    const KEY: &'static str = "hooks";
    const IS_OPEN_TO_REPOSITORIES: bool = true;

    fn add(&mut self, layer: Layer<'_>) -> Result<()> {
        for hook in read(layer.file, layer.warnings)? {
            if !self.hooks.contains(&hook) {
                self.hooks.push(hook);
            }
        }
        let events = layer.file.value[Self::KEY].as_object();
        for (event, added) in events.into_iter().flatten() {
            let entries = self.entries.entry(event.clone()).or_default();
            let earlier = entries.as_array().into_iter().flatten();
            let added = added.as_array().into_iter().flatten();
            *entries = earlier.chain(added).cloned().collect();
        }
        Ok(())
    }
}

/// One hook, from either shape.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShellHook {
    pub(super) event: String,
    pub(super) action: Action,
    matcher: String,
    /// Claude Code's `if`.
    pub(super) condition: Option<String>,
    /// False if its config has a key that is not known here, which may have been meant to narrow
    /// it.
    pub(super) may_approve: bool,
    pub(super) is_claudes: bool,
    pub(super) is_background: bool,
    /// Whether the model hears of an objection that it raises in the background.
    pub(super) reports_back: bool,
    pub(super) timeout_ms: u64,
    pub(super) failure_policy: Option<FailurePolicy>,
    pub(super) status_message: Option<String>,
    name: Option<String>,
    points: Vec<String>,
}

impl ShellHook {
    /// The files that the hook runs as programs.
    pub fn scripts(&self, workspace: &Workspace) -> Vec<PathBuf> {
        self.action.scripts(workspace)
    }

    /// Returns whether the hook runs at the point with this name.
    pub(super) fn runs_at(&self, point: &str) -> bool {
        self.points.iter().any(|own| own == point)
    }

    /// Returns the matcher, or `*` if there is none.
    pub(super) fn matcher_or_all(&self) -> &str {
        if self.matcher.is_empty() {
            "*"
        } else {
            &self.matcher
        }
    }

    /// Returns how the hook is named in health and in warnings.
    pub(super) async fn label(&self, cx: &wstack_api::Context) -> String {
        let name = self.name.clone().unwrap_or_else(|| self.action.describe());
        format!(
            "{} hook `{}`",
            self.event,
            headline(&cx.scrub(name).await, 60)
        )
    }
}

/// WrongStack's shape has a `command`; Claude Code's has a list of `hooks`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Entry {
    matcher: String,
    hooks: Option<Vec<Handler>>,
    #[serde(flatten)]
    own: Handler,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Handler {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    #[serde(rename = "if")]
    condition: Option<String>,
    status_message: Option<String>,
    /// Claude Code heeds it only in a skill, and never in a settings file.
    #[serde(rename = "once")]
    _once: bool,

    command: Option<String>,
    args: Option<Vec<String>>,
    shell: Option<Shell>,

    url: Option<String>,
    headers: BTreeMap<String, String>,
    allowed_env_vars: Vec<String>,

    prompt: Option<String>,
    model: Option<String>,
    continue_on_block: bool,

    /// In seconds.
    timeout: Option<f64>,
    timeout_ms: Option<u64>,
    background: bool,
    #[serde(rename = "async")]
    is_async: bool,
    async_rewake: bool,
    failure_policy: Option<FailurePolicy>,
    on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Shell {
    Bash,
    PowerShell,
}

/// Claude Code's words for a [`FailurePolicy`].
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnFailure {
    Continue,
    Block,
}

fn read(file: &ConfigFile, warnings: &mut Vec<String>) -> Result<Vec<ShellHook>> {
    let Some(value) = file.value.get("hooks") else {
        return Ok(Vec::new());
    };
    let events: BTreeMap<String, Vec<Entry>> =
        schema::deserialize(value).map_err(|problem| file.error(&["hooks"], problem))?;
    let entry_schema = schema::describe::<Entry>().1;
    let mut hooks = Vec::new();
    for (event, entries) in &events {
        for (index, entry) in entries.iter().enumerate() {
            let place = ["hooks", event, &index.to_string()];
            let unknown_keys = schema::unknown_keys(&value[event][index], &entry_schema);
            let mut doubts = Vec::new();
            let found = entry.read(event, &unknown_keys, &mut doubts);
            hooks.extend(found.map_err(|problem| file.error_at(&place, &problem))?);
            warnings.extend(
                doubts
                    .iter()
                    .map(|doubt| file.error_at(&place, doubt).message),
            );
            for mut problem in unknown_keys {
                if entry.hooks.is_some() && claude::can_approve(event) {
                    problem.message += ", so this hook approves nothing";
                }
                warnings.push(file.describe(&place, problem));
            }
        }
    }
    Ok(hooks)
}

impl Entry {
    /// The entry's hooks. What will not work as it is written goes to `doubts`.
    fn read(
        &self,
        event: &str,
        unknown_keys: &[Problem],
        doubts: &mut Vec<String>,
    ) -> Result<Vec<ShellHook>, String> {
        let is_claudes = self.hooks.is_some();
        let points = if is_claudes {
            claude::points(event)
        } else {
            Vec::from_iter(point_named(event))
        };
        if points.is_empty() {
            doubts.push(if is_claudes {
                claude::unknown_event(event)
            } else {
                unknown_point(event)
            });
            return Ok(Vec::new());
        }
        if is_claudes {
            claude::matches(&self.matcher, "").map_err(|cause| cause.message)?;
        }
        doubts.extend(doubt_about(&self.matcher, is_claudes));
        let mut hooks = Vec::new();
        let handlers = self
            .hooks
            .as_deref()
            .unwrap_or(std::slice::from_ref(&self.own));
        for (index, handler) in handlers.iter().enumerate() {
            let Some(action) = handler.action(event, is_claudes)? else {
                let kind = handler.kind.as_deref().unwrap_or_default();
                doubts.push(format!(
                    "a hook of type `{kind}` does not run; docs/extend/hooks.md lists those that do"
                ));
                continue;
            };
            let condition = handler
                .condition
                .clone()
                .or_else(|| self.own.condition.clone());
            let condition = condition.filter(|text| !text.trim().is_empty());
            if let Some(text) = &condition {
                doubts.extend(check_condition(text, event, is_claudes)?);
            }
            let is_about_this_hook = |problem: &Problem| match &problem.path[..] {
                [list, position, ..] if list == "hooks" => *position == index.to_string(),
                _ => true,
            };
            let reports_back = handler.async_rewake || self.own.async_rewake;
            let usual_timeout_ms = match action {
                Action::Prompt { .. } => 30_000,
                _ if is_claudes => 600_000,
                _ => 5000,
            };
            hooks.push(ShellHook {
                event: event.into(),
                action,
                matcher: self.matcher.clone(),
                condition,
                may_approve: !unknown_keys.iter().any(is_about_this_hook),
                is_claudes,
                is_background: reports_back || handler.is_background() || self.own.is_background(),
                reports_back,
                timeout_ms: handler
                    .timeout_ms()
                    .or(self.own.timeout_ms())
                    .unwrap_or(usual_timeout_ms),
                failure_policy: handler.failure_policy().or(self.own.failure_policy()),
                status_message: handler.status_message.clone(),
                name: handler.name.clone().or_else(|| self.own.name.clone()),
                points: points.iter().copied().map(String::from).collect(),
            });
        }
        Ok(hooks)
    }
}

impl Handler {
    /// `None` for a type that does not run here.
    fn action(&self, event: &str, is_claudes: bool) -> Result<Option<Action>, String> {
        let needed = |value: &Option<String>, key: &str| {
            value.clone().ok_or(format!("a hook needs a `{key}`"))
        };
        let action = match self.kind.as_deref().unwrap_or("command") {
            "command" | "shell" => {
                let command = needed(&self.command, "command")?;
                match &self.args {
                    Some(arguments) => Action::Program {
                        name: command,
                        arguments: arguments.clone(),
                    },
                    None if self.shell == Some(Shell::PowerShell) => Action::PowerShell(command),
                    None => Action::Shell(command),
                }
            }
            "http" if is_claudes => Action::Post {
                url: needed(&self.url, "url")?,
                headers: self.headers.clone(),
                variables: self.allowed_env_vars.clone(),
            },
            "prompt" if is_claudes => Action::Prompt {
                text: needed(&self.prompt, "prompt")?,
                model: self.model.clone(),
                ends_turn: !self.continue_on_block && matches!(event, "PreToolUse" | "PostToolUse"),
            },
            _ => return Ok(None),
        };
        if action.would_run_its_input() {
            return Err(format!(
                "`{}` has no script, and would run the hook's input as commands; name one in \
                 `command` or `args`",
                action.describe()
            ));
        }
        Ok(Some(action))
    }

    fn is_background(&self) -> bool {
        self.background || self.is_async
    }

    fn timeout_ms(&self) -> Option<u64> {
        self.timeout_ms
            .or(self.timeout.map(|seconds| (seconds * 1000.0) as u64))
    }

    fn failure_policy(&self) -> Option<FailurePolicy> {
        self.failure_policy
            .or(self.on_failure.map(|word| match word {
                OnFailure::Continue => FailurePolicy::Open,
                OnFailure::Block => FailurePolicy::Closed,
            }))
    }
}

/// Fails for an `if` that is no rule, and returns a doubt about one that would never hold.
fn check_condition(text: &str, event: &str, is_claudes: bool) -> Result<Option<String>, String> {
    if !is_claudes {
        return Ok(Some(
            "`if` counts only in a nested `hooks` list, so this hook runs for every call".into(),
        ));
    }
    let condition = Condition::parse(text).map_err(|cause| format!("`if`: {}", cause.message))?;
    if !claude::is_about_a_call(event) {
        return Ok(Some(format!(
            "`if` is about a tool call and `{event}` has none, so this hook never runs"
        )));
    }
    Ok(claude_tools::meant_by(condition.tool()).map(|meant| format!("`if` must say `{meant}`")))
}

/// Returns a warning about a matcher that would never match.
fn doubt_about(matcher: &str, is_claudes: bool) -> Option<String> {
    if is_claudes {
        let meant = matcher
            .split(['|', ','])
            .find_map(|name| claude_tools::meant_by(name.trim()))?;
        return Some(format!("in this shape, the matcher must say `{meant}`"));
    }
    let is_odd = |name: &str| name.trim() != "*" && name.contains([',', '*', '^', '$', '(', '[']);
    matcher
        .split('|')
        .any(is_odd)
        .then(|| "in this shape, a matcher is `*` or plain names joined by `|`".into())
}
