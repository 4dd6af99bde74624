//! The lines about the selected session, and about its project.

use std::path::Path;

use wstack_protocol::Outcome;
use wstack_protocol::methods::JobInfo;

use super::overview::{Overview, Project};
use super::row::Row;
use crate::output::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW};
use crate::tasks;
use crate::ui::{Line, parts};

/// The keys that stop a session's background jobs, one for each that it may have.
pub const JOB_KEYS: &str = "123456789abcdefg";
const LISTED_JOBS: usize = 20;

/// Returns a session's settings, title, background jobs, running calls and next request, or else
/// how it has ended.
pub fn session(row: &Row) -> Vec<Line> {
    let activity = &row.activity;
    let session = &activity.session;
    let mut facts = vec![session.id.clone()];
    facts.extend(session.model.clone());
    facts.extend(session.mode.as_ref().map(|mode| format!("{mode} mode")));
    facts.extend(session.branch.clone());
    let facts = format!(" · {}", facts.join(" · "));

    let mut lines = vec![Line::of(BOLD, session.address()).and(DIM, facts)];
    if !session.title.is_empty() {
        lines.push(Line::of(CYAN.bold(), "› ").and(PLAIN, &session.title));
    }
    for (job, key) in activity.background.iter().zip(JOB_KEYS.chars()) {
        let command = Line::of(CYAN, format!("[{key}] ")).and(PLAIN, &job.command);
        let time = parts::duration(job.running_ms / 1000);
        lines.push(command.and(DIM, format!(" · job {} · {time}", job.id)));
    }
    for call in &activity.calls {
        let name = Line::of(CYAN, "● ").and(BOLD, &call.name);
        lines.push(name.and(PLAIN, format!(" {}", call.subject)));
    }
    if let Some(request) = activity.requests.first() {
        lines.extend(parts::request(request));
        if !request.always.is_empty() {
            let rules = request.always.join(", ");
            lines.push(Line::of(
                DIM,
                format!("  always allows {rules} in this project"),
            ));
        }
    }
    if let Some(pause) = &activity.pause {
        lines.push(Line::of(YELLOW, &pause.message));
        lines.extend(pause.hint.iter().map(|hint| Line::of(PLAIN, hint)));
    }
    if !session.status.is_active() {
        lines.extend(ending(row));
    }
    lines
}

fn ending(row: &Row) -> Vec<Line> {
    let no_margin = Line::default();
    let Some(task) = &row.task else {
        let ending = parts::ending(&row.activity.session, usize::MAX);
        return Vec::from_iter((!ending.is_empty()).then(|| Line::of(PLAIN, ending)));
    };
    let mut lines = vec![tasks::situation(task)];
    lines.extend(tasks::conflicts(task));
    let output = tasks::detail_lines(task).skip(1);
    lines.extend(output.map(|line| Line::of(DIM, line)));
    lines.extend(tasks::advice(task).map(|advice| Line::of(PLAIN, advice)));
    lines.extend(task.notes.iter().map(|note| Line::of(YELLOW, note)));
    if !task.answer.trim().is_empty() {
        lines.extend(Line::block(&no_margin, PLAIN, task.answer.trim()));
    }
    lines
}

/// Returns the lines about the project at `root`. There are always as many, so that the screen
/// holds still.
pub fn project(overview: &Overview, root: &Path) -> Vec<Line> {
    // The overview is about the earlier project until its next refresh.
    let project = if overview.project.root == root {
        &overview.project
    } else {
        &Project::default()
    };
    let mut place = vec![Line::of(PLAIN, root.to_string_lossy())];
    place.extend(
        project
            .problem
            .as_ref()
            .map(|problem| Line::of(RED, problem)),
    );
    let leases = project
        .leases
        .iter()
        .map(|lease| Line::of(PLAIN, &lease.pattern).and(DIM, format!(" by {}", lease.holder)));
    let jobs = overview.jobs.iter().filter(|job| job.enabled);
    vec![
        labelled("Project", place),
        labelled("Leases", leases.collect()),
        labelled("Mail", mail(project)),
        labelled("Plugins", plugins(project)),
        labelled("Next", jobs.take(LISTED_JOBS).map(job).collect()),
    ]
}

fn mail(project: &Project) -> Vec<Line> {
    let mut entries = Vec::new();
    if project.unread_mail > 0 {
        entries.push(Line::of(YELLOW, format!("{} unread", project.unread_mail)));
    }
    if let Some(mail) = &project.latest_mail {
        let age = output::age(mail.timestamp);
        let about = format!(" from {} to {}, {age}", mail.from, mail.to);
        entries.push(Line::of(PLAIN, &mail.subject).and(DIM, about));
    }
    entries
}

fn plugins(project: &Project) -> Vec<Line> {
    let unhealthy = project.plugins.iter().filter(|plugin| !plugin.ok);
    let mut entries: Vec<_> = unhealthy
        .map(|plugin| Line::of(RED, format!("{}: {}", plugin.name, plugin.message)))
        .collect();
    let healthy = project.plugins.len() - entries.len();
    if healthy > 0 {
        entries.push(Line::of(PLAIN, format!("{healthy} healthy")));
    }
    entries
}

fn job(job: &JobInfo) -> Line {
    let when = match job.next_at {
        Some(at) => format!(" in {}", parts::distance(at)),
        None => format!(" on {}", job.trigger),
    };
    let mut line = Line::of(PLAIN, &job.name).and(DIM, when);
    let outcome = job.last_run.as_ref().and_then(|run| run.outcome);
    if outcome.is_some_and(|outcome| outcome != Outcome::Completed) {
        line.push(RED, ", last run failed");
    }
    line
}

fn labelled(label: &str, entries: Vec<Line>) -> Line {
    let label = Line::of(DIM, format!("{label:9}"));
    if entries.is_empty() {
        return label.and(DIM, "none");
    }
    label.then(&Line::listed(entries))
}
