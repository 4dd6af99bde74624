use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::authoring::{Doc, offered, overrides};
use wstack_analysis::outline::{Declaration, Outline};
use wstack_analysis::{Facet, Gap, Gaps, IndexSettings, Input, Source, Text, off_thread, search};
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::{
    Access, Context, Counter, Effect, Error, Host, ModelChoice, Output, Plan, Plugin, Registry,
    Result, Snapshot, Tool,
};
use wstack_text::round_trip::{self, Format};

use crate::report;

const MAX_FILES: usize = 200;
const INSTRUCTIONS: &str = "You write doc comments. For each numbered declaration, say what it does for its caller, in one sentence \
    that adds to its name, and claim nothing that the code does not show. Answer with only a JSON object: \
    {\"1\": {\"summary\": \"…\", \"parameters\": {\"name\": \"…\"}, \"returns\": \"…\"}}";

pub struct AutoDoc {
    config: Config,
    drafted: Counter,
}

/// Adds doc comments to the public functions and types that have none.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The form of JavaScript and TypeScript comments. Python gets Google-style docstrings, and
    /// Rust and Go their usual comments.
    style: Style,
    /// Repeat written types in JSDoc and in docstrings.
    include_types: bool,
    /// Only show the changes, unless a call says otherwise.
    dry_run: bool,
    /// Have a model write the sentences, unless a call says otherwise. `wstack tool call` has a
    /// model only with `--session`.
    use_llm: bool,
    /// The model describes this many declarations in a call. The rest get drafts.
    #[default(25)]
    max_llm_entities: usize,
    /// The model for `useLlm`, if not the session's.
    llm: ModelChoice,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Style {
    Jsdoc,
    #[default]
    Tsdoc,
}

impl Plugin for AutoDoc {
    const NAME: &str = "auto-doc";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            drafted: host.counter("drafted"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Document>();
    }
}

/// Adds doc comments or docstrings to the public functions and types that lack them, in JavaScript,
/// TypeScript, Python, Rust and Go. Without `use_llm` they are drafts made from the names, to be
/// filled in.
#[derive(Deserialize, JsonSchema)]
struct Document {
    files: Vec<String>,
    style: Option<Style>,
    /// Also replace the comments that are there.
    force: Option<bool>,
    /// Show a diff, and write nothing.
    dry_run: Option<bool>,
    use_llm: Option<bool>,
}

/// A file, and its declarations that are to get a comment.
struct Sheet {
    file: Snapshot,
    source: Source,
    format: Format,
    wanting: Vec<Declaration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    summary: String,
    parameters: BTreeMap<String, Option<String>>,
    returns: Option<String>,
}

impl Tool<Document> for AutoDoc {
    const NAME: &str = "auto_doc";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["documentation", "jsdoc", "docstring"];

    async fn prepare(&self, input: Document, cx: &Context) -> Result<Plan<'_>> {
        let (sheets, gaps) = sheets(&input.files, input.force == Some(true), cx).await?;
        let asked = match input.use_llm.unwrap_or(self.config.use_llm)
            && sheets.iter().any(|it| !it.wanting.is_empty())
        {
            true => self.describe(&sheets, cx).await,
            false => Ok(BTreeMap::new()),
        };
        let note = asked
            .as_ref()
            .err()
            .map(|error| format!("the model wrote none of them: {}", error.message));
        let form = (
            self.config.include_types,
            input.style.unwrap_or(self.config.style) == Style::Tsdoc,
        );
        let (is_dry, cx, drafted) = (
            input.dry_run.unwrap_or(self.config.dry_run),
            cx.clone(),
            self.drafted.clone(),
        );
        let drafting = off_thread(move || {
            let (mut descriptions, mut numbers) = (asked.unwrap_or_default(), 1..);
            let (mut plan, mut lines, mut gaps, mut count) = (Plan::new(), Vec::new(), gaps, 0);
            for sheet in sheets {
                let describe = |it| {
                    doc(
                        it,
                        numbers
                            .next()
                            .and_then(|number| descriptions.remove(&number)),
                        form,
                    )
                };
                let docs: Vec<_> = sheet.wanting.iter().map(describe).collect();
                plan = plan.and(Effect::Read(sheet.file.path.clone()));
                let (text, listed) = commented(&sheet, &docs, &cx);
                let Some(bytes) = sheet
                    .format
                    .encode(&text)
                    .ok()
                    .filter(|_| super::is_sound(&sheet.source.path, &text))
                else {
                    gaps.add(
                        sheet.source.path.clone(),
                        Gap::Other("left alone, since the comments would have damaged it".into()),
                    );
                    continue;
                };
                count += listed
                    .iter()
                    .filter(|it| it.ends_with("documented"))
                    .count();
                if is_dry {
                    let name = report::shown(&sheet.source.path, &cx);
                    lines.push(
                        similar::TextDiff::from_lines(&sheet.source.text, &text)
                            .unified_diff()
                            .header(&name, &name)
                            .to_string(),
                    );
                    continue;
                }
                lines.extend(listed);
                if text != sheet.source.text {
                    plan = plan.and_write(sheet.file, bytes);
                }
            }
            drafted.add(count as u64);
            lines.retain(|it| !it.is_empty());
            lines.push(format!(
                "{} {}.",
                report::counted(count, "comment"),
                if is_dry {
                    "would be written"
                } else {
                    "written"
                }
            ));
            let output = Output::from([lines, report::gap_lines(&gaps, &cx)].concat().join("\n"))
                .with_note(note);
            Ok((plan.effects, output))
        });
        let (effects, output) = drafting.await?;
        let plan = effects.into_iter().fold(Plan::new(), Plan::and).say(output);
        Ok(if is_dry { plan.unasked() } else { plan })
    }
}

impl AutoDoc {
    /// By the declarations' numbers, which count from 1 over all sheets.
    async fn describe(
        &self,
        sheets: &[Sheet],
        cx: &Context,
    ) -> Result<BTreeMap<usize, Description>> {
        let all = sheets
            .iter()
            .flat_map(|sheet| sheet.wanting.iter().map(move |it| (&sheet.source, it)));
        let excerpt = |(number, (source, it)): (usize, (&Source, &Declaration))| {
            format!(
                "{number}. `{}` in {}:\n{}\n\n",
                it.name,
                source.path,
                keep_ends(source.text[it.bytes.clone()].into(), 3000)
            )
        };
        let question: String = (1..)
            .zip(all)
            .take(self.config.max_llm_entities)
            .map(excerpt)
            .collect();
        let answer = cx
            .ask_chosen_model(&self.config.llm, INSTRUCTIONS, &question)
            .await?
            .text();
        serde_json::from_str(super::unfenced(&answer))
            .map_err(|_| Error::failed("its answer was not the JSON that was asked for"))
    }
}

async fn sheets(paths: &[String], replaces: bool, cx: &Context) -> Result<(Vec<Sheet>, Gaps)> {
    if !(1..=MAX_FILES).contains(&paths.len()) {
        return Err(Error::invalid(format!(
            "`files` must name 1 to {MAX_FILES} files"
        )));
    }
    let (mut files, mut seen, settings) = (Vec::new(), HashSet::new(), IndexSettings::of(cx));
    for path in paths {
        files.extend(
            Some(super::load(path, cx).await?)
                .filter(|it| seen.insert(it.path.relative().to_owned())),
        );
    }
    off_thread(move || {
        let (mut sheets, mut gaps) = (Vec::new(), Gaps::default());
        for file in files {
            match parse_for_rewriting(&file, settings) {
                Err(gap) => gaps.add(file.path.relative(), gap),
                Ok((source, format)) => {
                    let outline = Outline::of(&source);
                    let all = offered(&outline)
                        .into_iter()
                        .filter(|at| !overrides(&outline, *at))
                        .map(|at| outline.declarations[at].clone());
                    sheets.push(Sheet {
                        wanting: all.filter(|it| replaces || it.doc.is_none()).collect(),
                        file,
                        source,
                        format,
                    });
                }
            }
        }
        Ok((sheets, gaps))
    })
    .await
}

/// Parses a file that comments can safely be added to, and returns how to write it back.
fn parse_for_rewriting(file: &Snapshot, settings: IndexSettings) -> Result<(Source, Format), Gap> {
    let bytes = file.bytes.as_deref().ok_or(Gap::TooLarge)?;
    if bytes.len() as u64 > settings.max_file_bytes {
        return Err(Gap::TooLarge);
    }
    let (text, format) = round_trip::decode(bytes).ok_or(Gap::Binary)?;
    let text = Text::new(file.path.relative(), text)?;
    if text.is_generated {
        return Err(Gap::Generated);
    }
    let source = Source::from_text(text)?;
    // Where the tree is wrong, a comment could land anywhere.
    if let Some(Gap::Syntax(line)) = source.flaw() {
        return Err(Gap::Other(format!(
            "left alone, for a syntax error at line {line}"
        )));
    }
    Ok((source, format))
}

fn doc(
    of: &Declaration,
    description: Option<Description>,
    (has_types, is_tsdoc): (bool, bool),
) -> Doc {
    let Description {
        summary,
        mut parameters,
        returns,
    } = description.unwrap_or_default();
    let line = |text: String| headline(&text.replace(char::is_control, " "), 300);
    let mut from_name =
        Vec::from_iter(search::words(&of.name).map(str::to_lowercase)).join(" ") + ".";
    from_name
        .get_mut(..1)
        .into_iter()
        .for_each(str::make_ascii_uppercase);
    let written = of.signature.iter().flat_map(|it| &it.parameters);
    Doc {
        summary: if summary.trim().is_empty() {
            from_name
        } else {
            line(summary)
        },
        parameters: written
            .map(|it| {
                (
                    it.clone(),
                    line(parameters.remove(&it.name).flatten().unwrap_or_default()),
                )
            })
            .collect(),
        returns: line(returns.unwrap_or_default()),
        has_types,
        is_tsdoc,
    }
}

/// The new text, and a line on each declaration, by its place in that text.
fn commented(
    Sheet {
        source, wanting, ..
    }: &Sheet,
    docs: &[Doc],
    cx: &Context,
) -> (String, Vec<String>) {
    let (mut text, mut lines, mut copied, mut shift) = (String::new(), Vec::new(), 0, 0);
    let line_break = if source
        .text
        .split_inclusive('\n')
        .next()
        .is_some_and(|it| it.ends_with("\r\n"))
    {
        "\r\n"
    } else {
        "\n"
    };
    for (it, doc) in wanting.iter().zip(docs) {
        let place = |shift| report::place(&source.path, it.line.saturating_add_signed(shift), cx);
        let Some((old, new)) = source
            .language
            .doc_comment(doc, it, source)
            .filter(|(old, _)| old.start >= copied)
        else {
            lines.push(format!(
                "{}: `{}` has no line of its own for a comment",
                place(shift),
                it.name
            ));
            continue;
        };
        let added = new.matches('\n').count() as i32
            - source.text[old.clone()].matches('\n').count() as i32;
        lines.push(format!(
            "{}: `{}` documented",
            place(
                shift
                    + if old.start <= it.name_bytes.start {
                        added
                    } else {
                        0
                    }
            ),
            it.name
        ));
        text.extend([
            &source.text[copied..old.start],
            &new.replace('\n', line_break),
        ]);
        (copied, shift) = (old.end, shift + added);
    }
    (text + &source.text[copied..], lines)
}
