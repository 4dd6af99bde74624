//! What a file declares and imports, outside the bodies of its functions.

use std::ops::Range;
use std::sync::LazyLock;

use tree_sitter::Node;

use crate::syntax::{last_line, line, squeezed};
use crate::{Facet, Source};

pub trait Outlining {
    fn outline(&self, source: &Source) -> Outline;

    /// `None` unless the node is a function, a method or a closure. It also serves for nested ones.
    fn signature(&self, node: Node<'_>, source: &Source) -> Option<Signature>;
}

#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// In the text's order, each after the one that holds it.
    pub declarations: Vec<Declaration>,
    /// Also those inside functions.
    pub imports: Vec<Import>,
    /// The name in a `package` clause.
    pub package: Option<String>,
    /// The names in `__all__`.
    pub listed_exports: Option<Vec<String>>,
    pub has_doc: bool,
    pub is_generated: bool,
}

impl Facet for Outline {
    type Input = Source;
    const READS_GENERATED: bool = true;

    fn of(source: &Source) -> Self {
        Self {
            is_generated: source.is_generated,
            ..source.language.outline(source)
        }
    }
}

impl Outline {
    /// With their positions. `None` gives those at the top.
    pub fn within(&self, parent: Option<usize>) -> impl Iterator<Item = (usize, &Declaration)> {
        let end = parent.map_or(usize::MAX, |at| self.declarations[at].bytes.end);
        let following = self
            .declarations
            .iter()
            .enumerate()
            .skip(parent.map_or(0, |at| at + 1));
        following
            .take_while(move |(_, it)| it.bytes.start < end)
            .filter(move |(_, it)| it.parent == parent)
    }

    /// The declaration itself, then those around it.
    pub fn lineage(&self, at: usize) -> impl Iterator<Item = &Declaration> {
        std::iter::successors(self.declarations.get(at), |it| {
            self.declarations.get(it.parent?)
        })
    }

    /// Such as `Store.flush`.
    pub fn title(&self, at: usize) -> String {
        let declaration = &self.declarations[at];
        let owner = declaration
            .owner
            .as_ref()
            .or(self.lineage(at).nth(1).map(|it| &it.name));
        owner.map_or_else(
            || declaration.name.clone(),
            |owner| format!("{owner}.{}", declaration.name),
        )
    }

    pub fn is_in_test(&self, at: usize) -> bool {
        self.lineage(at).any(|it| it.is_test)
    }

    /// Whether the two differ only in bodies, comments and layout.
    pub fn declares_same(&self, other: &Self) -> bool {
        let unplaced = |outline: &Self| {
            let declaration = |it: &Declaration| Declaration {
                line: 0,
                name_bytes: 0..0,
                bytes: 0..0,
                first_line: 0,
                last_line: 0,
                doc: None,
                ..it.clone()
            };
            let import = |it: &Import| Import {
                line: 0,
                bytes: 0..0,
                ..it.clone()
            };
            (
                Vec::from_iter(outline.declarations.iter().map(declaration)),
                Vec::from_iter(outline.imports.iter().map(import)),
            )
        };
        (&self.package, &self.listed_exports) == (&other.package, &other.listed_exports)
            && unplaced(self) == unplaced(other)
    }

    /// Returns its position.
    pub(crate) fn add(&mut self, declaration: Declaration) -> usize {
        self.declarations.push(declaration);
        self.declarations.len() - 1
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Declaration {
    /// `default` for a default export without a name. An [`Impl`](Kind::Impl) has its type's.
    pub name: String,
    pub kind: Kind,
    pub parent: Option<usize>,
    /// As it is written. What holds it may be less visible, and an import may export it.
    pub visibility: Visibility,
    /// The line of its name. Lines count from 1.
    pub line: u32,
    pub name_bytes: Range<usize>,
    /// With `export`, decorators and attributes, and without a comment above it.
    pub bytes: Range<usize>,
    pub first_line: u32,
    pub last_line: u32,
    /// The bytes of its doc comment or docstring.
    pub doc: Option<Range<usize>>,
    pub signature: Option<Signature>,
    /// The written type of a value or a field, or what an alias stands for.
    pub written_type: Option<String>,
    /// The type that a method declared apart from it belongs to, without pointer or type arguments.
    pub owner: Option<String>,
    /// What it extends, implements or embeds, without type arguments.
    pub bases: Vec<String>,
    /// Decorators and attributes without their marks, and words such as `abstract`, `static` and
    /// `get`.
    pub modifiers: Vec<String>,
    /// An implementer may leave it out: it is marked as optional, or has a default.
    pub is_optional: bool,
    /// It is marked as a test, or as only for tests.
    pub is_test: bool,
    /// One of several signatures that callers see in place of the implementation's.
    pub is_overload: bool,
    /// What few declarations have.
    pub extras: Option<Box<Extras>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extras {
    /// Those of its bases that it only promises to fit, and inherits nothing from.
    pub implements: Vec<String>,
    /// Members without a declaration: what methods assign to the instance, or an object literal's
    /// keys.
    pub attributes: Vec<String>,
    /// What may give it members that cannot be seen, such as a macro call or a spread.
    pub unseen: Option<String>,
    /// Those of a type or an impl, as they are written.
    pub type_parameters: Option<String>,
    /// What a value is made by or converted from, such as `T` in `T(1)` and in `(*T)(nil)`.
    pub made_by: Option<String>,
}

impl Extras {
    pub(crate) fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl Declaration {
    pub(crate) fn new(
        kind: Kind,
        name: Node<'_>,
        whole: Node<'_>,
        parent: Option<usize>,
        source: &Source,
    ) -> Self {
        Self {
            name: source.text_of(name).into(),
            kind,
            parent,
            line: line(name),
            name_bytes: name.byte_range(),
            bytes: whole.byte_range(),
            first_line: line(whole),
            last_line: last_line(whole),
            ..Self::default()
        }
    }

    pub fn extras(&self) -> &Extras {
        static NONE: LazyLock<Extras> = LazyLock::new(Extras::default);
        self.extras.as_deref().unwrap_or(&NONE)
    }

    /// Also `a.name` and `name(…)` count.
    pub fn has_modifier(&self, name: &str) -> bool {
        self.modifiers.iter().any(|it| {
            it.split('(')
                .next()
                .and_then(|path| path.rsplit(['.', ':']).next())
                == Some(name)
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    Function,
    Method,
    /// Also a struct.
    Class,
    /// Also a trait and a protocol.
    Interface,
    Enum,
    Variant,
    /// An alias, or another named type.
    Type,
    /// A constant or a variable.
    #[default]
    Value,
    Field,
    Module,
    /// A block of methods for a type. Its base is the trait, if it has one.
    Impl,
    Macro,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Method => "method",
            Self::Class | Self::Type => "type",
            Self::Interface => "interface",
            Self::Enum => "enum",
            Self::Variant => "variant",
            Self::Value => "value",
            Self::Field => "field",
            Self::Module => "module",
            Self::Impl => "impl",
            Self::Macro => "macro",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    #[default]
    Private,
    /// Such as `pub(crate)` and `protected`.
    Restricted,
    Public,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Signature {
    /// Without `self`, `this` or a receiver.
    pub parameters: Vec<Parameter>,
    /// As it is written, such as `&mut self` or `*Store`.
    pub receiver: Option<String>,
    pub returns: Option<String>,
    /// As they are written, with their brackets.
    pub type_parameters: Option<String>,
    pub is_async: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parameter {
    /// A pattern stands as it is written. Empty if only the type is given.
    pub name: String,
    pub written_type: Option<String>,
    pub is_optional: bool,
    /// It takes any number of arguments.
    pub is_rest: bool,
    pub passing: Passing,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Passing {
    #[default]
    ByPosition,
    ByName,
    Either,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Import {
    /// As it is written, such as `./util`, `..pkg.mod`, `crate::a` or `net/http`. Empty for the
    /// file's own names.
    pub module: String,
    pub what: Imported,
    /// The name that it gets here, or under which it is exported. `None` if it binds none.
    pub alias: Option<String>,
    /// Above private, other modules can get it from this one.
    pub visibility: Visibility,
    /// False for `export … from`, which only passes a name on.
    pub is_bound: bool,
    /// It does not run when the module is imported, as in a Python function or under
    /// `TYPE_CHECKING`.
    pub is_deferred: bool,
    /// The inline module that it stands in.
    pub parent: Option<usize>,
    pub line: u32,
    /// Of the imported name, or else of the module's.
    pub bytes: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Imported {
    Module,
    Everything,
    Name(String),
}

impl Import {
    pub(crate) fn new(
        module: impl Into<String>,
        what: Imported,
        alias: Option<&str>,
        at: Node<'_>,
    ) -> Self {
        let (module, alias) = (module.into(), alias.map(String::from));
        Self {
            module,
            what,
            alias,
            visibility: Visibility::Private,
            is_bound: true,
            is_deferred: false,
            parent: None,
            line: line(at),
            bytes: at.byte_range(),
        }
    }
}

pub(crate) fn written(node: Option<Node<'_>>, source: &Source) -> Option<String> {
    node.map(|it| squeezed(source.text_of(it)))
}

/// `a.B` for `*a.B[T]`, `&mut a.B<T>` and `a.B(x)`.
pub(crate) fn bare_type(text: &str) -> String {
    let name = text.split(['<', '[', '(']).next().unwrap_or_default();
    name.trim()
        .rsplit([' ', '&', '*'])
        .next()
        .unwrap_or_default()
        .into()
}

/// The comments among `earlier` siblings that end right above `first_line` and that `counts` takes.
pub(crate) fn comments_above(
    earlier: &[Node<'_>],
    mut first_line: u32,
    source: &Source,
    counts: fn(&str) -> bool,
) -> Option<Range<usize>> {
    let mut found: Option<Range<usize>> = None;
    for node in earlier
        .iter()
        .rev()
        .take_while(|it| crate::syntax::is_comment(**it))
    {
        let before = source.text[..node.start_byte()]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        if last_line(*node) + 1 < first_line || !before.trim().is_empty() {
            break;
        }
        first_line = line(*node);
        if counts(source.text_of(*node)) {
            found = Some(node.start_byte()..found.map_or(node.end_byte(), |it| it.end));
        }
    }
    found
}
