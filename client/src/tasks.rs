//! Puts tasks into words, the same for every command and for `top`.

pub mod board;
pub mod checklist;
pub mod patch;
pub mod watch;

use std::path::Path;

use wstack_protocol::methods::Told;
use wstack_protocol::text::{counted, headline};
use wstack_protocol::{Origin, Outcome, TaskInfo, TaskReason, TaskState};

use crate::output::{DIM, GREEN, PLAIN, RED, YELLOW};
use crate::ui::{Line, parts};

/// The most that is quoted of an answer, a request or an error.
const QUOTED_CHARS: usize = 300;
const SHORT_COMMIT_CHARS: usize = 10;

/// Returns a word as a shell must be given it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), String::from)
}

/// Returns what stands for a task in a command line.
pub fn argument(task: &TaskInfo) -> String {
    // A job's runs all have the job's name.
    if task.name.starts_with('-') || task.origin != Origin::Person {
        return task.session_id.clone();
    }
    quoted(&task.name)
}

/// Returns the name of a project's folder.
pub fn project_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or(root.as_os_str());
    name.to_string_lossy().into_owned()
}

/// Returns whether there is work to review and land. A session without a worktree has none.
pub fn has_work(task: &TaskInfo) -> bool {
    task.worktree.is_some() && task.state != TaskState::Landed
}

/// Returns whether a pull request has a task's work as it is.
pub fn is_under_review(task: &TaskInfo) -> bool {
    task.state == TaskState::Ready && task.pull_request.is_some() && task.commit.is_some()
}

/// Returns how much a task has changed, such as `+12 -3 in 2 files`.
pub fn size(task: &TaskInfo) -> Line {
    if task.files == 0 {
        return Line::of(DIM, "no changes");
    }
    let files = counted(task.files as usize, "file");
    Line::of(GREEN, format!("+{}", task.added))
        .and(RED, format!(" -{}", task.removed))
        .and(PLAIN, format!(" in {files}"))
}

/// Returns whether a task's work has passed its check.
pub fn checks(task: &TaskInfo) -> Line {
    if task.verified {
        Line::of(GREEN, "verified")
    } else {
        Line::of(YELLOW, "not verified")
    }
}

/// Returns the tasks that this one conflicts with, if there are any.
pub fn conflicts(task: &TaskInfo) -> Option<Line> {
    let names = task.conflicts_with.join(", ");
    (!names.is_empty()).then(|| Line::of(RED, format!("conflicts with {names}")))
}

/// Returns the address of a task's pull request, if it has one.
pub fn review(task: &TaskInfo) -> Option<Line> {
    let address = Line::of(PLAIN, task.pull_request.as_ref()?);
    if is_under_review(task) {
        return Some(address);
    }
    Some(address.and(YELLOW, " is behind"))
}

/// Returns the start of a task's last answer on one line.
pub fn answer(task: &TaskInfo) -> String {
    let words: Vec<_> = task.answer.split_whitespace().collect();
    headline(&words.join(" "), QUOTED_CHARS)
}

/// Returns what a task has come to, or what it does or waits for, in a line without its name.
pub fn situation(task: &TaskInfo) -> Line {
    if let Some(request) = &task.request {
        let call = headline(&parts::request_title(request), QUOTED_CHARS);
        return Line::of(YELLOW, format!("needs approval: {call}"));
    }
    if task.reason == Some(TaskReason::Question) {
        let question = task.answer.trim().lines().last().unwrap_or_default();
        let question = headline(question, QUOTED_CHARS);
        return Line::of(YELLOW, format!("asks: {question}"));
    }
    let detail = detail_lines(task).next();
    let detail = detail.map(|first_line| headline(first_line, QUOTED_CHARS));
    match task.state {
        TaskState::Waiting => Line::of(YELLOW, detail.as_deref().unwrap_or("needs you")),
        TaskState::Failed => Line::of(RED, detail.as_deref().unwrap_or("failed")),
        TaskState::Ready if !has_work(task) => Line::of(PLAIN, "finished"),
        TaskState::Ready => {
            Line::listed([size(task), checks(task)].into_iter().chain(review(task)))
        }
        TaskState::Running => {
            let mut parts = Vec::from_iter(detail.map(|detail| Line::of(YELLOW, detail)));
            let doing = task
                .doing
                .as_deref()
                .map(|doing| headline(doing, QUOTED_CHARS));
            parts.extend(doing.map(|doing| Line::of(PLAIN, doing)));
            if parts.is_empty() {
                parts.push(Line::of(PLAIN, "running"));
            }
            Line::listed(parts)
        }
        TaskState::Queued => {
            let style = if is_held_up(task) { YELLOW } else { DIM };
            Line::of(style, detail.as_deref().unwrap_or("waits for a free slot"))
        }
        TaskState::Landed => landing(task),
    }
}

/// Returns the lines of the reason for a task's state. Those after the first are such as a failed
/// check's output.
pub fn detail_lines(task: &TaskInfo) -> impl Iterator<Item = &str> {
    let detail = task.detail.iter();
    detail.flat_map(|detail| detail.message.trim().lines())
}

/// Returns whether a queued task waits for more than its turn.
pub fn is_held_up(task: &TaskInfo) -> bool {
    matches!(
        task.reason,
        Some(TaskReason::DependencyStuck | TaskReason::Paused)
    )
}

fn landing(task: &TaskInfo) -> Line {
    let Some(commit) = &task.commit else {
        return Line::of(DIM, "had nothing to land");
    };
    let onto = task.onto.as_deref().unwrap_or("its branch");
    let place = format!("landed on {onto} as {commit:.SHORT_COMMIT_CHARS$}");
    Line::listed([Line::of(PLAIN, place), checks(task)])
}

/// Returns the daemon's advice on a task, where that is more than [`next_commands`] says.
pub fn advice(task: &TaskInfo) -> Option<&str> {
    let has_failed_turn = task.state == TaskState::Failed
        && task
            .outcome
            .is_some_and(|outcome| outcome != Outcome::Completed);
    let is_usual = matches!(
        task.reason,
        Some(TaskReason::Approval | TaskReason::Question | TaskReason::Silent)
    );
    let hint = task.detail.as_ref()?.hint.as_deref();
    hint.filter(|_| !has_failed_turn && !is_usual)
}

/// Returns the commands that move a task on, in which `name` stands for it.
pub fn next_commands(task: &TaskInfo, name: &str) -> Vec<String> {
    let command = |verb: &str| format!("wstack {verb} {name}");
    let tell = format!("wstack tell {name} \"…\"");
    if task.request.is_some() {
        return vec![command("approve"), command("deny"), command("attach")];
    }
    match (task.state, task.reason) {
        (_, Some(TaskReason::Question)) => vec![tell],
        (_, Some(TaskReason::Silent)) => vec![command("attach"), command("cancel")],
        (TaskState::Failed, _) if has_work(task) => vec![command("diff"), tell, command("drop")],
        (TaskState::Failed, _) if task.is_task => vec![tell, command("drop")],
        (TaskState::Failed, _) => vec![tell],
        (TaskState::Ready, _) if is_under_review(task) => vec![tell, command("drop")],
        (TaskState::Ready, _) if task.pull_request.is_some() => {
            vec![command("diff"), command("land") + " --pr"]
        }
        (TaskState::Ready, _) if has_work(task) && task.files == 0 => vec![tell, command("drop")],
        (TaskState::Ready, _) if has_work(task) => vec![command("diff"), command("land")],
        _ => Vec::new(),
    }
}

/// Returns what became of a text that was sent to a task.
pub fn delivery(told: &Told) -> String {
    let name = &told.task.name;
    if told.steered {
        format!("Steered {name}, which reads it at its next step.")
    } else if told.task.reason == Some(TaskReason::DependencyStuck) {
        let situation = situation(&told.task).text();
        format!("Told {name}, which cannot start yet: {situation}.")
    } else {
        format!("Told {name}, which reads it in its next turn.")
    }
}
