//! Catches the signals with which a person stops a command.

use wstack_protocol::{Error, Result};

/// Ctrl-C and SIGTERM. A hang-up keeps its default: it ends this process and leaves the turn
/// running.
pub struct Interrupts {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    ctrl_c: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl Interrupts {
    /// Begins to catch them, so that they do not end the process.
    pub fn catch() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        let catch = |kind| signal(kind).map_err(|cause| Error::io("catch signals", cause));
        Ok(Self {
            signals: [
                catch(SignalKind::interrupt())?,
                catch(SignalKind::terminate())?,
            ],
        })
    }

    /// Ignores hang-ups, for work that must be finished even if the terminal closes.
    pub fn ignore_hangups() {
        _ = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
impl Interrupts {
    /// Begins to catch them, so that they do not end the process.
    pub fn catch() -> Result<Self> {
        Ok(Self {
            ctrl_c: tokio::signal::windows::ctrl_c()
                .map_err(|cause| Error::io("catch Ctrl-C", cause))?,
        })
    }

    /// Does nothing, since Windows ends a process whose console closes, whatever it does.
    pub fn ignore_hangups() {}

    /// Waits for the next one.
    pub async fn next(&mut self) {
        self.ctrl_c.recv().await;
    }
}
