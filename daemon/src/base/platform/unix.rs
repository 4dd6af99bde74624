//! What the daemon does differently on Linux and macOS.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use interprocess::local_socket::ListenerOptions;
use interprocess::local_socket::tokio::Stream;
use tokio::signal::unix::{SignalKind, signal};

/// Prepares the process to be a daemon. It must run before any file is opened or thread started.
pub fn set_up_process(background: bool) {
    if background {
        _ = rustix::process::setsid();
        // A pipe inherited from the first client's shell would otherwise never reach its end.
        #[allow(unsafe_code)]
        // SAFETY: nothing in this process has opened a descriptor or started a thread yet.
        unsafe {
            close_fds::close_open_fds(3, &[]);
        }
    }
    if cfg!(target_os = "macos") {
        allow_more_open_files();
    }
}

/// Raises the limit on open files. macOS starts a process with 256, which a few dozen sessions use
/// up.
fn allow_more_open_files() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    const OPEN_MAX: u64 = 10_240;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = OPEN_MAX.min(limit.maximum.unwrap_or(OPEN_MAX));
    limit.current = limit.current.map(|current| current.max(wanted));
    _ = setrlimit(Resource::Nofile, limit);
}

/// Restricts a listener to its owner. Here the socket's directory already keeps others out.
pub fn for_owner_only(options: ListenerOptions<'_>) -> io::Result<ListenerOptions<'_>> {
    Ok(options)
}

/// Returns the process at the other end, if it is known. Another user's process is an error.
pub fn client_pid(Stream::UdSocket(socket): &Stream) -> io::Result<Option<u32>> {
    // Unlike interprocess, tokio knows the pid on macOS too.
    let peer = socket.inner().peer_cred()?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "it is another user's ({})",
            peer.uid()
        )));
    }
    Ok(peer.pid().and_then(|pid| pid.try_into().ok()))
}

/// Waits until no one else has locked this file. The lock lasts while it and what is returned are
/// open.
pub fn lock_leaving_readable(file: &File, _: &Path) -> io::Result<Option<File>> {
    file.lock().map(|()| None)
}

/// Returns whether the path leads to nothing, or to another file than this one.
pub fn has_left(file: &File, path: &Path) -> bool {
    let identity = |file: Metadata| (file.dev(), file.ino());
    match path.metadata() {
        Ok(there) => file
            .metadata()
            .is_ok_and(|own| identity(own) != identity(there)),
        Err(cause) => cause.kind() == io::ErrorKind::NotFound,
    }
}

/// Returns a future that completes when the daemon is told to stop by a signal.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Catching these also keeps commands from inheriting them as ignored, after a start under
    // `nohup`.
    let mut hangup = signal(SignalKind::hangup())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(async move {
        tokio::select! {
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
