//! Deals with protected files that do not exist yet.
//!
//! A mount can only cover what exists, and a placeholder would get in the way of the user and of
//! `git clean`. So such a file is given another name as soon as it is seen, which keeps it from
//! taking effect and loses nothing. It is left alone if the programs cannot have written it, or if
//! the host knows its content for the user's own.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags};

use super::writes::{Meter, Reading};
use crate::{Access, Layout, Provenance};

const SUFFIX: &str = "made-in-sandbox";
/// How many files and folders in one protected folder are looked at.
const MAX_ENTRIES: usize = 10_000;

/// The protected paths that were missing when a sandbox's running programs started.
#[derive(Default)]
pub struct Intruders {
    missing: BTreeSet<PathBuf>,
    /// Those of them that an approved call may be creating.
    expected: Vec<PathBuf>,
    news: Vec<String>,
    meter: Meter,
    /// What the programs had written when no watched path held anything yet.
    baseline: Option<Reading>,
    /// The inodes of the watched files that have been seen empty.
    seen_empty: BTreeSet<u64>,
    provenance: Option<Arc<dyn Provenance>>,
}

/// Whose work a protected path is that has appeared.
enum Verdict {
    Users,
    /// It holds nothing yet, and so does no harm.
    Empty,
    Suspect,
}

impl Intruders {
    /// Returns a watch over the sandbox that `meter` reads.
    pub fn new(meter: Meter) -> Self {
        Self {
            meter,
            ..Self::default()
        }
    }

    /// Says whom to ask about the files that appear from now on.
    pub fn consult(&mut self, provenance: Arc<dyn Provenance>) {
        self.provenance = Some(provenance);
    }

    /// Does as [`set_aside`](Self::set_aside), and judges later files only by what the programs
    /// write from now on.
    pub fn set_aside_and_start_afresh(&mut self) {
        let reading = self.meter.read();
        self.set_aside();
        self.baseline = reading.or(self.baseline);
    }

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
        self.seen_empty.clear();
    }

    /// Stops watching what lies in `path`, or around it, until the news is next taken.
    pub fn expect(&mut self, path: &Path) {
        let is_concerned =
            |missing: &PathBuf| missing.starts_with(path) || path.starts_with(missing);
        self.expected
            .extend(self.missing.extract_if(.., is_concerned));
    }

    /// Renames each watched path that has appeared, unless it is the user's.
    pub fn set_aside(&mut self) {
        let watched = self.missing.iter();
        let appeared = watched.filter(|path| path.symlink_metadata().is_ok());
        for path in &Vec::from_iter(appeared.cloned()) {
            // Renaming through a link that a program made would touch a file of its choice.
            let link = path.ancestors().filter(|step| step.is_symlink()).last();
            let verdict = match link {
                Some(link) if link != path => Verdict::Suspect,
                _ => self.judge(path),
            };
            match verdict {
                Verdict::Users => {
                    self.missing.remove(path);
                    continue;
                }
                Verdict::Empty => continue,
                Verdict::Suspect => {}
            }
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
        // A file tool may have written a file that a program could now give a protected name.
        if let Some(baseline) = &mut self.baseline {
            baseline.postdate();
        }
        std::mem::take(&mut self.news)
    }

    fn judge(&mut self, path: &Path) -> Verdict {
        let Some(files) = files_at(path) else {
            return Verdict::Suspect;
        };
        let folder = path.parent().unwrap_or(path);
        let quiet = self.baseline.filter(|baseline| {
            let reading = self.meter.read_patiently();
            reading.is_some_and(|reading| baseline.shows_no_writing_until(&reading, folder))
        });
        let mut has_content = false;
        let mut doubtful = Vec::new();
        for Found { path, metadata } in files {
            if metadata.is_file() && metadata.len() == 0 {
                self.seen_empty.insert(metadata.ino());
                continue;
            }
            has_content = true;
            let is_outsiders = |baseline: Reading| {
                baseline.precedes(&metadata) || self.seen_empty.contains(&metadata.ino())
            };
            if !metadata.is_file() || !quiet.is_some_and(is_outsiders) {
                doubtful.push(path);
            }
        }
        let vouches = |provenance: &Arc<dyn Provenance>| provenance.are_users_own(&doubtful);
        if !has_content {
            Verdict::Empty
        } else if doubtful.is_empty() || self.provenance.as_ref().is_some_and(vouches) {
            Verdict::Users
        } else {
            Verdict::Suspect
        }
    }
}

/// Something other than a folder.
struct Found {
    path: PathBuf,
    metadata: Metadata,
}

/// Returns what is at a path or under it, unless that is too much or cannot be looked at.
fn files_at(top: &Path) -> Option<Vec<Found>> {
    let mut files = Vec::new();
    let mut waiting = vec![top.to_owned()];
    for _ in 0..MAX_ENTRIES {
        let Some(path) = waiting.pop() else {
            return Some(files);
        };
        let metadata = match path.symlink_metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            found => found.ok()?,
        };
        if metadata.is_dir() {
            for entry in fs::read_dir(&path).ok()? {
                waiting.push(entry.ok()?.path());
            }
        } else {
            files.push(Found { path, metadata });
        }
    }
    None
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
