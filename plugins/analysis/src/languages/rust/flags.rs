use std::collections::HashSet;

use toml::{Table, Value};
use tree_sitter::Node;

use super::Rust;
use crate::Source;
use crate::flags::{Certainty, Channel, Declared, Flags, Key, KeyLines, Manifest, Read, Syntax};
use crate::syntax::{children, field, is_comment, line, parts};

const FEATURE: Channel = Channel::Build("Cargo feature");
const CONVERSIONS: [&str; 4] = ["into", "to_string", "to_owned", "as_str"];

impl Flags for Rust {
    fn flag_syntax<'t>(&self, node: Node<'t>, source: &Source) -> Option<Syntax<'t>> {
        let part = |name| field(node, name);
        Some(match node.kind() {
            "call_expression" => {
                let callee = part("function")?;
                match source.field_text(callee, "field") {
                    Some(method) if CONVERSIONS.contains(&method) => {
                        Syntax::Wrapper(field(callee, "value")?)
                    }
                    _ => Syntax::Call {
                        callee,
                        arguments: parts(part("arguments")?).collect(),
                    },
                }
            }
            "field_expression" => Syntax::Member {
                object: part("value")?,
                name: part("field")?,
            },
            "scoped_identifier" => Syntax::Path {
                parent: part("path")?,
                name: part("name")?,
            },
            "index_expression" => Syntax::Index {
                object: parts(node).next()?,
                key: parts(node).nth(1)?,
            },
            "const_item" | "static_item" => Syntax::Binding {
                name: part("name")?,
                value: part("value")?,
            },
            "let_declaration" => Syntax::Binding {
                name: part("pattern")?,
                value: part("value")?,
            },
            "field_initializer_list" => Syntax::Table,
            "field_initializer" => Syntax::Entry {
                key: part("field")?,
                value: part("value")?,
            },
            "assignment_expression" => Syntax::Assignment {
                target: part("left")?,
            },
            "struct_expression" => Syntax::Wrapper(part("body")?),
            "reference_expression" => Syntax::Wrapper(part("value")?),
            "generic_function" => Syntax::Wrapper(part("function")?),
            "parenthesized_expression" => Syntax::Wrapper(parts(node).next()?),
            _ => return None,
        })
    }

    fn build_flags(&self, node: Node<'_>, above: &[Node<'_>], source: &Source) -> Vec<Read> {
        match node.kind() {
            "string_literal" | "raw_string_literal" => said_by_build_script(node, source),
            "attribute" | "macro_invocation" | "token_tree" | "token_repetition" => {
                let tokens: Vec<_> = children(node)
                    .filter(|it| it.kind() != "!" && !is_comment(*it))
                    .collect();
                let is_condition = |pair: &&[Node<'_>]| {
                    matches!(source.text_of(pair[0]), "cfg" | "cfg_attr")
                        && pair[1].kind() == "token_tree"
                };
                let mut names = Vec::new();
                tokens
                    .windows(2)
                    .filter(is_condition)
                    .for_each(|pair| features(pair[1], true, source, &mut names));
                // Code that a macro writes may be compiled in another package.
                let is_template = |it: &Node<'_>| {
                    it.kind() == "macro_definition"
                        || source
                            .field_text(*it, "macro")
                            .is_some_and(|it| it.contains("quote"))
                };
                let read = |name: Node<'_>| Read {
                    key: Key::Literal(source.text_of(name).trim_matches('"').into()),
                    line: line(name),
                    channel: FEATURE,
                    certainty: if above.iter().any(is_template) {
                        Certainty::IfDeclared
                    } else {
                        Certainty::Certain
                    },
                };
                // Clippy used to set this one itself.
                names
                    .into_iter()
                    .filter(|it| source.text_of(*it) != "\"cargo-clippy\"")
                    .map(read)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn flag_manifest(&self) -> Option<Manifest> {
        Some(Manifest {
            file_name: "Cargo.toml",
            read: declared_features,
        })
    }
}

/// A build script learns of features from its environment, and may announce further ones.
fn said_by_build_script(string: Node<'_>, source: &Source) -> Vec<Read> {
    if !source.path.ends_with("build.rs") {
        return Vec::new();
    }
    let (text, read) = (source.text_of(string), |key, certainty| Read {
        key,
        line: line(string),
        channel: FEATURE,
        certainty,
    });
    match text.trim_matches('"').strip_prefix("CARGO_FEATURE_") {
        Some(name) if name.is_empty() || name.contains('{') => {
            vec![read(Key::Computed(text.into()), Certainty::Certain)]
        }
        Some(name) => vec![read(
            Key::Member {
                name: name.into(),
                constant: None,
            },
            Certainty::IfDeclared,
        )],
        None => announced(text)
            .map(|it| read(Key::Literal(it.into()), Certainty::Declaration))
            .collect(),
    }
}

/// The names in `cfg(feature, values("a", "b"))`.
fn announced(check: &str) -> impl Iterator<Item = &str> {
    let values = check
        .split_once("cfg(feature,")
        .and_then(|it| it.1.split_once('(')?.1.split_once(')'));
    values
        .into_iter()
        .flat_map(|it| it.0.split(','))
        .map(|it| it.trim_matches([' ', '"', '\\']))
}

/// At the top, only the first argument is a condition. What follows in `cfg_attr` is attributes.
fn features<'t>(condition: Node<'t>, is_top: bool, source: &Source, names: &mut Vec<Node<'t>>) {
    let tokens = children(condition).filter(|it| !is_comment(*it));
    let tokens: Vec<_> = tokens
        .take_while(|it| !is_top || it.kind() != ",")
        .collect();
    for (at, &token) in tokens.iter().enumerate() {
        match token.kind() {
            "token_tree" => features(token, false, source, names),
            "string_literal" if at >= 2 && source.text_of(tokens[at - 2]) == "feature" => {
                names.push(token)
            }
            _ => {}
        }
    }
}

fn declared_features(text: &str) -> Result<Option<Vec<Declared>>, String> {
    let manifest: Table = text
        .parse()
        .map_err(|_| "not valid TOML, so its features are unknown")?;
    if !manifest.contains_key("package") {
        return Ok(None);
    }
    let features = || entries(manifest.get("features"));
    let targets = ["bin", "example", "test", "bench"]
        .into_iter()
        .flat_map(|it| items(manifest.get(it)));
    let required: HashSet<_> = targets
        .flat_map(|it| items(it.get("required-features")))
        .filter_map(Value::as_str)
        .collect();
    let hidden: HashSet<_> = features()
        .flat_map(|(_, it)| items(Some(it)))
        .filter_map(|it| it.as_str()?.strip_prefix("dep:"))
        .collect();

    let heading = text
        .lines()
        .position(|it| it.trim_start().starts_with("[features]"));
    let lines = KeyLines::new(text, heading.unwrap_or(0));
    let named = features().map(|(name, enables)| Declared {
        acts_alone: name == "default"
            || items(Some(enables)).next().is_some()
            || required.contains(name.as_str()),
        ..lines.declare(name)
    });
    // An optional dependency is a feature too, unless one refers to it with `dep:`.
    let lines = KeyLines::new(text, 0);
    let platforms = entries(manifest.get("target")).filter_map(|(_, it)| it.as_table());
    let implied = (platforms.chain([&manifest]))
        .flat_map(|it| entries(it.get("dependencies")).chain(entries(it.get("build-dependencies"))))
        .filter(|(name, it)| {
            it.get("optional") == Some(&Value::Boolean(true)) && !hidden.contains(name.as_str())
        })
        .map(|(name, _)| Declared {
            acts_alone: true,
            ..lines.declare(name)
        });
    let checks = manifest
        .get("lints")
        .and_then(|it| it.get("rust")?.get("unexpected_cfgs")?.get("check-cfg"));
    let allowed = items(checks).filter_map(Value::as_str).flat_map(announced);
    let allowed = allowed.map(|name| Declared {
        acts_alone: true,
        ..lines.declare(name)
    });
    Ok(Some(named.chain(implied).chain(allowed).collect()))
}

fn entries(table: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    table.and_then(Value::as_table).into_iter().flatten()
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}
