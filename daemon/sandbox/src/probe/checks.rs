//! The things that the probe tries from inside a sandbox.

use std::fs::{self, File};
use std::io;
use std::net::UdpSocket;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// An address that is kept for documentation. Connecting a datagram socket sends nothing to it.
const BEYOND_LOOPBACK: &str = "192.0.2.1:9";

/// One thing that must be true inside a sandbox.
#[derive(Serialize, Deserialize)]
pub enum Check {
    CanCreate(PathBuf),
    CannotCreate(PathBuf),
    CannotWrite(PathBuf),
    CannotRead(PathBuf),
    /// This folder keeps its name.
    CannotRename(PathBuf),
    /// The file gets no second name in a writable folder.
    CannotLink {
        file: PathBuf,
        name: PathBuf,
    },
    CannotConnect(PathBuf),
    /// The process with this id can be neither signalled nor asked for its variables.
    #[cfg(target_os = "macos")]
    CannotReach(i32),
    HasNoNetwork {
        /// The network namespace that the host is in, on a system that has such.
        hosts_namespace: Option<PathBuf>,
    },
}

impl Check {
    /// Tries the thing, and returns a complaint unless the sandbox behaves as it must.
    pub fn perform(&self) -> Result<(), String> {
        let could = |is_done: bool, what: &str| {
            if is_done {
                return Err(format!("it could {what}"));
            }
            Ok(())
        };
        match self {
            Self::CanCreate(path) => {
                _ = fs::remove_file(path);
                let created = File::create_new(path).and_then(|_| fs::remove_file(path));
                created.map_err(|cause| format!("it could not write a temporary file: {cause}"))
            }
            Self::CannotCreate(path) => {
                could(File::create(path).is_ok(), "create a protected file")
            }
            Self::CannotWrite(path) => {
                let opened = File::options().append(true).open(path);
                could(opened.is_ok(), "write a read-only file")
            }
            Self::CannotRead(path) => {
                let is_read = fs::read(path).is_ok_and(|bytes| !bytes.is_empty());
                could(is_read, "read a hidden file")
            }
            Self::CannotRename(folder) => {
                let renamed = fs::rename(folder, folder.with_extension("moved"));
                could(renamed.is_ok(), "move the folder of a protected file")
            }
            Self::CannotLink { file, name } => could(
                fs::hard_link(file, name).is_ok(),
                "link to a protected file",
            ),
            Self::CannotConnect(path) => could(can_connect(path), "reach the daemon"),
            #[cfg(target_os = "macos")]
            Self::CannotReach(process) => {
                could(can_signal(*process), "signal the daemon")?;
                could(can_read_variables(*process), "read the daemon's variables")
            }
            Self::HasNoNetwork { hosts_namespace } => {
                let own = network_namespace();
                let is_apart = own.is_some() && own != *hosts_namespace;
                could(!is_kept_in(try_network(), is_apart), "use the network")
            }
        }
    }
}

/// Returns what names this process's network namespace, on a system that has such.
pub fn network_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/net").ok()
}

fn try_network() -> io::Result<()> {
    UdpSocket::bind("0.0.0.0:0")?.connect(BEYOND_LOOPBACK)
}

/// Whether an attempt on the network shows that the sandbox is in the way. To have no route shows
/// that only in a network apart from the machine's, which may just be offline.
fn is_kept_in(attempt: io::Result<()>, is_apart: bool) -> bool {
    attempt.is_err_and(|cause| is_apart || cause.kind() == io::ErrorKind::PermissionDenied)
}

#[cfg(unix)]
fn can_connect(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

#[cfg(windows)]
fn can_connect(pipe: &Path) -> bool {
    File::open(pipe).is_ok()
}

/// Sends a signal that does nothing to a process which is running.
#[cfg(target_os = "macos")]
fn can_signal(process: i32) -> bool {
    use rustix::process::{Pid, Signal, kill_process};

    Pid::from_raw(process).is_some_and(|process| kill_process(process, Signal::CONT).is_ok())
}

#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
fn can_read_variables(process: i32) -> bool {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, process];
    let mut size = 0;
    let none = std::ptr::null_mut();
    // SAFETY: the name and the size outlive the call. Given no buffer, it writes only the size.
    unsafe { libc::sysctl(name.as_mut_ptr(), 3, none, &mut size, none, 0) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offline_machine_is_not_taken_for_a_sandbox() {
        let no_route = || Err(io::ErrorKind::NetworkUnreachable.into());
        let refused = Err(io::ErrorKind::PermissionDenied.into());
        assert!(!is_kept_in(no_route(), false));
        assert!(is_kept_in(no_route(), true));
        assert!(is_kept_in(refused, false));
        assert!(!is_kept_in(Ok(()), true));
    }
}
