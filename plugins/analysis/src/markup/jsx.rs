//! Reads JSX, and the expressions of Vue templates.

use tree_sitter::Node;

use super::{
    Attribute, Code, Content, Element, Markup, Piece, Template, Value, decoded, text_content,
};
use crate::Gap;
use crate::source::{first_error, parse};
use crate::syntax::{field, fields, last_line, line, parts};

/// `lines_before` is how far down its file the text stands.
pub fn read_script(text: &str, lines_before: u32, markup: &mut Markup) -> Result<(), Gap> {
    let (grammar, masked) = crate::languages::javascript::for_jsx(text);
    let tree = parse(&grammar, &masked)?;
    if let Some(Gap::Syntax(line)) = first_error(tree.root_node()) {
        markup.flaw.get_or_insert(Gap::Syntax(line + lines_before));
    }
    JsxReader {
        text,
        lines_before,
        markup,
    }
    .search(tree.root_node(), None);
    Ok(())
}

/// One expression, which begins at `line`.
pub fn read_expression(text: &str, line: u32) -> Code {
    let wrapped = format!("({text})");
    let read = || {
        let tree = parse(
            &tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            &wrapped,
        )
        .ok()?;
        let root = Some(tree.root_node()).filter(|it| !it.has_error())?;
        let mut reader = JsxReader {
            text: &wrapped,
            lines_before: line - 1,
            markup: &mut Markup::default(),
        };
        Some(reader.code(
            parts(parts(parts(root).next()?).next()?).next()?,
            Site::default(),
        ))
    };
    text.contains(['"', '\'', '`'])
        .then(read)
        .flatten()
        .unwrap_or_else(|| Code::open(text))
}

struct JsxReader<'a> {
    text: &'a str,
    lines_before: u32,
    markup: &'a mut Markup,
}

#[derive(Clone, Copy, Default)]
struct Site {
    parent: Option<usize>,
    condition: usize,
}

impl<'a> JsxReader<'a> {
    /// Finds elements in code of which it is not known when and where it renders them.
    fn search(&mut self, node: Node<'_>, parent: Option<usize>) {
        if is_element(node) {
            let condition = self.markup.add_condition(None, false);
            self.element(node, Site { parent, condition });
        } else {
            parts(node).for_each(|it| self.search(it, parent));
        }
    }

    fn element(&mut self, node: Node<'_>, Site { parent, condition }: Site) -> usize {
        let (at, tag) = (
            self.markup.elements.len(),
            field(node, "open_tag").unwrap_or(node),
        );
        let name = match field(tag, "name").map_or("", |it| self.text_of(it)) {
            "Fragment" | "React.Fragment" => "",
            name => name,
        };
        let is_component = name.starts_with(char::is_uppercase) || name.contains(['.', '-']);
        let name = if is_component {
            name.into()
        } else {
            name.to_lowercase()
        };
        let element = Element {
            name,
            is_component,
            line: self.line(node),
            parent,
            condition,
            ..Element::default()
        };
        self.markup.elements.push(element);
        let inside = Site {
            parent: Some(at),
            condition,
        };
        fields(tag, "attribute")
            .into_iter()
            .for_each(|it| self.attribute(it, at));
        if tag != node {
            let content = self.content(node, tag, inside, is_component);
            self.markup.elements[at].content.extend(content);
        }
        at
    }

    fn attribute(&mut self, node: Node<'_>, owner: usize) {
        let Some(name) = parts(node)
            .next()
            .filter(|_| node.kind() == "jsx_attribute")
        else {
            self.markup.elements[owner].has_spread |= parts(node).next().is_some();
            return self.search(node, Some(owner));
        };
        let (name, earlier) = (self.text_of(name), self.markup.elements.len());
        let value = match parts(node).nth(1) {
            None => Value::Text(String::new()),
            Some(it) if it.kind() == "string" => Value::Text(decoded(unquoted(self.text_of(it)))),
            Some(it) => {
                let condition = self.markup.add_condition(None, false);
                let inner = if is_element(it) {
                    it
                } else {
                    parts(it).next().unwrap_or(it)
                };
                match inner.kind() {
                    "string" => Value::Text(self.string(inner)),
                    "true" | "false" | "number" => Value::Text(self.text_of(inner).into()),
                    _ => Value::Code(self.code(
                        inner,
                        Site {
                            parent: Some(owner),
                            condition,
                        },
                    )),
                }
            }
        };
        // A component that is handed an empty element often fills it.
        let handed = self.markup.elements[earlier..]
            .iter_mut()
            .filter(|it| it.parent == Some(owner));
        handed
            .filter(|it| it.content.is_empty())
            .for_each(|it| it.content.push(Content::Code(Code::open(""))));
        let (line, element) = (self.line(node), &mut self.markup.elements[owner]);
        if [
            "dangerouslySetInnerHTML",
            "children",
            "innerHTML",
            "domPropsInnerHTML",
        ]
        .contains(&name)
        {
            element.content.push(Content::Code(Code::open(name)));
        }
        element.attributes.push(Attribute {
            name: name.into(),
            line,
            value,
        });
    }

    fn content(
        &mut self,
        node: Node<'_>,
        open_tag: Node<'_>,
        site: Site,
        is_component: bool,
    ) -> Vec<Content> {
        let (mut content, mut previous) = (Vec::new(), open_tag);
        let is_text = |it: &Node<'_>| matches!(it.kind(), "jsx_text" | "html_character_reference");
        for part in parts(node).skip(1).filter(|it| !is_text(it)) {
            let raw = self
                .text
                .get(previous.end_byte()..part.start_byte())
                .unwrap_or_default();
            if !raw.trim().is_empty() || !raw.is_empty() && !raw.contains('\n') {
                content.push(text_content(raw, last_line(previous) + self.lines_before));
            }
            previous = part;
            // A component may show any one of its children, as tabs and routes do.
            let site = if is_component {
                self.branch(site, false)
            } else {
                site
            };
            match (part.kind(), parts(part).next()) {
                _ if is_element(part) => content.push(Content::Element(self.element(part, site))),
                ("jsx_closing_element", _) | ("jsx_expression", None) => {}
                ("jsx_expression", Some(inner)) if inner.kind() == "string" => {
                    content.push(Content::Text(self.string(inner), self.line(inner)))
                }
                ("jsx_expression", Some(inner)) => {
                    content.push(Content::Code(self.code(inner, site)))
                }
                _ => content.push(Content::Code(self.code(part, site))),
            }
        }
        content
    }

    fn code(&mut self, node: Node<'_>, site: Site) -> Code {
        let mut code = Code {
            is_open: false,
            ..Code::open(self.text_of(node))
        };
        self.outcomes(node, site, &mut code);
        code
    }

    fn outcomes(&mut self, node: Node<'_>, site: Site, code: &mut Code) {
        let operator = field(node, "operator").map_or("", |it| it.kind());
        let (tested, given) = match (node.kind(), operator) {
            _ if is_element(node) => return code.elements.push(self.element(node, site)),
            ("null" | "undefined" | "true" | "false", _) => return,
            ("parenthesized_expression", _) => {
                return parts(node).for_each(|it| self.outcomes(it, site, code));
            }
            ("string" | "template_string", _) | ("binary_expression", "+") => {
                let mut pieces = Vec::new();
                self.pieces(node, &mut pieces);
                code.is_open |= pieces.iter().any(|it| matches!(it, Piece::Value(_)));
                return code.texts.push(Template {
                    line: self.line(node),
                    pieces,
                });
            }
            ("ternary_expression", _) => (
                field(node, "condition"),
                &["consequence", "alternative"][..],
            ),
            ("binary_expression", "&&") => (field(node, "left"), &["right"][..]),
            ("binary_expression", "||" | "??") => (None, &["left", "right"][..]),
            _ => {
                code.is_open = true;
                let Some((list, body)) = self.mapping(node) else {
                    return self.search(node, site.parent);
                };
                self.search(list, site.parent);
                let site = self.branch(site, true);
                return self.outcomes(body, site, code);
            }
        };
        tested
            .into_iter()
            .for_each(|it| self.search(it, site.parent));
        for outcome in given.iter().filter_map(|it| field(node, it)) {
            let site = self.branch(site, false);
            self.outcomes(outcome, site, code);
        }
    }

    /// The list and the body of `list.map(item => body)`.
    fn mapping<'t>(&self, call: Node<'t>) -> Option<(Node<'t>, Node<'t>)> {
        let callee = field(call, "function")
            .filter(|it| field(*it, "property").is_some_and(|it| self.text_of(it) == "map"))?;
        Some((
            field(callee, "object")?,
            field(parts(field(call, "arguments")?).next()?, "body")?,
        ))
    }

    fn pieces(&self, node: Node<'_>, pieces: &mut Vec<Piece>) {
        match node.kind() {
            "string" | "template_string" | "template_substitution" => {
                parts(node).for_each(|it| self.pieces(it, pieces))
            }
            "binary_expression" if field(node, "operator").is_some_and(|it| it.kind() == "+") => {
                parts(node).for_each(|it| self.pieces(it, pieces))
            }
            "string_fragment" => pieces.push(Piece::Text(self.text_of(node).into())),
            "escape_sequence" => pieces.push(Piece::Text(unescaped(self.text_of(node)).into())),
            _ => pieces.push(Piece::Value(Code::open(self.text_of(node)).written)),
        }
    }

    fn string(&self, node: Node<'_>) -> String {
        let piece = |it: Node<'_>| match it.kind() {
            "escape_sequence" => unescaped(self.text_of(it)).to_string(),
            _ => self.text_of(it).into(),
        };
        parts(node).map(piece).collect()
    }

    fn branch(&mut self, site: Site, is_loop: bool) -> Site {
        Site {
            condition: self.markup.add_condition(Some(site.condition), is_loop),
            ..site
        }
    }

    fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn line(&self, node: Node<'_>) -> u32 {
        line(node) + self.lines_before
    }
}

fn is_element(node: Node<'_>) -> bool {
    matches!(node.kind(), "jsx_element" | "jsx_self_closing_element")
}

fn unquoted(text: &str) -> &str {
    text.get(1..text.len().saturating_sub(1))
        .unwrap_or_default()
}

fn unescaped(sequence: &str) -> char {
    let rest = sequence.get(1..).unwrap_or_default();
    let code = rest
        .strip_prefix(['u', 'x'])
        .and_then(|it| u32::from_str_radix(it.trim_matches(['{', '}']), 16).ok());
    code.and_then(char::from_u32)
        .or(rest.chars().next().filter(char::is_ascii_punctuation))
        .unwrap_or(' ')
}
