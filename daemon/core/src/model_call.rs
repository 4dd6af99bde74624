//! The one path that every model call takes: hooks, wrappers, retries, the meter and the journal.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wstack_api::hooks::{AfterModel, BeforeModel, OnError, OnRetry, Recovery};
use wstack_api::{
    Block, BoxFuture, Context, ContextBackend, Error, EventKind, Instance, Message, Provider,
    Reply, Request, Result, Route, StopReason, Stream,
};

use crate::new_id;
use crate::retry::{Failure, Remedy};
use crate::scrub::ScrubbedStream;
use crate::spending::{Bill, Meter};
use crate::turn::Turn;

/// Why a call brought no reply.
pub(crate) enum NoReply {
    Failed(Error),
    /// A shorter conversation might get one.
    Crowded(Error),
    /// The turn is to be suspended first.
    Suspended,
}

impl From<Error> for NoReply {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Turn {
    /// Gets the conversation's next reply and records it.
    pub async fn ask(self: &Arc<Self>, request: &Request) -> Result<Reply, NoReply> {
        let mut request = request.clone();
        request.messages = self.messages();
        let known = request.messages.len();
        let (event, notes) = self
            .gate(BeforeModel { request }, |event, it| event.request = it)
            .await?;
        let mut request = event.request;
        self.add_notes(notes).await;
        request.messages.extend(
            self.session
                .recorder
                .read(|state| state.messages[known..].to_vec()),
        );
        self.session.recorder.flush();

        let (model, meter) = (request.model.clone(), Meter::new(self)?);
        let reply = self.with_retries(request, &meter, true).await;
        if reply.is_err() && self.control.reason().is_some() {
            self.keep_partial_reply(model, &meter).await;
        }
        let (reply, bill) = self.bill(reply, &meter).await?;
        let (mut reply, notes) = match self
            .gate(AfterModel { reply }, |event, it| event.reply = it)
            .await
        {
            Ok((event, notes)) => (event.reply, notes),
            Err(error) => {
                self.record_aside(bill).await;
                return Err(error.into());
            }
        };
        self.settle_calls(&mut reply);
        let content = self.scrub_blocks(reply.content.clone()).await;
        self.record_reply(content, reply.stop_reason, bill).await;
        self.add_notes(notes).await;
        Ok(reply)
    }

    /// A call that is guarded and paid for, but stays out of the conversation.
    pub async fn ask_aside(self: &Arc<Self>, request: Request) -> Result<Reply> {
        let (event, notes) = self
            .gate(BeforeModel { request }, |event, it| event.request = it)
            .await?;
        let (mut request, meter) = (event.request, Meter::new(self)?);
        request.messages.extend(
            notes
                .iter()
                .map(|note| Arc::new(Message::user(note.labelled()))),
        );
        let reply = self.with_retries(request, &meter, false).await;
        let (reply, bill) = self
            .bill(reply, &meter)
            .await
            .map_err(|no_reply| match no_reply {
                NoReply::Failed(error) | NoReply::Crowded(error) => error,
                NoReply::Suspended => Error::unavailable("the daemon is restarting"),
            })?;
        self.record_aside(bill).await;
        Ok(self
            .gate(AfterModel { reply }, |event, it| event.reply = it)
            .await?
            .0
            .reply)
    }

    async fn with_retries(
        self: &Arc<Self>,
        mut request: Request,
        meter: &Meter<'_>,
        is_shown: bool,
    ) -> Result<Reply, NoReply> {
        let (began, mut attempt, mut switched) = (Instant::now(), 0, false);
        loop {
            let account = || meter.route(&request.model).account;
            while let Some(error) = self
                .session
                .backoff
                .pending(account, &request.model)
                .filter(|_| !switched)
            {
                let delay = self.setup.parts.retry.delay(&self.failure(
                    &error,
                    &request.model,
                    0,
                    began,
                ))?;
                self.wait(delay, attempt, error).await?;
            }
            attempt += 1;
            let wrappers: Vec<_> = self
                .session
                .plugins
                .all()
                .iter()
                .filter(|it| it.wraps_provider())
                .cloned()
                .collect();
            let chain = Chain {
                wrappers: &wrappers,
                meter,
                cx: &self.context(),
            };
            let shown = ScrubbedStream::new(self);
            let stream: Stream<'_> = if is_shown {
                &|delta| shown.push(delta)
            } else {
                &|_| {}
            };
            let error = match self
                .control
                .unless_stopped(chain.complete(&request, stream))
                .await?
            {
                Ok(reply) => {
                    shown.finish();
                    return Ok(reply);
                }
                Err(error) => self.scrub_error(error).await,
            };
            let failed_model = meter.last_model().unwrap_or_else(|| request.model.clone());
            meter.write_off().await;
            let failure = self.failure(&error, &failed_model, attempt, began);
            let (delay, other_model) = match self.remedy(&failure).await {
                Remedy::Retry => (self.setup.parts.retry.delay(&failure)?, None),
                Remedy::SwitchModel(model) if attempt <= failure.max_retries => {
                    (Duration::ZERO, Some(model))
                }
                Remedy::Compact => return Err(NoReply::Crowded(error)),
                _ => return Err(error.into()),
            };
            let _others_wait_too =
                self.session
                    .backoff
                    .share(account(), &failed_model, &error, delay);
            self.count(|counters| counters.retries += 1);
            self.tell(&OnRetry {
                error: error.clone(),
                attempt,
                delay,
            })
            .await;
            self.wait(delay, attempt, error).await?;
            switched = other_model.is_some();
            request.model = other_model.unwrap_or(request.model);
        }
    }

    fn failure<'a>(
        &self,
        error: &'a Error,
        model: &'a str,
        attempt: u32,
        began: Instant,
    ) -> Failure<'a> {
        let config = &self.setup.config;
        let mut sessions = self
            .setup
            .sponsors
            .iter()
            .map(|it| &it.session)
            .chain([&self.session]);
        let is_unattended =
            self.setup.unattended || sessions.all(|session| session.followers.is_closed());
        let patience = if is_unattended {
            config.outage_wait.saturating_sub(began.elapsed())
        } else {
            Duration::ZERO
        };
        Failure {
            error,
            model,
            attempt,
            max_retries: config.max_retries,
            patience,
        }
    }

    async fn remedy(self: &Arc<Self>, failure: &Failure<'_>) -> Remedy {
        let event = OnError {
            error: failure.error.clone(),
            model: failure.model.into(),
            attempt: failure.attempt,
        };
        let from_plugin = self
            .poll(&event)
            .await
            .into_iter()
            .find_map(|(_, recovery)| match recovery {
                Recovery::SwitchModel(model) if failure.attempt <= failure.max_retries => {
                    Some(model)
                }
                _ => None,
            });
        from_plugin.map_or_else(
            || self.setup.parts.errors.remedy(failure),
            Remedy::SwitchModel,
        )
    }

    async fn wait(&self, delay: Duration, attempt: u32, error: Error) -> Result<(), NoReply> {
        self.record(EventKind::ProviderRetry {
            attempt,
            delay_ms: delay.as_millis() as u64,
            error,
        });
        let waiting = self
            .control
            .suspending
            .run_until_cancelled(tokio::time::sleep(delay));
        self.control
            .unless_stopped(waiting)
            .await?
            .ok_or(NoReply::Suspended)
    }

    /// A reply that a wrapper made up, such as one from a cache, costs nothing.
    async fn bill(
        &self,
        reply: Result<Reply, NoReply>,
        meter: &Meter<'_>,
    ) -> Result<(Reply, Bill), NoReply> {
        if reply.is_err() {
            meter.write_off().await;
        }
        let reply = reply?;
        reply
            .warnings
            .iter()
            .for_each(|warning| self.warn(warning.clone()));
        let free = || Bill {
            model: reply.model.clone(),
            usage: reply.usage,
            cost_usd: Some(0.0),
        };
        let bill = meter.close().await.unwrap_or_else(free);
        Ok((reply, bill))
    }

    /// What the person already saw stays in the conversation.
    async fn keep_partial_reply(self: &Arc<Self>, model: String, meter: &Meter<'_>) {
        let text = self.scrub(self.session.recorder.streamed()).await;
        if !text.is_empty() {
            let bill = meter.close_unfinished().await.unwrap_or(Bill {
                model,
                ..Bill::default()
            });
            self.record_reply(vec![Block::Text { text }], StopReason::Cancelled, bill)
                .await;
        }
    }

    async fn record_reply(
        self: &Arc<Self>,
        content: Vec<Block>,
        stop_reason: StopReason,
        bill: Bill,
    ) {
        let Bill {
            model,
            usage,
            cost_usd,
        } = bill.clone();
        self.record(EventKind::ProviderResponse {
            model,
            content,
            stop_reason,
            usage,
            cost_usd,
        });
        self.report_usage(bill).await;
    }

    /// Drops the calls of a reply that was cut, and gives the rest ids that the session has not
    /// seen.
    fn settle_calls(&self, reply: &mut Reply) {
        if reply.stop_reason != StopReason::Finished {
            reply.content.retain(|block| block.as_call().is_none());
        }
        let mut taken = HashSet::new();
        for block in &mut reply.content {
            let Block::ToolCall(call) = block else {
                continue;
            };
            let used = self
                .session
                .recorder
                .read(|state| state.has_seen_call(&call.id));
            if call.id.is_empty() || used || !taken.insert(call.id.clone()) {
                call.id = format!("call_{}", new_id());
            }
        }
    }
}

/// A provider inside the plugins that wrap it; the first is outermost.
struct Chain<'a> {
    wrappers: &'a [Arc<Instance>],
    meter: &'a Meter<'a>,
    cx: &'a Context,
}

impl Provider for Chain<'_> {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        let [outer, wrappers @ ..] = self.wrappers else {
            return self.meter.complete(request, stream);
        };
        Box::pin(async move {
            outer
                .wrap(request, stream, &Chain { wrappers, ..*self }, self.cx)
                .await
        })
    }

    fn route(&self, model: &str) -> Route {
        self.meter.route(model)
    }
}
