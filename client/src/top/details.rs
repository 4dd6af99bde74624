//! The selected session, and its project.

use std::path::Path;

use wstack_protocol::methods::{Activity, JobInfo};
use wstack_protocol::{Lease, Outcome};

use super::overview::{Overview, Project};
use crate::output::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW};
use crate::ui::{Line, parts};

/// One for each job that a session may have.
pub const JOB_KEYS: &str = "123456789abcdefg";

pub fn session(
    Activity {
        session,
        calls,
        requests,
        background,
    }: &Activity,
) -> Vec<Line> {
    let mode = session.mode.as_ref().map(|mode| format!("{mode} mode"));
    let facts = [
        Some(session.id.clone()),
        session.model.clone(),
        mode,
        session.branch.clone(),
    ];
    let facts: String = facts
        .into_iter()
        .flatten()
        .map(|fact| format!(" · {fact}"))
        .collect();
    let mut lines = vec![Line::of(BOLD, session.address()).and(DIM, facts)];
    lines.extend(
        (!session.title.is_empty()).then(|| Line::of(CYAN.bold(), "› ").and(PLAIN, &session.title)),
    );
    lines.extend(background.iter().zip(JOB_KEYS.chars()).map(|(job, key)| {
        let about = format!(
            " · job {} · {}",
            job.id,
            parts::duration(job.running_ms / 1000)
        );
        Line::of(CYAN, format!("[{key}] "))
            .and(PLAIN, &job.command)
            .and(DIM, about)
    }));
    lines.extend(calls.iter().map(|call| {
        Line::of(CYAN, "● ")
            .and(BOLD, &call.name)
            .and(PLAIN, format!(" {}", call.subject))
    }));
    if let Some(request) = requests.first() {
        lines.extend(parts::request(request));
        let always = format!(
            "  always allows {} in this project",
            request.always.join(", ")
        );
        lines.extend((!request.always.is_empty()).then(|| Line::of(DIM, always)));
    }
    lines
}

/// Always as many lines, so that the screen holds still.
pub fn project(overview: &Overview, root: &Path) -> Vec<Line> {
    let unknown = Project::default();
    let project = Some(&overview.project)
        .filter(|it| it.root == root)
        .unwrap_or(&unknown);
    let lease = |it: &Lease| Line::of(PLAIN, &it.pattern).and(DIM, format!(" by {}", it.holder));
    let unread = (project.unread_mail > 0)
        .then(|| Line::of(YELLOW, format!("{} unread", project.unread_mail)));
    let latest = project.latest_mail.iter().map(|mail| {
        let about = format!(
            " from {} to {}, {}",
            mail.from,
            mail.to,
            output::age(mail.timestamp)
        );
        Line::of(PLAIN, &mail.subject).and(DIM, about)
    });
    let unhealthy = project
        .plugins
        .iter()
        .filter(|it| !it.ok)
        .map(|it| Line::of(RED, format!("{}: {}", it.name, it.message)));
    let healthy = project.plugins.iter().filter(|it| it.ok).count();
    let problem = project.problem.iter().map(|problem| Line::of(RED, problem));
    vec![
        listed(
            "Project",
            [Line::of(PLAIN, root.to_string_lossy())]
                .into_iter()
                .chain(problem),
        ),
        listed("Leases", project.leases.iter().map(lease)),
        listed("Mail", unread.into_iter().chain(latest)),
        listed(
            "Plugins",
            unhealthy.chain((healthy > 0).then(|| Line::of(PLAIN, format!("{healthy} healthy")))),
        ),
        listed(
            "Next",
            overview
                .jobs
                .iter()
                .filter(|job| job.enabled)
                .take(20)
                .map(job),
        ),
    ]
}

fn job(job: &JobInfo) -> Line {
    let when = job.next_at.map_or_else(
        || format!(" on {}", job.trigger),
        |at| format!(" in {}", parts::distance(at)),
    );
    let has_failed = job
        .last_run
        .as_ref()
        .and_then(|run| run.outcome)
        .is_some_and(|it| it != Outcome::Completed);
    Line::of(PLAIN, &job.name)
        .and(DIM, when)
        .and(RED, if has_failed { ", last run failed" } else { "" })
}

fn listed(label: &str, entries: impl Iterator<Item = Line>) -> Line {
    let joined = entries.reduce(|all, entry| all.and(DIM, " · ").then(&entry));
    Line::of(DIM, format!("{label:9}")).then(&joined.unwrap_or_else(|| Line::of(DIM, "none")))
}
