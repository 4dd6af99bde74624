//! The folders of a checkout that are not ignored, and the files that each was last seen to hold.
//!
//! An event only says where to look. What changed is told from the disk, the same way on every
//! system.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use wstack_api::git::Tracked;
use wstack_api::jobs::FileEvent;
use wstack_api::{Environment, with_slashes};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::{Change, Pattern, Present, Problem};
use crate::features::jobs::stamp::{Stamp, changed_at, removed_at};

/// There one watch covers a tree, and costs the same whatever is in it.
const ONE_WATCH: bool = cfg!(any(windows, target_os = "macos"));
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// One checkout's watched folders.
pub struct Folders {
    root: PathBuf,
    home: PathBuf,
    /// For git. Watches are shared among sessions, so it is the daemon's own.
    env: Environment,
    watcher: RecommendedWatcher,
    known: BTreeMap<PathBuf, Folder>,
    failures: BTreeMap<PathBuf, String>,
    problem: Problem,
    /// The changes that are yet to be sent, each with its file's absolute path.
    pub found: Vec<(PathBuf, Change)>,
}

struct Folder {
    rules: Gitignore,
    /// A rule covers it, and it is watched only for the tracked files in it.
    is_ruled_out: bool,
    files: HashMap<OsString, Stamp>,
}

/// Whether a file that is not known yet counts as added.
#[derive(Clone, Copy)]
enum Newcomers {
    No,
    /// Rules have changed, and files that were hidden are not new.
    IfRecent,
    /// They came no earlier than this; a moved folder's files keep their old times.
    Since(SystemTime),
}

impl Folders {
    /// Creates the set, which watches nothing until it is opened.
    pub fn new(root: &Path, home: &Path, watcher: RecommendedWatcher, problem: Problem) -> Self {
        let variables = ["HOME", "PATH"]
            .into_iter()
            .filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
        let env = Environment::new(variables.collect());
        Self {
            root: root.into(),
            home: home.into(),
            env,
            watcher,
            known: BTreeMap::new(),
            failures: BTreeMap::new(),
            problem,
            found: Vec::new(),
        }
    }

    /// Reads the tree, unless it is known.
    pub fn open(&mut self) -> Result<()> {
        if !self.known.contains_key(&self.root) {
            self.scan(&self.root.clone(), Newcomers::No);
            self.report();
        }
        self.failures
            .get(&self.root)
            .map_or(Ok(()), |failure| Err(Error::unavailable(failure)))
    }

    /// Returns whether the checkout itself is being watched.
    pub fn has_root(&self) -> bool {
        self.known.contains_key(&self.root)
    }

    /// Fails if there is nothing at `path` that could be watched.
    pub fn check(&self, path: &Path) -> Result<()> {
        let name = path.strip_prefix(&self.root).unwrap_or(path).display();
        if !path.exists() {
            return Err(
                Error::not_found(format!("there is no `{name}` to watch")).hint("create it first")
            );
        }
        let mut inside = path.ancestors().take_while(|above| *above != self.root);
        if inside.any(|part| self.is_ignored(part, part.is_dir())) {
            return Err(
                Error::invalid(format!("`{name}` is ignored, so it is not watched"))
                    .hint("a line that starts with `!` in an `.ignore` file admits it"),
            );
        }
        Ok(())
    }

    /// Returns the known files that match.
    pub fn files_matching(&self, pattern: &Pattern) -> Present {
        let mut present = Present::new();
        for (folder, known) in &self.known {
            for (name, stamp) in &known.files {
                let file = folder.join(name);
                if pattern.matches(&file) {
                    present.insert(
                        with_slashes(file.strip_prefix(&self.root).unwrap_or(&file)),
                        *stamp,
                    );
                }
            }
        }
        present
    }

    /// Looks where one of the system's events points.
    pub fn take(&mut self, event: notify::Result<notify::Event>) {
        match event {
            Ok(event) if !event.need_rescan() => {
                let replaces = matches!(
                    event.kind,
                    EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
                );
                for path in &event.paths {
                    self.look_at(path, replaces);
                }
            }
            // Events were lost.
            _ => self.scan(&self.root.clone(), Newcomers::Since(SystemTime::UNIX_EPOCH)),
        }
        self.report();
    }

    fn look_at(&mut self, path: &Path, replaces: bool) {
        let found = path.symlink_metadata().ok();
        let is_folder = found.as_ref().is_some_and(Metadata::is_dir);
        // A folder that has been replaced has lost its watch.
        if (self.known.contains_key(path) || self.failures.contains_key(path))
            && (replaces || !is_folder)
        {
            self.forget(path);
        }
        if path == self.root && !self.known.contains_key(path) {
            return self.scan(path, Newcomers::Since(SystemTime::now()));
        }
        let Some(parent) = path
            .parent()
            .filter(|parent| self.known.contains_key(*parent))
        else {
            return;
        };
        if !self.is_ignored(path, is_folder) {
            let since = Newcomers::Since(SystemTime::UNIX_EPOCH);
            self.note(path, found.as_ref().filter(|_| !is_folder), since);
            if let Some(found) = found.filter(|_| is_folder && !self.known.contains_key(path)) {
                self.scan(path, Newcomers::Since(changed_at(&found)));
            }
        }
        if IGNORE_FILES.iter().any(|name| path.ends_with(name)) {
            await_rewrite(path);
            self.scan(parent, Newcomers::IfRecent);
        }
    }

    /// Reads the folders from `top` down. It watches before it lists, so that no file comes in
    /// between.
    fn scan(&mut self, top: &Path, newcomers: Newcomers) {
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            let is_watched =
                self.known.contains_key(&folder) && self.failures.remove(&folder).is_none();
            self.failures.remove(&folder);
            let watched = match (is_watched, ONE_WATCH) {
                (false, false) => self.watcher.watch(&folder, RecursiveMode::NonRecursive),
                (false, true) if folder == self.root => {
                    self.watcher.watch(&folder, RecursiveMode::Recursive)
                }
                _ => Ok(()),
            };
            let entries =
                match watched.and_then(|()| fs::read_dir(&folder).map_err(notify::Error::io)) {
                    Ok(entries) => entries,
                    // It has gone again.
                    Err(_) if folder != self.root && matches!(folder.try_exists(), Ok(false)) => {
                        continue;
                    }
                    Err(cause) => {
                        self.failures
                            .insert(folder.clone(), explain(&folder, &cause));
                        continue;
                    }
                };
            let rules = self.rules_in(&folder);
            let files = self.known.remove(&folder).map(|known| known.files);
            let mut absent: BTreeSet<_> = files
                .iter()
                .flatten()
                .map(|(name, _)| folder.join(name))
                .collect();
            if files.is_some() {
                absent.extend(
                    self.below(&folder)
                        .filter(|below| below.parent() == Some(&folder)),
                );
            }
            let is_ruled_out = self.is_ruled_out(&folder, true);
            self.known.insert(
                folder.clone(),
                Folder {
                    rules,
                    is_ruled_out,
                    files: files.unwrap_or_default(),
                },
            );
            for entry in entries.flatten() {
                let path = entry.path();
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if self.is_ignored(&path, is_folder) {
                    continue;
                }
                absent.remove(&path);
                if is_folder {
                    pending.push(path);
                } else {
                    self.note(&path, entry.metadata().ok().as_ref(), newcomers);
                }
            }
            for path in absent {
                let has_gone = path.symlink_metadata().is_err();
                let told = self.found.len();
                self.forget(&path);
                self.note(&path, None, newcomers);
                if !has_gone {
                    self.blame_on_rules(told);
                }
            }
        }
    }

    /// Compares a file with what is known of it.
    fn note(&mut self, path: &Path, found: Option<&Metadata>, newcomers: Newcomers) {
        let folder = path.parent().and_then(|parent| self.known.get_mut(parent));
        let Some((folder, name)) = folder.zip(path.file_name()) else {
            return;
        };
        let Some(found) = found else {
            if folder.files.remove(name).is_some() {
                self.tell(path, FileEvent::Delete, None, removed_at(path));
            }
            return;
        };
        let stamp = Stamp::of(found);
        let at = changed_at(found);
        match (folder.files.insert(name.into(), stamp), newcomers) {
            (Some(before), _) if before != stamp => {
                self.tell(path, FileEvent::Change, Some(stamp), at);
            }
            (None, Newcomers::Since(since)) => {
                self.tell(path, FileEvent::Add, Some(stamp), at.max(since));
            }
            (None, Newcomers::IfRecent) => {
                let told = self.found.len();
                self.tell(path, FileEvent::Add, Some(stamp), at);
                if at.elapsed().unwrap_or_default() >= Duration::from_secs(1) {
                    self.blame_on_rules(told);
                }
            }
            _ => {}
        }
    }

    /// Marks the changes from this position on as files that the rules have hidden or admitted.
    fn blame_on_rules(&mut self, from: usize) {
        for (_, change) in &mut self.found[from..] {
            change.is_by_rules = true;
        }
    }

    fn forget(&mut self, top: &Path) {
        self.failures.retain(|folder, _| !folder.starts_with(top));
        let at = removed_at(top);
        for folder in self.below(top).collect::<Vec<_>>() {
            if !ONE_WATCH || folder == self.root {
                _ = self.watcher.unwatch(&folder);
            }
            if let Some(known) = self.known.remove(&folder) {
                for name in known.files.into_keys() {
                    self.tell(&folder.join(name), FileEvent::Delete, None, at);
                }
            }
        }
    }

    /// Returns the known folders from `top` down.
    fn below(&self, top: &Path) -> impl Iterator<Item = PathBuf> {
        self.known
            .range(top.to_owned()..)
            .map(|(folder, _)| folder)
            .take_while(move |folder| folder.starts_with(top))
            .cloned()
    }

    fn tell(&mut self, file: &Path, event: FileEvent, stamp: Option<Stamp>, at: SystemTime) {
        let change = Change {
            path: with_slashes(file.strip_prefix(&self.root).unwrap_or(file)),
            event,
            stamp,
            at,
            is_by_rules: false,
        };
        self.found.push((file.into(), change));
    }

    fn rules_in(&self, folder: &Path) -> Gitignore {
        let exclude = (folder == self.root)
            .then(|| crate::base::project::main_of(folder).join(".git/info/exclude"));
        let mut rules = GitignoreBuilder::new(folder);
        for file in exclude
            .into_iter()
            .chain(IGNORE_FILES.map(|name| folder.join(name)))
            .filter(|file| file.is_file())
        {
            // As in git, a line that is no pattern leaves the others in force.
            _ = rules.add(file);
        }
        rules.build().unwrap_or_else(|_| Gitignore::empty())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        // Our tools write by way of such a file.
        let is_temporary = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b".wstack-"));
        is_temporary
            || path.ends_with(".git")
            || path == self.home
            || self.is_ruled_out(path, is_folder) && !self.is_tracked(path)
    }

    /// Returns whether a rule covers the path. The nearest folder that has a rule for the path
    /// decides, unless the path's own folder is ruled out.
    fn is_ruled_out(&self, path: &Path, is_folder: bool) -> bool {
        let mut folders = path
            .ancestors()
            .skip(1)
            .filter_map(|folder| self.known.get(folder))
            .peekable();
        if folders.peek().is_some_and(|nearest| nearest.is_ruled_out) {
            return true;
        }
        let mut verdicts = folders.map(|folder| folder.rules.matched(path, is_folder));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    fn is_tracked(&self, path: &Path) -> bool {
        let tracked = Tracked::around(&self.root, &self.env).ok().flatten();
        tracked.is_some_and(|tracked| tracked.covers(path))
    }

    fn report(&self) {
        let problem = self
            .failures
            .values()
            .next()
            .map(|first| match self.failures.len() - 1 {
                0 => first.clone(),
                more => format!("{first} (and {more} more folders)"),
            });
        if let Some(problem) = problem.as_ref().filter(|_| self.problem.get().is_none()) {
            tracing::warn!("{problem}");
        }
        self.problem.set(problem);
    }
}

/// Waits a little for an ignore file. One is empty or missing for a moment while it is saved, which
/// would let in all that it ignores.
fn await_rewrite(file: &Path) {
    let began = std::time::Instant::now();
    while !file.metadata().is_ok_and(|found| found.len() > 0)
        && began.elapsed() < Duration::from_millis(300)
    {
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Says why a folder cannot be watched.
pub fn explain(folder: &Path, cause: &notify::Error) -> String {
    let why = match &cause.kind {
        notify::ErrorKind::MaxFilesWatch => {
            "the system allows no more watches; ignore large folders, or raise `fs.inotify.max_user_watches`"
                .into()
        }
        notify::ErrorKind::Io(cause) => cause.to_string(),
        notify::ErrorKind::PathNotFound => "it is not there".into(),
        _ => cause.to_string(),
    };
    format!(
        "cannot watch `{}`: {why}",
        keep_ends(folder.display().to_string(), 400).replace('\n', " ")
    )
}
