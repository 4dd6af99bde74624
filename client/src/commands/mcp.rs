//! `wstack mcp serve`, which another program's agent starts.

use clap::Subcommand;
use wstack_protocol::{Approvals, Result};

use super::Context;
use crate::link::Link;
use crate::mcp::{self, Settings};

#[derive(Subcommand)]
pub enum Mcp {
    /// Offer this project's mail, leases and backlog to another agent, on standard input and output
    Serve {
        /// What the team calls that agent [default: its program's name, such as claude-code]
        #[arg(long)]
        name: Option<String>,
        /// Let its mail set agents to work that run with --accept-edits
        #[arg(long)]
        accept_edits: bool,
        /// Let its mail set agents to work that run with --auto
        #[arg(long, conflicts_with = "yolo")]
        auto: bool,
        /// Let its mail set agents to work that run with --yolo
        #[arg(long)]
        yolo: bool,
    },
}

impl Mcp {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let Self::Serve {
            name,
            accept_edits,
            auto,
            yolo,
        } = self;
        let approvals = if yolo {
            Approvals::Yolo
        } else if auto {
            Approvals::Auto
        } else if accept_edits {
            Approvals::AcceptEdits
        } else {
            Approvals::Ask
        };
        super::mention_bridge("another agent", "docs/guide/several-agents.md");
        let link = Link::new(&cx.home, cx.connect().await?);
        let settings = Settings {
            home: cx.home.clone(),
            cwd: cx.cwd()?,
            env: cx.env(),
            name,
            approvals,
        };
        mcp::serve(link, settings).await
    }
}
