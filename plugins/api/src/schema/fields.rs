//! A schema as the rows of a table, for help and reference pages.

use serde_json::Value;

use super::is_required;

/// One property of an object, as a row of a table.
#[non_exhaustive]
pub struct Field {
    /// The name, after those of the fields that it stands in, as in `rules[].model`.
    pub name: String,
    /// The type in words, such as `list of string`.
    pub kind: String,
    /// The description.
    pub about: String,
    /// The default value, if there is one.
    pub default: Option<Value>,
}

/// Returns each property of an object, followed by those of its own or of its entries.
pub fn fields(object: &Value) -> Vec<Field> {
    fields_under("", object)
}

fn fields_under(prefix: &str, object: &Value) -> Vec<Field> {
    let all = object["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(name, field)| {
            let own = Field {
                name: format!("{prefix}{name}"),
                kind: kind(field)
                    + if is_required(object, name) {
                        ", required"
                    } else {
                        ""
                    },
                about: field["description"].as_str().unwrap_or_default().into(),
                default: field.get("default").cloned(),
            };
            let inner = [
                (".", field),
                ("[].", &field["items"]),
                (".*.", &field["additionalProperties"]),
            ];
            let inner =
                inner.map(|(joint, schema)| fields_under(&format!("{}{joint}", own.name), schema));
            [own].into_iter().chain(inner.into_iter().flatten())
        });
    all.collect()
}

fn kind(field: &Value) -> String {
    let joined = |all: &[Value], each: fn(&Value) -> String| {
        all.iter()
            .map(each)
            .filter(|kind| kind != "null")
            .collect::<Vec<_>>()
            .join(" or ")
    };
    let literal = |value: &Value| {
        format!(
            "`{}`",
            value.as_str().map_or_else(|| value.to_string(), Into::into)
        )
    };
    match (
        field["enum"].as_array(),
        alternatives(field),
        field["type"].as_str(),
    ) {
        (Some(values), ..) => joined(values, literal),
        _ if field.get("const").is_some() => literal(&field["const"]),
        (_, Some(alternatives), _) => joined(alternatives, kind),
        (.., Some("array")) => format!("list of {}", kind(&field["items"])),
        (.., name) => name.unwrap_or("any").into(),
    }
}

/// Returns the schemas of which a value must fit one, if the field has such a list.
pub fn alternatives(field: &Value) -> Option<&Vec<Value>> {
    field["anyOf"].as_array().or(field["oneOf"].as_array())
}
