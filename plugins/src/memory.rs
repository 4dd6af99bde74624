//! Plugins that remember things about a project from one session to the next.

pub mod notebook;

// The plugins, in the order in which their hooks run.
pub mod context_pins;
pub mod knowledge_graph;

use wstack_api::{Error, Result};

/// An input as one line of the prompt. `key` is the option that sets `max_chars`.
fn one_line(field: &str, text: &str, max_chars: usize, key: &str) -> Result<String> {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.chars().count() {
        0 => Err(Error::invalid(format!("`{field}` is empty"))
            .hint("call it again with some text there")),
        length if length > max_chars => Err(Error::invalid(format!(
            "`{field}` has {length} characters, and may have {max_chars}"
        ))
        .hint(format!("shorten it; the user can raise `extensions.{key}`"))),
        _ => Ok(line),
    }
}
