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

pub trait Shown: Point<Verdict: Conclusion> + Clone {
    fn fields(&self) -> Value;

    fn matches(&self, _: &Matcher) -> bool {
        true
    }

    /// The event with those of the fields that can be changed, if there are any.
    fn changed(&self, _: &Fields) -> Result<Option<Self>, String> {
        Ok(None)
    }

    fn into_change(self) -> Option<<Self::Verdict as Conclusion>::Change> {
        None
    }
}

/// `spelling` is the name under which the hook was registered.
pub fn payload<E: Shown>(event: &E, spelling: &str, cx: &Context) -> Value {
    let mut payload = event.fields();
    if spelling.eq_ignore_ascii_case("PreToolUse") || spelling.eq_ignore_ascii_case("PostToolUse") {
        (payload["toolName"], payload["toolInput"]) =
            (payload["tool"].clone(), payload["input"].clone());
        if let Some(output) = payload.get("output") {
            payload["toolResult"] = json!({ "content": output, "isError": payload["isError"] });
        }
    }
    if E::NAME != OnEvent::NAME {
        payload["event"] = spelling.into();
    }
    (payload["sessionId"], payload["cwd"]) = (
        cx.session_id().into(),
        cx.workspace().cwd.to_string_lossy().into(),
    );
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
        $($point:ident |$it:pat_param| $fields:expr $(, changing $part:ident: $type:ty)? $(, matching ($name:expr, $effects:expr))?;)*
        + $($by_hand:ident),*
    ) => {
        $(impl Shown for $point {
            fn fields(&self) -> Value {
                let $it = self;
                $fields
            }

            $(fn matches(&self, matcher: &Matcher) -> bool {
                let $it = self;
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

        /// The point's own name, if `spelling` names one that is open.
        pub fn point_named(spelling: &str) -> Option<&'static str> {
            PointName::find(spelling).map(|it| it.name).filter(|it| [$($point::NAME,)* $($by_hand::NAME),*].contains(it))
        }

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
    UserPrompt |it| json!({ "prompt": it.prompt }), changing prompt: String;
    BeforeRun |it| json!({ "turnId": it.turn_id, "model": it.model });
    AgentStart |it| json!({ "turnId": it.turn_id });
    SystemPrompt |it| json!({ "task": it.task });
    SessionStart |_| json!({});
    BeforeIteration |it| json!({ "step": it.step });
    Compaction |it| json!({ "manual": it.manual });
    StreamEvent |it| json!({ "text": it.text, "thinking": it.thinking });
    OnError |it| json!({ "message": it.error.message, "kind": it.error.kind, "model": it.model, "attempt": it.attempt }),
        changing model: String;
    OnRetry |it| json!({ "message": it.error.message, "attempt": it.attempt, "delayMs": it.delay.as_millis() as u64 });
    TokenUsage |it| json!({ "model": it.model, "call": it.call, "session": it.session });
    BeforeTool |it| call(&it.call_id, &it.tool, &it.input, &it.effects),
        changing input: Fields, matching (&it.tool, &it.effects);
    AfterTool |it| joined(
        call(&it.call_id, &it.tool, &it.input, &it.effects),
        json!({ "output": it.output, "isError": it.is_error, "durationMs": it.duration.as_millis() as u64 }),
    ), changing output: String, matching (&it.tool, &it.effects);
    SubtaskCreate |it| json!({ "task": it.task }), changing task: String;
    SubtaskComplete |it| joined(
        json!({ "taskId": it.task_id, "agent": it.agent, "task": it.task, "filesChanged": it.files_changed }),
        report(&it.report),
    );
    Handoff |it| json!({ "to": it.to, "message": it.message }), changing message: String;
    AfterIteration |it| json!({ "step": it.step });
    Checkpoint |it| json!({ "seq": it.seq });
    Stop |it| json!({ "answer": it.answer, "timesProlonged": it.times_prolonged });
    BeforeVerification |it| json!({ "gate": it.gate });
    AfterVerification |it| json!({ "gate": it.gate, "passed": it.passed, "report": it.report });
    AgentComplete |it| json!({ "turnId": it.turn_id, "answer": it.answer });
    Metrics |it| metrics(it);
    AfterRun |it| joined(json!({ "turnId": it.report.turn_id }), report(&it.report));
    SessionEnd |_| json!({});
    OnEvent |it| json!(it.event), matching (json!(it.event.kind)["type"].as_str().unwrap_or_default(), &Effects::default());
    + BeforeModel, AfterModel
}

/// Open only to Claude Code's hooks, as `PermissionRequest`.
impl Shown for BeforePrompt {
    fn fields(&self) -> Value {
        call(&self.call_id, &self.tool, &self.input, &self.effects)
    }
}

/// For a name that [`point_named`] does not know.
pub fn unknown_point(spelling: &str) -> String {
    let open = POINTS.iter().filter(|it| point_named(it.name).is_some());
    let spellings = open
        .flat_map(|it| it.aliases.iter().chain([&it.name]))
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
    let error = report.error.as_ref().map(|it| &it.message);
    json!({ "outcome": report.outcome, "answer": report.answer, "error": error, "spend": report.spend })
}

fn metrics(it: &Metrics) -> Value {
    let plugins = it.plugins.iter().map(|it| {
        (
            it.name.clone(),
            json!({ "ok": it.ok, "counters": it.counters }),
        )
    });
    let (duration, plugins) = (it.duration.as_millis() as u64, Fields::from_iter(plugins));
    json!({ "steps": it.steps, "durationMs": duration, "spend": it.spend, "counters": it.counters, "plugins": plugins })
}

pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
