use tree_sitter::Node;

use super::Go;
use crate::Source;
use crate::outline::*;
use crate::syntax::{children, field, fields, line, parts};

impl Outlining for Go {
    fn outline(&self, source: &Source) -> Outline {
        let mut reader = OutlineReader {
            source,
            outline: Outline::default(),
        };
        reader.each_in(source.root(), None, None);
        reader.outline
    }

    fn signature(&self, node: Node<'_>, source: &Source) -> Option<Signature> {
        if !matches!(
            node.kind(),
            "function_declaration" | "method_declaration" | "method_elem" | "func_literal"
        ) {
            return None;
        }
        let parameters = parts(field(node, "parameters")?).flat_map(|group| {
            let names: Vec<_> = fields(group, "name")
                .into_iter()
                .map(|it| source.text_of(it))
                .collect();
            (if names.is_empty() { vec![""] } else { names })
                .into_iter()
                .map(move |name| Parameter {
                    name: name.into(),
                    written_type: written(field(group, "type"), source),
                    is_rest: group.kind() == "variadic_parameter_declaration",
                    ..Parameter::default()
                })
        });
        Some(Signature {
            parameters: parameters.collect(),
            receiver: written(
                field(node, "receiver").and_then(|it| field(parts(it).next()?, "type")),
                source,
            ),
            returns: written(field(node, "result"), source),
            type_parameters: written(field(node, "type_parameters"), source),
            is_async: false,
        })
    }
}

struct OutlineReader<'a> {
    source: &'a Source,
    outline: Outline,
}

/// A declaration with its keyword, and the comment above that.
type Heading<'t> = (Node<'t>, Option<std::ops::Range<usize>>);

impl OutlineReader<'_> {
    fn each_in<'t>(&mut self, list: Node<'t>, parent: Option<usize>, group: Option<&Heading<'t>>) {
        let all: Vec<_> = children(list).filter(Node::is_named).collect();
        for (at, &node) in all.iter().enumerate() {
            let doc = comments_above(&all[..at], line(node), self.source, |it| {
                !it.starts_with("//go:")
            });
            let heading = match group {
                Some(group) if line(group.0) == line(node) => group.clone(),
                _ => (node, doc.or_else(|| group?.1.clone())),
            };
            self.read(node, parent, &heading);
        }
    }

    fn read<'t>(&mut self, node: Node<'t>, parent: Option<usize>, heading: &Heading<'t>) {
        let (source, inner) = (self.source, field(node, "type"));
        let kind = match (node.kind(), inner.map(|it| it.kind())) {
            ("package_clause", _) => {
                (self.outline.package, self.outline.has_doc) =
                    (written(parts(node).next(), source), heading.1.is_some());
                return;
            }
            ("import_spec", _) => return self.outline.imports.extend(import(node, source)),
            (
                "import_declaration" | "import_spec_list" | "type_declaration"
                | "const_declaration" | "var_declaration" | "var_spec_list" | "ERROR",
                _,
            ) => {
                return self.each_in(node, parent, Some(heading));
            }
            ("type_elem", _) | ("field_declaration", _) if field(node, "name").is_none() => {
                let embedded = bare_type(source.text_of(inner.unwrap_or(node)));
                return parent
                    .into_iter()
                    .for_each(|at| self.outline.declarations[at].bases.push(embedded.clone()));
            }
            ("function_declaration", _) => Kind::Function,
            ("method_declaration" | "method_elem", _) => Kind::Method,
            ("type_spec", Some("struct_type")) => Kind::Class,
            ("type_spec", Some("interface_type")) => Kind::Interface,
            ("type_spec" | "type_alias", _) => Kind::Type,
            ("const_spec" | "var_spec", _) => Kind::Value,
            ("field_declaration", _) => Kind::Field,
            _ => return,
        };
        for name in fields(node, "name") {
            let mut it = Declaration::new(kind, name, heading.0, parent, source);
            it.visibility = if it.name.starts_with(char::is_uppercase) {
                Visibility::Public
            } else {
                Visibility::Private
            };
            (it.doc, it.signature) = (heading.1.clone(), Go.signature(node, source));
            it.owner = it
                .signature
                .as_ref()
                .and_then(|it| it.receiver.as_deref())
                .map(bare_type);
            it.written_type = written(
                inner.filter(|_| !matches!(kind, Kind::Class | Kind::Interface)),
                source,
            );
            it.modifiers.extend(
                [("const_spec", "const"), ("type_alias", "alias")]
                    .iter()
                    .filter(|it| it.0 == node.kind())
                    .map(|it| it.1.into()),
            );
            it.extras = Extras {
                type_parameters: written(
                    field(node, "type_parameters").filter(|_| it.signature.is_none()),
                    source,
                ),
                made_by: field(node, "value").and_then(|it| made_by(it, source)),
                ..Extras::default()
            }
            .boxed();
            let at = self.outline.add(it);
            match kind {
                Kind::Class => inner
                    .into_iter()
                    .flat_map(parts)
                    .for_each(|list| self.each_in(list, Some(at), None)),
                Kind::Interface => inner
                    .into_iter()
                    .for_each(|list| self.each_in(list, Some(at), None)),
                _ => {}
            }
        }
    }
}

fn made_by(value: Node<'_>, source: &Source) -> Option<String> {
    let inner = match value.kind() {
        "identifier" | "type_identifier" | "selector_expression" | "qualified_type" => {
            return Some(source.text_of(value).into());
        }
        "call_expression" if source.field_text(value, "function") == Some("new") => {
            parts(field(value, "arguments")?).next()
        }
        _ => parts(value).next(),
    };
    made_by(inner?, source)
}

fn import(spec: Node<'_>, source: &Source) -> Option<Import> {
    let path = field(spec, "path")?;
    let module = source.text_of(path).trim_matches(['"', '`']);
    let is_version = |it: &&str| {
        it.strip_prefix('v')
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    // By custom; only the package itself can say for sure.
    let usual = module
        .rsplit('/')
        .find(|it| !is_version(it))
        .and_then(|it| it.trim_start_matches("go-").split('.').next());
    Some(match source.field_text(spec, "name") {
        Some(".") => Import::new(module, Imported::Everything, None, path),
        Some("_") => Import::new(module, Imported::Module, None, path),
        alias => Import::new(module, Imported::Module, alias.or(usual), path),
    })
}
