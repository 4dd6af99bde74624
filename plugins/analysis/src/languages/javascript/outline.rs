mod extras;
mod imports;

use std::ops::Range;

use tree_sitter::Node;

use super::JavaScript;
use crate::Source;
use crate::outline::*;
use crate::syntax::{child, children, field, fields, is_comment, line, parts, squeezed, visit};

const FUNCTIONS: [&str; 11] = [
    "function_declaration",
    "generator_function_declaration",
    "function_signature",
    "function_expression",
    "generator_function",
    "arrow_function",
    "method_definition",
    "method_signature",
    "abstract_method_signature",
    "call_signature",
    "function_type",
];
const WORDS: [&str; 9] = [
    "abstract",
    "static",
    "get",
    "set",
    "readonly",
    "override_modifier",
    "accessor",
    "declare",
    "const",
];

impl Outlining for JavaScript {
    fn outline(&self, source: &Source) -> Outline {
        let mut reader = OutlineReader {
            source,
            outline: Outline::default(),
        };
        reader.outline.has_doc = children(source.root())
            .find(|it| it.kind() != "hash_bang_line")
            .is_some_and(is_comment);
        reader.list(source.root(), None, Visibility::Private);
        imports::read_calls(source, &mut reader.outline.imports);
        reader.outline
    }

    fn signature(&self, node: Node<'_>, source: &Source) -> Option<Signature> {
        if !FUNCTIONS.contains(&node.kind()) {
            return None;
        }
        let all = field(node, "parameters")
            .into_iter()
            .flat_map(parts)
            .chain(field(node, "parameter"));
        let mut parameters: Vec<_> = all
            .filter(|it| it.kind() != "decorator")
            .map(|it| parameter(it, source))
            .collect();
        let has_receiver = parameters.first().is_some_and(|it| it.name == "this");
        Some(Signature {
            receiver: has_receiver.then(|| parameters.remove(0).name),
            parameters,
            returns: annotation(node, "return_type", source),
            type_parameters: written(field(node, "type_parameters"), source),
            is_async: child(node, "async").is_some(),
        })
    }
}

fn parameter(node: Node<'_>, source: &Source) -> Parameter {
    let pattern = field(node, "pattern")
        .or(field(node, "left"))
        .unwrap_or(node);
    Parameter {
        name: squeezed(source.text_of(pattern).trim_start_matches("...")),
        written_type: annotation(node, "type", source),
        is_optional: matches!(node.kind(), "optional_parameter" | "assignment_pattern")
            || field(node, "value").is_some(),
        is_rest: pattern.kind() == "rest_pattern",
        passing: Passing::ByPosition,
    }
}

fn annotation(node: Node<'_>, name: &str, source: &Source) -> Option<String> {
    source
        .field_text(node, name)
        .map(|it| squeezed(it.trim_start_matches(':')))
}

struct OutlineReader<'a> {
    source: &'a Source,
    outline: Outline,
}

/// A statement or a member, with what stands around the declaration in it.
#[derive(Clone)]
struct Place<'t> {
    whole: Node<'t>,
    parent: Option<usize>,
    visibility: Visibility,
    doc: Option<Range<usize>>,
    decorators: Vec<Node<'t>>,
}

impl OutlineReader<'_> {
    fn list(&mut self, list: Node<'_>, parent: Option<usize>, visibility: Visibility) {
        let all: Vec<_> = children(list).filter(Node::is_named).collect();
        for (at, &whole) in all.iter().enumerate() {
            // TypeScript's grammar puts a method's decorators beside it.
            let start = at
                - all[..at]
                    .iter()
                    .rev()
                    .take_while(|it| it.kind() == "decorator")
                    .count();
            let doc = comments_above(&all[..start], line(all[start]), self.source, |it| {
                it.starts_with("/**")
            });
            let decorators = [&all[start..at], &fields(whole, "decorator")].concat();
            self.read(
                whole,
                Place {
                    whole,
                    parent,
                    visibility,
                    doc,
                    decorators,
                },
            );
        }
    }

    fn read<'t>(&mut self, node: Node<'t>, place: Place<'t>) {
        let (source, name) = (self.source, field(node, "name").or(field(node, "property")));
        let is_in_enum = place
            .parent
            .is_some_and(|at| self.outline.declarations[at].kind == Kind::Enum);
        let kind = match node.kind() {
            _ if is_in_enum && !is_comment(node) => {
                return self.declare(Kind::Variant, name.unwrap_or(node), node, place);
            }
            "import_statement" => {
                return imports::read_import(node, source, &mut self.outline.imports);
            }
            "export_statement" => return self.export(node, place),
            "ERROR" => return self.list(node, place.parent, place.visibility),
            "ambient_declaration"
            | "expression_statement"
            | "lexical_declaration"
            | "variable_declaration" => {
                return parts(node).for_each(|it| self.read(it, place.clone()));
            }
            "assignment_expression" => return self.common_js_export(node, place),
            "variable_declarator" => return self.variable(node, place),
            "function_declaration" | "generator_function_declaration" | "function_signature" => {
                Kind::Function
            }
            "class_declaration" | "abstract_class_declaration" => Kind::Class,
            "interface_declaration" => Kind::Interface,
            "type_alias_declaration" => Kind::Type,
            "enum_declaration" => Kind::Enum,
            "internal_module" | "module" => Kind::Module,
            "method_definition" | "method_signature" | "abstract_method_signature" => Kind::Method,
            "public_field_definition" | "field_definition" | "property_signature" => Kind::Field,
            _ => return,
        };
        name.into_iter()
            .for_each(|name| self.declare(kind, name, node, place.clone()));
    }

    fn export<'t>(&mut self, node: Node<'t>, place: Place<'t>) {
        let (source, default) = (self.source, child(node, "default").or(child(node, "=")));
        let value = field(node, "declaration")
            .or(field(node, "value"))
            .or(default.and_then(|_| parts(node).last()));
        match (default, value) {
            (None, None) => {
                imports::read_export(node, place.parent, source, &mut self.outline.imports)
            }
            (None, Some(declaration)) => self.read(
                declaration,
                Place {
                    visibility: Visibility::Public,
                    ..place
                },
            ),
            (Some(default), Some(value)) => self.export_value("default", default, value, place),
            (Some(_), None) => {}
        }
    }

    /// A named declaration stays private, and the export is an import of its name.
    fn export_value<'t>(
        &mut self,
        exported: &str,
        at: Node<'t>,
        value: Node<'t>,
        place: Place<'t>,
    ) {
        let own_name = field(value, "name").filter(|_| {
            value.kind().ends_with("declaration") || value.kind() == "function_signature"
        });
        if let Some(name) = own_name.or(Some(value).filter(|it| it.kind().ends_with("identifier")))
        {
            self.outline.imports.push(imports::own_export(
                name,
                exported,
                place.parent,
                self.source,
            ));
            return self.read(value, place);
        }
        if let Some(module) = imports::required(value, self.source) {
            let (what, alias) = if exported == "default" {
                (Imported::Everything, None)
            } else {
                (Imported::Module, Some(exported))
            };
            return self
                .outline
                .imports
                .push(imports::passed_on(Import::new(module, what, alias, value)));
        }
        let first = self.outline.declarations.len();
        self.declare(
            kind_of_value(Some(value)),
            at,
            value,
            Place {
                visibility: Visibility::Public,
                ..place
            },
        );
        self.outline.declarations[first].name = exported.into();
    }

    fn common_js_export<'t>(&mut self, node: Node<'t>, place: Place<'t>) {
        let (source, Some((left, value))) =
            (self.source, field(node, "left").zip(field(node, "right")))
        else {
            return;
        };
        let is_exports = |it: Option<&str>| matches!(it, Some("exports" | "module.exports"));
        match (field(left, "property"), value.kind()) {
            (_, "assignment_expression") if is_exports(Some(source.text_of(left))) => {
                self.common_js_export(value, place)
            }
            (_, "object") if is_exports(Some(source.text_of(left))) => {
                for entry in parts(value).filter(|it| it.kind() != "spread_element") {
                    let (key, value) = (
                        field(entry, "key")
                            .or(field(entry, "name"))
                            .unwrap_or(entry),
                        field(entry, "value").unwrap_or(entry),
                    );
                    let place = Place {
                        whole: entry,
                        doc: None,
                        ..place.clone()
                    };
                    self.export_value(
                        source.text_of(key).trim_matches(['"', '\'']),
                        key,
                        value,
                        place,
                    );
                }
            }
            _ if is_exports(Some(source.text_of(left))) => {
                self.export_value("default", left, value, place)
            }
            (Some(key), _) if is_exports(source.field_text(left, "object")) => {
                self.export_value(source.text_of(key), key, value, place)
            }
            _ => {}
        }
    }

    fn variable<'t>(&mut self, node: Node<'t>, place: Place<'t>) {
        let (Some(pattern), value) = (field(node, "name"), field(node, "value")) else {
            return;
        };
        if value.is_some_and(|it| {
            imports::required(field(it, "object").unwrap_or(it), self.source).is_some()
        }) {
            return;
        }
        if pattern.kind() == "identifier" {
            return self.declare(kind_of_value(value), pattern, node, place);
        }
        let mut defaults = Vec::new();
        visit(pattern, |it| {
            defaults.extend(field(it, "right").into_iter().chain(field(it, "key")));
            if matches!(
                it.kind(),
                "identifier" | "shorthand_property_identifier_pattern"
            ) && !defaults.contains(&it)
            {
                self.declare(Kind::Value, it, it, place.clone());
            }
            !defaults.contains(&it)
        });
    }

    fn declare<'t>(&mut self, kind: Kind, name: Node<'t>, node: Node<'t>, place: Place<'t>) {
        let (source, value) = (self.source, field(node, "value").unwrap_or(node));
        let mut it = Declaration::new(kind, name, place.whole, place.parent, source);
        if let Some(first) = place
            .decorators
            .first()
            .filter(|first| first.start_byte() < it.bytes.start)
        {
            (it.bytes.start, it.first_line) = (first.start_byte(), line(*first));
        }
        it.name = it.name.trim_matches(['"', '\'']).into();
        it.visibility = match child(node, "accessibility_modifier").map(|it| source.text_of(it)) {
            Some("protected") => Visibility::Restricted,
            Some("private") => Visibility::Private,
            _ if it.name.starts_with('#') => Visibility::Private,
            _ => place.visibility,
        };
        let own_decorators = if node == place.whole {
            Vec::new()
        } else {
            fields(node, "decorator")
        };
        let words = children(node)
            .filter(|it| WORDS.contains(&it.kind()))
            .chain(place.decorators)
            .chain(own_decorators);
        it.modifiers = words
            .map(|it| squeezed(source.text_of(it).trim_start_matches('@')))
            .collect();
        let function_type = field(node, "type")
            .and_then(|it| parts(it).next())
            .filter(|_| kind == Kind::Field);
        it.signature = [Some(value), function_type]
            .into_iter()
            .flatten()
            .find_map(|it| JavaScript.signature(it, source));
        it.written_type = annotation(
            node,
            if kind == Kind::Type { "value" } else { "type" },
            source,
        );
        let is_concrete = matches!(
            node.kind(),
            "method_definition" | "public_field_definition" | "field_definition"
        );
        it.is_optional = child(node, "?").is_some() || is_concrete && !it.has_modifier("abstract");
        (it.doc, it.bases) = (place.doc, bases(value, source));
        it.is_overload = matches!(node.kind(), "function_signature" | "method_signature");
        it.extras = extras::of(value, source).boxed();
        let at = self.outline.add(it);
        let members = match kind {
            Kind::Class | Kind::Interface | Kind::Enum | Kind::Module => field(value, "body"),
            Kind::Type => Some(value).filter(|it| it.kind() == "object_type"),
            _ => None,
        };
        let visibility = if kind == Kind::Module {
            Visibility::Private
        } else {
            Visibility::Public
        };
        members
            .into_iter()
            .for_each(|members| self.list(members, Some(at), visibility));
    }
}

fn kind_of_value(value: Option<Node<'_>>) -> Kind {
    match value.map(|it| it.kind()) {
        Some("class") => Kind::Class,
        Some(kind) if FUNCTIONS.contains(&kind) => Kind::Function,
        _ => Kind::Value,
    }
}

fn bases(node: Node<'_>, source: &Source) -> Vec<String> {
    let heritage = child(node, "class_heritage")
        .or(child(node, "extends_type_clause"))
        .into_iter()
        .flat_map(parts);
    let named = heritage.flat_map(|it| {
        if it.kind().ends_with("_clause") {
            parts(it).collect()
        } else {
            vec![it]
        }
    });
    named
        .filter(|it| it.kind() != "type_arguments")
        .map(|it| bare_type(source.text_of(it)))
        .collect()
}
