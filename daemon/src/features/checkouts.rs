//! The guard that keeps an agent out of the repository's other checkouts. It cannot be switched
//! off.
//!
//! Each of them counts as leased, whoever works there: a person's uncommitted work is in no lease.

mod losses;
mod reach;
mod stash;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use wstack_api::hooks::{AfterRun, AfterTool, BeforeTool};
use wstack_api::{Context, Hook, Host, Nothing, Plugin, Registry, Store, Verdict, lock};
use wstack_protocol::Result;

use self::stash::StashUsers;
use super::leases::Leasing;
use crate::sessions::TurnHandle;

/// The key of the worktrees that this session added with git, and so may change.
const ADDED: &str = "added";

/// The built-in plugin that judges each call by the checkouts that it reaches.
pub struct Checkouts {
    store: Store,
    /// The worktrees that the call in progress is about to add.
    adding: Mutex<Vec<PathBuf>>,
    stash_users: Arc<StashUsers>,
}

impl Plugin for Checkouts {
    const NAME: &str = "checkouts";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            store: host.session_store(),
            adding: Mutex::default(),
            stash_users: host.daemon_shared(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<AfterRun>();
    }
}

impl Hook<BeforeTool> for Checkouts {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        if call.effects.is_read_only() {
            return Ok(Verdict::Continue);
        }
        // An earlier call that was refused has had no `AfterTool`.
        self.stash_users.leave(cx.session_id());
        let leasing = cx.service::<Arc<Leasing>>()?;
        let own = cx.service::<TurnHandle>()?.session()?;
        // The main checkout may have been renamed since the turn began.
        let project = &leasing.projects.at(own.project.root.clone());
        let adding = reach::added_worktrees(&call.effects);
        for checkout in reach::other_checkouts(&call.effects, project, cx.env()) {
            if !self.is_own(&checkout, cx).await? {
                return Ok(Verdict::Block(refusal(&checkout, &project.main)));
            }
        }
        if reach::removes_own_worktree(&call.effects, project) {
            let reason = "this removes the worktree that you work in. Leave that to the user, \
                          who merges it first";
            return Ok(Verdict::Block(reason.into()));
        }
        if let Some(reason) = losses::objection(&call.effects, project, cx).await? {
            return Ok(Verdict::Block(reason));
        }
        *lock(&self.adding) = adding;
        let objection = stash::objection(&call.effects, project, &self.stash_users, cx).await?;
        Ok(objection.map_or(Verdict::Continue, Verdict::Block))
    }
}

impl Hook<AfterTool> for Checkouts {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        if call.effects.is_read_only() {
            return Ok(Verdict::Continue);
        }
        self.stash_users.leave(cx.session_id());
        let mut added = std::mem::take(&mut *lock(&self.adding));
        added.retain(|path| path.join(".git").is_file());
        if !added.is_empty() {
            let remember = move |all: &mut BTreeSet<PathBuf>| {
                all.extend(added);
                Ok(())
            };
            self.store.update(ADDED, remember).await?;
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterRun> for Checkouts {
    async fn on(&self, _: &AfterRun, cx: &Context) -> Result<()> {
        self.stash_users.leave(cx.session_id());
        Ok(())
    }
}

impl Checkouts {
    /// Whether the session added this worktree, or gave it to a subagent that has finished, whose
    /// work it commits.
    async fn is_own(&self, checkout: &Path, cx: &Context) -> Result<bool> {
        let leasing = cx.service::<Arc<Leasing>>()?;
        let own = cx.service::<TurnHandle>()?.session()?;
        let mut is_own = self
            .store
            .get::<BTreeSet<PathBuf>>(ADDED)
            .await?
            .is_some_and(|all| all.contains(checkout));
        for session in leasing.registry.of_team(&own.project.main) {
            let session = session?;
            if session.project != checkout {
                continue;
            }
            if session.status.is_active() {
                return Ok(false);
            }
            is_own |= session.branch.is_some()
                && leasing
                    .registry
                    .lineage(&session)
                    .any(|member| member.id == cx.session_id());
        }
        Ok(is_own)
    }
}

fn refusal(checkout: &Path, main: &Path) -> String {
    let kind = if checkout == main {
        "the main checkout"
    } else {
        "another worktree"
    };
    format!(
        "`{}` is {kind} of this repository, and counts as leased: someone else's work is in it. \
         Work in your own checkout. You can read the other's files and merge its branch; mail its \
         agent or tell the user for anything else",
        checkout.display()
    )
}
