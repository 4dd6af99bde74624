//! Agents of other programs. Each is a session that takes no turns, and may call only a few tools.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::suggest;
use wstack_core::CallSetup;
use wstack_protocol::methods::JoinAsGuest;
use wstack_protocol::text::headline;
use wstack_protocol::{
    AgentMode, Error, EventKind, Origin, Permission, Result, SessionHeader, SessionSummary,
    Timestamp, ToolInfo, path_digest,
};

use super::roster;
use crate::base::project::Project;
use crate::sessions::Sessions;

/// The plugins whose records a guest may also change.
const SHARED: [&str; 3] = ["mail", "leases", "todo-tracker"];
const MAX_NAME_CHARS: usize = 40;
/// A guest that joins again sooner is still on the roster, and its journal need not grow.
const FRESH: Duration = Duration::from_mins(10);

/// Returns the guest's session, which is made the first time that it joins.
pub async fn join(
    sessions: &Sessions,
    project: Arc<Project>,
    request: JoinAsGuest,
) -> Result<SessionSummary> {
    check_name(&request.name)?;
    let _admitted = sessions.admission().admit().await?;
    let id = session_id(&project, &request);
    let header = SessionHeader {
        name: Some(request.name),
        origin: Origin::Guest,
        ..SessionHeader::default()
    };
    let session = sessions.open_or_create(&id, project, header).await?;
    let age = Timestamp::now().duration_since(session.agent.summary().updated_at);
    if age.unsigned_abs() > FRESH {
        session.agent.note([EventKind::GuestJoined]).await?;
    }
    // These only go with its mail. Its own program decides what it may do itself.
    let approvals = request.approvals;
    let remembering =
        session.change_settings(|settings| settings.last_turn.set_approvals(approvals));
    remembering.await?;
    Ok(session.agent.summary())
}

/// Makes the id from the checkout, the name and the seat, so that it is the same at each visit.
fn session_id(project: &Project, request: &JoinAsGuest) -> String {
    let mut label = format!("guest {}", request.name.to_lowercase());
    if request.seat != 0 {
        label += &format!(" {}", request.seat);
    }
    path_digest(&project.origin.join(label))
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    if name.chars().all(is_plain)
        && (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        && roster::reserved(name).is_none()
    {
        return Ok(());
    }
    let message = format!("`{}` cannot be an agent's name", headline(name, 60));
    Err(Error::invalid(message).hint(format!(
        "use up to {MAX_NAME_CHARS} letters, digits, `-`, `_` and `.`, other than `user` and `all`"
    )))
}

/// Returns whether a guest is offered this tool of this plugin.
pub fn may_call(plugin: &str, tool: &ToolInfo) -> bool {
    let only_reads = tool.plugin.is_some() && !tool.mutating;
    tool.permission == Permission::Auto && (SHARED.contains(&plugin) || only_reads)
}

/// Refuses a guest's call of a tool that it was not offered. Nobody approves the call, so a tool
/// that says it only reads is also held to that.
pub fn confine(setup: &mut CallSetup, name: &str, offered: &[ToolInfo]) -> Result<()> {
    let Some(tool) = offered.iter().find(|tool| tool.name == name) else {
        let hint = suggest(
            name,
            offered.iter().map(|tool| tool.name.as_str()),
            "it has mail, leases, the backlog and the read-only tools of enabled plugins",
        );
        let message = format!("a guest has no tool `{}`", headline(name, 60));
        return Err(Error::denied(message).hint(hint));
    };
    if !tool.mutating {
        let mut mode = AgentMode::default();
        mode.id = "guest".into();
        mode.read_only = true;
        setup.scope.change_rights(|rights| rights.mode = Some(mode));
    }
    Ok(())
}

/// Fails if the session is a guest's, which takes no prompts.
pub fn refuse_turn(session: &SessionSummary) -> Result<()> {
    if session.origin != Origin::Guest {
        return Ok(());
    }
    let address = session.address();
    let message = format!("{address} runs in another program, and takes no prompts here");
    let hint = format!("write to it with `wstack mail send --to {address}`");
    Err(Error::invalid(message).hint(hint))
}
