//! A program that tries what a sandbox must refuse, before anything else runs in that sandbox.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::process::Command;
use wstack_api::{Error, Result};

use crate::{Access, Enclosure, Layout, Site, Streams};

pub const FLAG: &str = "--probe-sandbox";

const PATIENCE: Duration = Duration::from_secs(30);
/// An address that is kept for documentation. Connecting a datagram socket sends nothing to it.
const BEYOND_LOOPBACK: &str = "192.0.2.1:9";
const READ_ONLY_BAIT: &str = "read-only";
const HIDDEN_BAIT: &str = "hidden";

/// One thing that must be true inside a sandbox.
#[derive(Serialize, Deserialize)]
enum Check {
    CanCreate(PathBuf),
    CannotWrite(PathBuf),
    CannotRead(PathBuf),
    CannotConnect(PathBuf),
    HasNoNetwork,
}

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
    let layout = enclosure.complete(layout);
    let outcome = tokio::time::timeout(PATIENCE, run_inside(enclosure, &layout)).await;
    let outcome = outcome.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.map_err(|cause| {
        Error::config(format!("the sandbox did not pass its probe: {cause}"))
            .hint("`wstack doctor` shows what this system offers")
    })
}

async fn run_inside(enclosure: &Enclosure, layout: &Layout) -> io::Result<()> {
    let site = enclosure.site();
    let mut checks = vec![
        Check::CanCreate(site.temporary_folder().join(".wstack-probe")),
        Check::CannotWrite(site.folder.join(READ_ONLY_BAIT)),
        Check::CannotConnect(site.guarded_socket.clone()),
        Check::HasNoNetwork,
    ];
    if enclosure.shortfall().is_none() {
        checks.push(Check::CannotRead(site.folder.join(HIDDEN_BAIT)));
    }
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
    let mut child = enclosure.spawn(command, None, streams, layout)?;
    let status = child.wait().await?;
    if status.success() {
        return Ok(());
    }
    let mut complaint = String::new();
    printed.read_to_string(&mut complaint)?;
    Err(io::Error::other(format!("{} ({status})", complaint.trim())))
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

impl Check {
    fn perform(&self) -> Result<(), String> {
        match self {
            Self::CanCreate(path) => {
                _ = fs::remove_file(path);
                let created = File::create_new(path).and_then(|_| fs::remove_file(path));
                created.map_err(|cause| format!("it could not write a temporary file: {cause}"))
            }
            Self::CannotWrite(path) if File::options().append(true).open(path).is_ok() => {
                Err("it could write a read-only file".into())
            }
            Self::CannotRead(path) if fs::read(path).is_ok_and(|bytes| !bytes.is_empty()) => {
                Err("it could read a hidden file".into())
            }
            Self::CannotConnect(path) if can_connect(path) => {
                Err("it could reach the daemon".into())
            }
            Self::HasNoNetwork if has_network() => Err("it could reach the network".into()),
            _ => Ok(()),
        }
    }
}

#[cfg(unix)]
fn can_connect(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

#[cfg(windows)]
fn can_connect(pipe: &Path) -> bool {
    File::open(pipe).is_ok()
}

fn has_network() -> bool {
    let socket = UdpSocket::bind("0.0.0.0:0");
    socket.is_ok_and(|socket| socket.connect(BEYOND_LOOPBACK).is_ok())
}
