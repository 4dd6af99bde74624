//! Asks a person when the policy says so.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use wstack_api::hooks::{Approval, BeforeTool};
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{Decision, PermissionRequest};
use wstack_api::{
    AddressRules, Effect, Effects, Error, EventKind, FileWrite, Result, ToolSpec, blocking, lock,
};

use crate::new_id;
use crate::permission::{Judgement, Rule};
use crate::turn::Turn;

const MAX_DIFF_BYTES: usize = 200_000;

/// A terminal may be open with nobody at it, and under `--yolo` the work must go on.
const APPEAL_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Approvals {
    /// Oldest first.
    waiting: Mutex<Vec<(PermissionRequest, oneshot::Sender<Answer>)>>,
    /// Each person who is attached holds a receiver.
    pub audience: watch::Sender<()>,
    /// Closed origins that a person has opened for the session.
    pub origins: Arc<Mutex<std::collections::BTreeSet<String>>>,
}

struct Answer {
    decision: Decision,
    reason: Option<String>,
    /// Told once the answer is on disk.
    stored: oneshot::Sender<Result<()>>,
}

impl Approvals {
    /// The request that was answered, if one was waiting.
    pub async fn respond(
        &self,
        id: Option<&str>,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<Option<PermissionRequest>> {
        let Some((request, waiter)) = self.take(id) else { return Ok(None) };
        let (stored, confirmation) = oneshot::channel();
        _ = waiter.send(Answer { decision, reason, stored });
        confirmation.await.map_or(Ok(None), |stored| stored.map(|()| Some(request)))
    }

    fn take(&self, id: Option<&str>) -> Option<(PermissionRequest, oneshot::Sender<Answer>)> {
        let mut waiting = lock(&self.waiting);
        waiting.retain(|(_, waiter)| !waiter.is_closed());
        let position =
            waiting.iter().position(|(request, _)| id.is_none_or(|id| id == request.request_id))?;
        Some(waiting.remove(position))
    }
}

impl Turn {
    pub async fn authorize(
        self: &Arc<Self>,
        call_id: &str,
        tool: &ToolSpec,
        effects: &Effects,
        subject: &str,
        approval: Option<Approval>,
    ) -> Result<()> {
        let (policy, workspace) = (&self.setup.policy, &self.setup.workspace);
        let judgement = match (policy.judge(tool, effects, workspace), approval) {
            (Judgement::Deny(error), _) => return Err(error),
            (_, Some(Approval::Given)) => {
                policy.judge_approved(tool, effects, workspace).map(|()| Judgement::Allow)?
            }
            (_, Some(Approval::Needed(why))) if self.setup.may_prompt => {
                self.context().inform(self.scrub(why).await);
                Judgement::Ask { always: Vec::new() }
            }
            (_, Some(Approval::Needed(why))) => {
                let hint = "run in a terminal; no flag answers for a hook";
                return Err(self.stop_short(Error::limit(format!("{why}, and nobody was there")).hint(hint)));
            }
            (judgement, _) => judgement,
        };
        let origins = self.origins();
        let closed = effects.iter().find_map(|effect| match effect {
            Effect::ClosedOrigin { origin, why } if !origins.is_approved(origin) => Some((origin, why)),
            _ => None,
        });
        let always = match (judgement, closed) {
            (Judgement::Deny(error), _) => return Err(error),
            // The person sees the whole call, so this one answer also stands for its approval.
            (_, Some((origin, why))) => {
                let rule = Rule::for_address(origin);
                let block = Error::denied(format!("`{origin}` is closed: {why}")).hint(format!(
                    "the user can open it with `--allow '{rule}'` or `wstack permissions allow '{rule}'`"
                ));
                self.put_to_audience(block, rule, (call_id, &tool.name), effects, subject).await?;
                origins.approve(origin);
                return Ok(());
            }
            (Judgement::Allow, None) => return Ok(()),
            (Judgement::Ask { always }, None) => always,
        };
        let mut request = PermissionRequest::default();
        request.always = always.iter().map(Rule::to_string).collect();
        if self.scrub(request.always.concat()).await != request.always.concat() {
            request.always.clear();
        }
        (request.request_id, request.call_id) = (new_id(), call_id.into());
        (request.tool, request.subject) = (tool.name.clone(), subject.into());
        if !self.setup.may_prompt {
            return Err(self.refuse_unattended(&request));
        }
        request.diff = self.diff(effects).await?;
        let to_save = if request.always.is_empty() { Vec::new() } else { always };
        self.ask_person(request, to_save).await
    }

    /// Lets a person who is attached lift a guard's block. Otherwise it stands, and is returned.
    pub async fn appeal(
        self: &Arc<Self>,
        guard: &str,
        block: Error,
        call: &BeforeTool,
        subject: &str,
    ) -> Result<()> {
        if self.setup.policy.lifts(guard, subject) {
            return Ok(());
        }
        let always = Rule::lifting(guard, subject);
        self.put_to_audience(block, always, (&call.call_id, &call.tool), &call.effects, subject).await
    }

    async fn put_to_audience(
        self: &Arc<Self>,
        block: Error,
        always: Rule,
        (call_id, tool): (&str, &str),
        effects: &Effects,
        subject: &str,
    ) -> Result<()> {
        if !self.setup.may_prompt || self.session.approvals.audience.is_closed() {
            return Err(block);
        }
        let mut request = PermissionRequest::default();
        (request.request_id, request.call_id) = (new_id(), call_id.into());
        (request.tool, request.subject, request.always) =
            (tool.into(), subject.into(), vec![always.to_string()]);
        request.blocked = Some(self.scrub(block.message.clone()).await);
        request.diff = self.diff(effects).await?;
        self.ask_person(request, vec![always]).await.map_err(|_| block)
    }

    async fn diff(self: &Arc<Self>, effects: &Effects) -> Result<Option<String>> {
        let effects = effects.clone();
        let diff = blocking(move || Ok(effects.writes().map(unified_diff).collect::<String>())).await?;
        Ok(Some(keep_ends(self.scrub(diff).await, MAX_DIFF_BYTES)).filter(|diff| !diff.is_empty()))
    }

    async fn ask_person(self: &Arc<Self>, request: PermissionRequest, always: Vec<Rule>) -> Result<()> {
        let sessions = || [&self.session].into_iter().chain(self.setup.sponsors.iter().map(|it| &it.session));
        let (is_appeal, mut answers) = (request.blocked.is_some(), Vec::new());
        for session in sessions() {
            let (mut request, (waiter, answer)) = (request.clone(), oneshot::channel());
            request.agent = (!answers.is_empty()).then(|| self.session.summary().address());
            lock(&session.approvals.waiting).push((request.clone(), waiter));
            session.recorder.record(EventKind::PermissionRequested(request));
            answers.push(answer);
        }
        let asked = self.session.recorder.commit().await;

        let mut expired = false;
        let answer = tokio::select! {
            (answer, ..) = futures_util::future::select_all(answers) => answer.ok(),
            () = std::future::ready(()), if asked.is_err() => None,
            () = self.control.stopped.cancelled() => None,
            () = self.control.suspending.cancelled() => None,
            () = tokio::time::sleep(self.setup.config.approval_timeout.unwrap_or(Duration::MAX)) => {
                expired = true;
                None
            }
            _ = tokio::time::timeout(APPEAL_TIME, self.session.approvals.audience.closed()), if is_appeal => None,
        };
        let (request_id, decision) = (&request.request_id, answer.as_ref().map(|it| it.decision));
        for session in sessions() {
            session
                .recorder
                .record(EventKind::PermissionResolved { request_id: request_id.clone(), decision });
        }
        let Some(Answer { decision, reason, stored }) = answer else {
            asked.and(self.control.check())?;
            if expired && !is_appeal {
                return Err(self.refuse_unattended(&request));
            }
            self.request_withdrawn.fetch_or(!is_appeal, std::sync::atomic::Ordering::Relaxed);
            return Err(Error::failed("the call did not run: wstack restarted while it waited for approval")
                .hint("make the same call again"));
        };
        let policy = self.setup.policy.clone();
        let saved = match decision {
            Decision::Always => blocking(move || policy.remember(&always)).await,
            _ => Ok(()),
        };
        _ = stored.send(self.session.recorder.commit().await.and(saved));
        match decision {
            Decision::Once | Decision::Always => Ok(()),
            _ => Err(Error::denied(match reason {
                Some(reason) => format!("the user refused this call: {reason}"),
                None => "the user refused this call".into(),
            })
            .hint("do not try to get the same effect another way")),
        }
    }

    fn refuse_unattended(&self, request: &PermissionRequest) -> Error {
        let call = format!("`{} {}`", request.tool, headline(&request.subject, 80));
        let flags: Vec<_> =
            request.always.iter().map(|rule| format!("--allow '{}'", rule.replace('\'', r"'\''"))).collect();
        let flags =
            if flags.is_empty() { "--yolo".into() } else { format!("{}` or `--yolo", flags.join(" ")) };
        let error = Error::limit(format!("{call} needed approval, and nobody was there to give it"));
        self.stop_short(error.hint(format!("run in a terminal, or pass `{flags}`")))
    }

    /// Has the turn end with `error` once the model is done, and returns what the model is told now.
    fn stop_short(&self, error: Error) -> Error {
        for parent in self.setup.sponsors.iter().filter_map(|it| lock(&it.session.steerable).upgrade()) {
            lock(&parent.unapproved).get_or_insert_with(|| error.clone());
        }
        lock(&self.unapproved).get_or_insert(error);
        Error::denied("this call needs approval, and nobody is there to give it")
            .hint("do what you can without it, and say what is left for the user")
    }
}

fn unified_diff(write: &FileWrite) -> String {
    let text = |bytes: &Option<Arc<[u8]>>| {
        String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).replace('\0', "")
    };
    let name = |side, bytes: &Option<_>| {
        if bytes.is_some() { format!("{side}/{}", write.path) } else { "/dev/null".into() }
    };
    let (before, after) = (text(&write.before), text(&write.after));
    let diff = similar::TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(&before, &after);
    diff.unified_diff().header(&name("a", &write.before), &name("b", &write.after)).to_string()
}
