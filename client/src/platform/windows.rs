//! What the client does differently on Windows.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};

use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::traits::StreamCommon;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::FlushConsoleInputBuffer;
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW};
use wstack_protocol::Home;

use crate::launch;

/// All that the daemon gets of its first client's environment. Sessions bring their own.
pub const DAEMON_VARIABLES: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "ComSpec",
    "PATHEXT",
    "TEMP",
    "TMP",
    "RUST_BACKTRACE",
];

/// Starts the daemon so that it outlives this process and its console.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // The daemon must not hold this process's pipes open, or `wstack … | more` would never end.
    for handle in [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ] {
        #[allow(unsafe_code)]
        // SAFETY: it takes no pointer, and merely fails for a handle that is not open.
        unsafe {
            SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0);
        }
    }
    // A hidden console: with none at all, each `git` that the daemon runs would open a window. An
    // editor or an SSH server may end its whole job, so the daemon leaves that job if it is allowed
    // to.
    (command
        .creation_flags(CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB)
        .spawn())
    .or_else(|_| command.creation_flags(CREATE_NO_WINDOW).spawn())
}

/// Returns whether the stream is to this home's daemon. Any user can create a pipe of any name, and
/// would then be sent this one's variables.
pub fn leads_to_daemon(stream: &Stream, home: &Home) -> bool {
    let server = stream.peer_creds().ok().and_then(|peer| peer.pid());
    server.is_some_and(|pid| launch::is_locked(home) && launch::is_last_holder(home, pid))
}

/// Returns false, since no service waits to become the daemon on Windows.
pub fn service_is_waiting(_: &Home) -> bool {
    false
}

/// Opens the terminal for reading, even if standard input is a pipe.
pub fn terminal_input() -> Option<File> {
    File::options().read(true).write(true).open("CONIN$").ok()
}

/// Drops what has been typed and not read.
pub fn discard_typed(input: &File) {
    #[allow(unsafe_code)]
    // SAFETY: the handle is open for as long as `input` is borrowed.
    unsafe {
        FlushConsoleInputBuffer(input.as_raw_handle());
    }
}
