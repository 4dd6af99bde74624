//! The one way of every model call.
//!
//! ```text
//! make room ▶ BeforeModel ▶ retries( wrappers( meter( provider ))) ▶ AfterModel ▶ scrub ▶ journal
//! ```

mod billing;
mod meter;
mod retries;
mod stream;
mod system_prompts;
mod usage_limits;
mod window;

use std::collections::HashSet;
use std::sync::Arc;

use wstack_api::hooks::{AfterModel, BeforeModel};
use wstack_api::{
    Block, BoxFuture, Context, Error, Instance, Message, ModelChoice, Provider, Reply, Request,
    Result, Route, StopReason, Stream,
};

use self::billing::{Bill, Billing};
use self::meter::Meter;
use self::retries::{Attempts, NoReply, Retries};
use self::stream::ScrubbedStream;
pub(crate) use self::system_prompts::SystemPrompts;
use self::usage_limits::{MAX_PAUSES, UsageLimits};
use self::window::ContextWindow;
use crate::basics::Basics;
use crate::control::Control;
use crate::hooks::Hooks;
use crate::journal::Recorder;
use crate::new_id;
use crate::notices::Notices;
use crate::scope::Redactor;
use crate::session::Plugins;
use crate::setup::{CallSetup, Model};

/// Gets replies from the model, within its context window and the spending caps.
pub(crate) struct ModelClient {
    model: Option<Model>,
    pub window: ContextWindow,
    retries: Retries,
    usage_limits: UsageLimits,
    billing: Billing,
    hooks: Arc<Hooks>,
    plugins: Arc<Plugins>,
    redactor: Arc<Redactor>,
    notices: Arc<Notices>,
    recorder: Arc<Recorder>,
    control: Control,
}

/// A reply, with the call that it is charged as.
struct BilledReply {
    reply: Reply,
    bill: Bill,
}

impl ModelClient {
    pub fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            model: setup.model.clone(),
            window: ContextWindow::new(basics, setup),
            retries: Retries::new(basics, setup),
            usage_limits: UsageLimits::new(basics, setup.audience.unattended),
            billing: Billing::new(basics, setup),
            hooks: basics.hooks.clone(),
            plugins: basics.session.plugins.clone(),
            redactor: basics.scope.redactor.clone(),
            notices: basics.notices.clone(),
            recorder: basics.session.recorder.clone(),
            control: basics.control.clone(),
        }
    }

    /// Returns the model, or the error for a session that has none.
    pub fn model(&self) -> Result<&Model> {
        Model::required(&self.model)
    }

    /// Gets the conversation's next reply and records it. Returns `None` if the turn is to be
    /// suspended first. After a summary, `request` has the system prompt as it is frozen anew.
    pub async fn next_reply(
        &self,
        request: &mut Request,
        prompts: &SystemPrompts,
    ) -> Result<Option<Reply>> {
        match self.ask_past_limits(request, prompts).await {
            Ok(reply) => Ok(Some(reply)),
            Err(NoReply::Suspended) => Ok(None),
            // A suspension ends a summary's wait for the provider with an error.
            Err(NoReply::Failed(_))
                if self.control.suspending.is_cancelled() && self.control.check().is_ok() =>
            {
                Ok(None)
            }
            Err(NoReply::Failed(error)) => Err(error),
            Err(NoReply::Crowded(error)) => Err(error.hint(self.window.hint_for_overflow())),
        }
    }

    /// Asks again after each usage limit that the turn can pause for. A summary may meet one too.
    async fn ask_past_limits(
        &self,
        request: &mut Request,
        prompts: &SystemPrompts,
    ) -> Result<Reply, NoReply> {
        self.usage_limits.finish_earlier().await?;
        for _ in 0..MAX_PAUSES {
            let error = match self.ask_within_window(request, prompts).await {
                Err(NoReply::Failed(error)) => error,
                outcome => return outcome,
            };
            match self.usage_limits.pause_for(&error) {
                Some(pause) => self.usage_limits.begin(pause, error).await?,
                None => return Err(error.into()),
            }
        }
        self.ask_within_window(request, prompts).await
    }

    /// Makes room before the call, and once more if the provider refuses it for its size.
    async fn ask_within_window(
        &self,
        request: &mut Request,
        prompts: &SystemPrompts,
    ) -> Result<Reply, NoReply> {
        self.window.make_room(request, prompts).await?;
        let refusal = match self.ask(request).await {
            Err(NoReply::Crowded(refusal)) => refusal,
            outcome => return outcome,
        };
        let Some(overflow) = self.window.recover(request, &refusal, prompts).await? else {
            return Err(NoReply::Crowded(refusal));
        };
        let reply = self.ask(request).await?;
        self.window.learn_from(overflow, &request.model);
        Ok(reply)
    }

    /// Sends the conversation as it is, and records the reply.
    async fn ask(&self, request: &Request) -> Result<Reply, NoReply> {
        let mut request = request.clone();
        request.messages = self.recorder.messages();
        let known = request.messages.len();
        let passed = self.hooks.run_hooks(BeforeModel { request }).await?;
        let mut request = passed.event.request;
        self.notices.add_notes(passed.notes).await;
        self.recorder.read(|state| {
            request
                .messages
                .extend_from_slice(&state.conversation.messages[known..]);
        });
        self.recorder.flush();

        let model = request.model.clone();
        let meter = self.meter()?;
        let reply = self.complete(request, &meter, Visibility::Streamed).await;
        if reply.is_err() && self.control.reason().is_some() && !self.control.is_set_aside() {
            self.keep_partial_reply(model, &meter).await;
        }
        let BilledReply { reply, bill } = self.charge(reply, &meter).await?;

        let passed = match self.hooks.run_hooks(AfterModel { reply }).await {
            Ok(passed) => passed,
            Err(error) => {
                self.billing.record_aside(bill).await;
                return Err(error.into());
            }
        };
        let mut reply = passed.event.reply;
        self.settle_calls(&mut reply);
        let content = self.redactor.scrub_blocks(reply.content.clone()).await;
        self.billing
            .record_reply(bill, content, reply.stop_reason)
            .await;
        self.notices.add_notes(passed.notes).await;
        Ok(reply)
    }

    /// Asks one question that is guarded and paid for, but stays out of the conversation.
    pub async fn ask_aside(
        &self,
        choice: ModelChoice,
        system: String,
        prompt: String,
    ) -> Result<Reply> {
        let question = Message::user(self.redactor.scrub(prompt).await);
        let model = choice.instead_of(&self.model()?.name);
        let mut request = Request::new(model, system, vec![Arc::new(question)]);
        request.aside = true;

        let passed = self.hooks.run_hooks(BeforeModel { request }).await?;
        let mut request = passed.event.request;
        for note in passed.notes {
            request
                .messages
                .push(Arc::new(Message::user(note.labelled())));
        }
        let meter = self.meter()?;
        let reply = self.complete(request, &meter, Visibility::Hidden).await;
        let BilledReply { reply, bill } = match self.charge(reply, &meter).await {
            Ok(billed) => billed,
            Err(NoReply::Failed(error) | NoReply::Crowded(error)) => return Err(error),
            Err(NoReply::Suspended) => return Err(Error::unavailable("the daemon is restarting")),
        };
        self.billing.record_aside(bill).await;
        let passed = self.hooks.run_hooks(AfterModel { reply }).await?;
        Ok(passed.event.reply)
    }

    fn meter(&self) -> Result<Meter<'_>> {
        Ok(Meter::new(&self.billing, &*self.model()?.provider))
    }

    /// Sends a request through the wrappers, again and again until it succeeds or is given up.
    async fn complete(
        &self,
        mut request: Request,
        meter: &Meter<'_>,
        visibility: Visibility,
    ) -> Result<Reply, NoReply> {
        let mut attempts = Attempts::new(&self.retries, meter);
        loop {
            attempts.begin(&request.model).await?;
            let error = match self.send(&request, meter, visibility).await? {
                Ok(reply) => return Ok(reply),
                Err(error) => self.redactor.scrub_error(error).await,
            };
            let failed_model = meter.last_model().unwrap_or_else(|| request.model.clone());
            meter.write_off().await;
            attempts
                .recover(error, &failed_model, &mut request.model)
                .await?;
        }
    }

    /// Makes one attempt. The outer error is that the work was stopped, and the inner one is the
    /// call's own.
    async fn send(
        &self,
        request: &Request,
        meter: &Meter<'_>,
        visibility: Visibility,
    ) -> Result<Result<Reply>> {
        let mut wrappers = self.plugins.all().to_vec();
        wrappers.retain(|plugin| plugin.wraps_provider());
        let chain = Chain {
            wrappers: &wrappers,
            meter,
            cx: &self.hooks.context(),
        };
        let shown = ScrubbedStream::new(&self.redactor, &self.recorder);
        let stream: Stream<'_> = match visibility {
            Visibility::Streamed => &|delta| shown.push(delta),
            Visibility::Hidden => &|_| {},
        };
        let reply = self
            .control
            .unless_stopped(chain.complete(request, stream))
            .await?;
        if reply.is_ok() {
            shown.finish();
        }
        Ok(reply)
    }

    /// Charges the calls that were made for a reply, whether or not one came of them.
    async fn charge(
        &self,
        reply: Result<Reply, NoReply>,
        meter: &Meter<'_>,
    ) -> Result<BilledReply, NoReply> {
        if reply.is_err() {
            meter.write_off().await;
        }
        let reply = reply?;
        for warning in &reply.warnings {
            self.notices.warn(warning.clone());
        }
        // A reply that a wrapper made up, such as one from a cache, costs nothing.
        let bill = meter.close().await.unwrap_or_else(|| Bill {
            model: reply.model.clone(),
            usage: reply.usage,
            cost_usd: Some(0.0),
        });
        Ok(BilledReply { reply, bill })
    }

    /// Records the start of a reply that was cancelled, since the person has already seen it.
    async fn keep_partial_reply(&self, model: String, meter: &Meter<'_>) {
        let text = self.redactor.scrub(self.recorder.streamed()).await;
        if text.is_empty() {
            return;
        }
        let bill = meter.close_unfinished().await;
        let bill = bill.unwrap_or(Bill {
            model,
            ..Bill::default()
        });
        let content = vec![Block::Text { text }];
        self.billing
            .record_reply(bill, content, StopReason::Cancelled)
            .await;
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
            let is_used = self
                .recorder
                .read(|state| state.conversation.has_seen_call(&call.id));
            if call.id.is_empty() || is_used || !taken.insert(call.id.clone()) {
                call.id = format!("call_{}", new_id());
            }
        }
    }
}

/// Whether clients see a reply as it arrives.
#[derive(Clone, Copy)]
enum Visibility {
    Streamed,
    Hidden,
}

/// The meter inside the plugins that wrap the provider. The first wrapper is outermost.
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
            let inner = Chain { wrappers, ..*self };
            outer.wrap(request, stream, &inner, self.cx).await
        })
    }

    fn route(&self, model: &str) -> Route {
        self.meter.route(model)
    }
}
