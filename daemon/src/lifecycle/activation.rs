//! Serving on a socket that systemd holds, and telling systemd how things stand.
//!
//! systemd binds the socket's path without a look at the lock, which would cut off a daemon that a
//! client has started. So such a daemon gives its socket a second name. The service puts that
//! socket back, keeps its own under a third name, and waits for the lock. No turn is interrupted,
//! and each client talks to the daemon directly, which knows its peer.

use std::fs;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use interprocess::local_socket::tokio::Listener;
use interprocess::os::unix::uds_local_socket;
use sd_notify::NotifyState;
use wstack_api::follow_links;
use wstack_protocol::{Error, HOME_VARIABLE, Home, Result};

use super::lock::Lock;

/// A listening socket that the service manager has passed to this process.
pub struct Inherited(UnixListener);

impl Inherited {
    /// Takes the socket, if one was passed. This must come before any thread, as it changes the
    /// environment. The descriptor is closed on `exec` from here on.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        let failed = |cause| Error::io("use the socket that the service manager passed", cause);
        let Some(descriptor) = sd_notify::listen_fds().map_err(failed)?.next() else {
            return Ok(None);
        };
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is open and was passed to this very process, and only this line
        // takes it.
        let listener = unsafe { UnixListener::from_raw_fd(descriptor) };
        let address = listener.local_addr().map_err(failed)?;
        if address.as_pathname().map(follow_links) != Some(follow_links(&home.socket())) {
            let expected = home.socket();
            return Err(Error::config(format!(
                "the socket that was passed is not `{}`",
                expected.display()
            ))
            .hint(format!(
                "`wstack daemon install` makes `ListenStream` and {HOME_VARIABLE} agree"
            )));
        }
        listener.set_nonblocking(true).map_err(failed)?;
        Ok(Some(Self(listener)))
    }

    /// Waits for the home's lock, and returns the socket unless its path has been lost.
    pub fn take_over(self, home: &Home, lock: &Lock) -> Result<Option<Self>> {
        let socket = home.socket();
        let parked = home.waiting_socket();
        if !lock.try_take()? {
            if !is_listening(&parked) {
                link(&socket, &parked);
            }
            let theirs = second_name(home);
            if is_listening(&theirs) && fs::rename(&theirs, &socket).is_ok() {
                link(&socket, &theirs);
                // These clients try again, and reach the other daemon.
                while self.0.accept().is_ok() {}
            }
            notify(&[
                NotifyState::Ready,
                NotifyState::Status("Waiting for another daemon to stop"),
            ]);
            lock.wait()?;
        }
        if is_listening(&parked) {
            _ = fs::rename(&parked, &socket);
        }
        _ = fs::remove_file(&parked);
        Ok(is_listening(&socket).then_some(self))
    }

    /// Turns the socket into a listener. Dropping that leaves the path in place.
    pub fn listen(self) -> io::Result<Listener> {
        uds_local_socket::tokio::Listener::try_from(OwnedFd::from(self.0)).map(Listener::from)
    }
}

/// Gives a socket that the daemon has bound itself its second name.
pub fn add_second_name(home: &Home) {
    link(&home.socket(), &second_name(home));
}

/// Tells systemd that the daemon is serving.
pub fn say_ready() {
    notify(&[NotifyState::Ready, NotifyState::Status("Serving")]);
}

/// Removes the socket's second name, and tells systemd that the daemon is stopping.
pub fn say_stopping(home: &Home) {
    _ = fs::remove_file(second_name(home));
    notify(&[NotifyState::Stopping]);
}

/// Sends systemd a message. No child gets `NOTIFY_SOCKET`, or any other variable of the daemon's.
fn notify(state: &[NotifyState<'_>]) {
    sd_notify::notify(false, state)
        .unwrap_or_else(|cause| tracing::warn!("cannot notify systemd: {cause}"));
}

fn second_name(home: &Home) -> PathBuf {
    home.socket().with_extension("own")
}

fn link(socket: &Path, name: &Path) {
    _ = fs::remove_file(name);
    _ = fs::hard_link(socket, name);
}

fn is_listening(socket: &Path) -> bool {
    UnixStream::connect(socket).is_ok()
}
