//! Generates `rpc-methods.md` from the OpenRPC document that the daemon serves.

use super::{Table, opening};
use crate::support::*;

const INTRODUCTION: &str = "\
This page lists the daemon's JSON-RPC [methods](#methods) with their parameters and results, and
then the [types](#types) that they use. [JSON-RPC](../extend/rpc.md) explains how to connect, how
subscriptions work and what the errors mean.

A name that ends in `?` is optional: you may leave out such a parameter, and the daemon may leave
out such a field.
";

#[test]
fn the_page_is_what_the_daemon_says_of_itself() {
    let world = World::new();
    let document = world.rpc().call("rpc.discover", json!({}));

    let mut page = opening(
        "JSON-RPC methods",
        INTRODUCTION,
        "the result of `rpc.discover`",
    );
    page.push_str("\n## Methods\n");
    for method in items(&document["methods"]) {
        page.push_str(&method_section(method));
    }

    page.push_str("\n## Types\n");
    let types = document["components"]["schemas"].as_object().unwrap();
    let mut names: Vec<&String> = types.keys().collect();
    names.sort();
    for name in names {
        page.push_str(&type_section(name, &types[name]));
    }
    assert_generated("docs/reference/rpc-methods.md", &page);
}

fn method_section(method: &Value) -> String {
    let name = text(&method["name"]);
    let mut section = format!("\n### `{name}`\n\n{}\n", description(method));

    let mut table = Table::new(&["Parameter", "Type", "Meaning"]);
    for parameter in items(&method["params"]) {
        let label = field_label(text(&parameter["name"]), parameter["required"] == true);
        let schema = &parameter["schema"];
        table.add_row(&[&label, &type_name(schema), &meaning(schema)]);
    }
    section.push_str(&table.render());

    let result = type_name(&method["result"]["schema"]);
    section.push_str(&format!("\nResult: {result}\n"));
    if let Some(notification) = method.get("x-notification") {
        let name = text(&notification["name"]);
        let payload = type_name(&notification["result"]);
        section.push_str(&format!("\nEach `{name}` notification holds: {payload}\n"));
    }
    section
}

fn type_section(name: &str, schema: &Value) -> String {
    // Without the word "Type", `DaemonStatus` and `daemon/status` would have the same anchor.
    let mut section = format!("\n### Type `{name}`\n");
    if schema.get("description").is_some() {
        section.push_str(&format!("\n{}\n", description(schema)));
    }

    let mut fields = Table::new(&["Field", "Type", "Meaning"]);
    if let Some(properties) = schema["properties"].as_object() {
        for (field, field_schema) in properties {
            let label = field_label(field, is_required(schema, field));
            fields.add_row(&[&label, &type_name(field_schema), &meaning(field_schema)]);
        }
    }
    let mut variants = Table::new(&["One of", "Meaning"]);
    for variant in items(&schema["oneOf"]) {
        variants.add_row(&[&type_name(variant), &description(variant)]);
    }

    let tables = format!("{}{}", fields.render(), variants.render());
    if tables.is_empty() {
        section.push_str(&format!("\nValue: {}\n", type_name(schema)));
    } else {
        section.push_str(&tables);
    }
    section
}

/// Describes the values that a schema allows in a few words, with links to the named types.
fn type_name(schema: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        let name = reference.trim_start_matches("#/components/schemas/");
        return format!("[`{name}`](#type-{})", name.to_lowercase());
    }
    if let Some(value) = schema.get("const") {
        return literal(value);
    }
    if let Some(values) = schema["enum"].as_array() {
        let literals: Vec<String> = values.iter().map(literal).collect();
        return literals.join(" or ");
    }
    if schema.get("properties").is_some() {
        return inline_object(schema);
    }
    for (keyword, joint) in [("oneOf", " or "), ("anyOf", " or "), ("allOf", " and ")] {
        if let Some(parts) = schema[keyword].as_array() {
            let names: Vec<String> = parts.iter().map(type_name).collect();
            return names.join(joint);
        }
    }
    match &schema["type"] {
        Value::String(kind) => json_type_name(kind, schema),
        Value::Array(kinds) => {
            let names: Vec<String> = kinds
                .iter()
                .map(|kind| json_type_name(text(kind), schema))
                .collect();
            names.join(" or ")
        }
        _ => "any".to_owned(),
    }
}

/// Names one of JSON's own types, and for a list or a map also what it holds.
fn json_type_name(kind: &str, schema: &Value) -> String {
    let map_values = &schema["additionalProperties"];
    match kind {
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" if map_values.is_object() => format!("map of {}", type_name(map_values)),
        _ => kind.to_owned(),
    }
}

/// Lists an object's fields on one line.
fn inline_object(schema: &Value) -> String {
    let mut parts = Vec::new();
    for (field, field_schema) in schema["properties"].as_object().unwrap() {
        let label = field_label(field, is_required(schema, field));
        parts.push(format!("{label}: {}", type_name(field_schema)));
    }
    for included in items(&schema["allOf"]) {
        parts.push(format!("the fields of {}", type_name(included)));
    }
    format!("{{ {} }}", parts.join(", "))
}

/// Returns a field's description, with its default if that is more than an empty value.
fn meaning(schema: &Value) -> String {
    let description = description(schema);
    let default = &schema["default"];
    let is_worth_showing = match default {
        Value::Bool(value) => *value,
        Value::Number(_) => *default != 0,
        Value::String(value) => !value.is_empty(),
        _ => false,
    };
    if !is_worth_showing {
        return description;
    }
    let meaning = format!("{description} The default is {}.", literal(default));
    meaning.trim_start().to_owned()
}

fn description(item: &Value) -> String {
    let description = item["description"].as_str().unwrap_or_default();
    description.replace('\n', " ")
}

fn field_label(name: &str, is_required: bool) -> String {
    let mark = if is_required { "" } else { "?" };
    format!("`{name}{mark}`")
}

fn is_required(object: &Value, field: &str) -> bool {
    items(&object["required"]).contains(&json!(field))
}

fn literal(value: &Value) -> String {
    format!("`{value}`")
}

/// Returns the items of a list, or none if the list is absent.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
