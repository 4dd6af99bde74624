//! Claude Code's events, and its contract for what a hook reads and prints.

use std::any::Any;

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::hooks::*;
use wstack_api::protocol::Origin;
use wstack_api::{Context, Error, EventKind, Exit, Pattern, Result, schema};

use super::claude_tools::{self, View};
use super::{Answer, BLOCKS, ShellHook, ShellHooks};
use crate::extensions::Terms;
use crate::extensions::outcome::{Chain, Outcome, restore_numbers};
use crate::extensions::payloads::{Shown, joined};

const EVENTS: [(&str, &[&str]); 10] = [
    ("PreToolUse", &[BeforeTool::NAME]),
    ("PostToolUse", &[AfterTool::NAME]),
    ("PostToolUseFailure", &[AfterTool::NAME]),
    ("UserPromptSubmit", &[UserPrompt::NAME]),
    ("SessionStart", &[SessionStart::NAME, Compaction::NAME]),
    ("SessionEnd", &[SessionEnd::NAME]),
    ("Stop", &[Stop::NAME]),
    ("SubagentStop", &[Stop::NAME]),
    ("PreCompact", &[Compaction::NAME]),
    ("Notification", &[OnEvent::NAME]),
];

pub fn points(event: &str) -> Vec<&'static str> {
    EVENTS.iter().filter(|(name, _)| *name == event).flat_map(|(_, points)| points.to_vec()).collect()
}

pub fn unknown_event(event: &str) -> String {
    let guess = wstack_api::suggest(event, EVENTS.map(|(name, _)| name), "docs/hooks.md lists those that do");
    format!("the event `{event}` never fires here; {guess}")
}

/// Plain names are exact, and anything else is a regex that may match anywhere.
pub fn matches(matcher: &str, name: &str) -> Result<bool> {
    if matches!(matcher, "" | "*") {
        return Ok(true);
    }
    if matcher.chars().all(|it| it.is_ascii_alphanumeric() || "_-|, ".contains(it)) {
        return Ok(matcher.split(['|', ',']).any(|it| it.trim() == name));
    }
    Ok(Pattern::deserialize(&json!(matcher)).map_err(Error::config)?.is_match(name))
}

/// One run of a hook.
struct Occurrence {
    /// What the matcher is held against, if the event has such a thing.
    subject: Option<String>,
    fields: Value,
    view: Option<View>,
}

fn occurrences(name: &str, event: &dyn Any, cx: &Context) -> Vec<Occurrence> {
    let of_call = |view: View, id: &str, more: Value| Occurrence {
        subject: Some(view.name.clone()),
        fields: joined(json!({ "tool_name": view.name, "tool_input": view.input, "tool_use_id": id }), more),
        view: Some(view),
    };
    if let Some(BeforeTool { call_id, tool, input, effects, .. }) = event.downcast_ref() {
        let views = claude_tools::views(tool, input, effects, cx).into_iter();
        return views.map(|view| of_call(view, call_id, json!({}))).collect();
    }
    if let Some(AfterTool { call_id, tool, input, effects, output, is_error, .. }) = event.downcast_ref() {
        let views = claude_tools::views(tool, input, effects, cx).into_iter();
        let result = |view: &View| match is_error {
            true => json!({ "error": output, "is_interrupt": false }),
            false => json!({ "tool_response": view.response(output) }),
        };
        let views = views.filter(|_| *is_error == (name == "PostToolUseFailure"));
        return views
            .map(|view| (result(&view), view))
            .map(|(result, view)| of_call(view, call_id, result))
            .collect();
    }
    let (is_subagent, compaction) =
        (cx.summary().origin == Origin::Subagent, event.downcast_ref::<Compaction>());
    let named = |key: &str, subject: &str| Some((Some(subject.into()), json!({ key: subject })));
    let found = match name {
        "Notification" => event.downcast_ref().and_then(|OnEvent { event, .. }| match &event.kind {
            EventKind::PermissionRequested(request) => Some((
                Some("permission_prompt".into()),
                json!({
                    "message": format!("wstack needs your permission to use {}", request.tool),
                    "notification_type": "permission_prompt",
                }),
            )),
            _ => None,
        }),
        "PreCompact" => compaction.and_then(|it| named("trigger", if it.manual { "manual" } else { "auto" })),
        _ if is_subagent != (name == "SubagentStop") => None,
        "SessionStart" => named("source", if compaction.is_some() { "compact" } else { "startup" }),
        "SessionEnd" => named("reason", "other"),
        "UserPromptSubmit" => {
            event.downcast_ref().map(|it: &UserPrompt| (None, json!({ "prompt": it.prompt })))
        }
        _ => event.downcast_ref().map(|it: &Stop| {
            (None, json!({ "stop_hook_active": it.times_prolonged > 0, "last_assistant_message": it.answer }))
        }),
    };
    Vec::from_iter(found.map(|(subject, fields)| Occurrence { subject, fields, view: None }))
}

pub async fn ask<E: Shown>(
    hooks: &ShellHooks,
    hook: &ShellHook,
    chain: &mut Chain<'_, E>,
    cx: &Context,
) -> Result<()> {
    let (all, terms) = (occurrences(&hook.event, chain.event(), cx), cx.service::<Terms>()?);
    let common = json!({
        "session_id": cx.session_id(),
        "transcript_path": terms.transcript.to_string_lossy(),
        "cwd": cx.workspace().cwd.to_string_lossy(),
        "hook_event_name": hook.event,
        "permission_mode": if cx.is_read_only() { "plan" } else { terms.permission_mode },
    });
    let mut unapproved = all.len();
    for Occurrence { subject, fields, view } in all {
        if chain.is_over() || !subject.map_or(Ok(true), |it| matches(hook.matcher_or_all(), &it))? {
            continue;
        }
        let Some(answer) = hooks.run(hook, &joined(common.clone(), fields), cx).await? else { continue };
        let mut outcome = interpret(&hook.event, answer, view.as_ref(), cx).await?;
        // A call that changes several files is approved only if each change is.
        unapproved -= usize::from(outcome.approval == Some(Approval::Given));
        outcome.approval.take_if(|it| *it == Approval::Given && unapproved > 0);
        chain.add(outcome)?;
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    #[serde(rename = "continue")]
    goes_on: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<serde_json::Map<String, Value>>,
    additional_context: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    #[serde(alias = "block")]
    Deny,
}

async fn interpret(event: &str, answer: Answer, view: Option<&View>, cx: &Context) -> Result<Outcome> {
    let takes_text = matches!(event, "SessionStart" | "UserPromptSubmit");
    let mut json = match takes_text || answer.exit == BLOCKS {
        true => serde_json::from_str(&answer.stdout).ok().filter(Value::is_object),
        false => answer.json()?,
    };
    let updated = json.as_mut().and_then(|it| it.pointer_mut("/hookSpecificOutput/updatedInput"));
    updated.zip(view).into_iter().for_each(|(updated, view)| restore_numbers(updated, &view.input));
    let Answer { exit, stdout, stderr } = answer;
    let printed: Printed = match json.as_ref().map(schema::deserialize) {
        Some(Err(problem)) if exit != BLOCKS => {
            return Err(Error::failed(format!("its answer is wrong: {problem}")));
        }
        printed => printed.and_then(Result::ok).unwrap_or_default(),
    };
    if let Some(message) = printed.system_message {
        cx.warn(cx.scrub(message).await);
    }
    let specific = printed.hook_specific_output.unwrap_or_default();
    let decision =
        if exit == BLOCKS { Some(Decision::Deny) } else { specific.permission_decision.or(printed.decision) };
    let reason = specific
        .permission_decision_reason
        .or(printed.reason)
        .filter(|_| exit != BLOCKS || stderr.is_empty());
    let reason =
        reason.or(Some(stderr)).filter(|it| !it.is_empty()).unwrap_or_else(|| "it gave no reason".into());
    let is_context = json.is_none() && exit == Exit::Code(0) && takes_text;
    let mut outcome = Outcome {
        end_turn: (printed.goes_on == Some(false)).then(|| printed.stop_reason.unwrap_or_default()),
        context: specific.additional_context.or(is_context.then_some(stdout)),
        ..Outcome::default()
    };
    match (event, decision) {
        ("PreToolUse" | "UserPromptSubmit", Some(Decision::Deny)) => outcome.block = Some(reason),
        ("Stop" | "SubagentStop", Some(Decision::Deny)) => outcome.keep_working = Some(reason),
        ("PostToolUse" | "PostToolUseFailure", Some(Decision::Deny)) => {
            outcome.context = Some(Vec::from_iter([reason].into_iter().chain(outcome.context)).join("\n"));
        }
        (_, Some(Decision::Deny)) => cx.warn(cx.scrub(format!("the {event} hook says: {reason}")).await),
        ("PreToolUse", Some(Decision::Allow)) => outcome.approval = Some(Approval::Given),
        ("PreToolUse", Some(Decision::Ask)) => {
            outcome.approval = Some(Approval::Needed(format!("a hook asks for approval ({reason})")));
        }
        _ => {}
    }
    let updated = specific.updated_input.map(Value::Object).filter(|_| event == "PreToolUse");
    if let Some((updated, view)) = updated.zip(view).filter(|(updated, view)| *updated != view.input) {
        match view.own_input(updated) {
            Some(input) => _ = outcome.changed.insert("input".into(), input),
            None => {
                let tool = view.name.to_lowercase();
                outcome.block.get_or_insert(format!(
                    "a hook must rewrite this call, and can only if you use `{tool}`"
                ));
            }
        }
    }
    Ok(outcome)
}
