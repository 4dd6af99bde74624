//! Slash commands. One runs as a turn, so it queues, can be cancelled and is paid for like any
//! other.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use wstack_api::protocol::CommandInfo;
use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result, is_command_name, parse_command, suggest, with_slashes};

use super::front_matter::Document;
use super::library::{self, Guidance, Kind};
use super::skills;
use crate::scope::ScopeSettings;

/// The name and the help of each built-in command.
const BUILT_IN: &[(&str, &str)] = &[
    ("help", "Lists the commands and skills"),
    ("model", "Shows the model, or changes to the one named"),
    ("mode", "Lists the modes, or changes to the one named"),
    (
        "plan",
        "Changes to the read-only plan mode; words after it are the task",
    ),
    (
        "compact",
        "Replaces the conversation with a summary; words after it say what matters most",
    ),
    ("context", "Shows how full the model's context is"),
    ("cost", "Shows what the session has spent"),
    (
        "diag",
        "With `plugins`, shows their health and counters in this session",
    ),
];

/// Lists every command. Of two with one name, the earlier kind wins: built in, a plugin's, a file,
/// a skill. May block.
pub fn list(
    scope: &ScopeSettings,
    guidance: &Guidance,
    of_plugins: Vec<CommandInfo>,
) -> Vec<CommandInfo> {
    let info = |name: &str, help: &str, source: &str| CommandInfo {
        name: name.into(),
        description: headline(help, 200),
        source: source.into(),
    };
    let mut all = Vec::new();
    for (name, help) in BUILT_IN {
        all.push(info(name, help, "wstack"));
    }
    all.extend(of_plugins);
    for template in templates(scope, guidance) {
        let source = template.file.to_string_lossy();
        all.push(info(&template.name, &template.help, &source));
    }
    let mut seen = HashSet::new();
    all.retain(|command| seen.insert(command.name.clone()));
    all
}

/// Whether the agent itself has a command of this name.
pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(known, _)| *known == name)
}

/// Returns the prompt that a command in a file, or a skill, stands for. May block.
pub(crate) fn expand(
    scope: &ScopeSettings,
    guidance: &Guidance,
    name: &str,
    arguments: &str,
) -> Result<String> {
    let all = templates(scope, guidance);
    match all.iter().find(|template| template.name == name) {
        Some(template) => template.expand(arguments),
        None => Err(Error::not_found(format!("the command `/{name}` has gone"))),
    }
}

/// A prompt that has the form of a command.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Invocation<'a> {
    pub name: &'a str,
    pub arguments: &'a str,
}

impl<'a> Invocation<'a> {
    pub fn parse(prompt: &'a str) -> Option<Self> {
        let (name, arguments) = parse_command(prompt)?;
        Some(Self { name, arguments })
    }

    /// Returns itself if it is one of these commands, and `None` if it is ordinary text. Otherwise
    /// it is taken for a mistake. May block.
    pub fn recognize(self, known: &[CommandInfo]) -> Result<Option<Self>> {
        let name = self.name;
        if known.iter().any(|command| command.name == name) {
            return Ok(Some(self));
        }
        if self.starts_with_path() {
            return Ok(None);
        }
        let names = known.iter().map(|command| command.name.as_str());
        let guess = suggest(name, names, "`/help` lists the commands.");
        let hint = format!("{guess} To send it as text, start the prompt with a space");
        Err(Error::invalid(format!("there is no command `/{name}`")).hint(hint))
    }

    /// Whether the name is a path, as in `/tmp is full`.
    fn starts_with_path(self) -> bool {
        Path::new("/").join(self.name).exists()
    }
}

/// What a command asks of whoever sets the turn up.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Overrides<'a> {
    /// The model to change to.
    pub model: Option<&'a str>,
    /// The mode to change to.
    pub mode: Option<&'a str>,
    /// Whether the turn can run without a model.
    pub needs_no_model: bool,
    command: Option<Invocation<'a>>,
}

impl Overrides<'_> {
    /// Whether the prompt gives the model work. Of the commands, only a prompt in a file and
    /// `/plan` with a task do. May block.
    pub fn is_task(&self, scope: &ScopeSettings, guidance: &Guidance) -> bool {
        let Some(command) = self.command else {
            return true;
        };
        if is_built_in(command.name) {
            return command.name == "plan" && !command.arguments.is_empty();
        }
        let all = templates(scope, guidance);
        all.iter().any(|template| template.name == command.name) || command.starts_with_path()
    }
}

/// Returns what a prompt asks of the turn's setup, which is nothing unless it is a command.
pub fn overrides(prompt: &str) -> Overrides<'_> {
    let mut overrides = Overrides {
        command: Invocation::parse(prompt),
        ..Overrides::default()
    };
    let Some(Invocation { name, arguments }) = overrides.command else {
        return overrides;
    };
    match name {
        "model" if !arguments.is_empty() => overrides.model = Some(arguments),
        "mode" if !arguments.is_empty() => overrides.mode = Some(arguments),
        "plan" => overrides.mode = Some("plan"),
        _ => {}
    }
    overrides.needs_no_model = matches!(name, "help" | "cost" | "diag" | "mode");
    overrides
}

/// A prompt in a file.
struct Template {
    name: String,
    help: String,
    file: PathBuf,
    /// The resolved path of the file, as it was judged.
    target: PathBuf,
    is_skill: bool,
}

/// Returns the commands in files, and then the skills.
fn templates(scope: &ScopeSettings, guidance: &Guidance) -> Vec<Template> {
    let mut all = Vec::new();
    for entry in library::entries(scope, guidance, Kind::Command) {
        if !entry.is_readable {
            continue;
        }
        let name = with_slashes(&entry.inner.with_extension(""))
            .replace('/', ":")
            .replace(['.', ' '], "-");
        let help = match Document::read(&entry.target) {
            Ok(document) => document.field("description").unwrap_or(document.body),
            Err(error) => error.message,
        };
        all.push(Template {
            name,
            help,
            file: entry.file,
            target: entry.target,
            is_skill: false,
        });
    }
    for skill in skills::discover(scope, guidance).skills {
        all.push(Template {
            name: skill.name,
            help: skill.description,
            file: skill.file,
            target: skill.target,
            is_skill: true,
        });
    }
    all.retain(|template| is_command_name(&template.name));
    all
}

impl Template {
    /// Returns the prompt. If the text has no place for the arguments, they follow it.
    fn expand(&self, arguments: &str) -> Result<String> {
        let body = Document::read(&self.target)?.body;
        let text = self
            .fill(&body, arguments)
            .unwrap_or_else(|| format!("{body}\n\n{arguments}").trim().into());
        if self.is_skill
            && let Some(folder) = self.file.parent()
        {
            return Ok(format!(
                "Follow the skill `{}`, whose files are in {}:\n\n{text}",
                self.name,
                folder.display()
            ));
        }
        if text.is_empty() {
            let message = format!("`{}` has no text", self.file.display());
            return Err(Error::invalid(message));
        }
        Ok(text)
    }

    /// Puts the arguments in their places, such as `$ARGUMENTS` and `$1`. Returns `None` if the
    /// text has no such place.
    fn fill(&self, body: &str, arguments: &str) -> Option<String> {
        let words = shlex::split(arguments)
            .unwrap_or_else(|| arguments.split_whitespace().map(String::from).collect());
        let mut places = Vec::new();
        for (index, word) in words.iter().enumerate() {
            places.push((format!("ARGUMENTS[{index}]"), word.as_str()));
        }
        places.push(("ARGUMENTS".into(), arguments));
        // In a skill, `$1` is more likely part of a script.
        if !self.is_skill {
            for (number, word) in (1..10).zip(&words) {
                places.push((number.to_string(), word.as_str()));
            }
        }

        let mut pieces = body.split('$');
        let mut text = pieces.next()?.to_owned();
        let mut is_filled = false;
        for piece in pieces {
            match places.iter().find(|(name, _)| piece.starts_with(name)) {
                Some((name, value)) => {
                    text.extend([value, &piece[name.len()..]]);
                    is_filled = true;
                }
                None => text.extend(["$", piece]),
            }
        }
        is_filled.then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_put_in_as_they_are_and_never_searched_for_places() {
        let template = Template {
            name: String::new(),
            help: String::new(),
            file: PathBuf::new(),
            target: PathBuf::new(),
            is_skill: false,
        };
        crate::mutation::each_mutant(&["/fix:é 'a $1' $ARGUMENTS[0] \"b"], |prompt| {
            if let Some((_, arguments)) = parse_command(prompt) {
                assert!(prompt.trim_end().ends_with(arguments));
                assert_eq!(
                    template.fill("$ é $ARGUMENTS.", arguments),
                    Some(format!("$ é {arguments}."))
                );
            }
        });
    }
}
