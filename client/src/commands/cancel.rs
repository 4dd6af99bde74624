//! `wstack cancel`.

use wstack_protocol::methods::{CancelTurn, DropTask, TurnCancelled};
use wstack_protocol::{Error, Result, TaskReason, TaskState};

use super::Context;
use super::context::Found;
use crate::follow::{Follower, Until};
use crate::printer::{Mode, Printer};
use crate::signals::Interrupts;
use crate::{output, tasks};

/// Cancels a session's turns. It returns once the running one has ended, so that a script can rely
/// on its commands being gone. A task that has not started is taken out of the queue.
pub(super) async fn run(reference: &str, cx: &Context) -> Result<()> {
    let connection = cx.connect().await?;
    let session = match cx.find(reference, &connection).await? {
        Found::Session(session) => *session,
        Found::Unstarted(task) if task.state == TaskState::Failed => {
            let nothing = TurnCancelled::default();
            return cx.report(&nothing, |_| output::note("Nothing was running."));
        }
        Found::Unstarted(task) => {
            let request = DropTask {
                cwd: cx.cwd()?,
                name: task.session_id,
            };
            connection.call(request).await?;
            let said = format!("Dropped {}, which had not started.", task.name);
            return cx.report(&TurnCancelled::default(), |_| output::note(said));
        }
    };
    let cancel = CancelTurn {
        session_id: session.id.clone(),
        turn_id: None,
    };
    let cancelled = connection.call(cancel).await?;
    if cancelled.turn_ids.is_empty()
        && let Some(task) = cx.task(&session.id, &connection).await
        && (task.state == TaskState::Queued || task.reason == Some(TaskReason::Landing))
    {
        let situation = tasks::situation(&task).text();
        let message = format!("{} has no turn to cancel: {situation}", task.name);
        let hint = format!("`wstack drop {}` ends it", tasks::argument(&task));
        return Err(Error::conflict(message).hint(hint));
    }
    if let Some(id) = cancelled.turn_ids.first()
        && session.status.is_active()
    {
        let mut follower = Follower {
            home: &cx.home,
            connection,
            session_id: session.id,
            printer: Printer::new(Mode::Silent),
            terminal: None,
            seq: 0,
            live_from: u64::MAX,
        };
        let until = Until::Turn {
            id: id.clone(),
            cancels: false,
        };
        follower.follow(until, Interrupts::catch()?).await?;
    }
    let said = if cancelled.turn_ids.is_empty() {
        "Nothing was running."
    } else {
        "Cancelled."
    };
    cx.report(&cancelled, |_| output::note(said))
}
