//! Text that users see or hear, and that stands in the markup untranslated.

use super::{Attribute, Code, Content, Element, Markup, Piece, Value, words};
use crate::syntax::squeezed;

const VERBATIM: [&str; 8] = [
    "script", "style", "code", "pre", "kbd", "samp", "var", "math",
];
/// Components whose children are a message already, or the name of an icon.
const NOT_FOR_TRANSLATION: [&str; 14] = [
    "trans",
    "translate",
    "translation",
    "t",
    "formattedmessage",
    "i18n",
    "i18nt",
    "localized",
    "plural",
    "icon",
    "vicon",
    "code",
    "kbd",
    "syntaxhighlighter",
];
const INLINE: [&str; 12] = [
    "a", "b", "strong", "em", "i", "u", "span", "code", "kbd", "mark", "small", "Link",
];
const VISIBLE: [&str; 8] = [
    "title",
    "alt",
    "placeholder",
    "label",
    "aria-label",
    "aria-description",
    "aria-roledescription",
    "aria-valuetext",
];
/// The last words of a component's props that hold text.
const VISIBLE_PROPS: [&str; 12] = [
    "label",
    "title",
    "subtitle",
    "text",
    "placeholder",
    "message",
    "description",
    "tooltip",
    "caption",
    "heading",
    "hint",
    "alt",
];

/// Further values share one name, since no translator could use so many.
const MAX_PLACEHOLDERS: usize = 20;

pub struct Phrase {
    pub line: u32,
    /// With `{name}` for each value, and tags around inline elements.
    pub text: String,
    /// Each name, and the expression that it stands for.
    pub placeholders: Vec<(String, String)>,
    pub attribute: Option<String>,
    /// The text alone.
    bare: String,
}

impl Phrase {
    fn new(attribute: Option<&str>) -> Self {
        let (text, bare) = Default::default();
        Self {
            line: 0,
            text,
            placeholders: Vec::new(),
            attribute: attribute.map(String::from),
            bare,
        }
    }

    fn add_text(&mut self, text: &str, line: u32) {
        if self.bare.trim().is_empty() {
            self.line = line;
        }
        self.text += text;
        self.bare += text;
    }

    fn add_value(&mut self, expression: &str) {
        let known = self
            .placeholders
            .iter()
            .find(|(_, it)| it == expression)
            .map(|(name, _)| name.clone());
        let name = known.unwrap_or_else(|| {
            if self.placeholders.len() == MAX_PLACEHOLDERS {
                return "more".into();
            }
            let mut name = placeholder_name(expression).to_owned();
            if self.placeholders.iter().any(|(it, _)| *it == name) {
                name += &(self.placeholders.len() + 1).to_string();
            }
            self.placeholders.push((name.clone(), expression.into()));
            name
        });
        self.text += &format!("{{{name}}}");
        self.bare.push(' ');
    }
}

/// In the order of their lines.
pub fn untranslated(
    markup: &Markup,
    min_length: usize,
    excluded_attributes: &[String],
) -> Vec<Phrase> {
    let mut finder = Finder {
        markup,
        is_taken: vec![false; markup.elements.len()],
        found: Vec::new(),
    };
    let mut is_exempt = Vec::new();
    for (at, element) in markup.elements.iter().enumerate() {
        let is_inherited = element.parent.is_some_and(|it| is_exempt[it])
            || element.literal("translate") == Some("no");
        is_exempt.push(is_inherited || holds_no_prose(element));
        let is_included = |it: &&Attribute| {
            !excluded_attributes
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&it.name))
        };
        if !is_inherited {
            element
                .attributes
                .iter()
                .filter(is_included)
                .for_each(|it| finder.attribute(element, it));
        }
        if !is_exempt[at] && !finder.is_taken[at] {
            finder.content(element);
        }
    }
    let mut found = finder.found;
    // One letter among signs is a shortcut or a unit, as in `⌘D` and `50s`.
    let is_long =
        |it: &str| it.trim().chars().count() >= min_length && letters(it) >= min_length.clamp(1, 2);
    found.retain(|it| is_long(&it.bare) && is_prose(it));
    found.iter_mut().for_each(|it| it.text = squeezed(&it.text));
    found.sort_by_key(|it| it.line);
    found
}

struct Finder<'a> {
    markup: &'a Markup,
    /// Inline elements whose text is part of the sentence around them.
    is_taken: Vec<bool>,
    found: Vec<Phrase>,
}

impl Finder<'_> {
    fn attribute(&mut self, element: &Element, Attribute { name, line, value }: &Attribute) {
        let is_caption = name == "value"
            && element.is(&["input"])
            && matches!(element.literal("type"), Some("submit" | "button" | "reset"));
        let is_visible = VISIBLE.contains(&&**name) || is_caption;
        let is_text_prop = words(name)
            .last()
            .is_some_and(|it| VISIBLE_PROPS.contains(&&**it));
        let is_directive =
            name.starts_with(['@', '#']) || name.starts_with("v-") || name.starts_with("data-");
        // As by a later `i18n-title` or `:title`.
        let is_overridden = !element
            .attribute(name)
            .is_some_and(|it| std::ptr::eq(it, value));
        if !is_visible && !element.is_component
            || is_directive
            || is_overridden
            || is_translator(element)
        {
            return;
        }
        let mut phrases = match value {
            Value::Text(text) => {
                let mut phrase = Phrase::new(Some(name));
                phrase.add_text(text, *line);
                vec![phrase]
            }
            Value::Code(code) => literals(code, Some(name)),
        };
        // A component's prop may as well take a keyword or a key, so there the text itself has to
        // tell.
        let is_keyword = |it: &str| it.chars().all(|it| it.is_ascii_lowercase() || it == '-');
        phrases.retain(
            |it| match (is_visible || is_text_prop, element.is_component) {
                (true, true) => !is_keyword(&it.bare) || name.starts_with("aria-"),
                (true, false) => true,
                (false, _) => is_sentence(&it.bare),
            },
        );
        self.found.extend(phrases);
    }

    fn content(&mut self, element: &Element) {
        let is_break = |it: &Content| match it {
            Content::Text(..) => false,
            Content::Code(code) => !code.elements.is_empty(),
            Content::Element(at) => !is_inline(&self.markup.elements[*at]),
        };
        let runs = Vec::from_iter(element.content.split(is_break));
        for run in runs {
            if run
                .iter()
                .any(|it| matches!(it, Content::Text(text, _) if letters(text) > 0))
            {
                let mut phrase = Phrase::new(None);
                run.iter().for_each(|it| self.add(it, &mut phrase));
                self.found.push(phrase);
            }
        }
        for content in &element.content {
            if let Content::Code(code) = content {
                self.found.extend(literals(code, None));
            }
        }
    }

    fn add(&mut self, content: &Content, phrase: &mut Phrase) {
        match content {
            Content::Text(text, line) => phrase.add_text(text, *line),
            Content::Code(code) => phrase.add_value(&code.written),
            Content::Element(at) => {
                let inline = &self.markup.elements[*at];
                self.is_taken[*at] = true;
                let start = phrase.text.len();
                inline.content.iter().for_each(|it| self.add(it, phrase));
                let inner = phrase.text.split_off(start);
                // White space with a line break in it only lays the source out.
                let inner = if inner.contains('\n') {
                    inner.trim()
                } else {
                    &inner
                };
                phrase.text += &format!("<{0}>{inner}</{0}>", inline.name);
            }
        }
    }
}

fn literals(code: &Code, attribute: Option<&str>) -> Vec<Phrase> {
    let phrases = code.texts.iter().map(|template| {
        let mut phrase = Phrase::new(attribute);
        for piece in &template.pieces {
            match piece {
                Piece::Text(text) => phrase.add_text(text, template.line),
                Piece::Value(expression) => phrase.add_value(expression),
            }
        }
        phrase
    });
    phrases.collect()
}

fn is_inline(element: &Element) -> bool {
    let is_plain = |it: &Content| match it {
        Content::Text(..) => true,
        Content::Code(code) => code.elements.is_empty() && code.texts.is_empty(),
        Content::Element(_) => false,
    };
    INLINE.contains(&&*element.name)
        && !element.content.is_empty()
        && element.content.iter().all(is_plain)
        && !is_icon(element)
}

fn is_translator(element: &Element) -> bool {
    element.is_component
        && NOT_FOR_TRANSLATION.contains(&&*element.name.to_lowercase().replace('-', ""))
}

/// An icon font draws the word that it is given.
fn is_icon(element: &Element) -> bool {
    element
        .literal("class")
        .is_some_and(|it| it.contains("material-icons") || it.contains("material-symbols"))
}

fn holds_no_prose(element: &Element) -> bool {
    element.is(&VERBATIM)
        || is_translator(element)
        || is_icon(element)
        || element.has_class(&["notranslate"])
        || [
            "i18n",
            "data-i18n",
            "v-t",
            "v-translate",
            "translate",
            "v-pre",
        ]
        .iter()
        .any(|it| element.attribute(it).is_some() && element.literal(it) != Some("yes"))
}

/// How many, apart from those in character references and in placeholders such as `%{name}`.
fn letters(text: &str) -> usize {
    let pieces =
        text.split(['&', '{'])
            .enumerate()
            .map(|(at, piece)| match piece.split_once([';', '}']) {
                Some((name, rest)) if at > 0 && name.chars().all(char::is_alphanumeric) => rest,
                _ => piece,
            });
    pieces
        .flat_map(str::chars)
        .filter(|it| it.is_alphabetic())
        .count()
}

/// As opposed to an address, a path, a key or an identifier.
fn is_prose(phrase: &Phrase) -> bool {
    let text = phrase.text.trim();
    let inner = text.trim_end_matches(['.', ':', '…', '!', '?']);
    let is_camel_case = inner.starts_with(char::is_lowercase)
        && inner.contains(char::is_uppercase)
        && phrase.placeholders.is_empty();
    let is_path =
        inner.contains('/') && !inner.starts_with(char::is_uppercase) && !inner.contains("</");
    let is_code = text.is_ascii()
        && !text.contains(char::is_whitespace)
        && (inner.contains(['.', '_', '@', '#', '=', '\\']) || is_path || is_camel_case);
    !is_code
}

fn is_sentence(text: &str) -> bool {
    let is_word = |it: &str| {
        it.len() > 1
            && it
                .trim_end_matches(['.', ',', '!', '?'])
                .chars()
                .all(char::is_lowercase)
    };
    let mut words = text.split_whitespace();
    let is_capitalised =
        |it: &str| it.starts_with(char::is_uppercase) && it.chars().skip(1).all(char::is_lowercase);
    words.next().is_some_and(is_capitalised) && words.next().is_some_and(is_word)
}

/// `name` for `user.name`, and `total` for `format(order.total)`.
fn placeholder_name(expression: &str) -> &str {
    let is_simple = expression
        .replace("?.", ".")
        .chars()
        .all(|it| it.is_alphanumeric() || "_$.()".contains(it));
    let names = expression.trim_end_matches("()");
    let names = if names.len() < expression.len() {
        names.rsplit_once('.').map_or(names, |(object, _)| object)
    } else {
        names
    };
    let last = names
        .rsplit(|it: char| !it.is_alphanumeric() && it != '_')
        .find(|it| it.starts_with(char::is_alphabetic));
    match last.filter(|_| is_simple) {
        Some("length" | "size") => "count",
        name => name.unwrap_or("value"),
    }
}
