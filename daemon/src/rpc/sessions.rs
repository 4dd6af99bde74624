//! The methods for sessions and their turns.

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::blocking;
use wstack_protocol::methods::*;
use wstack_protocol::{Event, PermissionRequest, Result, SessionSummary, UndoReport};

use super::{Call, Table, to_the_end};
use crate::daemon::Daemon;
use crate::features::guests;
use crate::features::undo::Direction;
use crate::sessions::{CheckoutMaker, Initiator, NewSession, Switch};

pub(super) fn register(table: &mut Table) {
    table
        .anyone(list)
        .anyone(get)
        .anyone(events)
        .anyone(activity);
    table.people(create).people(remove).people(respond);
    table
        .people(start_turn)
        .people(cancel_turn)
        .people(switch_turns)
        .people(resume_turn)
        .people(supply_secrets);
    table.people(undo_turn).people(redo_turn);
    table.people(stop_background_job);
}

async fn create(Call { daemon, .. }: Call, params: CreateSession) -> Result<SessionCreated> {
    if let Some(name) = &params.name {
        daemon
            .tasks
            .board
            .check_name_is_free(name, &params.cwd)
            .await?;
    }
    let worktrees: Arc<dyn CheckoutMaker> = daemon.worktrees.clone();
    let new = NewSession {
        cwd: params.cwd,
        env: params.env,
        name: params.name,
        model: params.model,
        yolo: params.yolo,
        auto: params.auto,
        checkout: params.worktree.then_some(worktrees),
        ..NewSession::default()
    };
    let session_id = daemon.sessions.create(new).await?.id().into();
    Ok(SessionCreated { session_id })
}

async fn list(Call { daemon, .. }: Call, params: ListSessions) -> Result<Vec<SessionSummary>> {
    let root = root_of(&daemon, params.cwd)?;
    let limit = params.limit.unwrap_or(usize::MAX);
    blocking(move || daemon.registry.list(root.as_deref(), limit)).await
}

async fn get(Call { daemon, .. }: Call, params: GetSession) -> Result<SessionSummary> {
    let root = root_of(&daemon, params.cwd)?;
    let stored = daemon.registry.find(&params.session_id, root.as_deref())?;
    // Loading may repair the journal. A session that does not load can still be named, in order to
    // remove it.
    let loaded = daemon.sessions.open(&stored.id).await;
    Ok(loaded.map_or(stored, |session| session.agent.summary()))
}

async fn events(Call { daemon, .. }: Call, params: ReadEvents) -> Result<Vec<Event>> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let last = session.agent.summary().last_seq;
    session.events_after(params.after_seq, last).await
}

async fn activity(Call { daemon, .. }: Call, _: GetActivity) -> Result<Vec<Activity>> {
    let mut commands = daemon.background.running();
    let mut all = Vec::new();
    for session in daemon.registry.loaded() {
        all.push(Activity {
            background: commands.remove(session.id()).unwrap_or_default(),
            ..session.agent.activity()
        });
    }
    // A background command may outlast its session's stay in memory.
    for (id, background) in commands {
        if let Ok(session) = daemon.registry.find(&id, None) {
            all.push(Activity {
                session,
                background,
                ..Activity::default()
            });
        }
    }
    Ok(all)
}

async fn stop_background_job(Call { daemon, .. }: Call, params: StopBackgroundJob) -> Result<Done> {
    let session = daemon.registry.find(&params.session_id, None)?;
    daemon.background.stop(&session.id, params.id).await?;
    Ok(Done {})
}

async fn remove(Call { daemon, .. }: Call, params: RemoveSession) -> Result<Done> {
    let sessions = &daemon.sessions;
    sessions.remove_with_subagents(&params.session_id).await?;
    Ok(Done {})
}

async fn start_turn(Call { daemon, .. }: Call, params: StartTurn) -> Result<TurnAccepted> {
    let session = daemon.sessions.open(&params.session_id).await?;
    guests::refuse_turn(&session.agent.summary())?;
    session.start_turn(params, Initiator::Caller).await
}

async fn cancel_turn(Call { daemon, .. }: Call, params: CancelTurn) -> Result<TurnCancelled> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let turn_ids = session.cancel(params.turn_id.as_deref()).await?;
    Ok(TurnCancelled { turn_ids })
}

async fn switch_turns(Call { daemon, .. }: Call, params: SwitchTurns) -> Result<Done> {
    let session = daemon.sessions.open(&params.session_id).await?;
    guests::refuse_turn(&session.agent.summary())?;
    let switch = Switch {
        approvals: params.approvals,
        mode: params.mode,
        is_from_parent: false,
    };
    to_the_end(async move { daemon.sessions.switch(&session, &switch).await }).await?;
    Ok(Done {})
}

async fn resume_turn(Call { daemon, .. }: Call, params: ResumeTurn) -> Result<Done> {
    let session = daemon.sessions.open(&params.session_id).await?;
    session.resume_turn(params).await?;
    Ok(Done {})
}

async fn supply_secrets(Call { daemon, .. }: Call, params: SupplySecrets) -> Result<Vec<Supplied>> {
    to_the_end(async move { daemon.tasks.supplier.supply(params).await }).await
}

async fn undo_turn(Call { daemon, .. }: Call, params: UndoTurn) -> Result<UndoReport> {
    revert(daemon, Direction::Undo, params).await
}

async fn redo_turn(Call { daemon, .. }: Call, params: RedoTurn) -> Result<UndoReport> {
    revert(daemon, Direction::Redo, params.request).await
}

async fn revert(
    daemon: Arc<Daemon>,
    direction: Direction,
    request: UndoTurn,
) -> Result<UndoReport> {
    let session = daemon.sessions.open(&request.session_id).await?;
    to_the_end(async move { daemon.undo.revert(&session, direction, request).await }).await
}

async fn respond(Call { daemon, .. }: Call, params: Respond) -> Result<PermissionRequest> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let request_id = params.request_id.as_deref();
    session
        .agent
        .respond(request_id, params.decision, params.reason)
        .await
}

fn root_of(daemon: &Daemon, cwd: Option<PathBuf>) -> Result<Option<PathBuf>> {
    match cwd {
        Some(cwd) => Ok(Some(daemon.projects.of(&cwd)?.root.clone())),
        None => Ok(None),
    }
}
