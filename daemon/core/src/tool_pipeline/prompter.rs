//! Asks a person about a call, and deals with there being nobody to ask.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use wstack_api::hooks::REFUSED_BY_USER;
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{Decision, PermissionRequest};
use wstack_api::{Effects, Error, ErrorKind, EventKind, FileWrite, Result, blocking};

use super::call::Call;
use crate::basics::Basics;
use crate::control::Control;
use crate::new_id;
use crate::notices::Notices;
use crate::permission::Rule;
use crate::scope::Scope;
use crate::session::{Answer, Family, Refusals};
use crate::setup::CallSetup;

const MAX_DIFF_BYTES: usize = 200_000;

/// How long a guard's block waits to be lifted. A terminal may be open with nobody at it, and under
/// `--yolo` the work must go on.
const APPEAL_TIME: Duration = Duration::from_secs(30);

/// Puts permission requests to the people of a session, and of those that it works for.
pub(super) struct Prompter {
    scope: Arc<Scope>,
    family: Family,
    notices: Arc<Notices>,
    refusals: Arc<Refusals>,
    control: Control,
    may_prompt: bool,
    time_limit: Duration,
}

/// Why a request got no answer.
#[derive(PartialEq)]
enum Silence {
    Expired,
    /// The work was stopped or suspended, or the people have left.
    Withdrawn,
}

impl Prompter {
    pub fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            scope: basics.scope.clone(),
            family: basics.family.clone(),
            notices: basics.notices.clone(),
            refusals: basics.refusals.clone(),
            control: basics.control.clone(),
            may_prompt: setup.audience.may_prompt,
            time_limit: setup.limits.approval_timeout.unwrap_or(Duration::MAX),
        }
    }

    /// Asks for a call's approval. The answer "always" saves the rules in `always`.
    pub async fn ask(
        &self,
        call: &Call<'_>,
        mut always: Vec<Rule>,
        why: Option<String>,
    ) -> Result<()> {
        let redactor = &self.scope.redactor;
        // A rule that holds a secret is neither shown nor saved.
        let rules: String = always.iter().map(Rule::to_string).collect();
        if redactor.scrub(rules.clone()).await != rules {
            always.clear();
        }
        let mut request = request_for(call, &always);
        if !self.may_prompt {
            return Err(self.refuse_unattended(&request));
        }
        if let Some(why) = why {
            self.notices.inform(redactor.scrub(why).await);
        }
        request.diff = self.diff(&call.effects).await?;
        self.put(request, always).await
    }

    /// Lets a person who is attached lift a block. Otherwise it stands, and is returned.
    pub async fn appeal(&self, call: &Call<'_>, block: Error, always: Rule) -> Result<()> {
        if !self.may_prompt || self.family.own.audience.is_closed() {
            return Err(block);
        }
        let always = vec![always];
        let mut request = request_for(call, &always);
        request.blocked = Some(self.scope.redactor.scrub(block.message.clone()).await);
        request.diff = self.diff(&call.effects).await?;
        match self.put(request, always).await {
            Ok(()) => Ok(()),
            Err(mut refusal) if refusal.kind == ErrorKind::Denied => {
                refusal.message = format!("{}\n{}", block.message, refusal.message);
                Err(refusal)
            }
            Err(_unanswered) => Err(block),
        }
    }

    /// Fails if a hook wants a person for this reason, and none could be asked.
    pub fn require_person(&self, reason: &str) -> Result<()> {
        if self.may_prompt {
            return Ok(());
        }
        let error = Error::limit(format!("{reason}, and nobody was there"));
        Err(self.stop_short(error.hint("run in a terminal; no flag answers for a person")))
    }

    /// Journals a request, waits for its answer, and journals that. Fails unless it is a yes.
    async fn put(&self, request: PermissionRequest, always: Vec<Rule>) -> Result<()> {
        let is_appeal = request.blocked.is_some();
        let answers = self.post(&request);
        let stored = self.family.own.recorder.commit().await;
        let answer = match stored {
            Ok(()) => self.wait(answers, is_appeal).await,
            Err(_) => Err(Silence::Withdrawn),
        };
        for session in self.family.sessions() {
            session.recorder.record(EventKind::PermissionResolved {
                request_id: request.request_id.clone(),
                decision: answer.as_ref().ok().map(|answer| answer.decision),
            });
        }
        let silence = match answer {
            Ok(answer) => return self.obey(answer, always).await,
            Err(silence) => silence,
        };
        stored?;
        self.control.check()?;
        if !is_appeal {
            if silence == Silence::Expired {
                return Err(self.refuse_unattended(&request));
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

    /// Waits for the first answer from any of the sessions.
    async fn wait(
        &self,
        answers: Vec<oneshot::Receiver<Answer>>,
        is_appeal: bool,
    ) -> Result<Answer, Silence> {
        let appeal_lapses = timeout(APPEAL_TIME, self.family.own.audience.closed());
        tokio::select! {
            (answer, ..) = select_all(answers) => answer.map_err(|_| Silence::Withdrawn),
            () = self.control.stopped.cancelled() => Err(Silence::Withdrawn),
            () = self.control.suspending.cancelled() => Err(Silence::Withdrawn),
            () = sleep(self.time_limit) => Err(Silence::Expired),
            _ = appeal_lapses, if is_appeal => Err(Silence::Withdrawn),
        }
    }

    /// Acts on an answer, and tells the person who gave it once it is on disk.
    async fn obey(&self, answer: Answer, always: Vec<Rule>) -> Result<()> {
        let is_approved = matches!(answer.decision, Decision::Once | Decision::Always);
        if !is_approved {
            self.refusals.refuse_reply();
            for parent in self.family.parent_turns() {
                parent.refusals().refuse_reply();
            }
        }
        let mut saved = Ok(());
        if answer.decision == Decision::Always {
            let policy = self.scope.settings.policy.clone();
            saved = blocking(move || policy.remember(&always)).await;
        }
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

    /// Refuses a call that nobody is there to approve, and names the flags that would have.
    fn refuse_unattended(&self, request: &PermissionRequest) -> Error {
        let allow = |rule: &String| format!("--allow '{}'", rule.replace('\'', r"'\''"));
        let allows: Vec<_> = request.always.iter().map(allow).collect();
        let hint = if allows.is_empty() {
            "run in a terminal, or pass `--yolo`".into()
        } else {
            format!(
                "run in a terminal, or pass `{}` or `--yolo`",
                allows.join(" ")
            )
        };
        let call = format!("`{} {}`", request.tool, headline(&request.subject, 80));
        let message = format!("{call} needed approval, and nobody was there to give it");
        self.stop_short(Error::limit(message).hint(hint))
    }

    /// Has this turn and its parents end with `error` once their models are done. Returns what the
    /// model is told at once.
    fn stop_short(&self, error: Error) -> Error {
        for parent in self.family.parent_turns() {
            parent.refusals().note_unapproved(error.clone());
        }
        self.refusals.note_unapproved(error);
        Error::denied("this call needs approval, and nobody is there to give it")
            .hint("do what you can without it, and say what is left for the user")
    }

    /// Returns the diff of the call's writes as a person is shown it, if it has any.
    async fn diff(&self, effects: &Effects) -> Result<Option<String>> {
        let effects = effects.clone();
        let diff = blocking(move || Ok(effects.writes().map(unified_diff).collect())).await?;
        let diff = keep_ends(self.scope.redactor.scrub(diff).await, MAX_DIFF_BYTES);
        Ok((!diff.is_empty()).then_some(diff))
    }
}

fn request_for(call: &Call<'_>, always: &[Rule]) -> PermissionRequest {
    let mut request = PermissionRequest::default();
    request.request_id = new_id();
    request.call_id = call.id.into();
    request.tool = call.tool.clone();
    request.subject = call.subject.clone();
    request.presentation = call.presentation;
    request.always = always.iter().map(Rule::to_string).collect();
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
