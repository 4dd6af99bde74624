//! Runs git outside any turn, for code that has no [`Context`](crate::Context).

use std::io::{Read, Write};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::Git;
use crate::{Environment, Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);
/// No sandbox confines this git, so it gets only what finds the user's own ignore rules and
/// `safe.directory`.
const INHERITED: [&str; 7] = [
    "HOME",
    "USERPROFILE",
    "SYSTEMROOT",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

impl Git {
    /// Runs a command, and returns what it prints if it succeeds. This blocks the thread for a
    /// minute at most.
    pub fn run_blocking(
        &self,
        arguments: &[&str],
        input: &str,
        env: &Environment,
    ) -> Result<Vec<u8>> {
        let output = self.output_blocking(arguments, input.as_bytes(), env)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(Error::failed(format!(
            "{} failed: {}",
            name_of(arguments),
            complaint.lines().next().unwrap_or_default()
        )))
    }

    /// Does as [`run_blocking`](Self::run_blocking), but leaves the exit status to the caller.
    pub fn output_blocking(
        &self,
        arguments: &[&str],
        input: &[u8],
        env: &Environment,
    ) -> Result<Output> {
        let name = name_of(arguments);
        let cannot_run = |cause| Error::io(format!("run {name}"), cause);
        let mut child = self.command(arguments, env).spawn().map_err(cannot_run)?;

        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let (printed, complaint) = std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move || stdin.map(|mut pipe| pipe.write_all(input)));
            scope.spawn(move || sender.send(read_all(stdout)));
            let complaint = scope.spawn(move || read_all(stderr));
            let printed = receiver.recv_timeout(PATIENCE);
            if printed.is_err() {
                _ = child.kill();
            }
            (printed, complaint.join().unwrap_or_default())
        });
        let status = child.wait().map_err(cannot_run)?;
        let too_slow = |_| Error::failed(format!("{name} did not finish within {PATIENCE:?}"));
        Ok(Output {
            status,
            stdout: printed.map_err(too_slow)?,
            stderr: complaint,
        })
    }

    /// Returns a command with its streams piped, for a caller that talks to git as it runs.
    pub fn command(&self, arguments: &[&str], env: &Environment) -> Command {
        let process = self.process(arguments);
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some((name, env.get(name)?)));
        let mut command = Command::new(process.program);
        command
            .args(process.args)
            .current_dir(&self.directory)
            .env_clear()
            .envs(inherited)
            .envs(process.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

fn name_of(arguments: &[&str]) -> String {
    format!("`git {}`", arguments.first().unwrap_or(&""))
}

fn read_all(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        _ = pipe.read_to_end(&mut bytes);
    }
    bytes
}
