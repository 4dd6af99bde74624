//! Opens a sandbox that belongs to no session, to learn what this system offers.

use wstack_api::{blocking, follow_links};
use wstack_protocol::methods::{SandboxReport, SandboxState};
use wstack_protocol::{Error, Home, Result};
use wstack_sandbox::{Enclosure, Layout, Site};

use super::{hide_machines_folders, seal_home};
use crate::base::worker;

/// Opens and probes a sandbox in a scratch folder, and removes both.
pub async fn check_up(home: &Home) -> Result<SandboxReport> {
    let scratch = tempfile::TempDir::with_prefix_in("sandbox-", home.path().join("run"))
        .map_err(|cause| Error::io("make a folder for a trial sandbox", cause))?;
    let site = Site {
        program: worker::own_program().map_err(|cause| Error::io("find `wstackd`", cause))?,
        folder: follow_links(scratch.path()),
        guarded_socket: home.socket(),
    };
    let mut layout = Layout::default();
    hide_machines_folders(&mut layout);
    seal_home(home, &mut layout);

    let enclosure = match Enclosure::open(site, async { Ok(layout) }).await {
        Ok(enclosure) => enclosure,
        Err(problem) => {
            return Ok(SandboxReport {
                state: SandboxState::Missing,
                problem: Some(problem),
                commands: Vec::new(),
            });
        }
    };
    blocking(move || {
        enclosure.close();
        Ok(report_on(&enclosure))
    })
    .await
}

fn report_on(enclosure: &Enclosure) -> SandboxReport {
    match enclosure.shortfall().zip(enclosure.remedy()) {
        Some((shortfall, remedy)) => SandboxReport {
            state: SandboxState::Weak,
            problem: Some(shortfall.clone().hint(remedy.advice)),
            commands: remedy.commands,
        },
        None => SandboxReport {
            state: SandboxState::Whole,
            problem: None,
            commands: Vec::new(),
        },
    }
}
