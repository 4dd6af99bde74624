//! A program that tries what a sandbox must refuse, before anything else runs in that sandbox.

mod checks;

use std::fs;
use std::io::{self, Read};
use std::process::ExitCode;
use std::time::Duration;

use tokio::process::Command;
use wstack_api::{Error, Result};

use self::checks::Check;
use crate::{Access, Enclosure, Layout, Network, Site, Streams};

pub const FLAG: &str = "--probe-sandbox";

const PATIENCE: Duration = Duration::from_secs(30);
const READ_ONLY_BAIT: &str = "read-only";
const HIDDEN_BAIT: &str = "hidden";

/// Makes the files that the probe tries to write and to read.
pub fn lay_bait(site: &Site) -> io::Result<()> {
    fs::write(site.folder.join(READ_ONLY_BAIT), "bait")?;
    fs::write(site.folder.join(HIDDEN_BAIT), "bait")
}

/// Adds those files to a layout.
pub fn add_bait(site: &Site, layout: &mut Layout) {
    layout.set(site.folder.join(READ_ONLY_BAIT), Access::ReadOnly);
    layout.set(site.folder.join(HIDDEN_BAIT), Access::Sealed);
}

/// Runs the probe in an enclosure, and fails unless every check passes.
pub async fn try_out(enclosure: &Enclosure, layout: Layout) -> Result<()> {
    let mut layout = enclosure.complete(layout);
    // A turn may have either kind of network, and this kind allows all that the other does.
    layout.set_network(Network::ByHost);
    let outcome = tokio::time::timeout(PATIENCE, run_inside(enclosure, layout)).await;
    let outcome = outcome.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.map_err(|cause| {
        Error::config(format!("the sandbox did not pass its probe: {cause}"))
            .hint("start the daemon outside any other sandbox; if it is outside, report this")
    })
}

async fn run_inside(enclosure: &Enclosure, mut layout: Layout) -> io::Result<()> {
    let site = enclosure.site();
    let mut checks = vec![
        Check::CanCreate(site.temporary_folder().join(".wstack-probe")),
        Check::CannotWrite(site.folder.join(READ_ONLY_BAIT)),
        Check::CannotConnect(site.guarded_socket.clone()),
        Check::HasNoNetwork {
            hosts_namespace: checks::network_namespace(),
        },
    ];
    if enclosure.shortfall().is_none() {
        checks.push(Check::CannotRead(site.folder.join(HIDDEN_BAIT)));
    }
    if cfg!(target_os = "macos") {
        checks.extend(lay_protected_bait(site, &mut layout)?);
        layout.show(&site.program);
    }
    #[cfg(target_os = "macos")]
    checks.push(Check::CannotReach(std::process::id().cast_signed()));
    let mut command = Command::new(&site.program);
    command
        .args([FLAG, &serde_json::to_string(&checks)?])
        .env_clear()
        .current_dir("/");
    let (mut printed, stdout) = io::pipe()?;
    let streams = Streams {
        stdin: None,
        stderr: stdout.try_clone()?,
        stdout,
    };
    let mut child = enclosure.spawn(command, None, streams, &layout)?;
    let status = child.wait().await?;
    if status.success() {
        return Ok(());
    }
    let mut complaint = String::new();
    printed.read_to_string(&mut complaint)?;
    Err(io::Error::other(format!("{} ({status})", complaint.trim())))
}

/// Makes a writable folder with protected files in it, and returns the checks that try each way
/// around a rule which knows those files only by their paths.
fn lay_protected_bait(site: &Site, layout: &mut Layout) -> io::Result<Vec<Check>> {
    let project = site.folder.join("bait");
    let folder = project.join("folder");
    let file = folder.join("protected");
    Site::remove(&project)?;
    fs::create_dir_all(&folder)?;
    fs::write(&file, "bait")?;
    layout.set(&project, Access::Writable);
    layout.set(&file, Access::Protected);
    layout.set(project.join("missing"), Access::Protected);

    let mut checks = vec![
        Check::CanCreate(folder.join("free")),
        Check::CannotWrite(file.clone()),
        Check::CannotCreate(project.join("missing")),
        Check::CannotLink {
            file,
            name: project.join("link"),
        },
    ];
    let in_capitals = folder.join("PROTECTED");
    let is_case_ignored = in_capitals.exists();
    if is_case_ignored {
        checks.push(Check::CannotWrite(in_capitals));
        checks.push(Check::CannotCreate(project.join("MISSING")));
    }
    checks.push(Check::CannotRename(folder));
    Ok(checks)
}

/// Runs this process as the probe.
pub fn run(checks: &str) -> ExitCode {
    let checks = serde_json::from_str::<Vec<Check>>(checks).map_err(|cause| cause.to_string());
    match checks.and_then(|checks| checks.iter().try_for_each(Check::perform)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(complaint) => {
            println!("{complaint}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_around_a_protected_file_is_open_without_a_sandbox() {
        let name = format!("wstack-probe-{}", std::process::id());
        let site = Site {
            program: "wstackd".into(),
            folder: std::env::temp_dir().join(name),
            guarded_socket: "socket".into(),
        };
        let checks = lay_protected_bait(&site, &mut Layout::default()).unwrap();
        let passed = Vec::from_iter(checks.iter().filter(|check| check.perform().is_ok()));
        Site::remove(&site.folder).unwrap();
        assert!(matches!(passed[..], [Check::CanCreate(_)]));
    }
}
