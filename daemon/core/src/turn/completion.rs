//! Decides whether an answer may end the turn: first the `Stop` hooks, then the verification.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use wstack_api::hooks::{Stop, StopVerdict};
use wstack_api::{Error, Exit, Process, Result};

use crate::basics::Basics;
use crate::config::Verify;
use crate::control::Control;
use crate::hooks::{Answer, Hooks, Note};
use crate::journal::VERIFY;
use crate::notices::Notices;
use crate::scope::Scope;
use crate::session::Session;

const MAX_PROLONGATIONS: u32 = 8;
/// How much of a failed verification's output the model gets.
const KEPT_BYTES: usize = 8000;

/// The checks before a turn's end. Each can send the model back only so many times.
pub(super) struct Completion {
    session: Arc<Session>,
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    notices: Arc<Notices>,
    control: Control,
    verify: Option<Verify>,
    times_prolonged: AtomicU32,
    is_verified: AtomicBool,
}

impl Completion {
    pub fn new(basics: &Basics, verify: Option<Verify>) -> Self {
        Self {
            session: basics.session.clone(),
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            notices: basics.notices.clone(),
            control: basics.control.clone(),
            verify,
            times_prolonged: AtomicU32::new(0),
            is_verified: AtomicBool::new(false),
        }
    }

    /// Whether the verification ran for the latest answer, and passed.
    pub fn is_verified(&self) -> bool {
        self.is_verified.load(Ordering::Relaxed)
    }

    /// Whether the work is done. If not, the reasons have joined the conversation.
    pub async fn is_satisfied(&self, answer: String) -> Result<bool> {
        self.is_verified.store(false, Ordering::Relaxed);
        let mut reasons = self.objections_of_hooks(answer).await?;
        if reasons.is_empty() {
            reasons.extend(self.verification_failure().await?);
        }
        let is_satisfied = reasons.is_empty();
        self.notices.add_notes(reasons).await;
        Ok(is_satisfied)
    }

    async fn objections_of_hooks(&self, answer: String) -> Result<Vec<Note>> {
        let times_prolonged = self.times_prolonged.load(Ordering::Relaxed);
        let event = Stop {
            answer,
            times_prolonged,
        };
        let answers = self
            .control
            .unless_stopped(self.hooks.notify(&event))
            .await?;
        // A hook that was cut short has not agreed, and is asked again when the turn is resumed.
        if self.control.is_set_aside() {
            self.control.check()?;
        }
        let mut reasons = Vec::new();
        for Answer { plugin, value } in answers {
            match value {
                StopVerdict::EndTurn(reason) => {
                    return Err(Error::limit(format!("{plugin} ended the turn: {reason}")));
                }
                StopVerdict::KeepWorking(_) if times_prolonged == MAX_PROLONGATIONS => {
                    let message =
                        format!("{plugin} was not satisfied after {MAX_PROLONGATIONS} tries");
                    return Err(Error::limit(message));
                }
                StopVerdict::KeepWorking(text) => reasons.push(Note { plugin, text }),
                _ => {}
            }
        }
        if !reasons.is_empty() {
            self.times_prolonged.fetch_add(1, Ordering::Relaxed);
        }
        Ok(reasons)
    }

    /// Verifies the work, and returns what to send the model back with, unless it passes.
    async fn verification_failure(&self) -> Result<Option<Note>> {
        let Some(verify) = &self.verify else {
            return Ok(None);
        };
        // A read-only turn could mend nothing.
        if self.scope.settings.is_read_only() {
            return Ok(None);
        }
        let cx = self.hooks.context();
        let Some(report) = cx.verify(VERIFY, self.run_check(verify)).await? else {
            self.is_verified.store(true, Ordering::Relaxed);
            return Ok(None);
        };
        let earlier = self.session.recorder.read(|state| {
            let turn = state.turn.as_ref();
            turn.map_or(0, |turn| turn.failed_verifications)
        });
        let failures = earlier + 1;
        if failures >= verify.max_attempts {
            let error = Error::limit(format!("verification failed {failures} times: {report}"));
            return Err(error.hint("continue the session, or raise `verify.maxAttempts`"));
        }
        Ok(Some(Note {
            plugin: VERIFY.into(),
            text: format!("{report}\nFix this before you finish."),
        }))
    }

    /// Runs the command, and returns its report if it failed.
    async fn run_check(&self, verify: &Verify) -> Result<Option<String>> {
        let command = &verify.command;
        self.notices.inform(format!("Verifying with `{command}`."));
        let shown = self.scope.redactor.scrub(command.clone()).await;
        let _verifying = self.session.begin_verifying(shown);
        let mut process = Process::shell(command, &self.scope.settings.env);
        process.cwd = Some(self.scope.settings.workspace.root.clone());
        process.timeout = verify.timeout;
        process.merge_output = true;
        process.keep_bytes = KEPT_BYTES;
        let finished = self.scope.run(process).await?;
        self.control.check()?;
        let limit = match finished.exit {
            Exit::Code(0) => return Ok(None),
            Exit::TimedOut => " (`verify.timeoutMs`)",
            _ => "",
        };
        let report = format!(
            "`{command}` {}{limit}.\n{}",
            finished.exit,
            finished.stdout.text()
        );
        Ok(Some(report.trim_end().into()))
    }
}
