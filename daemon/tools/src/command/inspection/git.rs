//! The forms of git that only read.
//!
//! Git's commands differ in which options take the next word. So no option here takes one, and
//! every word that is not an option is checked as if it were a path.

use std::path::{Path, PathBuf};

use super::options::Arguments;
use super::place::Place;
use super::syntax::Argument;
use crate::command::denied_reads::is_one_of;

/// The options for choosing commits and for showing their changes.
const HISTORY: &str = "-N -b -E -F -i -m -p -q -R -r -s -u -w -z -B? -C? -M? -U? -n? -G? -S? -L? \
    --abbrev? --abbrev-commit --after? --all --all-match --ancestry-path --author? --before? \
    --boundary --branches? --cached --check --cherry --cherry-pick --color? --color-words? \
    --committer? --compact-summary --count --date? --date-order --decorate? --diff-filter? \
    --dirstat? --exit-code --find-copies? --find-renames? --first-parent --follow --format? \
    --full-history --function-context --graph --grep? --histogram --ignore-all-space \
    --ignore-blank-lines --ignore-space-change --invert-grep --left-right --max-count? \
    --merge-base --merges --minimal --name-only --name-status --no-abbrev --no-color \
    --no-commit-id --no-decorate --no-ext-diff --no-merges --no-patch --no-prefix --no-renames \
    --no-textconv --no-walk --not --numstat --oneline --parents --patch --patience --pretty? \
    --quiet --raw --regexp-ignore-case --relative? --remotes? --reverse --shortstat --since? \
    --skip? --source --staged --stat? --summary --tags? --topo-order --unified? --until? \
    --word-diff?";
/// The options with which `git branch` and `git tag` list, whatever their operands.
const LISTING: &str = "--list --contains --no-contains --merged --no-merged --points-at";
const REFERENCES: &str = "-a -r -v --all --remotes --verbose --show-current --no-color --color? \
    --list --contains? --no-contains? --merged? --no-merged? --points-at?";
const GREP: &str = "-N -c -E -e -F -H -h -I -i -L -l -n -o -P -q -v -w -A? -B? -C? --cached \
    --count --extended-regexp --files-with-matches --fixed-strings --heading --ignore-case \
    --line-number --name-only --no-color --untracked --word-regexp";
/// The options that say whether a file holds a text, or show a part of it by name.
const PROBING: &str = "-G -L -S -c -l -q --count --files-with-matches --name-only";

/// Returns the folder in which git works, if it only reads the repository there.
pub fn folder_read_by(mut words: &[Argument], place: &Place<'_>) -> Option<PathBuf> {
    let mut folder = place.folder.to_owned();
    loop {
        words = match words {
            [option, target, rest @ ..] if option.text == "-C" && !target.is_glob => {
                folder = Place::new(&folder, place.cx).resolve(Path::new(&target.text))?;
                rest
            }
            [option, rest @ ..] if is_one_of("--no-pager --no-optional-locks", &option.text) => {
                rest
            }
            _ => break,
        };
    }
    let (verb, words) = words.split_first()?;
    // The shell expands patterns in its own folder.
    if folder != place.folder && words.iter().any(|word| word.is_glob) {
        return None;
    }
    // A format that shows a signature starts gpg.
    let shows_signature = |word: &Argument| {
        let mut placeholders = word.text.split('%').skip(1);
        placeholders.any(|rest| {
            let name = rest.trim_start_matches(['+', '-', ' ', '(', '*']);
            name.starts_with('G') || name.starts_with("signature")
        })
    };
    let sorts_by_signature = words.iter().any(|word| word.text.starts_with("--sort"))
        && words.iter().any(|word| word.text.contains("signature"));
    if sorts_by_signature || words.iter().any(shows_signature) {
        return None;
    }
    only_reads(&verb.text, words, &Place::new(&folder, place.cx))?.then_some(folder)
}

fn only_reads(verb: &str, words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let action = words.first().map_or("", |word| word.text.as_str());
    let options = match (verb, action) {
        ("branch" | "tag", _) => return only_lists(verb, words, place),
        ("diff" | "diff-tree" | "log" | "rev-list" | "show", _) => HISTORY,
        ("stash", "list" | "show") | ("reflog", "show") => HISTORY,
        // Its operand may be an action, such as `expire`.
        ("reflog", _) if words.iter().all(|word| word.text.starts_with('-')) => HISTORY,
        ("blame", _) => "-e -l -s -w -C? -M? -L? --date? --line-porcelain --porcelain",
        ("cat-file", _) => "-e -p -s -t",
        ("check-ignore", _) => "-q -v",
        ("describe", _) => "--abbrev? --all --always --dirty? --exact-match --long --match? --tags",
        ("for-each-ref", _) => "--contains? --count? --format? --merged? --sort?",
        ("grep", _) => GREP,
        ("ls-files", _) => {
            "-c -d -i -m -o -s -u -z --cached --deleted --error-unmatch --exclude-standard \
             --full-name --ignored --modified --others --stage --unmerged"
        }
        ("ls-tree", _) => "-d -l -r -t -z --full-tree --long --name-only",
        ("merge-base", _) => "-a --all --fork-point --is-ancestor --octopus",
        ("remote", "get-url") | ("worktree", "list") => "--porcelain --push",
        ("remote", "" | "-v" | "--verbose") if words.len() < 2 => "-v --verbose",
        ("rev-parse", _) => {
            "-q --abbrev-ref? --absolute-git-dir --git-common-dir --git-dir \
             --is-inside-work-tree --quiet --short? --show-cdup --show-prefix --show-toplevel \
             --symbolic-full-name --verify"
        }
        ("shortlog", _) => "-N -e -n -s --all --no-merges --numbered --since? --summary",
        ("show-ref", _) => "--heads --quiet --tags --verify",
        ("status", _) => {
            "-b -s -z -u? --branch --ignored? --long --porcelain? --short --show-stash \
             --untracked-files?"
        }
        _ => return None,
    };
    let arguments = Arguments::read(words, options, place)?;
    let probes = arguments.has(PROBING) && (verb == "grep" || arguments.has("-G -L -S"));
    if probes && place.cx.has_rules_against_reading() {
        return None;
    }
    Some(arguments.operands.iter().all(|word| place.holds(word)))
}

/// Whether `git branch` or `git tag` lists. With a name and no such option, each makes a new one.
fn only_lists(verb: &str, words: &[Argument], place: &Place<'_>) -> Option<bool> {
    // Without a value attached, these would take the next word, which may be the one that lists.
    let lacks_value = |word: &Argument| is_one_of("--format --sort", &word.text);
    if words.iter().any(lacks_value) {
        return None;
    }
    let options = match verb {
        "tag" => REFERENCES.replace("-a -r -v ", "-l -n? "),
        _ => REFERENCES.into(),
    };
    let arguments = Arguments::read(words, &format!("{options} --format? --sort?"), place)?;
    let are_patterns = arguments.has(LISTING) || arguments.has("-l");
    let are_held = arguments.operands.iter().all(|word| place.holds(word));
    Some(arguments.operands.is_empty() || are_patterns && are_held)
}
