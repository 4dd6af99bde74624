//! `wstack approve` and `wstack deny`.

use clap::Args;
use wstack_protocol::methods::Respond;
use wstack_protocol::{Decision, Result};

use super::{Context, SessionArgument};
use crate::output;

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
    #[arg(long)]
    always: bool,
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
        match (decision, &request.always[..]) {
            (Decision::Always, []) => {
                output::warning("no rule can cover this call, so it was approved only once");
            }
            (Decision::Always, rules) => output::note(format!("Saved: {}", rules.join(", "))),
            _ => {}
        }
    })
}
