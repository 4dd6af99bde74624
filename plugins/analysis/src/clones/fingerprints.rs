//! A file as a row of statements.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU32;

use tree_sitter::Node;

use crate::flow::{Role, TestCode, rows};
use crate::syntax::{children, field};
use crate::{Facet, Source};

/// So that one long signature or call cannot make a copy by itself.
const MAX_TOKENS: u8 = 24;
const MAX_LINES: u8 = 4;
const SEED_TOKENS: u32 = 12;
/// A name is told from the others of its statement only among this many.
const MAX_NAMES: usize = 32;

#[derive(Default)]
pub struct Fingerprints {
    pub(super) statements: Vec<Statement>,
}

/// A simple statement, or the head of a compound one.
#[derive(Clone, Copy, Default)]
pub struct Statement {
    /// Of its tokens, with literals left open and names numbered as they appear.
    pub shape: u32,
    /// Of its names and literals.
    pub wording: u32,
    /// Of the shapes of it and the next few. `None` at the end of a run.
    pub seed: Option<NonZeroU32>,
    pub first_line: u32,
    pub last_line: u32,
    pub tokens: u8,
    /// The lines of code that begin in it.
    pub lines: u8,
    /// How many blocks it is in.
    pub depth: u8,
    /// A run is an outermost function, or what stands between two.
    pub starts_run: bool,
    pub is_test: bool,
}

impl Facet for Fingerprints {
    type Input = Source;

    fn of(source: &Source) -> Self {
        let mut reader = TokenReader {
            source,
            tests: TestCode::of(source, &source.language.outline(source)),
            statements: Vec::new(),
            names: Vec::new(),
            ends_statement: true,
            ends_run: true,
            counted_line: 0,
            depth: 0,
        };
        reader.children(source.root(), Role::Block, Context::default());
        let mut statements = reader.statements;
        for at in 0..statements.len() {
            statements[at].seed = seed(&statements[at..], source.language.name());
        }
        statements.shrink_to_fit();
        Self { statements }
    }
}

fn seed(following: &[Statement], language: &str) -> Option<NonZeroU32> {
    let (mut hash, mut tokens) = (mixed(0, language), 0);
    for (at, next) in following
        .iter()
        .enumerate()
        .take_while(|(at, it)| *at == 0 || !it.starts_run)
    {
        (hash, tokens) = (mixed(hash, next.shape), tokens + u32::from(next.tokens));
        if at > 0 && tokens >= SEED_TOKENS {
            return NonZeroU32::new(hash);
        }
    }
    None
}

fn mixed(hash: u32, more: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    (hash, more).hash(&mut hasher);
    hasher.finish() as u32
}

#[derive(Clone, Copy, Default)]
struct Context {
    is_in_function: bool,
    /// In data or a definition, of which only the functions count.
    is_muted: bool,
}

struct TokenReader<'s> {
    source: &'s Source,
    tests: TestCode,
    statements: Vec<Statement>,
    /// Of the last statement.
    names: Vec<&'s str>,
    ends_statement: bool,
    ends_run: bool,
    counted_line: u32,
    depth: usize,
}

impl<'s> TokenReader<'s> {
    fn children(&mut self, node: Node<'s>, role: Role, context: Context) {
        let is_list = matches!(role, Role::Block | Role::Case) && !context.is_muted;
        // A signature is one line, however it is wrapped.
        let body = if role == Role::Function {
            field(node, "body")
        } else {
            None
        };
        self.depth += usize::from(is_list);
        for child in children(node) {
            if Some(child) == body
                && let Some(signature) = self.statements.last_mut()
            {
                signature.lines = signature.lines.min(1);
            }
            self.ends_statement |= is_list && child.is_named();
            self.node(child, node, context);
        }
        self.depth -= usize::from(is_list);
        self.ends_statement |= is_list;
    }

    fn node(&mut self, node: Node<'s>, parent: Node<'s>, context: Context) {
        let role = self.source.language.flow_role(node, parent, self.source);
        match role {
            Role::Comment | Role::Import => {}
            Role::Function if field(node, "body").is_some() => {
                self.ends_run |= !context.is_in_function;
                self.ends_statement |= context.is_muted;
                self.children(
                    node,
                    role,
                    Context {
                        is_in_function: true,
                        is_muted: false,
                    },
                );
                self.ends_run |= !context.is_in_function;
            }
            Role::Data | Role::Definition => {
                if role == Role::Data && !context.is_muted {
                    self.token(node, role);
                }
                self.children(
                    node,
                    role,
                    Context {
                        is_muted: true,
                        ..context
                    },
                );
            }
            Role::Text | Role::Number | Role::Boolean if !context.is_muted => {
                self.token(node, role)
            }
            _ if node.child_count() > 0 => self.children(node, role, context),
            _ if context.is_muted => {}
            _ => self.token(node, role),
        }
    }

    fn token(&mut self, node: Node<'s>, role: Role) {
        let (text, rows) = (self.source.text_of(node), rows(node, self.source));
        if rows.is_empty() {
            return;
        }
        // Formatters add, drop and move these.
        let is_filler = role == Role::Other && matches!(text, "," | ";" | ")" | "]" | "{" | "}");
        let line = rows.start as u32 + 1;
        if !is_filler {
            self.begin_if_due(node, line);
        }
        let Some(statement) = self.statements.last_mut().filter(|_| !self.ends_run) else {
            return;
        };
        statement.lines = (statement.lines + u8::from(line > self.counted_line)).min(MAX_LINES);
        statement.last_line = statement.last_line.max(rows.end as u32);
        self.counted_line = rows.end as u32;
        if is_filler {
            return;
        }
        statement.tokens = (statement.tokens + 1).min(MAX_TOKENS);
        statement.shape = match role {
            Role::Name => {
                let number = self
                    .names
                    .iter()
                    .position(|it| *it == text)
                    .unwrap_or(self.names.len());
                self.names
                    .extend((number == self.names.len() && number < MAX_NAMES).then_some(text));
                mixed(statement.shape, number)
            }
            Role::Text | Role::Number | Role::Boolean => mixed(statement.shape, 'l'),
            Role::Data => mixed(statement.shape, 'd'),
            _ => return statement.shape = mixed(statement.shape, text),
        };
        statement.wording = mixed(statement.wording, text);
    }

    fn begin_if_due(&mut self, node: Node<'s>, line: u32) {
        let is_test = self.tests.holds(node);
        let starts_run = std::mem::take(&mut self.ends_run)
            || self
                .statements
                .last()
                .is_some_and(|it| it.is_test != is_test);
        if std::mem::take(&mut self.ends_statement) || starts_run {
            self.names.clear();
            let depth = u8::try_from(self.depth).unwrap_or(u8::MAX);
            self.statements.push(Statement {
                first_line: line,
                depth,
                starts_run,
                is_test,
                ..Statement::default()
            });
            // What stood before a function on its first line belongs to another run.
            self.counted_line = if starts_run { 0 } else { self.counted_line };
        }
    }
}
