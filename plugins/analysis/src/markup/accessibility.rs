//! Elements that have no accessible name, and ids that repeat. What might have a name counts as
//! having one.

use std::collections::{HashMap, HashSet};

use super::{Content, Element, Markup, Piece, Value};

/// No label reaches across these.
const SECTIONS: [&str; 9] = [
    "form", "fieldset", "table", "section", "main", "nav", "dialog", "article", "body",
];

pub struct Barrier {
    pub line: u32,
    pub rule: &'static str,
    /// The WCAG success criterion, by number and title.
    pub criterion: &'static str,
    pub problem: String,
    pub remedy: &'static str,
    /// Stays the same when lines move.
    pub subject: String,
}

pub fn audit(markup: &Markup) -> Vec<Barrier> {
    let names = Names::of(markup);
    let mut found = Vec::from_iter(
        markup
            .elements
            .iter()
            .enumerate()
            .filter_map(|(at, it)| names.check(at, it)),
    );
    found.extend(repeated_ids(markup));
    found.sort_by_key(|it| it.line);
    found
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Image,
    Field,
    /// A field that its own content names, such as a `div` that acts as a checkbox.
    Choice,
    Button,
    Link,
    Frame,
}

fn role(element: &Element) -> Option<Role> {
    let has = |name| element.attribute(name).is_some();
    let written = |name| {
        if has(name) {
            element.literal(name).map(str::to_lowercase)
        } else {
            Some(String::new())
        }
    };
    Some(match (&*written("role")?, &*element.name) {
        ("img", _) | ("", "img") => Role::Image,
        ("", "area") if has("href") => Role::Image,
        (_, "input") => match &*written("type").unwrap_or_default() {
            // The browser names the last two.
            "hidden" | "submit" | "reset" => return None,
            "image" => Role::Image,
            "button" => Role::Button,
            _ => Role::Field,
        },
        (_, "select" | "textarea") | ("textbox" | "searchbox" | "slider" | "spinbutton", _) => {
            Role::Field
        }
        ("checkbox" | "radio" | "switch", _) => Role::Choice,
        (_, "button") | ("button" | "tab" | "menuitem", _) => Role::Button,
        ("link", _) => Role::Link,
        ("", "a") if has("href") => Role::Link,
        ("", "iframe") => Role::Frame,
        _ => return None,
    })
}

struct Names<'a> {
    markup: &'a Markup,
    /// For each element, whether its content may be read out.
    has_content: Vec<bool>,
    is_hidden: Vec<bool>,
    ids: HashMap<&'a str, usize>,
    labelled_ids: HashSet<&'a str>,
    /// Some label's target is computed.
    may_label_any: bool,
}

impl<'a> Names<'a> {
    fn of(markup: &'a Markup) -> Self {
        let elements = &markup.elements;
        let mut names = Self {
            markup,
            has_content: vec![false; elements.len()],
            is_hidden: Vec::new(),
            ids: elements
                .iter()
                .enumerate()
                .rev()
                .filter_map(|(at, it)| Some((it.literal("id")?, at)))
                .collect(),
            labelled_ids: HashSet::new(),
            may_label_any: false,
        };
        for element in elements {
            names.is_hidden.push(
                may_be_hidden(element) || element.parent.is_some_and(|it| names.is_hidden[it]),
            );
        }
        for (at, element) in elements.iter().enumerate().rev() {
            names.has_content[at] = element.content.iter().any(|it| names.is_read_out(it));
        }
        for (at, element) in elements.iter().enumerate() {
            let target = element
                .attribute("for")
                .or(element.attribute("labelFor"))
                .or(element.attribute("label-for"));
            match target.filter(|_| names.gives_text(at)) {
                Some(Value::Text(id)) => _ = names.labelled_ids.insert(id),
                Some(Value::Code(_)) => names.may_label_any = true,
                None => names.may_label_any |= element.is(&["label"]) && element.has_spread,
            }
        }
        names
    }

    fn is_read_out(&self, content: &Content) -> bool {
        let adds_text = |at: &usize| {
            let element = &self.markup.elements[*at];
            !is_hidden(element)
                && !element.is(&["input", "select", "textarea", "script", "style"])
                && self.gives_text(*at)
        };
        match content {
            Content::Text(text, _) => !text.trim().is_empty(),
            Content::Element(at) => adds_text(at),
            Content::Code(code) => {
                let is_said =
                    |it: &Piece| !matches!(it, Piece::Text(text) if text.trim().is_empty());
                code.is_open
                    || code.texts.iter().flat_map(|it| &it.pieces).any(is_said)
                    || code.elements.iter().any(adds_text)
            }
        }
    }

    fn gives_text(&self, at: usize) -> bool {
        let element = &self.markup.elements[at];
        let has_name = ["aria-label", "aria-labelledby", "alt", "title"]
            .iter()
            .any(|it| is_filled(element, it));
        element.is_component || element.has_spread || has_name || self.has_content[at]
    }

    fn is_labelled_by_reference(&self, element: &Element) -> bool {
        let names = |id| {
            self.ids
                .get(id)
                .map_or(!self.markup.is_complete, |at| self.gives_text(*at))
        };
        match element.attribute("aria-labelledby") {
            Some(Value::Text(ids)) => ids.split_whitespace().any(names),
            other => other.is_some(),
        }
    }

    fn has_label(&self, element: &Element, role: Role) -> bool {
        let is_linked = match element.attribute("id") {
            Some(Value::Text(id)) => self.may_label_any || self.labelled_ids.contains(&**id),
            // Whoever supplies the id may also supply the label.
            other => other.is_some() && role != Role::Button,
        };
        let around = std::iter::successors(element.parent, |at| self.markup.elements[*at].parent);
        let mut around = around
            .map(|at| (at, &self.markup.elements[at]))
            .take_while(|(_, it)| !it.is(&SECTIONS));
        is_linked
            || around.any(|(at, outer)| {
                let is_for_another = outer
                    .literal("for")
                    .zip(element.literal("id"))
                    .is_some_and(|(a, b)| a != b);
                outer.is_component && role != Role::Button
                    || outer.is(&["label"]) && !is_for_another && self.gives_text(at)
            })
    }

    /// Such as a tooltip, which hands its text down as a name.
    fn is_named_by_parent(&self, element: &Element) -> bool {
        let hands_down = |it: &Element| {
            ["title", "label", "aria-label", "asChild"]
                .iter()
                .any(|name| it.attribute(name).is_some())
        };
        self.markup
            .ancestors(element)
            .next()
            .is_some_and(|it| it.is_component && hands_down(it))
    }

    fn check(&self, at: usize, element: &Element) -> Option<Barrier> {
        let role = role(element)
            .filter(|_| !element.is_component && !element.has_spread && !self.is_hidden[at])?;
        let has_own = match role {
            Role::Image if element.is(&["img"]) => element.attribute("alt").is_some(),
            Role::Image => {
                is_filled(element, "alt") || element.is(&["svg"]) && self.has_content[at]
            }
            Role::Field => self.has_label(element, role),
            Role::Button if element.is(&["input"]) => {
                is_filled(element, "value") || self.has_label(element, role)
            }
            Role::Button | Role::Choice => self.has_content[at] || self.has_label(element, role),
            Role::Link => self.has_content[at],
            Role::Frame => false,
        };
        let is_named = has_own
            || is_filled(element, "aria-label")
            || is_filled(element, "title")
            || self.is_labelled_by_reference(element)
            || self.is_named_by_parent(element);
        if is_named {
            return None;
        }
        let (rule, criterion, lack, remedy) = match role {
            Role::Image if element.is(&["img"]) => (
                "image-alt",
                "1.1.1 Non-text Content",
                "has no `alt`",
                "describe it, or write `alt=\"\"` if it is decoration",
            ),
            Role::Image => (
                "image-alt",
                "1.1.1 Non-text Content",
                "has no text alternative",
                "add `alt` or `aria-label`",
            ),
            Role::Field if is_filled(element, "placeholder") => (
                "field-label",
                "3.3.2 Labels or Instructions",
                "has only a placeholder, which goes when one types",
                "add a `<label>` or `aria-label`",
            ),
            Role::Field | Role::Choice => (
                "field-label",
                "4.1.2 Name, Role, Value",
                "has no label",
                "add a `<label>` or `aria-label`",
            ),
            Role::Button => (
                "button-name",
                "4.1.2 Name, Role, Value",
                "has no accessible name",
                "give it text or `aria-label`",
            ),
            Role::Link => (
                "link-name",
                "2.4.4 Link Purpose",
                "has no accessible name",
                "give it text or `aria-label`",
            ),
            Role::Frame => (
                "frame-title",
                "4.1.2 Name, Role, Value",
                "has no `title`",
                "say what it shows",
            ),
        };
        let reference = match element.literal("aria-labelledby") {
            Some(ids) => format!(", since `aria-labelledby=\"{ids}\"` leads to no text"),
            None => String::new(),
        };
        let acting = element
            .literal("role")
            .map(|it| format!(" role=\"{it}\""))
            .unwrap_or_default();
        let problem = format!("`<{}{acting}>` {lack}{reference}", element.name);
        Some(Barrier {
            line: element.line,
            rule,
            criterion,
            problem,
            remedy,
            subject: identity(element),
        })
    }
}

/// What tells it from others of its kind, and is not changed by restyling it.
fn identity(element: &Element) -> String {
    let written = |name| match element.attribute(name) {
        Some(Value::Text(text)) => text,
        Some(Value::Code(code)) => &*code.written,
        None => "",
    };
    let marks = [
        "id", "name", "type", "src", "href", "onClick", "@click", "v-model",
    ]
    .map(written);
    format!("{} {}", element.name, marks.join(" "))
}

fn is_filled(element: &Element, name: &str) -> bool {
    element.attribute(name).is_some()
        && element.literal(name).is_none_or(|it| !it.trim().is_empty())
}

fn is_hidden(element: &Element) -> bool {
    ["aria-hidden", "hidden", "inert"]
        .iter()
        .any(|name| element.literal(name).is_some_and(|it| it != "false"))
}

fn may_be_hidden(element: &Element) -> bool {
    let style = match element.attribute("style") {
        Some(Value::Text(text)) => text,
        Some(Value::Code(code)) => &*code.written,
        None => "",
    };
    let style = style.replace([' ', '\'', '"'], "");
    // With a variant such as `md:flex`, it is hidden only on some screens.
    let is_hidden_by_class = element.has_class(&["hidden", "d-none"])
        && element
            .literal("class")
            .is_some_and(|it| !it.contains(':') && it.matches("d-").count() < 2);
    // Code keeps hold of such a field to click it for a button, while a style sheet hides it.
    let is_opened_by_code =
        element.literal("type") == Some("file") && element.attribute("ref").is_some();
    is_hidden(element)
        || is_opened_by_code
        || is_hidden_by_class
        || matches!(element.attribute("aria-hidden"), Some(Value::Code(_)))
        || ["display:none", "visibility:hidden"]
            .iter()
            .any(|it| style.contains(it))
}

/// Two elements clash only if one is sure to be rendered whenever the other is.
fn repeated_ids(markup: &Markup) -> Vec<Barrier> {
    let with_ids = markup
        .elements
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.is_component);
    let with_ids = with_ids
        .filter_map(|(at, it)| Some((at, it, it.literal("id").filter(|id| !id.is_empty())?)));
    let first: HashMap<_, _> = with_ids
        .clone()
        .rev()
        .map(|(at, it, id)| ((id, it.condition), at))
        .collect();
    let clash = |(at, element, id): (usize, &Element, &str)| {
        let conditions =
            std::iter::successors(Some(element.condition), |it| markup.conditions[*it].within);
        let problem = match conditions
            .filter_map(|it| first.get(&(id, it)))
            .find(|other| **other != at)
        {
            Some(other) => format!(
                "the id `{id}` is also on line {}",
                markup.elements[*other].line
            ),
            None if markup.conditions[element.condition].is_loop => {
                format!("the id `{id}` repeats for each item of a list")
            }
            None => return None,
        };
        let (rule, criterion, remedy) = ("duplicate-id", "4.1.1 Parsing", "make each id unique");
        Some(Barrier {
            line: element.line,
            rule,
            criterion,
            problem,
            remedy,
            subject: id.into(),
        })
    };
    with_ids.filter_map(clash).collect()
}
