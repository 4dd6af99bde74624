//! `wstack undo` and `wstack redo`.

use std::path::{Path, PathBuf};

use clap::Args;
use wstack_protocol::methods::{RedoTurn, UndoTurn};
use wstack_protocol::{Error, Result, UndoAction, UndoReport};

use super::Context;
use crate::output;

/// Whether a turn's changes are taken back, or put back.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    /// Returns the verb as it stands in a sentence.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Redo => "redo",
        }
    }

    /// Returns the verb as it begins a question.
    pub fn title(self) -> &'static str {
        match self {
            Self::Undo => "Undo",
            Self::Redo => "Redo",
        }
    }

    /// Returns the verb as it follows "was".
    pub fn participle(self) -> &'static str {
        match self {
            Self::Undo => "undone",
            Self::Redo => "redone",
        }
    }
}

#[derive(Args)]
pub struct Revert {
    /// A session's id, the start of it, or its name
    id: String,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what would be done
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Give up on files that have been edited since, so that the next time goes one step further
    #[arg(long)]
    keep_conflicts: bool,
    /// Also replace files that have been edited since. Their contents are saved first
    #[arg(long, conflicts_with = "keep_conflicts")]
    force: bool,
}

impl Revert {
    pub(super) async fn run(self, cx: &Context, direction: Direction) -> Result<()> {
        let (connection, session) = cx.session(&self.id).await?;
        let send = async |request| match direction {
            Direction::Undo => connection.call(request).await,
            Direction::Redo => connection.call(RedoTurn { request }).await,
        };
        let mut request = UndoTurn {
            session_id: session.id,
            paths: as_meant(self.paths, &session.project),
            turn_id: None,
            dry_run: true,
            keep_conflicts: self.keep_conflicts,
            force: self.force,
        };
        if !self.yes {
            let plan = send(request.clone()).await?;
            if self.dry_run {
                return cx.report(&plan, |plan| output::result(&describe(plan, direction)));
            }
            output::note(describe(&plan, direction));
            if !super::confirm(&format!("{}?", direction.title())).await? {
                let participle = direction.participle();
                return Err(Error::failed(format!("nothing was {participle}")));
            }
            request.turn_id = Some(plan.turn_id);
        }
        request.dry_run = false;
        let report = send(request).await?;
        cx.report(&report, |report| {
            output::result(&describe(report, direction))
        })?;
        let has_changed = report.files.iter().any(|file| file.action.changes_file());
        if has_changed && direction == Direction::Undo && !cx.json {
            output::note(format!("`wstack redo {}` puts this back.", self.id));
        }
        conclude(&report, direction, self.keep_conflicts)
    }
}

/// Returns the paths as the person means them. Inside the session's checkout, they start from the
/// current folder. Elsewhere, as in the main checkout of a session that has a worktree, they start
/// from the top of the session's own.
fn as_meant(paths: Vec<PathBuf>, checkout: &Path) -> Vec<PathBuf> {
    match std::env::current_dir() {
        Ok(cwd) if cwd.starts_with(checkout) => paths.iter().map(|path| cwd.join(path)).collect(),
        _ => paths,
    }
}

/// Fails if a file had to be left, and says what to do about it.
pub fn conclude(report: &UndoReport, direction: Direction, keeps_conflicts: bool) -> Result<()> {
    let has = |action| report.files.iter().any(|file| file.action == action);
    let verb = direction.verb();
    let hint = if has(UndoAction::Failed) {
        format!("remove the cause, then {verb} again")
    } else if has(UndoAction::Conflict) && !keeps_conflicts {
        format!(
            "`wstack {verb}` with `--force` saves and replaces them, and with \
             `--keep-conflicts` accepts them"
        )
    } else if has(UndoAction::Unrecoverable) {
        "look at those files yourself; `git diff` may help".into()
    } else {
        return Ok(());
    };
    Err(Error::conflict("some files were left as they are").hint(hint))
}

/// Returns what was or would be done to each file, a line for each.
pub fn describe(report: &UndoReport, direction: Direction) -> String {
    let mut lines = vec![format!("Turn {}, at {:.0}:", report.turn_id, report.at)];
    let impossible = format!("cannot {}", direction.verb());
    for file in &report.files {
        let action = match (file.action, report.applied) {
            (UndoAction::Restore, false) => "restore",
            (UndoAction::Restore, true) => "restored",
            (UndoAction::Remove, false) => "remove",
            (UndoAction::Remove, true) => "removed",
            (UndoAction::Conflict, _) => "conflict",
            (UndoAction::Failed, _) => "failed",
            _ => &impossible,
        };
        let mut line = format!("  {action:<12}{}", file.path);
        if let Some(reason) = &file.reason {
            line += &format!(" ({reason})");
        }
        lines.push(line);
    }
    if report.files.is_empty() {
        lines.push("  no file to change".into());
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}.")));
    // A file's name may have a line break in it.
    let escaped: Vec<_> = lines.iter().map(|line| line.replace('\n', "\\n")).collect();
    escaped.join("\n")
}
