//! What a program printed, and whether that counts as a result.

use wstack_api::{Context, Error, Exit, Process, Result};

use crate::diagnostic::{Diagnostic, clip, clip_to};

/// The starts of the lines of progress and warnings that come before the reason for a failure.
const PREAMBLES: [&str; 7] = [
    "compiling ",
    "checking ",
    "updating ",
    "download",
    "warn",
    "npm warn",
    "progress:",
];

/// The output of a program that ran to its end.
pub struct Ran {
    /// The program's name, without its directory or extension.
    pub program: String,
    /// The exit status.
    pub status: i32,
    /// The whole of its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Ran {
    /// Runs a program. Anything but an exit with whole output is an error.
    pub async fn of(cx: &Context, process: Process) -> Result<Self> {
        let stem = process.program.file_stem().unwrap_or_default();
        let program = stem.to_string_lossy().into_owned();
        let limit = process.timeout.as_millis();
        let finished = cx.run(process).await?;
        let status = match finished.exit {
            Exit::Code(status) => status,
            Exit::TimedOut => {
                let mut message = format!("`{program}` did not finish within {limit} ms");
                let printed = finished.stderr.text() + &finished.stdout.text();
                if let Some(last) = printed.trim_end().lines().last() {
                    message += &format!("; it last printed: {}", clip(last));
                }
                return Err(Error::limit(message).hint("raise the plugin's `timeoutMs`"));
            }
            Exit::Signal(signal) => {
                let message = format!("`{program}` was killed by signal {signal}");
                return Err(Error::failed(message));
            }
            _ => return Err(Error::cancelled(format!("`{program}` was interrupted"))),
        };
        let Some(stdout) = finished.stdout.whole() else {
            return Err(Error::failed(format!(
                "`{program}` printed too much to read"
            )));
        };
        Ok(Self {
            program,
            status,
            stdout: String::from_utf8_lossy(&stdout).into(),
            stderr: finished.stderr.text(),
        })
    }

    /// Returns the error that quotes the program's reason for failing.
    pub fn failure(&self) -> Error {
        let printed = format!("{}\n{}", self.stderr, self.stdout);
        let hint = if printed.contains("--offline") || printed.contains("GOPROXY=off") {
            "a dependency has not been downloaded; call `install` first"
        } else {
            "run it by hand to see all that it says"
        };
        let lines = printed.lines().filter(|line| !is_preamble(line));
        let mut reason = lines.take(100).collect::<Vec<_>>().join(" ");
        if reason.trim().is_empty() {
            reason = printed;
        }
        let reason = clip_to(&reason, 800);
        let message = format!(
            "`{}` exited with status {}: {reason}",
            self.program, self.status
        );
        Error::failed(message).hint(hint)
    }

    /// Fails unless the exit status is 0.
    pub(crate) fn succeeded(self) -> Result<Self> {
        if self.status != 0 {
            return Err(self.failure());
        }
        Ok(self)
    }

    /// Sorts the findings that were read from the output. A failure that yields none is an error,
    /// so that it cannot pass for a clean result.
    pub(crate) fn findings(&self, mut found: Vec<Diagnostic>) -> Result<Vec<Diagnostic>> {
        if found.is_empty() && self.status != 0 {
            return Err(self.failure());
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Returns what a filter made of `input`. Some print nothing for a file that their config
    /// excludes.
    pub(crate) fn rewritten(self, input: &str) -> Result<String> {
        let output = self.succeeded()?.stdout;
        if output.is_empty() {
            return Ok(input.into());
        }
        Ok(output)
    }
}

fn is_preamble(line: &str) -> bool {
    let line = line.trim_start().to_lowercase();
    PREAMBLES.iter().any(|start| line.starts_with(start))
}
