use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Plan, Presentation, Result, Tool};
use wstack_toolchain::{Formatter, Language, Toolchain};

use super::Project;
use super::changes::Watch;
use super::jobs::{self, Jobs, Section, Wording};
use super::scope::{self, Scope, Target};
use crate::input::List;
use crate::text::counted;
use crate::walk;

/// What biome or prettier formats beside JavaScript.
const WEB_EXTENSIONS: [&str; 14] = [
    "json", "jsonc", "json5", "css", "scss", "less", "html", "vue", "svelte", "md", "mdx", "yaml",
    "yml", "graphql",
];

/// Formats the project's code in place and names the files that changed. Uses biome, prettier,
/// ruff, rustfmt or gofmt, as each package asks.
#[derive(Deserialize, JsonSchema)]
pub struct Format {
    /// Files, directories or globs. Every package by default.
    files: Option<List>,
    /// The formatter. Naming one leaves out the other languages.
    fixer: Option<Choice>,
    /// Change nothing, and list the files that are not formatted.
    #[serde(default)]
    check: bool,
    /// Where to look for packages and `files`.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    Auto,
    Biome,
    Prettier,
    Ruff,
    Rustfmt,
    Gofmt,
}

impl Tool<Format> for Project {
    const NAME: &str = "format";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["formatter", "style"];

    async fn prepare(&self, input: Format, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Format {
        files,
        fixer,
        check,
        cwd,
    }: Format,
    cx: &Context,
) -> Result<Plan<'static>> {
    let formatter = fixer.and_then(Choice::formatter);
    let scope = Scope::new(cwd.as_deref(), files, cx)?;
    let mut targets = scope.targets(formatter.map(Formatter::language), language_of)?;
    let choose = |tools: &Toolchain<'_>| match formatter {
        Some(formatter) => Ok(formatter),
        None => Formatter::of(&tools.package),
    };
    let passed_over = jobs::pass_over(&mut targets, cx, choose);
    let jobs = Jobs::new(&targets, cx, |tools, target| {
        let paths = operands(target, cx)?;
        choose(tools)?.format_files(tools, &paths, check)
    })?;
    Ok(jobs
        .state(scope.plan(!check), check, cx)
        .then(async move |cx| {
            if check {
                let wording = Wording {
                    not_done: "not checked",
                    more: "name fewer `files` to see them",
                };
                let output = jobs::report(jobs.run(&cx).await?, &wording, &cx, |files| {
                    unformatted(&files, &cx)
                });
                return Ok(output.with_note(passed_over));
            }
            let watch = Watch::sources(targets, is_formattable, &cx).await?;
            let done = |_| Section {
                summary: "done".into(),
                ..Section::default()
            };
            let wording = Wording {
                not_done: "not all formatted",
                more: "",
            };
            let output = jobs::report(jobs.run(&cx).await?, &wording, &cx, done);
            watch.report(output.with_note(passed_over), &cx).await
        }))
}

/// rustfmt takes no directory, and gofmt would enter `vendor` and `testdata`.
fn operands(target: &Target, cx: &Context) -> Result<Vec<PathBuf>> {
    let language = target.package.language;
    if !matches!(language, Language::Rust | Language::Go) {
        return Ok(target.paths.clone());
    }
    let files = target
        .paths
        .iter()
        .map(|path| scope::own_files(&cx.resolve(path), cx));
    let files = files.collect::<Result<Vec<_>>>()?.into_iter().flatten();
    Ok(files
        .filter(|it| Language::of(it) == Some(language))
        .collect())
}

fn unformatted(files: &[PathBuf], cx: &Context) -> Section {
    let summary = match files.len() {
        0 => "every file is formatted, or ignored by its config".into(),
        number => format!("{} not formatted", counted(number, "file")),
    };
    Section {
        summary,
        entries: files.iter().map(|it| walk::shown(it, cx)).collect(),
        failed: !files.is_empty(),
    }
}

fn language_of(file: &Path) -> Option<Language> {
    let is_web = file
        .extension()
        .is_some_and(|it| WEB_EXTENSIONS.iter().any(|web| it == *web));
    Language::of(file).or(is_web.then_some(Language::JavaScript))
}

pub fn is_formattable(file: &Path) -> bool {
    language_of(file).is_some() || file.extension().is_some_and(|it| it == "ipynb")
}

impl Choice {
    fn formatter(self) -> Option<Formatter> {
        Some(match self {
            Self::Auto => return None,
            Self::Biome => Formatter::Biome,
            Self::Prettier => Formatter::Prettier,
            Self::Ruff => Formatter::Ruff,
            Self::Rustfmt => Formatter::Rustfmt,
            Self::Gofmt => Formatter::Gofmt,
        })
    }
}
