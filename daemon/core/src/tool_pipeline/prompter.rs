//! Asks a person about a call, and deals with there being nobody to ask.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, select_all};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use wstack_api::hooks::REFUSED_BY_USER;
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{Decision, PermissionRequest, Presentation, ReasonKind, RequestReason};
use wstack_api::{
    CancellationToken, Effects, Error, ErrorKind, EventKind, FileWrite, Result, blocking,
};

use super::call::Call;
use super::connections::{HostAnswer, HostQuestion};
use super::rehearing::Rehearing;
use crate::basics::Basics;
use crate::control::Control;
use crate::new_id;
use crate::permission::Rule;
use crate::scope::Scope;
use crate::session::{Answer, Family, Refusals, Session};
use crate::setup::CallSetup;

const MAX_DIFF_BYTES: usize = 200_000;

/// How long a guard's block waits to be lifted. A terminal may be open with nobody at it, and under
/// `--yolo` the work must go on.
const APPEAL_TIME: Duration = Duration::from_secs(30);

/// Puts permission requests to the people of a session, and of those that it works for.
pub(super) struct Prompter {
    scope: Arc<Scope>,
    family: Family,
    refusals: Arc<Refusals>,
    control: Control,
    may_prompt: bool,
    unattended: bool,
    time_limit: Duration,
}

/// What a person is asked about a call, beside the call itself.
#[derive(Default)]
pub(super) struct Question {
    /// The rules that an answer for the session, the project or everywhere keeps.
    pub rules: Vec<Rule>,
    /// Why the call needs approval, if it does not show that itself.
    pub reason: Option<RequestReason>,
    /// Whether the rules may be saved for every project.
    pub offers_everywhere: bool,
    /// Whether `--auto` would let the call through, so that it is worth suggesting.
    pub passes_under_auto: bool,
    /// Settles the request if a person switches the turn's rights instead of answering.
    pub rehearing: Option<Rehearing>,
    /// Whether the question lapses as an appeal does, and leaves a refusal standing.
    pub is_brief: bool,
}

/// An answer, and the session of the family in which it was given.
struct Reply<'a> {
    answer: Answer,
    session: &'a Session,
}

/// Why a request got no answer.
enum Silence {
    Expired,
    /// The work was stopped or suspended, or the people have left.
    Withdrawn,
    /// A switch of the turn's rights has let the call through, or refused it.
    Settled(Result<()>),
}

impl Prompter {
    pub fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            scope: basics.scope.clone(),
            family: basics.family.clone(),
            refusals: basics.refusals.clone(),
            control: basics.control.clone(),
            may_prompt: setup.audience.may_prompt,
            unattended: setup.audience.unattended,
            time_limit: setup.limits.approval_timeout.unwrap_or(Duration::MAX),
        }
    }

    /// Asks for a call's approval, and fails unless it is given.
    pub async fn ask(&self, call: &Call<'_>, mut question: Question) -> Result<()> {
        self.scrub(&mut question).await;
        let mut request = request_for(call, &question);
        if !self.may_prompt {
            return Err(self.refuse_unattended(&request, &question));
        }
        request.diff = self.diff(&call.effects).await?;
        self.put(request, question).await
    }

    /// Asks whether running programs may connect to a host, until `withdrawal` fires. Unlike a
    /// call's, the answer does not decide how the turn goes on.
    pub async fn ask_about_host(
        &self,
        asked: HostQuestion,
        withdrawal: &CancellationToken,
    ) -> HostAnswer {
        if !self.may_prompt {
            return HostAnswer::Nobody;
        }
        let mut question = Question {
            rules: asked.rules,
            reason: Some(RequestReason::new(ReasonKind::Connection, asked.reason)),
            offers_everywhere: true,
            ..Question::default()
        };
        self.scrub(&mut question).await;
        let mut request = request_of(&question);
        request.call_id = new_id();
        request.tool = "connect".into();
        request.subject = self.scope.redactor.scrub(asked.subject).await;
        request.presentation = Some(Presentation::FETCH);

        let answers = self.post(&request);
        let recorder = &self.family.own.recorder;
        let waiting = async {
            recorder.commit().await.ok()?;
            self.wait(answers, &question, false).await.ok()
        };
        let reply = withdrawal.run_until_cancelled(waiting).await.flatten();
        self.resolve(&request, reply.as_ref().map(|reply| reply.answer.decision));
        let Some(Reply { answer, session }) = reply else {
            _ = recorder.commit().await;
            return HostAnswer::Nobody;
        };
        let decision = match answer.decision {
            Decision::Once => Decision::Session,
            decision => decision,
        };
        let saved = self.keep(question.rules, decision, session).await;
        _ = answer.stored.send(recorder.commit().await.and(saved));
        if decision.approves() {
            HostAnswer::Allowed
        } else {
            HostAnswer::Refused(answer.reason)
        }
    }

    /// Has this turn and its parents end with `error` once their models are done.
    pub fn stop_short(&self, error: Error) {
        // Only an unattended turn goes on after a crash, and must then still know of this.
        if self.unattended {
            for session in self.family.sessions() {
                let error = error.clone();
                session
                    .recorder
                    .record(EventKind::PermissionMissed { error });
            }
        }
        for parent in self.family.parent_turns() {
            parent.refusals().note_unapproved(error.clone());
        }
        self.refusals.note_unapproved(error);
    }

    async fn scrub(&self, question: &mut Question) {
        let redactor = &self.scope.redactor;
        // A rule that holds a secret is neither shown nor saved.
        let rules: String = question.rules.iter().map(Rule::to_string).collect();
        if redactor.scrub(rules.clone()).await != rules {
            question.rules.clear();
        }
        if let Some(reason) = &mut question.reason {
            reason.message = redactor.scrub(reason.message.clone()).await;
        }
    }

    /// Whether a person is attached who could answer. A brief question waits only for the people of
    /// the call's own session.
    pub fn is_attended(&self, is_brief: bool) -> bool {
        let mut sessions = self.family.sessions();
        let is_attached = !self.family.own.audience.is_closed()
            || !is_brief && sessions.any(|session| !session.audience.is_closed());
        self.may_prompt && is_attached
    }

    /// Lets a person who is attached lift a block. Otherwise it stands, and is returned.
    pub async fn appeal(&self, call: &Call<'_>, block: Error, always: Rule) -> Result<()> {
        if !self.may_prompt || self.family.own.audience.is_closed() {
            return Err(block);
        }
        let question = Question {
            rules: vec![always],
            ..Question::default()
        };
        let mut request = request_for(call, &question);
        request.blocked = Some(self.scope.redactor.scrub(block.message.clone()).await);
        request.diff = self.diff(&call.effects).await?;
        match self.put(request, question).await {
            Ok(()) => Ok(()),
            Err(mut refusal) if refusal.kind == ErrorKind::Denied => {
                refusal.message = format!("{}\n{}", block.message, refusal.message);
                Err(refusal)
            }
            Err(_unanswered) => Err(block),
        }
    }

    /// Journals a request, waits for its answer, and journals that. Fails unless it is a yes.
    async fn put(&self, request: PermissionRequest, question: Question) -> Result<()> {
        let is_appeal = request.blocked.is_some() || question.is_brief;
        let answers = self.post(&request);
        let stored = self.family.own.recorder.commit().await;
        let reply = match stored {
            Ok(()) => self.wait(answers, &question, is_appeal).await,
            Err(_) => Err(Silence::Withdrawn),
        };
        let decision = match &reply {
            Ok(reply) => Some(reply.answer.decision),
            Err(Silence::Settled(Ok(()))) => Some(Decision::Once),
            Err(Silence::Settled(Err(_))) => Some(Decision::Deny),
            Err(_) => None,
        };
        self.resolve(&request, decision);
        let silence = match reply {
            Ok(reply) => return self.obey(reply, question.rules).await,
            Err(Silence::Settled(verdict)) => return verdict,
            Err(silence) => silence,
        };
        stored?;
        self.control.check()?;
        if !is_appeal {
            if matches!(silence, Silence::Expired) {
                return Err(self.refuse_unattended(&request, &question));
            }
            self.refusals.note_withdrawn();
        }
        let error =
            Error::failed("the call did not run: wstack restarted while it waited for approval");
        Err(error.hint("make the same call again"))
    }

    /// Shows a request in each session of the family. A sponsor's copy says which agent asks.
    fn post(&self, request: &PermissionRequest) -> Vec<oneshot::Receiver<Answer>> {
        let mut answers = Vec::new();
        for session in self.family.sessions() {
            let mut request = request.clone();
            if !Arc::ptr_eq(session, &self.family.own) {
                request.agent = Some(self.family.own.summary().address());
            }
            answers.push(session.requests.add(request.clone()));
            session
                .recorder
                .record(EventKind::PermissionRequested(request));
        }
        answers
    }

    /// Journals the end of a request in each session of the family.
    fn resolve(&self, request: &PermissionRequest, decision: Option<Decision>) {
        for session in self.family.sessions() {
            session.recorder.record(EventKind::PermissionResolved {
                request_id: request.request_id.clone(),
                decision,
            });
        }
    }

    /// Waits for the first answer from any of the sessions.
    async fn wait(
        &self,
        answers: Vec<oneshot::Receiver<Answer>>,
        question: &Question,
        is_appeal: bool,
    ) -> Result<Reply<'_>, Silence> {
        let verdict = OptionFuture::from(question.rehearing.as_ref().map(Rehearing::verdict));
        let appeal_lapses = timeout(APPEAL_TIME, self.family.own.audience.closed());
        tokio::select! {
            (answer, position, _) = select_all(answers) => {
                let answer = answer.map_err(|_| Silence::Withdrawn)?;
                let session = self.family.sessions().nth(position).unwrap_or(&self.family.own);
                Ok(Reply { answer, session })
            }
            Some(verdict) = verdict => Err(Silence::Settled(verdict)),
            () = self.control.stopped.cancelled() => Err(Silence::Withdrawn),
            () = self.control.suspending.cancelled() => Err(Silence::Withdrawn),
            () = sleep(self.time_limit) => Err(Silence::Expired),
            _ = appeal_lapses, if is_appeal => Err(Silence::Withdrawn),
        }
    }

    /// Acts on an answer, and tells the person who gave it once it is on disk.
    async fn obey(&self, reply: Reply<'_>, rules: Vec<Rule>) -> Result<()> {
        let Reply { answer, session } = reply;
        let is_approved = answer.decision.approves();
        if !is_approved {
            self.refusals.refuse_reply();
            for parent in self.family.parent_turns() {
                parent.refusals().refuse_reply();
            }
        }
        let saved = self.keep(rules, answer.decision, session).await;
        let stored = self.family.own.recorder.commit().await;
        _ = answer.stored.send(stored.and(saved));
        if is_approved {
            return Ok(());
        }
        let message = match answer.reason {
            Some(reason) => format!("{REFUSED_BY_USER}: {reason}"),
            None => REFUSED_BY_USER.into(),
        };
        Err(Error::denied(message).hint("do not try to get the same effect another way"))
    }

    /// Keeps a request's rules for as long as the answer says. `session` is where it was given.
    async fn keep(&self, rules: Vec<Rule>, decision: Decision, session: &Session) -> Result<()> {
        let policy = self.scope.settings.policy();
        match decision {
            _ if rules.is_empty() => Ok(()),
            Decision::Session => {
                let rules = rules.iter().map(Rule::to_string).collect();
                session.note([EventKind::RulesAllowed { rules }]).await
            }
            Decision::Always => blocking(move || policy.remember(&rules)).await,
            Decision::Everywhere => blocking(move || policy.remember_everywhere(&rules)).await,
            _ => Ok(()),
        }
    }

    /// Has this turn and its parents end with an error once their models are done, since nobody
    /// approved a call. Returns what the model is told at once.
    fn refuse_unattended(&self, request: &PermissionRequest, question: &Question) -> Error {
        let call = format!("`{} {}`", request.tool, headline(&request.subject, 80));
        let because = match &request.reason {
            Some(reason) => format!(": {}", reason.message),
            None => String::new(),
        };
        let message = format!("{call} needed approval, and nobody was there to give it{because}");
        self.stop_short(Error::limit(message).hint(way_to_allow(question)));
        let message = format!("this call needs approval, and nobody is there to give it{because}");
        Error::denied(message).hint("do what you can without it, and say what is left for the user")
    }

    /// Returns the diff of the call's writes as a person is shown it, if it has any.
    async fn diff(&self, effects: &Effects) -> Result<Option<String>> {
        let effects = effects.clone();
        let diff = blocking(move || Ok(effects.writes().map(unified_diff).collect())).await?;
        let diff = keep_ends(self.scope.redactor.scrub(diff).await, MAX_DIFF_BYTES);
        Ok((!diff.is_empty()).then_some(diff))
    }
}

/// Names the flags that would let a call through with nobody there.
fn way_to_allow(question: &Question) -> String {
    let reason = question.reason.as_ref();
    if reason.is_some_and(|reason| reason.kind.needs_person()) {
        return "run in a terminal; no flag answers for a person".into();
    }
    let allow = |rule: &Rule| format!("--allow '{}'", rule.to_string().replace('\'', r"'\''"));
    let allows: Vec<_> = question.rules.iter().map(allow).collect();
    let flags = match &allows[..] {
        [] if question.passes_under_auto => "`--auto`".into(),
        [] => "`--yolo`".into(),
        _ if question.passes_under_auto => format!("`--auto` or `{}`", allows.join(" ")),
        _ => format!("`{}`", allows.join(" ")),
    };
    format!("run in a terminal, or pass {flags}")
}

fn request_for(call: &Call<'_>, question: &Question) -> PermissionRequest {
    let mut request = request_of(question);
    request.call_id = call.id.into();
    request.tool = call.tool.clone();
    request.subject = call.subject.clone();
    request.presentation = call.presentation;
    request
}

fn request_of(question: &Question) -> PermissionRequest {
    let mut request = PermissionRequest::default();
    request.request_id = new_id();
    request.reason = question.reason.clone();
    request.always = question.rules.iter().map(Rule::to_string).collect();
    request.offers_everywhere = question.offers_everywhere;
    request.auto_allows = question.passes_under_auto;
    request
}

fn unified_diff(write: &FileWrite) -> String {
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).replace('\0', "");
    let name = |side: &str, bytes: Option<&[u8]>| match bytes {
        Some(_) => format!("{side}/{}", write.path),
        None => "/dev/null".into(),
    };
    let before = write.before.as_deref();
    let after = write.after.as_deref();
    similar::TextDiff::configure()
        .timeout(Duration::from_millis(500))
        .diff_lines(text(before), text(after))
        .unified_diff()
        .header(&name("a", before), &name("b", after))
        .to_string()
}
