//! Runs programs so that they cannot hang a turn, flood memory or outlive their call.

#[cfg_attr(unix, path = "process/unix.rs")]
#[cfg_attr(windows, path = "process/windows.rs")]
mod group;
#[cfg(unix)]
pub mod table;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout, Command};
use wstack_api::protocol::SESSION_VARIABLE;
use wstack_api::{
    BoxFuture, CancellationToken, Captured, Environment, Error, Exit, Finished, Process, Result,
    Started, blocking,
};
use wstack_sandbox::{Child, Mirror, Sandbox, Streams};

use self::group::Group;
#[cfg(windows)]
pub use self::group::JobMembers;

/// How long output may still arrive after the exit. Only a background child makes us wait it out.
const DRAIN: Duration = Duration::from_millis(50);

/// Variables for every command, since nobody is there to use an editor, a pager or a password
/// prompt.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// Hears of each process group, to end it if this process dies and to know whose it is.
pub trait GroupWatcher: Send + Sync {
    /// A group has started for this session.
    fn started(&self, group: u32, session_id: &str);
    /// A group has ended.
    fn ended(&self, group: u32);
    /// The group that has just started has these members.
    #[cfg(windows)]
    fn has_job(&self, _group: u32, _members: JobMembers) {}
}

/// What a program runs within.
#[non_exhaustive]
pub struct Launch<'a> {
    /// The directory, unless the program names its own.
    pub cwd: &'a Path,
    /// The variables, of which the program gets those that are not secret.
    pub env: &'a Environment,
    /// Ends the program when it fires.
    pub cancellation: &'a CancellationToken,
    /// The session's id. It is empty for a program that belongs to no session.
    pub session_id: &'a str,
    /// The umask, if it is not this process's own.
    pub umask: Option<u32>,
    /// What confines the program, if anything.
    pub sandbox: Option<&'a Arc<Sandbox>>,
}

impl<'a> Launch<'a> {
    /// Describes a launch outside any session and any sandbox.
    pub fn new(cwd: &'a Path, env: &'a Environment, cancellation: &'a CancellationToken) -> Self {
        Self {
            cwd,
            env,
            cancellation,
            session_id: "",
            umask: None,
            sandbox: None,
        }
    }
}

/// Runs programs, each in a process group of its own.
#[derive(Clone, Default)]
pub struct Processes {
    watcher: Option<Arc<dyn GroupWatcher>>,
}

impl Processes {
    /// Returns a runner that tells `watcher` of each group.
    pub fn watched_by(watcher: Arc<dyn GroupWatcher>) -> Self {
        Self {
            watcher: Some(watcher),
        }
    }

    /// Runs a program until it exits, times out or is cancelled.
    pub async fn launch(&self, mut process: Process, launch: &Launch<'_>) -> Result<Finished> {
        let cannot_run = |cause| Error::io(format!("run `{}`", process.program.display()), cause);
        let command = command(&process, launch)?;
        let Spawned {
            mut child,
            stdin,
            mut stdout,
            mut stderr,
        } = spawn(command, &process, process.stdin.is_some(), launch).map_err(cannot_run)?;
        let group =
            Group::adopt(&child, self.watcher.clone(), launch.session_id).map_err(cannot_run)?;
        if let Some((mut pipe, bytes)) = stdin.zip(process.stdin.take()) {
            tokio::spawn(async move { pipe.write_all(&bytes).await });
        }
        let mut out = Captured::keeping(process.keep_bytes);
        let mut err = Captured::keeping(process.keep_bytes);

        let (exit, drained) = {
            let reading = async {
                tokio::join!(
                    capture(Some(&mut stdout), &mut out),
                    capture(stderr.as_mut(), &mut err)
                )
            };
            let ending = finish(&mut child, &group, process.timeout, launch);
            tokio::pin!(reading, ending);
            tokio::select! {
                exit = &mut ending => (exit, tokio::time::timeout(DRAIN, reading).await.is_ok()),
                _ = &mut reading => (ending.await, true),
            }
        };
        if !drained {
            // Closing the pipes would kill a background server at its next log line.
            tokio::spawn(async move {
                let mut out = Captured::default();
                let mut err = Captured::default();
                tokio::join!(
                    capture(Some(&mut stdout), &mut out),
                    capture(stderr.as_mut(), &mut err)
                )
            });
        }
        group.release();
        let mut exit = exit.map_err(cannot_run)?;
        // A commit that has not reached the repository must not pass for one that has.
        if let Err(error) = sync(mirror_of(&process, launch)).await {
            let hint = error.hint.unwrap_or_default();
            let complaint = format!("wstack: {}\nhint: {hint}\n", error.message);
            let stream = if process.merge_output {
                &mut out
            } else {
                &mut err
            };
            stream.push(complaint.as_bytes());
            if exit == Exit::Code(0) {
                exit = Exit::Code(1);
            }
        }
        Ok(Finished::new(exit, out, err))
    }

    /// Starts a program that neither the launch's cancellation nor a timeout ends.
    pub fn start(&self, process: &Process, launch: &Launch<'_>) -> Result<Started> {
        let cannot_run = |cause| Error::io(format!("run `{}`", process.program.display()), cause);
        let command = command(process, launch)?;
        let Spawned {
            child,
            stdin,
            stdout,
            stderr,
        } = spawn(command, process, true, launch).map_err(cannot_run)?;
        let group =
            Group::adopt(&child, self.watcher.clone(), launch.session_id).map_err(cannot_run)?;
        let stdin = stdin.ok_or_else(|| cannot_run(io::ErrorKind::BrokenPipe.into()))?;
        let background = Background {
            child,
            group,
            mirror: mirror_of(process, launch),
        };
        Ok(Started::new(stdin, stdout, stderr, background))
    }
}

/// A program that has just started, with our ends of its pipes.
struct Spawned {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: ChildStdout,
    /// It has none if its output is merged.
    stderr: Option<ChildStdout>,
}

/// A program that was started to run on by itself.
struct Background {
    child: Child,
    group: Group,
    mirror: Option<Arc<dyn Mirror>>,
}

impl wstack_api::Child for Background {
    fn id(&self) -> u32 {
        self.group.id
    }

    fn wait(&mut self) -> BoxFuture<'_, Exit> {
        Box::pin(async {
            let status = self.child.wait().await;
            if let Err(error) = sync(self.mirror.clone()).await {
                tracing::warn!("{error}");
            }
            status.map_or(Exit::Cancelled, group::exit_of)
        })
    }

    fn stop(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.group.terminate(&mut self.child))
    }

    fn is_alive(&self) -> bool {
        self.group.has_processes()
    }
}

fn command(process: &Process, launch: &Launch<'_>) -> Result<Command> {
    let cwd = process.cwd.as_deref().unwrap_or(launch.cwd);
    if !cwd.is_dir() {
        return Err(Error::failed(format!(
            "the directory `{}` no longer exists",
            cwd.display()
        )));
    }
    let own_path = process
        .env
        .iter()
        .rfind(|(name, _)| name == "PATH")
        .map(|(_, path)| path.as_str());
    let path = own_path
        .or(launch.env.get("PATH"))
        .unwrap_or("/usr/local/bin:/usr/bin:/bin");
    let program = which::which_in(&process.program, Some(path), cwd).map_err(|_| {
        Error::not_found(format!(
            "`{}` is not on the session's PATH",
            process.program.display()
        ))
        .hint("install it")
    })?;
    let mut command = group::command(&program, process);
    command
        .current_dir(cwd)
        .envs(launch.env.for_commands())
        .envs(UNATTENDED);
    for name in &process.unset {
        command.env_remove(name);
    }
    command
        .envs(process.env.iter().cloned())
        .env(SESSION_VARIABLE, launch.session_id);
    group::isolate(&mut command, launch.umask);
    Ok(command)
}

/// Starts a command with its streams piped, in the sandbox if it belongs there.
fn spawn(
    command: Command,
    process: &Process,
    has_input: bool,
    launch: &Launch<'_>,
) -> io::Result<Spawned> {
    let (input, our_input) = has_input.then(io::pipe).transpose()?.unzip();
    let (our_output, output) = io::pipe()?;
    let own_errors = (!process.merge_output).then(io::pipe);
    let (our_errors, errors) = own_errors.transpose()?.unzip();
    let streams = Streams {
        stdin: input,
        stderr: errors.map_or_else(|| output.try_clone(), Ok)?,
        stdout: output,
    };
    let reading = |pipe| ChildStdout::from_std(group::Handle::from(pipe).into());
    let writing = |pipe| ChildStdin::from_std(group::Handle::from(pipe).into());
    Ok(Spawned {
        stdin: our_input.map(writing).transpose()?,
        stdout: reading(our_output)?,
        stderr: our_errors.map(reading).transpose()?,
        child: match sandbox_of(process, launch) {
            Some(sandbox) => sandbox.spawn(command, launch.umask, streams)?,
            None => Child::spawn(command, streams)?,
        },
    })
}

/// Returns the sandbox that a program runs in, if it runs in one.
fn sandbox_of<'a>(process: &Process, launch: &Launch<'a>) -> Option<&'a Arc<Sandbox>> {
    launch.sandbox.filter(|_| !process.is_unconfined)
}

fn mirror_of(process: &Process, launch: &Launch<'_>) -> Option<Arc<dyn Mirror>> {
    sandbox_of(process, launch)?.mirror()
}

/// Carries over what a program has changed in its sandbox's copies, such as a commit.
async fn sync(mirror: Option<Arc<dyn Mirror>>) -> Result<()> {
    match mirror {
        Some(mirror) => blocking(move || mirror.sync()).await,
        None => Ok(()),
    }
}

/// Waits for the exit, and ends the group on a timeout or a cancel.
async fn finish(
    child: &mut Child,
    group: &Group,
    timeout: Duration,
    launch: &Launch<'_>,
) -> io::Result<Exit> {
    let exit = tokio::select! {
        status = child.wait() => return status.map(group::exit_of),
        () = tokio::time::sleep(timeout) => Exit::TimedOut,
        () = launch.cancellation.cancelled() => Exit::Cancelled,
    };
    group.terminate(child).await;
    Ok(exit)
}

async fn capture(stream: Option<&mut (impl AsyncRead + Unpin)>, into: &mut Captured) {
    let Some(stream) = stream else { return };
    let mut buffer = Vec::with_capacity(64 << 10);
    while let Ok(1..) = stream.read_buf(&mut buffer).await {
        into.push(&buffer);
        buffer.clear();
    }
}
