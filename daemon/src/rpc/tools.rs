//! The methods that list tools and call them outside a conversation.

use serde_json::Map;
use wstack_api::blocking;
use wstack_core::Author;
use wstack_protocol::methods::{
    CallTool, CancelTool, Done, FindTestCommand, ListTools, TestCommand,
};
use wstack_protocol::{Error, Origin, Result, ToolCall, ToolInfo, ToolResult};

use super::{Call, Table};
use crate::features::guests;

pub(super) fn register(table: &mut Table) {
    table.anyone(list).anyone(call).anyone(cancel);
    table.people(find_test_command);
}

async fn list(call: Call, params: ListTools) -> Result<Vec<ToolInfo>> {
    let asker = call.asker(params.cwd, params.env);
    call.daemon.plugins.tools(&asker).await
}

async fn call(Call { daemon, caller }: Call, params: CallTool) -> Result<ToolResult> {
    let id = direct_id(&params.call_id.unwrap_or_else(wstack_core::new_id));
    let input = if params.input.is_null() {
        Map::new().into()
    } else {
        params.input
    };
    let call = ToolCall::new(id, &params.name, input);

    // An agent's process gets its turn's rights, and typing approves nothing.
    if let Some(agent) = &caller.agent {
        let Some((session, turn)) = daemon.registry.turn_of(agent) else {
            let message = "an agent's process can call tools only during its turn";
            return Err(Error::denied(message));
        };
        let mut setup = turn.setup.call;
        setup.audience.may_prompt = false;
        return session.call_tool(call, Author::Agent, setup).await;
    }

    let session = match params.session_id {
        Some(id) => daemon.sessions.open(&id).await?,
        None => {
            let project = daemon.projects.of(&params.cwd)?;
            daemon.sessions.for_typed_calls(project).await?
        }
    };
    let mut setup = daemon
        .setups
        .for_call(&session, params.cwd, params.env, params.umask)
        .await?;
    if session.agent.summary().origin == Origin::Guest {
        let offered = daemon
            .plugins
            .first_party_tools(&session.project, guests::may_call)?;
        guests::confine(&mut setup, &params.name, &offered)?;
    }
    session.call_tool(call, Author::Person, setup).await
}

async fn cancel(Call { daemon, .. }: Call, CancelTool { call_id }: CancelTool) -> Result<Done> {
    if !daemon
        .sessions
        .admission()
        .cancel_call(&direct_id(&call_id))
    {
        return Err(Error::not_found(format!("no call `{call_id}` is running")));
    }
    Ok(Done {})
}

async fn find_test_command(call: Call, params: FindTestCommand) -> Result<TestCommand> {
    let root = call.daemon.projects.of(&params.cwd)?.root.clone();
    let command = blocking(move || Ok(wstack_tools::test_command(&root))).await?;
    Ok(TestCommand { command })
}

/// Returns the id under which a client's call is journalled. The prefix keeps its result from
/// passing for that of one of the model's calls.
fn direct_id(call_id: &str) -> String {
    format!("direct:{call_id}")
}
