//! What each alert says. The texts are whole here, and are cut only once they have been scrubbed.

use std::path::{Path, PathBuf};

use wstack_protocol::text::counted;
use wstack_protocol::{
    Alert, AlertKind, Error, Outcome, PermissionRequest, SessionSummary, TaskInfo, TurnReport,
};

use crate::sessions::SessionRegistry;

/// How much of a session's id stands for it.
const ID_CHARS: usize = 8;

/// The session or task that an alert is about.
pub struct Subject {
    session_id: String,
    /// What a person calls it.
    name: String,
    /// What finds it in a command, without quoting.
    reference: String,
    project: PathBuf,
}

impl Subject {
    pub fn of_session(session: &SessionSummary, registry: &SessionRegistry) -> Self {
        let project = session.main_checkout.as_ref().unwrap_or(&session.project);
        Self::new(&session.id, session.name.as_deref(), project, registry)
    }

    pub fn of_task(task: &TaskInfo, registry: &SessionRegistry) -> Self {
        let name = Some(task.name.as_str()).filter(|name| *name != task.session_id);
        Self::new(&task.session_id, name, &task.project, registry)
    }

    fn new(id: &str, name: Option<&str>, project: &Path, registry: &SessionRegistry) -> Self {
        let short_id = id.get(..ID_CHARS).unwrap_or(id);
        // A name that several sessions have, as a job's runs do, could lead to another one.
        let finds_it = |name: &&str| match registry.find(name, None) {
            Ok(found) => found.id == id,
            Err(_) => !registry.has(id),
        };
        let reference = name.filter(|name| is_one_word(name)).filter(finds_it);
        Self {
            session_id: id.into(),
            name: name.unwrap_or(short_id).into(),
            reference: reference.unwrap_or(short_id).into(),
            project: project.into(),
        }
    }

    pub fn needs_approval(&self, request: &PermissionRequest) -> Alert {
        let reference = &self.reference;
        let call = format!("{} {}", request.tool, request.subject);
        let next =
            format!("`wstack attach {reference}` shows it; `wstack approve {reference}` allows it");
        self.alert(AlertKind::Approval, "needs approval", call, next)
    }

    pub fn lacks_key(&self, message: &str, hint: Option<&str>) -> Alert {
        let next = hint.unwrap_or("`wstack auth set PROVIDER` stores a key");
        self.alert(AlertKind::Key, "needs a key", message.into(), next.into())
    }

    /// Returns the alert about a turn's end in a session without a worktree.
    pub fn turn_ended(&self, report: &TurnReport) -> Alert {
        if report.ends_on_question() {
            return self.asks(&report.answer);
        }
        if report.outcome != Outcome::Completed {
            return self.failed(Some(report.outcome), report.error.as_ref());
        }
        let next = format!("`wstack attach {}` shows its work", self.reference);
        let answer = report.answer.clone();
        self.alert(AlertKind::Ready, "has finished", answer, next)
    }

    /// Returns the alert of this kind about a task.
    pub fn task_changed(&self, kind: AlertKind, task: &TaskInfo) -> Alert {
        let reference = &self.reference;
        let detail = task.detail.as_ref();
        let message = detail.map_or("", |detail| &detail.message);
        let hint = detail.and_then(|detail| detail.hint.as_deref());
        match kind {
            AlertKind::Question => self.asks(&task.answer),
            AlertKind::Key => self.lacks_key(message, hint),
            AlertKind::Held => {
                let mut next = format!("`wstack wait {reference}` looks again");
                if let Some(hint) = hint {
                    next = format!("{hint}; {next}");
                }
                self.alert(kind, "is held up", message.into(), next)
            }
            AlertKind::Silent => {
                let next = format!(
                    "`wstack attach {reference}` shows it; `wstack cancel {reference}` stops it"
                );
                self.alert(kind, "has gone silent", message.into(), next)
            }
            AlertKind::Ready => {
                let mut next = format!("`wstack diff {reference}` shows it; ");
                next += &match task.pull_request {
                    Some(_) => format!("`wstack land {reference} --pr` updates its pull request"),
                    None => format!("`wstack land {reference}` lands it"),
                };
                let message = format!("{}. {}", size_and_check(task), task.answer);
                self.alert(kind, "is ready", message, next)
            }
            AlertKind::Landed => {
                let event = match &task.onto {
                    Some(branch) => format!("has landed on {branch}"),
                    None => "has landed".into(),
                };
                let next = "`wstack status` shows the other tasks".into();
                self.alert(kind, &event, size_and_check(task), next)
            }
            _ => self.failed(task.outcome, detail),
        }
    }

    fn asks(&self, answer: &str) -> Alert {
        let question = answer.trim_end().lines().last().unwrap_or_default();
        let next = format!("`wstack tell {} \"…\"` answers it", self.reference);
        self.alert(AlertKind::Question, "has a question", question.into(), next)
    }

    fn failed(&self, outcome: Option<Outcome>, error: Option<&Error>) -> Alert {
        let reference = &self.reference;
        let event = match outcome {
            Some(Outcome::Stopped | Outcome::Interrupted) => "has stopped short",
            _ => "has failed",
        };
        let message = error.map(|error| error.message.clone());
        // A task that has had no turn has no session to attach to.
        let next = match outcome {
            Some(_) => format!(
                "`wstack attach {reference}` shows why; `wstack tell {reference} \"…\"` goes on"
            ),
            None => "`wstack status` says what to do".into(),
        };
        self.alert(AlertKind::Failed, event, message.unwrap_or_default(), next)
    }

    fn alert(&self, kind: AlertKind, event: &str, message: String, next: String) -> Alert {
        let mut alert = Alert::default();
        alert.kind = kind;
        alert.name.clone_from(&self.name);
        alert.session_id = Some(self.session_id.clone());
        alert.project.clone_from(&self.project);
        alert.title = format!("{} {event}", self.name);
        alert.message = message;
        alert.next = next;
        alert
    }
}

/// Returns the alert about a job's run that failed before it had a turn.
pub fn job_did_not_start(job: &str, project: &Path, error: &Error) -> Alert {
    let mut alert = Alert::default();
    alert.kind = AlertKind::Failed;
    alert.name = job.into();
    alert.project = project.into();
    alert.title = format!("the job {job} could not start");
    alert.message.clone_from(&error.message);
    alert.next = "`wstack cron list --all` and `wstack watch list --all` show the jobs".into();
    if let Some(hint) = &error.hint {
        alert.next = format!("{hint}; {}", alert.next);
    }
    alert
}

fn size_and_check(task: &TaskInfo) -> String {
    let files = counted(task.files as usize, "file");
    let check = if task.verified {
        "verified"
    } else {
        "not verified"
    };
    format!("+{} -{} in {files}, {check}", task.added, task.removed)
}

/// Returns whether a shell takes the name as it is, and a command does not take it for a flag.
fn is_one_word(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    name.chars().all(is_plain) && !name.starts_with('-')
}
