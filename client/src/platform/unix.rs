//! What the client does differently on Linux and macOS.

use std::fs::File;
use std::io::{self, IsTerminal, stdin};
use std::os::fd::AsFd;
use std::process::{Child, Command};

use interprocess::local_socket::tokio::Stream;
use wstack_protocol::Home;

/// All that the daemon gets of its first client's environment. Sessions bring their own.
pub const DAEMON_VARIABLES: &[&str] = &["LD_LIBRARY_PATH", "RUST_BACKTRACE"];

/// Starts the daemon, which leaves the terminal's session by itself.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

/// Returns whether the stream is to this home's daemon. It always is, since nobody else can put a
/// socket in the home's directory.
pub fn leads_to_daemon(_: &Stream, _: &Home) -> bool {
    true
}

/// Returns whether a service waits to become the daemon. The lock is then that service's to take,
/// and a daemon started here would race it.
pub fn service_is_waiting(home: &Home) -> bool {
    std::os::unix::net::UnixStream::connect(home.waiting_socket()).is_ok()
}

/// Opens the terminal for reading, even if standard input is a pipe.
pub fn terminal_input() -> Option<File> {
    if stdin().is_terminal() {
        stdin().as_fd().try_clone_to_owned().ok().map(File::from)
    } else {
        File::open("/dev/tty").ok()
    }
}

/// Drops what has been typed and not read.
pub fn discard_typed(input: &File) {
    _ = rustix::termios::tcflush(input, rustix::termios::QueueSelector::IFlush);
}
