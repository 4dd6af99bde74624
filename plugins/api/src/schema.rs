//! JSON schemas from types, and errors that say where a value is wrong.

mod fields;

use std::collections::HashSet;
use std::fmt::{self, Display};

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

pub use self::fields::{Field, alternatives, fields};

/// Returns a type's doc comment, and its schema in the plain form that every provider accepts.
pub fn describe<T: JsonSchema>() -> (String, Value) {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    let description = schema.remove("description");
    schema
        .ensure_object()
        .entry("properties")
        .or_insert_with(|| Map::new().into());
    (
        description
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned(),
        schema.to_value(),
    )
}

/// Drops what costs tokens and tells a model nothing.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "minimum" => *value != 0,
        "default" => !value.is_null(),
        _ => true,
    });
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = &types[..]
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

/// Returns an object's schema in one line, such as `{path: string, limit?: integer}`.
pub fn signature(schema: &Value) -> String {
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| {
            let mark = if is_required(schema, name) { "" } else { "?" };
            format!("{name}{mark}: {}", field["type"].as_str().unwrap_or("any"))
        });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}

/// Returns whether an object's schema requires this field.
pub fn is_required(schema: &Value, field: &str) -> bool {
    schema["required"]
        .as_array()
        .is_some_and(|required| required.iter().any(|name| name == field))
}

/// Something wrong at one place in a JSON value.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// The keys and list positions that lead to the place, outermost first.
    pub path: Vec<String>,
    /// What is wrong there.
    pub message: String,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_slice() {
            [] => f.write_str(&self.message),
            path => write!(f, "`{}`: {}", path.join("."), self.message),
        }
    }
}

/// Deserializes a value, or says where it is wrong.
pub fn deserialize<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        });
        Problem {
            path: path.collect(),
            message: error.inner().to_string(),
        }
    })
}

/// The checker recurses along references, which may form a chain through all of their targets.
const MAX_REFERENCED: usize = 100;

/// A schema from outside, such as a script's or an MCP server's, ready to check values against.
pub struct Checker(boon::Schemas, boon::SchemaIndex);

impl Checker {
    /// Compiles a schema, or returns the reason why it cannot be used.
    pub fn new(schema: &Value) -> Result<Self, String> {
        const NAME: &str = "urn:schema";
        if referenced(schema).len() > MAX_REFERENCED {
            return Err(format!(
                "it refers to more than {MAX_REFERENCED} definitions"
            ));
        }
        let mut compiler = boon::Compiler::new();
        let mut schemas = boon::Schemas::new();
        // The default loader follows a `$ref` to any file.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));

        let one_line = |cause| Vec::from_iter(format!("{cause:#}").split_whitespace()).join(" ");
        compiler
            .add_resource(NAME, schema.clone())
            .map_err(one_line)?;
        let index = compiler.compile(NAME, &mut schemas).map_err(one_line)?;
        Ok(Self(schemas, index))
    }

    /// Finds the first thing that is wrong.
    pub fn check(&self, value: &Value) -> Result<(), Problem> {
        self.0.validate(value, self.1).map_err(|error| {
            let innermost = std::iter::successors(Some(&error), |error| error.causes.first())
                .last()
                .unwrap_or(&error);
            let path = innermost
                .instance_location
                .to_string()
                .split('/')
                .skip(1)
                .map(String::from)
                .collect();
            Problem {
                path,
                message: innermost.kind.to_string(),
            }
        })
    }
}

fn referenced(schema: &Value) -> HashSet<&str> {
    let mut found = HashSet::new();
    let mut open = vec![schema];
    while let Some(next) = open.pop() {
        found.extend(
            ["$ref", "$dynamicRef"]
                .into_iter()
                .filter_map(|key| next[key].as_str()),
        );
        open.extend(
            next.as_array()
                .into_iter()
                .flatten()
                .chain(next.as_object().into_iter().flat_map(Map::values)),
        );
    }
    found
}

/// Returns the keys that the schema has no place for, each with the nearest one that it has.
pub fn unknown_keys(value: &Value, schema: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    find_unknown(value, schema, &mut Vec::new(), &mut problems);
    problems
}

fn find_unknown(
    value: &Value,
    schema: &Value,
    path: &mut Vec<String>,
    problems: &mut Vec<Problem>,
) {
    if let (Value::Array(items), Some(item_schema)) = (value, schema.get("items")) {
        for (index, item) in items.iter().enumerate() {
            path.push(index.to_string());
            find_unknown(item, item_schema, path, problems);
            path.pop();
        }
    }
    let known = schema["properties"].as_object();
    for (key, field) in value.as_object().into_iter().flatten() {
        path.push(key.clone());
        let others = schema
            .get("additionalProperties")
            .filter(|others| **others != false);
        match (known.and_then(|known| known.get(key)).or(others), known) {
            (Some(field_schema), _) => find_unknown(field, field_schema, path, problems),
            (None, Some(known)) => {
                let near = crate::nearest(key, known.keys().map(String::as_str));
                let guess = near
                    .map(|near| format!(" (did you mean `{near}`?)"))
                    .unwrap_or_default();
                problems.push(Problem {
                    path: path.clone(),
                    message: format!("unknown key{guess}"),
                });
            }
            (None, None) => {}
        }
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_chain_of_references_is_followed_only_so_far() {
        let chain = |length: usize| {
            let link = |at: usize| json!({ "$ref": format!("#/$defs/{at}") });
            let mut all = Map::from_iter((1..length).map(|at| (at.to_string(), link(at + 1))));
            all.insert(length.to_string(), json!({ "type": "string" }));
            Checker::new(&json!({ "allOf": [link(1)], "$defs": all }))
        };
        let longest = chain(MAX_REFERENCED).unwrap();
        assert!(longest.check(&json!("a")).is_ok() && longest.check(&json!(1)).is_err());
        assert!(chain(MAX_REFERENCED + 1).is_err());
    }
}
