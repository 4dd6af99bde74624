//! A git command, and the branches of the repository that it acts on.

use std::path::PathBuf;

use wstack_api::shell::{Command, Word, options};
use wstack_api::{Context, Error, Exit, Result};

pub struct Git {
    directory: PathBuf,
    /// What an option or a variable chooses in place of the directory's repository.
    git_dir: Option<String>,
    /// From the subcommand on.
    words: Vec<Word>,
}

#[derive(Default)]
pub struct Repository {
    /// `None` when detached, before the first commit, and outside a repository.
    pub current: Option<String>,
    previous: Option<String>,
    pub branches: Vec<String>,
    pub had_one_branch: bool,
}

impl Git {
    pub fn of(command: &Command, cx: &Context) -> Self {
        let git_dir = options::value_of(command.leading_options(), &["--git-dir"])
            .or_else(|| options::value_of(&command.assignments, &["GIT_DIR"]));
        Self {
            directory: command
                .git_directory()
                .unwrap_or_else(|| cx.workspace().cwd.clone()),
            git_dir: git_dir
                .map(|word| word.text)
                .or_else(|| cx.env().get("GIT_DIR").map(Into::into)),
            words: command.subcommand().into(),
        }
    }

    pub fn verb(&self) -> &str {
        self.words.first().map_or("", |word| &word.text)
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// A commit message that reads like an option is not one.
    pub fn has(&self, flags: &[&str]) -> bool {
        let is_message = |before: &Word| {
            before.is_option() && (before.text.ends_with('m') || before.text == "--message")
        };
        self.words
            .windows(2)
            .any(|pair| flags.contains(&&*pair[1].text) && !is_message(&pair[0]))
    }

    /// Equal for commands that act on the same checkout.
    pub fn place(&self, cx: &Context) -> (PathBuf, Option<String>) {
        let directory = cx.resolve(&self.directory);
        let top = directory
            .absolute()
            .ancestors()
            .find(|it| it.join(".git").exists() || !it.exists());
        (
            top.unwrap_or(directory.absolute()).into(),
            self.git_dir.clone(),
        )
    }

    pub async fn repository(&self, cx: &Context) -> Result<Repository> {
        let listing = self
            .ask(
                &[
                    "for-each-ref",
                    "--format=%(HEAD)%(refname:lstrip=2)",
                    "refs/heads",
                ],
                cx,
            )
            .await?;
        let branches: Vec<_> = listing
            .lines()
            .filter_map(|line| Some(line.get(1..)?.to_owned()))
            .collect();
        let current = listing
            .lines()
            .find_map(|line| line.strip_prefix('*'))
            .map(String::from);
        Ok(Repository {
            current,
            previous: None,
            had_one_branch: branches.len() <= 1,
            branches,
        })
    }

    /// Empty where git has no answer, as outside a repository; the guarded command would fail there
    /// too.
    async fn ask(&self, arguments: &[&str], cx: &Context) -> Result<String> {
        if !self.directory.is_dir() {
            return Ok(String::new());
        }
        let mut git = wstack_api::git::Git::for_looking(&self.directory, cx.env(), false);
        if let Some(git_dir) = &self.git_dir {
            git = git.with_git_dir(git_dir);
        }
        let finished = cx.run(git.process(arguments)).await?;
        match finished.exit {
            Exit::Code(_) => Ok(finished.stdout.text()),
            _ => Err(Error::failed("git did not finish")),
        }
    }
}

impl Repository {
    /// Assumes that the command succeeds.
    pub fn follow(&mut self, git: &Git) {
        let operands = options::operands(git.arguments(), &[]);
        let created = options::value_of(
            git.arguments(),
            &["-b", "-B", "-c", "-C", "--create", "--orphan", "-qb", "-qc"],
        );
        let next = match (git.verb(), created, &operands[..]) {
            ("switch" | "checkout", Some(name), _) => Some(name.text),
            ("switch" | "checkout", ..) if git.has(&["--detach", "-d"]) => None,
            ("switch" | "checkout", _, [only]) if only.text == "-" => self.previous.take(),
            ("switch", _, [name]) => Some(name.text.clone()),
            ("checkout", _, [name])
                if !git.has(&["--"]) && !git.directory.join(&name.text).exists() =>
            {
                Some(name.text.clone())
            }
            ("branch", _, [name]) if git.has(&["-m", "-M", "--move"]) && self.current.is_some() => {
                Some(name.text.clone())
            }
            _ => return,
        };
        self.previous = std::mem::replace(&mut self.current, next);
    }
}
