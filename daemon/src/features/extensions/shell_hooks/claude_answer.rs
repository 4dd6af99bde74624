//! What a hook that was written for Claude Code means by its exit status and by what it prints.

use serde::Deserialize;
use serde_json::{Map, Value};
use wstack_api::hooks::Approval;
use wstack_api::{Context, Error, Exit, Result, schema};

use super::action::{Answer, BLOCKS};
use super::claude_tools::View;
use crate::features::extensions::outcome::{Outcome, restore_numbers};

/// Keys that are about Claude Code's own display or classifier. They narrow no decision.
const WITHOUT_BEARING: [&str; 6] = [
    "suppressOutput",
    "terminalSequence",
    "hookEventName",
    "classifierContext",
    "updatedPermissions",
    "suppressOriginalPrompt",
];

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
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    updated_tool_output: Option<Value>,
    #[serde(rename = "updatedMCPToolOutput")]
    updated_mcp_tool_output: Option<Value>,
    additional_context: Option<String>,
    /// At `PermissionRequest`.
    decision: Option<PromptAnswer>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromptAnswer {
    behavior: Decision,
    message: Option<String>,
    #[serde(default)]
    interrupt: bool,
    updated_input: Option<Value>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    /// Claude Code's `defer` leaves the call to whoever resumes the session.
    #[serde(alias = "defer")]
    Ask,
    #[serde(alias = "block")]
    Deny,
}

/// Works out what a hook's answer at one of Claude Code's events asks for.
pub async fn interpret(
    event: &str,
    answer: Answer,
    call: Option<&View>,
    cx: &Context,
) -> Result<Outcome> {
    let takes_text = matches!(event, "SessionStart" | "UserPromptSubmit");
    let printed = read(&answer, takes_text, call)?;
    let plain_text =
        (printed.is_none() && answer.exit == Exit::Code(0) && takes_text).then_some(answer.stdout);
    let mut printed = printed.unwrap_or_default();
    if let Some(message) = printed.system_message.take() {
        cx.warn(cx.scrub(message).await);
    }
    let unknown_key = printed.unknown_key();
    let specific = printed.hook_specific_output.unwrap_or_default();
    let prompt_answer = specific.decision.filter(|_| event == "PermissionRequest");
    let decision = match event {
        _ if answer.exit == BLOCKS => Some(Decision::Deny),
        "PermissionRequest" => prompt_answer.as_ref().map(|answer| answer.behavior),
        _ => specific.permission_decision.or(printed.decision),
    };
    let reasons = [
        Some(answer.stderr.clone()).filter(|_| answer.exit == BLOCKS),
        prompt_answer
            .as_ref()
            .and_then(|answer| answer.message.clone()),
        specific.permission_decision_reason,
        printed.reason,
        Some(answer.stderr),
    ];
    let reason = reasons
        .into_iter()
        .flatten()
        .find(|reason| !reason.is_empty());
    let reason = reason.unwrap_or_else(|| "it gave no reason".into());
    let mut outcome = Outcome {
        context: specific.additional_context.or(plain_text),
        ..Outcome::default()
    };
    if printed.goes_on == Some(false) {
        outcome.end_turn = Some(printed.stop_reason.unwrap_or_default());
    } else if prompt_answer
        .as_ref()
        .is_some_and(|answer| answer.interrupt)
    {
        outcome.end_turn = Some(reason.clone());
    }
    let with_context = |reason: String, context: Option<String>| match context {
        Some(context) => Some(format!("{reason}\n{context}")),
        None => Some(reason),
    };
    match (event, decision) {
        ("PreToolUse" | "PermissionRequest" | "UserPromptSubmit", Some(Decision::Deny)) => {
            outcome.block = Some(reason)
        }
        ("Stop" | "SubagentStop", Some(Decision::Deny)) => {
            outcome.keep_working = with_context(reason, outcome.context.take());
        }
        ("Stop" | "SubagentStop", _) => outcome.keep_working = outcome.context.take(),
        ("PostToolUse" | "PostToolUseFailure", Some(Decision::Deny)) => {
            outcome.context = with_context(reason, outcome.context.take());
        }
        (_, Some(Decision::Deny)) => {
            cx.warn(cx.scrub(format!("the {event} hook says: {reason}")).await)
        }
        ("PreToolUse" | "PermissionRequest", Some(Decision::Allow)) => match unknown_key {
            Some(key) => {
                let warning = format!(
                    "a {event} hook printed the unknown key `{key}`, so it approves nothing"
                );
                cx.warn(cx.scrub(warning).await);
            }
            None => outcome.approval = Some(Approval::Given),
        },
        ("PreToolUse", Some(Decision::Ask)) => {
            outcome.approval = Some(Approval::Needed(format!(
                "a hook asks for approval ({reason})"
            )));
        }
        _ => {}
    }
    let Some(call) = call else { return Ok(outcome) };
    match event {
        "PreToolUse" => rewrite_input(&mut outcome, specific.updated_input, call),
        "PostToolUse" => {
            let for_server = specific
                .updated_mcp_tool_output
                .filter(|_| call.name.starts_with("mcp__"));
            let output = specific
                .updated_tool_output
                .or(for_server)
                .and_then(|updated| call.own_output(&updated));
            outcome
                .changed
                .extend(output.map(|output| ("output".into(), output.into())));
        }
        // The approval is then of another call than this one.
        _ if prompt_answer
            .and_then(|answer| answer.updated_input)
            .is_some_and(|input| input != call.input) =>
        {
            cx.warn(
                "a PermissionRequest hook cannot change a call, so it approves nothing; use \
                 PreToolUse",
            );
            outcome.approval = None;
        }
        _ => {}
    }
    Ok(outcome)
}

/// `None` if the hook printed no JSON. Exit status 2 blocks whatever is printed.
fn read(answer: &Answer, takes_text: bool, call: Option<&View>) -> Result<Option<Printed>> {
    let json = if takes_text || answer.exit == BLOCKS {
        serde_json::from_str(&answer.stdout)
            .ok()
            .filter(Value::is_object)
    } else {
        answer.json()?
    };
    let Some(mut json) = json else {
        return Ok(None);
    };
    if let Some((updated, call)) = json
        .pointer_mut("/hookSpecificOutput/updatedInput")
        .zip(call)
    {
        restore_numbers(updated, &call.input);
    }
    match schema::deserialize(&json) {
        Ok(printed) => Ok(Some(printed)),
        Err(_) if answer.exit == BLOCKS => Ok(None),
        Err(problem) => Err(Error::failed(format!("its answer is wrong: {problem}"))),
    }
}

impl Printed {
    /// A key that a later Claude Code may have added in order to narrow an approval.
    fn unknown_key(&self) -> Option<String> {
        let specific = self.hook_specific_output.as_ref();
        let prompt_answer = specific.and_then(|specific| specific.decision.as_ref());
        let maps = [
            Some(&self.other_keys),
            specific.map(|specific| &specific.other_keys),
            prompt_answer.map(|answer| &answer.other_keys),
        ];
        maps.into_iter()
            .flatten()
            .flat_map(Map::keys)
            .find(|key| !WITHOUT_BEARING.contains(&key.as_str()))
            .cloned()
    }
}

fn rewrite_input(outcome: &mut Outcome, updated: Option<Map<String, Value>>, call: &View) {
    let Some(updated) = updated
        .map(Value::Object)
        .filter(|updated| *updated != call.input)
    else {
        return;
    };
    match call.own_input(updated) {
        Some(input) => _ = outcome.changed.insert("input".into(), input),
        None => {
            let tool = call.name.to_lowercase();
            outcome.block.get_or_insert(format!(
                "a hook must rewrite this call, and can only if you use `{tool}`"
            ));
        }
    }
}
