//! The elements of a file of JSX, HTML or Vue, as one kind of tree.

pub mod accessibility;
mod html;
mod jsx;
pub mod locales;
mod masking;
pub mod phrases;

use std::sync::Arc;

use crate::{Gap, Input, Text, language_of};

#[derive(Default)]
pub struct Markup {
    /// From the project's root.
    pub path: Arc<str>,
    /// Each after the one that holds it.
    pub elements: Vec<Element>,
    pub conditions: Vec<Condition>,
    /// It is a whole document without template code, so an id that is not in it does not exist.
    pub is_complete: bool,
    flaw: Option<Gap>,
}

impl Input for Markup {
    fn from_text(file: Text) -> Result<Self, Gap> {
        let mut markup = Self {
            path: file.path.clone(),
            ..Self::default()
        };
        match file.path.rsplit('.').next().unwrap_or_default() {
            "html" | "htm" => html::read_page(&file.text, &mut markup)?,
            "vue" => html::read_component(&file.text, &mut markup)?,
            "ts" | "mts" | "cts" => {}
            "tsx" | "jsx" | "js" | "mjs" | "cjs" => jsx::read_script(&file.text, 0, &mut markup)?,
            _ => return Err(Gap::Unsupported),
        }
        Ok(markup)
    }

    fn flaw(&self) -> Option<Gap> {
        self.flaw.clone()
    }
}

impl Markup {
    /// From the nearest outwards.
    pub fn ancestors<'a>(
        &'a self,
        element: &Element,
    ) -> impl Iterator<Item = &'a Element> + use<'a> {
        let parent = |it: &Element| it.parent.map(|at| &self.elements[at]);
        std::iter::successors(parent(element), move |it| parent(it))
    }

    fn add_condition(&mut self, within: Option<usize>, is_loop: bool) -> usize {
        self.conditions.push(Condition { within, is_loop });
        self.conditions.len() - 1
    }
}

/// Tests and stories, whose markup no user sees.
pub fn is_sample(path: &str) -> bool {
    [".stories.", ".story."].iter().any(|it| path.contains(it))
        || language_of("any.js").is_some_and(|scripts| scripts.is_test_file(path))
}

/// Elements under the same condition are rendered together.
pub struct Condition {
    /// One that holds whenever this one does.
    pub within: Option<usize>,
    pub is_loop: bool,
}

#[derive(Default)]
pub struct Element {
    /// In lower case for a plain element, and empty for a fragment.
    pub name: String,
    /// What it renders is not known.
    pub is_component: bool,
    /// Counts from 1.
    pub line: u32,
    pub parent: Option<usize>,
    pub condition: usize,
    pub attributes: Vec<Attribute>,
    /// It may have any other attribute too.
    pub has_spread: bool,
    pub content: Vec<Content>,
}

impl Element {
    /// By its name in HTML.
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        let is_it = |written: &str| match written {
            "htmlFor" | "html-for" => name == "for",
            "className" => name == "class",
            _ => written.eq_ignore_ascii_case(name),
        };
        self.attributes
            .iter()
            .rfind(|it| is_it(&it.name))
            .map(|it| &it.value)
    }

    /// An attribute's value, if that is a literal.
    pub fn literal(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Value::Text(text) => Some(text),
            Value::Code(_) => None,
        }
    }

    pub fn is(&self, names: &[&str]) -> bool {
        !self.is_component && names.contains(&&*self.name)
    }

    pub fn has_class(&self, names: &[&str]) -> bool {
        self.literal("class")
            .is_some_and(|all| all.split_whitespace().any(|it| names.contains(&it)))
    }
}

pub struct Attribute {
    /// As it is written, without a prefix that binds it.
    pub name: String,
    pub line: u32,
    pub value: Value,
}

pub enum Value {
    /// Empty if the attribute has no value.
    Text(String),
    Code(Code),
}

pub enum Content {
    /// With its white space, and the line of its first word.
    Text(String, u32),
    Element(usize),
    Code(Code),
}

/// An expression, by what it can give.
#[derive(Default)]
pub struct Code {
    /// Its beginning, on one line.
    pub written: String,
    pub texts: Vec<Template>,
    pub elements: Vec<usize>,
    /// It can also give something that is not known.
    pub is_open: bool,
}

impl Code {
    fn open(written: &str) -> Self {
        let written = written.trim();
        Self {
            written: crate::syntax::squeezed(&written[..written.floor_char_boundary(80)]),
            is_open: true,
            ..Self::default()
        }
    }
}

/// A string, with the values that are put into it.
pub struct Template {
    pub line: u32,
    pub pieces: Vec<Piece>,
}

#[derive(Clone)]
pub enum Piece {
    Text(String),
    /// The expression as it is written.
    Value(String),
}

/// In lower case: `api`, `key` for `apiKey`, `APIKey` and `API_KEY`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let (mut words, mut previous, mut letters) =
        (Vec::<String>::new(), ' ', name.chars().peekable());
    while let Some(letter) = letters.next() {
        let ends_capitals =
            previous.is_uppercase() && letters.peek().is_some_and(|it| it.is_lowercase());
        let begins = !previous.is_alphanumeric()
            || letter.is_uppercase() && (!previous.is_uppercase() || ends_capitals);
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if !begins => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    words
}

/// Replaces character references. One whose name is not in the table stays as it is.
fn decoded(text: &str) -> String {
    const NAMES: [(&str, char); 14] = [
        ("amp", '&'),
        ("lt", '<'),
        ("gt", '>'),
        ("quot", '"'),
        ("apos", '\''),
        ("nbsp", ' '),
        ("hellip", '…'),
        ("mdash", '—'),
        ("ndash", '–'),
        ("copy", '©'),
        ("lsquo", '‘'),
        ("rsquo", '’'),
        ("ldquo", '“'),
        ("rdquo", '”'),
    ];
    let character = |name: &str| match name.strip_prefix('#') {
        Some(number) => match number.strip_prefix(['x', 'X']) {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => number.parse().ok(),
        }
        .and_then(char::from_u32),
        None => NAMES.iter().find(|(it, _)| *it == name).map(|(_, it)| *it),
    };
    let mut pieces = text.split('&');
    let mut all = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once(';')
            .and_then(|(name, rest)| Some((character(name)?, rest)))
        {
            Some((character, rest)) => all.extend([character].into_iter().chain(rest.chars())),
            None => all.extend(["&", piece]),
        }
    }
    all
}

/// `line` is where the raw text begins.
fn text_content(raw: &str, line: u32) -> Content {
    let blank = &raw[..raw.len() - raw.trim_start().len()];
    Content::Text(decoded(raw), line + blank.matches('\n').count() as u32)
}
