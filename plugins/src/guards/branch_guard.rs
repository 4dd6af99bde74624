mod repository;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::BeforeTool;
use wstack_api::shell::{Word, options};
use wstack_api::{Context, Hook, Host, Plugin, Registry, Result, Verdict};

use self::repository::{Git, Repository};
use super::{Mode, Objections, name_matches};

pub struct BranchGuard {
    config: Config,
    objections: Objections,
}

/// Keeps commits, merges and pushes off protected branches.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The protected branches, whose names may end in `*`. Without it: `main` and `master`.
    branches: Option<Vec<String>>,
    /// `block` by default. Until this or `branches` is set, a repository with only one branch gets
    /// a warning instead.
    mode: Option<Mode>,
    /// Guard against `git commit` on a protected branch.
    #[default(true)]
    block_commit: bool,
    /// Guard against `git push` to a protected branch.
    #[default(true)]
    block_push: bool,
    /// Guard against `git merge` on a protected branch.
    #[default(true)]
    block_merge: bool,
}

impl Config {
    fn protects(&self, branch: &str) -> bool {
        match &self.branches {
            Some(patterns) => patterns.iter().any(|pattern| name_matches(pattern, branch)),
            None => branch == "main" || branch == "master",
        }
    }
}

/// Returns whether branch-guard's options protect a branch. Options that cannot be read protect
/// all.
pub fn is_protected_branch(branch: &str, options: &Value) -> bool {
    let config = wstack_api::schema::deserialize::<Config>(options);
    config.ok().is_none_or(|config| config.protects(branch))
}

impl Plugin for BranchGuard {
    const NAME: &str = "branch-guard";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            objections: Objections::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .status_tool("branch_guard_status");
    }
}

impl Hook<BeforeTool> for BranchGuard {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let mut invocations = Vec::new();
        for command in call
            .effects
            .commands()
            .filter(|command| command.program() == Some("git"))
        {
            invocations.push(Git::of(command, cx));
        }
        if !invocations
            .iter()
            .any(|git| matches!(git.verb(), "commit" | "merge" | "push"))
        {
            return Ok(Verdict::Continue);
        }
        // Earlier commands of the same call may change the branch that later ones act on.
        let (mut repositories, mut warning) = (HashMap::new(), None);
        for git in &invocations {
            let repository = match repositories.entry(git.place(cx)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(git.repository(cx).await?),
            };
            match self.objection(git, repository) {
                Some(reason) if self.mode(repository) == Mode::Block => {
                    return Ok(self.objections.raise(Mode::Block, reason));
                }
                reason => warning = warning.or(reason),
            }
            repository.follow(git);
        }
        Ok(warning.map_or(Verdict::Continue, |reason| {
            self.objections.raise(Mode::Warn, reason)
        }))
    }
}

impl BranchGuard {
    fn mode(&self, repository: &Repository) -> Mode {
        let has_nowhere_else = self.config.branches.is_none() && repository.had_one_branch;
        self.config.mode.unwrap_or(if has_nowhere_else {
            Mode::Warn
        } else {
            Mode::Block
        })
    }

    fn objection(&self, git: &Git, repository: &Repository) -> Option<String> {
        let current = || {
            repository
                .current
                .as_deref()
                .filter(|branch| self.config.protects(branch))
        };
        match git.verb() {
            _ if git.has(&["--dry-run", "--help", "--abort", "--quit"]) => None,
            "commit" if self.config.block_commit => current().map(|branch| {
                format!("this commits on the protected branch `{branch}`. Use `git switch -c <name>`, which keeps your changes, and commit there")
            }),
            "merge" if self.config.block_merge => current().filter(|branch| !catches_up(git, branch)).map(|branch| {
                format!("this merges into the protected branch `{branch}`. Push your branch, and leave the merge to the user")
            }),
            "push" if self.config.block_push && !git.has(&["-n"]) => {
                pushed(git, repository).into_iter().find(|branch| self.config.protects(branch)).map(|branch| {
                    format!("this pushes to the protected branch `{branch}`. Push a branch of your own with `git push -u origin <name>`")
                })
            }
            _ => None,
        }
    }
}

/// `git merge --ff-only origin/main` on `main` is a pull.
fn catches_up(git: &Git, branch: &str) -> bool {
    let is_its_remote = |word: &&Word| {
        word.text
            .split_once('/')
            .is_some_and(|(_, name)| name == branch)
            || word.text.starts_with("@{u")
    };
    git.has(&["--ff-only"])
        && options::operands(git.arguments(), &[])
            .iter()
            .all(is_its_remote)
}

/// The remote branches that a push would change.
fn pushed(git: &Git, repository: &Repository) -> Vec<String> {
    let has_wildcard = git
        .arguments()
        .iter()
        .any(|word| word.text.ends_with("heads/*"));
    if has_wildcard || git.has(&["--all", "--branches", "--mirror"]) {
        return repository.branches.clone();
    }
    let operands = options::operands(
        git.arguments(),
        &["-o", "--push-option", "--repo", "--receive-pack", "--exec"],
    );
    let refspecs = operands.get(1..).unwrap_or_default();
    if refspecs.is_empty() {
        return repository
            .current
            .iter()
            .filter(|_| !git.has(&["--tags"]))
            .cloned()
            .collect();
    }
    let destination = |refspec: &&Word| match refspec
        .text
        .rsplit(':')
        .next()
        .unwrap_or_default()
        .trim_start_matches('+')
    {
        name if name == "HEAD" || name == "@" || name.contains(['$', '`']) => {
            repository.current.clone()
        }
        name => Some(
            name.trim_start_matches("refs/")
                .trim_start_matches("heads/")
                .to_owned(),
        ),
    };
    refspecs.iter().filter_map(destination).collect()
}
