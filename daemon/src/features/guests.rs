//! Agents of other programs. Each is a session that takes no turns, and may call only a few tools.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::suggest;
use wstack_core::CallSetup;
use wstack_protocol::methods::JoinAsGuest;
use wstack_protocol::text::headline;
use wstack_protocol::{
    AgentMode, Approvals, Error, EventKind, Origin, Permission, Result, SessionHeader,
    SessionSummary, Timestamp, ToolInfo, path_digest,
};

use super::roster;
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::sessions::Live;

/// The plugins whose records a guest may also change.
const SHARED: [&str; 3] = ["mail", "leases", "todo-tracker"];
const MAX_NAME_CHARS: usize = 40;
/// A guest that joins again sooner is still on the roster, and its journal need not grow.
const FRESH: Duration = Duration::from_secs(600);

pub async fn join(
    daemon: &Daemon,
    project: Arc<Project>,
    request: JoinAsGuest,
) -> Result<SessionSummary> {
    let JoinAsGuest {
        name,
        seat,
        approvals,
        ..
    } = request;
    check_name(&name)?;
    let _admitted = daemon.sessions.admit().await?;
    let seat = if seat == 0 {
        String::new()
    } else {
        format!(" {seat}")
    };
    let id = path_digest(
        &project
            .origin
            .join(format!("guest {}{seat}", name.to_lowercase())),
    );
    let header = SessionHeader {
        name: Some(name),
        origin: Origin::Guest,
        ..SessionHeader::default()
    };
    let live = daemon.standing_session(id, project, header).await?;
    if Timestamp::now()
        .duration_since(live.agent.summary().updated_at)
        .unsigned_abs()
        > FRESH
    {
        live.agent.note([EventKind::GuestJoined]).await?;
    }
    remember_approvals(&live, approvals).await?;
    Ok(live.agent.summary())
}

/// A guest takes no turns, so these only go with its mail. Its own program decides what it may do
/// itself.
async fn remember_approvals(live: &Live, approvals: Approvals) -> Result<()> {
    let mut settings = live.settings.lock().await;
    let mut next = settings.clone();
    next.last_turn.yolo = (approvals == Approvals::Yolo).then_some(true);
    next.last_turn.accept_edits = approvals == Approvals::AcceptEdits;
    live.change_settings(&mut settings, next).await
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = name
        .chars()
        .all(|it| it.is_alphanumeric() || "-_.".contains(it));
    if is_plain
        && (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        && roster::reserved(name).is_none()
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{}` cannot be an agent's name",
        headline(name, 60)
    ))
    .hint(format!(
        "use up to {MAX_NAME_CHARS} letters, digits, `-`, `_` and `.`, other than `user` and `all`"
    )))
}

pub fn may_call(plugin: &str, tool: &ToolInfo) -> bool {
    tool.permission == Permission::Auto
        && (SHARED.contains(&plugin) || tool.plugin.is_some() && !tool.mutating)
}

/// Nobody approves a guest's call, so a tool that says it only reads is held to that.
pub fn confine(setup: &mut CallSetup, name: &str, offered: &[ToolInfo]) -> Result<()> {
    let Some(tool) = offered.iter().find(|tool| tool.name == name) else {
        let names = offered.iter().map(|tool| tool.name.as_str());
        let hint = suggest(
            name,
            names,
            "it has mail, leases, the backlog and the read-only tools of enabled plugins",
        );
        return Err(
            Error::denied(format!("a guest has no tool `{}`", headline(name, 60))).hint(hint),
        );
    };
    if !tool.mutating {
        let mut mode = AgentMode::default();
        (mode.id, mode.read_only) = ("guest".into(), true);
        setup.scope.mode = Some(mode);
    }
    Ok(())
}

pub fn refuse_turn(session: &SessionSummary) -> Result<()> {
    if session.origin != Origin::Guest {
        return Ok(());
    }
    let address = session.address();
    Err(Error::invalid(format!(
        "{address} runs in another program, and takes no prompts here"
    ))
    .hint(format!(
        "write to it with `wstack mail send --to {address}`"
    )))
}
