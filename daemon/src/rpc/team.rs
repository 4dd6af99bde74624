//! The methods for mail, leases and worktrees. A process that an agent started acts as that agent.

use std::path::Path;
use std::sync::Arc;

use wstack_api::{Environment, Workspace, blocking};
use wstack_protocol::methods::*;
use wstack_protocol::{Error, Lease, Mail, Member, Result, Sent, SessionSummary, WorktreeInfo};

use super::{Call, Table, to_the_end};
use crate::base::project::Project;
use crate::features::leases::{
    Claim, Leases, checkout_holding, excuses, in_all_checkouts, located, workspace_in,
};
use crate::features::mail::Sender;
use crate::sessions::rights;

pub(super) fn register(table: &mut Table) {
    table
        .anyone(send)
        .anyone(list)
        .anyone(acknowledge)
        .anyone(roster);
    table.anyone(claim).anyone(leases).anyone(release);
    table.people(worktrees).people(remove_worktree);
}

async fn send(call: Call, SendMail { cwd, draft }: SendMail) -> Result<Sent> {
    let (sender, project) = sender(&call, &cwd)?;
    // A client that leaves must not keep an agent from being woken.
    to_the_end(async move { call.daemon.mail.send(&project, sender, draft).await }).await
}

async fn list(Call { daemon, .. }: Call, ListMail { cwd, query }: ListMail) -> Result<Vec<Mail>> {
    daemon.mail.query(&daemon.projects.of(&cwd)?, query).await
}

async fn acknowledge(call: Call, params: AcknowledgeMail) -> Result<Vec<Mail>> {
    let (sender, project) = sender(&call, &params.cwd)?;
    let is_completed = params.completed || params.outcome.is_some();
    let completion = is_completed.then_some(params.outcome);
    let postbox = call.daemon.mail.postbox(&project);
    blocking(move || postbox.acknowledge(&params.ids, &sender.address(), completion)).await
}

async fn roster(Call { daemon, .. }: Call, GetRoster { cwd }: GetRoster) -> Result<Vec<Member>> {
    blocking(move || daemon.mail.members(&*daemon.projects.of(&cwd)?)).await
}

/// Returns who the caller writes as, and in which project. An agent has only its own project's
/// mailbox.
fn sender(call: &Call, cwd: &Path) -> Result<(Sender, Arc<Project>)> {
    let daemon = &call.daemon;
    let Some(session) = call.agent_session()? else {
        return Ok((Sender::user(), daemon.projects.of(cwd)?));
    };
    let in_memory = daemon.registry.in_memory(&session.id);
    let rights = match in_memory.and_then(|session| session.running_turn()) {
        Some(turn) => turn.handle.rights(),
        // A command that outlives its turn has no turn's rights to show.
        None => rights::least(),
    };
    let sender = Sender::agent(&session, rights);
    Ok((sender, daemon.projects.at(session.project)))
}

async fn claim(call: Call, params: ClaimLease) -> Result<Vec<Lease>> {
    let project = call.daemon.projects.of(&params.cwd)?;
    let session = holder(&call, Some(&params.session_id), &project)?
        .ok_or_else(|| Error::invalid("a lease needs a session"))?;
    if session.project != project.root {
        return Err(works_elsewhere(&session));
    }
    let claim = Claim {
        paths: params.paths,
        ttl_ms: params.ttl_ms,
        reason: params.reason,
    };
    let workspace = Workspace::new(&project.root, &params.cwd, None);
    let excused = excuses(&call.daemon.registry, &session);
    let leases = Leases::of(&project);
    let claimed = leases.claim(&session, claim, &workspace, excused).await?;
    Ok(located(claimed, &project))
}

async fn leases(Call { daemon, .. }: Call, ListLeases { cwd }: ListLeases) -> Result<Vec<Lease>> {
    blocking(move || in_all_checkouts(&daemon.projects, &daemon.projects.of(&cwd)?)).await
}

async fn release(call: Call, params: ReleaseLease) -> Result<Vec<Lease>> {
    let projects = &call.daemon.projects;
    let here = projects.of(&params.cwd)?;
    let session = holder(&call, params.session_id.as_deref(), &here)?;
    let checkout = match &session {
        Some(session) => {
            let theirs = projects.at(session.project.clone());
            if theirs.main != here.main {
                return Err(works_elsewhere(session));
            }
            theirs
        }
        None if params.paths.is_empty() => {
            let error = Error::invalid("say which leases to release");
            return Err(error.hint("give their paths, or `--session`"));
        }
        None => checkout_holding(projects, &here, &params.cwd, &params.paths)?,
    };
    let session_id = session.map(|session| session.id);
    let workspace = workspace_in(&checkout, &here, &params.cwd);
    let leases = Leases::of(&checkout);
    let ended = leases
        .release(session_id, &params.paths, &workspace)
        .await?;
    Ok(located(ended, &checkout))
}

/// Returns the session whose leases are meant: the calling agent's, or else the one that is named.
fn holder(call: &Call, named: Option<&str>, here: &Project) -> Result<Option<SessionSummary>> {
    let agent = call.agent_session()?;
    let find = |reference| call.daemon.registry.find(reference, Some(&here.root));
    let named = named.map(find).transpose()?;
    if let (Some(agent), Some(named)) = (&agent, &named)
        && agent.id != named.id
    {
        let message = "an agent may claim and release only its own leases";
        return Err(Error::denied(message));
    }
    Ok(agent.or(named))
}

fn works_elsewhere(session: &SessionSummary) -> Error {
    let place = session.project.display();
    Error::invalid(format!("session {} works in `{place}`", session.id))
        .hint("leases hold in one checkout; run the command there")
}

async fn worktrees(Call { daemon, .. }: Call, params: ListWorktrees) -> Result<Vec<WorktreeInfo>> {
    let env = Environment::new(params.env);
    blocking(move || {
        let project = daemon.projects.of(&params.cwd)?;
        daemon.worktrees.list(&project.main, &env)
    })
    .await
}

async fn remove_worktree(
    Call { daemon, .. }: Call,
    params: RemoveWorktree,
) -> Result<WorktreeRemoved> {
    let env = Environment::new(params.env);
    blocking(move || {
        let project = daemon.projects.of(&params.cwd)?;
        let leftovers = daemon.worktrees.remove(&project.main, &params.name, &env)?;
        Ok(WorktreeRemoved { leftovers })
    })
    .await
}
