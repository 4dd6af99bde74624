//! Whether what reaches a sink is a hotspot, and how to say so.

use super::value::Value;
use super::wording::{self, has_word, is_among};
use super::{Hotspot, Place, Rule, Sink, When};

/// A call, or an assignment with its value as the one argument.
pub struct Use<'a> {
    /// The sink as it is written.
    pub label: &'a str,
    pub receiver: Option<&'a Value>,
    pub arguments: &'a [Value],
    pub place: Place,
}

impl Use<'_> {
    pub fn judge(&self, sink: &Sink) -> Option<Hotspot> {
        let (rule, arguments) = (sink.rule, self.arguments);
        let candidates = match sink.when {
            When::Argument(at) => Vec::from_iter(arguments.get(at).cloned()),
            When::AnyArgument => arguments.to_vec(),
            When::Built => Vec::from_iter(built(arguments, rule).cloned()),
            When::ThroughShell => self.scripts(),
            When::Receiver(words) if self.is_on(words) => arguments.to_vec(),
            When::Receiver(_) => Vec::new(),
        };
        candidates
            .iter()
            .find_map(|it| self.hotspot(rule, it, sink.safer))
    }

    pub fn hotspot(&self, rule: Rule, value: &Value, safer: &'static str) -> Option<Hotspot> {
        let label = self.label;
        let variable = || {
            let name = match value.variable(rule)? {
                "" => "a value that is not constant".into(),
                name => format!("`{name}`"),
            };
            Some(format!(
                "{} {name}",
                if value.is_built {
                    "built from"
                } else {
                    "that comes from"
                }
            ))
        };
        let problem = match rule {
            Rule::Eval => format!("`{label}` runs code {}", variable()?),
            Rule::Html => format!("`{label}` gets unescaped HTML {}", variable()?),
            Rule::Sql => format!("`{label}` gets SQL {}", variable()?),
            Rule::Shell => format!("`{label}` gives a shell a command {}", variable()?),
            Rule::PlainHttp => {
                let is_address = value.items.is_empty()
                    && value.key.as_deref().is_none_or(|it| has_word(it, "url"));
                let address = value
                    .field("url")
                    .or(is_address.then_some(value))
                    .filter(|it| !it.is_reported)?;
                format!(
                    "`{label}` gets an unencrypted address at {}",
                    wording::plain_host(&address.text)?
                )
            }
            Rule::LoggedCredential => format!("`{label}` logs `{}`", value.credential.as_ref()?),
        };
        Some(Hotspot {
            rule,
            place: self.place,
            subject: format!("{problem} {}", value.text),
            problem,
            safer,
        })
    }

    fn is_on(&self, words: &str) -> bool {
        let written = self.label.rsplit_once('.').map(|(receiver, _)| receiver);
        [written, self.receiver.and_then(|it| it.path.as_deref())]
            .into_iter()
            .flatten()
            .any(|it| has_word(it, words))
    }

    /// What a shell would read as commands.
    fn scripts(&self) -> Vec<Value> {
        let is_option = |it: &&Value| it.key.as_deref() == Some("shell");
        let option = self
            .arguments
            .iter()
            .find_map(|it| Some(it).filter(is_option).or(it.field("shell")));
        let is_command = |it: &&Value| {
            it.key.as_deref().is_none_or(|key| key == "args")
                && it.items.iter().all(|item| item.key.is_none())
        };
        let given = self.arguments.iter().filter(is_command);
        if option.is_some_and(|it| {
            it.is_constant() && !is_among(&it.text, "false False 0 None null undefined")
        }) {
            return given.take(2).cloned().collect();
        }
        let earlier = self.receiver.map_or(&[][..], |it| &it.items);
        let line = Vec::from_iter(
            earlier
                .iter()
                .cloned()
                .chain(given.flat_map(Value::flattened)),
        );
        let is_shell = |it: &Value| {
            let name = it
                .text
                .rsplit(['/', '\\'])
                .next()
                .unwrap_or_default()
                .trim_end_matches(".exe");
            is_among(name, "sh bash zsh dash ksh ash cmd powershell pwsh")
        };
        let is_switch =
            |it: &Value| is_among(&it.text.to_lowercase(), "-c -lc -ec -ic -xc /c -command");
        let script = line.iter().position(is_shell).and_then(|shell| {
            line.iter()
                .skip(shell)
                .position(is_switch)
                .map(|switch| shell + switch + 1)
        });
        Vec::from_iter(
            script
                .filter(|at| *at >= earlier.len())
                .and_then(|at| line.get(at))
                .cloned(),
        )
    }
}

/// Only the first that reads as SQL is the statement. Those after it are its parameters.
fn built(arguments: &[Value], rule: Rule) -> Option<&Value> {
    let mut texts = arguments
        .iter()
        .take(2)
        .map(|it| it.field("text").or(it.field("sql")).unwrap_or(it));
    let text = match rule {
        Rule::Sql => texts.find(|it| wording::is_sql(&it.text)),
        Rule::Html => {
            texts.find(|it| it.text.contains("</") || it.text.trim_start().starts_with('<'))
        }
        _ => texts.next(),
    };
    text.filter(|it| it.is_built)
}
