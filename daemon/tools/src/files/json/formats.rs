//! Conversion between JSON and the other formats that the `json` tool reads and prints.

use std::path::Path;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use yaml_rust2::{Yaml, YamlEmitter};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Json5,
    Yaml,
}

impl Format {
    /// Returns the format that a file's ending names, if it says more than "some JSON".
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()?.to_lowercase().as_str() {
            "json5" | "jsonc" => Some(Self::Json5),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// Prints one result in this format. JSON is JSON5 too.
    pub fn print(self, json: &str, is_first: bool) -> String {
        let value = (self == Self::Yaml)
            .then(|| serde_json::from_str(json).ok())
            .flatten();
        let mut yaml = String::new();
        if value.is_none_or(|value| YamlEmitter::new(&mut yaml).dump(&to_yaml(value)).is_err()) {
            return format!("{json}\n");
        }
        format!(
            "{}\n",
            yaml.strip_prefix("---\n")
                .filter(|_| is_first)
                .unwrap_or(&yaml)
        )
    }
}

/// Returns the text as a series of JSON documents, or the format's name and the problem. Plain JSON
/// stays as it is, and so keeps numbers of any size.
pub fn to_json(text: &str, format: Option<Format>) -> Result<String, (&'static str, String)> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err((
            if format == Some(Format::Yaml) {
                "YAML"
            } else {
                "JSON"
            },
            "it is empty".into(),
        ));
    }
    let strict = || {
        let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        documents
            .try_for_each(|document| document.map(drop))
            .map(|()| text.into())
            .map_err(|cause| ("JSON", cause.to_string()))
    };
    let loose = || {
        let options = jsonc_parser::ParseOptions {
            allow_missing_commas: false,
            ..Default::default()
        };
        let parsed = jsonc_parser::parse_to_serde_value::<Value>(text, &options);
        parsed
            .map(|value| value.to_string())
            .map_err(|cause| ("JSON5", cause.to_string()))
    };
    match format {
        None => strict().or_else(|problem| loose().map_err(|_| problem)),
        Some(Format::Json) => strict(),
        Some(Format::Json5) => loose(),
        Some(Format::Yaml) => {
            let documents = wstack_text::yaml::load(text).map_err(|cause| ("YAML", cause))?;
            Ok(documents
                .into_iter()
                .map(|document| format!("{}\n", from_yaml(document)))
                .collect())
        }
    }
}

fn from_yaml(node: Yaml) -> Value {
    match node {
        Yaml::Real(text) => text.parse().map_or(Value::String(text), Value::Number),
        Yaml::Integer(number) => number.into(),
        Yaml::String(text) => text.into(),
        Yaml::Boolean(truth) => truth.into(),
        Yaml::Array(items) => items.into_iter().map(from_yaml).collect(),
        Yaml::Hash(entries) => {
            let mut fields = Map::new();
            for (key, value) in entries
                .into_iter()
                .map(|(key, value)| (from_yaml(key), from_yaml(value)))
            {
                let key = key.as_str().map_or_else(|| key.to_string(), Into::into);
                // The merge key gives defaults: a mapping's, or those of a list of mappings.
                let defaults = value
                    .as_array()
                    .map_or(std::slice::from_ref(&value), Vec::as_slice);
                if key == "<<" && defaults.iter().all(Value::is_object) {
                    for (key, value) in defaults.iter().filter_map(Value::as_object).flatten() {
                        fields.entry(key).or_insert_with(|| value.clone());
                    }
                } else {
                    fields.insert(key, value);
                }
            }
            fields.into()
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}

fn to_yaml(value: Value) -> Yaml {
    match value {
        Value::Null => Yaml::Null,
        Value::Bool(truth) => Yaml::Boolean(truth),
        Value::Number(number) => Yaml::Real(number.to_string()),
        Value::String(text) => Yaml::String(text),
        Value::Array(items) => Yaml::Array(items.into_iter().map(to_yaml).collect()),
        Value::Object(fields) => Yaml::Hash(
            fields
                .into_iter()
                .map(|(key, value)| (Yaml::String(key), to_yaml(value)))
                .collect(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn yaml_always_gives_json() {
        each_mutant(
            &["a: &x {b: [1.5, 'é', ~, .inf]}\n7:\n  <<: [*x]\n  [c]: |\n    d\n---\n- true\n"],
            |text| {
                let json = to_json(text, Some(Format::Yaml)).unwrap_or_default();
                assert!(
                    json.lines()
                        .all(|line| serde_json::from_str::<Value>(line).is_ok())
                );
            },
        );
        assert!(to_json(&nested("- ", "a", ""), Some(Format::Yaml)).is_err());
    }
}
