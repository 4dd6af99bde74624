use std::collections::BTreeSet;

use tree_sitter::Node;

use super::Python;
use crate::Source;
use crate::outline::*;
use crate::syntax::{child, field, fields, parts, squeezed, visit};

impl Outlining for Python {
    fn outline(&self, source: &Source) -> Outline {
        let mut reader = OutlineReader {
            source,
            outline: Outline::default(),
        };
        reader.outline.has_doc = docstring(source.root()).is_some();
        reader.block(source.root(), None);
        let mut deferred_until = 0;
        visit(source.root(), |node| {
            deferred_until =
                deferred_until.max(deferred_part(node, source).map_or(0, |it| it.end_byte()));
            reader.import(node, node.start_byte() < deferred_until);
            node.kind() == "module"
                || ["statement", "definition", "clause", "block", "ERROR"]
                    .iter()
                    .any(|it| node.kind().ends_with(it))
                    && node.kind() != "expression_statement"
        });
        reader.outline
    }

    fn signature(&self, node: Node<'_>, source: &Source) -> Option<Signature> {
        if !node.is_named() || !matches!(node.kind(), "function_definition" | "lambda") {
            return None;
        }
        let (mut parameters, mut passing) = (Vec::<Parameter>::new(), Passing::Either);
        for part in field(node, "parameters").into_iter().flat_map(parts) {
            let name = field(part, "name")
                .or(parts(part)
                    .next()
                    .filter(|_| part.kind() == "typed_parameter"))
                .unwrap_or(part);
            let text = source.text_of(name);
            let (stars, own_passing) = (text.len() - text.trim_start_matches('*').len(), passing);
            if text == "/" {
                parameters
                    .iter_mut()
                    .for_each(|it| it.passing = Passing::ByPosition);
            } else if stars > 0 {
                passing = Passing::ByName;
            }
            parameters.extend((text != "/" && text != "*").then(|| Parameter {
                name: text[stars..].into(),
                written_type: written(field(part, "type"), source),
                is_optional: field(part, "value").is_some(),
                is_rest: stars > 0,
                passing: [own_passing, Passing::ByPosition, Passing::ByName][stars.min(2)],
            }));
        }
        let has_receiver = parameters
            .first()
            .is_some_and(|it| matches!(&*it.name, "self" | "cls" | "mcs"));
        Some(Signature {
            receiver: has_receiver.then(|| parameters.remove(0).name),
            parameters,
            returns: written(field(node, "return_type"), source),
            type_parameters: written(field(node, "type_parameters"), source),
            is_async: child(node, "async").is_some(),
        })
    }
}

struct OutlineReader<'a> {
    source: &'a Source,
    outline: Outline,
}

impl OutlineReader<'_> {
    fn block(&mut self, block: Node<'_>, parent: Option<usize>) {
        for node in parts(block) {
            match node.kind() {
                "function_definition" | "class_definition" => self.definition(node, node, parent),
                "decorated_definition" => field(node, "definition")
                    .into_iter()
                    .for_each(|it| self.definition(it, node, parent)),
                "expression_statement" => {
                    parts(node).for_each(|it| self.assignment(it, node, parent))
                }
                "assignment" | "augmented_assignment" => self.assignment(node, node, parent),
                "type_alias_statement" => {
                    let name = field(node, "left").and_then(|it| {
                        it.named_descendant_for_byte_range(it.start_byte(), it.start_byte() + 1)
                    });
                    name.into_iter()
                        .for_each(|name| _ = self.declare(Kind::Type, name, node, parent));
                }
                // What a script's own part defines is not the module's.
                "if_statement"
                    if self
                        .source
                        .field_text(node, "condition")
                        .is_some_and(|it| it.starts_with("__name__")) => {}
                "if_statement" | "try_statement" | "with_statement" | "block" | "ERROR" => {
                    self.block(node, parent)
                }
                kind if kind.ends_with("_clause") => self.block(node, parent),
                _ => {}
            }
        }
    }

    fn declare(
        &mut self,
        kind: Kind,
        name: Node<'_>,
        whole: Node<'_>,
        parent: Option<usize>,
    ) -> &mut Declaration {
        let mut it = Declaration::new(kind, name, whole, parent, self.source);
        let is_special = it.name.starts_with("__") && it.name.ends_with("__");
        it.visibility = if it.name.starts_with('_') && !is_special {
            Visibility::Private
        } else {
            Visibility::Public
        };
        let at = self.outline.add(it);
        &mut self.outline.declarations[at]
    }

    fn definition(&mut self, node: Node<'_>, whole: Node<'_>, parent: Option<usize>) {
        let (source, Some(name), body) = (self.source, field(node, "name"), field(node, "body"))
        else {
            return;
        };
        let arguments = field(node, "superclasses").into_iter().flat_map(parts);
        let (keywords, bases): (Vec<_>, Vec<_>) =
            arguments.partition(|it| it.kind() == "keyword_argument");
        let bases: Vec<_> = bases
            .into_iter()
            .map(|it| bare_type(source.text_of(it)))
            .collect();
        let extends = |end: &str| bases.iter().any(|it| it.ends_with(end));
        let kind = match (node.kind(), parent) {
            ("function_definition", None) => Kind::Function,
            ("function_definition", _) => Kind::Method,
            _ if bases
                .iter()
                .any(|it| it.rsplit('.').next() == Some("Protocol")) =>
            {
                Kind::Interface
            }
            _ if extends("Enum") || extends("IntFlag") => Kind::Enum,
            _ => Kind::Class,
        };
        let it = self.declare(kind, name, whole, parent);
        let decorators = parts(whole)
            .filter(|it| it.kind() == "decorator")
            .chain(keywords);
        it.modifiers = decorators
            .map(|it| squeezed(source.text_of(it).trim_start_matches('@')))
            .collect();
        (it.bases, it.signature) = (bases, Python.signature(node, source));
        it.doc = body.and_then(docstring).map(|it| it.byte_range());
        it.is_optional = kind == Kind::Method
            && !it.has_modifier("abstractmethod")
            && !body.is_some_and(|it| is_stub(it, source));
        it.is_overload = it.has_modifier("overload");
        if let Some(body) = body.filter(|_| node.kind() == "class_definition") {
            it.extras = Extras {
                attributes: assigned_to_self(body, source),
                ..Extras::default()
            }
            .boxed();
            self.block(body, Some(self.outline.declarations.len() - 1));
        }
    }

    fn assignment(&mut self, node: Node<'_>, whole: Node<'_>, parent: Option<usize>) {
        let source = self.source;
        if parent.is_none() && source.text_of(node).starts_with("__all__") {
            let listed = self.outline.listed_exports.get_or_insert_default();
            return visit(node, |it| {
                listed
                    .extend((it.kind() == "string_content").then(|| source.text_of(it).to_owned()));
                true
            });
        }
        let Some(left) = field(node, "left").filter(|_| node.kind() == "assignment") else {
            return;
        };
        let names = if left.kind().contains("pattern") {
            parts(left).collect()
        } else {
            vec![left]
        };
        let kind = match parent.map(|at| self.outline.declarations[at].kind) {
            None => Kind::Value,
            Some(Kind::Enum) => Kind::Variant,
            Some(_) => Kind::Field,
        };
        for name in names.into_iter().filter(|it| it.kind() == "identifier") {
            let it = self.declare(kind, name, whole, parent);
            (it.written_type, it.is_optional) = (
                written(field(node, "type"), source),
                field(node, "right").is_some(),
            );
            let made_by = written(
                field(node, "right").and_then(|it| field(it, "function")),
                source,
            );
            it.extras = Extras {
                made_by,
                ..Extras::default()
            }
            .boxed();
        }
        field(node, "right")
            .into_iter()
            .for_each(|chained| self.assignment(chained, whole, parent));
    }

    fn import(&mut self, node: Node<'_>, is_deferred: bool) {
        let source = self.source;
        let from = match node.kind() {
            "import_statement" => None,
            "import_from_statement" => source.field_text(node, "module_name"),
            _ => return,
        };
        let mut add = |import| {
            self.outline.imports.push(Import {
                visibility: Visibility::Restricted,
                is_deferred,
                ..import
            })
        };
        if let Some((module, star)) = from.zip(child(node, "wildcard_import")) {
            add(Import::new(module, Imported::Everything, None, star));
        }
        for entry in fields(node, "name") {
            let (name, alias) = (
                field(entry, "name").unwrap_or(entry),
                source.field_text(entry, "alias"),
            );
            let text = source.text_of(name);
            match (from, alias, text.split_once('.')) {
                (Some(module), ..) => add(Import::new(
                    module,
                    Imported::Name(text.into()),
                    alias.or(Some(text)),
                    name,
                )),
                // `import a.b` loads `a.b`, and binds `a`.
                (None, None, Some((first, _))) => {
                    add(Import::new(first, Imported::Module, Some(first), name));
                    add(Import::new(text, Imported::Module, None, name));
                }
                (None, ..) => add(Import::new(
                    text,
                    Imported::Module,
                    alias.or(Some(text)),
                    name,
                )),
            }
        }
    }
}

fn deferred_part<'t>(node: Node<'t>, source: &Source) -> Option<Node<'t>> {
    let is_skipped =
        |condition: &str| condition.ends_with("TYPE_CHECKING") || condition.starts_with("__name__");
    match node.kind() {
        "function_definition" => Some(node),
        "if_statement" if is_skipped(source.field_text(node, "condition")?) => {
            field(node, "consequence")
        }
        _ => None,
    }
}

fn assigned_to_self(class: Node<'_>, source: &Source) -> Vec<String> {
    let mut names = BTreeSet::new();
    visit(class, |node| {
        if let Some(left) = field(node, "left").filter(|_| node.kind() == "assignment") {
            let targets = if left.kind().contains("pattern") {
                parts(left).collect()
            } else {
                vec![left]
            };
            let own = targets
                .into_iter()
                .filter(|it| source.field_text(*it, "object") == Some("self"));
            names.extend(own.filter_map(|it| source.field_text(it, "attribute")));
        }
        node.kind() != "call"
    });
    names.into_iter().map(String::from).collect()
}

fn docstring(body: Node<'_>) -> Option<Node<'_>> {
    let first = parts(body).next()?;
    let value = if first.kind() == "expression_statement" {
        parts(first).next()?
    } else {
        first
    };
    matches!(value.kind(), "string" | "concatenated_string").then_some(value)
}

fn is_stub(body: Node<'_>, source: &Source) -> bool {
    let mut statements = parts(body)
        .skip(docstring(body).is_some().into())
        .map(|it| source.text_of(it));
    statements.all(|it| matches!(it, "..." | "pass") || it.starts_with("raise NotImplementedError"))
}
