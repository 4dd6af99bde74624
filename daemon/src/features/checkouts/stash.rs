//! A repository has one stash for all of its checkouts, and `git stash pop` takes the newest entry,
//! whoever made it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wstack_api::git::{Filters, Git};
use wstack_api::shell::{Command, Word, options};
use wstack_api::{Context, Effects, follow_links, lock};
use wstack_protocol::Result;

use crate::base::project::BRANCHES;
use crate::base::project::{Project, linked_worktrees};

/// What git calls the branch of an entry that was made on a detached head.
const NO_BRANCH: &str = "(no branch)";

/// The sessions whose call in progress uses a stash. Another checkout's entry would shift the
/// numbers under it.
#[derive(Default)]
pub struct StashUsers(Mutex<HashMap<String, User>>);

struct User {
    main: PathBuf,
    checkout: PathBuf,
}

impl StashUsers {
    /// False if a call in another checkout of the repository is there first.
    fn enter(&self, session_id: &str, project: &Project) -> bool {
        let mut users = lock(&self.0);
        if users
            .values()
            .any(|user| user.main == project.main && user.checkout != project.root)
        {
            return false;
        }
        users.insert(
            session_id.into(),
            User {
                main: project.main.clone(),
                checkout: project.root.clone(),
            },
        );
        true
    }

    /// Notes that a session is not using the stash.
    pub fn leave(&self, session_id: &str) {
        lock(&self.0).remove(session_id);
    }
}

/// Why the call may not use the stash, if so. Git is asked only where there are several checkouts.
pub async fn objection(
    effects: &Effects,
    project: &Project,
    users: &StashUsers,
    cx: &Context,
) -> Result<Option<String>> {
    let is_here = |command: &&Command| {
        command
            .git_checkout()
            .is_none_or(|checkout| checkout == project.root)
    };
    let commands = effects
        .commands()
        .filter(|command| Use::of(command).is_some())
        .filter(is_here);
    let uses: Vec<_> = commands.filter_map(Use::of).collect();
    if uses.is_empty() || linked_worktrees(&project.main).is_empty() {
        return Ok(None);
    }
    if !users.enter(cx.session_id(), project) {
        return Ok(Some(
            "all checkouts of a repository share one stash, and a command in another is using it \
             now. Try again shortly, or put your work aside in a commit"
                .into(),
        ));
    }
    let objection = judge(&uses, project, cx).await;
    if !matches!(objection, Ok(None)) {
        users.leave(cx.session_id());
    }
    objection
}

/// Follows the call's commands on a copy of the stash, in which `true` is an entry of this
/// checkout.
async fn judge(uses: &[Use<'_>], project: &Project, cx: &Context) -> Result<Option<String>> {
    if uses.iter().all(|each| matches!(each, Use::Push(_))) {
        return Ok(None);
    }
    let git = Git::for_looking(&project.root, cx.env(), false).with_work_tree(&project.root);
    let mut stash = ownership(&git, project, cx).await?;
    for each in uses {
        let is_foreign = match *each {
            // With nothing to save, it leaves someone else's entry on top for the `pop` that
            // follows.
            Use::Push(command) => {
                if stash.contains(&false) && !has_changes(command, &git, cx).await? {
                    continue;
                }
                stash.insert(0, true);
                false
            }
            Use::Apply => stash.first() == Some(&false),
            Use::Take(Some(number)) => number < stash.len() && !stash.remove(number),
            Use::Take(None) => stash.contains(&false),
        };
        if is_foreign {
            let advice = match ownership(&git, project, cx)
                .await?
                .iter()
                .position(|is_own| *is_own)
            {
                Some(number) => format!("Your newest is `stash@{{{number}}}`; name it"),
                None => "You have no entry in it".into(),
            };
            return Ok(Some(format!(
                "all checkouts of a repository share one stash, and this would take an entry \
                 that another made. {advice}"
            )));
        }
    }
    Ok(None)
}

#[derive(Clone, Copy)]
enum Use<'a> {
    Push(&'a Command),
    /// Copies the newest entry. To name an entry is a choice, and takes nothing from its owner.
    Apply,
    /// Removes the entry with this number, or any of them.
    Take(Option<usize>),
}

impl<'a> Use<'a> {
    fn of(command: &'a Command) -> Option<Self> {
        let (verb, arguments) = command.subcommand().split_first()?;
        if command.program() != Some("git") || verb.text != "stash" {
            return None;
        }
        let operands = options::operands(arguments, &[]);
        match arguments.first().map_or("", |action| &action.text) {
            "list" | "show" | "create" => None,
            "apply" => (operands.len() == 1).then_some(Self::Apply),
            "pop" | "drop" => Some(Self::Take(number_of(operands.get(1)))),
            "branch" => Some(Self::Take(number_of(operands.get(2)))),
            "clear" => Some(Self::Take(None)),
            _ => Some(Self::Push(command)),
        }
    }
}

fn number_of(entry: Option<&&Word>) -> Option<usize> {
    let Some(entry) = entry else { return Some(0) };
    entry
        .text
        .trim_start_matches("refs/")
        .trim_start_matches("stash@{")
        .trim_end_matches('}')
        .parse()
        .ok()
}

async fn has_changes(push: &Command, git: &Git, cx: &Context) -> Result<bool> {
    let arguments = &push.subcommand()[1..];
    let has_letter = |word: &Word| {
        word.is_option() && !word.text.starts_with("--") && word.text.contains(['u', 'a'])
    };
    let takes_new_files = arguments
        .iter()
        .any(|word| has_letter(word) || word.text == "--include-untracked" || word.text == "--all");
    let mut status = vec!["status", "--porcelain", "--ignore-submodules"];
    status.extend([if takes_new_files { "-unormal" } else { "-uno" }, "--"]);
    let mut operands = options::operands(arguments, &["-m", "--message", "-um", "-qm"])
        .into_iter()
        .peekable();
    // What follows `save` is a message.
    if operands
        .next_if(|action| action.text == "save" || action.text == "store")
        .is_none()
    {
        operands.next_if(|action| action.text == "push");
        status.extend(operands.filter_map(|path| path.value()));
    }
    let mut git = git.clone().without_filters(Filters::All, cx).await?;
    if let Some(directory) = push.git_directory().filter(|directory| directory.is_dir()) {
        git = git.in_directory(&directory);
    }
    Ok(!git.text(&status, cx).await?.is_empty())
}

/// For each entry, newest first, whether this checkout made it. An entry records only its branch.
async fn ownership(git: &Git, project: &Project, cx: &Context) -> Result<Vec<bool>> {
    let entries = git.text(&["stash", "list", "--format=%gs"], cx).await?;
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let checkouts = git.text(&["worktree", "list", "--porcelain"], cx).await?;
    let mut here = HashSet::new();
    let mut elsewhere = HashSet::new();
    for checkout in checkouts.split("\n\n") {
        let field = |name: &str| checkout.lines().find_map(|line| line.strip_prefix(name));
        let is_here =
            field("worktree ").is_some_and(|path| follow_links(Path::new(path)) == project.root);
        let branches = if is_here { &mut here } else { &mut elsewhere };
        branches.insert(field("branch refs/heads/").unwrap_or(NO_BRANCH));
    }
    // Each checkout has its own log of `HEAD`, which a new branch without a commit lacks.
    let moves = git
        .text(
            &[
                "log",
                "--walk-reflogs",
                "-n200",
                "--format=%gs",
                "HEAD",
                "--",
            ],
            cx,
        )
        .await
        .unwrap_or_default();
    here.extend(moves.lines().filter_map(|line| {
        line.strip_prefix("checkout: moving from ")?
            .split(' ')
            .next()
    }));

    let is_main = project.root == project.main;
    let is_own = |entry: &str| {
        let about = entry
            .strip_prefix("WIP on ")
            .or_else(|| entry.strip_prefix("On "))
            .unwrap_or_default();
        let branch = about.split(':').next().unwrap_or_default();
        !elsewhere.contains(branch)
            && (here.contains(branch) || is_main && !branch.starts_with(BRANCHES))
    };
    Ok(entries.lines().map(is_own).collect())
}
