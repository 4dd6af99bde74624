//! One walk over a file that sorts its lines and measures its functions.

use std::collections::HashMap;
use std::ops::{AddAssign, Range};

use tree_sitter::Node;

use super::prints::{self, Print};
use super::{Role, TestCode, numbers, rows};
use crate::outline::{Kind, Outline, Passing};
use crate::syntax::{children, field, last_line, line, squeezed};
use crate::{Facet, Source};

/// A function that prints this often has printing for its job.
const PRINTS_OF_A_REPORT: u32 = 3;
/// In lines. Less is not worth extracting.
const SMALLEST_PART: u32 = 8;

#[derive(Debug, Default)]
pub struct Measures {
    pub lines: Lines,
    /// In the text's order, each after the one that holds it.
    pub functions: Vec<Function>,
    pub marks: Vec<Mark>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Lines {
    /// Also those with both code and a comment.
    pub code: usize,
    pub comment: usize,
    pub blank: usize,
}

impl AddAssign for Lines {
    fn add_assign(&mut self, other: Self) {
        self.code += other.code;
        self.comment += other.comment;
        self.blank += other.blank;
    }
}

#[derive(Debug, Default)]
pub struct Function {
    /// Such as "`Store.flush`", or "a closure in `Store.flush`".
    pub title: Box<str>,
    pub parent: Option<usize>,
    pub first_line: u32,
    pub last_line: u32,
    /// One, and one for each decision outside the functions in it.
    pub complexity: u32,
    pub nesting: u32,
    pub deepest_line: u32,
    /// The first and the last line of its largest branch or loop that is not most of it.
    pub largest_part: Option<(u32, u32)>,
    /// Lines of code outside the functions in it. The signature, a string and a data literal count
    /// as one each.
    pub own_lines: u32,
    /// Those that can be passed by position. `None` if a caller or an interface dictates them.
    pub parameters: Option<u32>,
    /// It is one switch from end to end.
    pub is_one_switch: bool,
    pub is_named: bool,
    pub is_test: bool,
}

impl Function {
    fn consider_part(&mut self, first: u32, last: u32) {
        let to_beat = self
            .largest_part
            .map_or(SMALLEST_PART, |(first, last)| last - first);
        if last - first > to_beat && (last - first) * 3 < (self.last_line - self.first_line) * 2 {
            self.largest_part = Some((first, last));
        }
    }
}

/// A single spot that is worth cleaning up.
#[derive(Debug)]
pub struct Mark {
    pub kind: MarkKind,
    pub line: u32,
    /// The number or the callee.
    pub text: Box<str>,
    /// The operation or the call, shortened.
    pub code: Box<str>,
    pub function: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MarkKind {
    MagicNumber,
    Debugger,
    /// An ordinary print that looks as if it was for debugging.
    Print,
}

impl Facet for Measures {
    type Input = Source;

    fn of(source: &Source) -> Self {
        let outline = source.language.outline(source);
        let mut walk = Walk {
            source,
            tests: TestCode::of(source, &outline),
            declared: outline
                .declarations
                .iter()
                .enumerate()
                .map(|(at, it)| (it.name_bytes.start, at))
                .collect(),
            is_program: prints::is_program(source, &outline),
            outline,
            rows: vec![Row::default(); source.text.lines().count()],
            above: vec![(source.root(), Role::Block)],
            open: Vec::new(),
            measures: Self::default(),
        };
        children(source.root()).for_each(|it| walk.node(it, source.root(), Context::default()));
        let Walk {
            rows, mut measures, ..
        } = walk;
        let count = |is: fn(&&Row) -> bool| rows.iter().filter(is).count();
        let (code, comment) = (
            count(|it| it.has_code),
            count(|it| it.has_comment && !it.has_code),
        );
        measures.lines = Lines {
            code,
            comment,
            blank: rows.len() - code - comment,
        };
        let is_explained = |mark: &Mark| {
            rows.get(mark.line as usize - 1)
                .is_some_and(|it| it.has_comment)
        };
        measures
            .marks
            .retain(|it| it.kind != MarkKind::MagicNumber || !is_explained(it));
        measures.functions.shrink_to_fit();
        measures
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    has_code: bool,
    has_comment: bool,
}

/// What stands between a node and its function.
#[derive(Clone, Copy, Default)]
struct Context {
    depth: u32,
    is_data: bool,
}

/// A function that the walk is in.
struct Open {
    at: usize,
    /// Of the nearest function that has one.
    name: Option<String>,
    body_start: usize,
    counted_row: usize,
    prints: u32,
    /// Positions in `marks` of prints that are suspect only while they are few.
    lone_prints: Vec<usize>,
}

struct Walk<'s> {
    source: &'s Source,
    outline: Outline,
    /// Declarations by the first byte of their names.
    declared: HashMap<usize, usize>,
    tests: TestCode,
    is_program: bool,
    rows: Vec<Row>,
    above: Vec<(Node<'s>, Role)>,
    open: Vec<Open>,
    measures: Measures,
}

impl<'s> Walk<'s> {
    fn node(&mut self, node: Node<'s>, parent: Node<'s>, mut context: Context) {
        let role = self.source.language.flow_role(node, parent, self.source);
        if role == Role::Comment {
            return self
                .rows_in(rows(node, self.source))
                .for_each(|it| it.has_comment = true);
        }
        if role == Role::Text || node.child_count() == 0 {
            self.token(node, context);
        }
        context.depth += u32::from(role.nests());
        context.is_data |= matches!(role, Role::Data | Role::Text);
        if let Some(function) = self
            .open
            .last()
            .map(|it| &mut self.measures.functions[it.at])
        {
            function.complexity += u32::from(role.adds_path());
            if context.depth > function.nesting {
                (function.nesting, function.deepest_line) = (context.depth, line(node));
            }
            if role.nests() {
                function.consider_part(line(node), last_line(node));
                function.is_one_switch |= role == Role::Switch
                    && (last_line(node) - line(node)) * 10
                        >= (function.last_line - function.first_line) * 9;
            }
        }
        let body = if role == Role::Function {
            field(node, "body")
        } else {
            None
        };
        match (role, body) {
            (_, Some(body)) => {
                self.enter(node, parent, body);
                context = Context::default();
            }
            (Role::Number, _) if !self.open.is_empty() && !self.tests.holds(node) => {
                if let Some(operation) = numbers::magic_use(node, &self.above, self.source) {
                    self.mark(
                        MarkKind::MagicNumber,
                        node,
                        self.source.text_of(node),
                        operation,
                    );
                }
            }
            (Role::Call, _) => self.call(node),
            _ => {}
        }
        if node.child_count() > 0 {
            self.above.push((node, role));
            children(node).for_each(|it| self.node(it, node, context));
            self.above.pop();
        }
        if let Some(done) = self
            .open
            .pop_if(|_| body.is_some())
            .filter(|it| it.prints >= PRINTS_OF_A_REPORT)
        {
            done.lone_prints
                .into_iter()
                .rev()
                .for_each(|at| _ = self.measures.marks.remove(at));
        }
    }

    fn rows_in(&mut self, range: Range<usize>) -> impl Iterator<Item = &mut Row> {
        self.rows.get_mut(range).into_iter().flatten()
    }

    fn token(&mut self, node: Node<'_>, context: Context) {
        let rows = rows(node, self.source);
        self.rows_in(rows.clone()).for_each(|it| it.has_code = true);
        if let Some(open) = self.open.last_mut().filter(|_| !rows.is_empty()) {
            let counts = rows.start > open.counted_row
                && node.start_byte() >= open.body_start
                && !context.is_data;
            self.measures.functions[open.at].own_lines += u32::from(counts);
            open.counted_row = open.counted_row.max(rows.end - 1);
        }
    }

    fn enter(&mut self, node: Node<'s>, parent: Node<'s>, body: Node<'s>) {
        let (source, outline, outer) = (self.source, &self.outline, self.open.last());
        let name = source.language.name_of_function(node, parent);
        let declared = name.and_then(|it| self.declared.get(&it.start_byte()).copied());
        let name = declared
            .map(|at| outline.title(at))
            .or_else(|| Some(squeezed(source.text_of(name?))));
        let outer_name = outer.and_then(|it| it.name.clone());
        let is_dictated = declared.is_some_and(|at| {
            outline.lineage(at).take(2).any(|it| {
                it.kind == Kind::Impl && !it.bases.is_empty()
                    || it.modifiers.iter().any(|it| it.contains("override"))
            })
        });
        let signature =
            (name.is_some() && !is_dictated).then(|| source.language.signature(node, source));
        let title = match (&name, &outer_name) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(outer)) => format!("a closure in `{outer}`"),
            (None, None) => "a closure".into(),
        };
        self.measures.functions.push(Function {
            title: title.into(),
            parent: outer.map(|it| it.at),
            first_line: line(node),
            last_line: last_line(node),
            complexity: 1,
            own_lines: 1,
            parameters: signature.flatten().map(|it| {
                it.parameters
                    .iter()
                    .filter(|it| !it.is_rest && it.passing != Passing::ByName)
                    .count() as u32
            }),
            is_named: name.is_some(),
            is_test: self.tests.holds(node),
            ..Function::default()
        });
        self.open.push(Open {
            at: self.measures.functions.len() - 1,
            name: name.or(outer_name),
            body_start: body.start_byte(),
            counted_row: node.start_position().row,
            prints: 0,
            lone_prints: Vec::new(),
        });
    }

    fn call(&mut self, node: Node<'s>) {
        let (source, known) = (self.source, self.source.language.known_calls());
        let Some((callee, arguments)) = source.language.callee_and_arguments(node, source) else {
            return;
        };
        let stops = known.breakpoints.contains(&callee);
        let is_debugger = stops || known.dumps.contains(&callee);
        if !is_debugger && !known.prints.contains(&callee) || !stops && self.tests.holds(node) {
            return;
        }
        let function = self
            .open
            .last()
            .and_then(|it| it.name.as_deref())
            .unwrap_or_default();
        if prints::is_meant(function, is_debugger, &self.above, source) {
            return;
        }
        if is_debugger {
            return self.mark(MarkKind::Debugger, node, callee, node);
        }
        self.open
            .last_mut()
            .into_iter()
            .for_each(|it| it.prints += 1);
        match (
            prints::judge(node, &arguments, source),
            self.open.last_mut(),
        ) {
            (Print::Marked, _) => {}
            (Print::Bare, Some(open)) if !self.is_program => {
                open.lone_prints.push(self.measures.marks.len())
            }
            _ => return,
        }
        self.mark(MarkKind::Print, node, callee, node);
    }

    fn mark(&mut self, kind: MarkKind, node: Node<'_>, text: &str, around: Node<'_>) {
        let code = self.source.text_of(around);
        let first_line = code.lines().next().unwrap_or_default();
        let start = &first_line[..first_line.floor_char_boundary(200)];
        let code = squeezed(start) + if start.len() < code.len() { "…" } else { "" };
        let function = self.open.last().map(|it| it.at);
        self.measures.marks.push(Mark {
            kind,
            line: line(node),
            text: text.into(),
            code: code.into(),
            function,
        });
    }
}
