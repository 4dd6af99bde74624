//! Asks git what its aliases stand for, so that rules and guards judge what will really run.

use wstack_api::git::Git;
use wstack_api::shell::{Command, Script, Word, git_aliases, options};
use wstack_api::{Context, Error, Exit, Result};

/// No alias can replace one of git's own commands, so these common ones need no process.
const BUILT_IN: &str = "add am apply archive bisect blame branch bundle cat-file check-ignore checkout cherry \
    cherry-pick clean clone commit config describe diff diff-files diff-index diff-tree fetch for-each-ref \
    format-patch fsck gc grep hash-object help init log ls-files ls-remote ls-tree merge merge-base mv notes \
    pull push range-diff rebase reflog remote reset restore rev-list rev-parse revert rm shortlog show \
    show-ref sparse-checkout stash status submodule switch symbolic-ref tag update-index update-ref version \
    worktree";
/// For one script. It also ends aliases that stand for each other.
const MAX_LOOK_UPS: usize = 32;

pub async fn expand(script: &mut Script, cx: &Context) -> Result<()> {
    let mut look_ups = 0;
    let mut next = 0;
    while let Some((index, verb)) = next_unknown_verb(script, next) {
        next = index + 1;
        look_ups += 1;
        if look_ups > MAX_LOOK_UPS {
            script
                .hidden
                .get_or_insert_with(|| "it uses too many git aliases to follow".into());
            break;
        }
        if let Some(definition) = definition(script, index, &verb, cx).await? {
            git_aliases::expand(script, index, &definition, cx.workspace());
        }
    }
    Ok(())
}

fn next_unknown_verb(script: &Script, from: usize) -> Option<(usize, String)> {
    script
        .commands
        .iter()
        .enumerate()
        .skip(from)
        .find_map(|(index, command)| {
            let verb = command.subcommand().first()?.value()?;
            let is_unknown =
                command.program() == Some("git") && !BUILT_IN.split(' ').any(|name| name == verb);
            is_unknown.then(|| (index, verb.to_owned()))
        })
}

/// `None` for a command that git has, such as `lfs`.
async fn definition(
    script: &Script,
    index: usize,
    verb: &str,
    cx: &Context,
) -> Result<Option<Word>> {
    let command = &script.commands[index];
    let commands = ask(command, &["--list-cmds=main,others"], cx)
        .await?
        .unwrap_or_default();
    if commands.lines().any(|name| name == verb) {
        return Ok(None);
    }
    if let Some(definition) = git_aliases::definition_in(script, index) {
        return Ok(Some(definition));
    }
    let key = format!("alias.{verb}");
    // With no definition so far, the command can only work if the script makes one in some other
    // way.
    Ok(Some(
        match ask(command, &["config", "--get", &key], cx).await? {
            Some(definition) => Word::literal(definition.trim()),
            None => Word::unresolved(key),
        },
    ))
}

/// `None` where git has no answer, or is not installed.
async fn ask(command: &Command, question: &[&str], cx: &Context) -> Result<Option<String>> {
    let git_dir = options::value_of(command.leading_options(), &["--git-dir"])
        .or_else(|| options::value_of(&command.assignments, &["GIT_DIR"]));
    let directory = command
        .git_directory()
        .filter(|directory| directory.is_dir());
    let mut git = Git::for_looking(
        directory.as_ref().unwrap_or(&cx.workspace().cwd),
        cx.env(),
        cx.is_trusted(),
    );
    if let Some(git_dir) = git_dir
        .map(|word| word.text)
        .or_else(|| cx.env().get("GIT_DIR").map(Into::into))
    {
        git = git.with_git_dir(&git_dir);
    }
    let Ok(finished) = cx.run(git.process(question)).await else {
        return Ok(None);
    };
    match finished.exit {
        Exit::Code(0) => Ok(Some(finished.stdout.text())),
        Exit::Code(_) => Ok(None),
        ending => Err(Error::failed(format!(
            "git {ending} when it was asked for its aliases"
        ))),
    }
}
