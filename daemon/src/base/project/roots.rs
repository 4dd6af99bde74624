//! Which project a directory belongs to.
//!
//! That is the repository around it, unless the repository wants nothing to do with it. A home that
//! is a dotfiles repository would otherwise be the project of every folder that has no git of its
//! own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use ignore::gitignore::GitignoreBuilder;
use wstack_api::{Environment, follow_links, lock, with_slashes};
use wstack_protocol::Home;

use super::layout::checkout_around;
use crate::base::git::Git;
use crate::base::rebuilt;

const MAX_REMEMBERED: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Finds the root of a directory's project. It remembers its answers, since reading ignore rules
/// takes longer than the rest of a request.
pub struct Roots {
    /// The user's home, if wstack's is where it is by default. The daemon has no `HOME`.
    user_home: Option<PathBuf>,
    answers: Mutex<HashMap<PathBuf, Answer>>,
}

struct Answer {
    /// The size and time of each file that it depends on.
    stamps: Vec<Option<(u64, SystemTime)>>,
    is_left_out: bool,
}

impl Roots {
    /// Creates a finder that remembers nothing yet.
    pub fn new(home: &Home) -> Self {
        let user_home = home
            .path()
            .parent()
            .filter(|_| home.path().ends_with(".wrongstack"));
        Self {
            user_home: user_home.map(follow_links),
            answers: Mutex::default(),
        }
    }

    /// Returns the root of a directory's project. The directory need not exist.
    pub fn of(&self, directory: &Path) -> PathBuf {
        let directory = follow_links(directory);
        let top = checkout_around(&directory);
        if top != directory && self.leaves_out(&top, &directory) {
            directory
        } else {
            top
        }
    }

    /// Whether the repository at `top` ignores the directory and tracks no file in it.
    fn leaves_out(&self, top: &Path, directory: &Path) -> bool {
        let rule_files = rule_files(top, directory);
        let config = top.join(".git/config");
        let stamp = |file: &Path| {
            file.metadata()
                .ok()
                .and_then(|found| Some((found.len(), found.modified().ok()?)))
        };
        let mut stamps: Vec<_> = rule_files.iter().map(|(_, file)| stamp(file)).collect();
        stamps.extend([stamp(&config), stamp(&top.join(".git/index"))]);
        if let Some(answer) = lock(&self.answers)
            .get(directory)
            .filter(|answer| answer.stamps == stamps)
        {
            return answer.is_left_out;
        }

        let holds_home = self
            .user_home
            .as_ref()
            .is_some_and(|home| home.starts_with(top));
        let is_unwanted =
            holds_home || hides_untracked_files(&config) || is_ignored(top, directory, &rule_files);
        let is_left_out = is_unwanted && !tracks_files_in(top, directory);
        let mut answers = lock(&self.answers);
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        let answer = Answer {
            stamps,
            is_left_out,
        };
        answers.insert(directory.into(), answer);
        is_left_out
    }
}

/// The ignore files above the directory, each with the folder that its patterns start from. The
/// last one wins.
fn rule_files<'a>(top: &'a Path, directory: &'a Path) -> Vec<(&'a Path, PathBuf)> {
    let above = directory
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(top));
    let mut files: Vec<_> = above
        .map(|folder| (folder, folder.join(".gitignore")))
        .collect();
    files.push((top, top.join(".git/info/exclude")));
    files.reverse();
    files
}

/// Returns whether the repository ignores the directory. A project's own build output and
/// dependencies do not count, since its deny rules must hold in there too.
fn is_ignored(top: &Path, directory: &Path, rule_files: &[(&Path, PathBuf)]) -> bool {
    let mut matchers = Vec::new();
    for (base, file) in rule_files {
        let mut builder = GitignoreBuilder::new(base);
        for line in read_small(file).lines() {
            // Git also passes over a pattern that it cannot read.
            _ = builder.add_line(None, line);
        }
        matchers.extend(builder.build());
    }
    let mut on_the_way: Vec<_> = directory
        .ancestors()
        .take_while(|folder| *folder != top)
        .collect();
    on_the_way.reverse();
    for folder in on_the_way {
        let above = matchers
            .iter()
            .rev()
            .filter(|rules| folder != rules.path() && folder.starts_with(rules.path()));
        let verdict = above
            .map(|rules| rules.matched(folder, true))
            .find(|verdict| !verdict.is_none());
        if let Some(ignore::Match::Ignore(pattern)) = verdict {
            let ignores_everything = pattern.original().trim_matches(['*', '/']).is_empty();
            let is_rebuilt = rebuilt::is_cache(folder) || rebuilt::is_output(folder);
            return ignores_everything || !is_rebuilt;
        }
    }
    false
}

/// Returns whether git's config says `status.showUntrackedFiles = no`, which is the other usual way
/// to keep a dotfiles repository quiet.
fn hides_untracked_files(config: &Path) -> bool {
    let is_the_setting = |line: &str| {
        let dense = line.replace([' ', '\t'], "").to_ascii_lowercase();
        ["showuntrackedfiles=no", "showuntrackedfiles=false"].contains(&dense.as_str())
    };
    read_small(config).lines().any(is_the_setting)
}

fn tracks_files_in(top: &Path, directory: &Path) -> bool {
    let pathspec = format!(
        ":(literal){}",
        with_slashes(directory.strip_prefix(top).unwrap_or(directory))
    );
    let git = Git::at(top, &Environment::default());
    let listed = git.and_then(|git| {
        git.run_with_input(&["ls-files", "-z", "--", &pathspec], "")
            .ok()
    });
    listed.is_some_and(|names| !names.is_empty())
}

/// Reads a file, or returns an empty text if it is missing, too large, or no ordinary file.
fn read_small(file: &Path) -> String {
    let is_small = file
        .metadata()
        .is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES);
    let bytes = if is_small {
        std::fs::read(file).unwrap_or_default()
    } else {
        Vec::new()
    };
    String::from_utf8_lossy(&bytes).into()
}
