//! Tells prints that were left from debugging from a program's real output.

use tree_sitter::Node;

use super::{Role, words_of};
use crate::Source;
use crate::outline::Outline;
use crate::syntax::parts;

const PROGRAM_PLACES: [&str; 12] = [
    "bin", "cli", "cmd", "commands", "scripts", "tools", "example", "main", "__main__", "build",
    "setup", "xtask",
];
const DEBUG_WORDS: [&str; 10] = [
    "debug",
    "debugging",
    "debuglevel",
    "verbosity",
    "debugger",
    "verbose",
    "trace",
    "dump",
    "log",
    "logger",
];
const OUTPUT_WORDS: [&str; 14] = [
    "print", "println", "printf", "show", "display", "report", "usage", "help", "echo", "output",
    "write", "warn", "prompt", "emit",
];
const MESSAGE_WORDS: [&str; 16] = [
    "exception",
    "lines",
    "message",
    "msg",
    "text",
    "line",
    "output",
    "usage",
    "help",
    "banner",
    "err",
    "error",
    "e",
    "warn",
    "warning",
    "failed",
];

pub enum Print {
    /// Its text says that it is for debugging.
    Marked,
    /// It shows a value with at most a label.
    Bare,
    Output,
}

/// Whether printing is what the file is there for.
pub fn is_program(source: &Source, outline: &Outline) -> bool {
    source.text.starts_with("#!/")
        || outline.package.as_deref() == Some("main")
        || parts(source.root()).any(|it| {
            source
                .field_text(it, "condition")
                .is_some_and(|it| has_any(it, &["main"]))
        })
        || outline.within(None).any(|(_, it)| it.name == "main")
        || source
            .path
            .split(['/', '.'])
            .any(|it| PROGRAM_PLACES.contains(&it))
}

/// Whether the function's name or a condition around the call shows that it is there to stay.
pub fn is_meant(
    function: &str,
    is_debugger: bool,
    above: &[(Node<'_>, Role)],
    source: &Source,
) -> bool {
    let is_asked_for = |&(node, role): &(Node<'_>, Role)| match role {
        Role::Catch => !is_debugger,
        Role::Branch | Role::Decision => source.field_text(node, "condition").is_some_and(|it| {
            has_any(it, &DEBUG_WORDS)
                || !is_debugger && has_any(it, &["main", "quiet", "silent", "env", "dev"])
        }),
        _ => false,
    };
    has_any(function, &DEBUG_WORDS)
        || !is_debugger && has_any(function, &OUTPUT_WORDS)
        || above.iter().any(is_asked_for)
}

pub fn judge(call: Node<'_>, arguments: &[Node<'_>], source: &Source) -> Print {
    let role = |it: &Node<'_>| source.language.flow_role(*it, call, source);
    let (texts, values): (Vec<Node<'_>>, Vec<_>) =
        arguments.iter().partition(|it| role(it) == Role::Text);
    let (mut label, mut placeholders) = (String::new(), String::new());
    texts
        .iter()
        .for_each(|it| split(source.text_of(*it), &mut label, &mut placeholders));
    let words: Vec<_> = label
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|it| !it.is_empty())
        .collect();
    let is_marked = match *Vec::from_iter(words_of(&label).iter().map(String::as_str)) {
        ["debug" | "dbg" | "xxx"] | ["here"] | ["got", "here"] => true,
        _ => {
            words
                .first()
                .is_some_and(|it| matches!(*it, "DEBUG" | "DBG" | "XXX"))
                || label.contains("debug:")
        }
    };
    if is_marked {
        return Print::Marked;
    }
    let shown = Vec::from_iter(values.iter().map(|it| source.text_of(*it))).join(" ");
    // Calls, options and spread arguments show that someone cared how it looks.
    let is_plain =
        !shown.contains(['(', '=', '*', '+', '%', '"', '\'', '`']) && !shown.contains("...");
    let shows_insides = source
        .language
        .known_calls()
        .debug_formats
        .iter()
        .any(|it| placeholders.contains(it));
    let is_bare = match *words {
        _ if !is_plain || has_any(&label, &MESSAGE_WORDS) => false,
        [] if texts.is_empty() => !values.is_empty() && !has_any(&shown, &MESSAGE_WORDS),
        [] | [_] if shows_insides => true,
        [word] if placeholders.is_empty() => {
            !values.is_empty() && word.starts_with(char::is_lowercase)
        }
        [word] => [&shown, &placeholders].iter().any(|it| {
            it.split(|it: char| !it.is_alphanumeric() && it != '_')
                .any(|name| name == word)
        }),
        _ => false,
    };
    if is_bare { Print::Bare } else { Print::Output }
}

fn has_any(text: &str, words: &[&str]) -> bool {
    words_of(text).iter().any(|it| words.contains(&it.as_str()))
}

/// Sorts a string literal's characters into those that are printed as they are, and `{…}` or `%…`.
fn split(literal: &str, label: &mut String, placeholders: &mut String) {
    let mut letters = literal.trim_start_matches(char::is_alphabetic).chars();
    while let Some(letter) = letters.next() {
        let is_end: fn(char) -> bool = match letter {
            '{' => |it| it == '}',
            '%' => char::is_alphabetic,
            '\\' => {
                letters.next();
                label.push(' ');
                continue;
            }
            _ => {
                label.push(letter);
                continue;
            }
        };
        label.push(' ');
        placeholders.push(letter);
        letters
            .by_ref()
            .inspect(|it| placeholders.push(*it))
            .any(is_end);
    }
}
