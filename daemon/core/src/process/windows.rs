//! A command and its children, as a job that Windows ends when its last handle closes.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::process::Command;
use win32job::{ExtendedLimitInfo, Job};
use wstack_api::{Exit, Process, lock};
use wstack_sandbox::Child;

use super::GroupWatcher;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Without these, sockets, `cmd` and temporary files fail. A client that sends few variables leaves
/// them out.
const SYSTEM_VARIABLES: [&str; 6] = [
    "SystemRoot",
    "SystemDrive",
    "ComSpec",
    "PATHEXT",
    "TEMP",
    "TMP",
];

/// Builds a command with its arguments, and only the system's own variables.
pub(super) fn command(program: &Path, process: &Process) -> Command {
    let mut command = Command::new(program);
    for argument in &process.args {
        _ = if process.verbatim {
            command.raw_arg(argument)
        } else {
            command.arg(argument)
        };
    }
    command.env_clear().envs(
        SYSTEM_VARIABLES
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command
}

pub(super) fn isolate(command: &mut Command, _umask: Option<u32>) {
    command.creation_flags(CREATE_NO_WINDOW);
}

/// What the system calls one end of a pipe.
pub(super) type Handle = OwnedHandle;

pub(super) fn exit_of(status: ExitStatus) -> Exit {
    Exit::Code(status.code().unwrap_or(1))
}

/// Tells which processes are in a job, without keeping the job open.
pub struct JobMembers(Weak<Mutex<Option<Job>>>);

impl JobMembers {
    /// Returns the ids of the processes, which are none once the job has closed.
    pub fn pids(&self) -> Vec<u32> {
        let pids = self
            .0
            .upgrade()
            .and_then(|job| lock(&job).as_ref()?.query_process_id_list().ok());
        pids.into_iter()
            .flatten()
            .filter_map(|pid| pid.try_into().ok())
            .collect()
    }
}

/// A command's job. Dropping it kills the job.
pub(super) struct Group {
    pub id: u32,
    job: Arc<Mutex<Option<Job>>>,
    watcher: Option<Arc<dyn GroupWatcher>>,
}

impl Group {
    pub fn adopt(
        child: &Child,
        watcher: Option<Arc<dyn GroupWatcher>>,
        session_id: &str,
    ) -> io::Result<Self> {
        let (id, handle) = child
            .id()
            .zip(child.raw_handle())
            .ok_or(io::ErrorKind::NotFound)?;
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        job.assign_process(handle as isize)?;
        let job = Arc::new(Mutex::new(Some(job)));
        if let Some(watcher) = &watcher {
            watcher.started(id, session_id);
            watcher.has_job(id, JobMembers(Arc::downgrade(&job)));
        }
        Ok(Self { id, job, watcher })
    }

    pub async fn terminate(&self, child: &mut Child) {
        drop(lock(&self.job).take());
        _ = child.wait().await;
    }

    /// Lets what the command put in the background run on, until it ends or the runtime does.
    pub fn release(self) {
        tokio::spawn(async move {
            while self.has_processes() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
    }

    pub fn has_processes(&self) -> bool {
        !JobMembers(Arc::downgrade(&self.job)).pids().is_empty()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(watcher) = &self.watcher {
            watcher.ended(self.id);
        }
    }
}
