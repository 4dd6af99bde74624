//! What a word with variables or braces is likely to stand for.
//!
//! This is a good guess, for guards that catch mistakes. Rules need certainty, and leave such words
//! unresolved.

use super::{Script, Word, WordKind};
use crate::Environment;

/// How many texts are tried for one word, which also ends `a=$a`.
const MAX_STEPS: usize = 200;
/// A value that doubles at each step must not fill the memory.
const MAX_TEXT_BYTES: usize = 8192;
/// The shell or the daemon sets the variables whose names start with one of these.
const SET_LATER: &[&str] = &[
    "BASH", "WSTACK_", "OLDPWD", "RANDOM", "PPID", "UID", "EUID", "HOSTNAME", "SECONDS", "OSTYPE",
    "REPLY",
];

/// The variables as one command of a script sees them.
pub(super) struct Variables<'a> {
    script: &'a Script,
    position: usize,
    env: &'a Environment,
}

impl<'a> Variables<'a> {
    pub fn before(position: usize, script: &'a Script, env: &'a Environment) -> Self {
        Self {
            script,
            position,
            env,
        }
    }

    /// The words that this one becomes. Each is unresolved from the first part that cannot be
    /// worked out.
    pub fn meanings(&self, word: &Word) -> Vec<Word> {
        if word.kind != WordKind::Unresolved {
            return vec![word.clone()];
        }
        let mut meanings = Vec::new();
        let mut pending = vec![word.text.clone()];
        for _ in 0..MAX_STEPS {
            let Some(text) = pending.pop() else { break };
            match self
                .expand_first(&text)
                .filter(|_| text.len() <= MAX_TEXT_BYTES)
            {
                Some(texts) => pending.extend(texts),
                None => meanings.push(classified(text)),
            }
        }
        meanings.extend(pending.into_iter().map(classified));
        meanings
    }

    /// `None` if there is nothing to expand, or if the first such part is unknown.
    fn expand_first(&self, text: &str) -> Option<Vec<String>> {
        if text == "~" || text.starts_with("~/") {
            return Some(vec![format!(
                "{}{}",
                self.env.user_home()?.display(),
                &text[1..]
            )]);
        }
        let (before, rest) = text.split_at(text.find(['$', '{'])?);
        let (values, after) = if let Some(rest) = rest.strip_prefix("${") {
            let (inside, after) = rest.split_once('}')?;
            (self.braced(inside)?, after)
        } else if let Some(rest) = rest.strip_prefix('$') {
            let (name, after) = split_name(rest);
            (self.values(name)?, after)
        } else {
            let (inside, after) = rest[1..]
                .split_once('}')
                .filter(|(inside, _)| inside.contains(','))?;
            (inside.split(',').map(String::from).collect(), after)
        };
        Some(
            values
                .iter()
                .take(MAX_STEPS)
                .map(|value| format!("{before}{value}{after}"))
                .collect(),
        )
    }

    /// Reads `NAME`, `NAME:?complaint` and `NAME:-default`.
    fn braced(&self, inside: &str) -> Option<Vec<String>> {
        let (name, modifier) = split_name(inside);
        let values = self.values(name)?;
        let is_empty = values == [""];
        match modifier.strip_prefix(":-") {
            Some(default) if is_empty => Some(vec![default.into()]),
            Some(_) => Some(values),
            None if modifier.starts_with(":?") && is_empty => Some(Vec::new()),
            None => (modifier.is_empty() || modifier.starts_with(":?")).then_some(values),
        }
    }

    fn values(&self, name: &str) -> Option<Vec<String>> {
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return None;
        }
        if let Some(values) = self
            .looped_over(name)
            .or_else(|| Some(vec![self.assigned(name)?]))
        {
            return Some(values);
        }
        if name == "PWD" {
            return Some(vec![
                self.script.commands[self.position]
                    .directory
                    .as_ref()?
                    .to_str()?
                    .into(),
            ]);
        }
        let earlier = &self.script.commands[..self.position];
        if earlier
            .iter()
            .any(|command| command.arguments().iter().any(|word| word.text == name))
        {
            // As in `read name`.
            return None;
        }
        if let Some(value) = self.env.get(name) {
            return Some(vec![value.into()]);
        }
        let may_be_set = SET_LATER.iter().any(|start| name.starts_with(start))
            || self.script.hidden.is_some()
            || self.script.text.contains(&format!("{name}="))
            || earlier.iter().any(|command| {
                command
                    .words
                    .first()
                    .is_some_and(|first| ["source", ".", "eval"].contains(&first.text.as_str()))
            });
        // So `rm -rf "$BUILD"/*` with no `BUILD` is seen for what it is.
        (!may_be_set).then(|| vec![String::new()])
    }

    fn assigned(&self, name: &str) -> Option<String> {
        let earlier = self.script.commands[..self.position].iter().rev();
        let mut words = earlier.flat_map(|command| match command.program() {
            Some("export" | "local" | "declare" | "readonly") => command.arguments(),
            _ => &command.assignments,
        });
        words
            .find_map(|word| word.text.strip_prefix(name)?.strip_prefix('='))
            .map(Into::into)
    }

    /// The words of `for NAME in …`, which is not among a script's commands.
    fn looped_over(&self, name: &str) -> Option<Vec<String>> {
        let (_, rest) = self.script.text.split_once(&format!("for {name} in "))?;
        let list = rest.split([';', '\n']).next()?.replace(['"', '\''], "");
        if list.contains("$(") || list.contains('`') {
            return Some(vec![list]);
        }
        Some(list.split_whitespace().map(Into::into).collect())
    }
}

fn split_name(text: &str) -> (&str, &str) {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.split_at(
        text.find(|letter| !is_in_name(letter))
            .unwrap_or(text.len()),
    )
}

fn classified(text: String) -> Word {
    let kind = if text.contains(['$', '`', '{', '<']) || text.starts_with('~') {
        WordKind::Unresolved
    } else if text.contains(['*', '?', '[']) {
        WordKind::Glob
    } else {
        WordKind::Literal
    };
    Word::new(text, kind)
}
