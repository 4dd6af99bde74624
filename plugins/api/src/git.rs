//! The one place that starts git for wstack's own needs.
//!
//! A `.git` that came with a download can name programs in its config: a file monitor, hooks,
//! filters, a transport. A look at such a repository must run none of them, and must not disturb
//! anyone who works in it.

mod blocking;
mod folders;
mod tracked;

use std::path::{Path, PathBuf};

pub use self::folders::GitFolders;
pub use self::tracked::{Overlooked, Tracked};
use crate::protocol::text::headline;
use crate::{
    Captured, Context, Environment, Error, Exit, Finished, InstalledPrograms, Process, Result,
};

/// The arguments that make git print the name and the origin of each of its settings, for
/// [`Filters::keys_in`].
pub const LIST_SETTINGS: [&str; 5] = ["config", "--list", "--show-scope", "--name-only", "-z"];

/// A session that was started from a git hook has some of these, and they would redirect the look.
const REDIRECTING_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_CONFIG",
];
/// An empty variable, which `--config-env` gives as the value of each filter that is switched off.
const BLANK: &str = "WSTACK_BLANK";

/// Git in one directory, with the options and variables that suit what it is run for.
#[derive(Clone)]
pub struct Git {
    directory: PathBuf,
    /// What goes before the subcommand.
    options: Vec<String>,
    set: Vec<(String, String)>,
    unset: Vec<String>,
}

/// Which filters are switched off. Even `git status` puts a file through its filter if its times
/// are in doubt.
#[derive(Clone, Copy, PartialEq)]
pub enum Filters {
    /// The filters in the repository's own config. The user's, such as that of Git LFS, still run.
    OfRepository,
    /// Every filter.
    All,
}

impl Git {
    /// Returns a git for commands that wstack runs unasked. No hook or file monitor runs, and no
    /// lock is taken needlessly.
    ///
    /// Only a trusted repository may bring its own programs on the `PATH`, or fetch what a partial
    /// clone lacks, since its config names the transport. A command that reads or writes the files
    /// of an untrusted one also needs [`without_filters`](Self::without_filters).
    pub fn for_looking(directory: &Path, env: &Environment, is_trusted: bool) -> Self {
        let mut git = Self::for_changing(directory, env, false);
        git.configure("core.hooksPath=/dev/null");
        git.configure("log.showSignature=false");
        git.configure("submodule.recurse=false");
        git.unset = REDIRECTING_VARIABLES.map(String::from).into();
        // Otherwise `status` would take the index's lock from under another agent's commit.
        git.set("GIT_OPTIONAL_LOCKS", "0");
        git.set("GIT_NO_REPLACE_OBJECTS", "1");
        if !is_trusted {
            let installed = InstalledPrograms::apart_from(directory, env);
            git.set("PATH", &installed.search_path());
            git.set("GIT_NO_LAZY_FETCH", "1");
            git.set("GIT_ALLOW_PROTOCOL", "none");
        }
        git
    }

    /// Returns a git for commands that were approved as if they had been typed, such as a commit.
    /// Hooks and filters run.
    pub fn for_changing(directory: &Path, env: &Environment, is_trusted: bool) -> Self {
        let mut git = Self {
            directory: directory.into(),
            options: Vec::new(),
            set: Vec::new(),
            unset: Vec::new(),
        };
        git.configure("color.ui=never");
        git.configure("core.quotePath=false");
        if !is_trusted {
            git.configure("core.fsmonitor=");
            git.set("PATH", &absolute_search_path(env));
        }
        git
    }

    /// Starts commands somewhere else in the same repository.
    #[must_use]
    pub fn in_directory(self, directory: &Path) -> Self {
        Self {
            directory: directory.into(),
            ..self
        }
    }

    /// Fixes which folder holds the files. The repository's `core.worktree` could name any other.
    #[must_use]
    pub fn with_work_tree(mut self, root: &Path) -> Self {
        self.set("GIT_WORK_TREE", &root.to_string_lossy());
        self
    }

    /// Chooses another folder for what the repository's checkouts share, such as its config.
    #[must_use]
    pub fn with_common_dir(mut self, folder: &Path) -> Self {
        self.set("GIT_COMMON_DIR", &folder.to_string_lossy());
        self
    }

    /// Chooses another repository than the one around the directory.
    #[must_use]
    pub fn with_git_dir(mut self, git_dir: &str) -> Self {
        self.options.push(format!("--git-dir={git_dir}"));
        self
    }

    /// Asks git which filters there are, and switches them off.
    pub async fn without_filters(self, filters: Filters, cx: &Context) -> Result<Self> {
        let settings = whole(&self.output(&LIST_SETTINGS, cx).await?)?;
        Ok(self.with_blank_settings(&filters.keys_in(&settings)?))
    }

    /// Gives these settings an empty value.
    #[must_use]
    pub fn with_blank_settings(mut self, keys: &[&str]) -> Self {
        for key in keys {
            // Unlike `-c`, this takes a key with `=` in it. A git too old to know it fails, which
            // is safe.
            self.options.push(format!("--config-env={key}={BLANK}"));
        }
        self.set(BLANK, "");
        self
    }

    /// Gives a setting a value.
    #[must_use]
    pub fn with_setting(mut self, key: &str, value: &str) -> Self {
        let variable = format!("WSTACK_SETTING_{}", self.options.len());
        self.options.push(format!("--config-env={key}={variable}"));
        self.with_variable(&variable, value)
    }

    /// Gives git a variable, such as the author of a commit.
    #[must_use]
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.set(name, value);
        self
    }

    /// Returns the command without running it, for a caller that chooses its input, its limits or
    /// who runs it.
    pub fn process(&self, arguments: &[impl AsRef<str>]) -> Process {
        let options = self.options.iter().map(String::as_str);
        let mut process = Process::new("git", options.chain(arguments.iter().map(AsRef::as_ref)));
        process.cwd = Some(self.directory.clone());
        process.env = self.set.clone();
        process.unset = self.unset.clone();
        process
    }

    /// Runs a command, and returns what it prints if it succeeds.
    pub async fn output(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<Captured> {
        let finished = cx.run(self.process(arguments)).await?;
        if finished.exit == Exit::Code(0) {
            Ok(finished.stdout)
        } else {
            Err(failure(&finished))
        }
    }

    /// Runs a command, and returns all that it prints but for the last line break.
    pub async fn text(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<String> {
        Ok(as_text(&whole(&self.output(arguments, cx).await?)?))
    }

    /// Does as [`text`](Self::text), and returns `None` if git answers with status 1, which says
    /// that there is no such thing.
    pub async fn look_up(
        &self,
        arguments: &[impl AsRef<str>],
        cx: &Context,
    ) -> Result<Option<String>> {
        let finished = cx.run(self.process(arguments)).await?;
        match finished.exit {
            Exit::Code(0) => Ok(Some(as_text(&whole(&finished.stdout)?))),
            Exit::Code(1) => Ok(None),
            _ => Err(failure(&finished)),
        }
    }

    /// Runs a command that has `-z` among its arguments, and returns the fields that it prints.
    pub async fn fields(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<Vec<String>> {
        Ok(self
            .text(arguments, cx)
            .await?
            .split_terminator('\0')
            .map(Into::into)
            .collect())
    }

    fn configure(&mut self, setting: &str) {
        self.options.extend(["-c".into(), setting.into()]);
    }

    fn set(&mut self, name: &str, value: &str) {
        self.set.push((name.into(), value.into()));
    }
}

impl Filters {
    /// Returns the keys that define these filters, from what [`LIST_SETTINGS`] printed.
    pub fn keys_in(self, settings: &[u8]) -> Result<Vec<&str>> {
        let fields: Vec<_> = settings.split(|byte| *byte == 0).collect();
        let mut keys = Vec::new();
        for [scope, key] in fields.as_chunks().0 {
            let is_the_users = matches!(*scope, b"system" | b"global");
            if key.starts_with(b"filter.") && (self == Self::All || !is_the_users) {
                let key = str::from_utf8(key);
                keys.push(
                    key.map_err(|_| Error::failed("a git filter has a name that is not UTF-8"))?,
                );
            }
        }
        Ok(keys)
    }
}

/// The session's `PATH` without its relative entries, which would find a `git` in the repository.
fn absolute_search_path(env: &Environment) -> String {
    let folders = std::env::split_paths(env.get("PATH").unwrap_or_default());
    let path =
        std::env::join_paths(folders.filter(|folder| folder.is_absolute())).unwrap_or_default();
    // An empty `PATH` also stands for the current directory.
    if path.is_empty() {
        "/usr/local/bin:/usr/bin:/bin".into()
    } else {
        path.to_string_lossy().into()
    }
}

fn whole(printed: &Captured) -> Result<Vec<u8>> {
    let too_much =
        || Error::limit("git prints more than 8 MiB").hint("ask about fewer files or commits");
    printed.whole().ok_or_else(too_much)
}

fn as_text(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed.strip_suffix(b"\n").unwrap_or(printed)).into()
}

fn failure(finished: &Finished) -> Error {
    let complaint = finished.stderr.text();
    let ending = format!("it {}", finished.exit);
    Error::failed(format!(
        "git failed: {}",
        headline(complaint.lines().next().unwrap_or(&ending), 500)
    ))
}
