//! The sandbox for a system without namespaces: Landlock limits writing, and seccomp takes sockets
//! away.

use std::io;
use std::os::fd::AsRawFd;

use seccompiler::BpfProgram;
use tokio::process::Command;

use super::seccomp::Sockets;
use super::{landlock, seccomp};
use crate::{Access, Child, Layout, Streams};

const SINKS: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

pub struct WeakSandbox {
    calls: BpfProgram,
}

impl WeakSandbox {
    /// Fails if the kernel has no Landlock to speak of.
    pub fn new() -> io::Result<Self> {
        landlock::rules([], &[])?;
        let calls = seccomp::filter(Sockets::None)?;
        Ok(Self { calls })
    }

    /// Starts a command that enters the sandbox between `fork` and `exec`.
    #[allow(unsafe_code)]
    pub fn spawn(
        &self,
        mut command: Command,
        streams: Streams,
        layout: &Layout,
    ) -> io::Result<Child> {
        // Nothing can be protected inside a writable folder here, so another checkout's git data
        // stays closed altogether.
        let is_shared = |path: &std::path::Path| {
            let mut places = layout.places();
            places.any(|(place, access)| *access == Access::SharedGit && path.starts_with(place))
        };
        let writable = layout
            .places()
            .filter(|(path, access)| **access == Access::Writable && !is_shared(path));
        let files = landlock::rules(writable.map(|(path, _)| path), &SINKS)?;
        let calls = self.calls.clone();
        let enter = move || {
            seccomp::enter(&calls)?;
            landlock::enter(files.as_raw_fd())
        };
        // SAFETY: `enter` makes three system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        Child::spawn(command, streams)
    }
}
