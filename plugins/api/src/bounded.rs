//! Globs and YAML from outside. One crate panics on a glob that is too large to compile. The other
//! recurses without a limit, and a stack overflow ends the process.

use std::collections::HashMap;

use globset::GlobBuilder;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

const MAX_GLOB_BYTES: usize = 4096;
const MAX_GLOB_BRACES: usize = 64;
const MAX_YAML_DEPTH: usize = 128;
/// The loader copies a node for its anchor, and again for each alias.
const MAX_YAML_COPIED_BYTES: usize = 64 << 20;

/// What it builds is also small enough to compile. Fails with the reason.
pub fn glob(text: &str) -> Result<GlobBuilder<'_>, String> {
    if text.len() > MAX_GLOB_BYTES || text.matches('{').count() > MAX_GLOB_BRACES {
        return Err(format!(
            "a glob may have {MAX_GLOB_BYTES} bytes and {MAX_GLOB_BRACES} pairs of braces"
        ));
    }
    Ok(GlobBuilder::new(text))
}

/// The documents of a stream. Fails with the reason.
pub fn yaml(text: &str) -> Result<Vec<Yaml>, String> {
    measure(text)?;
    YamlLoader::load_from_str(text).map_err(|cause| cause.to_string())
}

/// Of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    depth: usize,
    bytes: usize,
}

/// Reading events takes no recursion.
fn measure(text: &str) -> Result<(), String> {
    let (mut parser, mut anchors, mut copied) = (Parser::new_from_str(text), HashMap::new(), 0);
    let mut open = Vec::<(usize, Size)>::new();
    loop {
        let (event, _) = parser.next_token().map_err(|cause| cause.to_string())?;
        let (anchor, size) = match event {
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                open.push((
                    anchor,
                    Size {
                        depth: 1,
                        bytes: size_of::<Yaml>(),
                    },
                ));
                (0, Size::default())
            }
            Event::MappingEnd | Event::SequenceEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => (
                anchor,
                Size {
                    depth: 0,
                    bytes: size_of::<Yaml>() + text.len(),
                },
            ),
            Event::Alias(anchor) => {
                let size: Size = anchors.get(&anchor).copied().unwrap_or_default();
                copied += size.bytes;
                (0, size)
            }
            Event::StreamEnd => return Ok(()),
            _ => continue,
        };
        if anchor > 0 {
            anchors.insert(anchor, size);
            copied += size.bytes;
        }
        if open.len() + size.depth > MAX_YAML_DEPTH {
            return Err(format!("it is nested more than {MAX_YAML_DEPTH} deep"));
        }
        if copied > MAX_YAML_COPIED_BYTES {
            return Err(format!(
                "its aliases stand for more than {} MiB",
                MAX_YAML_COPIED_BYTES >> 20
            ));
        }
        if let Some((_, outer)) = open.last_mut() {
            *outer = Size {
                depth: outer.depth.max(size.depth + 1),
                bytes: outer.bytes + size.bytes,
            };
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
                assert_eq!(yaml(text).ok(), YamlLoader::load_from_str(text).ok());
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
        assert!(yaml(&"- ".repeat(MAX_YAML_DEPTH)).is_ok());
        for (text, reason) in [
            ("- ".repeat(MAX_YAML_DEPTH + 1), "nested more than"),
            (nested("- ", "x", ""), "nested more than"),
            (nested("? ", "x", ""), "nested more than"),
            (chain("*a#", 200), "nested more than"),
            (chain("*a#, *a#", 60), "its aliases"),
        ] {
            assert!(
                yaml(&text).is_err_and(|it| it.contains(reason)),
                "{}",
                &text[..20]
            );
        }
    }

    #[test]
    fn the_most_intricate_glob_that_is_taken_compiles() {
        let deepest = "{a,*".repeat(MAX_GLOB_BRACES) + &"}".repeat(MAX_GLOB_BRACES);
        assert!(
            glob(&deepest)
                .unwrap()
                .build()
                .unwrap()
                .compile_matcher()
                .is_match("a")
        );
        assert!(
            glob(&format!("{{{deepest}}}")).is_err()
                && glob(&"a".repeat(MAX_GLOB_BYTES + 1)).is_err()
        );
    }
}
