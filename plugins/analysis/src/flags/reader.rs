//! One walk over a file that gathers its [`Facts`].

mod bindings;

use std::collections::HashMap;

use regex::Regex;
use tree_sitter::Node;

use super::forms::{self, Call, SERVICES};
use super::{Certainty, Channel, Facts, Key, Read, Syntax, folded};
use crate::Source;
use crate::flow::{Role, TestCode, words_of};
use crate::outline::Outline;
use crate::syntax::{children, line, squeezed};

const MAX_KEY_BYTES: usize = 100;
/// Of a call or a member, as much as a pattern sees.
const MAX_MATCHED_BYTES: usize = 400;

pub fn read(source: &Source, patterns: &[Regex]) -> Facts {
    let outline = source.language.outline(source);
    let mut reader = FlagReader {
        source,
        patterns,
        tests: TestCode::of(source, &outline),
        services: SERVICES.each_ref().map(|service| {
            outline
                .imports
                .iter()
                .any(|it| service.is_named_in(&it.module))
        }),
        has_flag_table: outline.imports.iter().any(|it| {
            it.alias.as_deref() == Some("flags")
                && it.module.starts_with('.')
                && folded(&it.module).contains("feature")
        }),
        outline,
        above: Vec::new(),
        functions: Vec::new(),
        strings: HashMap::new(),
        named: Vec::new(),
        facts: Facts::default(),
    };
    reader.children(source.root());
    reader.finish()
}

struct FlagReader<'s> {
    source: &'s Source,
    patterns: &'s [Regex],
    outline: Outline,
    tests: TestCode,
    services: [bool; 3],
    /// The file's `flags` is known to hold feature flags.
    has_flag_table: bool,
    above: Vec<Node<'s>>,
    /// Those around the node, each with its parent.
    functions: Vec<(Node<'s>, Node<'s>)>,
    strings: HashMap<String, Vec<bindings::Bound<'s>>>,
    /// Reads whose keys are names, which may be declared further down: their positions, names and
    /// bytes.
    named: Vec<(usize, String, usize)>,
    facts: Facts,
}

impl<'s> FlagReader<'s> {
    fn children(&mut self, node: Node<'s>) {
        self.above.push(node);
        children(node)
            .filter(Node::is_named)
            .for_each(|it| self.node(it, node));
        self.above.pop();
    }

    fn node(&mut self, node: Node<'s>, parent: Node<'s>) {
        let (source, language) = (self.source, self.source.language);
        self.facts
            .reads
            .extend(language.build_flags(node, &self.above, source));
        if node.child_count() == 0 {
            return;
        }
        match self.syntax(node) {
            Some(Syntax::Call { callee, arguments }) => self.call(node, callee, &arguments),
            Some(Syntax::Member { object, name }) if self.is_read(node, parent) => {
                self.member(node, object, name)
            }
            Some(Syntax::Index { object, key }) if self.is_read(node, parent) => {
                if let Some(certainty) = self
                    .table(object)
                    .filter(|it| *it == Certainty::Certain || self.string(key).is_some())
                {
                    self.keyed(key, Channel::Code, certainty);
                }
            }
            Some(Syntax::Binding { name, value }) => self.binding(name, value),
            Some(Syntax::Unpacking { names, value }) => {
                if let Some(certainty) = self.table(value) {
                    names
                        .into_iter()
                        .for_each(|it| self.add_member(it, certainty));
                }
            }
            _ => {}
        }
        let is_function = self.role(node) == Role::Function;
        self.functions.extend(is_function.then_some((node, parent)));
        self.children(node);
        self.functions.pop_if(|_| is_function);
    }

    fn syntax(&self, node: Node<'s>) -> Option<Syntax<'s>> {
        self.source.language.flag_syntax(node, self.source)
    }

    /// For the roles that do not depend on the parent.
    fn role(&self, node: Node<'s>) -> Role {
        self.source.language.flow_role(node, node, self.source)
    }

    fn unwrapped(&self, node: Node<'s>) -> Node<'s> {
        match self.syntax(node) {
            Some(Syntax::Wrapper(inner)) => self.unwrapped(inner),
            _ => node,
        }
    }

    /// The content of a string that could be a key.
    fn string(&self, node: Node<'s>) -> Option<&'s str> {
        let node = Some(self.unwrapped(node)).filter(|it| self.role(*it) == Role::Text)?;
        let text = self
            .source
            .text_of(node)
            .trim_start_matches(char::is_alphabetic)
            .trim_matches('#');
        let content = text
            .strip_prefix(['"', '\'', '`'])?
            .trim_matches(['"', '\'', '`']);
        ((1..=MAX_KEY_BYTES).contains(&content.len()) && !content.contains(['{', '\\', '\n']))
            .then_some(content)
    }

    /// The last name of a callee or an object, and what stands before it.
    fn last_name(&self, node: Node<'s>) -> (Node<'s>, Option<Node<'s>>) {
        let node = self.unwrapped(node);
        match self.syntax(node) {
            Some(
                Syntax::Member { object, name }
                | Syntax::Path {
                    parent: object,
                    name,
                },
            ) => (name, Some(object)),
            Some(Syntax::Call { callee, .. }) => self.last_name(callee),
            _ => (node, None),
        }
    }

    fn folded(&self, name: Node<'s>) -> String {
        if name.child_count() == 0 {
            folded(self.source.text_of(name))
        } else {
            String::new()
        }
    }

    /// Folded. That of `clients.get()` is `clients`.
    fn client_name(&self, receiver: Node<'s>) -> String {
        match self.last_name(receiver) {
            (name, Some(owner)) if self.source.text_of(name) == "get" => self.client_name(owner),
            (name, _) => self.folded(name),
        }
    }

    /// Neither called nor assigned to.
    fn is_read(&self, node: Node<'s>, parent: Node<'s>) -> bool {
        let outer = self
            .above
            .iter()
            .rev()
            .take(2)
            .filter_map(|it| self.syntax(*it));
        !outer.into_iter().any(|it| match it {
            Syntax::Call { callee, .. } => {
                callee == node || callee == parent && self.unwrapped(callee) == node
            }
            Syntax::Assignment { target } => self.unwrapped(target) == node,
            _ => false,
        })
    }

    /// How sure it is that this object holds feature flags.
    fn table(&self, object: Node<'s>) -> Option<Certainty> {
        let (name, owner) = self.last_name(object);
        let (text, name) = (self.source.text_of(name), self.folded(name));
        let is_own =
            owner.is_none_or(|it| matches!(self.source.text_of(it), "this" | "self" | "props"));
        match () {
            () if forms::is_certain_table(&name) || forms::returns_table(&name) => {
                Some(Certainty::Certain)
            }
            () if !forms::is_table(&name) => None,
            () if owner.is_none() && self.has_flag_table && !self.is_parameter(text) => {
                Some(Certainty::Certain)
            }
            () if is_own && text == "flags" && self.source.language.lists_plain_flags() => {
                Some(Certainty::Possible)
            }
            () => Some(Certainty::IfDeclared),
        }
    }

    fn is_parameter(&self, name: &str) -> bool {
        let signatures = self
            .functions
            .iter()
            .filter_map(|it| self.source.language.signature(it.0, self.source));
        signatures
            .flat_map(|it| it.parameters)
            .any(|it| it.name == name)
    }

    fn call(&mut self, node: Node<'s>, callee: Node<'s>, arguments: &[Node<'s>]) {
        let Some(&first) = arguments.first() else {
            return;
        };
        if matches!(
            self.syntax(self.unwrapped(callee)),
            Some(Syntax::Call { .. })
        ) {
            return;
        }
        let (name, receiver) = self.last_name(callee);
        let receiver = receiver.map(|it| self.client_name(it)).unwrap_or_default();
        let call = Call {
            name: &self.folded(name),
            receiver: &receiver,
            arguments: arguments.len(),
        };
        let channel = match (call.channel(self.services), self.matched(node, name)) {
            (_, Some(Some(key))) => {
                return self.add(
                    Key::Literal(key.into()),
                    first,
                    Channel::Code,
                    Certainty::Certain,
                );
            }
            (Some(channel), _) => channel,
            (None, Some(None)) => Channel::Code,
            (None, None) => return,
        };
        let text = self.source.text_of(first);
        let is_context = |word: &String| matches!(word.as_str(), "ctx" | "context" | "user");
        let follows_context = self.string(first).is_none()
            && (words_of(text).iter().any(is_context)
                && !text.contains('_')
                && text.contains(char::is_lowercase)
                || text.starts_with('&') && call.name.contains("variation"));
        let key = arguments
            .get(1)
            .filter(|_| follows_context)
            .unwrap_or(&first);
        self.keyed(*key, channel, Certainty::Certain);
    }

    /// Whether a pattern matches across `name`, and what its first group then captures.
    fn matched(&self, node: Node<'s>, name: Node<'s>) -> Option<Option<&'s str>> {
        let (text, start) = (self.source.text_of(node), node.start_byte());
        let (name_start, name_end) = (name.start_byte() - start, name.end_byte() - start);
        let texts = [
            text.floor_char_boundary(MAX_MATCHED_BYTES),
            name_end.min(MAX_MATCHED_BYTES),
        ];
        let texts = texts.into_iter().filter_map(|end| text.get(..end));
        let found = (texts.flat_map(|text| {
            self.patterns
                .iter()
                .flat_map(move |it| it.captures_iter(text))
        }))
        .find(|it| {
            it.get(0)
                .is_some_and(|it| it.start() < name_end && it.end() > name_start)
        })?;
        Some(found.get(1).map(|it| it.as_str()))
    }

    fn member(&mut self, node: Node<'s>, object: Node<'s>, name: Node<'s>) {
        if let Some(key) = self.matched(node, name) {
            let key = key.unwrap_or(self.source.text_of(name));
            self.add(
                Key::Literal(key.into()),
                name,
                Channel::Code,
                Certainty::Certain,
            );
        } else if let Some(certainty) = self.table(object) {
            // As the key of a call, it has been seen already.
            let is_seen = self
                .named
                .last()
                .is_some_and(|it| it.2 == node.start_byte());
            if !is_seen && forms::may_be_flag(self.source.text_of(name)) {
                self.named.push((
                    self.facts.reads.len(),
                    dotted(self.source.text_of(node)),
                    node.start_byte(),
                ));
                self.add_member(name, certainty);
            }
        }
    }

    fn add_member(&mut self, name: Node<'s>, certainty: Certainty) {
        let text = self.string(name).unwrap_or(self.source.text_of(name));
        if forms::may_be_flag(text) {
            self.add(
                Key::Member {
                    name: text.into(),
                    constant: None,
                },
                name,
                Channel::Code,
                certainty,
            );
        }
    }

    fn keyed(&mut self, key: Node<'s>, channel: Channel, certainty: Certainty) {
        if let Some(text) = self.string(key) {
            return self.add(Key::Literal(text.into()), key, channel, certainty);
        }
        let (source, key) = (self.source, self.unwrapped(key));
        let text = source.text_of(key);
        let (path, is_parameter) = (dotted(text), self.is_parameter(text));
        // The project's own `isFeatureEnabled` passes on keys that are seen where it is called.
        let is_in_wrapper = self.functions.iter().any(|&(function, parent)| {
            source
                .language
                .name_of_function(function, parent)
                .is_some_and(|it| forms::is_own_call(&self.folded(it)))
        });
        if is_parameter && is_in_wrapper {
            return;
        }
        if !is_parameter
            && path
                .chars()
                .all(|it| it.is_alphanumeric() || "._$".contains(it))
        {
            self.named
                .push((self.facts.reads.len(), path, key.start_byte()));
        }
        self.add(
            Key::Computed(squeezed(&text[..text.floor_char_boundary(MAX_KEY_BYTES)])),
            key,
            channel,
            certainty,
        );
    }

    fn add(&mut self, key: Key, at: Node<'s>, channel: Channel, certainty: Certainty) {
        // Tests make up flags.
        let most = if self.tests.holds(at) {
            Certainty::IfDeclared
        } else {
            Certainty::Certain
        };
        self.facts.reads.push(Read {
            key,
            line: line(at),
            channel,
            certainty: certainty.min(most),
        });
    }
}

/// A path with dots alone, and without the step from an enum's member to its value.
fn dotted(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_MATCHED_BYTES)];
    text.trim_end_matches(".value").replace("::", ".")
}
