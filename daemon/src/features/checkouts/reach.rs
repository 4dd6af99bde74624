//! Which of the repository's other checkouts a call may change. No process is started to find out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wstack_api::shell::{Command, Word, options};
use wstack_api::{Effects, Environment, ProjectPath, follow_links};

use crate::base::project::{Project, current_branch, linked_worktrees, main_of};

/// Whatever these change is among a call's written paths or its removals, wherever they run.
const JUDGED_BY_THEIR_FILES: &[&str] = &[
    "cp",
    "sed",
    "awk",
    "tree",
    "file",
    "uniq",
    "less",
    "tac",
    "comm",
    "sha256sum",
    "md5sum",
    "pushd",
    "popd",
];
/// Git commands that change no checkout, beside those that are read-only.
const GIT_LOOKS: &[&str] = &[
    "merge-base",
    "rev-list",
    "ls-tree",
    "cat-file",
    "for-each-ref",
    "show-ref",
    "diff-tree",
    "check-ignore",
    "cherry",
    "archive",
    "fetch",
    "ls-remote",
    // Its target is judged, and not where it runs.
    "worktree",
];
const WORKTREE_VALUES: &[&str] = &["-b", "-B", "--reason"];

/// Returns the repository's checkouts, besides the project's own, that these effects may change.
pub fn other_checkouts(
    effects: &Effects,
    project: &Project,
    env: &Environment,
) -> BTreeSet<PathBuf> {
    // `worktree.setup` may link to the main checkout's `node_modules`. To replace the link changes
    // nothing there.
    let replaces_links = effects
        .commands()
        .any(|command| matches!(command.program(), Some("rm" | "unlink" | "mv" | "ln")));
    let is_link = |path: &&ProjectPath| {
        path.link()
            .is_some_and(|name| project.root.join(name).is_symlink())
    };
    let written = effects
        .written_paths()
        .chain(effects.possibly_written_paths());
    let written = written.filter(|path| !replaces_links || !is_link(path));
    let mut touched: Vec<PathBuf> = written.map(|path| path.absolute().into()).collect();
    // Folders that go with all that is in them, a checkout included.
    let mut emptied = Vec::new();
    for removal in effects.scripts().flat_map(|script| script.removals(env)) {
        if removal.is_whole && removal.path.is_dir() {
            emptied.push(removal.path.clone());
        }
        touched.push(removal.path);
    }
    for script in effects.scripts() {
        for (position, command) in script.commands.iter().enumerate() {
            let guessed = script.with_guessed_directory(position, env);
            let command = guessed.as_ref().unwrap_or(command);
            touched.extend(places_of_work(command));
            touched.extend(removed_worktree(command, project));
            touched.extend(checkouts_of_moved_branch(command, project));
            if cleans_nested_repositories(command) {
                emptied.extend(command.git_directory().as_deref().map(follow_links));
            }
        }
        let places = script
            .foreseen
            .iter()
            .flat_map(|foreseen| places_of_work(&foreseen.command));
        touched.extend(places.collect::<BTreeSet<_>>());
    }
    // Files in one folder are in one checkout.
    touched.dedup_by(|path, before| {
        path.parent() == before.parent() && !path.is_dir() && !before.is_dir()
    });

    let mut others: BTreeSet<_> = touched
        .iter()
        .filter_map(|path| other_checkout_around(path, project))
        .collect();
    if !emptied.is_empty() {
        let all = linked_worktrees(&project.main)
            .into_iter()
            .chain([project.main.clone()]);
        let goes = |checkout: &PathBuf| emptied.iter().any(|folder| checkout.starts_with(folder));
        others.extend(all.filter(|checkout| *checkout != project.root && goes(checkout)));
    }
    others
}

/// Whether the call removes the worktree that it runs in, and with it all that is not committed.
pub fn removes_own_worktree(effects: &Effects, project: &Project) -> bool {
    effects
        .commands()
        .any(|command| removed_worktree(command, project).contains(&project.root))
}

/// The worktrees that a `git worktree remove` deletes.
pub fn deleted_by_git(command: &Command, project: &Project) -> Vec<PathBuf> {
    if worktree_operand(command, &["remove"]).is_none() {
        return Vec::new();
    }
    removed_worktree(command, project)
}

/// The folders that `git worktree add` is about to make.
pub fn added_worktrees(effects: &Effects) -> Vec<PathBuf> {
    let added = effects.commands().filter_map(|command| {
        let path =
            worktree_operand(command, &["add"])?.path_from(command.git_directory().as_deref())?;
        Some(follow_links(&path))
    });
    added.filter(|path| !path.join(".git").exists()).collect()
}

/// A submodule or a nested repository belongs to the checkout around it.
fn other_checkout_around(path: &Path, project: &Project) -> Option<PathBuf> {
    let folders = path
        .ancestors()
        .take_while(|folder| *folder != project.root);
    let mut checkouts = folders.filter(|folder| folder.join(".git").exists());
    checkouts
        .find(|checkout| main_of(checkout) == project.main)
        .map(Into::into)
}

/// The folders in which a command may change files that it does not name.
fn places_of_work(command: &Command) -> Vec<PathBuf> {
    let program = command.program().unwrap_or_default();
    if command.is_read_only()
        || JUDGED_BY_THEIR_FILES.contains(&program)
        || only_looks_with_git(command)
    {
        return Vec::new();
    }
    let from =
        |directory: &Option<PathBuf>, word: Option<Word>| word?.path_from(directory.as_deref());
    let places = if program == "git" {
        let directory = command.git_directory();
        let chosen = |option, variable| {
            options::value_of(command.arguments(), &[option])
                .or_else(|| options::value_of(&command.assignments, &[variable]))
        };
        let git_dir = from(&directory, chosen("--git-dir", "GIT_DIR"));
        let work_tree = from(&directory, chosen("--work-tree", "GIT_WORK_TREE"));
        vec![git_dir, work_tree, directory]
    } else {
        let moved = from(
            &command.directory,
            options::value_of(command.arguments(), directory_options(command)),
        );
        vec![
            moved.or_else(|| command.directory.clone()),
            copy_target(command),
        ]
    };
    places
        .iter()
        .flatten()
        .map(|place| follow_links(place))
        .collect()
}

/// The options that make a program work in another folder.
fn directory_options(command: &Command) -> &'static [&'static str] {
    match command.program().unwrap_or_default() {
        "make" | "go" | "pnpm" => &["-C", "--directory", "--dir"],
        "npm" => &["--prefix"],
        "yarn" | "bun" => &["--cwd"],
        "uv" | "poetry" => &["--directory", "--project"],
        "cargo" => &["--manifest-path"],
        "patch" | "unzip" => &["-d", "--directory"],
        "tar" if extracts(command) => &["-C", "--directory"],
        _ => &[],
    }
}

fn extracts(tar: &Command) -> bool {
    let has_letter = |word: &Word| !word.text.starts_with("--") && word.text.contains('x');
    tar.arguments().first().is_some_and(has_letter)
        || tar.arguments().iter().any(|word| word.text == "--extract")
}

fn copy_target(command: &Command) -> Option<PathBuf> {
    if command.program() != Some("rsync") {
        return None;
    }
    options::operands(command.arguments(), &["--exclude", "--include"])
        .pop()?
        .path_from(command.directory.as_deref())
}

fn only_looks_with_git(command: &Command) -> bool {
    let Some((verb, arguments)) = command.subcommand().split_first() else {
        return false;
    };
    let has = |names: &[&str]| {
        arguments
            .iter()
            .any(|word| names.contains(&word.text.as_str()))
    };
    let operands = options::operands(arguments, &[]);
    command.program() == Some("git")
        && match verb.text.as_str() {
            "stash" => has(&["list", "show"]),
            "reflog" => !has(&["expire", "delete"]),
            "remote" => operands.is_empty() || has(&["get-url", "show"]),
            "branch" | "tag" => {
                operands.is_empty() || has(&["--list", "-l", "--contains", "--merged"])
            }
            "config" | "symbolic-ref" => {
                operands.len() <= 1 && !has(&["--unset", "--unset-all", "--delete", "-d"])
            }
            "clean" => !command.wipes_git_changes(),
            verb => GIT_LOOKS.contains(&verb),
        }
}

/// Git takes a worktree's path, or as much of its end as tells it apart.
fn removed_worktree(command: &Command, project: &Project) -> Vec<PathBuf> {
    let Some(named) = worktree_operand(command, &["remove", "move"]) else {
        return Vec::new();
    };
    let mut all = linked_worktrees(&project.main);
    // A name that is only known when it runs, as in a loop over `git worktree list`, may be any of
    // them.
    if let Some(path) = named.path_from(command.git_directory().as_deref()) {
        let path = follow_links(&path);
        all.retain(|worktree| *worktree == path || worktree.ends_with(&named.text));
    }
    all
}

/// Git refuses to move a branch that another checkout is on, except through these.
fn checkouts_of_moved_branch(command: &Command, project: &Project) -> Vec<PathBuf> {
    const FORCING: &[&str] = &["--ignore-other-worktrees", "--update-head-ok", "-B", "-C"];
    let Some((verb, arguments)) = command.subcommand().split_first() else {
        return Vec::new();
    };
    let moved: Vec<_> = match verb.text.as_str() {
        _ if command.program() != Some("git") => return Vec::new(),
        "update-ref" => options::operands(arguments, &["-m"])
            .into_iter()
            .take(1)
            .collect(),
        "checkout" | "switch" | "fetch"
            if arguments
                .iter()
                .any(|word| FORCING.contains(&word.text.as_str())) =>
        {
            // In `checkout -B mine main`, only the first is moved.
            let count = if verb.text == "fetch" { usize::MAX } else { 1 };
            options::operands(arguments, &[])
                .into_iter()
                .take(count)
                .collect()
        }
        _ => return Vec::new(),
    };
    let is_moved = |branch: String| {
        let mut targets = moved.iter().filter_map(|word| word.text.rsplit(':').next());
        targets.any(|target| target.trim_start_matches("refs/heads/") == branch)
    };
    let all = linked_worktrees(&project.main)
        .into_iter()
        .chain([project.main.clone()]);
    all.filter(|checkout| current_branch(checkout).is_some_and(is_moved))
        .collect()
}

fn worktree_operand<'a>(command: &'a Command, actions: &[&str]) -> Option<&'a Word> {
    let [verb, action, rest @ ..] = command.subcommand() else {
        return None;
    };
    if command.program() != Some("git")
        || verb.text != "worktree"
        || !actions.contains(&action.text.as_str())
    {
        return None;
    }
    options::operands(rest, WORKTREE_VALUES).first().copied()
}

/// `git clean` spares a checkout that lies in its own, unless it is forced twice.
fn cleans_nested_repositories(command: &Command) -> bool {
    let forces = |word: &Word| match word.text.strip_prefix("--") {
        Some(long) => usize::from(long == "force"),
        None if word.is_option() => word.text.matches('f').count(),
        None => 0,
    };
    command.wipes_git_changes()
        && command.subcommand()[0].text == "clean"
        && command.subcommand().iter().map(forces).sum::<usize>() > 1
}
