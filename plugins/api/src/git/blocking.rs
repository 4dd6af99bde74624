//! Runs git outside any turn, for code that has no [`Context`](crate::Context).

use std::io::{Read, Write};
use std::process::{Command, Stdio};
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
        let name = format!("`git {}`", arguments.first().unwrap_or(&""));
        let process = self.process(arguments);
        let mut command = Command::new(process.program);
        command
            .args(process.args)
            .current_dir(&self.directory)
            .env_clear();
        command.envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, env.get(name)?))),
        );
        command.envs(process.env);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| Error::io(format!("run {name}"), cause))?;

        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let (printed, complaint) = std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move || stdin.map(|mut pipe| pipe.write_all(input.as_bytes())));
            scope.spawn(move || sender.send(read_all(stdout)));
            let complaint = scope.spawn(move || read_all(stderr));
            let printed = receiver.recv_timeout(PATIENCE);
            if printed.is_err() {
                _ = child.kill();
            }
            (printed, complaint.join().unwrap_or_default())
        });
        let succeeded = child.wait().is_ok_and(|status| status.success());
        match printed {
            Ok(printed) if succeeded => Ok(printed),
            Ok(_) => {
                let complaint = String::from_utf8_lossy(&complaint);
                Err(Error::failed(format!(
                    "{name} failed: {}",
                    complaint.lines().next().unwrap_or_default()
                )))
            }
            Err(_) => Err(Error::failed(format!(
                "{name} did not finish within {PATIENCE:?}"
            ))),
        }
    }
}

fn read_all(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        _ = pipe.read_to_end(&mut bytes);
    }
    bytes
}
