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
    /// List the leases that hold in this checkout (the default)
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
    /// End the leases on these paths, or all of a session's
    Release {
        #[arg(value_name = "GLOB", required_unless_present = "session")]
        paths: Vec<String>,
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
}

impl Lease {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (connection, cwd) = (cx.connect().await?, cx.cwd()?);
        match self.action.unwrap_or(Action::List) {
            Action::List => cx.report(&connection.call(ListLeases { cwd }).await?, |leases| {
                list(leases)
            }),
            Action::Claim {
                paths,
                session: session_id,
                ttl,
                reason,
            } => {
                let ttl_ms = ttl.map(|ttl| ttl.as_millis() as u64);
                cx.report(
                    &connection
                        .call(ClaimLease {
                            cwd,
                            session_id,
                            paths,
                            ttl_ms,
                            reason,
                        })
                        .await?,
                    |leases| list(leases),
                )
            }
            Action::Release {
                paths,
                session: session_id,
            } => {
                let ended = connection
                    .call(ReleaseLease {
                        cwd,
                        session_id,
                        paths,
                    })
                    .await?;
                cx.report(&ended, |ended| {
                    output::note(format!("Leases released: {}.", ended.len()))
                })
            }
        }
    }
}

fn list(leases: &[Held]) {
    if leases.is_empty() {
        return output::note("No leases.");
    }
    let row = |it: &Held| {
        let minutes = (it.expires_at.duration_since(Timestamp::now()).as_secs() + 59) / 60;
        [
            it.pattern.clone(),
            it.holder.clone(),
            format!("in {minutes} min"),
            it.reason.clone().unwrap_or_default(),
        ]
    };
    output::table(
        ["PATHS", "HOLDER", "EXPIRES", "REASON"],
        leases.iter().map(row),
    );
}
