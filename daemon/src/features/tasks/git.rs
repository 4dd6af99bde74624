//! What tasks ask of git outside any sandbox. Every call blocks.
//!
//! Nothing here runs a hook or a merge driver, or writes in a task's worktree. An agent could have
//! changed what those run, and where git's files in its worktree lead.
//!
//! | Module | Job |
//! |---|---|
//! | `history` | Reads and makes commits, without any checkout |
//! | `replay` | Puts a task's commits on top of another commit |
//! | `snapshot` | Makes a commit of a worktree as it is |
//! | `destination` | Knows the checkout that has a branch, and what is in the way there |
//! | `advance` | Moves a branch, and that checkout with it |
//! | `locks` | Clears away the locks of a git that was killed |

pub mod advance;
mod destination;
mod history;
mod locks;
mod replay;
mod snapshot;

pub use self::destination::Destination;
pub use self::history::History;
pub use self::locks::remove_locks;
pub use self::replay::{Replay, Replayed};
pub use self::snapshot::Snapshot;

/// Returns the fields of what git printed with `-z`.
fn fields_of(printed: &[u8]) -> Vec<String> {
    let printed = String::from_utf8_lossy(printed);
    printed.split_terminator('\0').map(Into::into).collect()
}

/// Returns paths as git reads them with `-z`.
pub fn nul_terminated<T: AsRef<[u8]>>(paths: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for path in paths {
        bytes.extend(path.as_ref());
        bytes.push(0);
    }
    bytes
}

/// Names the first few of some files, for a message.
pub fn name_files(paths: &[String]) -> String {
    const MAX_NAMED: usize = 5;
    let named = paths.iter().take(MAX_NAMED).map(|path| format!("`{path}`"));
    let named = Vec::from_iter(named).join(", ");
    match paths.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
