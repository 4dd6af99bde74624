//! What each node does in a program, and the measures that follow from that.

mod measures;
mod numbers;
mod prints;

use std::ops::Range;

use tree_sitter::Node;

pub use self::measures::{Function, Lines, Mark, MarkKind, Measures};
use crate::outline::Outline;
use crate::syntax::{field, parts};
use crate::{Source, language_of};

pub trait Flow {
    fn flow_role(&self, node: Node<'_>, parent: Node<'_>, source: &Source) -> Role;

    /// A function's own name, or that of the variable or the key that it is given to.
    fn name_of_function<'t>(&self, function: Node<'t>, _parent: Node<'t>) -> Option<Node<'t>> {
        field(function, "name")
    }

    /// What a [`Role::Call`] calls, and its arguments.
    fn callee_and_arguments<'s>(
        &self,
        call: Node<'s>,
        source: &'s Source,
    ) -> Option<(&'s str, Vec<Node<'s>>)> {
        plain_call(call, source)
    }

    fn known_calls(&self) -> &'static KnownCalls;

    /// Whether the file tries code out by hand, and so repeats itself and prints as freely as a
    /// test.
    fn is_showcase(&self, _path: &str) -> bool {
        false
    }
}

/// By its path from the project's root.
pub fn is_test_or_showcase(path: &str) -> bool {
    path.split('/').any(|it| it == "examples")
        || language_of(path).is_some_and(|it| it.is_test_file(path) || it.is_showcase(path))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// Also a method and a closure.
    Function,
    /// An `if` that does not continue another.
    Branch,
    Loop,
    Catch,
    Switch,
    /// One way through a switch. The way that is taken when no other is, is a `Block`.
    Case,
    /// A further path at the same depth, such as `else if`, `?:` and `&&`.
    Decision,
    /// Its parts follow one another like statements.
    Block,
    Call,
    /// It has an operator between its operands.
    Operation,
    /// A literal list, map or record.
    Data,
    /// It declares a type or a constant, or annotates something.
    Definition,
    Import,
    /// Also a docstring.
    Comment,
    Name,
    Number,
    /// A string, a character or a regular expression.
    Text,
    Boolean,
    Other,
}

impl Role {
    fn adds_path(self) -> bool {
        matches!(
            self,
            Self::Branch | Self::Loop | Self::Catch | Self::Case | Self::Decision
        )
    }

    fn nests(self) -> bool {
        matches!(self, Self::Branch | Self::Loop | Self::Catch | Self::Switch)
    }
}

/// Callees, as they are written.
pub struct KnownCalls {
    /// They stop in a debugger.
    pub breakpoints: &'static [&'static str],
    /// They print, and serve for debugging alone.
    pub dumps: &'static [&'static str],
    /// They also serve for a program's real output.
    pub prints: &'static [&'static str],
    /// Placeholders that show a value's insides, or their ends.
    pub debug_formats: &'static [&'static str],
    /// They take a time as a bare number.
    pub delays: &'static [&'static str],
}

pub(crate) fn plain_call<'s>(
    call: Node<'s>,
    source: &'s Source,
) -> Option<(&'s str, Vec<Node<'s>>)> {
    Some((
        source.field_text(call, "function")?,
        parts(field(call, "arguments")?).collect(),
    ))
}

/// Such as `MAX_SIZE`.
pub(crate) fn is_constant_name(name: &str) -> bool {
    name.len() > 1 && name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
}

/// In lower case. `parseHTML_body` has `parse`, `html` and `body`.
pub(crate) fn words_of(text: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for letter in text.chars() {
        if letter.is_alphabetic() {
            match words.last_mut() {
                Some(word)
                    if last.is_alphabetic() && !(last.is_lowercase() && letter.is_uppercase()) =>
                {
                    word.extend(letter.to_lowercase())
                }
                _ => words.push(letter.to_lowercase().collect()),
            }
        }
        last = letter;
    }
    words
}

/// The rows that hold more of a node than white space, counted from 0.
pub(crate) fn rows(node: Node<'_>, source: &Source) -> Range<usize> {
    let (text, first, last) = (
        source.text_of(node),
        node.start_position().row,
        node.end_position().row,
    );
    let (start, end) = (text.len() - text.trim_start().len(), text.trim_end().len());
    match end {
        0 => first..first,
        _ if first == last => first..first + 1,
        _ => {
            first + text[..start].matches('\n').count()
                ..last + 1 - text[end..].matches('\n').count()
        }
    }
}

/// Where a file holds tests.
pub(crate) struct TestCode(Vec<Range<usize>>);

impl TestCode {
    pub(crate) fn of(source: &Source, outline: &Outline) -> Self {
        if is_test_or_showcase(&source.path) {
            return Self(Vec::from_iter(Some(0..usize::MAX)));
        }
        let mut ranges = Vec::<Range<usize>>::new();
        for test in outline.declarations.iter().filter(|it| it.is_test) {
            if ranges.last().is_none_or(|it| it.end <= test.bytes.start) {
                ranges.push(test.bytes.clone());
            }
        }
        Self(ranges)
    }

    pub(crate) fn holds(&self, node: Node<'_>) -> bool {
        let byte = node.start_byte();
        self.0
            .get(self.0.partition_point(|it| it.end <= byte))
            .is_some_and(|it| it.start <= byte)
    }
}
