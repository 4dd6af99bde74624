//! What the daemon asks git outside a turn. No program that the repository names runs. Every call
//! blocks.

mod settings;
#[cfg(unix)]
mod stand_in;

use std::path::{Component, Path, PathBuf};

use wstack_api::git;
use wstack_api::{Environment, follow_links};
use wstack_protocol::Result;

pub use self::settings::Setting;

const LIST_VALUES: [&str; 4] = ["config", "--list", "--show-scope", "-z"];
/// With `dirty`, git starts no other git in a submodule, which would obey that one's config.
const STATUS: [&str; 5] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignore-submodules=dirty",
];

/// Runs git in one checkout, for questions that change nothing.
pub struct Git {
    runner: git::Git,
    root: PathBuf,
    env: Environment,
}

impl Git {
    /// Returns git for the checkout at `root`, or `None` if that is no checkout.
    pub fn at(root: &Path, env: &Environment) -> Option<Self> {
        if !root.join(".git").exists() {
            return None;
        }
        Some(Self {
            runner: git::Git::for_looking(root, env, false).with_work_tree(root),
            root: root.into(),
            env: env.clone(),
        })
    }

    /// Returns git for a project's `main`, which is a git folder if the repository is bare or a
    /// submodule. Fails if that is no repository.
    pub fn of_repository(main: &Path, env: &Environment) -> Result<Self> {
        if let Some(git) = Self::at(main, env) {
            return Ok(git);
        }
        if !main.join("HEAD").is_file() {
            let message = format!("`{}` is no longer a repository", main.display());
            return Err(wstack_protocol::Error::not_found(message));
        }
        let runner = git::Git::for_looking(main, env, false);
        Ok(Self {
            runner: runner.with_git_dir(&main.to_string_lossy()),
            root: main.into(),
            env: env.clone(),
        })
    }

    /// Has git read the text of a config file, without the files that it includes. `root` is the
    /// project that the text is from.
    pub fn settings_in(text: &str, root: &Path, env: &Environment) -> Result<Vec<Setting>> {
        let outside_any_repository =
            git::Git::for_looking(root, env, false).with_git_dir("/dev/null");
        let arguments = [&LIST_VALUES[..], &["--no-includes", "--file", "-"]].concat();
        let printed = outside_any_repository.run_blocking(&arguments, text, env)?;
        Ok(Setting::all_in(&printed))
    }

    /// Returns the commit that is checked out, or `None` if there is none yet.
    pub fn head(&self) -> Option<String> {
        let printed = self
            .run_with_input(&["rev-parse", "--verify", "--quiet", "HEAD"], "")
            .ok()?;
        Some(String::from_utf8_lossy(&printed).trim().into())
    }

    /// Returns the branch that is checked out, or `None` for a detached head. Unlike the file
    /// `HEAD`, this also knows it in a repository of the reftable format.
    pub fn branch(&self) -> Option<String> {
        let printed = self
            .run_with_input(&["symbolic-ref", "--quiet", "HEAD"], "")
            .ok()?;
        let printed = String::from_utf8_lossy(&printed);
        printed.trim().strip_prefix("refs/heads/").map(Into::into)
    }

    /// Returns what `git status --porcelain -z` prints with these options. It tells of no renames,
    /// and of no changes to the files of a submodule.
    pub fn status(&self, options: &[&str]) -> Result<Vec<u8>> {
        let settings = Setting::list(&self.runner, &self.env)?;
        let filters = settings
            .iter()
            .filter(|setting| setting.section() == "filter");
        let keys = Vec::from_iter(filters.map(|setting| setting.key.as_str()));
        let runner = self.runner.clone().with_blank_settings(&keys);
        #[cfg(unix)]
        let stand_in = stand_in::make(&git::GitFolders::of(&self.root).common, &settings).map_err(
            |cause| wstack_protocol::Error::io("make a temporary folder for git", cause),
        )?;
        #[cfg(unix)]
        let runner = runner.with_common_dir(stand_in.path());
        runner.run_blocking(&[&STATUS, options].concat(), "", &self.env)
    }

    /// Returns the files that are changed or new, and not ignored, and the submodules that have
    /// any.
    pub fn changed_files(&self) -> Result<Vec<String>> {
        let status = self.status(&["-uall"])?;
        let status = String::from_utf8_lossy(&status);
        let entries = status.split('\0').filter_map(|entry| entry.get(3..));
        let mut names = Vec::from_iter(entries.map(String::from));
        for name in self.submodules()? {
            let folder = self.root.join(&name);
            let is_real = follow_links(&folder) == follow_links(&self.root).join(&name);
            let name = name.to_string_lossy().into_owned();
            if is_real
                && !names.contains(&name)
                && let Some(submodule) = Self::at(&folder, &self.env)
                && !submodule.changed_files()?.is_empty()
            {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// Returns the paths of the checkout's submodules, from its root.
    pub fn submodules(&self) -> Result<Vec<PathBuf>> {
        let index = self.run_with_input(&["ls-files", "--stage", "-z"], "")?;
        let mut paths = Vec::new();
        for entry in index.split(|byte| *byte == 0) {
            if entry.starts_with(b"160000")
                && let Some(tab) = memchr::memchr(b'\t', entry)
            {
                paths.push(path_from(&entry[tab + 1..]));
            }
        }
        paths.retain(|path| stays_inside(path));
        Ok(paths)
    }

    /// Returns those of the names that the checkout's rules ignore. They need not exist.
    pub fn ignored_among(&self, names: &[String]) -> Result<Vec<String>> {
        let arguments = ["check-ignore", "--no-index", "-z", "--stdin"];
        let input = names.join("\0") + "\0";
        // Git's status is 1 if it finds none.
        let output = self
            .runner
            .output_blocking(&arguments, input.as_bytes(), &self.env)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        Ok(printed.split_terminator('\0').map(Into::into).collect())
    }

    /// Runs a command that reads none of the checkout's files, and so would run no filter.
    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        self.runner.run_blocking(arguments, input, &self.env)
    }
}

/// Returns whether a name from an index stays in its checkout. Git checks the names that it adds,
/// but a command can write the index itself.
pub fn stays_inside(name: &Path) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_));
    name.file_name().is_some() && name.components().all(is_plain)
}

#[cfg(unix)]
fn path_from(bytes: &[u8]) -> PathBuf {
    use std::os::unix::ffi::OsStrExt;

    std::ffi::OsStr::from_bytes(bytes).into()
}

#[cfg(windows)]
fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
