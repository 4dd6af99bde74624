use clap::Args;
use wstack_protocol::methods::UndoTurn;
use wstack_protocol::{Error, Result, UndoAction, UndoReport};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Undo {
    /// A session's id, the start of it, or its name
    id: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what would be done
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Give up on files that have been edited since, so that the next undo goes to the turn before
    #[arg(long)]
    keep_conflicts: bool,
}

impl Undo {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (connection, session) = cx.session(&self.id).await?;
        let mut request = UndoTurn {
            session_id: session.id,
            turn_id: None,
            dry_run: true,
            keep_conflicts: self.keep_conflicts,
        };
        if !self.yes {
            let plan = connection.call(request.clone()).await?;
            if self.dry_run {
                return cx.report(&plan, |plan| output::result(&describe(plan)));
            }
            output::note(describe(&plan));
            if !super::confirm("Undo?").await? {
                return Err(Error::failed("nothing was undone"));
            }
            request.turn_id = Some(plan.turn_id);
        }
        let report = connection.call(UndoTurn { dry_run: false, ..request }).await?;
        cx.report(&report, |report| output::result(&describe(report)))?;
        conclude(&report, self.keep_conflicts)
    }
}

pub fn conclude(report: &UndoReport, keeps_conflicts: bool) -> Result<()> {
    let has = |action| report.files.iter().any(|file| file.action == action);
    let hint = if has(UndoAction::Failed) {
        "remove the cause, then undo again"
    } else if has(UndoAction::Conflict) && !keeps_conflicts {
        "take the later edits back and undo again, or accept them with `--keep-conflicts`"
    } else if has(UndoAction::Unrecoverable) {
        "look at those files yourself; `git diff` may help"
    } else {
        return Ok(());
    };
    Err(Error::conflict("some files were left as they are").hint(hint))
}

pub fn describe(report: &UndoReport) -> String {
    let mut lines = vec![format!("Turn {}, at {:.0}:", report.turn_id, report.at)];
    for file in &report.files {
        let action = match (file.action, report.applied) {
            (UndoAction::Restore, false) => "restore",
            (UndoAction::Restore, true) => "restored",
            (UndoAction::Remove, false) => "remove",
            (UndoAction::Remove, true) => "removed",
            (UndoAction::Conflict, _) => "conflict",
            (UndoAction::Failed, _) => "failed",
            _ => "cannot undo",
        };
        let reason = file.reason.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        lines.push(format!("  {action:<12}{}{reason}", file.path.replace('\n', "\\n")));
    }
    if report.files.is_empty() {
        lines.push("  no file to change".into());
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}.")));
    lines.join("\n")
}
