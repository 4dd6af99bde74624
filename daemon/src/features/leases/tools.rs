//! The lease tools, and the guard that makes a lease hold. Being built in, it cannot be switched
//! off.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wstack_api::hooks::{AfterRun, BeforeTool};
use wstack_api::{
    Access, Context, Hook, Host, Nothing, Output, Plan, Plugin, Registry, Tool, Verdict,
};
use wstack_protocol::{Lease, Origin, Outcome, Result};

use wstack_api::Workspace;
use wstack_api::shell::Command;

use super::{excuses, expiry};
use crate::base::project::checkout_around;
use crate::features::leases::{Leases, Leasing};
use crate::sessions::TurnHandle;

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
            // A command can reach into another project.
            let elsewhere = Some(path.absolute())
                .filter(|_| !path.is_in_project())
                .map(checkout_around)
                .filter(|it| it.join(".git").exists());
            let (leases, path) = match elsewhere {
                Some(root) => (
                    Leases::of(&leasing.projects.at(root.clone())),
                    &Workspace::new(&root, &root, None).resolve(path.absolute()),
                ),
                None => (own_leases.clone(), path),
            };
            if let Some(objection) = leases.objection(path, excuses(&leasing.registry, &session))? {
                return Ok(Verdict::Block(objection));
            }
            leases.renew(path).await?;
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

    async fn prepare(
        &self,
        Claim {
            paths,
            ttl_ms,
            reason,
        }: Claim,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        cx.refuse_secrets(reason.as_deref().unwrap_or_default())
            .await?;
        Ok(Plan::new().about(paths.join(", ")).then(async move |cx| {
            let (leasing, claim) = (
                cx.service::<Arc<Leasing>>()?,
                super::Claim {
                    paths,
                    ttl_ms,
                    reason,
                },
            );
            Ok(show(
                &leases_of(&cx)?
                    .claim(&leasing.registry, &cx.summary(), claim, cx.workspace())
                    .await?,
            ))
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
            let (leases, me) = (leases_of(&cx)?, Some(cx.session_id().into()));
            Ok(format!(
                "Leases released: {}.",
                leases
                    .release(me, &paths.unwrap_or_default(), cx.workspace())
                    .await?
                    .len()
            )
            .into())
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

fn show(leases: &[Lease]) -> Output {
    let line = |it: &Lease| {
        let reason = it
            .reason
            .as_ref()
            .map(|reason| format!(": {reason:?}"))
            .unwrap_or_default();
        format!(
            "{} holds `{}` until {}{reason}\n",
            it.holder,
            it.pattern,
            expiry(it)
        )
    };
    if leases.is_empty() {
        "There are no leases.".into()
    } else {
        leases.iter().map(line).collect::<String>().into()
    }
}
