//! Code of any language, reduced to how values flow.

use tree_sitter::Node;

use crate::syntax::{last_line, line};

#[derive(Debug, Clone)]
pub enum Term {
    /// A literal of any type, as it is written but without quotes.
    Text(String),
    /// What a variable holds before it is given a value.
    Unset,
    Name(String),
    /// A module that is loaded on the spot.
    Module(String),
    Member(Box<Self>, String),
    Index(Box<Self>, Box<Self>),
    Call(Box<Self>, Vec<Self>, Place),
    /// Concatenation or interpolation.
    Joined(Vec<Self>),
    /// A template as for `printf`, and then its arguments.
    Formatted(Vec<Self>),
    Either(Vec<Self>),
    /// A list, a tuple, a map or a record. As a target, a pattern.
    List(Vec<Self>),
    /// An entry of a record, or a named argument.
    Field(String, Box<Self>, Place),
    /// A target, and its value.
    Bind(Binding, Box<Self>, Box<Self>, Place),
    /// Its parts run, and its own value is not known.
    Opaque(Vec<Self>),
    /// Has the value of its last part, as do the next two.
    Sequence(Vec<Self>),
    /// Has its own declarations, and may not run.
    Scope(Vec<Self>),
    Function(Vec<Self>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Binding {
    Declare,
    Assign,
    Append,
}

/// Lines, which count from 1.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    pub first_line: u32,
    /// The one to show. In a chain of calls, it is that of the call in question.
    pub line: u32,
    pub last_line: u32,
}

impl Place {
    pub(crate) fn of(node: Node<'_>) -> Self {
        let shown = node.child_by_field_name("arguments").unwrap_or(node);
        Self {
            first_line: line(node),
            line: line(shown),
            last_line: last_line(node),
        }
    }
}

impl Term {
    pub(crate) const UNKNOWN: Self = Self::Opaque(Vec::new());

    /// A number or a truth value that is worked out from these.
    pub(crate) fn harmless(mut parts: Vec<Self>) -> Self {
        parts.push(Self::Text("0".into()));
        Self::Sequence(parts)
    }

    pub(crate) fn member(self, name: &str) -> Self {
        Self::Member(self.into(), name.into())
    }

    pub(crate) fn index(self, key: Self) -> Self {
        Self::Index(self.into(), key.into())
    }

    /// Any one of its entries.
    pub(crate) fn entry(self) -> Self {
        self.index(Self::UNKNOWN)
    }

    pub(crate) fn call(self, arguments: Vec<Self>, at: Node<'_>) -> Self {
        Self::Call(self.into(), arguments, Place::of(at))
    }

    pub(crate) fn named(self, name: &str, at: Node<'_>) -> Self {
        Self::Field(
            name.trim_matches(['"', '\'']).into(),
            self.into(),
            Place::of(at),
        )
    }

    pub(crate) fn bind(self, how: Binding, value: Self, at: Node<'_>) -> Self {
        Self::Bind(how, self.into(), value.into(), Place::of(at))
    }

    /// How to speak of it: the last few names of a chain. Empty if it has no name.
    pub(super) fn label(&self) -> String {
        self.label_within(4)
    }

    fn label_within(&self, steps: usize) -> String {
        match self {
            Self::Name(name) | Self::Module(name) => name.clone(),
            _ if steps == 0 => String::new(),
            Self::Member(object, name) => match object.label_within(steps - 1) {
                object if object.is_empty() => name.clone(),
                object => format!("{object}.{name}"),
            },
            Self::Index(inner, _) | Self::Call(inner, ..) => match inner.label_within(steps - 1) {
                label if label.is_empty() => label,
                label if matches!(self, Self::Call(..)) => label + "(…)",
                label => label + "[…]",
            },
            _ => String::new(),
        }
    }
}
