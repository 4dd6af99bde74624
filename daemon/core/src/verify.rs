//! The command that must pass before a turn may end.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::{ContextBackend, Error, Exit, Process, Result};

use crate::dispatch::Note;
use crate::turn::Turn;

const GATE: &str = "verify";
const KEPT_BYTES: usize = 8000;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Verify {
    pub command: String,
    pub timeout: Duration,
    /// How often it may fail in one turn.
    pub max_attempts: u32,
}

impl Verify {
    pub fn new(command: impl Into<String>, timeout: Duration, max_attempts: u32) -> Self {
        Self {
            command: command.into(),
            timeout,
            max_attempts,
        }
    }
}

impl Turn {
    /// What to send the model back with, unless the work passes. A read-only turn could mend
    /// nothing.
    pub(crate) async fn verify(self: &Arc<Self>, failures: &mut u32) -> Result<Option<Note>> {
        let Some(verify) = self
            .setup
            .config
            .verify
            .as_ref()
            .filter(|_| !self.is_read_only())
        else {
            return Ok(None);
        };
        let Some(report) = self.context().verify(GATE, self.run_check(verify)).await? else {
            return Ok(None);
        };
        *failures += 1;
        if *failures < verify.max_attempts {
            return Ok(Some(Note {
                plugin: GATE.into(),
                text: format!("{report}\nFix this before you finish."),
            }));
        }
        Err(
            Error::limit(format!("verification failed {failures} times: {report}"))
                .hint("continue the session, or raise `verify.maxAttempts`"),
        )
    }

    async fn run_check(
        &self,
        Verify {
            command, timeout, ..
        }: &Verify,
    ) -> Result<Option<String>> {
        self.inform(format!("Verifying with `{command}`."));
        let mut process = Process::shell(command, self.env());
        process.cwd = Some(self.setup.workspace.root.clone());
        (process.timeout, process.merge_output, process.keep_bytes) = (*timeout, true, KEPT_BYTES);
        let finished = ContextBackend::run(self, process).await?;
        self.control.check()?;
        let limit = if finished.exit == Exit::TimedOut {
            " (`verify.timeoutMs`)"
        } else {
            ""
        };
        let report = format!(
            "`{command}` {}{limit}.\n{}",
            finished.exit,
            finished.stdout.text()
        );
        Ok((finished.exit != Exit::Code(0)).then(|| report.trim_end().into()))
    }
}
