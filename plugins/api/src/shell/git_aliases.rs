//! Puts the commands that a git alias stands for into the script that uses it.

use super::parser::Parser;
use super::{Command, Script, Word, options};
use crate::Workspace;

impl Script {
    /// What the script itself makes of the subcommand of the git command at `index`, with
    /// `-c alias.NAME=…` or an earlier `git config`. It is unresolved if git is given config that
    /// cannot be read from the script.
    pub fn git_alias_defined_for(&self, index: usize) -> Option<Word> {
        let command = &self.commands[index];
        let key = format!("alias.{}", command.subcommand().first()?.text);
        let inline = command.leading_options().iter().rev().find_map(|word| {
            let (name, value) = word.text.split_once('=')?;
            name.eq_ignore_ascii_case(&key)
                .then(|| word.with_text(value))
        });
        let so_far = &self.commands[..=index];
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
    pub fn expand_git_alias(&mut self, index: usize, definition: &Word, workspace: &Workspace) {
        let command = self.commands[index].clone();
        let arguments = command.subcommand().get(1..).unwrap_or_default();
        let later = self.commands.split_off(index + 1);
        Parser::new(self, workspace).implying(|parser| match definition.value() {
            None => parser.hide("a git alias is only known when it runs"),
            Some(text) => match text.strip_prefix('!') {
                Some(shell_text) => parser.run_shell_alias(&command, shell_text, arguments),
                None => parser.run_plain_alias(&command, text, arguments),
            },
        });
        self.commands.extend(later);
    }
}

impl Parser<'_> {
    fn run_plain_alias(&mut self, command: &Command, definition: &str, arguments: &[Word]) {
        let Some(parts) = shlex::split(definition) else {
            return self.hide("a git alias cannot be parsed");
        };
        let mut words = command.words[..=command.leading_options().len()].to_vec();
        words.extend(parts.into_iter().map(Word::literal));
        words.extend_from_slice(arguments);
        self.directory.clone_from(&command.directory);
        self.run(Command {
            words,
            ..command.clone()
        });
    }

    /// Git runs it from the top of the checkout, with the arguments at its end.
    fn run_shell_alias(&mut self, command: &Command, definition: &str, arguments: &[Word]) {
        self.directory = command.git_directory().map(|directory| {
            let top = directory
                .ancestors()
                .find(|folder| folder.join(".git").exists());
            top.unwrap_or(&directory).to_owned()
        });
        let mut text = definition.to_owned();
        for argument in arguments {
            match argument.value() {
                Some(value) => text += &format!(" '{}'", value.replace('\'', r"'\''")),
                None => text += " \"$@\"",
            }
        }
        self.interpret(&Word::literal(text));
    }
}

/// The value that `git config KEY VALUE` gives to this key.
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
