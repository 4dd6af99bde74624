//! What a language writes into while it walks a file.

use std::collections::HashMap;

use tree_sitter::Node;

use super::names::*;

pub struct Reader<'a> {
    text: &'a str,
    /// From a node's bytes to the file's, while a part of the file is read from a tree of its own.
    shift: isize,
    scope: u32,
    names: Names,
    words: HashMap<&'a str, u32>,
    bound: HashMap<(u32, &'a str), Value>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let scopes = vec![Scope {
            parent: None,
            kind: ScopeKind::Module(None),
        }];
        let (names, words, bound) = (
            Names {
                scopes,
                ..Names::default()
            },
            HashMap::new(),
            HashMap::new(),
        );
        Self {
            text,
            shift: 0,
            scope: 0,
            names,
            words,
            bound,
        }
    }

    pub(super) fn finish(self) -> Names {
        let mut names = self.names;
        names
            .bindings
            .sort_by_key(|it| (it.scope, &names.words[it.word as usize]));
        names
    }

    pub fn start(&self, node: Node<'_>) -> u32 {
        node.start_byte().saturating_add_signed(self.shift) as u32
    }

    pub fn end(&self, node: Node<'_>) -> u32 {
        node.end_byte().saturating_add_signed(self.shift) as u32
    }

    pub fn text(&self, node: Node<'_>) -> &'a str {
        self.text
            .get(self.start(node) as usize..self.end(node) as usize)
            .unwrap_or_default()
    }

    /// Empty if the node has no such field.
    pub fn field_text(&self, node: Node<'_>, field: &str) -> &'a str {
        node.child_by_field_name(field)
            .map_or("", |it| self.text(it))
    }

    /// Reads code that the file's tree leaves as a string or as tokens. `code` stands for the
    /// file's bytes from `start`, after `added` bytes of its own. Answers whether it could be
    /// parsed.
    pub fn embedded(
        &mut self,
        grammar: &tree_sitter::Language,
        code: &str,
        (start, added): (u32, usize),
        read: impl FnOnce(&mut Self, Node<'_>),
    ) -> bool {
        let Some(tree) = crate::source::parse(grammar, code)
            .ok()
            .filter(|it| !it.root_node().has_error())
        else {
            return false;
        };
        let outer = std::mem::replace(&mut self.shift, start as isize - added as isize);
        read(self, tree.root_node());
        self.shift = outer;
        true
    }

    pub fn within(&mut self, kind: ScopeKind, read: impl FnOnce(&mut Self)) {
        self.names.scopes.push(Scope {
            parent: Some(self.scope),
            kind,
        });
        self.in_scope(self.names.scopes.len() as u32 - 1, read);
    }

    pub fn in_scope<T>(&mut self, scope: u32, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = read(self);
        self.scope = outer;
        result
    }

    pub fn scope(&self) -> u32 {
        self.scope
    }

    pub fn scope_kind(&self) -> ScopeKind {
        self.names.scopes[self.scope as usize].kind
    }

    /// The nearest scope that is not a mere block.
    pub fn hoisted(&self) -> u32 {
        self.names
            .seen_from(self.scope)
            .find(|(_, kind)| *kind != ScopeKind::Block)
            .map_or(0, |(at, _)| at)
    }

    /// What this very scope has bound to the name so far.
    pub fn bound_here(&self, word: &'a str) -> Option<Value> {
        self.bound.get(&(self.scope, word)).copied()
    }

    pub fn word_at(&mut self, word: &'a str, start: u32, role: Role, space: Space) -> Id {
        let mention = Mention {
            word: self.intern(word),
            start,
            scope: self.scope,
            role,
            space,
            form: Form::Plain,
        };
        self.names.mentions.push(mention);
        self.names.mentions.len() as Id - 1
    }

    pub fn mention(&mut self, node: Node<'_>, role: Role, space: Space) -> Id {
        self.word_at(self.text(node), self.start(node), role, space)
    }

    /// `part` is a slice of what [`text`](Self::text) gave.
    pub fn mention_part(&mut self, part: &'a str, role: Role, space: Space) -> Id {
        self.word_at(
            part,
            (part.as_ptr().addr() - self.text.as_ptr().addr()) as u32,
            role,
            space,
        )
    }

    pub fn module(&mut self, path: &'a str) -> Id {
        self.word_at(path, 0, Role::Module, Space::ANY)
    }

    pub fn set_form(&mut self, id: Id, form: Form) -> Id {
        self.names.mentions[id as usize].form = form;
        id
    }

    /// For all of this scope.
    pub fn declare(&mut self, name: Node<'_>, space: Space, value: Value) -> Id {
        self.declare_from(0, name, space, value)
    }

    pub fn declare_from(&mut self, from: u32, name: Node<'_>, space: Space, value: Value) -> Id {
        self.add_binding(self.text(name), from, self.start(name), space, value);
        self.mention(name, Role::Declares(from), space)
    }

    /// A name that is not written where it is bound.
    pub fn bind(&mut self, word: &'a str, value: Value) {
        self.add_binding(word, 0, u32::MAX, Space::ANY, value);
    }

    /// Binds what `source` mentions, under its own name unless there is an alias.
    pub fn import(&mut self, source: Id, word: &'a str, alias: Option<Node<'_>>) {
        match alias {
            None => self.bind(word, Value::Same(source)),
            Some(alias) if self.text(alias) == word => {
                _ = self.declare(alias, Space::ANY, Value::Same(source))
            }
            Some(alias) => _ = self.declare(alias, Space::ANY, Value::Alias(source)),
        }
    }

    /// Those of a module are known from its outline.
    pub fn import_everything(&mut self, source: Id) {
        if !matches!(self.scope_kind(), ScopeKind::Module(_)) {
            self.names.wildcards.push((self.scope, source));
        }
    }

    /// A name that is both a field of `holder` and the variable that `variable` mentions. `whole`
    /// ends with it.
    pub fn shorthand(&mut self, whole: Node<'_>, name: Node<'_>, holder: Option<Id>, variable: Id) {
        let key = self.mention(name, Role::Member(holder), Space::FIELD);
        self.set_form(key, Form::ShortKey);
        self.set_form(variable, Form::ShortValue);
        let before = self.start(whole)..self.start(name);
        self.names
            .modified
            .extend(Some(before).filter(|it| !it.is_empty()));
    }

    /// Marks a name as belonging to a scope further out.
    pub fn defer(&mut self, word: &'a str) {
        self.bound.insert((self.scope, word), Value::Global);
    }

    pub fn mark_conditional(&mut self, import: Node<'_>) {
        self.names
            .conditional
            .push(self.start(import)..self.end(import));
    }

    pub fn need(&mut self, name: Node<'_>) {
        self.names.needed.push(self.start(name));
    }

    pub fn computes_import(&mut self, start: &str) {
        self.names.computed_imports.push(start.into());
    }

    pub fn computes_name(&mut self, start: &str) {
        self.names.computed_names.push(start.into());
    }

    fn add_binding(&mut self, text: &'a str, from: u32, start: u32, space: Space, value: Value) {
        let (word, scope) = (self.intern(text), self.scope);
        self.bound.entry((scope, text)).or_insert(value);
        self.names.bindings.push(Binding {
            word,
            scope,
            from,
            start,
            space,
            value,
        });
    }

    fn intern(&mut self, word: &'a str) -> u32 {
        *self.words.entry(word).or_insert_with(|| {
            self.names.words.push(word.into());
            self.names.words.len() as u32 - 1
        })
    }
}
