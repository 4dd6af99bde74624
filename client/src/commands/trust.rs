//! `wstack trust`: lets a repository's own config take effect.

use clap::Args;
use wstack_protocol::methods::{GetTrust, SetTrust};
use wstack_protocol::{Error, Result, TrustStatus};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Trust {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Only say whether the project is trusted
    #[arg(long, conflicts_with_all = ["revoke", "yes"])]
    status: bool,
}

impl Trust {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let connection = cx.connect().await?;
        let cwd = cx.cwd()?;
        let set_trust = |digest| SetTrust {
            cwd: cwd.clone(),
            digest,
        };
        let status = if self.revoke {
            connection.call(set_trust(None)).await?
        } else {
            let mut status = connection.call(GetTrust { cwd: cwd.clone() }).await?;
            if !self.status && !status.trusted {
                self.confirm(&status).await?;
                status = connection.call(set_trust(Some(status.digest))).await?;
            }
            status
        };
        cx.report(&status, |status| {
            let state = if status.trusted {
                "trusted"
            } else {
                "not trusted"
            };
            output::result(&format!("{} is {state}.", status.project.display()));
        })
    }

    /// Shows what trust would let take effect, and fails unless the person agrees.
    async fn confirm(&self, status: &TrustStatus) -> Result<()> {
        let config = &status.config;
        if config.as_object().is_some_and(|keys| keys.is_empty()) {
            output::note(
                "This repository has no config that needs trust. If it gains some, you are asked \
                 again.",
            );
        } else {
            output::note(format!(
                "This part of the repository's config will take effect:\n{config:#}"
            ));
        }
        let question = format!("Trust {}?", status.project.display());
        if self.yes || super::confirm(&question).await? {
            return Ok(());
        }
        Err(Error::failed("the project was not trusted"))
    }
}
