//! The files whose content a git command would print. Git itself is asked, since most commands name
//! none.
//!
//! The question is put before the call is approved. So it takes only revisions, paths and harmless
//! options from the command, and runs as any other look at a repository does.

use std::path::{Path, PathBuf};

use wstack_api::shell::{Command, Word, WordKind};
use wstack_api::{Context, Error, Result, blocking, follow_links};
use wstack_toolchain::Repository;

use super::sweep::Sweep;
use super::{check, denial, existing_paths, is_one_of};

const TAKING_VALUES: &str = "-n -S -G -L -e -f -A -B -C -o --max-count --skip --since --until --after --before \
    --author --grep --output --prefix";
/// Options that have a diff's lines printed.
const PATCH_OPTIONS: &str =
    "-p -u -U -c -L --patch --unified --cc --word-diff --color-words --dd --binary --check";
/// Options that have only names or counts printed, unless one of the above is there too.
const SUMMARY_OPTIONS: &str = "--stat --numstat --shortstat --dirstat --name-only --name-status --raw --summary --quiet --no-patch -s";
/// Options that choose which commits or changes are shown. They are passed on.
const CHOOSING_OPTIONS: &str = "--all --branches --tags --remotes --not --cached --staged --merge-base --root \
    --walk-reflogs -g --reflog --follow --first-parent --merges --no-merges --since --until --after --before \
    --author --grep --include-untracked --only-untracked --diff-filter -S -G -n --max-count --skip";
const NAMES: [&str; 5] = [
    "--name-only",
    "--no-renames",
    "--no-relative",
    "--no-ext-diff",
    "-z",
];

/// A git command, from its subcommand on.
struct Invocation<'a> {
    verb: &'a str,
    /// Each with its value, if that is the next word.
    options: Vec<&'a [Word]>,
    /// Revisions or paths.
    operands: Vec<&'a Word>,
    /// What follows `--`.
    paths: &'a [Word],
}

pub async fn refuse(command: &Command, earlier: &[Command], cx: &Context) -> Result<()> {
    let Some(git) = Invocation::of(command).filter(Invocation::shows_content) else {
        return Ok(());
    };
    let directory = command.git_directory().ok_or_else(|| {
        Error::denied(
            "cannot check this command against the deny rules: its folder is only known when it runs",
        )
        .hint("write the folder out plainly")
    })?;
    let mut there = command.clone();
    there.directory = Some(directory.clone());
    let repository = Repository::around(&cx.resolve(&directory), cx).ok();
    let named = existing_paths(&there, &git.places());
    if git.compares_plain_files(repository.as_ref(), &named) {
        let (sweep, cx) = (Sweep::of_everything_in(named), cx.clone());
        return blocking(move || sweep.check("git", &cx)).await;
    }
    let Some(repository) = repository else {
        return Ok(());
    };
    let repository = repository.for_looking(cx).await?;
    let objects = git.named_objects(&repository.root, &directory);
    for path in objects.iter().chain(&staged_by_force(earlier)) {
        check("git", path, cx)?;
    }
    let mut names = git.files_shown(&repository, cx).await?;
    // Those commands have not run yet, and may commit or stage anything that has changed.
    if earlier.iter().any(changes_repository) {
        names.extend(git.uncommitted_files(&repository, cx).await);
    }
    for name in names {
        let path = repository.root.join(&name);
        if let Some(rule) = cx.rule_against_reading(&path) {
            return Err(denial(&rule, &format!("git {}", git.verb), &path, cx).hint(format!(
                "end the command with `-- ':(top,exclude){name}'`; the tools `diff` and `grep` skip denied files"
            )));
        }
    }
    Ok(())
}

fn changes_repository(command: &Command) -> bool {
    let verb = command.subcommand().first().map_or("", |verb| &verb.text);
    command.program() == Some("git") && is_one_of("add commit stash update-index", verb)
}

/// The files that `git add --force` is given, which git would not list as changed.
fn staged_by_force(commands: &[Command]) -> Vec<PathBuf> {
    let is_forced = |command: &&Command| {
        command
            .arguments()
            .iter()
            .any(|word| is_one_of("-f --force", &word.text))
    };
    let forced = commands
        .iter()
        .filter(|command| changes_repository(command))
        .filter(is_forced);
    forced
        .flat_map(|command| existing_paths(command, command.subcommand()))
        .collect()
}

impl<'a> Invocation<'a> {
    fn of(command: &'a Command) -> Option<Self> {
        let (verb, mut rest) = command.subcommand().split_first()?;
        let mut git = Self {
            verb: &verb.text,
            options: Vec::new(),
            operands: Vec::new(),
            paths: &[],
        };
        while let Some(word) = rest.first() {
            // For `git grep`, `-n` and `-L` are switches.
            let is_switch = git.verb == "grep" && is_one_of("-n -L -G -o", &word.text);
            let takes_value = is_one_of(TAKING_VALUES, &word.text) && !is_switch && rest.len() > 1;
            let (taken, later) = rest.split_at(1 + usize::from(takes_value));
            if word.text == "--" {
                git.paths = later;
                break;
            } else if word.is_option() {
                git.options.push(taken);
            } else {
                git.operands.push(word);
            }
            rest = later;
        }
        if git.verb == "grep" && !git.has("-e -f") && !git.operands.is_empty() {
            git.operands.remove(0);
        }
        Some(git)
    }

    fn has(&self, names: &str) -> bool {
        self.options
            .iter()
            .any(|option| is_named(&option[0], names))
    }

    fn shows_content(&self) -> bool {
        let asks_for_patch =
            self.has(PATCH_OPTIONS) || self.has("--patch-with-stat --patch-with-raw");
        let action = self.operands.first().map_or("", |word| &word.text);
        match self.verb {
            "diff" | "show" => asks_for_patch || !self.has(SUMMARY_OPTIONS) || self.names_an_object(),
            "log" | "whatchanged" | "reflog" | "diff-tree" | "diff-index" | "diff-files" => asks_for_patch,
            "stash" => asks_for_patch && is_one_of("show list", action),
            "status" => self.has("-v --verbose"),
            "commit" => self.has("-v --verbose") && self.has("--dry-run"),
            "grep" => !self
                .has("-l -L -c -q --name-only --files-with-matches --files-without-match --count --quiet"),
            "cat-file" => !self.has("-t -s -e --batch-check"),
            "blame" | "annotate" | "archive" | "format-patch" | "fast-export" | "difftool" => true,
            _ => false,
        }
    }

    fn names_an_object(&self) -> bool {
        self.operands
            .iter()
            .any(|word| path_in_object(word).is_some())
    }

    fn places(&self) -> Vec<Word> {
        let mut places: Vec<_> = self
            .operands
            .iter()
            .copied()
            .chain(self.paths)
            .cloned()
            .collect();
        if places.is_empty() && self.verb == "grep" {
            places.push(Word::literal("."));
        }
        places
    }

    fn compares_plain_files(&self, repository: Option<&Repository>, named: &[PathBuf]) -> bool {
        let is_outside = |path: &PathBuf| {
            repository.is_none_or(|found| !follow_links(path).starts_with(&found.root))
        };
        self.has("--no-index")
            || self.verb == "diff" && named.len() == 2 && named.iter().any(is_outside)
    }

    /// The files in `HEAD:FILE` and `-L 1,9:FILE`, and the one that `blame` is given.
    fn named_objects(&self, root: &Path, directory: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for name in self.operands.iter().filter_map(|word| path_in_object(word)) {
            let is_relative = name.starts_with("./") || name.starts_with("../");
            paths.push(if is_relative {
                directory.join(name)
            } else {
                root.join(name)
            });
        }
        for range in self
            .options
            .iter()
            .filter(|option| is_named(&option[0], "-L"))
        {
            paths.extend(
                range[range.len() - 1]
                    .text
                    .rsplit_once(':')
                    .map(|(_, name)| directory.join(name)),
            );
        }
        if is_one_of("blame annotate", self.verb) {
            paths.extend(self.places().last().map(|file| directory.join(&file.text)));
        }
        paths
    }

    /// From the repository's root. If git cannot answer for this very command, every tracked file
    /// counts.
    async fn files_shown(&self, repository: &Repository, cx: &Context) -> Result<Vec<String>> {
        let mut names = self.files_of_blobs(repository, cx).await;
        let Some(question) = self.question() else {
            return Ok(names);
        };
        let is_plain = self
            .places()
            .iter()
            .all(|word| word.kind != WordKind::Unresolved);
        let answer = if is_plain {
            repository.look_up(&question, cx).await.ok()
        } else {
            None
        };
        let Some(listing) = answer else {
            let paths = if is_plain && !self.paths.is_empty() {
                self.pathspecs()
            } else {
                vec![":/".into()]
            };
            let listing = ["ls-files", "--full-name", "-z", "--"].map(String::from);
            names.extend(
                repository
                    .fields(&[&listing[..], &paths].concat(), cx)
                    .await?,
            );
            return Ok(names);
        };
        for entry in listing.unwrap_or_default().split('\0') {
            // `git grep` puts the revision in front.
            let of_revision = self
                .operands
                .iter()
                .find_map(|word| entry.strip_prefix(&format!("{}:", word.text)));
            names.push(
                of_revision
                    .unwrap_or(entry)
                    .trim_start_matches('\n')
                    .to_owned(),
            );
        }
        names.retain(|name| !name.is_empty());
        Ok(names)
    }

    /// The arguments that make git list what the command would show. `None` if it names all of that
    /// itself.
    fn question(&self) -> Option<Vec<String>> {
        let mut revisions: Vec<_> = self
            .operands
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        let history = ["log", "--format=", "--no-show-signature"];
        let one_commit = ["show", "--format=", "--no-show-signature"];
        let start: &[&str] = match self.verb {
            "blame" | "annotate" => return None,
            "cat-file" if !self.has("--batch --batch-command --batch-all-objects") => return None,
            "log" if self.has("-L") => return None,
            "show" => {
                revisions.retain(|revision| !revision.contains(':'));
                if revisions.is_empty() && self.names_an_object() {
                    return None;
                }
                &one_commit
            }
            "diff-tree" if revisions.len() < 2 => &one_commit,
            "diff" | "difftool" | "diff-tree" | "diff-index" | "diff-files" => &["diff"],
            "status" | "commit" => &["diff", "HEAD"],
            "log" | "whatchanged" => &history,
            "format-patch" if self.options.iter().any(|option| is_count(&option[0])) => &history,
            "format-patch"
                if revisions.iter().any(|range| range.contains("..")) || self.has("--root") =>
            {
                &history
            }
            "format-patch" => &["log", "--format=", "--no-show-signature", "HEAD", "--not"],
            "stash" if revisions.first() == Some(&"show") => {
                revisions.remove(0);
                &["stash", "show", "--include-untracked"]
            }
            "grep" => &["grep", "-l", "-z", "--full-name", "--no-textconv", "-e", ""],
            "archive" => &["ls-tree", "-r", "--name-only", "--full-name", "-z"],
            _ => {
                revisions.clear();
                &[
                    "log",
                    "--format=",
                    "--no-show-signature",
                    "--all",
                    "--reflog",
                ]
            }
        };
        let mut question: Vec<_> = start.iter().copied().map(String::from).collect();
        match self.verb {
            "archive" => {}
            "grep" => {
                let scopes = [
                    "--cached",
                    "--untracked",
                    "--no-exclude-standard",
                    "--recurse-submodules",
                ];
                question.extend(
                    scopes
                        .into_iter()
                        .filter(|scope| self.has(scope))
                        .map(String::from),
                );
            }
            _ => {
                question.extend(NAMES.map(String::from));
                question.extend(self.choosing_options());
            }
        }
        question.extend(revisions.into_iter().map(String::from));
        if !self.paths.is_empty() {
            question.push("--".into());
            question.extend(self.pathspecs());
        }
        Some(question)
    }

    fn choosing_options(&self) -> Vec<String> {
        let chooses = |option: &&&[Word]| {
            let is_known = option.iter().all(|word| word.kind != WordKind::Unresolved);
            // Git might take such a value for an option of its own.
            let has_odd_value = option[1..].iter().any(Word::is_option);
            is_known
                && !has_odd_value
                && (is_count(&option[0]) || has_exact_name(&option[0], CHOOSING_OPTIONS))
        };
        self.options
            .iter()
            .filter(chooses)
            .copied()
            .flatten()
            .map(|word| word.text.clone())
            .collect()
    }

    fn pathspecs(&self) -> Vec<String> {
        self.paths.iter().map(|word| word.text.clone()).collect()
    }

    /// The names under which git holds the blobs that the command gives by their ids.
    async fn files_of_blobs(&self, repository: &Repository, cx: &Context) -> Vec<String> {
        let is_id =
            |text: &&str| text.len() >= 4 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let mut names = Vec::new();
        for id in self
            .operands
            .iter()
            .filter_map(|word| word.value())
            .filter(is_id)
        {
            if repository
                .text(&["cat-file", "-t", id], cx)
                .await
                .ok()
                .as_deref()
                != Some("blob")
            {
                continue;
            }
            let object = format!("--find-object={id}");
            let history = [
                "log",
                "--format=",
                "--no-show-signature",
                "--all",
                "--reflog",
                &object,
            ];
            for question in [&history[..], &["diff", "--cached", &object]] {
                names.extend(
                    repository
                        .fields(&[question, &NAMES].concat(), cx)
                        .await
                        .unwrap_or_default(),
                );
            }
        }
        names
            .iter()
            .map(|name| name.trim_start_matches('\n').to_owned())
            .collect()
    }

    async fn uncommitted_files(&self, repository: &Repository, cx: &Context) -> Vec<String> {
        let paths = if self.paths.is_empty() {
            vec![":/".into()]
        } else {
            self.pathspecs()
        };
        let unstaged = [
            "ls-files",
            "--full-name",
            "--modified",
            "--others",
            "--exclude-standard",
            "-z",
            "--",
        ];
        let staged = [&["diff", "--cached"][..], &NAMES, &["--"]].concat();
        let mut names = Vec::new();
        for start in [&unstaged[..], &staged] {
            let question: Vec<_> = start
                .iter()
                .copied()
                .chain(paths.iter().map(String::as_str))
                .collect();
            names.extend(repository.fields(&question, cx).await.unwrap_or_default());
        }
        names
    }
}

/// The `FILE` in `HEAD:FILE`, `:FILE` and `:0:FILE`, but not in a pathspec such as `:!FILE`.
fn path_in_object(word: &Word) -> Option<&str> {
    if [":!", ":^", ":(", ":/"]
        .iter()
        .any(|magic| word.text.starts_with(magic))
    {
        return None;
    }
    word.text
        .rsplit_once(':')
        .map(|(_, path)| path)
        .filter(|path| !path.contains('}'))
}

/// As in `-3`.
fn is_count(option: &Word) -> bool {
    option.text[1..].bytes().all(|digit| digit.is_ascii_digit())
}

/// Whether the option is one of these, with or without a value in the same word.
fn has_exact_name(option: &Word, names: &str) -> bool {
    let name = option.text.split('=').next().unwrap_or_default();
    let with_value = option
        .text
        .get(..2)
        .filter(|short| is_one_of("-n -S -G", short));
    is_one_of(names, with_value.unwrap_or(name))
}

/// Likewise, and also within a group of short options such as `-pw`.
fn is_named(option: &Word, names: &str) -> bool {
    if option.text.starts_with("--") {
        return has_exact_name(option, names);
    }
    let mut letters = option.text[1..]
        .split_inclusive(['S', 'G', 'L', 'U', 'e'])
        .next()
        .unwrap_or_default()
        .chars();
    letters.any(|letter| is_one_of(names, &format!("-{letter}")))
}
