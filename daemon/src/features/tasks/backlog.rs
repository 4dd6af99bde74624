//! Closes the item of the project's backlog that a task was made from.

use serde_json::json;
use wstack_core::Author;
use wstack_protocol::{Error, Origin, Result, SessionHeader, ToolCall, path_digest};

use super::Services;
use super::task::Task;

const PLUGIN: &str = "todo-tracker";

/// Closes a landed task's item, if it has one. Returns a note for the person if that fails, since
/// the work has landed all the same. It is safe to repeat.
pub(super) async fn close_item(task: &Task, services: &Services) -> Option<String> {
    let item = task.backlog_item.as_ref()?;
    let error = complete(item, task, services).await.err()?;
    let cause = error.message.lines().next().unwrap_or_default();
    Some(format!("The backlog's {item} was not closed: {cause}"))
}

async fn complete(item: &str, task: &Task, services: &Services) -> Result<()> {
    let project = services.projects.at(task.main.clone());
    let id = format!("backlog-{}", path_digest(&project.origin));
    let header = SessionHeader {
        origin: Origin::Tools,
        ..SessionHeader::default()
    };
    let sessions = &services.sessions;
    let session = sessions.open_or_create(&id, project, header).await?;
    let variables = services.environment_of(task).public().clone();
    let setups = &services.setups;
    let setup = setups.for_bookkeeping(&session, PLUGIN, variables).await?;

    let input = json!({ "id": item });
    let call = ToolCall::new(wstack_core::new_id(), "todo_tracker_complete", input);
    let result = session.call_tool(call, Author::Person, setup).await?;
    if result.is_error {
        return Err(Error::failed(result.content));
    }
    Ok(())
}
