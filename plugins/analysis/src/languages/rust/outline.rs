use tree_sitter::Node;

use super::Rust;
use crate::Source;
use crate::outline::*;
use crate::syntax::{child, children, field, is_comment, line, parts, squeezed, visit};

impl Outlining for Rust {
    fn outline(&self, source: &Source) -> Outline {
        let mut reader = OutlineReader {
            source,
            outline: Outline::default(),
        };
        reader.outline.has_doc = inner_doc(source.root(), source).is_some();
        reader.items(source.root(), None);
        reader.outline
    }

    fn signature(&self, node: Node<'_>, source: &Source) -> Option<Signature> {
        if !matches!(
            node.kind(),
            "function_item" | "function_signature_item" | "closure_expression"
        ) {
            return None;
        }
        let all = parts(field(node, "parameters")?).filter(|it| it.kind() != "attribute_item");
        let is_receiver = |it: &Node<'_>| {
            it.kind() == "self_parameter" || source.field_text(*it, "pattern") == Some("self")
        };
        let (receiver, others): (Vec<_>, Vec<_>) = all.partition(is_receiver);
        let parameter = |it: Node<'_>| Parameter {
            name: squeezed(
                source
                    .field_text(it, "pattern")
                    .unwrap_or(source.text_of(it)),
            ),
            written_type: written(field(it, "type"), source),
            is_rest: it.kind() == "variadic_parameter",
            ..Parameter::default()
        };
        Some(Signature {
            parameters: others.into_iter().map(parameter).collect(),
            receiver: written(receiver.first().copied(), source),
            returns: written(field(node, "return_type"), source),
            type_parameters: written(field(node, "type_parameters"), source),
            is_async: child(child(node, "function_modifiers").unwrap_or(node), "async").is_some(),
        })
    }
}

struct OutlineReader<'a> {
    source: &'a Source,
    outline: Outline,
}

impl OutlineReader<'_> {
    fn items(&mut self, list: Node<'_>, parent: Option<usize>) {
        let mut above = Vec::new();
        for node in children(list).filter(Node::is_named) {
            match node.kind() {
                _ if is_comment(node) || node.kind() == "attribute_item" => above.push(node),
                _ => self.item(node, &std::mem::take(&mut above), parent),
            }
        }
    }

    fn item(&mut self, node: Node<'_>, above: &[Node<'_>], parent: Option<usize>) {
        let (source, holder, body) = (
            self.source,
            parent.map(|at| &self.outline.declarations[at]),
            field(node, "body"),
        );
        let is_member = holder.is_some_and(|it| it.kind != Kind::Module);
        let kind = match node.kind() {
            "use_declaration" | "extern_crate_declaration" => {
                return self.imports(node, visibility(node, source), parent);
            }
            "foreign_mod_item" | "ERROR" => return self.items(body.unwrap_or(node), parent),
            "function_item" | "function_signature_item" if is_member => Kind::Method,
            "function_item" | "function_signature_item" => Kind::Function,
            "struct_item" | "union_item" => Kind::Class,
            "trait_item" => Kind::Interface,
            "enum_item" => Kind::Enum,
            "enum_variant" => Kind::Variant,
            "field_declaration" => Kind::Field,
            "type_item" | "associated_type" => Kind::Type,
            "const_item" | "static_item" => Kind::Value,
            "mod_item" => Kind::Module,
            "impl_item" => Kind::Impl,
            "macro_definition" => Kind::Macro,
            _ => return,
        };
        let Some(name) = field(node, if kind == Kind::Impl { "type" } else { "name" }) else {
            return;
        };
        let mut it = Declaration::new(kind, name, node, parent, source);
        let attributes: Vec<_> = above.iter().filter(|it| !is_comment(**it)).collect();
        if let Some(first) = attributes.first() {
            (it.bytes.start, it.first_line) = (first.start_byte(), line(**first));
        }
        let words = child(node, "function_modifiers")
            .into_iter()
            .flat_map(children);
        it.modifiers = (attributes
            .iter()
            .filter_map(|it| parts(**it).next())
            .chain(words))
        .map(|it| squeezed(source.text_of(it)))
        .collect();
        it.is_test = it.has_modifier("test")
            || it.has_modifier("bench")
            || it
                .modifiers
                .iter()
                .any(|it| it == "cfg(test)" || it.starts_with("cfg(all(test"));
        let is_doc = |it: &&Node<'_>| {
            field(**it, "outer").is_some() || source.text_of(**it).starts_with("#[doc =")
        };
        let docs = above
            .iter()
            .filter(is_doc)
            .map(Node::byte_range)
            .reduce(|first, last| first.start..last.end);
        it.doc = docs.or_else(|| inner_doc(body.filter(|_| kind == Kind::Module)?, source));
        it.visibility = match holder {
            Some(holder) if matches!(holder.kind, Kind::Interface | Kind::Enum | Kind::Variant) => {
                Visibility::Public
            }
            Some(holder) if holder.kind == Kind::Impl && !holder.bases.is_empty() => {
                Visibility::Public
            }
            _ if kind == Kind::Impl || it.has_modifier("macro_export") => Visibility::Public,
            _ => visibility(node, source),
        };
        it.owner = holder
            .filter(|it| it.kind == Kind::Impl)
            .map(|it| it.name.clone());
        it.is_optional =
            is_member && body.or(field(node, "value")).is_some() && kind != Kind::Variant;
        it.signature = Rust.signature(node, source);
        let tuple = body.filter(|it| it.kind() == "ordered_field_declaration_list");
        it.written_type = written(field(node, "type").or(tuple), source);
        let bounds = field(node, "bounds")
            .into_iter()
            .flat_map(parts)
            .filter(|it| it.kind() != "lifetime");
        it.bases = field(node, "trait")
            .into_iter()
            .chain(bounds)
            .map(|it| bare_type(source.text_of(it)))
            .collect();
        if kind == Kind::Impl {
            let inner = std::iter::successors(Some(name), |it| {
                field(*it, "type").filter(|_| it.kind() == "reference_type")
            });
            it.name = bare_type(source.text_of(inner.last().unwrap_or(name)))
                .rsplit("::")
                .next()
                .unwrap_or_default()
                .into();
        }
        it.modifiers
            .extend((kind == Kind::Module && body.is_some()).then(|| "inline".into()));
        let members = body
            .filter(|_| matches!(kind, Kind::Impl | Kind::Interface))
            .into_iter()
            .flat_map(parts);
        let call = members
            .map(|it| child(it, "macro_invocation").unwrap_or(it))
            .find_map(|it| field(it, "macro"));
        it.extras = Extras {
            unseen: call.map(|it| format!("{}!", source.text_of(it))),
            type_parameters: written(
                field(node, "type_parameters").filter(|_| it.signature.is_none()),
                source,
            ),
            ..Extras::default()
        }
        .boxed();
        let at = self.outline.add(it);
        match (kind, body) {
            (Kind::Function | Kind::Method, Some(body))
                if source.text_of(body).contains("use ") =>
            {
                let module =
                    std::iter::successors(parent, |at| self.outline.declarations[*at].parent)
                        .find(|at| self.outline.declarations[*at].kind == Kind::Module);
                visit(body, |inner| {
                    if inner.kind() == "use_declaration" {
                        self.imports(inner, Visibility::Private, module);
                    }
                    true
                });
            }
            (Kind::Function | Kind::Method, _) | (_, None) => {}
            (_, Some(body)) => self.items(body, Some(at)),
        }
    }

    fn imports(&mut self, node: Node<'_>, visibility: Visibility, parent: Option<usize>) {
        let mut found = Vec::new();
        match (field(node, "argument"), field(node, "name")) {
            (Some(tree), _) => use_tree(tree, "", self.source, &mut found),
            (_, Some(name)) => {
                let text = self.source.text_of(name);
                found.push(Import::new(
                    text,
                    Imported::Module,
                    self.source.field_text(node, "alias").or(Some(text)),
                    name,
                ));
            }
            _ => {}
        }
        self.outline
            .imports
            .extend(found.into_iter().map(|it| Import {
                visibility,
                parent,
                ..it
            }));
    }
}

fn use_tree(node: Node<'_>, prefix: &str, source: &Source, found: &mut Vec<Import>) {
    let under = |path: Option<Node<'_>>| {
        let path: String = path
            .map_or("", |it| source.text_of(it))
            .split_whitespace()
            .collect();
        Vec::from_iter([prefix, &path].into_iter().filter(|it| !it.is_empty())).join("::")
    };
    match node.kind() {
        "use_list" => parts(node).for_each(|it| use_tree(it, prefix, source, found)),
        "scoped_use_list" => field(node, "list")
            .into_iter()
            .for_each(|it| use_tree(it, &under(field(node, "path")), source, found)),
        "use_wildcard" => found.push(Import::new(
            under(parts(node).next()),
            Imported::Everything,
            None,
            node,
        )),
        kind => {
            let path = field(node, "path")
                .filter(|_| kind == "use_as_clause")
                .unwrap_or(node);
            let (module, name) = (
                under(field(path, "path")),
                field(path, "name").unwrap_or(path),
            );
            let (text, alias) = (source.text_of(name), source.field_text(node, "alias"));
            found.push(match (&*module, text) {
                ("", _) => Import::new(text, Imported::Module, alias.or(Some(text)), name),
                (_, "self") => Import::new(
                    &module,
                    Imported::Module,
                    alias.or(module.rsplit("::").next()),
                    name,
                ),
                _ => Import::new(
                    module,
                    Imported::Name(text.into()),
                    alias.or(Some(text)),
                    name,
                ),
            });
        }
    }
}

fn visibility(node: Node<'_>, source: &Source) -> Visibility {
    match child(node, "visibility_modifier").map(|it| source.text_of(it)) {
        None | Some("pub(self)") => Visibility::Private,
        Some("pub") => Visibility::Public,
        Some(_) => Visibility::Restricted,
    }
}

fn inner_doc(module: Node<'_>, source: &Source) -> Option<std::ops::Range<usize>> {
    let is_doc = |it: &Node<'_>| {
        is_comment(*it) && field(*it, "inner").is_some()
            || source.text_of(*it).starts_with("#![doc =")
    };
    children(module).find(is_doc).map(|it| it.byte_range())
}
