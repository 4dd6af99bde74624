//! Drizzle's tables and enums, and exported Zod objects.

use tree_sitter::Node;

use super::records::{Field, Record, RecordKind};
use super::{Comparison, Neighbours, incomparable};
use crate::syntax::{field, line, parts, squeezed, visit};
use crate::{Gap, Input, Source, Text};

const ZOD_TYPES: [&str; 6] = ["string", "number", "int", "bigint", "boolean", "date"];

/// One link of a chain such as `z.string().max(5)`.
struct Call<'a> {
    name: &'a str,
    arguments: Vec<Node<'a>>,
}

pub fn compare(before: &Text, after: &Text, neighbours: &Neighbours) -> Result<Comparison, Gap> {
    let (new, old) = (records(after)?, records(before).map_err(incomparable)?);
    let elsewhere = || {
        neighbours
            .siblings(&after.path)
            .flat_map(|it| records(&it))
            .flatten()
            .collect()
    };
    Ok(Comparison::of_records(&old, &new, elsewhere))
}

fn records(file: &Text) -> Result<Vec<Record>, Gap> {
    let source = Source::from_text(file.clone())?;
    if let Some(Gap::Syntax(line)) = source.flaw() {
        return Err(Gap::Other(format!(
            "not compared, since line {line} has a syntax error"
        )));
    }
    let mut all = Vec::new();
    for statement in parts(source.root()) {
        visit(statement, |node| {
            let is_declarator = node.kind() == "variable_declarator";
            if is_declarator {
                all.extend(record(
                    node,
                    statement.kind() == "export_statement",
                    &source,
                ));
            }
            !is_declarator && ["export_statement", "lexical_declaration"].contains(&node.kind())
        });
    }
    Ok(all)
}

fn record(declarator: Node<'_>, is_exported: bool, source: &Source) -> Option<Record> {
    let (start, calls) = chain(field(declarator, "value")?, source);
    let (first, at) = (calls.first()?, line(declarator));
    let is_object = |it: &Node<'_>| it.kind() == "object";
    match (first.name, &first.arguments[..]) {
        ("object" | "strictObject" | "looseObject", [shape, ..]) if start == "z" && is_exported => {
            let mut record = Record::new(
                RecordKind::Object,
                source.field_text(declarator, "name")?,
                at,
            );
            add_fields(&mut record, *shape, source);
            for call in &calls[1..] {
                match (call.name, call.arguments.first()) {
                    ("extend" | "merge", Some(more)) => add_fields(&mut record, *more, source),
                    ("partial", _) => record
                        .fields
                        .iter_mut()
                        .for_each(|it| it.is_required = false),
                    _ => {}
                }
            }
            Some(record)
        }
        ("pgEnum" | "enum", [name, values]) if values.kind() == "array" => {
            let mut record = Record::new(RecordKind::Enum, string(*name, source)?, at);
            for value in parts(*values) {
                match string(value, source) {
                    Some(name) => record.fields.push(Field {
                        name: name.into(),
                        line: at,
                        ..Field::default()
                    }),
                    None => record.includes.push(source.text_of(value).into()),
                }
            }
            Some(record)
        }
        (maker, [name, columns, ..]) if maker == "table" || maker.ends_with("Table") => {
            let mut record = Record::new(RecordKind::Table, string(*name, source)?, at);
            // The columns may be what a function returns: `(t) => ({ … })`.
            let returned = field(*columns, "body").and_then(|it| parts(it).find(is_object));
            add_fields(&mut record, returned.unwrap_or(*columns), source);
            Some(record)
        }
        _ => None,
    }
}

fn add_fields(record: &mut Record, shape: Node<'_>, source: &Source) {
    if shape.kind() != "object" {
        return record.includes.push(squeezed(source.text_of(shape)));
    }
    for member in parts(shape) {
        let key = source
            .field_text(member, "key")
            .map(|it| it.trim_matches(['"', '\'']));
        let described = key.zip(field(member, "value")).and_then(|(key, value)| {
            let (start, calls) = chain(value, source);
            let known = Field {
                name: key.into(),
                line: line(member),
                ..Field::default()
            };
            match record.kind {
                RecordKind::Table => column(known, &calls, source),
                _ => property(known, &calls, source).filter(|_| start == "z"),
            }
        });
        match (described, key, record.kind) {
            (Some(field), ..) => record.fields.push(field),
            // A schema that is defined elsewhere may or may not be optional.
            (None, Some(key), RecordKind::Object) => {
                let (name, line) = (key.into(), line(member));
                record.fields.push(Field {
                    name,
                    line,
                    is_required: true,
                    has_default: true,
                    data_type: None,
                });
            }
            _ => record.includes.push(squeezed(source.text_of(member))),
        }
    }
}

fn column(known: Field, calls: &[Call<'_>], source: &Source) -> Option<Field> {
    let (maker, has) = (calls.first()?, |start: &str| {
        calls.iter().any(|it| it.name.starts_with(start))
    });
    let options = maker
        .arguments
        .iter()
        .filter(|it| it.kind() == "object")
        .flat_map(|it| parts(*it));
    let options = Vec::from_iter(options);
    let option = |name| {
        let pair = options
            .iter()
            .find(|it| source.field_text(**it, "key") == Some(name))?;
        source
            .field_text(*pair, "value")
            .filter(|it| it.parse::<u64>().is_ok())
    };
    let values = maker
        .arguments
        .iter()
        .filter(|it| it.kind() == "array")
        .flat_map(|it| parts(*it));
    let sizes = ["length", "precision", "scale"]
        .into_iter()
        .filter_map(option);
    let sizes = Vec::from_iter(sizes.chain(values.map(|it| source.text_of(it))));
    let sizes = if sizes.is_empty() {
        String::new()
    } else {
        format!("({})", sizes.join(", "))
    };
    Some(Field {
        name: maker
            .arguments
            .first()
            .and_then(|it| string(*it, source))
            .map_or(known.name, Into::into),
        data_type: Some(format!(
            "{}{sizes}{}",
            maker.name,
            if has("array") { "[]" } else { "" }
        )),
        is_required: has("notNull") || has("primaryKey"),
        has_default: ["default", "generated", "autoincrement"]
            .into_iter()
            .any(has)
            || maker.name.ends_with("serial"),
        ..known
    })
}

fn property(known: Field, calls: &[Call<'_>], source: &Source) -> Option<Field> {
    let (maker, find) = (calls.first()?, |names: &[&str]| {
        calls.iter().find(|it| names.contains(&it.name))
    });
    let argument = |call: &Call<'_>| call.arguments.first().map(|it| source.text_of(*it));
    let data_type = match maker.name {
        _ if find(&["array", "or", "transform", "pipe"]).is_some() => None,
        "string" => Some(
            find(&["max"])
                .and_then(argument)
                .map_or("string".into(), |it| format!("string({it})")),
        ),
        "number" if find(&["int"]).is_some() => Some("int".into()),
        "enum" => {
            let values = maker.arguments.first().filter(|it| it.kind() == "array");
            let values = values.and_then(|it| {
                parts(*it)
                    .map(|it| string(it, source))
                    .collect::<Option<Vec<_>>>()
            });
            values.map(|it| format!("enum({})", it.join(", ")))
        }
        name => ZOD_TYPES.contains(&name).then(|| name.into()),
    };
    let is_optional =
        find(&["optional", "nullish", "default", "catch", "any", "unknown"]).is_some();
    Some(Field {
        data_type,
        is_required: !is_optional,
        ..known
    })
}

/// What a chain of calls starts from, such as `z`, and the calls from first to last.
fn chain<'a>(mut node: Node<'a>, source: &'a Source) -> (&'a str, Vec<Call<'a>>) {
    let mut calls = Vec::new();
    loop {
        if let Some(function) = field(node, "function") {
            let name = source.text_of(field(function, "property").unwrap_or(function));
            calls.insert(
                0,
                Call {
                    name,
                    arguments: field(node, "arguments")
                        .into_iter()
                        .flat_map(parts)
                        .collect(),
                },
            );
            node = function;
        }
        match field(node, "object") {
            Some(object) => node = object,
            None => return (source.text_of(node), calls),
        }
    }
}

fn string<'a>(node: Node<'_>, source: &'a Source) -> Option<&'a str> {
    (node.kind() == "string").then(|| source.text_of(node).trim_matches(['"', '\'']))
}
