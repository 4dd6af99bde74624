//! The sandbox on macOS.
//!
//! Each command starts under `sandbox-exec`, with a Seatbelt profile that is made from its layout.
//! Seatbelt can only refuse, so the loopback and the processes are the machine's.

use std::fs;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use rustix::fs::Mode;
use rustix::process::{Pid, test_kill_process_group};
use tokio::net::TcpSocket;
use tokio::process::Command;
use wstack_api::protocol::path_digest;
use wstack_api::{Error, Result, follow_links, lock};

use crate::seatbelt::Profile;
use crate::{Access, Child, Layout, Remedy, Site, Streams};

/// It is never looked for on `PATH`, where a program could have put another.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub struct System {
    temporary_folder: PathBuf,
    /// A link to that folder, by which programs know it. They put sockets there, and a socket's
    /// path may have only 103 bytes.
    short_name: PathBuf,
    running: Mutex<Running>,
}

/// The commands that may still run.
#[derive(Default)]
struct Running {
    groups: Vec<Pid>,
    is_tended: bool,
}

pub fn run_as_helper(_: &[String]) -> Option<ExitCode> {
    None
}

impl System {
    /// May block.
    pub fn open(site: &Site) -> Result<Self> {
        if !Path::new(SANDBOX_EXEC).is_file() {
            let message = format!("the sandbox cannot be enforced here: `{SANDBOX_EXEC}` is gone");
            return Err(Error::config(message).hint("run wstack in a Linux virtual machine"));
        }
        // The socket's folder is private, and has a short path for the same reason.
        let socket = follow_links(&site.guarded_socket);
        Ok(Self {
            temporary_folder: site.temporary_folder(),
            short_name: socket.with_file_name(path_digest(&site.folder)),
            running: Mutex::default(),
        })
    }

    pub fn shortfall(&self) -> Option<&Error> {
        None
    }

    pub fn remedy(&self, _: &Site) -> Option<Remedy> {
        None
    }

    pub fn is_alive(&self) -> bool {
        true
    }

    pub fn is_separate(&self) -> bool {
        false
    }

    pub fn spawn(
        &self,
        command: Command,
        umask: Option<u32>,
        streams: Streams,
        layout: &Layout,
    ) -> io::Result<Child> {
        match symlink(&self.temporary_folder, &self.short_name) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
            _ => {}
        }
        let mut layout = layout.clone();
        let link = Access::Link(self.temporary_folder.clone());
        layout.set(&self.short_name, link);

        let mut confined = under_profile(command.as_std(), Profile::of(&layout));
        confined.env("TMPDIR", &self.short_name);
        // Zsh ignores `TMPDIR` for its here-documents.
        confined.env("TMPPREFIX", self.short_name.join("zsh"));
        isolate(&mut confined, umask);
        let child = Child::spawn(confined, streams)?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        lock(&self.running).groups.extend(group);
        Ok(child)
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        TcpListener::bind(address)
    }

    pub fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        }
    }

    /// Returns true if the caller is to call [`tend`](Self::tend) from now on.
    pub fn begin_tending(&self) -> bool {
        !std::mem::replace(&mut lock(&self.running).is_tended, true)
    }

    /// Returns false once no command's process group is left.
    pub fn tend(&self) -> bool {
        let mut running = lock(&self.running);
        let exists = |group: &Pid| test_kill_process_group(*group).is_ok();
        running.groups.retain(exists);
        running.is_tended = !running.groups.is_empty();
        running.is_tended
    }

    /// Seatbelt refuses to create a protected file, so there is never one to set aside.
    pub fn expect_change(&self, _: &Path) {}

    pub fn take_news(&self) -> Vec<String> {
        Vec::new()
    }

    /// Each program is a child of the host, which ends it by its process group.
    pub fn close(&self) {}
}

impl Drop for System {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.short_name);
    }
}

/// Returns a command that takes on a profile, and then becomes the given command.
fn under_profile(command: &std::process::Command, profile: Profile) -> Command {
    let mut confined = Command::new(SANDBOX_EXEC);
    confined
        .args(profile.into_arguments())
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir().unwrap_or("/".as_ref()))
        .env_clear();
    for (name, value) in command.get_envs() {
        // Such a variable could load code into `sandbox-exec` before the profile holds.
        let is_for_loader = name.as_encoded_bytes().starts_with(b"DYLD_");
        if let Some(value) = value
            && !is_for_loader
        {
            confined.env(name, value);
        }
    }
    confined
}

/// Gives a command its umask, and a session of its own. It then leads a process group, and cannot
/// reach the terminal that the host may have.
#[allow(unsafe_code)]
fn isolate(command: &mut Command, umask: Option<u32>) {
    let enter = move || {
        if let Some(mask) = umask {
            rustix::process::umask(Mode::from_bits_truncate(mask as _));
        }
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: `enter` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}
