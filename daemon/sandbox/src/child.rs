//! A started program, whether this process or a sandbox's keeper is its parent.

use std::io::{self, PipeReader, PipeWriter};
use std::process::{ExitStatus, Stdio};

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdout, Command};

/// The ends of the pipes that a program is given.
pub struct Streams {
    /// Its input, or `None` for an empty one.
    pub stdin: Option<PipeReader>,
    /// Its standard output.
    pub stdout: PipeWriter,
    /// Its standard error.
    pub stderr: PipeWriter,
}

/// A program that has been started.
pub struct Child(Parent);

enum Parent {
    ThisProcess(Box<tokio::process::Child>),
    #[cfg_attr(
        not(all(target_os = "linux", target_pointer_width = "64")),
        allow(dead_code, reason = "only Linux has a keeper")
    )]
    Keeper {
        id: u32,
        /// The keeper writes the status here when the program ends.
        reports: ChildStdout,
        status: Option<ExitStatus>,
    },
}

impl Child {
    /// Starts a command as a child of this process. It takes the command, because that holds the
    /// program's ends of the pipes until it is dropped.
    pub fn spawn(mut command: Command, streams: Streams) -> io::Result<Self> {
        command
            .stdin(streams.stdin.map_or_else(Stdio::null, Stdio::from))
            .stdout(streams.stdout)
            .stderr(streams.stderr);
        Ok(Self(Parent::ThisProcess(command.spawn()?.into())))
    }

    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    pub(crate) fn of_keeper(id: u32, reports: PipeReader) -> io::Result<Self> {
        let reports = ChildStdout::from_std(std::os::fd::OwnedFd::from(reports).into())?;
        Ok(Self(Parent::Keeper {
            id,
            reports,
            status: None,
        }))
    }

    /// Returns the id by which this process knows the program.
    pub fn id(&self) -> Option<u32> {
        match &self.0 {
            Parent::ThisProcess(child) => child.id(),
            Parent::Keeper { id, .. } => Some(*id),
        }
    }

    /// Returns the program's handle while it runs.
    #[cfg(windows)]
    pub fn raw_handle(&self) -> Option<std::os::windows::io::RawHandle> {
        match &self.0 {
            Parent::ThisProcess(child) => child.raw_handle(),
            Parent::Keeper { .. } => None,
        }
    }

    /// Waits for the program to end. The wait may be dropped and begun again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.0 {
            Parent::ThisProcess(child) => child.wait().await,
            Parent::Keeper {
                status: Some(status),
                ..
            } => Ok(*status),
            Parent::Keeper {
                reports, status, ..
            } => {
                // A pipe hands over so short a write whole, so one read gets all of it or nothing.
                let mut bytes = [0; 4];
                if reports.read(&mut bytes).await? != bytes.len() {
                    return Err(io::Error::other("the sandbox ended while it ran"));
                }
                Ok(*status.insert(status_from(bytes)))
            }
        }
    }
}

#[cfg(unix)]
fn status_from(bytes: [u8; 4]) -> ExitStatus {
    std::os::unix::process::ExitStatusExt::from_raw(i32::from_ne_bytes(bytes))
}

#[cfg(windows)]
fn status_from(bytes: [u8; 4]) -> ExitStatus {
    std::os::windows::process::ExitStatusExt::from_raw(u32::from_ne_bytes(bytes))
}
