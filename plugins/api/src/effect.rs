//! What a tool call will do, in the terms that rules, guards and undo judge.

use std::ops::Deref;
use std::sync::Arc;

use crate::ProjectPath;
use crate::shell::{Command, Script};

/// Something that a tool call will do. Permissions and guards judge these, not tool names.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Effect {
    /// Reads a file, or the files under a directory.
    Read(ProjectPath),
    /// The host replaces, creates or removes a file.
    Write(FileWrite),
    /// A command will change this path, to bytes that cannot be known ahead.
    Modify(ProjectPath),
    /// Runs commands.
    Run(Arc<Script>),
    /// Requests this address.
    Fetch(String),
    /// Connects to an origin that only the user can open, whatever the mode: a private one, say.
    ClosedOrigin {
        /// The origin, such as `http://localhost:3000`.
        origin: String,
        /// The reason why it is closed.
        why: String,
    },
    /// Runs its commands outside the session's sandbox, which only a person can approve.
    Unconfined,
    /// Anything may happen; the text says why that cannot be known.
    Unknown(String),
    /// The whole call is another program's, as with a script or an MCP server. It counts as
    /// unknown, except that the tool's own permission holds.
    Opaque,
}

/// A change to one file, with its whole contents on both sides.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileWrite {
    /// The file that changes.
    pub path: ProjectPath,
    /// The present contents, or `None` if the write creates the file.
    pub before: Option<Arc<[u8]>>,
    /// The new contents, or `None` if the write removes the file.
    pub after: Option<Arc<[u8]>>,
}

/// All that one call will do.
#[derive(Debug, Clone, Default)]
pub struct Effects(Arc<[Effect]>);

impl Effects {
    /// Returns the writes that the host will make.
    pub fn writes(&self) -> impl Iterator<Item = &FileWrite> {
        self.iter().filter_map(|effect| {
            if let Effect::Write(write) = effect {
                Some(write)
            } else {
                None
            }
        })
    }

    /// Returns the paths that the host or a command will change.
    pub fn written_paths(&self) -> impl Iterator<Item = &ProjectPath> {
        self.iter().filter_map(|effect| match effect {
            Effect::Write(FileWrite { path, .. }) | Effect::Modify(path) => Some(path),
            _ => None,
        })
    }

    /// Returns the paths that a command may change, where its arguments can only be told in part.
    pub fn possibly_written_paths(&self) -> impl Iterator<Item = &ProjectPath> {
        let foreseen = self.scripts().flat_map(|script| &script.foreseen);
        foreseen
            .filter(|foreseen| !foreseen.is_certain)
            .flat_map(|foreseen| &foreseen.changes)
    }

    /// Returns the scripts that will run.
    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        self.iter().filter_map(|effect| {
            if let Effect::Run(script) = effect {
                Some(&**script)
            } else {
                None
            }
        })
    }

    /// Returns the commands of all those scripts.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.scripts().flat_map(|script| &script.commands)
    }

    /// Returns whether a command holds this text, or a file would hold it more often than before.
    ///
    /// Zero bytes are skipped, so the text is found in UTF-16 too, with or without a byte order
    /// mark.
    pub fn adds(&self, text: &str) -> bool {
        let count = |bytes: Option<&[u8]>| {
            String::from_utf8_lossy(bytes.unwrap_or_default())
                .replace('\0', "")
                .matches(text)
                .count()
        };
        self.writes()
            .any(|write| count(write.after.as_deref()) > count(write.before.as_deref()))
            || self.scripts().any(|script| script.text.contains(text))
    }

    /// Returns whether the call may do things that are not listed.
    pub fn is_unknown(&self) -> bool {
        self.iter()
            .any(|effect| matches!(effect, Effect::Unknown(_) | Effect::Opaque))
    }

    /// Returns whether the call's commands run outside the session's sandbox.
    pub fn is_unconfined(&self) -> bool {
        self.iter()
            .any(|effect| matches!(effect, Effect::Unconfined))
    }

    /// Returns whether the call may change a file. Reads do not, and nor do commands that are known
    /// only to read.
    pub fn may_change_files(&self) -> bool {
        let by_script = self.scripts().next().is_some();
        self.iter().any(|effect| match effect {
            Effect::Read(_) | Effect::Fetch(_) | Effect::ClosedOrigin { .. } => false,
            Effect::Unconfined => false,
            Effect::Run(script) => !script.is_read_only(),
            Effect::Unknown(_) => !by_script,
            Effect::Write(_) | Effect::Modify(_) | Effect::Opaque => true,
        })
    }

    /// Returns whether the call only reads files and addresses, and runs nothing.
    pub fn is_read_only(&self) -> bool {
        self.iter().all(|effect| {
            matches!(
                effect,
                Effect::Read(_) | Effect::Fetch(_) | Effect::ClosedOrigin { .. }
            )
        })
    }
}

impl Deref for Effects {
    type Target = [Effect];

    fn deref(&self) -> &[Effect] {
        &self.0
    }
}

impl From<Vec<Effect>> for Effects {
    fn from(effects: Vec<Effect>) -> Self {
        Self(effects.into())
    }
}
