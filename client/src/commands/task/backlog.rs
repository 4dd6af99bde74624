//! Makes tasks of the open items of the backlog that the `todo-tracker` plugin keeps.

use serde::Deserialize;
use serde_json::json;
use wstack_protocol::methods::{CallTool, NewTask};
use wstack_protocol::{Error, Result, TaskState};

use crate::commands::Context;
use crate::connection::Connection;
use crate::output;

/// How many items are read at once. Items can be long, and a tool's output is cut at 100 kB.
const PAGE_ITEMS: usize = 10;

#[derive(Deserialize)]
struct Page {
    total: usize,
    /// The most urgent first.
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    content: String,
    notes: Option<String>,
}

/// Returns a task for each open item, or for those with these ids. A task is named after its item,
/// so the daemon refuses a second one for the same item.
pub(super) async fn tasks(ids: &[String], cx: &Context) -> Result<Vec<NewTask>> {
    let connection = cx.connect().await?;
    let mut items = open_items(&connection, cx).await?;
    if !ids.is_empty() {
        let is_open = |id: &&String| items.iter().any(|item| item.id == **id);
        if let Some(id) = ids.iter().find(|id| !is_open(id)) {
            return Err(
                Error::not_found(format!("the backlog has no open item `{id}`"))
                    .hint("`wstack task --backlog --dry-run` lists those that can be handed out"),
            );
        }
        items.retain(|item| ids.contains(&item.id));
        items.sort_by_key(|item| ids.iter().position(|id| *id == item.id));
    }

    let known = super::handed_out(&connection, cx).await?;
    let mut new = Vec::new();
    for item in items {
        let Some(task) = known.iter().find(|task| task.name == item.id) else {
            new.push(item.into_task());
            continue;
        };
        super::mention_handed_out(&item.id, task);
        if task.state == TaskState::Landed {
            output::note(format!(
                "To close it: wstack tool call todo_tracker_complete --input '{}'",
                json!({ "id": item.id })
            ));
        }
    }
    Ok(new)
}

async fn open_items(connection: &Connection, cx: &Context) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    loop {
        let page = page_from(items.len(), connection, cx).await?;
        let is_last = page.items.is_empty() || items.len() + page.items.len() >= page.total;
        items.extend(page.items);
        if is_last {
            return Ok(items);
        }
    }
}

async fn page_from(offset: usize, connection: &Connection, cx: &Context) -> Result<Page> {
    let call = CallTool {
        cwd: cx.cwd()?,
        env: cx.env(),
        name: "todo_tracker_list".into(),
        input: json!({ "offset": offset, "limit": PAGE_ITEMS }),
        ..CallTool::default()
    };
    let result = connection.call(call).await?;
    if result.is_error {
        let message = format!("cannot read the backlog: {}", result.content);
        return Err(Error::failed(message)
            .hint("`wstack plugins info todo-tracker` shows the plugin that keeps it"));
    }
    serde_json::from_str(&result.content)
        .map_err(|cause| Error::failed(format!("cannot read the backlog: {cause}")))
}

impl Item {
    fn into_task(self) -> NewTask {
        let mut prompt = self.content;
        if let Some(notes) = self.notes {
            prompt += &format!("\n\n{notes}");
        }
        NewTask {
            name: self.id.clone(),
            prompt,
            after: Vec::new(),
            backlog_item: Some(self.id),
        }
    }
}
