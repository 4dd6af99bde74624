//! Runs the parts of a script that only list files, such as the `find` of `find … | xargs rm`, to
//! learn which files the rest will get.
//!
//! That happens before the call is approved. So only known programs run, from outside the project
//! and with options that start and write nothing, and they look into no file outside the project.
//! The model never sees their output.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use wstack_api::git::{Filters, Git};
use wstack_api::shell::{Command, Foresight, Script, Word, options};
use wstack_api::{Context, Exit, InstalledPrograms, Process, Result, blocking, follow_links};

use super::denied_reads::{is_one_of, may_show_files};

/// For all the rehearsals of one script.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REHEARSALS: usize = 50;
/// Programs that look into no file, whatever their arguments.
const NAMING: &str = "ls echo printf dirname realpath readlink tr";
/// Programs that print a part of their input, or of the files that they are given.
const FILTERING: &str = "cat head tail cut";
const SEARCHING: &str = "grep egrep fgrep rg";
const FIND_ACTIONS: &str = "-delete -exec -ok -fprint -fls -files0-from";
const GIT_OPTIONS: &str = "-- --name-only --name-status --cached --staged --others --modified --deleted \
    --exclude --exclude-standard --ignored --full-name --diff-filter --relative --no-renames --no-commit-id \
    --porcelain --short --untracked --untracked-files --files-with-matches --fixed-strings --ignore-case \
    --extended-regexp --word-regexp --null --show-toplevel --show-cdup --show-prefix --git-dir --git-common-dir \
    --absolute-git-dir --path-format";
const GIT_LETTERS: &str = "cdeilmnorsuwzEFIP";

/// Returns the script with the files and folders that its commands will get.
pub async fn foresee(mut script: Script, cx: &Context) -> Result<Script> {
    if !Foresight::is_needed_by(&script) {
        return Ok(script);
    }
    let cx = cx.clone();
    let runtime = Handle::current();
    blocking(move || {
        let watches_reads = cx.has_rules_against_reading();
        let deadline = Instant::now() + PATIENCE;
        let mut allowance = 0..MAX_REHEARSALS;
        let mut rehearse = |command: &Command, input: Option<&str>| {
            allowance.next()?;
            let time_left = deadline.checked_duration_since(Instant::now())?;
            runtime.block_on(output(command, input, time_left, &cx))
        };
        let is_wanted = |command: &Command| watches_reads && may_show_files(command);
        let foresight = Foresight {
            workspace: cx.workspace(),
            env: cx.env(),
            is_wanted: &is_wanted,
            rehearse: &mut rehearse,
        };
        foresight.fill_in(&mut script);
        Ok(script)
    })
    .await
}

/// Returns what a command prints, or `None` if it is not harmless or does not work.
async fn output(
    command: &Command,
    input: Option<&str>,
    timeout: Duration,
    cx: &Context,
) -> Option<String> {
    let program = command
        .program()
        .filter(|program| *program == command.words[0].text)?;
    let words: Vec<_> = command.words.iter().map(|word| word.text.clone()).collect();
    cx.refuse_if_denied(Script::of_arguments(&words, cx.workspace()))
        .ok()?;
    let mut process = if program == "git" {
        git_process(command, cx).await?
    } else {
        plain_process(command, cx)?
    };
    let installed = InstalledPrograms::apart_from(&cx.workspace().root, cx.env());
    process.program = installed.find(program)?;
    process.stdin = input.map(|text| text.as_bytes().to_vec());
    process.timeout = timeout;
    let finished = cx.run(process).await.ok()?;
    let printed = String::from_utf8_lossy(&finished.stdout.whole()?).into_owned();
    // A search fails if it finds nothing, and also if it cannot read one of its files.
    let has_worked = match finished.exit {
        Exit::Code(0) => true,
        Exit::Code(_) => !printed.is_empty() || finished.stderr.text().is_empty(),
        _ => false,
    };
    has_worked.then_some(printed)
}

fn plain_process(command: &Command, cx: &Context) -> Option<Process> {
    let program = command.program()?;
    let operands = options::operands(command.arguments(), &[]);
    let has = |starts: &str| {
        command
            .arguments()
            .iter()
            .any(|word| starts.split(' ').any(|start| word.text.starts_with(start)))
    };
    let has_only =
        |letters: &str| options_of(command.arguments()).all(|option| is_among(option, letters));
    let is_harmless = match program {
        "find" => !has(FIND_ACTIONS),
        "fd" | "fdfind" => has_only("0deEFgHiIpstu"),
        "basename" => operands.len() == 1,
        "tail" if has("-f -F --f") => false,
        "uniq" => operands.is_empty(),
        "sort" => has_only("fnruzV") && stays_in_project(command, cx),
        "sed" => has_only("enrzE") && stays_in_project(command, cx),
        _ if is_one_of(SEARCHING, program) => {
            !has("--pre --hostname-bin") && stays_in_project(command, cx)
        }
        _ if is_one_of(FILTERING, program) => stays_in_project(command, cx),
        _ => is_one_of(NAMING, program),
    };
    // With this, GNU's `sed` opens no file and starts nothing. Any other fails.
    let confinement = (program == "sed").then_some("--sandbox");
    let arguments = command.arguments().iter().map(|word| word.text.as_str());
    let mut process = Process::new(program, confinement.into_iter().chain(arguments));
    process.cwd.clone_from(&command.directory);
    is_harmless.then_some(process)
}

/// Whether all that a command may look into is in the project. Only a search may be given a denied
/// file, since it is refused later if it would print any of it.
fn stays_in_project(command: &Command, cx: &Context) -> bool {
    let root = &cx.workspace().root;
    let is_search = command
        .program()
        .is_some_and(|program| is_one_of(SEARCHING, program));
    let is_open = |word: &Word| {
        if word.is_option() {
            return !word.text.contains('/') || word.text.starts_with("-d") || is_path_filter(word);
        }
        let Some(path) = word.path_from(command.directory.as_deref()) else {
            return false;
        };
        let path = follow_links(&path);
        match path.metadata() {
            Err(_) => true,
            Ok(entry) if entry.is_dir() => !is_search || path.starts_with(root),
            Ok(entry) if entry.is_file() => {
                is_search && path.starts_with(root) || cx.may_read(&path)
            }
            // To read a named pipe would take its content away.
            Ok(_) => false,
        }
    };
    command
        .directory
        .as_ref()
        .is_some_and(|directory| directory.starts_with(root))
        && command.arguments().iter().all(is_open)
}

fn is_path_filter(option: &Word) -> bool {
    option
        .text
        .split_once('=')
        .is_some_and(|(name, _)| is_one_of("--include --exclude --exclude-dir --glob", name))
}

async fn git_process(command: &Command, cx: &Context) -> Option<Process> {
    let (verb, arguments) = command.subcommand().split_first()?;
    let has = |names: &str| arguments.iter().any(|word| is_one_of(names, &word.text));
    let directory = follow_links(&command.git_directory()?);
    let only_names = match verb.text.as_str() {
        "rev-parse" | "ls-files" | "ls-tree" | "status" => true,
        "diff" | "diff-tree" => {
            has("--name-only --name-status") && directory.starts_with(&cx.workspace().root)
        }
        "grep" => {
            let lists = options_of(arguments)
                .any(|option| is_among(option, GIT_LETTERS) && option.contains('l'));
            (lists || has("--name-only --files-with-matches"))
                && directory.starts_with(&cx.workspace().root)
        }
        "worktree" => arguments
            .first()
            .is_some_and(|action| action.text == "list"),
        _ => false,
    };
    let is_known = |option: &str| {
        is_among(option, GIT_LETTERS)
            || is_one_of(GIT_OPTIONS, option.split('=').next().unwrap_or_default())
    };
    let only_moves = command
        .leading_options()
        .chunks(2)
        .all(|option| option[0].text == "-C");
    if !only_names
        || !only_moves
        || !command.assignments.is_empty()
        || !options_of(arguments).all(is_known)
    {
        return None;
    }
    let mut git = Git::for_looking(&directory, cx.env(), false);
    if !is_one_of("rev-parse worktree", &verb.text) {
        git = git.without_filters(Filters::OfRepository, cx).await.ok()?;
    }
    let arguments: Vec<_> = command
        .subcommand()
        .iter()
        .map(|word| word.text.as_str())
        .collect();
    Some(git.process(&arguments))
}

fn options_of(arguments: &[Word]) -> impl Iterator<Item = &str> {
    arguments
        .iter()
        .filter(|word| word.is_option())
        .map(|word| word.text.as_str())
}

/// Whether an option is a group of these letters, as `-rn` is.
fn is_among(option: &str, letters: &str) -> bool {
    option[1..].chars().all(|letter| letters.contains(letter))
}
