//! Prisma schemas, whose grammar has one declaration to a line.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::records::{Field, Record, RecordKind};
use super::{Comparison, Neighbours, incomparable};
use crate::{Gap, Text};

const SCALARS: [&str; 10] = [
    "String",
    "Boolean",
    "Int",
    "BigInt",
    "Float",
    "Decimal",
    "DateTime",
    "Json",
    "Bytes",
    "Unsupported",
];

/// Such as `model User { … }`, with its lines and their numbers.
struct Block {
    keyword: String,
    name: String,
    line: u32,
    members: Vec<(u32, String)>,
}

pub fn compare(before: &Text, after: &Text, neighbours: &Neighbours) -> Result<Comparison, Gap> {
    let (new, old) = (
        blocks(&after.text)?,
        blocks(&before.text).map_err(incomparable)?,
    );
    // A schema may be spread over a folder. A file with a data source of its own is another schema.
    let has_source = |blocks: &[Block]| blocks.iter().any(|it| it.keyword == "datasource");
    let siblings = neighbours
        .siblings(&after.path)
        .filter_map(|it| blocks(&it.text).ok());
    let others = Vec::from_iter(
        siblings
            .filter(|it| !(has_source(it) && has_source(&new)))
            .flatten(),
    );
    Ok(Comparison::of_records(
        &records(&old, &others),
        &records(&new, &others),
        || records(&others, &new),
    ))
}

fn blocks(text: &str) -> Result<Vec<Block>, Gap> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        // What is not closed matches too, or the search for its end would start again at each
        // opening.
        Regex::new(r#"("(?:[^"\\\n]|\\.)*"?)|//.*|(?s:/\*.*?\*/|(/\*.*))"#)
            .expect("a valid pattern")
    });
    let text = COMMENT.replace_all(text, |found: &regex::Captures<'_>| {
        match found.get(1).or(found.get(2)) {
            Some(kept) => kept.as_str().to_owned(),
            None => "\n".repeat(found[0].matches('\n').count()),
        }
    });
    let broken = |line| {
        Gap::Other(format!(
            "not compared, since line {line} is not valid Prisma"
        ))
    };
    let (mut all, mut open) = (Vec::new(), None::<Block>);
    for (line, text) in (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, it)| !it.is_empty())
    {
        match (
            &mut open,
            text.strip_suffix('{').or(text.strip_suffix("{}")),
        ) {
            (Some(_), _) if text == "}" => all.extend(open.take()),
            (Some(block), None) => block.members.push((line, text.into())),
            (None, Some(head)) => {
                let (keyword, name) = head
                    .trim()
                    .split_once(char::is_whitespace)
                    .ok_or_else(|| broken(line))?;
                open = Some(Block {
                    keyword: keyword.into(),
                    name: name.trim().into(),
                    line,
                    members: Vec::new(),
                });
                all.extend(open.take_if(|_| text.ends_with('}')));
            }
            _ => return Err(broken(line)),
        }
    }
    open.map_or(Ok(all), |block| Err(broken(block.line)))
}

fn records(blocks: &[Block], others: &[Block]) -> Vec<Record> {
    // A field of any other type is a relation, which has no column.
    let stored = others
        .iter()
        .chain(blocks)
        .filter(|it| ["enum", "type"].contains(&&*it.keyword));
    let types: HashMap<_, _> = stored.map(|it| (&*it.name, it.stored_name())).collect();
    let record = |block: &Block| {
        let kind = match &*block.keyword {
            "model" => RecordKind::Table,
            "enum" => RecordKind::Enum,
            "type" => RecordKind::Object,
            _ => return None,
        };
        let members = block
            .members
            .iter()
            .filter(|(_, text)| text.starts_with(char::is_alphabetic));
        let fields = members
            .filter_map(|(line, text)| field(*line, text, kind, &types))
            .collect();
        Some(Record {
            fields,
            ..Record::new(kind, block.stored_name(), block.line)
        })
    };
    blocks.iter().filter_map(record).collect()
}

impl Block {
    fn stored_name(&self) -> &str {
        self.members
            .iter()
            .find_map(|(_, text)| mapped(text, "@@map("))
            .unwrap_or(&self.name)
    }
}

fn field(line: u32, text: &str, owner: RecordKind, types: &HashMap<&str, &str>) -> Option<Field> {
    static NATIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\s@\w+\.(\w+(?:\([^)]*\))?)").expect("a valid pattern"));
    let mut words = text.split_whitespace();
    let name = words
        .next()
        .map(|name| mapped(text, "@map(").unwrap_or(name))?
        .into();
    if owner == RecordKind::Enum {
        return Some(Field {
            name,
            line,
            ..Field::default()
        });
    }
    let declared = words.next()?;
    let base = declared.split(['?', '[', '(']).next()?;
    let base = if SCALARS.contains(&base) {
        base
    } else {
        types.get(base)?
    };
    let native = NATIVE
        .captures(text)
        .and_then(|it| it.get(1))
        .map(|it| it.as_str());
    let list = if declared.ends_with("[]") { "[]" } else { "" };
    Some(Field {
        name,
        line,
        data_type: Some(format!("{}{list}", native.unwrap_or(base))),
        is_required: list.is_empty() && !declared.ends_with('?') && !text.contains("\")?"),
        has_default: text.contains("@default("),
    })
}

/// `users` for `@map("users")` and `@map(name: "users")`.
fn mapped<'a>(text: &'a str, attribute: &str) -> Option<&'a str> {
    text.split_once(attribute)?.1.split('"').nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, cuts, each_mutant};

    const MODEL: &str = "model User { // é\n  id Int @id @default(1)\n  /* a\n b */ name String? @map(\"n//\") @db.VarChar(9)\n  \
        roles Role[]\n  @@map(\"users\")\n}\n";

    #[test]
    fn each_field_names_a_line_within_its_block() {
        each_mutant(
            &[MODEL, "enum Role {\n  A @map(\"a\")\n}\ntype B {}\n"],
            |text| {
                for record in records(&blocks(text).unwrap_or_default(), &[]) {
                    assert!(record.fields.iter().all(
                        |it| it.line > record.line && (it.line as usize) < text.lines().count()
                    ));
                }
            },
        );
    }

    #[test]
    fn what_is_not_closed_is_not_compared() {
        assert_eq!(cuts(MODEL).skip(1).find(|it| blocks(it).is_ok()), None);
        assert!(blocks(&"/* \"a\" ".repeat(MANY)).is_err());
    }
}
