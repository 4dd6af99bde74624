use std::path::Path;
use std::sync::Arc;

use serde_json::Map;
use wstack_api::{Occasion, ToolSpec, lock};
use wstack_core::Author;
use wstack_protocol::methods::{CallTool, CancelTool, CheckPlugins, Done, ListTools, Need};
use wstack_protocol::{Error, Origin, Result, ToolCall, ToolInfo, ToolResult, path_digest};

use super::Call;
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::features::guests;
use crate::sessions::{Live, selection};

pub async fn list(call: Call, ListTools { cwd, env }: ListTools) -> Result<Vec<ToolInfo>> {
    let mut tools = tools_in(&call.daemon, &*call.daemon.projects.of(&cwd)?, |_, _| true)?;
    for plugin in call.dynamic_plugins(&cwd, env, Occasion::Search).await? {
        tools.extend(
            plugin
                .tools()
                .iter()
                .map(|tool| describe(tool, Some(plugin.name()))),
        );
    }
    Ok(tools)
}

fn describe(tool: &ToolSpec, plugin: Option<&str>) -> ToolInfo {
    ToolInfo {
        name: tool.name.clone(),
        description: tool.description.clone(),
        permission: tool.access.permission,
        mutating: tool.access.mutating,
        plugin: plugin.map(String::from),
        input_schema: tool.input_schema.clone(),
    }
}

/// The project's first-party tools that `is_wanted` picks. It is also given the name of each one's
/// plugin, built in or not.
pub fn tools_in(
    daemon: &Daemon,
    project: &Project,
    is_wanted: fn(&str, &ToolInfo) -> bool,
) -> Result<Vec<ToolInfo>> {
    let loaded = daemon.configs.load(project)?;
    let mut tools = Vec::new();
    for plugin in selection(daemon, &loaded)
        .into_iter()
        .map(|selected| selected.definition)
    {
        let is_built_in = daemon
            .configs
            .built_in()
            .iter()
            .any(|it| Arc::ptr_eq(it, &plugin));
        let described = plugin
            .tools()
            .map(|tool| describe(tool, (!is_built_in).then(|| plugin.name())));
        tools.extend(described.filter(|tool| is_wanted(plugin.name(), tool)));
    }
    Ok(tools)
}

pub async fn call(Call { daemon, caller }: Call, params: CallTool) -> Result<ToolResult> {
    let (live, author, setup) = match (caller.agent, params.session_id) {
        // An agent's process gets its turn's rights, and typing approves nothing.
        (Some(own), _) => {
            let running = daemon
                .sessions
                .in_memory(&own)
                .and_then(|live| Some((live.inbox.running()?.setup.call, live)));
            let (mut setup, live) = running.ok_or_else(|| {
                Error::denied("an agent's process can call tools only during its turn")
            })?;
            setup.audience.may_prompt = false;
            (live, Author::Agent, setup)
        }
        (None, session_id) => {
            let live = match session_id {
                Some(id) => daemon.session(&id).await?,
                None => standing_session(&daemon, &params.cwd).await?,
            };
            let mut setup = live
                .set_up_call(&daemon, params.cwd, params.env, params.umask)
                .await?;
            if live.agent.summary().origin == Origin::Guest {
                let offered = tools_in(&daemon, &live.project, guests::may_call)?;
                guests::confine(&mut setup, &params.name, &offered)?;
            }
            (live, Author::Person, setup)
        }
    };
    let input = if params.input.is_null() {
        Map::new().into()
    } else {
        params.input
    };
    // The prefix keeps it from passing for the result of one of the model's calls.
    let id = format!(
        "direct:{}",
        params.call_id.unwrap_or_else(wstack_core::new_id)
    );
    live.call_tool(
        &daemon,
        ToolCall::new(id, params.name, input),
        author,
        setup,
    )
    .await
}

pub async fn check_up(
    Call { daemon, .. }: Call,
    CheckPlugins { cwd, env }: CheckPlugins,
) -> Result<Vec<Need>> {
    let live = standing_session(&daemon, &cwd).await?;
    let answers = live
        .agent
        .check_up(live.set_up_call(&daemon, cwd, env, None).await?)
        .await;
    let needs = answers.into_iter().flat_map(|(plugin, all)| {
        let optional = daemon
            .configs
            .built_in()
            .iter()
            .any(|it| it.name() == plugin);
        let need = move |it: Result<_>| Need {
            plugin: plugin.clone(),
            optional,
            found: it.clone().ok(),
            problem: it.err(),
        };
        all.into_iter().map(need)
    });
    Ok(needs.collect())
}

pub async fn cancel(Call { daemon, .. }: Call, params: CancelTool) -> Result<Done> {
    let control = lock(&daemon.sessions.calls)
        .get(&format!("direct:{}", params.call_id))
        .cloned();
    control
        .ok_or_else(|| Error::not_found(format!("no call `{}` is running", params.call_id)))?
        .cancel();
    Ok(Done {})
}

/// Lets one command `read` a file and the next `edit` it.
pub async fn standing_session(daemon: &Arc<Daemon>, cwd: &Path) -> Result<Arc<Live>> {
    let project = daemon.projects.of(cwd)?;
    let id = format!("tools-{}", path_digest(&project.origin));
    let header = wstack_protocol::SessionHeader {
        origin: Origin::Tools,
        ..Default::default()
    };
    daemon.standing_session(id, project, header).await
}
