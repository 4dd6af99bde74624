//! Puts tool calls into the protocol's terms. Each `root` is the project's.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    self, ContentBlock, Diff, ImageContent, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus,
    ToolCallContent, ToolCallLocation, ToolCallUpdateFields,
};
use wstack_protocol::text::headline;
use wstack_protocol::{PermissionRequest, ToolKind};

use super::fenced;
use crate::transcript::{Call, Change, FinishedCall, PlanItem, PlanStatus};

/// What an editor shows under a call's title.
pub type Content = Vec<ToolCallContent>;

/// Returns all that describes a call, but for its status and content.
pub fn fields(call: &Call, root: &Path) -> ToolCallUpdateFields {
    let mut locations = Vec::new();
    for file in &call.files {
        let line = call.line_in(file).and_then(|line| u32::try_from(line).ok());
        locations.push(ToolCallLocation::new(root.join(&file.path)).line(line));
    }
    ToolCallUpdateFields::new()
        .title(title(call))
        .name(call.name.clone())
        .kind(kind(call))
        .locations(locations)
        .raw_input(call.input.is_object().then(|| call.input.clone()))
}

/// Returns what a person needs to see before approving a call.
pub fn request_content(request: &PermissionRequest, call: &Call, root: &Path) -> Content {
    let mut content = Content::new();
    if let Some(reason) = &request.blocked {
        content.push(format!("Blocked: {reason}").into());
    }
    if let Some(reason) = &request.reason {
        content.push(format!("Asked because {}", reason.message).into());
    }
    // All that is approved must be there to read, and a title has one line.
    if !call.subject.is_empty() && !title(call).ends_with(&subject(call)) {
        content.push(fenced("", &request.subject).into());
    }
    content.extend(changes(call, root));
    content
}

/// Returns a finished call's changes, output and pictures.
pub fn result_content(finished: &FinishedCall, root: &Path) -> Content {
    let result = &finished.result;
    let mut content = Content::new();
    if !result.is_error {
        content.extend(changes(&finished.call, root));
    }
    if !result.content.is_empty() {
        content.push(fenced("", &result.content).into());
    }
    for image in &result.images {
        let image = ImageContent::new(&*image.data, &image.media_type);
        content.push(ContentBlock::Image(image).into());
    }
    content
}

/// Returns a diff for each file whose texts are known, and a unified diff if those are not all.
pub fn changes(call: &Call, root: &Path) -> Content {
    let mut content = Content::new();
    for file in &call.files {
        if file.old_text.is_some() || file.new_text.is_some() {
            let new_text = file.new_text.clone().unwrap_or_default();
            let diff = Diff::new(root.join(&file.path), new_text).old_text(file.old_text.clone());
            content.push(diff.into());
        }
    }
    if content.is_empty() || content.len() < call.files.len() {
        if let Some(diff) = &call.diff {
            content.push(fenced("diff", diff).into());
        } else if let Some(Change::Patch(patch)) = call.change() {
            content.push(fenced("diff", patch).into());
        }
    }
    content
}

/// Returns the agent's task list as a plan.
pub fn plan(items: &[PlanItem<'_>]) -> Plan {
    let entry = |item: &PlanItem<'_>| {
        let status = match item.status {
            PlanStatus::Pending => PlanEntryStatus::Pending,
            PlanStatus::InProgress => PlanEntryStatus::InProgress,
            PlanStatus::Completed => PlanEntryStatus::Completed,
        };
        PlanEntry::new(item.text, PlanEntryPriority::Medium, status)
    };
    Plan::new(items.iter().map(entry).collect())
}

fn title(call: &Call) -> String {
    let title = format!("{} {}", call.name, headline(&subject(call), 200));
    title.trim_end().to_owned()
}

fn subject(call: &Call) -> String {
    match &call.agent {
        Some(agent) => format!("{} (for {agent})", call.subject),
        None => call.target().to_owned(),
    }
}

fn kind(call: &Call) -> schema::ToolKind {
    match call.kind() {
        ToolKind::Read => schema::ToolKind::Read,
        ToolKind::Search => schema::ToolKind::Search,
        ToolKind::Edit => schema::ToolKind::Edit,
        ToolKind::Run => schema::ToolKind::Execute,
        ToolKind::Fetch => schema::ToolKind::Fetch,
        ToolKind::Plan => schema::ToolKind::Think,
        _ => schema::ToolKind::Other,
    }
}
