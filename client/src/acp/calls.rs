//! Tool calls, as an editor shows them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, ImageContent, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;
use wstack_protocol::text::headline;
use wstack_protocol::{PermissionRequest, PlannedFile, ToolResult};

use super::editor::Editor;
use super::fenced;

/// The calls that have no result yet, by wstack's id.
pub struct Calls {
    editor: Editor,
    root: PathBuf,
    open: HashMap<String, Call>,
}

#[derive(Default)]
struct Call {
    /// The editor's id for it, once it is shown. A model's own ids may repeat.
    shown_as: Option<String>,
    name: String,
    subject: String,
    input: Value,
    /// Known only for a call that was planned while the editor was there.
    files: Vec<PlannedFile>,
    /// From its request for approval.
    unified_diff: Option<String>,
}

impl Calls {
    pub fn new(editor: Editor, root: PathBuf) -> Self {
        Self {
            editor,
            root,
            open: HashMap::new(),
        }
    }

    pub fn asked_for(&mut self, asked: &wstack_protocol::ToolCall) {
        self.open.entry(asked.id.clone()).or_default().input = asked.input.clone();
    }

    pub fn planned(&mut self, id: &str, files: &[PlannedFile]) {
        self.open.entry(id.into()).or_default().files = files.into();
    }

    /// Returns the call as the question is to show it.
    pub fn needs_approval(&mut self, request: &PermissionRequest, seq: u64) -> ToolCallUpdate {
        let call = self.open.entry(request.call_id.clone()).or_default();
        let whose = request
            .agent
            .as_ref()
            .map(|agent| format!(" (for {agent})"))
            .unwrap_or_default();
        (call.name, call.subject) = (request.tool.clone(), format!("{}{whose}", request.subject));
        call.unified_diff.clone_from(&request.diff);
        let mut content = Vec::from_iter(
            request
                .blocked
                .iter()
                .map(|reason| format!("Blocked: {reason}").into()),
        );
        // All that is approved must be there to read, and a title has one line.
        if !call.title().ends_with(&call.subject) {
            content.push(fenced("", &request.subject).into());
        }
        content.extend(call.changes());
        call.show(&self.editor, seq, ToolCallStatus::Pending, content)
    }

    /// For a subagent's call, of which this session hears no more.
    pub fn answered_for_subagent(&mut self, id: &str, is_allowed: bool, seq: u64) {
        if let Some(mut call) = self.open.remove(id) {
            call.show(&self.editor, seq, ended(!is_allowed), call.changes());
        }
    }

    pub fn started(&mut self, id: &str, [name, subject]: [&str; 2], input: &Value, seq: u64) {
        let call = self.open.entry(id.into()).or_default();
        (call.name, call.subject, call.input) = (name.into(), subject.into(), input.clone());
        call.show(
            &self.editor,
            seq,
            ToolCallStatus::InProgress,
            call.changes(),
        );
    }

    pub fn finished(&mut self, result: &ToolResult, seq: u64) {
        let mut call = self.open.remove(&result.call_id).unwrap_or_default();
        call.name.clone_from(&result.name);
        if call.files.is_empty() {
            call.files = result
                .files
                .keys()
                .map(|path| call.recall(&self.root.join(path)))
                .collect();
        }
        let mut content = if result.is_error {
            Vec::new()
        } else {
            call.changes()
        };
        content.extend((!result.content.is_empty()).then(|| fenced("", &result.content).into()));
        let pictures = result
            .images
            .iter()
            .map(|it| ImageContent::new(&*it.data, &it.media_type));
        content.extend(pictures.map(|picture| ContentBlock::Image(picture).into()));
        call.show(&self.editor, seq, ended(result.is_error), content);
        if let Some(items) = call.input["todos"]
            .as_array()
            .filter(|_| call.name == "todo" && !result.is_error)
        {
            self.editor.show(SessionUpdate::Plan(Plan::new(
                items.iter().map(plan_entry).collect(),
            )));
        }
    }

    /// Nothing may be left spinning when a turn has ended.
    pub fn abandon(&mut self) {
        for (_, mut call) in self
            .open
            .drain()
            .filter(|(_, call)| call.shown_as.is_some())
        {
            call.show(&self.editor, 0, ToolCallStatus::Failed, Vec::new());
        }
    }
}

impl Call {
    fn show(
        &mut self,
        editor: &Editor,
        seq: u64,
        status: ToolCallStatus,
        content: Vec<ToolCallContent>,
    ) -> ToolCallUpdate {
        let is_new = self.shown_as.is_none();
        let id = self
            .shown_as
            .get_or_insert_with(|| format!("call-{seq}"))
            .clone();
        let fields = ToolCallUpdateFields::new()
            .title(self.title())
            .name(self.name.clone())
            .kind(self.kind())
            .status(status)
            .content(content)
            .locations(
                self.files
                    .iter()
                    .map(|file| self.location(file))
                    .collect::<Vec<_>>(),
            )
            .raw_input(Some(self.input.clone()).filter(Value::is_object));
        let update = ToolCallUpdate::new(id.clone(), fields);
        editor.show(if is_new {
            let mut call = ToolCall::new(id, "");
            call.update(update.fields.clone());
            SessionUpdate::ToolCall(call)
        } else {
            SessionUpdate::ToolCallUpdate(update.clone())
        });
        update
    }

    fn title(&self) -> String {
        // A call that was refused early has no subject.
        let named = ["command", "path"]
            .iter()
            .find_map(|field| self.input[field].as_str());
        let subject = if self.subject.is_empty() {
            named.unwrap_or_default()
        } else {
            &self.subject
        };
        format!("{} {}", self.name, headline(subject, 200))
            .trim_end()
            .into()
    }

    fn kind(&self) -> ToolKind {
        match self.name.as_str() {
            "edit" | "write" | "patch" | "replace" => ToolKind::Edit,
            _ if self.files.iter().any(|file| file.new_text.is_some()) => ToolKind::Edit,
            "read" | "diff" | "json" => ToolKind::Read,
            "glob" | "grep" | "tree" | "tool_search" => ToolKind::Search,
            "bash" | "exec" | "git" | "test" | "lint" | "typecheck" | "format" | "install" => {
                ToolKind::Execute
            }
            "fetch" | "search" => ToolKind::Fetch,
            "todo" => ToolKind::Think,
            _ => ToolKind::Other,
        }
    }

    fn location(&self, file: &PlannedFile) -> ToolCallLocation {
        let texts = file.old_text.as_ref().zip(file.new_text.as_ref());
        let line = match texts.filter(|(old, _)| self.input["old_string"] != **old) {
            Some((old, new)) => Some(
                old.lines()
                    .zip(new.lines())
                    .take_while(|(a, b)| a == b)
                    .count() as u64
                    + 1,
            ),
            None => self.input["offset"]
                .as_u64()
                .filter(|_| self.name == "read"),
        };
        ToolCallLocation::new(&file.path).line(line.and_then(|line| u32::try_from(line).ok()))
    }

    fn changes(&self) -> Vec<ToolCallContent> {
        let changed = self
            .files
            .iter()
            .filter(|file| file.old_text.is_some() || file.new_text.is_some());
        let mut content: Vec<ToolCallContent> = changed
            .map(|it| {
                Diff::new(&it.path, it.new_text.clone().unwrap_or_default())
                    .old_text(it.old_text.clone())
                    .into()
            })
            .collect();
        if content.is_empty() || content.len() < self.files.len() {
            let patch = self.input["patch"]
                .as_str()
                .filter(|_| self.name == "patch");
            content.extend(
                self.unified_diff
                    .as_deref()
                    .or(patch)
                    .map(|diff| fenced("diff", diff).into()),
            );
        }
        content
    }

    /// The journal has no whole files, but the input says what was put in.
    fn recall(&self, path: &Path) -> PlannedFile {
        let text = |field: &str| self.input[field].as_str().map(String::from);
        let (old_text, new_text) = match self.name.as_str() {
            "edit" => (text("old_string"), text("new_string")),
            "write" if self.unified_diff.is_none() => (None, text("content")),
            _ => (None, None),
        };
        PlannedFile {
            path: path.into(),
            old_text,
            new_text,
        }
    }
}

fn ended(has_failed: bool) -> ToolCallStatus {
    if has_failed {
        ToolCallStatus::Failed
    } else {
        ToolCallStatus::Completed
    }
}

fn plan_entry(item: &Value) -> PlanEntry {
    let status = match item["status"].as_str() {
        Some("in_progress") => PlanEntryStatus::InProgress,
        Some("completed") => PlanEntryStatus::Completed,
        _ => PlanEntryStatus::Pending,
    };
    PlanEntry::new(
        item["content"].as_str().unwrap_or_default(),
        PlanEntryPriority::Medium,
        status,
    )
}
