//! Deals with protected files that do not exist yet.
//!
//! A mount can only cover what exists, and a placeholder would get in the way of the user and of
//! `git clean`. So such a file is given another name as soon as it is seen, which keeps it from
//! taking effect and loses nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};

use crate::{Access, Layout};

const SUFFIX: &str = "made-in-sandbox";

/// The protected paths that were missing when a sandbox's running programs started.
#[derive(Default)]
pub struct Intruders {
    missing: BTreeSet<PathBuf>,
    /// Those of them that an approved call may be creating.
    expected: Vec<PathBuf>,
    news: Vec<String>,
}

impl Intruders {
    /// Notes which of a layout's protected paths are missing.
    pub fn watch(&mut self, layout: &Layout) {
        for (path, access) in layout.places() {
            if *access == Access::Protected && path.symlink_metadata().is_err() {
                self.missing.insert(path.into());
            }
        }
    }

    pub fn stop_watching(&mut self) {
        self.missing.clear();
        self.expected.clear();
    }

    /// Stops watching what lies in `path`, or around it, until the news is next taken.
    pub fn expect(&mut self, path: &Path) {
        let is_concerned =
            |missing: &PathBuf| missing.starts_with(path) || path.starts_with(missing);
        self.expected
            .extend(self.missing.extract_if(.., is_concerned));
    }

    /// Renames each watched path that has appeared.
    pub fn set_aside(&mut self) {
        for path in &self.missing {
            if path.symlink_metadata().is_err() {
                continue;
            }
            // Renaming through a link that a program made would touch a file of its choice.
            let link = path.ancestors().filter(|step| step.is_symlink()).last();
            let outcome = match rename_aside(link.unwrap_or(path)) {
                Ok(renamed) => format!(
                    "It was renamed to `{}`. If it is the user's own, they can rename it back once \
                     the session's programs have stopped",
                    renamed.display()
                ),
                Err(cause) => {
                    format!("It could not be renamed ({cause}), so the user must check it")
                }
            };
            let sentence = format!(
                "the sandbox does not let commands create `{}`, which decides what runs outside \
                 the sandbox. {outcome}",
                path.display()
            );
            if !self.news.contains(&sentence) {
                tracing::warn!("{sentence}");
                self.news.push(sentence);
            }
        }
    }

    pub fn take_news(&mut self) -> Vec<String> {
        let expected = self.expected.drain(..);
        self.missing
            .extend(expected.filter(|path| path.symlink_metadata().is_err()));
        std::mem::take(&mut self.news)
    }
}

/// Renames a file within its folder, to a name that is free, and returns that name.
fn rename_aside(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().unwrap_or(path);
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o200 == 0 {
        fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o200))?;
    }
    let mut aside = path.with_added_extension(SUFFIX);
    for number in 2.. {
        match rustix::fs::renameat_with(CWD, path, CWD, &aside, RenameFlags::NOREPLACE) {
            Err(rustix::io::Errno::EXIST) => {
                aside = path.with_added_extension(format!("{SUFFIX}-{number}"));
            }
            renamed => {
                renamed?;
                break;
            }
        }
    }
    Ok(aside.file_name().unwrap_or_default().into())
}
