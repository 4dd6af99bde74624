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
        let (connection, cwd) = (cx.connect().await?, cx.cwd()?);
        let mut status = match self.revoke {
            true => {
                connection
                    .call(SetTrust {
                        cwd: cwd.clone(),
                        digest: None,
                    })
                    .await?
            }
            false => connection.call(GetTrust { cwd: cwd.clone() }).await?,
        };
        if !self.revoke && !self.status && !status.trusted {
            self.confirm(&status).await?;
            status = connection
                .call(SetTrust {
                    cwd,
                    digest: Some(status.digest),
                })
                .await?;
        }
        cx.report(&status, |it| {
            output::result(&format!(
                "{} is {}trusted.",
                it.project.display(),
                if it.trusted { "" } else { "not " }
            ))
        })
    }

    async fn confirm(&self, status: &TrustStatus) -> Result<()> {
        match status
            .config
            .as_object()
            .is_some_and(|config| config.is_empty())
        {
            true => output::note(
                "This repository has no config that needs trust. If it gains some, you are asked again.",
            ),
            false => output::note(format!(
                "This part of the repository's config will take effect:\n{:#}",
                status.config
            )),
        }
        let agreed =
            self.yes || super::confirm(&format!("Trust {}?", status.project.display())).await?;
        if agreed {
            Ok(())
        } else {
            Err(Error::failed("the project was not trusted"))
        }
    }
}
