//! `wstack approve` and `wstack deny`.

use clap::Args;
use wstack_protocol::methods::Respond;
use wstack_protocol::{Decision, Result};

use super::{Context, SessionArgument};
use crate::output;
use crate::ui::parts;

#[derive(Args)]
struct Target {
    #[command(flatten)]
    session: SessionArgument,
    /// Answer only this request, and not one that has taken its place
    #[arg(long, value_name = "REQUEST")]
    request: Option<String>,
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
    /// Also save the request's rule for this project
    #[arg(long, group = "reach")]
    always: bool,
    /// Also allow the request's rule for this session and its subagents
    #[arg(long, group = "reach")]
    this_session: bool,
    /// Also save the request's rule in your own config; only for a request about a host
    #[arg(long, group = "reach")]
    everywhere: bool,
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    target: Target,
    /// What to tell the model
    #[arg(long)]
    reason: Option<String>,
}

impl Approve {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let decision = if self.always {
            Decision::Always
        } else if self.this_session {
            Decision::Session
        } else if self.everywhere {
            Decision::Everywhere
        } else {
            Decision::Once
        };
        answer(self.target, decision, None, cx).await
    }
}

impl Deny {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        answer(self.target, Decision::Deny, self.reason, cx).await
    }
}

async fn answer(
    target: Target,
    decision: Decision,
    reason: Option<String>,
    cx: &Context,
) -> Result<()> {
    let (connection, session) = cx.session(&target.session.id).await?;
    let respond = Respond {
        session_id: session.id,
        request_id: target.request,
        decision,
        reason,
    };
    let request = connection.call(respond).await?;
    cx.report(&request, |request| {
        let verb = match decision {
            Decision::Deny => "Refused",
            _ => "Approved",
        };
        output::note(format!("{verb}: {} {}", request.tool, request.subject));
        if let Some(reason) = &request.reason {
            output::note(format!("Asked because {}", reason.message));
        }
        let Some(reach) = parts::reach(decision) else {
            return;
        };
        let rules = request.always.join(", ");
        if rules.is_empty() {
            output::warning("no rule can cover this call, so it was approved only once");
        } else if decision == Decision::Always {
            output::note(format!("Saved: {rules}"));
        } else {
            output::note(format!("Allowed {reach}: {rules}"));
        }
    })
}
