//! Claude Code's events, and what a hook reads at each.

use std::any::Any;

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::hooks::*;
use wstack_api::protocol::{Approvals, Origin};
use wstack_api::{Context, Error, EventKind, Pattern, Result};

use super::claude_answer::interpret;
use super::claude_tools::{self, View};
use super::condition::{Condition, Fit};
use super::{ShellHook, ShellHooks};
use crate::features::extensions::Terms;
use crate::features::extensions::outcome::Chain;
use crate::features::extensions::payloads::{Shown, joined};
use crate::sessions::TurnHandle;

/// Claude Code's name for a subagent that has no definition of its own.
const AGENT_TYPE: &str = "general-purpose";

const EVENTS: [(&str, &[&str]); 12] = [
    ("PreToolUse", &[BeforeTool::NAME]),
    ("PermissionRequest", &[BeforePrompt::NAME]),
    ("PostToolUse", &[AfterTool::NAME]),
    ("PostToolUseFailure", &[AfterTool::NAME]),
    ("UserPromptSubmit", &[UserPrompt::NAME]),
    ("SessionStart", &[SessionStart::NAME, Compaction::NAME]),
    ("SessionEnd", &[SessionEnd::NAME]),
    ("Stop", &[Stop::NAME]),
    ("SubagentStart", &[SessionStart::NAME]),
    ("SubagentStop", &[Stop::NAME]),
    ("PreCompact", &[Compaction::NAME]),
    ("Notification", &[OnEvent::NAME]),
];

/// Returns the hook points at which one of Claude Code's events fires.
pub fn points(event: &str) -> Vec<&'static str> {
    EVENTS
        .iter()
        .filter(|(name, _)| *name == event)
        .flat_map(|(_, points)| points.to_vec())
        .collect()
}

/// Returns whether a hook at this event can approve a call.
pub fn can_approve(event: &str) -> bool {
    matches!(event, "PreToolUse" | "PermissionRequest")
}

/// Returns whether this event has a tool call.
pub fn is_about_a_call(event: &str) -> bool {
    can_approve(event) || matches!(event, "PostToolUse" | "PostToolUseFailure")
}

/// Returns the warning for an event that has no hook point.
pub fn unknown_event(event: &str) -> String {
    let guess = wstack_api::suggest(
        event,
        EVENTS.map(|(name, _)| name),
        "docs/extend/hooks.md lists those that do",
    );
    format!("the event `{event}` never fires here; {guess}")
}

/// Returns whether a matcher takes a name. Plain names are exact, and anything else is a regex that
/// may match anywhere.
pub fn matches(matcher: &str, name: &str) -> Result<bool> {
    if matches!(matcher, "" | "*") {
        return Ok(true);
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-|, ".contains(c);
    if matcher.chars().all(is_plain) {
        return Ok(matcher.split(['|', ',']).any(|part| part.trim() == name));
    }
    Ok(Pattern::deserialize(&json!(matcher))
        .map_err(Error::config)?
        .is_match(name))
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
        fields: joined(
            json!({ "tool_name": view.name, "tool_input": view.input, "tool_use_id": id }),
            more,
        ),
        view: Some(view),
    };
    if let Some(BeforeTool {
        call_id,
        tool,
        input,
        effects,
        ..
    }) = event.downcast_ref()
    {
        let views = claude_tools::views(tool, input, effects, cx).into_iter();
        return views
            .map(|view| of_call(view, call_id, json!({})))
            .collect();
    }
    if let Some(BeforePrompt {
        call_id,
        tool,
        input,
        effects,
        ..
    }) = event.downcast_ref()
    {
        let views = claude_tools::views(tool, input, effects, cx).into_iter();
        return views
            .map(|view| of_call(view, call_id, json!({})))
            .collect();
    }
    if let Some(call) = event.downcast_ref::<AfterTool>() {
        if call.is_error != (name == "PostToolUseFailure") {
            return Vec::new();
        }
        let with_result = |mut view: View| {
            view.output.clone_from(&call.output);
            let mut result = if call.is_error {
                json!({ "error": call.output, "is_interrupt": false })
            } else {
                json!({ "tool_response": view.response() })
            };
            result["duration_ms"] = (call.duration.as_millis() as u64).into();
            of_call(view, &call.call_id, result)
        };
        let views = claude_tools::views(&call.tool, &call.input, &call.effects, cx);
        return views.into_iter().map(with_result).collect();
    }
    Vec::from_iter(occurrence_without_call(name, event, cx))
}

fn occurrence_without_call(name: &str, event: &dyn Any, cx: &Context) -> Option<Occurrence> {
    let occurrence = |subject: Option<&str>, fields| {
        Some(Occurrence {
            subject: subject.map(String::from),
            fields,
            view: None,
        })
    };
    let named = |key: &str, subject: &str| occurrence(Some(subject), json!({ key: subject }));
    let is_subagent = cx.summary().origin == Origin::Subagent;
    let compaction = event.downcast_ref::<Compaction>();
    match name {
        "Notification" => {
            let heard = event.downcast_ref::<OnEvent>()?;
            let EventKind::PermissionRequested(request) = &heard.event.kind else {
                return None;
            };
            let fields = json!({
                "message": format!("wstack needs your permission to use {}", request.tool),
                "notification_type": "permission_prompt",
            });
            occurrence(Some("permission_prompt"), fields)
        }
        "PreCompact" if compaction?.manual => named("trigger", "manual"),
        "PreCompact" => named("trigger", "auto"),
        _ if is_subagent != name.starts_with("Subagent") => None,
        "SubagentStart" => named("agent_type", AGENT_TYPE),
        "SessionStart" if compaction.is_some() => named("source", "compact"),
        "SessionStart" => named("source", "startup"),
        "SessionEnd" => named("reason", "other"),
        "UserPromptSubmit" => {
            let submitted = event.downcast_ref::<UserPrompt>()?;
            occurrence(None, json!({ "prompt": submitted.prompt }))
        }
        _ => {
            let stop = event.downcast_ref::<Stop>()?;
            let fields = json!({
                "stop_hook_active": stop.times_prolonged > 0,
                "last_assistant_message": stop.answer,
            });
            occurrence(None, fields)
        }
    }
}

/// Runs a hook in Claude Code's shape for each occurrence of the event, and adds its answers to the
/// chain.
pub async fn ask<E: Shown>(
    hooks: &ShellHooks,
    hook: &ShellHook,
    chain: &mut Chain<'_, E>,
    cx: &Context,
) -> Result<()> {
    let all = occurrences(&hook.event, chain.event(), cx);
    if all.is_empty() {
        return Ok(());
    }
    let common = common_fields(&hook.event, cx)?;
    let condition = hook
        .condition
        .as_deref()
        .map(Condition::parse)
        .transpose()?;
    let mut unapproved = all.len();
    for Occurrence {
        subject,
        fields,
        view,
    } in all
    {
        if chain.is_over()
            || !subject.map_or(Ok(true), |name| matches(hook.matcher_or_all(), &name))?
        {
            continue;
        }
        let fit = match (&condition, &view) {
            (None, _) => Fit::Wholly,
            (Some(condition), Some(call)) => condition.fit(call, cx.workspace()),
            (Some(_), None) => Fit::No,
        };
        if fit == Fit::No {
            continue;
        }
        let Some(answer) = hooks.run(hook, joined(common.clone(), fields), cx).await? else {
            continue;
        };
        let mut outcome = interpret(&hook.event, answer, view.as_ref(), cx).await?;
        // A call that changes several files is approved only if each change is.
        if outcome.approval == Some(Approval::Given) && hook.may_approve && fit == Fit::Wholly {
            unapproved -= 1;
        }
        outcome
            .approval
            .take_if(|approval| *approval == Approval::Given && unapproved > 0);
        chain.add(outcome)?;
    }
    Ok(())
}

/// Returns Claude Code's name for the turn's present approvals.
fn permission_mode(cx: &Context) -> Result<&'static str> {
    if cx.is_read_only() {
        return Ok("plan");
    }
    Ok(match cx.service::<TurnHandle>()?.options().approvals() {
        Approvals::AcceptEdits => "acceptEdits",
        Approvals::Auto => "auto",
        Approvals::Yolo => "bypassPermissions",
        _ => "default",
    })
}

fn common_fields(event: &str, cx: &Context) -> Result<Value> {
    let terms = cx.service::<Terms>()?;
    let session = cx.summary();
    let mut fields = json!({
        "session_id": cx.session_id(),
        "transcript_path": terms.transcript.to_string_lossy(),
        "cwd": cx.workspace().cwd.to_string_lossy(),
        "hook_event_name": event,
        "permission_mode": permission_mode(cx)?,
    });
    if let Some(model) = &session.model {
        fields["model"] = model
            .split_once('/')
            .map_or(model.as_str(), |(_, id)| id)
            .into();
    }
    if session.origin == Origin::Subagent {
        fields["agent_id"] = cx.session_id().into();
        fields["agent_type"] = AGENT_TYPE.into();
    }
    Ok(fields)
}
