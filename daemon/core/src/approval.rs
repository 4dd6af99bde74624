//! Asks a person when the policy says so.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{oneshot, watch};
use wstack_api::hooks::{Approval, BeforePrompt, REFUSED_BY_USER};
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{Decision, PermissionRequest, Presentation};
use wstack_api::{
    AddressRules, Effect, Effects, Error, ErrorKind, EventKind, FileWrite, Result, ToolSpec,
    blocking, lock,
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

/// A call that wants to run.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub call_id: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
    pub effects: &'a Effects,
    pub presentation: Option<Presentation>,
    /// What a person is shown, without secrets.
    pub subject: &'a str,
}

impl Request<'_> {
    fn for_person(self, always: &[Rule]) -> PermissionRequest {
        let mut request = PermissionRequest::default();
        request.request_id = new_id();
        request.call_id = self.call_id.into();
        request.tool = self.tool.into();
        request.subject = self.subject.into();
        request.presentation = self.presentation;
        request.always = always.iter().map(Rule::to_string).collect();
        request
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ApprovedBy {
    /// The mode, a rule or a hook.
    Settings,
    Person,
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
        let Some((request, waiter)) = self.take(id) else {
            return Ok(None);
        };
        let (stored, confirmation) = oneshot::channel();
        _ = waiter.send(Answer {
            decision,
            reason,
            stored,
        });
        confirmation
            .await
            .map_or(Ok(None), |stored| stored.map(|()| Some(request)))
    }

    fn take(&self, id: Option<&str>) -> Option<(PermissionRequest, oneshot::Sender<Answer>)> {
        let mut waiting = lock(&self.waiting);
        waiting.retain(|(_, waiter)| !waiter.is_closed());
        let position = waiting
            .iter()
            .position(|(request, _)| id.is_none_or(|id| id == request.request_id))?;
        Some(waiting.remove(position))
    }
}

impl Turn {
    /// Fails unless the policy, a hook or a person lets the call run. `why` is for a person who is
    /// asked.
    pub async fn authorize(
        self: &Arc<Self>,
        call: Request<'_>,
        tool: &ToolSpec,
        from_hook: Option<Approval>,
        mut why: Option<String>,
    ) -> Result<ApprovedBy> {
        let (policy, workspace) = (&self.setup.policy, &self.setup.workspace);
        let needs_person = matches!(from_hook, Some(Approval::Needed(_)));
        let judgement = match (policy.judge(tool, call.effects, workspace), from_hook) {
            (Judgement::Deny(error), _) => return Err(error),
            (_, Some(Approval::Given)) => policy
                .judge_approved(tool, call.effects, workspace)
                .map(|()| Judgement::Allow)?,
            (_, Some(Approval::Needed(reason))) if self.setup.may_prompt => {
                why = Some(reason);
                Judgement::Ask { always: Vec::new() }
            }
            (_, Some(Approval::Needed(reason))) => {
                let error = Error::limit(format!("{reason}, and nobody was there"));
                return Err(
                    self.stop_short(error.hint("run in a terminal; no flag answers for a hook"))
                );
            }
            (judgement, _) => judgement,
        };
        let origins = self.origins();
        let closed = call.effects.iter().find_map(|effect| match effect {
            Effect::ClosedOrigin { origin, why } if !origins.is_approved(origin) => {
                Some((origin, why))
            }
            _ => None,
        });
        let mut always = match (judgement, closed) {
            (Judgement::Deny(error), _) => return Err(error),
            // The person sees the whole call, so this one answer also stands for its approval.
            (_, Some((origin, why))) => {
                let rule = Rule::for_address(origin);
                let block = Error::denied(format!("`{origin}` is closed: {why}")).hint(format!(
                    "the user can open it with `--allow '{rule}'` or `wstack permissions allow '{rule}'`"
                ));
                self.put_to_audience(block, rule, call).await?;
                origins.approve(origin);
                return Ok(ApprovedBy::Person);
            }
            (Judgement::Allow, None) => return Ok(ApprovedBy::Settings),
            (Judgement::Ask { always }, None) => always,
        };
        if self.hooks_approve(call).await? && !needs_person {
            policy.judge_approved(tool, call.effects, workspace)?;
            return Ok(ApprovedBy::Settings);
        }
        let rules: String = always.iter().map(Rule::to_string).collect();
        if self.scrub(rules.clone()).await != rules {
            always.clear();
        }
        let mut request = call.for_person(&always);
        if !self.setup.may_prompt {
            return Err(self.refuse_unattended(&request));
        }
        if let Some(why) = why {
            self.context().inform(self.scrub(why).await);
        }
        request.diff = self.diff(call.effects).await?;
        self.ask_person(request, always).await?;
        Ok(ApprovedBy::Person)
    }

    /// Whether a hook approves in the person's place. A hook's refusal is an error.
    async fn hooks_approve(self: &Arc<Self>, call: Request<'_>) -> Result<bool> {
        let mut is_approved = false;
        for plugin in self.hooked::<BeforePrompt>() {
            let event = BeforePrompt {
                call_id: call.call_id.into(),
                tool: call.tool.into(),
                input: call.input.clone(),
                effects: call.effects.clone(),
            };
            let (_, approval) = self.consult_fully(&plugin, &event, &mut Vec::new()).await?;
            is_approved |= approval == Some(Approval::Given);
        }
        Ok(is_approved)
    }

    /// Lets a person who is attached lift a guard's block. Otherwise it stands, and is returned.
    pub async fn appeal(
        self: &Arc<Self>,
        guard: &str,
        block: Error,
        call: Request<'_>,
    ) -> Result<()> {
        if self.setup.policy.lifts(guard, call.subject) {
            return Ok(());
        }
        self.put_to_audience(block, Rule::lifting(guard, call.subject), call)
            .await
    }

    async fn put_to_audience(
        self: &Arc<Self>,
        block: Error,
        always: Rule,
        call: Request<'_>,
    ) -> Result<()> {
        if !self.setup.may_prompt || self.session.approvals.audience.is_closed() {
            return Err(block);
        }
        let always = vec![always];
        let mut request = call.for_person(&always);
        request.blocked = Some(self.scrub(block.message.clone()).await);
        request.diff = self.diff(call.effects).await?;
        match self.ask_person(request, always).await {
            Ok(()) => Ok(()),
            Err(mut refusal) if refusal.kind == ErrorKind::Denied => {
                refusal.message = format!("{}\n{}", block.message, refusal.message);
                Err(refusal)
            }
            Err(_unanswered) => Err(block),
        }
    }

    async fn diff(self: &Arc<Self>, effects: &Effects) -> Result<Option<String>> {
        let effects = effects.clone();
        let diff =
            blocking(move || Ok(effects.writes().map(unified_diff).collect::<String>())).await?;
        Ok(Some(keep_ends(self.scrub(diff).await, MAX_DIFF_BYTES)).filter(|diff| !diff.is_empty()))
    }

    async fn ask_person(
        self: &Arc<Self>,
        request: PermissionRequest,
        always: Vec<Rule>,
    ) -> Result<()> {
        let (is_appeal, mut answers) = (request.blocked.is_some(), Vec::new());
        for session in self.sessions() {
            let (mut request, (waiter, answer)) = (request.clone(), oneshot::channel());
            request.agent = (!answers.is_empty()).then(|| self.session.summary().address());
            lock(&session.approvals.waiting).push((request.clone(), waiter));
            session
                .recorder
                .record(EventKind::PermissionRequested(request));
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
        for session in self.sessions() {
            session.recorder.record(EventKind::PermissionResolved {
                request_id: request_id.clone(),
                decision,
            });
        }
        let Some(Answer {
            decision,
            reason,
            stored,
        }) = answer
        else {
            asked.and(self.control.check())?;
            if expired && !is_appeal {
                return Err(self.refuse_unattended(&request));
            }
            self.request_withdrawn
                .fetch_or(!is_appeal, Ordering::Relaxed);
            return Err(Error::failed(
                "the call did not run: wstack restarted while it waited for approval",
            )
            .hint("make the same call again"));
        };
        let is_approved = matches!(decision, Decision::Once | Decision::Always);
        if !is_approved {
            self.refuse_rest_of_reply();
        }
        let policy = self.setup.policy.clone();
        let saved = match decision {
            Decision::Always => blocking(move || policy.remember(&always)).await,
            _ => Ok(()),
        };
        _ = stored.send(self.session.recorder.commit().await.and(saved));
        if is_approved {
            return Ok(());
        }
        let reason = reason
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        Err(Error::denied(format!("{REFUSED_BY_USER}{reason}"))
            .hint("do not try to get the same effect another way"))
    }

    /// Keeps the later calls of this reply from running, and those of the replies that this turn
    /// works for. The model made them before it knew of the refusal.
    fn refuse_rest_of_reply(&self) {
        self.reply_refused.store(true, Ordering::Relaxed);
        for parent in self.running_parents() {
            parent.reply_refused.store(true, Ordering::Relaxed);
        }
    }

    fn running_parents(&self) -> impl Iterator<Item = Arc<Self>> {
        self.setup
            .sponsors
            .iter()
            .filter_map(|sponsor| lock(&sponsor.session.steerable).upgrade())
    }

    fn refuse_unattended(&self, request: &PermissionRequest) -> Error {
        let call = format!("`{} {}`", request.tool, headline(&request.subject, 80));
        let flags: Vec<_> = request
            .always
            .iter()
            .map(|rule| format!("--allow '{}'", rule.replace('\'', r"'\''")))
            .collect();
        let flags = if flags.is_empty() {
            "--yolo".into()
        } else {
            format!("{}` or `--yolo", flags.join(" "))
        };
        let error = Error::limit(format!(
            "{call} needed approval, and nobody was there to give it"
        ));
        self.stop_short(error.hint(format!("run in a terminal, or pass `{flags}`")))
    }

    /// Has the turn end with `error` once the model is done, and returns what the model is told
    /// now.
    fn stop_short(&self, error: Error) -> Error {
        for parent in self.running_parents() {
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
        if bytes.is_some() {
            format!("{side}/{}", write.path)
        } else {
            "/dev/null".into()
        }
    };
    let (before, after) = (text(&write.before), text(&write.after));
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_millis(500))
        .diff_lines(&before, &after);
    diff.unified_diff()
        .header(&name("a", &write.before), &name("b", &write.after))
        .to_string()
}
