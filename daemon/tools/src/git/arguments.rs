//! From typed inputs to command lines. No input can become an option.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Context, Error, Result};

use crate::input::{self, List};

/// Runs a git command by its typed inputs: status, history, commits, branches, stashes, remotes and
/// worktrees.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub command: Command,
    /// For status, log, diff, checkout, stash and reset: only these. `commit` adds and commits only
    /// these, and without them commits what is staged.
    pub files: Option<List>,
    /// For commit and stash.
    message: Option<String>,
    /// A branch or revision. `branch` creates it, or lists all without it; push, pull and fetch
    /// take it as `origin`'s.
    pub branch: Option<String>,
    /// For log; `stat` also for diff.
    pub format: Option<Format>,
    /// For log; 20 by default.
    limit: Option<NonZeroUsize>,
    /// Only say what would happen.
    #[serde(rename = "dry_run")]
    dry_run: Option<bool>,
    /// `push` by default.
    stash_action: Option<StashAction>,
    /// `list` by default.
    worktree_action: Option<WorktreeAction>,
    /// A directory in the project.
    worktree_path: Option<String>,
    /// For checkout and worktree: create `branch`.
    new_branch: Option<bool>,
    /// For branch, checkout, worktree, and push, where it means `--force-with-lease`.
    force: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Status,
    Log,
    Diff,
    Commit,
    Branch,
    Checkout,
    Stash,
    Push,
    Pull,
    Fetch,
    Reset,
    Worktree,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Short,
    Oneline,
    Stat,
    Graph,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum StashAction {
    Push,
    Pop,
    List,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum WorktreeAction {
    List,
    Add,
    Remove,
    Prune,
}

/// The inputs that a command has not used yet. Ignoring one could do more than was asked.
struct Unused {
    files: Vec<String>,
    message: Option<String>,
    branch: Option<String>,
    worktree_path: Option<String>,
    new_branch: bool,
    force: bool,
}

impl Request {
    /// A dry run of a command that would change something, and that git cannot rehearse.
    pub fn is_only_described(&self) -> bool {
        use Command::*;
        self.dry_run == Some(true) && !matches!(self.command, Status | Log | Diff | Push | Fetch)
    }

    /// The arguments that make git list the files whose changes this would throw away, if it would.
    pub fn listing_of_discarded(&self, cx: &Context) -> Result<Option<Vec<String>>> {
        let files = pathspecs(self.files.clone(), "files", cx)?;
        let discards =
            self.command == Command::Checkout && (!files.is_empty() || self.force == Some(true));
        let source = self
            .branch
            .clone()
            .filter(|it| !it.is_empty() && !files.is_empty())
            .or(files.is_empty().then(|| "HEAD".into()));
        let listing = words(&[
            "diff",
            "--name-only",
            "--no-renames",
            "--no-relative",
            "--ignore-submodules",
            "-z",
        ]);
        Ok(discards.then(|| [listing, Vec::from_iter(source), words(&["--"]), files].concat()))
    }

    /// Each starts with `git`.
    pub fn commands(&self, cx: &Context) -> Result<Vec<Vec<String>>> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mut unused = Unused {
            files: pathspecs(self.files.clone(), "files", cx)?,
            message: given(&self.message),
            branch: given(&self.branch)
                .map(|name| revision("branch", &name))
                .transpose()?,
            worktree_path: pathspecs(
                given(&self.worktree_path).map(|it| List::Apart(vec![it])),
                "worktreePath",
                cx,
            )?
            .pop(),
            new_branch: self.new_branch == Some(true),
            force: self.force == Some(true),
        };
        let name = format!("{:?}", self.command).to_lowercase();
        // `git commit` takes a file that has gone by itself, and `git add` would fail on it.
        let mut present = unused.files.clone();
        present.retain(|file| {
            cx.workspace().cwd.join(file).symlink_metadata().is_ok() || file.contains(['*', '?'])
        });
        let adding = (self.command == Command::Commit && !present.is_empty())
            .then(|| [words(&["git", "add", "--"]), present].concat());
        let arguments = self.arguments(&mut unused).map_err(|field| {
            Error::invalid(format!("`git {name}` needs `{field}`"))
                .hint("call it again with that input")
        })?;
        if let Some(field) = unused.first() {
            return Err(
                Error::invalid(format!("`{field}` does not apply to this `git {name}`"))
                    .hint("leave it out; `bash` runs any git command"),
            );
        }
        Ok(adding
            .into_iter()
            .chain([[words(&["git", &name]), arguments.concat()].concat()])
            .collect())
    }

    /// The error is the name of a missing input.
    fn arguments(&self, unused: &mut Unused) -> Result<Vec<Vec<String>>, &'static str> {
        let rehearsal = flag(self.dry_run == Some(true), "--dry-run");
        Ok(match self.command {
            Command::Status => {
                vec![
                    words(&["--short", "--branch", "--ignore-submodules=dirty"]),
                    unused.files(),
                ]
            }
            Command::Log => {
                let dated = ["--format=%h %ad %an: %s%d", "--date=short"];
                let format = match self.format.unwrap_or(Format::Short) {
                    Format::Short => words(&dated),
                    Format::Oneline => words(&["--oneline"]),
                    Format::Stat => words(&[
                        dated[0],
                        dated[1],
                        "--stat",
                        "--no-textconv",
                        "--no-ext-diff",
                    ]),
                    Format::Graph => words(&["--graph", "--oneline", "--decorate"]),
                };
                let limit = self.limit.map_or(20, NonZeroUsize::get).min(10_000);
                vec![
                    vec![format!("-n{limit}")],
                    format,
                    unused.branch(),
                    unused.files(),
                ]
            }
            Command::Diff | Command::Reset => vec![unused.branch(), unused.files()],
            Command::Commit => {
                vec![
                    vec!["-m".into(), unused.message.take().ok_or("message")?],
                    unused.files(),
                ]
            }
            Command::Branch if unused.branch.is_none() => vec![words(&["--list", "-vv"])],
            Command::Branch => {
                unused.new_branch = false;
                vec![unused.force("--force"), unused.branch()]
            }
            Command::Checkout | Command::Worktree
                if unused.new_branch && unused.branch.is_none() =>
            {
                return Err("branch");
            }
            Command::Checkout if unused.branch.is_none() && unused.files.is_empty() => {
                return Err("branch");
            }
            Command::Checkout => {
                vec![
                    unused.force("--force"),
                    unused.new_branch(),
                    unused.branch(),
                    unused.files(),
                ]
            }
            Command::Stash => match self.stash_action.unwrap_or(StashAction::Push) {
                StashAction::Push => {
                    let message = unused.message.take().map(|text| vec!["-m".into(), text]);
                    vec![
                        words(&["push"]),
                        message.unwrap_or_default(),
                        unused.files(),
                    ]
                }
                StashAction::Pop => vec![words(&["pop"])],
                StashAction::List => vec![words(&["list"])],
            },
            Command::Push => {
                let tracking = flag(unused.branch.is_some(), "--set-upstream");
                vec![
                    rehearsal,
                    unused.force("--force-with-lease"),
                    tracking,
                    unused.remote_branch(),
                ]
            }
            Command::Pull => vec![words(&["--no-edit"]), unused.remote_branch()],
            Command::Fetch => vec![rehearsal, unused.remote_branch()],
            Command::Worktree => {
                let mut path = || {
                    unused
                        .worktree_path
                        .take()
                        .map(|path| vec![path])
                        .ok_or("worktreePath")
                };
                match self.worktree_action.unwrap_or(WorktreeAction::List) {
                    WorktreeAction::List => vec![words(&["list"])],
                    WorktreeAction::Prune => vec![words(&["prune", "--verbose"])],
                    WorktreeAction::Remove => {
                        vec![words(&["remove"]), path()?, unused.force("--force")]
                    }
                    WorktreeAction::Add => {
                        vec![
                            words(&["add"]),
                            path()?,
                            unused.force("--force"),
                            unused.new_branch(),
                            unused.branch(),
                        ]
                    }
                }
            }
        })
    }
}

impl Unused {
    /// The `--` also keeps a branch from being taken for a file.
    fn files(&mut self) -> Vec<String> {
        [words(&["--"]), std::mem::take(&mut self.files)].concat()
    }

    fn branch(&mut self) -> Vec<String> {
        Vec::from_iter(self.branch.take())
    }

    fn remote_branch(&mut self) -> Vec<String> {
        self.branch
            .take()
            .map(|name| vec!["origin".into(), name])
            .unwrap_or_default()
    }

    fn new_branch(&mut self) -> Vec<String> {
        flag(std::mem::take(&mut self.new_branch), "-b")
    }

    fn force(&mut self, option: &str) -> Vec<String> {
        flag(std::mem::take(&mut self.force), option)
    }

    fn first(&self) -> Option<&'static str> {
        let fields = [
            ("files", !self.files.is_empty()),
            ("message", self.message.is_some()),
            ("branch", self.branch.is_some()),
            ("worktreePath", self.worktree_path.is_some()),
            ("newBranch", self.new_branch),
            ("force", self.force),
        ];
        fields
            .into_iter()
            .find(|(_, is_left)| *is_left)
            .map(|(name, _)| name)
    }
}

/// With `:`, `*` or `+` it could name a file's content, other branches to overwrite, or a forced
/// push.
pub fn revision(field: &str, name: &str) -> Result<String> {
    if input::operand(field, name)?.contains([':', '*']) || name.starts_with('+') {
        return Err(Error::invalid(format!(
            "`{field}` is not a plain branch or revision: `{name}`"
        ))
        .hint("leave out `:`, `*` and a leading `+`"));
    }
    Ok(name.into())
}

pub fn pathspecs(list: Option<List>, field: &str, cx: &Context) -> Result<Vec<String>> {
    let entries = List::entries(list);
    for entry in &entries {
        if input::operand(field, entry)?.starts_with(':') {
            return Err(Error::invalid(format!(
                "`{field}` starts with `:`, which has a meaning to git: `{entry}`"
            ))
            .hint("give a plain path"));
        }
        if !cx.resolve(entry).is_in_project() {
            return Err(
                Error::denied(format!("`{entry}` leads outside the project"))
                    .hint("name a path in it"),
            );
        }
    }
    Ok(entries)
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

fn flag(is_set: bool, option: &str) -> Vec<String> {
    Vec::from_iter(is_set.then(|| option.into()))
}
