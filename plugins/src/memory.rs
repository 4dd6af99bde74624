//! Plugins that remember things about a project from one session to the next.

mod context_pins;
mod knowledge_graph;
pub mod notebook;

use std::sync::Arc;

use wstack_api::{Error, PluginDefinition, Result};

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<context_pins::ContextPins>(),
        PluginDefinition::of::<knowledge_graph::KnowledgeGraph>(),
    ]
}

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
