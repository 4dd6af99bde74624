//! Reads and makes a repository's commits, without any checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Output;

use wstack_api::Environment;
use wstack_api::git::Git;
use wstack_protocol::methods::FileChange;
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::{fields_of, nul_terminated};
use crate::base::git::Setting;

/// The session's variables that say who commits, and that signing needs.
const COMMITTERS_VARIABLES: [&str; 8] = [
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
    "TZ",
    "GNUPGHOME",
    "SSH_AUTH_SOCK",
];
/// The status with which git refuses an option that it does not know.
const WRONG_USAGE: i32 = 129;
const MAX_COMPLAINT_BYTES: usize = 1000;

/// A repository's commits and refs.
#[derive(Clone)]
pub struct History {
    /// The main checkout.
    pub main: PathBuf,
    /// The variables of the session that it is opened for.
    pub env: Environment,
    /// Whether programs that the repository's own config names may run.
    pub is_trusted: bool,
    /// Git's settings in the main checkout.
    pub settings: Vec<Setting>,
    git: Git,
}

/// The result of merging two commits.
pub struct Merged {
    pub tree: String,
    /// The files that git could not merge.
    pub conflicts: Vec<String>,
}

/// What a commit says about itself.
#[derive(Clone)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    author_name: String,
    author_email: String,
    author_date: String,
    pub message: String,
}

impl History {
    /// Opens the repository of a main checkout.
    pub fn open(main: &Path, env: &Environment, is_trusted: bool) -> Result<Self> {
        if !main.is_dir() {
            let message = format!("the project's folder `{}` has gone", main.display());
            return Err(Error::not_found(message).hint("bring it back, and run wstack in it"));
        }
        let mut git = Git::for_looking(main, env, false);
        let settings = Setting::list(&git, env)?;
        for setting in &settings {
            // A file that needs its driver then conflicts, and is merged in the sandbox.
            if setting.section() == "merge" && setting.name() == "driver" {
                git = git.with_setting(&setting.key, "false");
            }
        }
        let filters = settings
            .iter()
            .filter(|setting| setting.section() == "filter");
        let filters = Vec::from_iter(filters.map(|setting| setting.key.as_str()));
        git = git.with_blank_settings(&filters);
        git = git.with_setting("i18n.commitEncoding", "UTF-8");
        for name in COMMITTERS_VARIABLES {
            if let Some(value) = env.get(name) {
                git = git.with_variable(name, value);
            }
        }
        Ok(Self {
            main: main.into(),
            env: env.clone(),
            is_trusted,
            settings,
            git,
        })
    }

    /// Returns the same repository, with git changed for a few commands.
    pub fn with(&self, change: impl FnOnce(Git) -> Git) -> Self {
        Self {
            git: change(self.git.clone()),
            ..self.clone()
        }
    }

    /// Returns the commit that a branch is at, or `None` if there is no such branch.
    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let listed = self.text(&["for-each-ref", "--format=%(refname) %(objectname)", &name])?;
        let mut refs = listed.lines().filter_map(|line| line.split_once(' '));
        let found = refs.find(|(other, _)| *other == name);
        Ok(found.map(|(_, commit)| commit.into()))
    }

    /// Returns a commit's tree.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
    }

    /// Returns whether `commit` is in the history of `tip`. One that git has forgotten is not.
    pub fn holds(&self, tip: &str, commit: &str) -> Result<bool> {
        let output = self.output(&["merge-base", "--is-ancestor", commit, tip], b"")?;
        Ok(output.status.success())
    }

    /// Returns the commit after which the work up to `head` is a task's own, given commits that are
    /// not. That stays right when the agent has merged its branch or rebased onto it.
    pub fn start_of(&self, head: &str, not_own: &[String]) -> Result<String> {
        let listing = ["rev-list", "--no-walk", "--ignore-missing", "--stdin"];
        let known = self.bytes(&listing, (not_own.join("\n") + "\n").as_bytes())?;
        let known = String::from_utf8_lossy(&known);
        let asking = ["merge-base", "--all", head]
            .into_iter()
            .chain(known.lines());
        let found = self.text(&Vec::from_iter(asking)).unwrap_or_default();
        let mut found = found.lines();
        let mut start = found.next().map(String::from).ok_or_else(|| {
            Error::conflict("its commits have no history in common with where it began")
                .hint("`wstack drop` keeps its work in a ref")
        })?;
        // There are several if it has merged a branch that was rewritten, and none is its own.
        for other in found {
            let tree = self.merge_commits(&start, other)?.tree;
            start = self.make_scratch_commit(&tree, &[&start, other], "Merge base")?;
        }
        Ok(start)
    }

    /// Returns the branch that a checkout is on, unless its head is detached.
    pub fn branch_in(&self, checkout: &Path) -> Option<String> {
        let there = self.with(|git| git.in_directory(checkout));
        let name = there.text(&["symbolic-ref", "--quiet", "HEAD"]).ok()?;
        name.strip_prefix("refs/heads/").map(Into::into)
    }

    /// Returns the commits from `start` to `head`, oldest first, without those that were merged in.
    pub fn commits(&self, start: &str, head: &str) -> Result<Vec<Commit>> {
        let format = "--format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%B";
        let range = format!("{start}..{head}");
        let options = [
            "-z",
            "--reverse",
            "--first-parent",
            "--date=raw",
            "--encoding=UTF-8",
        ];
        let printed = self.bytes(
            &[&["log", format, &range], &options[..], &["--"]].concat(),
            b"",
        )?;
        let mut commits = Vec::new();
        for fields in fields_of(&printed).as_chunks().0 {
            let [id, parents, author_name, author_email, author_date, message] = fields.clone();
            commits.push(Commit {
                id,
                parents: parents.split_whitespace().map(Into::into).collect(),
                author_name,
                author_email,
                author_date,
                message,
            });
        }
        Ok(commits)
    }

    /// Returns the files that differ between two commits.
    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let printed = self.bytes(&["diff-tree", "-r", "-z", "--numstat", from, to], b"")?;
        let mut changes = Vec::new();
        for line in fields_of(&printed) {
            if let [added, removed, path] = line.splitn(3, '\t').collect::<Vec<_>>()[..] {
                changes.push(FileChange {
                    path: path.into(),
                    added: added.parse().unwrap_or_default(),
                    removed: removed.parse().unwrap_or_default(),
                    binary: added == "-",
                });
            }
        }
        Ok(changes)
    }

    /// Returns the paths that differ between two commits. `kinds` is as in `--diff-filter`.
    pub fn changed_paths(&self, from: &str, to: &str, kinds: &str) -> Result<Vec<String>> {
        let kinds = format!("--diff-filter={kinds}");
        let listing = ["diff-tree", "-r", "-z", "--name-only", &kinds, from, to];
        Ok(fields_of(&self.bytes(&listing, b"")?))
    }

    /// Returns the lines that each file gains between two commits.
    pub fn added_text(&self, from: &str, to: &str) -> Result<BTreeMap<String, String>> {
        let options = [
            "--patch",
            "--unified=0",
            // A lock file is often marked as one that has no diff.
            "--text",
            "--no-prefix",
            "--no-ext-diff",
            "--no-textconv",
        ];
        let patch = self.bytes(&[&["diff-tree", from, to], &options[..]].concat(), b"")?;
        let patch = String::from_utf8_lossy(&patch);
        let mut added = BTreeMap::<String, String>::new();
        let mut path = None;
        for line in patch.lines() {
            if line.starts_with("diff --git ") {
                path = None;
            } else if let Some(path) = path.clone() {
                if let Some(text) = line.strip_prefix('+') {
                    added.entry(path).or_default().extend([text, "\n"]);
                }
            } else if let Some(name) = line.strip_prefix("+++ ") {
                path = Some(name.trim_end_matches('\t').to_owned());
            }
        }
        Ok(added)
    }

    /// Returns the name of the filter of each of these files that has one.
    pub fn filters_of(&self, paths: &[String]) -> Result<BTreeMap<String, String>> {
        let asking = ["check-attr", "-z", "--stdin", "filter"];
        let answers = fields_of(&self.bytes(&asking, &nul_terminated(paths))?);
        let mut filters = BTreeMap::new();
        for [path, _, filter] in answers.as_chunks().0 {
            if !["unspecified", "unset"].contains(&filter.as_str()) {
                filters.insert(path.clone(), filter.clone());
            }
        }
        Ok(filters)
    }

    /// Applies the changes from `base` to `theirs` to the tree `ours`.
    pub fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<Merged> {
        // Before version 2.40, git can only be given the base as a parent.
        let ours = self.make_scratch_commit(ours, &[base], "Merge base")?;
        self.merge_commits(&ours, theirs)
    }

    fn merge_commits(&self, ours: &str, theirs: &str) -> Result<Merged> {
        let merging = [
            "merge-tree",
            "-z",
            "--name-only",
            "--no-messages",
            ours,
            theirs,
        ];
        let output = self.output(&merging, b"")?;
        let mut fields = fields_of(&output.stdout).into_iter();
        let Some(tree) = fields
            .next()
            .filter(|_| matches!(output.status.code(), Some(0 | 1)))
        else {
            return Err(failure(&merging, &output));
        };
        let mut conflicts = Vec::from_iter(fields);
        // Some conflicts, as over a renamed folder, belong to no one file.
        if !output.status.success() && conflicts.is_empty() {
            conflicts.push(".".into());
        }
        Ok(Merged { tree, conflicts })
    }

    /// Returns whether each pair of commits conflicts.
    pub fn which_conflict(&self, pairs: &[[String; 2]]) -> Result<Vec<bool>> {
        let input = String::from_iter(pairs.iter().map(|pair| pair.join(" ") + "\n"));
        let options = [
            "--stdin",
            "--name-only",
            "--no-messages",
            "--allow-unrelated-histories",
        ];
        let printed = self.bytes(&[&["merge-tree"], &options[..]].concat(), input.as_bytes())?;
        let printed = String::from_utf8_lossy(&printed);
        let results = printed.split_terminator("\0\0");
        Ok(results.map(|result| result.starts_with("0\0")).collect())
    }

    /// Makes a commit for a branch, by the author of `like`. It is signed if the user's are.
    pub fn make_commit(&self, tree: &str, parent: &str, like: &Commit) -> Result<String> {
        let by_author = self.with(|git| {
            git.with_variable("GIT_AUTHOR_NAME", &like.author_name)
                .with_variable("GIT_AUTHOR_EMAIL", &like.author_email)
                .with_variable("GIT_AUTHOR_DATE", &format!("@{}", like.author_date))
        });
        let mut arguments = vec!["commit-tree", tree, "-p", parent];
        if self.signs_commits() {
            self.check_signing_program()?;
            arguments.push("-S");
        }
        by_author.text_with_input(&arguments, like.message.as_bytes())
    }

    /// Makes a commit that is only a means to an end, and so needs no author.
    pub fn make_scratch_commit(&self, tree: &str, parents: &[&str], why: &str) -> Result<String> {
        let anonymous = self.with(|mut git| {
            for role in ["AUTHOR", "COMMITTER"] {
                git = git
                    .with_variable(&format!("GIT_{role}_NAME"), "wstack")
                    .with_variable(&format!("GIT_{role}_EMAIL"), "wstack@localhost");
            }
            git
        });
        let mut arguments = vec!["commit-tree", tree, "-m", why];
        for parent in parents {
            arguments.extend(["-p", parent]);
        }
        anonymous.text(&arguments)
    }

    /// Returns the tree of `commit`, but with these paths as `other` has them.
    pub fn tree_with(&self, commit: &str, paths: &[String], other: &str) -> Result<String> {
        self.build_tree(commit, |index| {
            let options = ["--pathspec-from-file=-", "--pathspec-file-nul"];
            let resetting = [&["reset", "--quiet", other], &options[..]].concat();
            index.bytes(&resetting, &nul_terminated(paths)).map(drop)
        })
    }

    /// Returns the tree that `change` makes of a commit's, in an index of its own.
    pub fn build_tree(
        &self,
        commit: &str,
        change: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<String> {
        let folder = tempfile::TempDir::with_prefix("wstack-index-")
            .map_err(|cause| Error::io("make a temporary folder for git", cause))?;
        let file = folder.path().join("index");
        let index = self.with(|git| {
            git.with_variable("GIT_INDEX_FILE", &file.to_string_lossy())
                .with_variable("GIT_LITERAL_PATHSPECS", "1")
                .with_setting("core.splitIndex", "false")
        });
        index.text(&["read-tree", commit])?;
        change(&index)?;
        index.text(&["write-tree"])
    }

    /// Fails unless git knows who commits.
    pub fn check_identity(&self) -> Result<()> {
        if self
            .output(&["var", "GIT_COMMITTER_IDENT"], b"")?
            .status
            .success()
        {
            return Ok(());
        }
        Err(
            Error::config("git does not know your name and address, so it cannot commit")
                .hint("set `user.name` and `user.email` with `git config --global`"),
        )
    }

    /// Returns whether the user's commits are signed.
    pub fn signs_commits(&self) -> bool {
        let setting = self
            .settings
            .iter()
            .rfind(|setting| setting.key == "commit.gpgsign");
        let is_on = |value: &str| ["true", "yes", "on", "1"].contains(&value);
        setting.is_some_and(|setting| is_on(&setting.value.to_lowercase()))
    }

    fn check_signing_program(&self) -> Result<()> {
        let names_program = |setting: &&Setting| {
            setting.section() == "gpg" && ["program", "defaultkeycommand"].contains(&setting.name())
        };
        let mut programs = self.settings.iter().filter(names_program);
        match programs.find(|setting| setting.is_the_repositorys() && !self.is_trusted) {
            Some(setting) => {
                let message = format!(
                    "the repository's own `{}` would sign the commit",
                    setting.key
                );
                Err(Error::denied(message).hint("run `wstack trust` to let it"))
            }
            None => Ok(()),
        }
    }

    /// Runs a command, and returns what it prints without the last line break.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        self.text_with_input(arguments, b"")
    }

    fn text_with_input(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        let printed = self.bytes(arguments, input)?;
        Ok(String::from_utf8_lossy(&printed).trim_end().into())
    }

    /// Runs a command, and returns what it prints if it succeeds.
    pub fn bytes(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if !output.status.success() {
            return Err(failure(arguments, &output));
        }
        Ok(output.stdout)
    }

    /// Runs a command, whatever comes of it.
    pub fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        self.git.output_blocking(arguments, input, &self.env)
    }

    /// Returns a command that is yet to be started.
    pub fn command(&self, arguments: &[&str]) -> std::process::Command {
        self.git.command(arguments, &self.env)
    }
}

/// Returns the error for a command that has failed, with all that git has said about it.
pub fn failure(arguments: &[&str], output: &Output) -> Error {
    let name = arguments.first().unwrap_or(&"");
    if *name == "merge-tree" && output.status.code() == Some(WRONG_USAGE) {
        return Error::config("this git cannot merge without a checkout")
            .hint("install git 2.39 or later");
    }
    let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    let complaint = keep_ends(complaint, MAX_COMPLAINT_BYTES);
    Error::failed(format!("`git {name}` failed: {complaint}"))
}
