//! The hooks of a session that has a worktree.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use wstack_api::hooks::{AfterModel, AfterRun, AgentStart, SessionStart};
use wstack_api::{Context, Hook, Host, Nothing, Plugin, Registry, Reply, Verdict, blocking};
use wstack_protocol::Result;

use super::reuse::Reuse;
use super::signpost;
use crate::sessions::TurnHandle;

/// How long a turn waits for its packages before the person is told why.
const SILENT_WAIT: Duration = Duration::from_secs(3);

/// The built-in plugin that tells the model of its branch, holds a turn until the worktree has its
/// packages, and tells the person of what is on the branch.
#[derive(Default)]
pub struct WorktreePlugin {
    /// Whether the turn has set the agent to work. A command like `/cost` does not.
    has_worked: AtomicBool,
}

impl Plugin for WorktreePlugin {
    const NAME: &str = "worktrees";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self::default())
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<SessionStart>().hook::<AgentStart>();
        plugin.hook::<AfterModel>().hook::<AfterRun>();
    }

    /// A copy may have to wait for those of many other worktrees.
    fn hook_time_limit(&self) -> Duration {
        Duration::from_secs(3600)
    }
}

impl Hook<SessionStart> for WorktreePlugin {
    async fn on(&self, _: &SessionStart, cx: &Context) -> Result<Option<String>> {
        let Some(branch) = cx.summary().branch else {
            return Ok(None);
        };
        let mut text = format!(
            "This worktree and its branch {branch} are yours alone. Commit finished work to that \
             branch."
        );
        if cx
            .service::<TurnHandle>()
            .is_ok_and(|turn| turn.options().durable)
        {
            text += " Nobody is watching this task. Finish it, and end your answer with a question \
                     only if you cannot go on without the reply.";
        }
        Ok(Some(text))
    }
}

impl Hook<AgentStart> for WorktreePlugin {
    async fn on(&self, _: &AgentStart, _: &Context) -> Result<()> {
        self.has_worked.store(true, Ordering::Relaxed);
        Ok(())
    }
}

/// Every tool call and every verification follows a reply, so all of them find the folders whole.
impl Hook<AfterModel> for WorktreePlugin {
    async fn on(&self, _: &AfterModel, cx: &Context) -> Result<Verdict<Reply>> {
        let Ok(reuse) = cx.service::<Arc<Reuse>>() else {
            return Ok(Verdict::Continue);
        };
        let root = &cx.workspace().root;
        let briefly = tokio::time::timeout(SILENT_WAIT, reuse.wait(root));
        if briefly.await.is_err() {
            cx.inform("Copying the installed packages into the worktree.");
            reuse.wait(root).await;
        }
        let Some(notice) = reuse.take_notice(root) else {
            return Ok(Verdict::Continue);
        };
        cx.warn(&notice);
        Ok(Verdict::Note(notice))
    }
}

impl Hook<AfterRun> for WorktreePlugin {
    async fn on(&self, event: &AfterRun, cx: &Context) -> Result<()> {
        let session = cx.summary();
        let has_worked = self.has_worked.swap(false, Ordering::Relaxed);
        let Some(branch) = session.branch.clone().filter(|_| has_worked) else {
            return Ok(());
        };
        let report = event.report.clone();
        let env = cx.env().clone();
        let advising = blocking(move || signpost::advice(&session, &branch, &report, &env));
        if let Some(advice) = advising.await? {
            cx.inform(advice);
        }
        Ok(())
    }
}
