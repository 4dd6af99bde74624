use std::path::PathBuf;
use std::sync::Arc;

use wstack_protocol::methods::*;
use wstack_protocol::{Error, Event, PermissionRequest, Result, SessionSummary, UndoReport};

use super::Call;

use crate::daemon::Daemon;
use crate::features::undo::Direction;
use crate::sessions::NewSession;

pub async fn create(Call { daemon, .. }: Call, params: CreateSession) -> Result<SessionCreated> {
    let CreateSession {
        cwd,
        env,
        model,
        yolo,
        name,
        worktree,
    } = params;
    let live = daemon
        .create_session(NewSession {
            cwd,
            env,
            name,
            model,
            yolo,
            worktree,
            ..NewSession::default()
        })
        .await?;
    Ok(SessionCreated {
        session_id: live.agent.id().into(),
    })
}

pub async fn list(Call { daemon, .. }: Call, params: ListSessions) -> Result<Vec<SessionSummary>> {
    let root = root_of(&daemon, params.cwd)?;
    wstack_api::blocking(move || {
        daemon
            .sessions
            .list(root.as_deref(), params.limit.unwrap_or(usize::MAX))
    })
    .await
}

pub async fn get(Call { daemon, .. }: Call, params: GetSession) -> Result<SessionSummary> {
    let stored = daemon
        .sessions
        .find(&params.session_id, root_of(&daemon, params.cwd)?.as_deref())?;
    // Loading may repair the journal. One that does not load can still be named, in order to remove
    // it.
    Ok(daemon
        .session(&stored.id)
        .await
        .map_or(stored, |live| live.agent.summary()))
}

pub async fn events(Call { daemon, .. }: Call, params: ReadEvents) -> Result<Vec<Event>> {
    let live = daemon.session(&params.session_id).await?;
    live.events_after(params.after_seq, live.agent.summary().last_seq)
        .await
}

pub async fn activity(Call { daemon, .. }: Call, _: GetActivity) -> Result<Vec<Activity>> {
    let mut background = daemon.background().running();
    let mut all: Vec<_> = daemon
        .sessions
        .loaded()
        .iter()
        .map(|live| live.agent.activity())
        .collect();
    all.iter_mut()
        .for_each(|it| it.background = background.remove(&it.session.id).unwrap_or_default());
    all.extend(background.into_iter().filter_map(|(id, background)| {
        Some(Activity {
            session: daemon.sessions.find(&id, None).ok()?,
            background,
            ..Activity::default()
        })
    }));
    Ok(all)
}

pub async fn stop_background_job(
    Call { daemon, .. }: Call,
    params: StopBackgroundJob,
) -> Result<Done> {
    let session = daemon.sessions.find(&params.session_id, None)?;
    daemon
        .background()
        .stop(&session.id, params.id)
        .await
        .map(|()| Done {})
}

pub async fn remove(Call { daemon, .. }: Call, params: RemoveSession) -> Result<Done> {
    daemon
        .remove_with_subagents(&params.session_id)
        .await
        .map(|()| Done {})
}

pub async fn start_turn(Call { daemon, .. }: Call, params: StartTurn) -> Result<TurnAccepted> {
    let live = daemon.session(&params.session_id).await?;
    crate::features::guests::refuse_turn(&live.agent.summary())?;
    live.start_turn(&daemon, params).await
}

pub async fn cancel_turn(Call { daemon, .. }: Call, params: CancelTurn) -> Result<TurnCancelled> {
    let turn_ids = daemon
        .session(&params.session_id)
        .await?
        .cancel(&daemon, params.turn_id.as_deref())
        .await?;
    Ok(TurnCancelled { turn_ids })
}

pub async fn resume_turn(Call { daemon, .. }: Call, params: ResumeTurn) -> Result<Done> {
    daemon
        .session(&params.session_id)
        .await?
        .resume_turn(&daemon, params)
        .await
        .map(|()| Done {})
}

pub async fn undo_turn(Call { daemon, .. }: Call, params: UndoTurn) -> Result<UndoReport> {
    revert(daemon, Direction::Undo, params).await
}

pub async fn redo_turn(Call { daemon, .. }: Call, params: RedoTurn) -> Result<UndoReport> {
    revert(daemon, Direction::Redo, params.request).await
}

async fn revert(
    daemon: Arc<Daemon>,
    direction: Direction,
    request: UndoTurn,
) -> Result<UndoReport> {
    let live = daemon.session(&request.session_id).await?;
    // On a task of its own, so that a client that leaves cannot stop it halfway.
    let reverting = tokio::spawn(async move { live.revert(&daemon, direction, request).await });
    reverting
        .await
        .map_err(|cause| Error::failed(format!("internal error: {cause}")))?
}

pub async fn respond(Call { daemon, .. }: Call, params: Respond) -> Result<PermissionRequest> {
    let live = daemon.session(&params.session_id).await?;
    live.agent
        .respond(params.request_id.as_deref(), params.decision, params.reason)
        .await
}

fn root_of(daemon: &Daemon, cwd: Option<PathBuf>) -> Result<Option<PathBuf>> {
    cwd.map(|cwd| Ok(daemon.projects.of(&cwd)?.root.clone()))
        .transpose()
}
