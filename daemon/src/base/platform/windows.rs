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

/// The client starts the process detached.
pub fn set_up_process(_background: bool) {}

pub fn for_owner_only(options: ListenerOptions<'_>) -> io::Result<ListenerOptions<'_>> {
    // Nothing is inherited, and the one entry gives all rights to the owner.
    let access_list = widestring::u16cstr!("D:P(A;;GA;;;OW)");
    Ok(options.security_descriptor(SecurityDescriptor::deserialize(access_list)?))
}

/// The process at the other end, if it is known. The pipe's access list has kept other users out.
pub fn client_pid(stream: &Stream) -> io::Result<Option<u32>> {
    Ok(stream.peer_creds()?.pid())
}

/// Nobody else can read a locked file here, so the lock is on one beside it. It lasts while that is
/// open.
pub fn lock_leaving_readable(_: &File, path: &Path) -> io::Result<Option<File>> {
    let beside = crate::base::storage::private_file()
        .write(true)
        .open(path.with_extension("lock"))?;
    beside.lock().map(|()| Some(beside))
}

pub fn has_left(_: &File, path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut broken, mut closed) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = broken.recv() => {}
            _ = closed.recv() => {}
        }
    })
}
