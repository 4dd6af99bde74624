//! What scripts and shell hooks are shown at each hook point, and which parts of it they can
//! change.

mod model;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use wstack_api::hooks::*;
use wstack_api::protocol::TurnReport;
use wstack_api::{Context, Effects, Matcher, Result};

use super::outcome::Conclusion;

type Fields = Map<String, Value>;

/// A hook point whose event can be shown as JSON, and changed through it.
pub trait Shown: Point<Verdict: Conclusion> + Clone {
    /// Returns what a hook is shown of the event.
    fn fields(&self) -> Value;

    /// Returns whether a hook with this matcher is asked about the event.
    fn matches(&self, _: &Matcher) -> bool {
        true
    }

    /// Returns the event with those of the fields that can be changed, if there are any.
    fn changed(&self, _: &Fields) -> Result<Option<Self>, String> {
        Ok(None)
    }

    /// Returns the part of the event that hooks can change.
    fn into_change(self) -> Option<<Self::Verdict as Conclusion>::Change> {
        None
    }
}

/// Returns what a hook is sent. `spelling` is the name under which the hook was registered.
pub fn payload<E: Shown>(event: &E, spelling: &str, cx: &Context) -> Value {
    let mut payload = event.fields();
    if spelling.eq_ignore_ascii_case("PreToolUse") || spelling.eq_ignore_ascii_case("PostToolUse") {
        payload["toolName"] = payload["tool"].clone();
        payload["toolInput"] = payload["input"].clone();
        if let Some(output) = payload.get("output") {
            payload["toolResult"] = json!({ "content": output, "isError": payload["isError"] });
        }
    }
    if E::NAME != OnEvent::NAME {
        payload["event"] = spelling.into();
    }
    payload["sessionId"] = cx.session_id().into();
    payload["cwd"] = cx.workspace().cwd.to_string_lossy().into();
    payload
}

fn field<T: DeserializeOwned>(fields: &Fields, key: &str) -> Result<Option<T>, String> {
    fields
        .get(key)
        .map(|value| T::deserialize(value).map_err(|cause| format!("`{key}`: {cause}")))
        .transpose()
}

/// The points that are open to scripts and shell hooks. The others would let them hide secrets or
/// set prices.
macro_rules! shown {
    (
        $(
            $point:ident |$event:pat_param| $fields:expr
            $(, changing $part:ident: $type:ty)?
            $(, matching ($name:expr, $effects:expr))?;
        )*
        + $($by_hand:ident),*
    ) => {
        $(impl Shown for $point {
            fn fields(&self) -> Value {
                let $event = self;
                $fields
            }

            $(fn matches(&self, matcher: &Matcher) -> bool {
                let $event = self;
                matcher.matches($name, $effects)
            })?

            $(fn changed(&self, fields: &Fields) -> Result<Option<Self>, String> {
                Ok(field::<$type>(fields, stringify!($part))?.map(|part| {
                    let mut changed = self.clone();
                    changed.$part = part.into();
                    changed
                }))
            }

            fn into_change(self) -> Option<<Self::Verdict as Conclusion>::Change> {
                Some(self.$part)
            })?
        })*

        /// Returns the point's own name, if `spelling` names one that is open.
        pub fn point_named(spelling: &str) -> Option<&'static str> {
            let name = PointName::find(spelling)?.name;
            [$($point::NAME,)* $($by_hand::NAME),*].contains(&name).then_some(name)
        }

        /// Registers a plugin at every point that is open.
        pub fn hook_everywhere<P>(plugin: &mut wstack_api::Registry<P>)
        where
            P: $(Hook<$point> +)* $(Hook<$by_hand> +)*
        {
            $(plugin.hook::<$point>();)*
            $(plugin.hook::<$by_hand>();)*
        }
    };
}

shown! {
    UserPrompt |event| json!({ "prompt": event.prompt }), changing prompt: String;
    BeforeRun |event| json!({ "turnId": event.turn_id, "model": event.model });
    AgentStart |event| json!({ "turnId": event.turn_id });
    SystemPrompt |event| json!({ "task": event.task });
    SessionStart |_| json!({});
    BeforeIteration |event| json!({ "step": event.step });
    Compaction |event| json!({ "manual": event.manual });
    StreamEvent |event| json!({ "text": event.text, "thinking": event.thinking });
    OnError |event| json!({
        "message": event.error.message,
        "kind": event.error.kind,
        "model": event.model,
        "attempt": event.attempt,
    }), changing model: String;
    OnRetry |event| json!({
        "message": event.error.message,
        "attempt": event.attempt,
        "delayMs": event.delay.as_millis() as u64,
    });
    TokenUsage |event| json!({
        "model": event.model,
        "call": event.call,
        "session": event.session,
    });
    BeforeTool |event| call(&event.call_id, &event.tool, &event.input, &event.effects),
        changing input: Fields, matching (&event.tool, &event.effects);
    AfterTool |event| joined(
        call(&event.call_id, &event.tool, &event.input, &event.effects),
        json!({
            "output": event.output,
            "isError": event.is_error,
            "durationMs": event.duration.as_millis() as u64,
        }),
    ), changing output: String, matching (&event.tool, &event.effects);
    SubtaskCreate |event| json!({ "task": event.task }), changing task: String;
    SubtaskComplete |event| joined(
        json!({
            "taskId": event.task_id,
            "agent": event.agent,
            "task": event.task,
            "filesChanged": event.files_changed,
        }),
        report(&event.report),
    );
    Handoff |event| json!({ "to": event.to, "message": event.message }), changing message: String;
    AfterIteration |event| json!({ "step": event.step });
    Checkpoint |event| json!({ "seq": event.seq });
    Stop |event| json!({ "answer": event.answer, "timesProlonged": event.times_prolonged });
    BeforeVerification |event| json!({ "gate": event.gate });
    AfterVerification |event| json!({
        "gate": event.gate,
        "passed": event.passed,
        "report": event.report,
    });
    AgentComplete |event| json!({ "turnId": event.turn_id, "answer": event.answer });
    Metrics |event| metrics(event);
    AfterRun |event| joined(json!({ "turnId": event.report.turn_id }), report(&event.report));
    SessionEnd |_| json!({});
    OnEvent |heard| json!(heard.event), matching (
        json!(heard.event.kind)["type"].as_str().unwrap_or_default(),
        &Effects::default()
    );
    + BeforeModel, AfterModel
}

/// Open only to Claude Code's hooks, as `PermissionRequest`.
impl Shown for BeforePrompt {
    fn fields(&self) -> Value {
        call(&self.call_id, &self.tool, &self.input, &self.effects)
    }
}

/// Returns the message for a name that [`point_named`] does not know.
pub fn unknown_point(spelling: &str) -> String {
    let open = POINTS
        .iter()
        .filter(|point| point_named(point.name).is_some());
    let spellings = open
        .flat_map(|point| point.aliases.iter().chain([&point.name]))
        .copied();
    let guess = wstack_api::suggest(spelling, spellings, "docs/extend/hooks.md lists them");
    format!("`{spelling}` is not a hook point that is open; {guess}")
}

fn call(id: &str, tool: &str, input: &Value, effects: &Effects) -> Value {
    let files: Vec<_> = effects
        .written_paths()
        .map(|path| path.relative())
        .collect();
    let commands: Vec<_> = effects.scripts().map(|script| &script.text).collect();
    json!({ "callId": id, "tool": tool, "input": input, "files": files, "commands": commands })
}

fn report(report: &TurnReport) -> Value {
    json!({
        "outcome": report.outcome,
        "answer": report.answer,
        "error": report.error.as_ref().map(|error| &error.message),
        "spend": report.spend,
    })
}

fn metrics(metrics: &Metrics) -> Value {
    let mut plugins = Fields::new();
    for plugin in metrics.plugins.iter() {
        let health = json!({ "ok": plugin.ok, "counters": plugin.counters });
        plugins.insert(plugin.name.clone(), health);
    }
    json!({
        "steps": metrics.steps,
        "durationMs": metrics.duration.as_millis() as u64,
        "spend": metrics.spend,
        "counters": metrics.counters,
        "plugins": plugins,
    })
}

/// Returns the first object with the fields of the second added.
pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
