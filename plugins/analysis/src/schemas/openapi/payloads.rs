//! Compares the schemas of what clients send and receive.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::document::Node;
use super::references::Description;
use super::shape::{LOWER_BOUNDS, Shape, UPPER_BOUNDS};
use crate::schemas::{Break, Rule};

const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The new schema must accept all that the old one did.
    Request,
    /// The new schema must promise all that the old one did.
    Response,
}

type Breaks = BTreeSet<Break>;

pub struct Payloads<'a> {
    pub old: &'a Description<'a>,
    pub new: &'a Description<'a>,
    /// Each pair is compared once. One that is under way has no breaks yet, which ends a cycle.
    compared: HashMap<(usize, usize, Direction), Rc<Breaks>>,
    depth: usize,
    pub is_too_deep: bool,
}

/// What a finding is about.
#[derive(Clone)]
pub struct Place {
    pub name: String,
    pub line: u32,
    pub direction: Direction,
}

impl<'a> Payloads<'a> {
    pub fn new(old: &'a Description<'a>, new: &'a Description<'a>) -> Self {
        Self {
            old,
            new,
            compared: HashMap::new(),
            depth: 0,
            is_too_deep: false,
        }
    }

    /// The line of `node` if that is in the edited file.
    pub fn line(&self, node: &Node, otherwise: u32) -> u32 {
        if node.file == self.new.root.file {
            node.line
        } else {
            otherwise
        }
    }

    pub fn compare(&mut self, old: &Node, new: &Node, mut place: Place) -> Rc<Breaks> {
        place.line = self.line(new, place.line);
        let (Some(old_target), Some(new_target)) = (self.old.resolve(old), self.new.resolve(new))
        else {
            return Rc::default();
        };
        // A schema that many operations share is reported once, under its own name.
        if let Some(reference) = new
            .text_at("$ref")
            .filter(|it| old.text_at("$ref") == Some(it))
        {
            place.name = reference.rsplit('/').next().unwrap_or(reference).into();
            place.line = self.line(&new_target, place.line);
        }
        let identity = |node: &Node, target: &Node| {
            if node.is_set("nullable") {
                node
            } else {
                target
            }
            .identity()
        };
        let pair = (
            identity(old, &old_target),
            identity(new, &new_target),
            place.direction,
        );
        if let Some(known) = self.compared.get(&pair) {
            return known.clone();
        }
        self.compared.insert(pair, Rc::default());
        self.is_too_deep |= self.depth >= MAX_DEPTH;
        let mut found = Breaks::new();
        if let (Some(was), Some(is), false) = (
            Shape::of(old, self.old),
            Shape::of(new, self.new),
            self.is_too_deep,
        ) {
            self.depth += 1;
            found = self.shapes((old, &was), (new, &is), &place);
            self.depth -= 1;
        }
        self.compared
            .entry(pair)
            .insert_entry(found.into())
            .get()
            .clone()
    }

    fn shapes(
        &mut self,
        (old, was): (&Node, &Shape),
        (new, is): (&Node, &Shape),
        place: &Place,
    ) -> Breaks {
        let mut found = Breaks::new();
        if !was.alternatives.is_empty() || !is.alternatives.is_empty() {
            let all = |node: &Node, shape: &Shape| match shape.alternatives.is_empty() {
                true => vec![node.clone()],
                false => shape.alternatives.clone(),
            };
            found = self.alternatives(&all(old, was), &all(new, is), place);
            if was.alternatives.is_empty() || is.alternatives.is_empty() {
                return found;
            }
        }
        let (is_kept, rule) = match place.direction {
            Direction::Request => (is.admits_types_of(was), Rule::Narrowed),
            Direction::Response => (was.admits_types_of(is), Rule::Loosened),
        };
        if !is_kept {
            let problem = format!("changes from {} to {}", was.type_names(), is.type_names());
            return [place.has(rule, &problem)].into();
        }
        if place.direction == Direction::Request {
            found.extend(
                tightenings(was, is)
                    .iter()
                    .map(|it| place.has(Rule::Narrowed, it)),
            );
        }
        for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
            if let Some((old, new)) = was.get(keyword).zip(is.get(keyword)) {
                found.extend(self.compare(old, new, place.within(suffix)).iter().cloned());
            }
        }
        found.extend(self.properties(was, is, place));
        found
    }

    fn properties(&mut self, was: &Shape, is: &Shape, place: &Place) -> Breaks {
        let is_request = place.direction == Direction::Request;
        let has = |property: &Node, description, keyword| {
            Shape::of(property, description).is_some_and(|it| it.is_set(keyword))
        };
        let (mut found, one_way) = (
            Breaks::new(),
            if is_request { "readOnly" } else { "writeOnly" },
        );
        for (name, old) in &was.properties {
            let inner = place.within(&format!(".{name}"));
            match is.properties.get(name) {
                _ if has(old, self.old, one_way) => {}
                // An object that names no properties accepts any.
                None if is_request && is.properties.is_empty() => {}
                None => _ = found.insert(inner.has(Rule::Dropped, "is removed")),
                Some(new) => {
                    if !is_request && was.required.contains(name) && !is.required.contains(name) {
                        let inner = Place {
                            line: self.line(new, place.line),
                            ..inner.clone()
                        };
                        found.insert(inner.has(Rule::Loosened, "may now be missing"));
                    }
                    found.extend(self.compare(old, new, inner).iter().cloned());
                }
            }
        }
        for name in is.required.difference(&was.required).filter(|_| is_request) {
            let property = is.properties.get(name);
            let shape = property.and_then(|it| Shape::of(it, self.new));
            if !shape.is_some_and(|it| it.is_set("readOnly") || it.get("default").is_some()) {
                let line = property.map_or(place.line, |it| self.line(it, place.line));
                found.insert(
                    Place {
                        line,
                        ..place.within(&format!(".{name}"))
                    }
                    .has(Rule::Required, "becomes required"),
                );
            }
        }
        found
    }

    /// Each alternative is held against its namesake, or else against the one that it is closest
    /// to.
    fn alternatives(&mut self, old: &[Node], new: &[Node], place: &Place) -> Breaks {
        // A response may lose alternatives, and may gain some, as it may gain properties.
        let from_new = place.direction == Direction::Response && new.len() < old.len();
        let (own, others) = if from_new { (new, old) } else { (old, new) };
        let mut found = Breaks::new();
        for one in own {
            let reference = one.text_at("$ref");
            let namesake = others
                .iter()
                .find(|it| reference.is_some() && it.text_at("$ref") == reference);
            let mut closest = None::<Rc<Breaks>>;
            for other in namesake.map_or(others, std::slice::from_ref) {
                let (old, new) = if from_new { (other, one) } else { (one, other) };
                let breaks = self.compare(old, new, place.clone());
                // A change of type is one finding, and still the furthest that two schemas can be
                // apart.
                let distance = |all: &Breaks| {
                    (
                        all.iter()
                            .any(|it| it.message.contains(&format!("`{}` changes", place.name))),
                        all.len(),
                    )
                };
                closest = closest
                    .filter(|it| distance(it) <= distance(&breaks))
                    .or(Some(breaks));
                if closest.as_ref().is_some_and(|it| it.is_empty()) {
                    break;
                }
            }
            found.extend(closest.iter().flat_map(|it| it.iter().cloned()));
        }
        found
    }
}

fn tightenings(was: &Shape, is: &Shape) -> Vec<String> {
    let list =
        |values: Vec<&String>| Vec::from_iter(values.iter().map(|it| format!("`{it}`"))).join(", ");
    let mut found = Vec::new();
    match (&was.values, &is.values) {
        (Some(old), Some(new)) if !new.is_superset(old) => {
            found.push(format!(
                "no longer takes {}",
                list(old.difference(new).collect())
            ));
        }
        (None, Some(new)) => found.push(format!("now takes only {}", list(new.iter().collect()))),
        _ => {}
    }
    for (keywords, sign) in [(UPPER_BOUNDS, 1.0), (LOWER_BOUNDS, -1.0)] {
        for keyword in keywords {
            let implied = ["minLength", "minItems"].contains(&keyword).then_some(0.0);
            if let Some(new) = is.number(keyword)
                && was
                    .number(keyword)
                    .or(implied)
                    .is_none_or(|old| new * sign < old * sign)
            {
                found.push(format!("gets a stricter `{keyword}`, {new}"));
            }
        }
    }
    let formats = was
        .get("format")
        .and_then(Node::text)
        .zip(is.get("format").and_then(Node::text));
    if let Some((old @ "int64", new @ "int32") | (old @ "double", new @ "float")) = formats {
        found.push(format!("changes from {old} to {new}"));
    }
    found
}

impl Place {
    fn within(&self, suffix: &str) -> Self {
        Self {
            name: format!("{}{suffix}", self.name),
            ..*self
        }
    }

    pub fn has(&self, rule: Rule, problem: &str) -> Break {
        let side = if self.direction == Direction::Request {
            "requests"
        } else {
            "responses"
        };
        Break {
            line: self.line,
            rule,
            message: format!("in {side}, `{}` {problem}", self.name),
        }
    }
}
