//! Git commands that throw away work that was never committed, and the files that they would reach.

use std::path::{Path, PathBuf};

use wstack_api::shell::{Command, Word, WordKind, options};
use wstack_api::{follow_links, with_slashes};
use wstack_protocol::Result;

use super::folders::name_of;
use super::{Site, listing};

/// A git command that may throw away uncommitted work.
pub struct Discard {
    /// The top of the repository that it works in: the project, or one inside it.
    repository: PathBuf,
    reach: Reach,
}

enum Reach {
    /// Uncommitted changes to tracked files, in submodules too.
    Changes,
    /// Untracked files, as these arguments of `git ls-files` pick them.
    Untracked {
        selection: Vec<String>,
        with_repositories: bool,
    },
    /// Everything that submodules have not committed.
    Submodules,
}

impl Discard {
    /// Returns what a command discards in the project at `root`, if it is such a command.
    pub fn by(command: &Command, root: &Path) -> Option<Self> {
        let (verb, arguments) = command
            .subcommand()
            .split_first()
            .filter(|_| command.program() == Some("git"))?;
        let directory = follow_links(&command.git_directory().unwrap_or_else(|| root.into()));
        let mut folders = directory
            .ancestors()
            .take_while(|folder| folder.starts_with(root));
        let repository = folders.find(|folder| folder.join(".git").exists())?;

        let has = |names: &[&str]| {
            arguments
                .iter()
                .any(|word| names.contains(&word.text.as_str()))
        };
        let is_forced = has(&["--force", "--discard-changes"]) || count_flag(arguments, 'f') > 0;
        let reach = match verb.text.as_str() {
            "reset" if has(&["--hard", "--merge"]) => Reach::Changes,
            "checkout" if is_forced || has(&["--"]) || names_files(arguments, &directory) => {
                Reach::Changes
            }
            "restore" => Reach::Changes,
            "switch" | "rm" | "checkout-index" if is_forced => Reach::Changes,
            "read-tree" if has(&["--reset"]) => Reach::Changes,
            "merge" | "rebase" | "cherry-pick" | "revert" | "am" if has(&["--abort", "--skip"]) => {
                Reach::Changes
            }
            "submodule"
                if has(&["deinit"]) || arguments.iter().any(|word| word.text.contains("clean")) =>
            {
                Reach::Submodules
            }
            "submodule" if is_forced || has(&["foreach"]) => Reach::Changes,
            "clean" if !has(&["--dry-run"]) && count_flag(arguments, 'n') == 0 => {
                Reach::Untracked {
                    selection: clean_selection(arguments, directory.strip_prefix(repository).ok()?),
                    with_repositories: count_flag(arguments, 'f') + usize::from(has(&["--force"]))
                        > 1,
                }
            }
            _ => return None,
        };
        Some(Self {
            repository: repository.into(),
            reach,
        })
    }

    /// Asks git for the files and folders that are at stake, and returns their names from the
    /// project's root.
    pub fn at_stake(&self, site: &Site) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        match &self.reach {
            Reach::Changes => {
                for repository in with_submodules(&self.repository, site)? {
                    paths.extend(changes_in(&repository, site)?);
                }
            }
            Reach::Untracked {
                selection,
                with_repositories,
            } => {
                paths = untracked_in(&self.repository, selection, site)?;
                paths.retain(|path| *with_repositories || !path.join(".git").exists());
            }
            Reach::Submodules => {
                for submodule in with_submodules(&self.repository, site)?.into_iter().skip(1) {
                    paths.extend(changes_in(&submodule, site)?);
                    paths.extend(untracked_in(&submodule, &[], site)?);
                }
            }
        }
        Ok(paths
            .iter()
            .filter_map(|path| name_of(path.strip_prefix(&site.root).ok()?))
            .collect())
    }
}

/// Counts a short option, also where it stands among others as in `-fdx`.
fn count_flag(arguments: &[Word], flag: char) -> usize {
    let options = arguments.iter().take_while(|word| word.text != "--");
    let clusters = options.filter(|word| word.is_option() && !word.text.starts_with("--"));
    // What follows `e` is a pattern.
    clusters
        .flat_map(|word| word.text.chars().take_while(|letter| *letter != 'e'))
        .filter(|letter| *letter == flag)
        .count()
}

/// Whether `git checkout` may have been given files, and not only a branch.
fn names_files(arguments: &[Word], directory: &Path) -> bool {
    options::operands(arguments, &["-b", "-B"])
        .iter()
        .any(|word| {
            let is_pattern = word.kind != WordKind::Literal || word.text.contains(['*', ':']);
            is_pattern || directory.join(&word.text).exists()
        })
}

/// Returns the arguments with which `git ls-files` lists what this `git clean` removes.
fn clean_selection(arguments: &[Word], folder: &Path) -> Vec<String> {
    let mut selection = Vec::new();
    let only_ignored = count_flag(arguments, 'X') > 0;
    if only_ignored {
        selection.push("--ignored".to_owned());
    }
    if count_flag(arguments, 'x') == 0 {
        selection.push("--exclude-standard".into());
    }
    for (index, word) in arguments.iter().enumerate() {
        let pattern = match word.text.as_str() {
            "-e" | "--exclude" => arguments.get(index + 1).map(|next| next.text.as_str()),
            text => text
                .strip_prefix("--exclude=")
                .or_else(|| text.strip_prefix("-e")),
        };
        selection.extend(pattern.map(|pattern| format!("--exclude={pattern}")));
    }
    selection.push("--".into());
    let operands = options::operands(arguments, &["-e", "--exclude"]);
    let is_plain = |word: &&Word| word.kind != WordKind::Unresolved && !word.text.starts_with(':');
    if !operands.iter().all(is_plain) {
        selection.push(".".into());
    } else if operands.is_empty() {
        selection.push(with_slashes(folder));
    } else {
        selection.extend(
            operands
                .iter()
                .map(|word| with_slashes(&folder.join(&word.text))),
        );
    }
    selection
}

/// Returns a repository, and then its submodules that are checked out, at any depth.
fn with_submodules(repository: &Path, site: &Site) -> Result<Vec<PathBuf>> {
    let mut repositories = vec![repository.to_owned()];
    let Some(git) = site
        .git_at(repository)
        .filter(|_| repository.join(".gitmodules").exists())
    else {
        return Ok(repositories);
    };
    for name in git.submodules()? {
        let submodule = repository.join(name);
        if follow_links(&submodule) == submodule {
            repositories.extend(with_submodules(&submodule, site)?);
        }
    }
    Ok(repositories)
}

fn changes_in(repository: &Path, site: &Site) -> Result<Vec<PathBuf>> {
    let Some(git) = site.git_at(repository) else {
        return Ok(Vec::new());
    };
    Ok(listing::uncommitted(&git)?
        .iter()
        .map(|name| repository.join(name))
        .collect())
}

fn untracked_in(repository: &Path, selection: &[String], site: &Site) -> Result<Vec<PathBuf>> {
    let Some(git) = site.git_at(repository) else {
        return Ok(Vec::new());
    };
    Ok(listing::untracked(&git, selection)?
        .iter()
        .map(|name| repository.join(name))
        .collect())
}
