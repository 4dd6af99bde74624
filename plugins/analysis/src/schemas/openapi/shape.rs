//! What a JSON Schema allows, with its references and `allOf` folded in.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::document::Node;
use super::references::Description;

/// Bounds that admit less as they fall, and those that admit less as they rise.
pub const UPPER_BOUNDS: [&str; 3] = ["maxLength", "maximum", "maxItems"];
pub const LOWER_BOUNDS: [&str; 3] = ["minLength", "minimum", "minItems"];

#[derive(Default)]
pub struct Shape {
    /// Empty if any will do. `null` is one of them.
    pub types: BTreeSet<String>,
    pub values: Option<BTreeSet<String>>,
    pub properties: BTreeMap<String, Node>,
    pub required: BTreeSet<String>,
    /// From `oneOf` and `anyOf`, without the one for null.
    pub alternatives: Vec<Node>,
    /// The schemas that it is made of.
    parts: Vec<Node>,
}

impl Shape {
    /// `None` if a reference leads nowhere.
    pub fn of(schema: &Node, description: &Description<'_>) -> Option<Self> {
        let (mut shape, mut waiting, mut seen) =
            (Self::default(), vec![schema.clone()], HashSet::new());
        let mut is_nullable = false;
        while let Some(part) = waiting.pop() {
            if !seen.insert(part.identity()) {
                continue;
            }
            if part.get("$ref").is_some() {
                waiting.push(description.resolve(&part)?);
            }
            waiting.extend(part.items("allOf").iter().cloned());
            let all = part.items("oneOf").iter().chain(part.items("anyOf"));
            let (nulls, others): (Vec<_>, Vec<_>) = all
                .cloned()
                .partition(|it| it.text_at("type") == Some("null"));
            if others.len() == 1 {
                &mut waiting
            } else {
                &mut shape.alternatives
            }
            .extend(others);
            is_nullable |=
                !nulls.is_empty() || part.is_set("nullable") || part.is_set("x-nullable");

            let texts = |key| {
                part.items(key)
                    .iter()
                    .chain(part.get(key))
                    .filter_map(Node::text)
                    .map(String::from)
            };
            shape.types.extend(texts("type"));
            shape.required.extend(
                part.items("required")
                    .iter()
                    .filter_map(Node::text)
                    .map(String::from),
            );
            let values = BTreeSet::from_iter(
                texts("enum")
                    .chain(texts("const"))
                    .filter(|it| it != "null"),
            );
            shape.values = shape.values.or(Some(values).filter(|it| !it.is_empty()));
            for (name, property) in part.entries("properties") {
                shape
                    .properties
                    .entry(name.clone())
                    .or_insert_with(|| property.clone());
            }
            shape.parts.push(part);
        }
        if shape.types.is_empty() && !shape.properties.is_empty() {
            shape.types.insert("object".into());
        }
        if is_nullable && !shape.types.is_empty() {
            shape.types.insert("null".into());
        }
        Some(shape)
    }

    pub fn get(&self, keyword: &str) -> Option<&Node> {
        self.parts.iter().find_map(|it| it.get(keyword))
    }

    pub fn is_set(&self, keyword: &str) -> bool {
        self.parts.iter().any(|it| it.is_set(keyword))
    }

    pub fn number(&self, keyword: &str) -> Option<f64> {
        self.get(keyword)?.text()?.parse().ok()
    }

    /// Whether it admits every type that `other` does.
    pub fn admits_types_of(&self, other: &Self) -> bool {
        let admits = |it: &String| {
            self.types.contains(it) || it == "integer" && self.types.contains("number")
        };
        self.types.is_empty() || other.types.iter().all(admits)
    }

    pub fn type_names(&self) -> String {
        Vec::from_iter(self.types.iter().map(String::as_str)).join(" or ")
    }
}
