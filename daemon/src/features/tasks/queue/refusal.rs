//! What becomes of a task that the queue does not land: it waits, goes back to its agent, or fails.

use wstack_protocol::{Error, Result, TaskReason};

use crate::features::tasks::book::Until;
use crate::features::tasks::git::name_files;
use crate::features::tasks::open_task::OpenTask;
use crate::features::tasks::standing::Standings;
use crate::features::tasks::task::{CatchUp, Message, Rejection, Sender};
use crate::features::tasks::{Services, TasksConfig};

/// Why a task does not land.
#[derive(Clone)]
pub enum Refusal {
    /// Something that its agent cannot mend is in the way.
    Held(Error, Until),
    /// Its worktree is unfit to be committed, as this clause says.
    Unfit(String),
    /// These files conflict with the branch.
    Conflict(Vec<String>),
    /// The branch fails a check with its work, as this report says.
    Red(String),
}

impl Refusal {
    /// Holds the task, or sends it back.
    pub(super) async fn apply(self, open: &OpenTask, services: &Services) -> Result<()> {
        let book = &services.book;
        let branch = open.task.onto.as_deref().unwrap_or_default();
        let mut conflicts = Vec::new();
        let needs_branch = !matches!(self, Self::Unfit(_));
        let reason = match self {
            Self::Held(detail, until) => {
                book.hold(&open.entry, TaskReason::LandingHeld, detail, until);
                return Ok(());
            }
            Self::Unfit(reason) => reason,
            Self::Red(report) => format!("on top of {branch}, in a fresh checkout, {report}"),
            Self::Conflict(files) => {
                conflicts = files;
                format!("it conflicts with {branch} in {}", name_files(&conflicts))
            }
        };
        if let Some((id, name)) = rival(open, &conflicts, services) {
            let detail = Error::unavailable(format!(
                "it waits for {name}, which has conflicts in the same files"
            ));
            book.hold(
                &open.entry,
                TaskReason::Landing,
                detail,
                Until::Resolved(id),
            );
            return Ok(());
        }

        let most = open.config.section::<TasksConfig>().max_returns;
        let mut message = Message::new(
            Sender::Queue,
            format!(
                "[From wstack's merge queue.] Your work has not landed, because {reason}\n\nMend that, and it is tried again when your turn ends."
            ),
        );
        message.catch_up = needs_branch.then_some(CatchUp::Due);
        let name = open.task.reference();
        let refusing = book.update(&open.task.id, move |task| {
            let earlier = task.rejection.take();
            let count = earlier.as_ref().map_or(0, |earlier| earlier.count);
            conflicts.extend(earlier.into_iter().flat_map(|earlier| earlier.conflicts));
            conflicts.sort();
            conflicts.dedup();
            if count < most {
                task.messages.push(message);
            } else {
                let hint = format!("`wstack tell {name} TEXT` says what to do, and `wstack land {name}` tries again");
                let tries = if count > 0 { " again" } else { "" };
                task.fail(Error::conflict(format!("it failed{tries} to land, because {reason}")).hint(hint));
            }
            task.rejection = Some(Rejection {
                reason,
                conflicts,
                count: count + 1,
            });
        });
        refusing.await?;
        book.lift(&open.entry);
        Ok(())
    }
}

/// Returns the id and the name of a task that is resolving a conflict in one of these files. If
/// both agents did so at once, the slower one would have to do it all again.
fn rival(open: &OpenTask, files: &[String], services: &Services) -> Option<(String, String)> {
    let mut standings = Standings::new(services);
    for entry in services.book.all() {
        let other = entry.task();
        let conflicts = other
            .rejection
            .iter()
            .flat_map(|rejection| &rejection.conflicts);
        let overlaps = conflicts.into_iter().any(|file| files.contains(file));
        let is_in_line = other.main == open.task.main && other.onto == open.task.onto;
        if overlaps && is_in_line && other.id != open.task.id && standings.is_resolving(&entry) {
            return Some((other.id.clone(), other.name.clone()));
        }
    }
    None
}
