//! A command and its children, as a process group.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use wstack_api::{Exit, Process};
use wstack_sandbox::Child;

use super::GroupWatcher;
use super::table::{self, Signal};

/// The time between asking to stop and killing.
const PATIENCE: Duration = Duration::from_millis(800);

/// Builds a command with its arguments, and no variables.
pub(super) fn command(program: &Path, process: &Process) -> Command {
    let mut command = Command::new(program);
    command.args(&process.args).env_clear();
    command
}

/// Gives a command its own process group, and the umask.
pub(super) fn isolate(command: &mut Command, umask: Option<u32>) {
    command.process_group(0);
    // The umask is set only when needed. That makes the standard library fork, which is far slower
    // than spawning.
    if let Some(mask) = umask.map(|mask| rustix::fs::Mode::from_bits_truncate(mask as _)) {
        let set_umask = move || {
            rustix::process::umask(mask);
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: `umask` is one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(set_umask);
        }
    }
}

/// What the system calls one end of a pipe.
pub(super) type Handle = OwnedFd;

pub(super) fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(
        || Exit::Signal(status.signal().unwrap_or_default()),
        Exit::Code,
    )
}

/// A command's process group. Dropping it kills the group.
pub(super) struct Group {
    pub id: u32,
    watcher: Option<Arc<dyn GroupWatcher>>,
    gone: bool,
}

impl Group {
    pub fn adopt(
        child: &Child,
        watcher: Option<Arc<dyn GroupWatcher>>,
        session_id: &str,
    ) -> io::Result<Self> {
        let id = child.id().ok_or(io::ErrorKind::NotFound)?;
        if let Some(watcher) = &watcher {
            watcher.started(id, session_id);
        }
        Ok(Self {
            id,
            watcher,
            gone: false,
        })
    }

    /// Asks the group and those under it to stop, and kills them if they do not.
    pub async fn terminate(&self, child: &mut Child) {
        let groups = table::groups_under(&[self.id]);
        table::signal_groups(&groups, Signal::TERM);
        let all_gone = async {
            _ = child.wait().await;
            while groups.iter().any(|group| table::group_exists(*group)) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        if tokio::time::timeout(PATIENCE, all_gone).await.is_err() {
            table::signal_groups(&table::groups_under(&groups), Signal::KILL);
            _ = tokio::time::timeout(PATIENCE, child.wait()).await;
        }
    }

    /// Lets what the command put in the background run on, until it ends or the runtime does.
    pub fn release(mut self) {
        self.gone = !table::group_exists(self.id);
        if !self.gone {
            tokio::spawn(self.outlive_call());
        }
    }

    pub fn has_processes(&self) -> bool {
        table::group_exists(self.id)
    }

    async fn outlive_call(mut self) {
        while !self.gone {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.gone = !table::group_exists(self.id);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.gone {
            table::signal_groups(&table::groups_under(&[self.id]), Signal::KILL);
        }
        if let Some(watcher) = &self.watcher {
            watcher.ended(self.id);
        }
    }
}
