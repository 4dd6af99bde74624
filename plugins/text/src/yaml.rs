//! YAML within limits of depth and size.
//!
//! `yaml_rust2`'s loader recurses without a limit, and a stack overflow would end the daemon. Its
//! event parser does not recurse, so the text is measured with that before it is loaded.

use std::collections::HashMap;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

const MAX_DEPTH: usize = 128;
/// How much the loader may copy. It copies a node for its anchor, and again for each alias.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// The parser's number for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// Returns the documents of a YAML stream, or the reason for refusing it.
pub fn load(text: &str) -> Result<Vec<Yaml>, String> {
    check_limits(text)?;
    YamlLoader::load_from_str(text).map_err(|cause| cause.to_string())
}

/// The measures of a node, with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Node {
    anchor: usize,
    depth: usize,
    bytes: usize,
}

fn check_limits(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    let mut anchored = HashMap::<usize, Node>::new();
    let mut open = Vec::<Node>::new();
    let mut copied_bytes = 0;
    loop {
        let (event, _) = parser.next_token().map_err(|cause| cause.to_string())?;
        let finished = match event {
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                open.push(Node {
                    anchor,
                    depth: 1,
                    bytes: size_of::<Yaml>(),
                });
                Node::default()
            }
            Event::MappingEnd | Event::SequenceEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => Node {
                anchor,
                depth: 0,
                bytes: size_of::<Yaml>() + text.len(),
            },
            Event::Alias(anchor) => {
                let original = anchored.get(&anchor).copied().unwrap_or_default();
                copied_bytes += original.bytes;
                Node {
                    anchor: NO_ANCHOR,
                    ..original
                }
            }
            Event::StreamEnd => return Ok(()),
            _ => continue,
        };
        if finished.anchor != NO_ANCHOR {
            anchored.insert(finished.anchor, finished);
            copied_bytes += finished.bytes;
        }
        if open.len() + finished.depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        if copied_bytes > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(format!("its aliases stand for more than {limit} MiB"));
        }
        if let Some(parent) = open.last_mut() {
            parent.depth = parent.depth.max(finished.depth + 1);
            parent.bytes += finished.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn ordinary_yaml_reads_as_it_does_without_limits() {
        each_mutant(
            &["a: &x {b: [1, 'é']}\nc:\n  - *x\n  - <<: *x\n    d: |\n      text\n---\n- ? e\n"],
            |text| {
                assert_eq!(load(text).ok(), YamlLoader::load_from_str(text).ok());
            },
        );
    }

    #[test]
    fn yaml_that_would_fill_the_stack_or_the_memory_is_refused() {
        let chain = |uses: &str, length| {
            let link =
                |at: usize| format!("- &a{} [{}]\n", at + 1, uses.replace('#', &at.to_string()));
            "- &a0 x\n".to_owned() + &String::from_iter((0..length).map(link))
        };
        assert!(load(&"- ".repeat(MAX_DEPTH)).is_ok());
        for (text, reason) in [
            ("- ".repeat(MAX_DEPTH + 1), "nested more than"),
            (nested("- ", "x", ""), "nested more than"),
            (nested("? ", "x", ""), "nested more than"),
            (chain("*a#", 200), "nested more than"),
            (chain("*a#, *a#", 60), "its aliases"),
        ] {
            assert!(
                load(&text).is_err_and(|problem| problem.contains(reason)),
                "{}",
                &text[..20]
            );
        }
    }
}
