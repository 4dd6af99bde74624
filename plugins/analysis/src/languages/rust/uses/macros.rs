//! The arguments of macros and attributes, which the grammar leaves as tokens.

use tree_sitter::Node;

use super::paths::{path, prefix_space};
use super::walk::{all, walk};
use crate::syntax::{child, children, field, is_comment, parts, visit};
use crate::uses::{Id, Reader, Role, ScopeKind, Space};

/// The macros that take a format string, by how many arguments come before it at least.
const FORMATTERS: [&str; 3] = [
    "format format_args print println eprint eprintln panic todo unimplemented unreachable anyhow bail eyre \
     trace debug info warn error",
    "write writeln assert debug_assert ensure",
    "assert_eq assert_ne debug_assert_eq debug_assert_ne",
];
const NAMELESS_ATTRIBUTES: [&str; 8] = [
    "allow", "cfg", "deny", "doc", "expect", "path", "repr", "warn",
];

/// Most macros take expressions or items, and parsing them as such finds their closures and
/// patterns.
pub fn invocation(r: &mut Reader<'_>, node: Node<'_>) -> Option<()> {
    let (callee, tree) = (field(node, "macro")?, child(node, "token_tree")?);
    path(r, callee, None, Space::MACRO);
    let (name, whole) = (r.text(callee).rsplit(':').next()?, r.text(tree));
    let inner = whole
        .get(1..whole.len().checked_sub(1)?)
        .filter(|_| name != "cfg")?;
    let (grammar, start) = (tree_sitter_rust::LANGUAGE.into(), r.start(tree) + 1);
    let comma = child(tree, ",").map(|it| (r.start(it) - start) as usize);
    let is_parsed = match comma.filter(|_| name.ends_with("matches")) {
        Some(comma) => {
            let (value, pattern) = (
                &inner[..comma],
                inner[comma + 1..].trim_end().trim_end_matches(','),
            );
            r.embedded(
                &grammar,
                &format!("match {value}{{{pattern}\n=>0}}"),
                (start, "match ".len()),
                all,
            )
        }
        None => {
            r.embedded(&grammar, &format!("[{inner}];"), (start, 1), |r, root| {
                arguments(r, name, root)
            }) || r.embedded(&grammar, inner, (start, 0), |r, root| {
                match r.scope_kind() {
                    ScopeKind::Module(_) => all(r, root),
                    _ => r.within(ScopeKind::Block, |r| all(r, root)),
                }
            })
        }
    };
    if !is_parsed {
        tokens(r, tree);
    }
    Some(())
}

fn arguments(r: &mut Reader<'_>, callee: &str, root: Node<'_>) {
    let all = Vec::from_iter(parts(root).flat_map(parts).flat_map(parts));
    let skipped = FORMATTERS
        .iter()
        .position(|names| names.split(' ').any(|it| it == callee));
    let is_named = |it: &Node<'_>| skipped.is_some() && it.kind() == "assignment_expression";
    let named = Vec::from_iter(
        all.iter()
            .filter(|it| is_named(it))
            .map(|it| r.field_text(*it, "left")),
    );
    if let Some(format) = all
        .iter()
        .skip(skipped.unwrap_or(0))
        .find(|it| it.kind().ends_with("string_literal"))
    {
        for name in captures(r.text(*format))
            .into_iter()
            .filter(|it| !named.contains(it))
        {
            r.mention_part(
                name,
                if skipped.is_some() {
                    Role::Name
                } else {
                    Role::Text
                },
                Space::VALUE,
            );
        }
    }
    for argument in all {
        walk(
            r,
            field(argument, "right")
                .filter(|_| is_named(&argument))
                .unwrap_or(argument),
        );
    }
}

/// The names in `{name}` and `{:width$}`.
fn captures(format: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), format);
    let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
    while let Some((before, after)) = rest.split_once('{') {
        rest = after.strip_prefix('{').unwrap_or(after);
        if rest.len() < after.len() || before.ends_with("\\u") {
            continue;
        }
        let Some((inside, _)) = after.split_once('}') else {
            break;
        };
        let (name, options) = inside.split_once(':').unwrap_or((inside, ""));
        let counts = options
            .split_inclusive('$')
            .filter_map(|it| it.strip_suffix('$')?.rsplit(|it| !is_in_name(it)).next());
        found.extend(
            counts
                .map(|it| it.trim_start_matches('0'))
                .chain([name.trim_end()]),
        );
    }
    found.retain(|it| it.chars().all(is_in_name) && it.starts_with(|it: char| !it.is_numeric()));
    found
}

/// Tells what each name is by its neighbours.
pub fn tokens(r: &mut Reader<'_>, tree: Node<'_>) {
    let all = Vec::from_iter(children(tree).filter(|it| !is_comment(*it)));
    let kind = |at: Option<usize>| at.and_then(|at| all.get(at)).map_or("", |it| it.kind());
    let mut found = Vec::<Option<Id>>::new();
    for (at, &token) in all.iter().enumerate() {
        let (before, after) = (kind(at.checked_sub(1)), kind(Some(at + 1)));
        let base = at.checked_sub(2).and_then(|at| found[at]);
        let space = match (before, after) {
            (_, "::") if before != "." => prefix_space(),
            (_, "!") if kind(Some(at + 2)) == "token_tree" => Space::MACRO,
            (".", "token_tree" | "::") => Space::VALUE,
            (".", _) => Space::FIELD,
            _ => Space::VALUE | Space::TYPE,
        };
        let role = match (before, after) {
            ("::", _) => Role::Member(base),
            (".", _) => Role::Member(base.filter(|_| kind(at.checked_sub(2)) == "self")),
            ("fn", _) | (_, ":") => Role::Key,
            _ => Role::Name,
        };
        found.push(match token.kind() {
            "identifier" if before != "'" => Some(r.mention(token, role, space)),
            "crate" | "self" | "super" | "metavariable" if after == "::" && before != "::" => {
                Some(r.module(r.text(token)))
            }
            "self" => walk(r, token),
            "token_tree" if before == "#" => {
                words(r, token);
                None
            }
            "token_tree" | "token_repetition" => {
                tokens(r, token);
                None
            }
            "string_literal" | "raw_string_literal" => {
                captures(r.text(token))
                    .into_iter()
                    .for_each(|it| _ = r.mention_part(it, Role::Text, Space::VALUE));
                None
            }
            _ => None,
        });
    }
}

pub fn attribute(r: &mut Reader<'_>, node: Node<'_>) {
    let name = parts(node)
        .flat_map(parts)
        .next()
        .map_or("", |it| r.text(it));
    if name == "allow"
        && node.kind() == "inner_attribute_item"
        && r.text(node).contains("dead_code")
    {
        r.computes_name("");
    }
    if !NAMELESS_ATTRIBUTES.contains(&name) {
        words(r, node);
    }
}

/// What an attribute's words mean is up to its macro, as in `#[serde(default = "path::to")]`.
fn words(r: &mut Reader<'_>, node: Node<'_>) {
    visit(node, |it| {
        let text = r.text(it);
        let names = match it.kind() {
            "identifier" => vec![text],
            "string_content" if text.contains(' ') || text.contains('{') => captures(text),
            "string_content" => text.split("::").collect(),
            _ => Vec::new(),
        };
        names
            .into_iter()
            .for_each(|name| _ = r.mention_part(name, Role::Text, Space::ANY));
        true
    });
}
