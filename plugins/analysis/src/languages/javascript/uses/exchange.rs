//! Imports and exports, those of CommonJS too.

use tree_sitter::Node;

use super::walk::{function, pattern, walk};
use crate::syntax::{child, field, parts};
use crate::uses::{Form, Id, Reader, Role, Space};

pub fn own_module(r: &mut Reader<'_>) -> Id {
    let module = r.module("");
    r.set_form(module, Form::Passed)
}

fn module(r: &mut Reader<'_>, path: Node<'_>) -> Id {
    r.module(r.text(path).trim_matches(['"', '\'', '`']))
}

fn pass(r: &mut Reader<'_>, name: Node<'_>, role: Role) {
    let mention = r.mention(name, role, Space::ANY);
    r.set_form(mention, Form::Passed);
}

fn export_as(r: &mut Reader<'_>, name: Node<'_>) {
    let own = own_module(r);
    pass(r, name, Role::Member(Some(own)));
}

pub fn import(r: &mut Reader<'_>, node: Node<'_>) -> Option<()> {
    let clause = child(node, "import_clause").or(child(node, "import_require_clause"))?;
    let module = module(r, field(node, "source").or(field(clause, "source"))?);
    for part in parts(clause) {
        match part.kind() {
            "identifier" if clause.kind() == "import_clause" => {
                let default = r.word_at(
                    "default",
                    r.start(part),
                    Role::Member(Some(module)),
                    Space::ANY,
                );
                r.import(default, "default", Some(part));
            }
            "identifier" | "namespace_import" => {
                r.import(module, "", parts(part).next().or(Some(part)))
            }
            _ => {
                for (name, alias) in specifiers(part) {
                    let source = r.mention(name, Role::Member(Some(module)), Space::ANY);
                    r.import(source, r.text(name), alias);
                }
            }
        }
    }
    Some(())
}

fn specifiers(list: Node<'_>) -> impl Iterator<Item = (Node<'_>, Option<Node<'_>>)> {
    parts(list).filter_map(|it| Some((field(it, "name")?, field(it, "alias"))))
}

pub fn export(r: &mut Reader<'_>, node: Node<'_>) {
    let source = field(node, "source")
        .map(|it| module(r, it))
        .map(|it| r.set_form(it, Form::Passed));
    for part in parts(node) {
        match part.kind() {
            "export_clause" => {
                for (name, alias) in specifiers(part) {
                    pass(
                        r,
                        name,
                        source.map_or(Role::Name, |it| Role::Member(Some(it))),
                    );
                    alias.into_iter().for_each(|it| export_as(r, it));
                }
            }
            "namespace_export" => parts(part).for_each(|it| export_as(r, it)),
            _ => exported_value(r, part),
        }
    }
}

fn exported_value(r: &mut Reader<'_>, value: Node<'_>) {
    match value.kind() {
        "identifier" => pass(r, value, Role::Name),
        _ => _ = walk(r, value),
    }
}

/// `None` if the node is something else.
pub fn common_js_export(r: &mut Reader<'_>, node: Node<'_>) -> Option<()> {
    let (left, value) = field(node, "left")
        .zip(field(node, "right"))
        .filter(|_| node.kind() == "assignment_expression")?;
    let is_exports = |text| matches!(text, "exports" | "module.exports");
    match value.kind() {
        _ if is_exports(r.field_text(left, "object")) => {
            export_as(r, field(left, "property")?);
            exported_value(r, value);
        }
        _ if !is_exports(r.text(left)) => return None,
        "assignment_expression" => return common_js_export(r, value),
        "object" => parts(value).for_each(|it| exported_entry(r, it)),
        _ => exported_value(r, value),
    }
    Some(())
}

fn exported_entry(r: &mut Reader<'_>, entry: Node<'_>) {
    let key = field(entry, "key")
        .or(field(entry, "name"))
        .filter(|it| it.kind() == "property_identifier");
    match (key, field(entry, "value")) {
        _ if entry.kind() == "shorthand_property_identifier" => pass(r, entry, Role::Name),
        (Some(key), value) => {
            export_as(r, key);
            match value {
                Some(value) => exported_value(r, value),
                None => function(r, entry, true),
            }
        }
        (None, _) => _ = walk(r, entry),
    }
}

/// The first argument, if this is a call that loads a module.
fn loaded_path<'t>(r: &Reader<'_>, call: Node<'t>) -> Option<Node<'t>> {
    let loaders = ["require", "import", "require.context", "import.meta.glob"];
    parts(field(call, "arguments").filter(|_| loaders.contains(&r.field_text(call, "function")))?)
        .next()
}

/// The module that a call loads.
pub fn loaded(r: &mut Reader<'_>, call: Node<'_>) -> Option<Id> {
    let path = loaded_path(r, call)?;
    let is_single = !r.field_text(call, "function").contains('.');
    if is_single
        && path.kind().ends_with("string")
        && child(path, "template_substitution").is_none()
    {
        return Some(module(r, path));
    }
    let start = r
        .text(path)
        .strip_prefix(['"', '\'', '`'])?
        .split(['"', '\'', '`', '$', '*'])
        .next()?;
    if start.starts_with('.') {
        r.computes_import(&format!(
            "{start}{}",
            if r.field_text(call, "function") == "require.context" {
                "/"
            } else {
                ""
            }
        ));
    }
    None
}

/// For `require("a").b` that is `b`, and for `require("a")` it is empty.
pub fn imported_name<'a>(r: &Reader<'a>, value: Node<'_>) -> Option<&'a str> {
    let loading = field(value, "object").unwrap_or(value);
    let call = if loading.kind() == "await_expression" {
        parts(loading).next()?
    } else {
        loading
    };
    loaded_path(r, call).map(|_| r.field_text(value, "property"))
}

/// Declares a variable, or those of a pattern, as imports.
pub fn bind_loaded<'a>(
    r: &mut Reader<'a>,
    bound: Node<'_>,
    source: Id,
    original: &'a str,
    scope: u32,
) {
    if bound.kind() == "identifier" {
        return r.in_scope(scope, |r| r.import(source, original, Some(bound)));
    }
    if bound.kind() != "object_pattern" || !original.is_empty() {
        return pattern(r, bound, Some(scope), Some(source));
    }
    for entry in parts(bound) {
        let (name, alias) = (field(entry, "key").unwrap_or(entry), field(entry, "value"));
        if name.kind().contains("property_identifier")
            && alias.is_none_or(|it| it.kind() == "identifier")
        {
            r.in_scope(scope, |r| {
                let member = r.mention(name, Role::Member(Some(source)), Space::ANY);
                r.import(member, r.text(name), alias);
            });
        } else {
            pattern(r, entry, Some(scope), Some(source));
        }
    }
}
