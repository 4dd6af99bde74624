//! Refuses a command that would show a file which a rule denies reading, by a route that its
//! effects do not name.
//!
//! Nothing here runs unless there is such a rule.

mod git;
mod sweep;

use std::path::{Path, PathBuf};

use wstack_api::shell::{Command, Foreseen, Script, Word, WordKind, options};
use wstack_api::{Context, Error, Result, blocking, follow_links};

use self::sweep::Sweep;

/// Programs that print, send or rename any file which is among their arguments.
const SHOWING: &str = "bat batcat hexdump hd rev paste join comm cmp sdiff column fold fmt expand pr shuf split \
    base32 basenc iconv openssl gzip bzip2 xz zstd zcat yq envsubst dd curl wget scp rsync mv ln vi vim view \
    nano ed ex sort xargs perl cat head tail less more tac nl cut uniq strings base64 xxd od diff source";
/// Programs that read files too, and whose first operand is no file.
const FILTERS: &str = "grep egrep fgrep rg sed awk gawk jq";
/// Programs that copy whole folders, beside those above.
const COPYING: &str = "cp tar zip";
const INTERPRETERS: &str = "python node deno bun ruby perl php";
/// The modules of Python that print or pack the files which they are given.
const SHOWING_MODULES: &str =
    "json json.tool base64 quopri gzip tarfile zipfile fileinput tokenize ast dis pickle";
const MAX_NAME_BYTES: usize = 4096;

pub async fn refuse(script: &Script, cx: &Context) -> Result<()> {
    if !cx.has_rules_against_reading() {
        return Ok(());
    }
    let (whole, context) = (script.clone(), cx.clone());
    blocking(move || {
        for command in &whole.commands {
            refuse_files(command, &whole, &context)?;
        }
        whole
            .foreseen
            .iter()
            .try_for_each(|foreseen| refuse_foreseen(foreseen, &context))
    })
    .await?;
    for (index, command) in script.commands.iter().enumerate() {
        if command.program() == Some("git") {
            git::refuse(command, &script.commands[..index], cx).await?;
        }
    }
    Ok(())
}

/// Whether the command can print or copy what is in the files that it is given.
pub fn may_show_files(command: &Command) -> bool {
    let program = command.program().unwrap_or_default();
    let reads_files =
        shows_arguments(command) || is_one_of(FILTERS, program) || is_one_of(COPYING, program);
    reads_files && program != "xargs" && !sweep::prints_only_names(command)
}

fn shows_arguments(command: &Command) -> bool {
    let module =
        options::value_of(command.arguments(), &["-m"]).filter(|_| is_interpreter(command));
    is_one_of(SHOWING, command.program().unwrap_or_default())
        || module.is_some_and(|module| is_one_of(SHOWING_MODULES, &module.text))
}

fn is_interpreter(command: &Command) -> bool {
    let program = command.program().unwrap_or_default();
    is_one_of(
        INTERPRETERS,
        program.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'),
    )
}

fn refuse_files(command: &Command, script: &Script, cx: &Context) -> Result<()> {
    let program = command.program().unwrap_or_default();
    let mut names = Vec::new();
    if shows_arguments(command) {
        names.extend(command.arguments().iter().map(file_in_argument));
    }
    if is_interpreter(command) {
        names.extend(inline_code(command).flat_map(|code| quoted_strings(&code.text)));
    }
    let reads_files = shows_arguments(command) || is_one_of(FILTERS, program);
    let mut sweeps = Vec::from_iter(Sweep::of(command));
    // Only the last assignment to a variable is foreseen, and that one may be skipped.
    let has_assignments = || script.commands.iter().any(|other| other.words.is_empty());
    let is_settled = command.is_foreseen && !has_assignments() || command.transparent;
    if reads_files
        && !is_settled
        && command
            .arguments()
            .iter()
            .any(|word| word.kind == WordKind::Unresolved)
    {
        // The file is only known when it runs, so it may be any that the script names or searches
        // for.
        names.extend(names_in(&script.text));
        if !sweep::prints_only_names(command) {
            sweeps.extend(script.commands.iter().filter_map(Sweep::of_find));
        }
    }
    for path in existing_paths(command, &names) {
        check(program, &path, cx)?;
    }
    sweeps.iter().try_for_each(|sweep| sweep.check(program, cx))
}

/// Judges a command with one of the names that it gets from a variable, a pipe or a substitution.
fn refuse_foreseen(foreseen: &Foreseen, cx: &Context) -> Result<()> {
    let command = &foreseen.command;
    if !may_show_files(command) {
        return Ok(());
    }
    let program = command.program().unwrap_or_default();
    let mut paths = command.read_paths();
    if shows_arguments(command) {
        let names: Vec<_> = command.arguments().iter().map(file_in_argument).collect();
        paths = existing_paths(command, &names);
    }
    let refusal = || {
        for path in paths.iter().filter(|path| path.is_file()) {
            check(program, path, cx)?;
        }
        if let Some(sweep) = Sweep::of(command) {
            sweep.check(program, cx)?;
        }
        // A folder stands for whatever a search may find in it.
        let searched = if foreseen.is_certain {
            Vec::new()
        } else {
            paths
        };
        Sweep::of_everything_in(searched).check(program, cx)
    };
    refusal().map_err(|error| {
        error.hint("leave that file out; the tool `grep` skips denied files by itself")
    })
}

pub fn is_one_of(list: &str, name: &str) -> bool {
    list.split(' ').any(|entry| entry == name)
}

/// The `FILE` in `if=FILE`, `@FILE` and `name=@FILE`, or else the whole argument.
fn file_in_argument(argument: &Word) -> Word {
    if argument.text.starts_with("--exclude") {
        return argument.clone();
    }
    argument.with_text(argument.text.rsplit(['=', '@']).next().unwrap_or_default())
}

/// The program text that an interpreter gets in an argument or on its input.
fn inline_code(command: &Command) -> impl Iterator<Item = &Word> {
    let introduces_code =
        |word: &Word| ["-c", "-e", "-E", "-p", "-r", "--eval", "eval"].contains(&&*word.text);
    let pairs = command
        .arguments()
        .windows(2)
        .filter(move |pair| introduces_code(&pair[0]));
    pairs.map(|pair| &pair[1]).chain(&command.stdin)
}

/// Only these can name a file in a program: `import secrets` does not read the folder `secrets`.
fn quoted_strings(code: &str) -> Vec<Word> {
    let strings = ['"', '\'', '`']
        .into_iter()
        .flat_map(|quote| code.split(quote).skip(1).step_by(2));
    strings
        .filter(|string| string.len() <= MAX_NAME_BYTES)
        .map(Word::literal)
        .collect()
}

/// Every stretch of a text that could be a file's name or a glob.
fn names_in(text: &str) -> Vec<Word> {
    let mut names: Vec<_> = text
        .split(|next: char| next.is_whitespace() || "'\"`=;,(){}<>|&".contains(next))
        .collect();
    names.retain(|name| name.len() <= MAX_NAME_BYTES && name.contains(char::is_alphanumeric));
    names.sort_unstable();
    names.dedup();
    let as_word = |name: &str| {
        let mut word = Word::literal(name);
        if name.contains('*') {
            word.kind = WordKind::Glob;
        }
        word
    };
    names.into_iter().map(as_word).collect()
}

fn existing_paths(command: &Command, words: &[Word]) -> Vec<PathBuf> {
    let named = words.iter().filter(|word| !word.text.is_empty());
    let paths = named.flat_map(|word| command.expand(&[word]).unwrap_or_default());
    paths.filter(|path| path.exists()).collect()
}

/// Fails if a rule denies the path, as it is written or where its links lead.
fn check(program: &str, path: &Path, cx: &Context) -> Result<()> {
    let as_written = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => follow_links(folder).join(name),
        _ => follow_links(path),
    };
    match cx
        .rule_against_reading(&as_written)
        .or_else(|| cx.rule_against_reading(&follow_links(path)))
    {
        Some(rule) => Err(denial(&rule, program, &as_written, cx)
            .hint("do not work around it; only the user can change the rules")),
        None => Ok(()),
    }
}

fn denial(rule: &str, program: &str, path: &Path, cx: &Context) -> Error {
    let name = path
        .strip_prefix(&cx.workspace().root)
        .unwrap_or(path)
        .display();
    Error::denied(format!(
        "denied by the rule `{rule}`: `{program}` would read `{name}`"
    ))
}
