//! The `json` tool, which queries, validates, converts and merges JSON and YAML in a worker.

mod formats;
mod jq;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::{Context, Error, Output, Plan, Presentation, ProjectPath, Result, Tool};

use self::formats::Format;
use super::Files;
use crate::{text, worker};

const MAX_SHOWN_BYTES: usize = 30_000;
const MAX_QUERY_BYTES: usize = 16 << 10;

/// Queries JSON or YAML with jq, checks its syntax or validates it against a JSON Schema, converts
/// it, or merges two documents. It changes no file.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Json {
    /// `parse` by default, which prints the document, or the results of `query`.
    action: Option<Action>,
    file: Option<String>,
    /// The document's text, in place of `file`.
    data: Option<Value>,
    /// How `data` is written and results are printed. A file is read by its ending.
    format: Option<Format>,
    /// A jq filter, such as `.dependencies | keys`.
    query: Option<String>,
    /// For `transform`: jq filters, each fed by the one before.
    transforms: Option<Vec<String>>,
    /// For `validate`. It can refer only to itself.
    schema: Option<serde_json::Map<String, Value>>,
    /// For `merge`, in place of `file` or `data`.
    base: Option<Value>,
    /// For `merge`. Objects merge at every depth; other values conflict.
    patch: Option<Value>,
    /// `prefer-patch` by default.
    conflict_resolution: Option<Preference>,
    /// The same as the action `validate`.
    validate: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Parse,
    Query,
    Validate,
    Transform,
    Merge,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Preference {
    PreferBase,
    PreferPatch,
}

/// What a worker is to do with a document.
#[derive(Serialize, Deserialize)]
pub(crate) struct JsonQuery {
    task: Task,
    /// The document's name in messages.
    source: String,
    /// The document's format, or `None` for JSON that may have comments, as `tsconfig.json` does.
    reads: Option<Format>,
    prints: Format,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Filter(Vec<String>),
    Validate(Option<Value>),
    Merge(Value, Preference),
}

/// The text that a job printed, and whether it was cut.
#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    text: String,
    is_cut: bool,
}

impl Tool<Json> for Files {
    const NAME: &str = "json";
    const PRESENTATION: Presentation = Presentation::READ.with_report();

    async fn prepare(&self, input: Json, cx: &Context) -> Result<Plan<'_>> {
        let task = input.task()?;
        let file = input
            .file
            .as_deref()
            .filter(|path| !path.is_empty())
            .map(|path| cx.resolve(path));
        let data = input.data.filter(|data| data != "").map(|data| match data {
            Value::String(text) => text,
            value => value.to_string(),
        });
        let data = data.or(input.base.map(|base| parsed_if_text(base).to_string()));
        if file.is_some() == data.is_some() {
            return Err(
                Error::invalid("there must be one document").hint("give either `file` or `data`")
            );
        }
        let strict = matches!(task, Task::Validate(None)).then_some(Format::Json);
        let reads = match &file {
            Some(file) => Format::of(file.absolute())
                .or(input.format.filter(|_| !file.relative().ends_with(".json"))),
            None => input.format,
        };
        let source = file
            .as_ref()
            .map_or("`data`".into(), |file| format!("`{file}`"));
        let job = JsonQuery {
            task,
            source,
            reads: reads.or(strict),
            prints: input.format.unwrap_or(Format::Json),
        };
        let plan = file.as_ref().map_or_else(Plan::new, Plan::read);
        Ok(plan.then(async move |cx| {
            let text = match file {
                Some(file) => load(&file, &cx).await?,
                None => data.unwrap_or_default(),
            };
            let Answer { text, is_cut } =
                worker::Work::Json(job).run(text.into_bytes(), &cx).await?;
            let empty = text.is_empty().then(|| "no results".into());
            let cut = is_cut.then(|| {
                "the rest is left out; narrow the query, as with `keys` or `.[:10]`".into()
            });
            Ok(Output::from(text).with_note(empty).with_note(cut))
        }))
    }
}

/// Parses a string that holds JSON, because models often send an object as its text.
fn parsed_if_text(value: Value) -> Value {
    value
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or(value)
}

async fn load(path: &ProjectPath, cx: &Context) -> Result<String> {
    wstack_api::open_regular(path)?;
    let file = cx
        .load(path.absolute())
        .await
        .map_err(|error| error.hint("try `jq` through `bash`"))?;
    let decoded = file
        .bytes
        .as_deref()
        .and_then(|bytes| wstack_text::decode(bytes).unless_binary())
        .ok_or_else(|| Error::invalid(format!("`{path}` is a binary file")))?;
    if decoded.is_lossy {
        return Err(Error::invalid(format!("`{path}` is not saved as UTF-8"))
            .hint("`read` shows it, and `iconv` converts it"));
    }
    Ok(decoded.text)
}

impl Json {
    fn task(&self) -> Result<Task> {
        let missing = |field: &str| {
            Error::invalid(format!("this action needs `{field}`")).hint("call it again with that")
        };
        let filters: Vec<_> = self
            .transforms
            .iter()
            .flatten()
            .chain(&self.query)
            .filter(|filter| !filter.trim().is_empty())
            .cloned()
            .collect();
        if filters.concat().len() > MAX_QUERY_BYTES {
            return Err(Error::invalid(format!(
                "the query is longer than {MAX_QUERY_BYTES} bytes"
            ))
            .hint("shorten it"));
        }
        let implied = match self {
            Self {
                validate: Some(true),
                ..
            }
            | Self {
                schema: Some(_), ..
            } => Action::Validate,
            Self { patch: Some(_), .. } => Action::Merge,
            _ => Action::Parse,
        };
        match self
            .action
            .filter(|action| *action != Action::Parse)
            .unwrap_or(implied)
        {
            Action::Query if filters.is_empty() => Err(missing("query")),
            Action::Transform if filters.is_empty() => Err(missing("transforms")),
            Action::Parse | Action::Query | Action::Transform => Ok(Task::Filter(filters)),
            _ if !filters.is_empty() => {
                Err(Error::invalid("validating and merging take no query").hint("make two calls"))
            }
            Action::Validate => Ok(Task::Validate(self.schema.clone().map(Value::Object))),
            Action::Merge => Ok(Task::Merge(
                self.patch
                    .clone()
                    .map(parsed_if_text)
                    .ok_or_else(|| missing("patch"))?,
                self.conflict_resolution.unwrap_or(Preference::PreferPatch),
            )),
        }
    }
}

impl JsonQuery {
    /// Parses the document, and carries out the task on it.
    pub fn perform(self, data: &[u8]) -> Result<Answer> {
        let json = formats::to_json(&String::from_utf8_lossy(data), self.reads).map_err(
            |(name, problem)| {
                Error::invalid(format!("{} is not valid {name}: {problem}", self.source))
                    .hint("correct it, or set `format` if it is JSON5 or YAML")
            },
        )?;
        let documents = || -> Result<Vec<Value>> {
            serde_json::Deserializer::from_str(&json)
                .into_iter()
                .collect::<Result<_, _>>()
                .map_err(Error::invalid)
        };
        let mut text = String::new();
        let mut print = |json: &str| {
            text += &self.prints.print(json, text.is_empty());
            text.len() <= MAX_SHOWN_BYTES
        };
        match self.task {
            Task::Filter(filters) => jq::run(&filters, &json, print)?,
            Task::Merge(patch, preference) => {
                for mut document in documents()? {
                    merge(&mut document, &patch, preference);
                    print(&format!("{document:#}"));
                }
            }
            Task::Validate(None) => text = format!("{} is well-formed.", self.source),
            Task::Validate(Some(schema)) => {
                validate(schema, &documents()?, &self.source)?;
                text = format!("{} matches the schema.", self.source);
            }
        }
        Ok(Answer {
            is_cut: text.len() > MAX_SHOWN_BYTES,
            text: text::first_part(&text, MAX_SHOWN_BYTES).into(),
        })
    }
}

fn merge(base: &mut Value, patch: &Value, preference: Preference) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(
                    base.entry(key).or_insert_with(|| value.clone()),
                    value,
                    preference,
                );
            }
        }
        (base, patch) if preference == Preference::PreferPatch => *base = patch.clone(),
        _ => {}
    }
}

fn validate(schema: Value, documents: &[Value], source: &str) -> Result<()> {
    const NAME: &str = "urn:wstack:schema";
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    // The default loader follows a `$ref` to any file.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    compiler.enable_format_assertions();
    let invalid = |cause| {
        Error::invalid(format!("the schema is not valid: {cause:#}"))
            .hint("a `$ref` can only point into the schema")
    };
    compiler.add_resource(NAME, schema).map_err(invalid)?;
    let compiled = compiler.compile(NAME, &mut schemas).map_err(invalid)?;
    let mut problems = Vec::new();
    for document in documents {
        match schemas.validate(document, compiled) {
            Ok(()) => {}
            Err(failure) if failure.causes.is_empty() => problems.push(failure.to_string()),
            Err(failure) => problems.extend(failure.causes.iter().map(|cause| cause.to_string())),
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{source} does not match the schema:\n{}",
        wstack_api::protocol::text::keep_ends(problems.join("\n"), MAX_SHOWN_BYTES / 3)
    )))
}
