//! The `hooks` key of a config file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::protocol::text::headline;
use wstack_api::{Result, schema};

use super::{claude, claude_tools};
use crate::config::ConfigFile;
use crate::extensions::outcome::FailurePolicy;
use crate::extensions::payloads::{point_named, unknown_point};

/// One command, from either shape.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShellHook {
    pub(super) event: String,
    pub(super) command: String,
    matcher: String,
    pub(super) is_claudes: bool,
    pub(super) is_background: bool,
    pub(super) timeout_ms: u64,
    pub(super) failure_policy: Option<FailurePolicy>,
    name: Option<String>,
    points: Vec<String>,
}

impl ShellHook {
    pub(super) fn runs_at(&self, point: &str) -> bool {
        self.points.iter().any(|it| it == point)
    }

    pub(super) fn matcher_or_all(&self) -> &str {
        if self.matcher.is_empty() { "*" } else { &self.matcher }
    }

    pub(super) async fn label(&self, cx: &wstack_api::Context) -> String {
        format!(
            "{} hook `{}`",
            self.event,
            headline(&cx.scrub(self.name.as_ref().unwrap_or(&self.command)).await, 60)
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
    command: Option<String>,
    name: Option<String>,
    /// In seconds.
    timeout: Option<f64>,
    timeout_ms: Option<u64>,
    background: bool,
    #[serde(rename = "async")]
    is_async: bool,
    failure_policy: Option<FailurePolicy>,
}

type Events = BTreeMap<String, Vec<Entry>>;

pub fn read(file: &ConfigFile, warnings: &mut Vec<String>) -> Result<Vec<ShellHook>> {
    let Some(value) = file.value.get("hooks") else { return Ok(Vec::new()) };
    let events: Events = schema::deserialize(value).map_err(|problem| file.error(&["hooks"], problem))?;
    for (event, entries) in value.as_object().into_iter().flatten() {
        let unknown = schema::unknown_keys(entries, &schema::describe::<Vec<Entry>>().1);
        warnings.extend(unknown.into_iter().map(|it| file.describe(&["hooks", event], it)));
    }
    let mut hooks = Vec::new();
    for (event, entries) in events {
        for (index, Entry { matcher, hooks: nested, own }) in entries.into_iter().enumerate() {
            let wrong = |problem: &str| file.error_at(&["hooks", &event, &index.to_string()], problem);
            let is_claudes = nested.is_some();
            let points =
                if is_claudes { claude::points(&event) } else { Vec::from_iter(point_named(&event)) };
            if points.is_empty() {
                let problem = if is_claudes { claude::unknown_event(&event) } else { unknown_point(&event) };
                warnings.push(wrong(&problem).message);
                continue;
            }
            if is_claudes {
                claude::matches(&matcher, "").map_err(|cause| wrong(&cause.message))?;
            }
            warnings.extend(doubt_about(&matcher, is_claudes).map(|it| wrong(&it).message));
            for handler in nested.unwrap_or_else(|| vec![own.clone()]) {
                if let Some(kind) = handler.kind.filter(|kind| kind != "command" && kind != "shell") {
                    warnings.push(
                        wrong(&format!("a hook of type `{kind}` does not run; only `command` does")).message,
                    );
                    continue;
                }
                let seconds = handler.timeout.or(own.timeout).map(|it| (it * 1000.0) as u64);
                hooks.push(ShellHook {
                    event: event.clone(),
                    command: handler.command.ok_or_else(|| wrong("a hook needs a `command`"))?,
                    matcher: matcher.clone(),
                    is_claudes,
                    is_background: handler.background || handler.is_async || own.background || own.is_async,
                    timeout_ms: handler.timeout_ms.or(seconds).or(own.timeout_ms).unwrap_or(if is_claudes {
                        600_000
                    } else {
                        5000
                    }),
                    failure_policy: handler.failure_policy.or(own.failure_policy),
                    name: handler.name.or(own.name.clone()),
                    points: points.iter().map(|it| (*it).into()).collect(),
                });
            }
        }
    }
    Ok(hooks)
}

/// For a matcher that would never match.
fn doubt_about(matcher: &str, is_claudes: bool) -> Option<String> {
    if is_claudes {
        let meant = matcher.split(['|', ',']).find_map(|it| claude_tools::meant_by(it.trim()))?;
        return Some(format!("in this shape, the matcher must say `{meant}`"));
    }
    let is_odd = |name: &str| name.trim() != "*" && name.contains([',', '*', '^', '$', '(', '[']);
    matcher
        .split('|')
        .any(is_odd)
        .then(|| "in this shape, a matcher is `*` or plain names joined by `|`".into())
}
