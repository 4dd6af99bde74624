//! A tool call, and what there is to show of it.
//!
//! All of it follows from the [`Presentation`] that the tool states, the files that the call
//! touches, and the input fields that [`ToolKind`] documents for each kind.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wstack_protocol::{OutputKind, PlannedFile, Presentation, Timestamp, ToolKind, ToolResult};

/// How many of a result's last lines stand for all of it.
const EXCERPT_LINES: usize = 4;

/// What is known of one tool call.
#[derive(Debug, Clone, Default)]
pub struct Call {
    /// The model's id for the call, which a later reply may use again.
    pub id: String,
    /// The number of the first event that reported the call, which no other call shares.
    pub first_seq: Option<u64>,
    pub name: String,
    /// The command, paths or address concerned. It is empty for a call that was refused early.
    pub subject: String,
    /// The address of the subagent whose call it is.
    pub agent: Option<String>,
    pub input: Value,
    pub presentation: Presentation,
    /// The files that it reads or changes. Only editors are told these ahead, with their texts.
    /// Otherwise they come with the result, and their paths may be relative to the project.
    pub files: Vec<PlannedFile>,
    /// The change as a unified diff, if the call needed approval.
    pub diff: Option<String>,
    pub started_at: Option<Timestamp>,
}

/// The change that an edit's input asks for.
#[derive(Debug, PartialEq)]
pub enum Change<'a> {
    /// One piece of text takes the place of another.
    Replacement { old: &'a str, new: &'a str },
    /// A unified diff is applied.
    Patch(&'a str),
    /// A file gets this as its whole text.
    Contents(&'a str),
}

/// One entry of the agent's task list.
#[derive(Debug, PartialEq)]
pub struct PlanItem<'a> {
    pub text: &'a str,
    pub status: PlanStatus,
}

/// How far the agent is with a [`PlanItem`].
#[derive(Debug, PartialEq)]
pub enum PlanStatus {
    Pending,
    InProgress,
    Completed,
}

impl Call {
    /// Returns what the call does. A call that is known to write a file is an edit, whatever its
    /// tool states.
    pub fn kind(&self) -> ToolKind {
        if self.files.iter().any(|file| file.new_text.is_some()) {
            return ToolKind::Edit;
        }
        self.presentation.kind
    }

    /// Returns the subject, or for a call without one, the command or path in its input.
    pub fn target(&self) -> &str {
        if !self.subject.is_empty() {
            return &self.subject;
        }
        let named = self.text("command").or(self.text("path"));
        named.unwrap_or_default()
    }

    /// Returns the change that the input spells out, if the call is an edit.
    pub fn change(&self) -> Option<Change<'_>> {
        if self.presentation.kind != ToolKind::Edit {
            return None;
        }
        if let Some((old, new)) = self.text("old_string").zip(self.text("new_string")) {
            return Some(Change::Replacement { old, new });
        }
        let patch = self.text("patch").map(Change::Patch);
        patch.or(self.text("content").map(Change::Contents))
    }

    /// Returns the line of one of the call's files at which the change or the reading begins.
    pub fn line_in(&self, file: &PlannedFile) -> Option<u64> {
        if let Some((old, new)) = file.old_text.as_deref().zip(file.new_text.as_deref())
            // A recalled replacement is only a piece of the file.
            && self.text("old_string") != Some(old)
        {
            let pairs = old.lines().zip(new.lines());
            let unchanged = pairs.take_while(|(old, new)| old == new).count();
            return Some(unchanged as u64 + 1);
        }
        let is_read = self.presentation.kind == ToolKind::Read;
        self.input["offset"].as_u64().filter(|_| is_read)
    }

    /// Returns a file with as much of its change as the input holds, since a journal has no whole
    /// files.
    pub(super) fn recall_file(&self, path: &Path) -> PlannedFile {
        let mut file = PlannedFile {
            path: PathBuf::from(path),
            ..PlannedFile::default()
        };
        match self.change() {
            Some(Change::Replacement { old, new }) => {
                file.old_text = Some(old.to_owned());
                file.new_text = Some(new.to_owned());
            }
            // A diff says more, because it has the old text too.
            Some(Change::Contents(text)) if self.diff.is_none() => {
                file.new_text = Some(text.to_owned());
            }
            _ => {}
        }
        file
    }

    fn text(&self, field: &str) -> Option<&str> {
        self.input[field].as_str()
    }
}

/// A call with its result.
#[derive(Debug)]
pub struct FinishedCall {
    pub call: Call,
    pub result: ToolResult,
    pub ended_at: Timestamp,
}

/// The lines that stand for a result. Empty lines are neither among them nor counted.
#[derive(Debug, PartialEq)]
pub struct Excerpt<'a> {
    /// How many lines come before these.
    pub omitted: usize,
    pub lines: Vec<&'a str>,
}

impl FinishedCall {
    /// Returns what the result holds. An error is for the person to read, whatever the tool.
    pub fn output_kind(&self) -> OutputKind {
        match self.call.presentation.output {
            OutputKind::Material | OutputKind::Report if self.result.is_error => OutputKind::Log,
            stated => stated,
        }
    }

    /// Returns the end of the result, or all of a checklist.
    pub fn excerpt(&self) -> Excerpt<'_> {
        let all = self.result.content.lines();
        let mut lines: Vec<_> = all.filter(|line| !line.trim().is_empty()).collect();
        let omitted = match self.output_kind() {
            OutputKind::Checklist => 0,
            _ => lines.len().saturating_sub(EXCERPT_LINES),
        };
        lines.drain(..omitted);
        Excerpt { omitted, lines }
    }

    /// Returns how many whole seconds the call ran for.
    pub fn seconds(&self) -> u64 {
        let started_at = self.call.started_at.unwrap_or(self.ended_at);
        let elapsed = self.ended_at.duration_since(started_at);
        elapsed.as_secs().unsigned_abs()
    }

    /// Returns the agent's new task list, if the call has set one.
    pub fn plan(&self) -> Option<Vec<PlanItem<'_>>> {
        if self.call.presentation.kind != ToolKind::Plan || self.result.is_error {
            return None;
        }
        let items = self.call.input["todos"].as_array()?;
        Some(items.iter().map(plan_item).collect())
    }
}

fn plan_item(item: &Value) -> PlanItem<'_> {
    let status = match item["status"].as_str() {
        Some("in_progress") => PlanStatus::InProgress,
        Some("completed") => PlanStatus::Completed,
        _ => PlanStatus::Pending,
    };
    let text = item["content"].as_str().unwrap_or_default();
    PlanItem { text, status }
}
