//! The lease tools, and the guard that makes a lease hold. Being built in, it cannot be switched
//! off.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wstack_api::hooks::{AfterRun, BeforeTool};
use wstack_api::shell::Command;
use wstack_api::{
    Access, Context, Hook, Host, Nothing, Output, Plan, Plugin, ProjectPath, Registry, Tool,
    Verdict, Workspace,
};
use wstack_protocol::{Lease, Origin, Outcome, Result};

use super::table::expiry;
use super::{Leases, Leasing, excuses};
use crate::base::project::checkout_around;
use crate::sessions::TurnHandle;

/// The built-in plugin that offers the lease tools and enforces leases.
pub struct LeaseTools;

impl Plugin for LeaseTools {
    const NAME: &str = "leases";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterRun>()
            .tool::<Claim>()
            .tool::<Release>()
            .tool::<List>();
    }
}

impl Hook<BeforeTool> for LeaseTools {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let wiping = call
            .effects
            .commands()
            .filter(|command| command.wipes_git_changes());
        let wiped = wiping
            .filter_map(Command::git_checkout)
            .map(|checkout| cx.resolve(checkout));
        let written = call
            .effects
            .written_paths()
            .chain(call.effects.possibly_written_paths());
        let paths: Vec<_> = written.cloned().chain(wiped).collect();
        if paths.is_empty() {
            return Ok(Verdict::Continue);
        }
        let leasing = cx.service::<Arc<Leasing>>()?;
        let own_leases = leases_of(cx)?;
        let session = cx.summary();
        for path in &paths {
            let (leases, path) = match other_checkout_of(path) {
                Some(root) => {
                    let path = Workspace::new(&root, &root, None).resolve(path.absolute());
                    (Leases::of(&leasing.projects.at(root)), path)
                }
                None => (own_leases.clone(), path.clone()),
            };
            if let Some(objection) =
                leases.objection(&path, excuses(&leasing.registry, &session))?
            {
                return Ok(Verdict::Block(objection));
            }
            leases.renew(&path).await?;
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterRun> for LeaseTools {
    /// A person's session goes on after its turn, unless they cancelled it.
    async fn on(&self, run: &AfterRun, cx: &Context) -> Result<()> {
        if cx.summary().origin != Origin::Person || run.report.outcome == Outcome::Cancelled {
            leases_of(cx)?.end_with(cx.session_id()).await;
        }
        Ok(())
    }
}

/// Reserves files, so that other agents cannot write them. Release them when you are done.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Claim {
    /// Files, folders or globs.
    paths: Vec<String>,
    /// 30 minutes by default. Writing there renews it.
    ttl_ms: Option<u64>,
    /// What the others are told.
    reason: Option<String>,
}

impl Tool<Claim> for LeaseTools {
    const NAME: &str = "lease_claim";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Claim, cx: &Context) -> Result<Plan<'_>> {
        let reason = input.reason.as_deref().unwrap_or_default();
        cx.refuse_secrets(reason).await?;
        let claim = super::Claim {
            paths: input.paths,
            ttl_ms: input.ttl_ms,
            reason: input.reason,
        };
        let plan = Plan::new().about(claim.paths.join(", "));
        Ok(plan.then(async move |cx| {
            let leasing = cx.service::<Arc<Leasing>>()?;
            let session = cx.summary();
            let excused = excuses(&leasing.registry, &session);
            let leases = leases_of(&cx)?;
            let claimed = leases
                .claim(&session, claim, cx.workspace(), excused)
                .await?;
            Ok(show(&claimed))
        }))
    }
}

/// Gives up leases of yours.
#[derive(Deserialize, JsonSchema)]
struct Release {
    /// As they were claimed; all by default.
    paths: Option<Vec<String>>,
}

impl Tool<Release> for LeaseTools {
    const NAME: &str = "lease_release";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Release { paths }: Release, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async |cx| {
            let leases = leases_of(&cx)?;
            let own = Some(cx.session_id().into());
            let paths = paths.unwrap_or_default();
            let ended = leases.release(own, &paths, cx.workspace()).await?;
            Ok(format!("Leases released: {}.", ended.len()).into())
        }))
    }
}

/// Lists which agents have reserved which files.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<List> for LeaseTools {
    const NAME: &str = "lease_list";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, _: List, cx: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().say(show(&leases_of(cx)?.list()?)))
    }
}

fn leases_of(cx: &Context) -> Result<Arc<Leases>> {
    Ok(Leases::of(&cx.service::<TurnHandle>()?.session()?.project))
}

/// Returns the root of the other checkout that a path lies in, since a command can reach into one.
fn other_checkout_of(path: &ProjectPath) -> Option<PathBuf> {
    if path.is_in_project() {
        return None;
    }
    let root = checkout_around(path.absolute());
    root.join(".git").exists().then_some(root)
}

fn show(leases: &[Lease]) -> Output {
    if leases.is_empty() {
        return "There are no leases.".into();
    }
    let mut text = String::new();
    for lease in leases {
        let until = expiry(lease);
        text += &format!("{} holds `{}` until {until}", lease.holder, lease.pattern);
        if let Some(reason) = &lease.reason {
            text += &format!(": {reason:?}");
        }
        text.push('\n');
    }
    text.into()
}
