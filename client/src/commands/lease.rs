//! `wstack lease`: lists, claims and releases files.

use std::time::Duration;

use clap::{Args, Subcommand};
use wstack_protocol::methods::{ClaimLease, ListLeases, ReleaseLease};
use wstack_protocol::{Lease as Held, Result, Timestamp};

use super::Context;
use super::turn_flags::parse_duration;
use crate::output;

#[derive(Args)]
pub struct Lease {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the leases in this project and its worktrees (the default)
    List,
    /// Reserve files for a session, so that no other agent can write them
    Claim {
        /// Files, folders or globs
        #[arg(required = true, value_name = "GLOB")]
        paths: Vec<String>,
        #[arg(long, value_name = "ID")]
        session: String,
        /// How long it lasts unless the session writes there; 30m by default
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        ttl: Option<Duration>,
        /// What the other agents are told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// End the leases on these paths, or all of a session's, here or in a worktree
    Release {
        #[arg(value_name = "GLOB", required_unless_present = "session")]
        paths: Vec<String>,
        /// The holder, which is needed if several worktrees have a lease on the path
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
}

impl Lease {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let cwd = cx.cwd()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let leases = cx.call(ListLeases { cwd }).await?;
                cx.report(&leases, |leases| list(leases))
            }
            Action::Claim {
                paths,
                session,
                ttl,
                reason,
            } => {
                let claim = ClaimLease {
                    cwd,
                    session_id: session,
                    paths,
                    ttl_ms: ttl.map(|ttl| ttl.as_millis() as u64),
                    reason,
                };
                let leases = cx.call(claim).await?;
                cx.report(&leases, |leases| list(leases))
            }
            Action::Release { paths, session } => {
                let release = ReleaseLease {
                    cwd,
                    session_id: session,
                    paths,
                };
                let ended = cx.call(release).await?;
                cx.report(&ended, |ended| {
                    output::note(format!("Leases released: {}.", ended.len()));
                })
            }
        }
    }
}

fn list(leases: &[Held]) {
    if leases.is_empty() {
        output::note("No leases.");
        return;
    }
    let row = |lease: &Held| {
        let seconds = lease.expires_at.duration_since(Timestamp::now()).as_secs();
        let minutes = (seconds + 59) / 60;
        [
            lease.pattern.clone(),
            lease.holder.clone(),
            checkout_of(lease),
            format!("in {minutes} min"),
            lease.reason.clone().unwrap_or_default(),
        ]
    };
    let header = ["PATHS", "HOLDER", "CHECKOUT", "EXPIRES", "REASON"];
    output::table(header, leases.iter().map(row));
}

/// Names the checkout in which a lease holds, by its branch or else by its folder.
fn checkout_of(lease: &Held) -> String {
    match (&lease.branch, &lease.checkout) {
        (Some(branch), _) => branch.clone(),
        (None, Some(root)) => root.display().to_string(),
        (None, None) => "-".into(),
    }
}
