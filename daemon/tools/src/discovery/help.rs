use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::schema::Field;
use wstack_api::{
    Context, Error, Output, Permission, Plan, Presentation, Result, Tool, ToolSpec, schema, suggest,
};

use super::Discovery;

/// Explains how to use a tool and each of its inputs, or lists all tools by family.
#[derive(Deserialize, JsonSchema)]
pub struct Help {
    /// All by default.
    tool: Option<String>,
    /// `short` by default; `full` adds the JSON schema; `markdown` is a reference page.
    format: Option<Format>,
    /// Add the smallest call, with placeholders.
    include_examples: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Short,
    Full,
    Markdown,
}

impl Tool<Help> for Discovery {
    const NAME: &str = "tool_help";
    const PRESENTATION: Presentation = Presentation::OTHER.with_report();

    async fn prepare(&self, help: Help, cx: &Context) -> Result<Plan<'_>> {
        if !cx
            .tools()
            .iter()
            .any(|tool| Some(&tool.name) == help.tool.as_ref())
        {
            cx.wake_for_search().await;
        }
        let (tools, format) = (cx.tools(), help.format.unwrap_or(Format::Short));
        let describe = |tool: &ToolSpec| {
            let example = (help.include_examples == Some(true))
                .then(|| format!("\nExample: `{}`\n", example(&tool.input_schema, "")));
            let entry = if format == Format::Markdown {
                markdown(tool)
            } else {
                plain(tool, format == Format::Full)
            };
            entry + &example.unwrap_or_default()
        };
        if let Some(name) = help.tool.as_deref().filter(|name| !name.is_empty()) {
            let tool = tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
                let hint = suggest(
                    name,
                    tools.iter().map(|it| &*it.name),
                    "`tool_search` finds tools",
                );
                Error::not_found(format!("there is no tool `{name}`")).hint(hint)
            })?;
            return Ok(Plan::new().about(name).say(describe(tool)));
        }
        let families = tools
            .chunk_by(|a, b| a.tags.last() == b.tags.last())
            .map(|family| {
                let name = family[0].tags.last().map_or("other", String::as_str);
                let (heading, entries): (_, Vec<_>) = match format {
                    Format::Markdown => (
                        format!("## {name}\n"),
                        family.iter().map(|it| describe(it)).collect(),
                    ),
                    _ if format == Format::Full || help.include_examples == Some(true) => (
                        format!("{name}:"),
                        family.iter().map(|it| describe(it)).collect(),
                    ),
                    _ => (
                        format!("{name}:"),
                        family
                            .iter()
                            .map(|it| format!("  {}: {}", it.name, summary(it)))
                            .collect(),
                    ),
                };
                format!("{heading}\n{}", entries.join("\n"))
            });
        Ok(Plan::new().say(Output::from(families.collect::<Vec<_>>().join("\n"))))
    }
}

pub fn summary(tool: &ToolSpec) -> &str {
    tool.description
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim_end()
}

fn plain(tool: &ToolSpec, has_schema: bool) -> String {
    let line = |Field {
                    name, kind, about, ..
                }| format!("  {name} ({kind}) {about}").trim_end().to_owned() + "\n";
    let inputs: String = schema::fields(&tool.input_schema)
        .into_iter()
        .map(line)
        .collect();
    let schema = if has_schema {
        format!("Schema: {}\n", tool.input_schema)
    } else {
        String::new()
    };
    format!(
        "{}: {} ({})\n{inputs}{schema}",
        tool.name,
        tool.description,
        access(tool)
    )
}

fn markdown(tool: &ToolSpec) -> String {
    let row = |Field {
                   name, kind, about, ..
               }| format!("| `{name}` | {kind} | {} |\n", about.replace('|', "\\|"));
    let rows: String = schema::fields(&tool.input_schema)
        .into_iter()
        .map(row)
        .collect();
    let table = if rows.is_empty() {
        rows
    } else {
        format!("\n| Input | Type | Meaning |\n|---|---|---|\n{rows}")
    };
    format!(
        "### `{}`\n\n{} ({})\n{table}",
        tool.name,
        tool.description,
        access(tool)
    )
}

fn access(tool: &ToolSpec) -> String {
    let permission = match tool.access.permission {
        Permission::Auto => "auto",
        Permission::Confirm => "confirm",
        _ => "deny",
    };
    format!(
        "{permission}{}",
        if tool.access.mutating {
            ", mutating"
        } else {
            ""
        }
    )
}

fn example(field: &Value, name: &str) -> Value {
    if let Some(value) = field["enum"].get(0).or(field.get("const")) {
        return value.clone();
    }
    match (
        schema::alternatives(field).and_then(|all| all.first()),
        field["type"].as_str(),
    ) {
        (Some(first), _) => example(first, name),
        (_, Some("object")) => {
            let fields = field["properties"].as_object().into_iter().flatten();
            let required = fields.filter(|(name, _)| schema::is_required(field, name));
            required
                .map(|(name, field)| (name.clone(), example(field, name)))
                .collect()
        }
        (_, Some("array")) => json!([example(&field["items"], name)]),
        (_, Some("integer" | "number")) => 1.into(),
        (_, Some("boolean")) => true.into(),
        _ => format!("<{name}>").into(),
    }
}
