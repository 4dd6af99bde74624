//! What the daemon does differently on Windows.

use std::fs::File;
use std::io;
use std::path::Path;

use interprocess::local_socket::ListenerOptions;
use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::traits::StreamCommon;
use interprocess::os::windows::local_socket::ListenerOptionsExt;
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

/// Does nothing, since the client starts the process detached.
pub fn set_up_process(_background: bool) {}

/// Restricts a listener to its owner.
pub fn for_owner_only(options: ListenerOptions<'_>) -> io::Result<ListenerOptions<'_>> {
    // Nothing is inherited, and the one entry gives all rights to the owner.
    let access_list = widestring::u16cstr!("D:P(A;;GA;;;OW)");
    Ok(options.security_descriptor(SecurityDescriptor::deserialize(access_list)?))
}

/// Returns the process at the other end, if it is known. The pipe's access list has kept other
/// users out.
pub fn client_pid(stream: &Stream) -> io::Result<Option<u32>> {
    Ok(stream.peer_creds()?.pid())
}

/// Waits until no one else has locked this file. Nobody could read a locked file here, so the lock
/// is on a file beside it, and lasts while that one is open.
pub fn lock_leaving_readable(_: &File, path: &Path) -> io::Result<Option<File>> {
    let beside = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(path.with_extension("lock"))?;
    beside.lock().map(|()| Some(beside))
}

/// Returns whether the path leads to nothing.
pub fn has_left(_: &File, path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

/// Returns a future that completes when the console tells the daemon to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = ctrl_c()?;
    let mut broken = ctrl_break()?;
    let mut closed = ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = broken.recv() => {}
            _ = closed.recv() => {}
        }
    })
}
