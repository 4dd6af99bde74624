//! Slash commands. One runs as a turn, so it queues, can be cancelled and is paid for like any
//! other.

mod built_in;

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::protocol::CommandInfo;
use wstack_api::protocol::text::headline;
use wstack_api::{
    Error, Occasion, Response, Result, blocking, is_command_name, parse_command, suggest,
};

use crate::front_matter::Document;
use crate::turn::Turn;
use crate::{Guidance, ScopeSettings, skills};

/// Every command. Of two with one name, the earlier kind wins: built in, a plugin's, a file, a
/// skill. May block.
pub fn list(
    scope: &ScopeSettings,
    guidance: &Guidance,
    of_plugins: Vec<CommandInfo>,
) -> Vec<CommandInfo> {
    let info = |(name, help): (&str, &str), source: &str| CommandInfo {
        name: name.into(),
        description: headline(help, 200),
        source: source.into(),
    };
    let built_in = built_in::ALL.iter().map(|command| info(*command, "wstack"));
    let in_files = templates(scope, guidance)
        .into_iter()
        .map(|it| info((&it.name, &it.help), &it.file.to_string_lossy()));
    let mut seen = std::collections::HashSet::new();
    built_in
        .chain(of_plugins)
        .chain(in_files)
        .filter(|it| seen.insert(it.name.clone()))
        .collect()
}

pub fn is_built_in(name: &str) -> bool {
    built_in::ALL.iter().any(|(known, _)| *known == name)
}

/// The name and the arguments, if the prompt is meant as a command. `/tmp is full` is not. May
/// block.
fn recognize<'p>(prompt: &'p str, turn: &Turn) -> Result<Option<(&'p str, &'p str)>> {
    let Some((name, arguments)) = parse_command(prompt) else {
        return Ok(None);
    };
    let known = list(
        &turn.setup.scope,
        &turn.setup.guidance,
        turn.session.plugins.commands(),
    );
    if known.iter().any(|command| command.name == name) {
        return Ok(Some((name, arguments)));
    }
    if std::path::Path::new("/").join(name).exists() {
        return Ok(None);
    }
    let guess = suggest(
        name,
        known.iter().map(|it| &*it.name),
        "`/help` lists the commands.",
    );
    Err(
        Error::invalid(format!("there is no command `/{name}`")).hint(format!(
            "{guess} To send it as text, start the prompt with a space"
        )),
    )
}

/// What a command asks of whoever sets the turn up.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Overrides<'a> {
    pub model: Option<&'a str>,
    pub mode: Option<&'a str>,
    /// The turn can run without one.
    pub needs_no_model: bool,
    command: Option<(&'a str, &'a str)>,
}

impl Overrides<'_> {
    /// False for a command that is neither a prompt in a file nor `/plan` with a task. May block.
    pub fn is_task(&self, scope: &ScopeSettings, guidance: &Guidance) -> bool {
        self.command.is_none_or(|(name, arguments)| match name {
            "plan" => !arguments.is_empty(),
            _ if is_built_in(name) => false,
            _ => {
                templates(scope, guidance).iter().any(|it| it.name == name)
                    || std::path::Path::new("/").join(name).exists()
            }
        })
    }
}

pub fn overrides(prompt: &str) -> Overrides<'_> {
    let none = Overrides {
        command: parse_command(prompt),
        ..Overrides::default()
    };
    match none.command {
        Some(("model", model)) if !model.is_empty() => Overrides {
            model: Some(model),
            ..none
        },
        Some(("mode", mode)) if !mode.is_empty() => Overrides {
            mode: Some(mode),
            needs_no_model: true,
            ..none
        },
        Some(("plan", _)) => Overrides {
            mode: Some("plan"),
            ..none
        },
        Some(("help" | "cost" | "diag" | "mode", _)) => Overrides {
            needs_no_model: true,
            ..none
        },
        _ => none,
    }
}

/// A prompt in a file.
struct Template {
    name: String,
    help: String,
    file: PathBuf,
    is_skill: bool,
}

fn templates(scope: &ScopeSettings, guidance: &Guidance) -> Vec<Template> {
    let commands = skills::library_files(scope, guidance, "commands", skills::Kind::Command)
        .into_iter()
        .filter_map(|(inner, file)| {
            let (name, file) = (
                wstack_api::with_slashes(&inner.with_extension(""))
                    .replace('/', ":")
                    .replace(['.', ' '], "-"),
                file.ok()?,
            );
            let help = Document::read(&file).map_or_else(
                |error| error.message,
                |it| it.field("description").unwrap_or(it.body),
            );
            Some(Template {
                name,
                help,
                file,
                is_skill: false,
            })
        });
    let skills = skills::discover(scope, guidance).0.into_iter();
    let skills = skills.map(|it| Template {
        name: it.name,
        help: it.description,
        file: it.file,
        is_skill: true,
    });
    commands
        .chain(skills)
        .filter(|it| is_command_name(&it.name))
        .collect()
}

impl Template {
    /// `None` if the text has no place for arguments. In a skill, `$1` is more likely part of a
    /// script.
    fn fill(&self, body: &str, arguments: &str) -> Option<String> {
        let words = shlex::split(arguments)
            .unwrap_or_else(|| arguments.split_whitespace().map(String::from).collect());
        let mut places: Vec<_> = words
            .iter()
            .enumerate()
            .map(|(at, word)| (format!("ARGUMENTS[{at}]"), word.as_str()))
            .collect();
        places.push(("ARGUMENTS".into(), arguments));
        places.extend(
            (1..10)
                .zip(&words)
                .filter(|_| !self.is_skill)
                .map(|(number, word)| (number.to_string(), word.as_str())),
        );
        let (mut pieces, mut filled) = (body.split('$'), false);
        let mut text = pieces.next()?.to_owned();
        for piece in pieces {
            let place = places
                .iter()
                .find_map(|(name, value)| Some([*value, piece.strip_prefix(name)?]));
            filled |= place.is_some();
            text.extend(place.unwrap_or(["$", piece]));
        }
        filled.then_some(text)
    }
    fn expand(&self, arguments: &str) -> Result<String> {
        let body = Document::read(&self.file)?.body;
        let text = self
            .fill(&body, arguments)
            .unwrap_or_else(|| format!("{body}\n\n{arguments}").trim().into());
        match self.file.parent().filter(|_| self.is_skill) {
            Some(folder) => Ok(format!(
                "Follow the skill `{}`, whose files are in {}:\n\n{text}",
                self.name,
                folder.display()
            )),
            None if text.is_empty() => Err(Error::invalid(format!(
                "`{}` has no text",
                self.file.display()
            ))),
            None => Ok(text),
        }
    }
}

impl Turn {
    /// Blocks, briefly and only for a prompt that starts like a command.
    pub(crate) async fn command_in<'p>(
        self: &Arc<Self>,
        prompt: &'p str,
    ) -> Result<Option<(&'p str, &'p str)>> {
        if parse_command(prompt).is_some() {
            self.wake(Occasion::Look).await?;
        }
        recognize(prompt, self)
    }

    pub(crate) async fn run_command(
        self: &Arc<Self>,
        name: &str,
        arguments: &str,
    ) -> Result<Response> {
        if name == "plan" && !arguments.is_empty() {
            return Ok(Response::Prompt(arguments.into()));
        }
        if is_built_in(name) {
            return self.run_built_in(name, arguments).await.map(Response::Show);
        }
        for plugin in self.session.plugins.all().iter() {
            let cx = self.context();
            if let Some(response) = self
                .control
                .unless_stopped(plugin.run_command(name, arguments, &cx))
                .await?
            {
                return response;
            }
        }
        let (turn, name, arguments) = (self.clone(), name.to_owned(), arguments.to_owned());
        blocking(move || {
            let found = templates(&turn.setup.scope, &turn.setup.guidance)
                .into_iter()
                .find(|it| it.name == name);
            let template =
                found.ok_or_else(|| Error::not_found(format!("the command `/{name}` has gone")))?;
            template.expand(&arguments).map(Response::Prompt)
        })
        .await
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
