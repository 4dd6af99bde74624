//! Puts the commands that a git alias stands for into the script that uses it.

use std::path::PathBuf;

use super::parser::Parser;
use super::{Command, Script, Word, options};
use crate::Workspace;

/// Returns what the script itself makes of the subcommand of the git command at `index`, with
/// `-c alias.NAME=…` or an earlier `git config`.
///
/// The word is unresolved if git is given config that cannot be read from the script.
pub fn definition_in(script: &Script, index: usize) -> Option<Word> {
    let command = &script.commands[index];
    let key = format!("alias.{}", command.subcommand().first()?.text);
    let inline = command.leading_options().iter().rev().find_map(|word| {
        let (name, value) = word.text.split_once('=')?;
        name.eq_ignore_ascii_case(&key)
            .then(|| word.with_text(value))
    });
    let so_far = &script.commands[..=index];
    let sets_variable =
        |word: &Word| word.text.starts_with("GIT_CONFIG") && word.text.contains('=');
    let adds_config =
        |word: &Word| word.text.starts_with("--config-env") || word.text.starts_with("include");
    if command.leading_options().iter().any(adds_config)
        || so_far
            .iter()
            .flat_map(|earlier| earlier.assignments.iter().chain(&earlier.words))
            .any(sets_variable)
    {
        return Some(Word::unresolved(key));
    }
    inline.or_else(|| {
        so_far
            .iter()
            .rev()
            .find_map(|earlier| configured_value(earlier, &key))
    })
}

/// Lists what the git command at `index` runs, given its alias's definition, right after it.
pub fn expand(script: &mut Script, index: usize, definition: &Word, workspace: &Workspace) {
    let command = script.commands[index].clone();
    let later = script.commands.split_off(index + 1);
    Parser::new(script, workspace).implying(|parser| {
        let Some(definition) = definition.value() else {
            return parser.hide("a git alias is only known when it runs");
        };
        if let Some(text) = definition.strip_prefix('!') {
            parser.directory = top_of_checkout(&command);
            parser.interpret(&shell_alias(&command, text));
        } else if let Some(expanded) = plain_alias(&command, definition) {
            parser.directory.clone_from(&command.directory);
            parser.run(expanded);
        } else {
            parser.hide("a git alias cannot be parsed");
        }
    });
    script.commands.extend(later);
}

/// Returns the command with the definition in the alias's place, or `None` if that has an open
/// quote.
fn plain_alias(command: &Command, definition: &str) -> Option<Command> {
    let mut words = command.words[..=command.leading_options().len()].to_vec();
    words.extend(shlex::split(definition)?.into_iter().map(Word::literal));
    words.extend_from_slice(alias_arguments(command));
    Some(Command {
        words,
        ..command.clone()
    })
}

/// Returns the text that git gives to a shell: the definition, with the arguments at its end.
fn shell_alias(command: &Command, definition: &str) -> Word {
    let mut text = definition.to_owned();
    for argument in alias_arguments(command) {
        match argument.value() {
            Some(value) => text += &format!(" '{}'", value.replace('\'', r"'\''")),
            None => text += " \"$@\"",
        }
    }
    Word::literal(text)
}

fn alias_arguments(command: &Command) -> &[Word] {
    command.subcommand().get(1..).unwrap_or_default()
}

/// Returns the folder in which git runs a shell alias.
fn top_of_checkout(command: &Command) -> Option<PathBuf> {
    let directory = command.git_directory()?;
    let top = directory
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    Some(top.unwrap_or(&directory).to_owned())
}

/// Returns the value that `git config KEY VALUE` gives to this key.
fn configured_value(command: &Command, key: &str) -> Option<Word> {
    let (verb, arguments) = command.subcommand().split_first()?;
    if command.program() != Some("git") || verb.text != "config" {
        return None;
    }
    let operands = options::operands(arguments, &[]);
    let setting = operands
        .windows(2)
        .find(|pair| pair[0].text.eq_ignore_ascii_case(key))?;
    Some(setting[1].clone())
}
