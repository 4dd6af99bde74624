//! The fold's rules, on events as they are on the wire.

use serde_json::{Value, json};
use wstack_protocol::{OutputKind, ToolKind};

use super::*;

/// Folds in the events, which are given without their envelopes, and returns all updates.
fn apply(transcript: &mut Transcript, events: &[Value]) -> Vec<Update> {
    let mut updates = Vec::new();
    for event in events {
        let mut event = event.clone();
        event["sessionId"] = json!("session");
        event["seq"] = json!(transcript.seq() + 1);
        event["at"] = json!("2026-01-01T00:00:00Z");
        updates.extend(transcript.apply(serde_json::from_value(event).unwrap()));
    }
    updates
}

fn started(name: &str, input: Value) -> Value {
    json!({ "type": "tool.started", "callId": "1", "name": name, "subject": "a", "input": input })
}

fn result(name: &str, content: &str, is_error: bool) -> Value {
    json!({
        "type": "tool.result", "callId": "1", "name": name,
        "content": content, "isError": is_error, "durationMs": 0,
    })
}

fn stating(mut event: Value, presentation: Value) -> Value {
    event["presentation"] = presentation;
    event
}

fn finished(events: &[Value]) -> FinishedCall {
    match apply(&mut Transcript::default(), events).pop() {
        Some(Update::CallFinished(finished)) => finished,
        other => panic!("{other:?}"),
    }
}

#[test]
fn text_that_comes_again_is_reported_once() {
    let delta =
        |text: &str, offset| json!({ "type": "text.delta", "text": text, "offset": offset });
    let response = json!({
        "type": "provider.response", "model": "m", "stopReason": "finished", "usage": {},
        "costUsd": null, "content": [{ "type": "text", "text": "one two three" }],
    });
    let events = [
        delta("one", 0),
        delta("one", 0),
        delta("one two", 0),
        response,
    ];

    let mut pieces = Vec::new();
    for update in apply(&mut Transcript::default(), &events) {
        if let Update::Text(text) = update {
            pieces.push(text);
        }
    }

    assert_eq!(pieces, ["one", " two", " three"]);
}

#[test]
fn a_call_is_shown_as_its_tool_states_whatever_its_name() {
    let input = json!({ "old_string": "a", "new_string": "b" });
    let start = stating(started("read", input), json!({ "kind": "edit" }));

    let finished = finished(&[start, result("read", "", true)]);

    assert_eq!(finished.call.kind(), ToolKind::Edit);
    let change = Change::Replacement { old: "a", new: "b" };
    assert_eq!(finished.call.change(), Some(change));
}

#[test]
fn a_presentation_from_a_later_version_is_the_default() {
    let later = json!({ "kind": "paint", "output": "canvas", "colour": "red" });

    let finished = finished(&[stating(result("read", "", false), later)]);

    assert_eq!(finished.call.kind(), ToolKind::Other);
    assert_eq!(finished.output_kind(), OutputKind::Log);
}

#[test]
fn a_journal_without_presentations_is_shown_by_the_names_of_its_tools() {
    let todos = json!({ "todos": [{ "content": "Count", "status": "completed" }] });
    let list = result("todo", "1\n2\n3\n4\n5", false);
    let plan = finished(&[started("todo", todos), list]);
    let item = PlanItem {
        text: "Count",
        status: PlanStatus::Completed,
    };
    assert_eq!(plan.plan(), Some(vec![item]));
    assert_eq!(plan.excerpt().lines.len(), 5);

    let read = finished(&[result("read", "text", false)]);
    assert_eq!(read.output_kind(), OutputKind::Material);
}

#[test]
fn the_end_of_an_error_is_shown_even_for_a_read() {
    let read = finished(&[result("read", "1\n2\n\n3\n4\n5\n", true)]);

    assert_eq!(read.output_kind(), OutputKind::Log);
    assert_eq!(read.excerpt().omitted, 1);
    assert_eq!(read.excerpt().lines, ["2", "3", "4", "5"]);
}

#[test]
fn a_subagents_request_leaves_a_running_call_with_the_same_id_alone() {
    let request = json!({
        "type": "permission.requested", "requestId": "r", "callId": "1",
        "tool": "bash", "subject": "ls", "agent": "helper", "always": [],
    });
    let answer = json!({ "type": "permission.resolved", "requestId": "r", "decision": "once" });
    let mut transcript = Transcript::default();

    let updates = apply(
        &mut transcript,
        &[started("delegate", json!({})), request, answer],
    );

    let Update::CallDecided { call, is_allowed } = &updates[2] else {
        panic!("{updates:?}");
    };
    assert!(is_allowed);
    assert_eq!(call.name, "bash");
    assert_eq!(call.first_seq, Some(2));
    let running: Vec<_> = transcript.running_calls().map(|call| &call.name).collect();
    assert_eq!(running, ["delegate"]);
    assert!(transcript.approvals().is_empty());
}

#[test]
fn a_turn_that_ends_in_the_queue_leaves_the_running_one_open() {
    let queued = |id: &str| json!({ "type": "turn.queued", "turnId": id, "prompt": id });
    let completed = |id: &str, started: bool| {
        json!({
            "type": "turn.completed", "turnId": id, "outcome": "cancelled",
            "started": started, "answer": "", "spend": {},
        })
    };
    let start = json!({ "type": "turn.started", "turnId": "a", "prompt": "a", "model": "m" });
    let mut transcript = Transcript::default();
    let events = [queued("a"), start, started("bash", json!({})), queued("b")];
    apply(&mut transcript, &events);

    let updates = apply(&mut transcript, &[completed("b", false)]);
    let [Update::TurnEnded(end)] = &updates[..] else {
        panic!("{updates:?}");
    };
    assert_eq!(end.unstarted.as_ref().unwrap().text, "b");
    assert_eq!(transcript.running_calls().count(), 1);

    let updates = apply(&mut transcript, &[completed("a", true)]);
    let [Update::TurnEnded(end)] = &updates[..] else {
        panic!("{updates:?}");
    };
    assert_eq!(end.abandoned_calls.len(), 1);
    assert!(!transcript.is_busy());
}
