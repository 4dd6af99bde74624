//! Reads HTML, with or without template code in it, and Vue's single-file components.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::masking::mask;
use super::{Attribute, Code, Content, Element, Markup, Value, decoded, jsx, text_content};
use crate::Gap;
use crate::source::{first_error, parse};
use crate::syntax::{child, children, line, parts};

const VOID: [&str; 13] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track",
    "wbr",
];
const BINDING_PREFIXES: [&str; 8] = [
    "v-bind:", "x-bind:", ":", "[attr.", "[", "th:", "ng-attr-", "i18n-",
];
const FILLING: [&str; 12] = [
    "v-text",
    "v-html",
    "v-t",
    "x-text",
    "x-html",
    "th:text",
    "th:utext",
    "ng-bind",
    "data-i18n",
    "data-bind",
    "[innerHTML]",
    "[textContent]",
];
const BRANCHING: [&str; 7] = ["v-if", "v-else", "v-slot", "#", "*", "ng-if", "th:if"];

pub fn read_page(text: &str, markup: &mut Markup) -> Result<(), Gap> {
    let (tree, mut reader) = HtmlReader::new(text, false, markup)?;
    let condition = reader.markup.add_condition(None, false);
    reader.content(tree.root_node(), 0..text.len(), None, condition);
    let is_static = reader.code.is_empty();
    let has = |name| markup.elements.iter().any(|it| it.name == name);
    markup.is_complete = is_static && has("html") && !has("script") && markup.flaw.is_none();
    Ok(())
}

pub fn read_component(text: &str, markup: &mut Markup) -> Result<(), Gap> {
    let (tree, mut reader) = HtmlReader::new(text, true, markup)?;
    for block in parts(tree.root_node()) {
        let Some(tag) = child(block, "start_tag") else {
            continue;
        };
        let is_language = |it: &Node<'_>| {
            child(*it, "attribute_name").is_some_and(|it| reader.text_of(it) == "lang")
        };
        let language = parts(tag)
            .find(is_language)
            .and_then(value_of)
            .map(|it| reader.text_of(it));
        let body = child(block, "raw_text").map(|it| (reader.text_of(it), line(it) - 1));
        match (reader.name_of(tag), language, body) {
            ("template", None | Some("html"), _) => {
                let condition = reader.markup.add_condition(None, false);
                reader.element(block, None, condition);
            }
            ("template", Some(other), _) => {
                return Err(Gap::Other(format!(
                    "skipped, since its template is in {other}"
                )));
            }
            ("script", None | Some("js" | "jsx" | "tsx"), Some((script, lines_before)))
                if script.contains('<') =>
            {
                jsx::read_script(script, lines_before, reader.markup)?
            }
            _ => {}
        }
    }
    Ok(())
}

struct HtmlReader<'a> {
    text: &'a str,
    is_vue: bool,
    code: Vec<Range<usize>>,
    line_ends: Vec<usize>,
    markup: &'a mut Markup,
}

impl<'a> HtmlReader<'a> {
    fn new(text: &'a str, is_vue: bool, markup: &'a mut Markup) -> Result<(Tree, Self), Gap> {
        let masked = mask(text, is_vue);
        let tree = parse(&tree_sitter_html::LANGUAGE.into(), &masked.text)?;
        markup.flaw = first_error(tree.root_node());
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Ok((
            tree,
            Self {
                text,
                is_vue,
                code: masked.code,
                line_ends,
                markup,
            },
        ))
    }

    /// Returns its position, and where it ends.
    fn element(
        &mut self,
        node: Node<'_>,
        parent: Option<usize>,
        mut condition: usize,
    ) -> (usize, usize) {
        let tag = child(node, "start_tag")
            .or(child(node, "self_closing_tag"))
            .unwrap_or(node);
        let written = self.name_of(tag);
        let is_component = written.contains(['-', ':'])
            || written == "slot"
            || self.is_vue && (written.starts_with(char::is_uppercase) || written == "component");
        let name = match written {
            "template" | "transition" if self.is_vue => String::new(),
            _ if is_component => written.into(),
            _ => written.to_lowercase(),
        };
        let mut element = Element {
            name,
            is_component,
            line: line(node),
            parent,
            ..Element::default()
        };
        for attribute in parts(tag).filter(|it| it.kind() == "attribute") {
            let name = child(attribute, "attribute_name").map_or("", |it| self.text_of(it));
            if name == "v-for" || BRANCHING.iter().any(|it| name.starts_with(it)) {
                condition = self.markup.add_condition(
                    Some(condition),
                    name == "v-for" && !self.text_of(tag).contains("v-if"),
                );
            }
            self.attribute(attribute, name, &mut element);
        }
        element.is_component |= element.attribute("is").is_some();
        element.condition = condition;
        if element.is(&["template", "noscript"]) {
            condition = self.markup.add_condition(None, false);
        }
        let (at, end_tag) = (self.markup.elements.len(), child(node, "end_tag"));
        // The grammar lets an element without an end hold the text that follows it.
        let end = if element.is(&VOID) && end_tag.is_none() {
            tag.end_byte()
        } else {
            node.end_byte()
        };
        if tag == node {
            element.content.push(Content::Code(Code::open("")));
        }
        let has_markup = tag != node && !element.is(&["script", "style"]) && !element.is(&VOID);
        self.markup.elements.push(element);
        if has_markup {
            let inside = tag.end_byte()..end_tag.map_or(end, |it| it.start_byte());
            let content = self.content(node, inside, Some(at), condition);
            self.markup.elements[at].content.extend(content);
        }
        (at, end)
    }

    fn attribute(&self, node: Node<'_>, name: &str, element: &mut Element) {
        let (value, line) = (value_of(node), line(node));
        let text = value.map_or("", |it| self.text_of(it));
        let has_code = |it: Node<'_>| !self.code_within(it.byte_range()).is_empty();
        element.has_spread |= ["v-bind", "x-bind"].contains(&name)
            || name.contains(":[")
            || child(node, "attribute_name").is_some_and(has_code);
        if FILLING.contains(&name) {
            element.content.push(Content::Code(Code::open(name)));
        }
        let (name, value) = match BINDING_PREFIXES.iter().find_map(|it| name.strip_prefix(it)) {
            Some(bound) => {
                let code = if self.is_vue {
                    jsx::read_expression(text, line)
                } else {
                    Code::open(text)
                };
                (
                    bound.split([']', '.']).next().unwrap_or(bound),
                    Value::Code(code),
                )
            }
            None if value.is_some_and(has_code) => (name, Value::Code(Code::open(text))),
            None => (name, Value::Text(decoded(text))),
        };
        element.attributes.push(Attribute {
            name: name.into(),
            line,
            value,
        });
    }

    fn content(
        &mut self,
        node: Node<'_>,
        bytes: Range<usize>,
        parent: Option<usize>,
        outer: usize,
    ) -> Vec<Content> {
        let (mut content, mut from, mut condition) = (Vec::new(), bytes.start, outer);
        let is_in_component = parent.is_some_and(|it| self.markup.elements[it].is_component);
        let is_inside = |it: &Node<'_>| it.kind() != "text" && bytes.contains(&it.start_byte());
        for part in children(node).filter(is_inside) {
            let before = from..part.start_byte().max(from);
            // Template code may choose between what is before it and what follows.
            let may_branch = !self.is_vue
                && self
                    .text
                    .get(before.clone())
                    .is_some_and(|it| it.contains(['{', '}', '<']));
            if may_branch || is_in_component {
                condition = self.markup.add_condition(Some(outer), false);
            }
            self.texts(before, &mut content);
            from = part.end_byte();
            match part.kind() {
                "element" | "script_element" | "style_element" | "start_tag" => {
                    let (at, end) = self.element(part, parent, condition);
                    content.push(Content::Element(at));
                    from = children(part)
                        .filter(|it| it.kind() == "comment")
                        .last()
                        .map_or(end, |it| it.end_byte().max(end));
                }
                "ERROR" => {
                    self.content(part, part.byte_range(), parent, condition);
                    content.push(Content::Code(Code::open("")));
                }
                _ => {}
            }
        }
        self.texts(from..bytes.end.max(from), &mut content);
        content
    }

    fn texts(&self, bytes: Range<usize>, content: &mut Vec<Content>) {
        let plain = |range: Range<usize>| {
            let raw = self.text.get(range.clone()).filter(|it| !it.is_empty())?;
            Some(text_content(raw, self.line_at(range.start)))
        };
        let mut from = bytes.start;
        for code in self.code_within(bytes.clone()) {
            content.extend(plain(from..code.start));
            let inner = &self.text[code.start + 2..code.end - 2];
            let read = if self.is_vue {
                jsx::read_expression(inner, self.line_at(code.start))
            } else {
                Code::open(inner)
            };
            content.push(Content::Code(read));
            from = code.end;
        }
        content.extend(plain(from..bytes.end));
    }

    /// What begins in this range.
    fn code_within(&self, bytes: Range<usize>) -> &[Range<usize>] {
        let first_from = |offset| self.code.partition_point(|it| it.start < offset);
        &self.code[first_from(bytes.start)..first_from(bytes.end)]
    }

    fn line_at(&self, offset: usize) -> u32 {
        self.line_ends.partition_point(|it| *it < offset) as u32 + 1
    }

    fn name_of(&self, tag: Node<'_>) -> &'a str {
        child(tag, "tag_name").map_or("", |it| self.text_of(it))
    }

    fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }
}

fn value_of(attribute: Node<'_>) -> Option<Node<'_>> {
    child(
        child(attribute, "quoted_attribute_value").unwrap_or(attribute),
        "attribute_value",
    )
}
