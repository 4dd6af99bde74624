use crate::{Context, Result};

/// Something that a person runs by typing `/name arguments` as a prompt. `C` only tells a plugin's
/// commands apart.
pub trait SlashCommand<C>: Send + Sync + 'static {
    const NAME: &'static str;
    /// One line for `/help`.
    const HELP: &'static str;

    fn run(&self, arguments: &str, cx: &Context) -> impl Future<Output = Result<Response>> + Send;
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// Shows the person this text. The model is not asked, and never sees the command.
    Show(String),
    /// Sends the model this text in the command's place.
    Prompt(String),
}

/// The name and the arguments, if a prompt has the form of a command. `/usr/bin/env` has not.
pub fn parse_command(prompt: &str) -> Option<(&str, &str)> {
    let line = prompt.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    is_command_name(name).then(|| (name, arguments.trim()))
}

pub fn is_command_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|it| it.is_alphanumeric() || "-_:".contains(it))
}
