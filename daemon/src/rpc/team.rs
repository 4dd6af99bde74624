//! Mail, leases and worktrees. A process that an agent started acts as that agent.

use std::path::Path;
use std::sync::Arc;

use jsonrpsee::PendingSubscriptionSink;
use wstack_api::{Environment, Workspace, blocking};
use wstack_protocol::methods::*;
use wstack_protocol::{Error, Lease, Mail, Member, Result, Sent, SessionSummary, WorktreeInfo};

use super::{Call, Table};
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::features::leases::Claim;
use crate::features::leases::Leases;
use crate::features::mail::{Postbox, Sender};
use crate::features::roster;
use crate::features::worktrees;
use crate::sessions::rights;

pub(super) fn register(table: &mut Table) {
    table
        .anyone(send)
        .anyone(list)
        .anyone(acknowledge)
        .anyone(roster)
        .subscription(follow);
    table.anyone(claim).anyone(leases).anyone(release);
    table.people(worktrees).people(remove_worktree);
}

impl Call {
    fn agent(&self) -> Result<Option<SessionSummary>> {
        let unknown = |_| Error::denied("this process belongs to an agent that is not known");
        self.caller
            .agent
            .as_ref()
            .map(|id| self.daemon.sessions.find(id, None).map_err(unknown))
            .transpose()
    }

    /// An agent writes only to its own project's mailbox.
    fn sender(&self, cwd: &Path) -> Result<(Sender, Arc<Project>)> {
        let Some(session) = self.agent()? else {
            return Ok((Sender::user(), self.daemon.projects.of(cwd)?));
        };
        // A command that outlives its turn has no turn's rights to show.
        let turn = self
            .daemon
            .sessions
            .in_memory(&session.id)
            .and_then(|live| live.inbox.running());
        let rights = turn.map_or_else(rights::least, |turn| rights::of_turn(&turn.setup));
        Ok((
            Sender::agent(&session, rights),
            self.daemon.projects.at(session.project),
        ))
    }

    /// The session whose leases are meant, and where its paths start from.
    fn holder(
        &self,
        reference: Option<&str>,
        cwd: &Path,
    ) -> Result<(Option<SessionSummary>, Arc<Project>, Workspace)> {
        let (here, agent) = (self.daemon.projects.of(cwd)?, self.agent()?);
        let named = reference
            .map(|it| self.daemon.sessions.find(it, Some(&here.root)))
            .transpose()?;
        if agent
            .as_ref()
            .zip(named.as_ref())
            .is_some_and(|(agent, named)| agent.id != named.id)
        {
            return Err(Error::denied(
                "an agent may claim and release only its own leases",
            ));
        }
        let session = agent.or(named);
        if let Some(session) = session.as_ref().filter(|it| it.project != here.root) {
            return Err(Error::invalid(format!(
                "session {} works in `{}`",
                session.id,
                session.project.display()
            ))
            .hint("leases hold in one checkout; run the command there"));
        }
        let workspace = Workspace::new(&here.root, cwd, None);
        Ok((session, here, workspace))
    }
}

async fn send(call: Call, SendMail { cwd, draft }: SendMail) -> Result<Sent> {
    let (sender, project) = call.sender(&cwd)?;
    // On a task of its own, so that a client that leaves cannot keep an agent from being woken.
    let sending = tokio::spawn(async move { call.daemon.send_mail(&project, sender, draft).await });
    sending
        .await
        .map_err(|cause| Error::failed(format!("internal error: {cause}")))?
}

async fn list(Call { daemon, .. }: Call, ListMail { cwd, query }: ListMail) -> Result<Vec<Mail>> {
    daemon.query_mail(&daemon.projects.of(&cwd)?, query).await
}

async fn acknowledge(
    call: Call,
    AcknowledgeMail {
        cwd,
        ids,
        completed,
        outcome,
    }: AcknowledgeMail,
) -> Result<Vec<Mail>> {
    let (sender, project) = call.sender(&cwd)?;
    let completion = (completed || outcome.is_some()).then_some(outcome);
    blocking(move || {
        call.daemon
            .postbox(&project)
            .acknowledge(&ids, &sender.address, completion)
    })
    .await
}

async fn roster(Call { daemon, .. }: Call, GetRoster { cwd }: GetRoster) -> Result<Vec<Member>> {
    blocking(move || roster::members(&daemon, &*daemon.projects.of(&cwd)?)).await
}

async fn follow(daemon: Arc<Daemon>, params: SubscribeToMail, pending: PendingSubscriptionSink) {
    let open = async {
        let postbox = daemon.postbox(&*daemon.projects.of(&params.cwd)?);
        blocking(move || postbox.read(|_| Ok(())).map(|()| postbox)).await
    };
    let postbox: Arc<Postbox> = match open.await {
        Ok(postbox) => postbox,
        Err(error) => return pending.reject(error).await,
    };
    let mut latest = postbox.latest.subscribe();
    let mut seq = params
        .after_seq
        .unwrap_or(latest.borrow().unwrap_or_default());
    let Ok(sink) = pending.accept().await else {
        return;
    };
    let following = async {
        while latest.wait_for(|latest| *latest > Some(seq)).await.is_ok() {
            let postbox = postbox.clone();
            for mail in blocking(move || postbox.after(seq, 100))
                .await
                .ok()
                .filter(|page| !page.is_empty())?
            {
                sink.send(serde_json::value::to_raw_value(&mail).ok()?)
                    .await
                    .ok()?;
                seq = mail.seq;
            }
        }
        Some(())
    };
    tokio::select! {
        _ = following => {}
        () = sink.closed() => {}
        () = daemon.stopped.cancelled() => {}
    }
}

async fn claim(
    call: Call,
    ClaimLease {
        cwd,
        session_id,
        paths,
        ttl_ms,
        reason,
    }: ClaimLease,
) -> Result<Vec<Lease>> {
    let (session, project, workspace) = call.holder(Some(&session_id), &cwd)?;
    let session = session.ok_or_else(|| Error::invalid("a lease needs a session"))?;
    Leases::of(&project)
        .claim(
            &call.daemon,
            &session,
            Claim {
                paths,
                ttl_ms,
                reason,
            },
            &workspace,
        )
        .await
}

async fn leases(Call { daemon, .. }: Call, ListLeases { cwd }: ListLeases) -> Result<Vec<Lease>> {
    Leases::of(&*daemon.projects.of(&cwd)?).list()
}

async fn release(
    call: Call,
    ReleaseLease {
        cwd,
        session_id,
        paths,
    }: ReleaseLease,
) -> Result<Vec<Lease>> {
    let (session, project, workspace) = call.holder(session_id.as_deref(), &cwd)?;
    if session.is_none() && paths.is_empty() {
        return Err(
            Error::invalid("say which leases to release").hint("give their paths, or `--session`")
        );
    }
    Leases::of(&project)
        .release(session.map(|it| it.id), &paths, &workspace)
        .await
}

async fn worktrees(
    Call { daemon, .. }: Call,
    ListWorktrees { cwd, env }: ListWorktrees,
) -> Result<Vec<WorktreeInfo>> {
    blocking(move || {
        worktrees::list(
            &daemon,
            &daemon.projects.of(&cwd)?.main,
            &Environment::new(env),
        )
    })
    .await
}

async fn remove_worktree(
    Call { daemon, .. }: Call,
    RemoveWorktree { cwd, env, name }: RemoveWorktree,
) -> Result<WorktreeRemoved> {
    let leftovers = blocking(move || {
        worktrees::remove(
            &daemon,
            &daemon.projects.of(&cwd)?.main,
            &name,
            &Environment::new(env),
        )
    })
    .await?;
    Ok(WorktreeRemoved { leftovers })
}
