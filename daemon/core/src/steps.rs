//! The agent loop.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use wstack_api::hooks::{
    AfterIteration, AfterRun, AgentComplete, AgentStart, BeforeIteration, BeforeRun, Checkpoint,
    Metrics, Stop, StopVerdict, UserPrompt,
};
use wstack_api::protocol::{Outcome, TurnReport};
use wstack_api::{
    Block, ContextBackend, Error, ErrorKind, EventKind, Occasion, Response, Result, StopReason,
    blocking, contain, lock,
};

use crate::state::{COMMAND, STEERING};
use crate::turn::Turn;

const MAX_CUT_REPLIES: u32 = 3;
const MAX_PROLONGATIONS: u32 = 8;
/// How long a stopped turn's tools get to hand in what they have.
const GRACE: Duration = Duration::from_secs(3);

enum Ending {
    Answered,
    /// A command answered without the model.
    Shown,
    Suspended,
}

#[derive(Default)]
struct Progress {
    answer: String,
    cut_replies: u32,
    prolonged: u32,
    failed_verifications: u32,
}

impl Turn {
    async fn steps(self: &Arc<Self>, progress: &mut Progress) -> Result<Ending> {
        if let Some(text) = self.begin().await? {
            progress.answer = self.scrub(text).await;
            self.record(EventKind::CommandOutput {
                text: progress.answer.clone(),
            });
            return Ok(Ending::Shown);
        }
        let mut request = self.prepare_request().await?;
        loop {
            if self.control.suspending.is_cancelled() {
                return Ok(Ending::Suspended);
            }
            let step = self.next_step()?;
            self.pass(BeforeIteration { step }, |_, never| match never {})
                .await?;
            self.deliver_mail().await?;
            self.deliver_steering().await?;

            let Some(reply) = self.reply_within_window(&mut request).await? else {
                continue;
            };
            if progress.cut_replies == 0 {
                progress.answer.clear();
            }
            progress.answer += &self.scrub(reply.text()).await;
            let calls: Vec<_> = reply.content.iter().filter_map(Block::as_call).collect();
            self.heed(reply.stop_reason, progress)?;
            self.call_all(&calls).await?;

            self.pass(AfterIteration { step }, |_, never| match never {})
                .await?;
            self.checkpoint().await?;
            if calls.is_empty() && progress.cut_replies == 0 && self.may_finish(progress).await? {
                return Ok(Ending::Answered);
            }
        }
    }

    pub async fn run(self: Arc<Self>) -> Option<TurnReport> {
        let (began, mut progress) = (Instant::now(), Progress::default());

        let ending = tokio::select! {
            ending = contain(self.steps(&mut progress)) => ending,
            error = self.overdue() => Err(error),
        };
        self.refuse_steering();
        self.control.clean_up().await;
        for observer in &self.setup.observers {
            observer.turn_ended(&self.id, &self.context()).await;
        }
        let (outcome, error) = match ending {
            Ok(Ending::Suspended) => {
                self.record(EventKind::TurnSuspended {
                    turn_id: self.id.clone(),
                    unapproved: lock(&self.unapproved).take(),
                });
                _ = self.session.recorder.commit().await;
                return None;
            }
            Ok(Ending::Shown) => (Outcome::Completed, None),
            Ok(Ending::Answered) => {
                self.tell(&AgentComplete {
                    turn_id: self.id.clone(),
                    answer: progress.answer.clone(),
                })
                .await;
                let unapproved = lock(&self.unapproved).take();
                (
                    if unapproved.is_some() {
                        Outcome::Stopped
                    } else {
                        Outcome::Completed
                    },
                    unapproved,
                )
            }
            Err(error) => {
                let is_limit = matches!(error.kind, ErrorKind::Limit | ErrorKind::Overflow);
                let outcome = if is_limit {
                    Outcome::Stopped
                } else {
                    Outcome::Failed
                };
                let (outcome, error) = self.control.reason().unwrap_or((outcome, error));
                (outcome, Some(self.scrub_error(error).await))
            }
        };
        let mut report = TurnReport::new(&self.id, outcome, error);
        report.answer = progress.answer;
        Some(self.finish(report, began.elapsed()).await)
    }

    /// Ends when the turn has been stopped, by its timeout or from outside, and still has not
    /// returned.
    async fn overdue(&self) -> Error {
        let limit = self.setup.config.timeout.unwrap_or(Duration::MAX);
        let left =
            limit.saturating_sub(self.session.recorder.read(|state| state.time_in(&self.id)));
        if tokio::time::timeout(left, self.control.stopped.cancelled())
            .await
            .is_err()
        {
            let error = Error::limit(format!("the turn reached its time limit of {limit:?}"));
            self.control.stop(
                Outcome::Stopped,
                error.hint("continue the session, or raise `--timeout`; `--no-limits` drops it"),
            );
        }
        tokio::time::sleep(GRACE).await;
        Error::cancelled("cancelled")
    }

    /// Returns the answer, if the prompt is a command that needs no model.
    async fn begin(self: &Arc<Self>) -> Result<Option<String>> {
        self.control.check()?;
        self.wake(Occasion::Turn).await?;
        self.start_observers();
        let queued = self
            .session
            .recorder
            .read(|state| state.queued.iter().find(|(id, _)| *id == self.id).cloned());
        match queued {
            None => {
                self.refresh_secrets().await?;
                *lock(&self.unapproved) = self
                    .session
                    .recorder
                    .read(|state| state.turn.as_ref()?.unapproved.clone());
                self.record(EventKind::TurnResumed {
                    turn_id: self.id.clone(),
                });
                let text = "[wstack restarted. Anything that you left running in the background has ended.]";
                self.record(EventKind::ContextAdded {
                    source: "wstack".into(),
                    text: text.into(),
                });
            }
            Some((_, prompt)) => {
                let notes = match self.command_in(&prompt).await? {
                    None => {
                        let (prompt, notes) = self.admit(prompt).await?;
                        self.record_start(prompt, false);
                        notes
                    }
                    Some((name, arguments)) => {
                        self.record_start(prompt.clone(), true);
                        let (text, notes) = match self.run_command(name, arguments).await? {
                            Response::Prompt(text) => self.admit(self.scrub(text).await).await?,
                            Response::Show(text) => return Ok(Some(text)),
                            _ => return Ok(Some(String::new())),
                        };
                        if self.setup.is_persons_prompt {
                            self.note_addresses_in_prompt(&text);
                        }
                        self.record(EventKind::ContextAdded {
                            source: COMMAND.into(),
                            text,
                        });
                        notes
                    }
                };
                self.add_notes(notes).await;
                let event = BeforeRun {
                    turn_id: self.id.clone(),
                    model: self.model()?.name.clone(),
                };
                self.pass(event, |_, never| match never {}).await?;
            }
        }
        *lock(&self.session.steerable) = Arc::downgrade(self);
        self.tell(&AgentStart {
            turn_id: self.id.clone(),
        })
        .await;
        Ok(None)
    }

    fn record_start(&self, prompt: String, command: bool) {
        let model = self
            .setup
            .model
            .as_ref()
            .map(|model| model.name.clone())
            .unwrap_or_default();
        let mode = self.setup.mode.as_ref().map(|mode| mode.id.clone());
        self.record(EventKind::TurnStarted {
            turn_id: self.id.clone(),
            prompt,
            model,
            command,
            mode,
        });
        self.count(|counters| counters.turns += 1);
        self.setup
            .warnings
            .iter()
            .for_each(|warning| self.warn(warning.clone()));
    }

    async fn admit(
        self: &Arc<Self>,
        prompt: String,
    ) -> Result<(String, Vec<crate::dispatch::Note>)> {
        let (event, notes) = self
            .gate(UserPrompt { prompt }, |event, prompt| event.prompt = prompt)
            .await?;
        // A hook may have added to it.
        Ok((self.scrub(event.prompt).await, notes))
    }

    fn next_step(&self) -> Result<u32> {
        let (steps, calls, usage) = self.session.recorder.read(|state| {
            state
                .turn
                .as_ref()
                .map(|turn| (turn.steps, turn.tool_calls, turn.spend.usage))
                .unwrap_or_default()
        });
        let config = &self.setup.config;
        for (used, limit, unit, key) in [
            (
                steps.into(),
                Some(config.max_steps.into()),
                "steps",
                "tools.maxIterations",
            ),
            (
                calls.into(),
                config.max_tool_calls.map(u64::from),
                "tool calls",
                "maxToolCalls",
            ),
            (
                usage.context_tokens() + usage.output_tokens,
                config.max_tokens,
                "tokens",
                "maxTokens",
            ),
        ] {
            if let Some(limit) = limit.filter(|limit| used >= *limit) {
                return Err(
                    Error::limit(format!("the turn reached its limit of {limit} {unit}"))
                        .hint(format!("continue the session, or raise `{key}`")),
                );
            }
        }
        Ok(steps + 1)
    }

    async fn deliver_steering(self: &Arc<Self>) -> Result<()> {
        while let Some(prompt) = self
            .session
            .recorder
            .read(|state| state.steering.front().cloned())
        {
            let (text, notes) = match self.admit(prompt).await {
                Err(error) if error.kind == ErrorKind::Denied => {
                    self.warn(error.message);
                    Default::default()
                }
                admitted => admitted?,
            };
            self.record(EventKind::ContextAdded {
                source: STEERING.into(),
                text,
            });
            self.add_notes(notes).await;
        }
        Ok(())
    }

    fn heed(&self, stop_reason: StopReason, progress: &mut Progress) -> Result<()> {
        match stop_reason {
            StopReason::OutputLimit if progress.cut_replies + 1 == MAX_CUT_REPLIES => {
                return Err(Error::limit(format!(
                    "{MAX_CUT_REPLIES} replies in a row were cut at the output limit"
                ))
                .hint("ask for smaller steps, or raise `modelRuntime.maxOutputTokens`"));
            }
            StopReason::OutputLimit => {
                progress.cut_replies += 1;
                let text = "[Your reply was cut at the output limit, and none of its tool calls ran. \
                            Go on from where it stopped, in smaller pieces.]";
                self.record(EventKind::ContextAdded {
                    source: "wstack".into(),
                    text: text.into(),
                });
            }
            StopReason::Refused => {
                return Err(Error::failed("the provider refused to go on")
                    .hint("reword the request in a new session"));
            }
            _ => progress.cut_replies = 0,
        }
        Ok(())
    }

    /// The next request need not wait for the disk, unless a plugin wants to hear of it.
    async fn checkpoint(self: &Arc<Self>) -> Result<()> {
        if self.is_hooked::<Checkpoint>() {
            self.session.recorder.commit().await?;
            self.tell(&Checkpoint {
                seq: self.session.recorder.stored_seq(),
            })
            .await;
        }
        Ok(())
    }

    async fn may_finish(self: &Arc<Self>, progress: &mut Progress) -> Result<bool> {
        let verdicts = self
            .control
            .unless_stopped(self.poll(&Stop {
                answer: progress.answer.clone(),
                times_prolonged: progress.prolonged,
            }))
            .await?;
        let mut reasons = Vec::new();
        for (plugin, verdict) in verdicts {
            match verdict {
                StopVerdict::EndTurn(reason) => {
                    return Err(Error::limit(format!("{plugin} ended the turn: {reason}")));
                }
                StopVerdict::KeepWorking(_) if progress.prolonged == MAX_PROLONGATIONS => {
                    return Err(Error::limit(format!(
                        "{plugin} was not satisfied after {MAX_PROLONGATIONS} tries"
                    )));
                }
                StopVerdict::KeepWorking(text) => {
                    reasons.push(crate::dispatch::Note { plugin, text })
                }
                _ => {}
            }
        }
        if !reasons.is_empty() {
            progress.prolonged += 1;
            self.add_notes(reasons).await;
            return Ok(false);
        }
        if let Some(failure) = self.verify(&mut progress.failed_verifications).await? {
            self.add_notes(vec![failure]).await;
            return Ok(false);
        }
        // Under the recorder's lock, so that steering is either seen here or refused.
        Ok(self.session.recorder.read(|state| {
            if state.steering.is_empty() {
                self.refuse_steering();
            }
            state.steering.is_empty()
        }))
    }

    /// A queued turn that is cancelled also ends, while another is still running.
    fn refuse_steering(self: &Arc<Self>) {
        let mut steerable = lock(&self.session.steerable);
        if steerable.ptr_eq(&Arc::downgrade(self)) {
            *steerable = Weak::new();
        }
    }

    async fn finish(self: &Arc<Self>, mut report: TurnReport, duration: Duration) -> TurnReport {
        let recorder = &self.session.recorder;
        let own = |state: &crate::state::State| {
            let turn = state.turn.as_ref().filter(|turn| turn.id == self.id)?;
            Some((turn.steps, turn.spend, state.loose_ends()))
        };
        if let Some((steps, spend, loose_ends)) = recorder.read(own) {
            recorder.record_with(|_| (loose_ends, ()));
            (report.started, report.spend) = (true, spend);
            if self.is_hooked::<Metrics>() {
                let plugins = self
                    .session
                    .plugins
                    .all()
                    .iter()
                    .map(|it| it.health().report(it.name()))
                    .collect();
                let counters = *lock(&self.session.counters);
                self.tell(&Metrics {
                    steps,
                    duration,
                    spend,
                    plugins,
                    counters,
                })
                .await;
            }
            self.tell(&AfterRun {
                report: report.clone(),
            })
            .await;
        }
        recorder.record(EventKind::TurnCompleted(report.clone()));
        let ledger = self.setup.parts.ledger.clone();
        let (stored, charged) = tokio::join!(recorder.commit(), blocking(move || ledger.sync()));
        charged.unwrap_or_else(|error| tracing::warn!("{}", error.message));
        if let Err(error) = stored {
            (report.outcome, report.error) = (Outcome::Failed, Some(error));
            recorder.announce(EventKind::TurnCompleted(report.clone()));
        }
        if report.started {
            self.watch_for_the_end();
        }
        report
    }
}
