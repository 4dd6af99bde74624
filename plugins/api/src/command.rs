//! Slash commands, which a person types in place of a prompt.

use crate::{Context, Result};

/// Something that a person runs by typing `/name arguments` as a prompt. `C` only tells a plugin's
/// commands apart.
pub trait SlashCommand<C>: Send + Sync + 'static {
    /// The command's name, without its slash.
    const NAME: &'static str;
    /// One line that describes the command in `/help`.
    const HELP: &'static str;

    /// Runs the command with the text that follows its name.
    fn run(&self, arguments: &str, cx: &Context) -> impl Future<Output = Result<Response>> + Send;
}

/// What a slash command answers with.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// Shows the person this text. The model is not asked, and never sees the command.
    Show(String),
    /// Sends the model this text in the command's place.
    Prompt(String),
}

/// Returns a prompt's command name and arguments, if it has the form of a command. A path such as
/// `/usr/bin/env` does not.
pub fn parse_command(prompt: &str) -> Option<(&str, &str)> {
    let line = prompt.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    is_command_name(name).then(|| (name, arguments.trim()))
}

/// Returns whether a slash command may have this name.
pub fn is_command_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|letter| letter.is_alphanumeric() || "-_:".contains(letter))
}
