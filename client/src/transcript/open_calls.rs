//! Gathers what several events say about each tool call, until its result.

use std::path::Path;

use serde_json::Value;
use wstack_protocol::{
    PermissionRequest, PlannedFile, Presentation, Timestamp, ToolCall, ToolResult,
};

use super::{Call, FinishedCall};

/// The calls that have no result yet. Those that have started are in the order that they did.
#[derive(Default)]
pub struct OpenCalls {
    calls: Vec<Call>,
}

/// What the event for a call's start says.
pub struct Start {
    pub call_id: String,
    pub name: String,
    pub subject: String,
    pub input: Value,
    pub presentation: Option<Presentation>,
    pub at: Timestamp,
}

impl OpenCalls {
    /// Notes a call that the model has asked for.
    pub fn expect(&mut self, asked: &ToolCall) {
        self.waiting(&asked.id).input = asked.input.clone();
    }

    /// Notes the files that a call is about to read or change.
    pub fn plan(&mut self, id: &str, files: Vec<PlannedFile>) {
        self.waiting(id).files = files;
    }

    /// Notes a request for approval in event `seq`, and returns its call.
    pub fn await_approval(&mut self, request: &PermissionRequest, seq: u64) -> Call {
        let call = self.waiting(&request.call_id);
        identify(call, &request.tool, request.presentation, seq);
        call.subject.clone_from(&request.subject);
        call.agent.clone_from(&request.agent);
        call.diff.clone_from(&request.diff);
        call.clone()
    }

    /// Notes that a call has started in event `seq`, and returns it.
    pub fn start(&mut self, start: Start, seq: u64) -> Call {
        let waiting = self.remove_waiting(&start.call_id);
        let mut call = Call {
            id: start.call_id,
            subject: start.subject,
            agent: None,
            input: start.input,
            started_at: Some(start.at),
            ..waiting.unwrap_or_default()
        };
        identify(&mut call, &start.name, start.presentation, seq);
        self.calls.push(call.clone());
        call
    }

    /// Closes a call with the result in event `seq`.
    pub fn finish(&mut self, result: ToolResult, ended_at: Timestamp, seq: u64) -> FinishedCall {
        let is_running = |call: &Call| call.id == result.call_id && call.started_at.is_some();
        let mut call = match self.calls.iter().position(is_running) {
            Some(position) => self.calls.remove(position),
            None => self.remove_waiting(&result.call_id).unwrap_or_default(),
        };
        // The result that closes an interrupted call does not repeat what its start has stated.
        let is_identified = call.name == result.name;
        let known = is_identified.then_some(call.presentation);
        identify(&mut call, &result.name, result.presentation.or(known), seq);
        if call.files.is_empty() {
            let paths = result.files.keys().map(Path::new);
            call.files = paths.map(|path| call.recall_file(path)).collect();
        }
        FinishedCall {
            call,
            result,
            ended_at,
        }
    }

    /// Closes a call that has not started.
    pub fn remove_waiting(&mut self, id: &str) -> Option<Call> {
        let position = self.position_of_waiting(id)?;
        Some(self.calls.remove(position))
    }

    /// Closes all calls, and returns those that have been reported.
    pub fn abandon(&mut self) -> Vec<Call> {
        let calls = self.calls.drain(..);
        calls.filter(|call| call.first_seq.is_some()).collect()
    }

    /// Returns the calls that have started.
    pub fn running(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.started_at.is_some())
    }

    /// Returns the call with this id that has not started, and opens one if there is none. A
    /// running call is never the one meant: a subagent's call may have the same id as its parent's.
    fn waiting(&mut self, id: &str) -> &mut Call {
        let position = self.position_of_waiting(id).unwrap_or(self.calls.len());
        if position == self.calls.len() {
            self.calls.push(Call {
                id: id.to_owned(),
                ..Call::default()
            });
        }
        &mut self.calls[position]
    }

    fn position_of_waiting(&self, id: &str) -> Option<usize> {
        let is_waiting = |call: &Call| call.id == id && call.started_at.is_none();
        self.calls.iter().position(is_waiting)
    }
}

/// Sets a call's tool from event `seq`. The tool changes when a call is forwarded to another.
fn identify(call: &mut Call, name: &str, stated: Option<Presentation>, seq: u64) {
    call.first_seq.get_or_insert(seq);
    call.name = name.to_owned();
    call.presentation = stated.unwrap_or_else(|| unstated_presentation(name));
}

/// Returns the presentation for an event that states none, as in the journals of wstack 0.1.0.
///
/// These are the built-in tools of that version. A new tool states its own, and is not added here.
fn unstated_presentation(tool: &str) -> Presentation {
    match tool {
        "read" => Presentation::READ,
        "diff" | "json" => Presentation::READ.with_report(),
        "glob" | "grep" | "tool_search" => Presentation::SEARCH,
        "tree" => Presentation::SEARCH.with_report(),
        "edit" | "write" | "patch" | "replace" => Presentation::EDIT,
        "bash" | "exec" | "git" | "test" | "lint" | "typecheck" | "format" | "install" => {
            Presentation::RUN
        }
        "fetch" | "search" => Presentation::FETCH,
        "todo" => Presentation::PLAN,
        "tool_help" | "browser_snapshot" => Presentation::OTHER.with_report(),
        _ => Presentation::OTHER,
    }
}
