//! `import`, `export … from`, `require` and `import()`.

use tree_sitter::Node;

use crate::Source;
use crate::outline::{Import, Imported, Visibility};
use crate::syntax::{child, field, parts, visit};

pub fn read_import(node: Node<'_>, source: &Source, imports: &mut Vec<Import>) {
    let clause = child(node, "import_clause").or(child(node, "import_require_clause"));
    let Some(path) = field(node, "source").or(clause.and_then(|it| field(it, "source"))) else {
        return;
    };
    let module = unquoted(path, source);
    let Some(clause) = clause else {
        return imports.push(Import::new(module, Imported::Module, None, path));
    };
    for part in parts(clause) {
        let text = Some(source.text_of(parts(part).next().unwrap_or(part)));
        match (part.kind(), clause.kind()) {
            ("identifier", "import_clause") => imports.push(Import::new(
                module,
                Imported::Name("default".into()),
                text,
                part,
            )),
            ("identifier" | "namespace_import", _) => {
                imports.push(Import::new(module, Imported::Module, text, path))
            }
            ("named_imports", _) => {
                imports.extend(parts(part).filter_map(|it| specifier(module, it, source)))
            }
            _ => {}
        }
    }
}

/// An `export` that declares nothing.
pub fn read_export(
    node: Node<'_>,
    parent: Option<usize>,
    source: &Source,
    imports: &mut Vec<Import>,
) {
    let module = field(node, "source").map_or("", |it| unquoted(it, source));
    let found = match (
        child(node, "export_clause"),
        child(node, "namespace_export").and_then(|it| parts(it).next()),
    ) {
        (Some(clause), _) => parts(clause)
            .filter_map(|it| specifier(module, it, source))
            .collect(),
        _ if module.is_empty() => Vec::new(),
        (_, Some(name)) => {
            vec![Import::new(
                module,
                Imported::Module,
                Some(unquoted(name, source)),
                node,
            )]
        }
        _ => vec![Import::new(module, Imported::Everything, None, node)],
    };
    imports.extend(found.into_iter().map(|it| Import {
        parent,
        ..passed_on(it)
    }));
}

pub fn own_export(
    name: Node<'_>,
    exported: &str,
    parent: Option<usize>,
    source: &Source,
) -> Import {
    Import {
        parent,
        ..passed_on(Import::new(
            "",
            Imported::Name(source.text_of(name).into()),
            Some(exported),
            name,
        ))
    }
}

pub fn passed_on(import: Import) -> Import {
    Import {
        visibility: Visibility::Public,
        is_bound: false,
        ..import
    }
}

/// The module, if the node is a call of `require` or `import` with a literal, awaited or not.
pub fn required<'s>(node: Node<'_>, source: &'s Source) -> Option<&'s str> {
    let call = if node.kind() == "await_expression" {
        parts(node).next()?
    } else {
        node
    };
    let is_loader = call.kind() == "call_expression"
        && matches!(source.field_text(call, "function")?, "require" | "import");
    let path = parts(field(call, "arguments").filter(|_| is_loader)?)
        .next()
        .filter(|it| it.kind() == "string")?;
    Some(unquoted(path, source))
}

/// Such calls may stand anywhere.
pub fn read_calls(source: &Source, imports: &mut Vec<Import>) {
    let has_call = |node: Node<'_>| {
        ["require(", "import("]
            .iter()
            .any(|it| source.text_of(node).contains(it))
    };
    visit(source.root(), |node| {
        if let Some(bound) = bound_by(node, source) {
            imports.extend(bound);
            return false;
        }
        let module = required(node, source);
        imports.extend(module.map(|module| Import::new(module, Imported::Module, None, node)));
        module.is_none() && has_call(node)
    });
}

fn bound_by(declarator: Node<'_>, source: &Source) -> Option<Vec<Import>> {
    let (pattern, value) = field(declarator, "name")
        .zip(field(declarator, "value"))
        .filter(|_| declarator.kind() == "variable_declarator")?;
    let module = required(field(value, "object").unwrap_or(value), source)?;
    let named = |name: Node<'_>, alias: Node<'_>| {
        Import::new(
            module,
            Imported::Name(unquoted(name, source).into()),
            Some(source.text_of(alias)),
            name,
        )
    };
    Some(match (pattern.kind(), field(value, "property")) {
        (_, Some(name)) => vec![named(name, pattern)],
        ("object_pattern", _) => parts(pattern)
            .map(|entry| field(entry, "left").unwrap_or(entry))
            .map(|entry| {
                named(
                    field(entry, "key").unwrap_or(entry),
                    field(entry, "value").unwrap_or(entry),
                )
            })
            .collect(),
        _ => vec![Import::new(
            module,
            Imported::Module,
            Some(source.text_of(pattern)),
            value,
        )],
    })
}

fn specifier(module: &str, node: Node<'_>, source: &Source) -> Option<Import> {
    let name = field(node, "name")?;
    let alias = unquoted(field(node, "alias").unwrap_or(name), source);
    Some(Import::new(
        module,
        Imported::Name(unquoted(name, source).into()),
        Some(alias),
        name,
    ))
}

fn unquoted<'s>(node: Node<'_>, source: &'s Source) -> &'s str {
    source.text_of(node).trim_matches(['"', '\''])
}
