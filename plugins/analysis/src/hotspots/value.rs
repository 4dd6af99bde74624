//! What the tracer knows of a value. It is bounded in size, so that tracing stays linear.

use std::rc::Rc;

use super::{Rule, wording};

const MAX_TEXT_BYTES: usize = 600;
const MAX_ITEMS: usize = 32;
/// Stands in a text for what is not known.
const HOLE: &str = "…";

#[derive(Clone, Default)]
pub struct Value {
    /// Its beginning.
    pub text: String,
    /// For each kind of injection, a variable in it that has not been made safe. The name may be
    /// empty.
    pub variables: [Option<Rc<str>>; 4],
    /// It is put together from text and a variable.
    pub is_built: bool,
    pub is_unset: bool,
    /// The name of a credential in it.
    pub credential: Option<Rc<str>>,
    /// The full name of the library's item that it is, or that made it.
    pub path: Option<Rc<str>>,
    /// The name that it has in a record, or as an argument.
    pub key: Option<Rc<str>>,
    pub items: Rc<Vec<Self>>,
    /// A plain address in it has been reported where it was written.
    pub is_reported: bool,
}

impl Value {
    pub fn constant(text: &str) -> Self {
        Self {
            text: text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into(),
            ..Self::default()
        }
    }

    /// Fixed, though its text is not known.
    pub fn fixed() -> Self {
        Self::constant(HOLE)
    }

    pub fn unknown(label: &str) -> Self {
        let label = Rc::<str>::from(label);
        Self {
            variables: std::array::from_fn(|_| Some(label.clone())),
            ..Self::fixed()
        }
    }

    pub fn unset() -> Self {
        Self {
            is_unset: true,
            ..Self::default()
        }
    }

    pub fn variable(&self, rule: Rule) -> Option<&str> {
        self.variables.get(rule as usize)?.as_deref()
    }

    pub fn is_constant(&self) -> bool {
        self.variables.iter().all(Option::is_none)
    }

    pub fn made_safe(mut self, rules: &[Rule]) -> Self {
        rules
            .iter()
            .for_each(|rule| self.variables[*rule as usize] = None);
        self
    }

    /// Gives a name to the variables that have none.
    pub fn labelled(mut self, label: &str) -> Self {
        self.variables
            .iter_mut()
            .flatten()
            .filter(|it| it.is_empty())
            .for_each(|it| *it = label.into());
        self
    }

    pub fn joined(parts: &[Self]) -> Self {
        let mut all = Self::default();
        for part in parts {
            if all.text.len() < MAX_TEXT_BYTES {
                all.text += &part.text;
            }
            all.take_in(part);
        }
        all.is_built = !all.is_constant() && !all.text.replace(HOLE, "").trim().is_empty();
        // In `base + " WHERE id = ?"`, the variable is the statement's beginning and not a value in
        // it.
        if let [first, rest @ ..] = parts
            && first.text == HOLE
            && wording::is_sql(&all.text)
            && rest.iter().all(|it| it.variable(Rule::Sql).is_none())
        {
            return all.made_safe(&[Rule::Sql]);
        }
        all
    }

    /// The first is the template. What a verb such as `%d` prints cannot carry code.
    pub fn formatted(parts: &[Self]) -> Self {
        let Some((template, arguments)) = parts.split_first() else {
            return Self::fixed();
        };
        let arguments = match arguments {
            [only] if !only.items.is_empty() => &only.items,
            _ => arguments,
        };
        let text = template.text.replace("%%", "");
        let mut verbs = text
            .split('%')
            .skip(1)
            .map(|it| it.chars().find(|it| it.is_alphabetic() || *it == '('));
        let printed = arguments.iter().map(|it| match verbs.next().flatten() {
            Some('d' | 'f' | 'i' | 't' | 'T') => Self::fixed(),
            Some('r' | 'q') => it.clone().made_safe(&[Rule::Eval]),
            _ => it.clone(),
        });
        Self::joined(&Vec::from_iter(
            [template.clone()].into_iter().chain(printed),
        ))
    }

    pub fn list(mut items: Vec<Self>) -> Self {
        let mut all = Self {
            is_unset: items.is_empty(),
            ..Self::default()
        };
        for item in &items {
            if all.text.len() < MAX_TEXT_BYTES {
                all.text.extend([&item.text, " "]);
            }
            all.take_in(item);
        }
        items.truncate(MAX_ITEMS);
        Self {
            items: items.into(),
            ..all
        }
    }

    pub fn appended(&self, more: Self) -> Self {
        let items = self
            .items
            .iter()
            .cloned()
            .chain(more.flattened())
            .take(MAX_ITEMS);
        let items = if self.items.is_empty() {
            Rc::default()
        } else {
            Rc::new(items.collect())
        };
        Self {
            items,
            ..Self::joined(&[self.clone(), more])
        }
    }

    /// Its items, or else itself.
    pub fn flattened(&self) -> Vec<Self> {
        if self.items.is_empty() {
            vec![self.clone()]
        } else {
            self.items.to_vec()
        }
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        self.items.iter().rfind(|it| it.key.as_deref() == Some(key))
    }

    /// Any one of its parts, which is as constant as the whole.
    pub fn part(&self, label: &str) -> Self {
        let safe = Vec::from_iter(
            Rule::INJECTIONS
                .into_iter()
                .filter(|it| self.variable(*it).is_none()),
        );
        Self::unknown(label).made_safe(&safe)
    }

    /// The riskier of the two.
    pub fn or(self, other: Self) -> Self {
        let risk = |it: &Self| {
            let is_plain = wording::plain_host(&it.text).is_some();
            (
                it.is_built,
                it.variables.iter().flatten().count(),
                is_plain,
                !it.is_unset,
                it.text.len(),
            )
        };
        let (first, second) = if risk(&other) > risk(&self) {
            (other, self)
        } else {
            (self, other)
        };
        Self {
            credential: first.credential.or(second.credential),
            path: first.path.or(second.path),
            ..first
        }
    }

    fn take_in(&mut self, part: &Self) {
        for (own, other) in self
            .variables
            .iter_mut()
            .zip(&part.variables)
            .filter(|(_, it)| it.is_some())
        {
            own.clone_from(other);
        }
        self.credential = self.credential.take().or_else(|| part.credential.clone());
        self.is_reported |= part.is_reported;
    }
}
