use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Context, Error, Plan, Presentation, ProjectPath, Result, Tool};
use wstack_toolchain::{Language, Package, TypeChecker};

use super::jobs::{self, Jobs, Wording};
use super::scope::{self, Scope, Target};
use super::{Project, diagnostics};

const TS_CONFIG: &str = "tsconfig.json";
const WORDING: Wording = Wording {
    not_done: "not checked",
    more: "fix these, and check again",
};

/// Checks types without building, and lists each compile error as
/// `file:line:column: severity code: message`. Uses tsc, mypy, pyright, cargo check or go vet, as
/// each package asks.
#[derive(Deserialize, JsonSchema)]
pub struct Typecheck {
    /// A TypeScript config, a manifest such as `Cargo.toml`, or a directory. Every outermost
    /// package by default.
    project: Option<String>,
    /// Where to look for packages and `project`.
    cwd: Option<String>,
    /// Pass `--strict` to tsc and mypy. Rust and Go are always strict.
    #[serde(default)]
    strict: bool,
    /// Also check each package or `tsconfig.json` that lies within another, as in a monorepo.
    #[serde(default)]
    all: bool,
    /// Answer in JSON.
    #[serde(default)]
    json: bool,
}

impl Tool<Typecheck> for Project {
    const NAME: &str = "typecheck";
    const PRESENTATION: Presentation = Presentation::RUN;
    const TAGS: &[&str] = &["types", "compile", "typescript"];

    async fn prepare(&self, input: Typecheck, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Typecheck {
        project,
        cwd,
        strict,
        all,
        json,
    }: Typecheck,
    cx: &Context,
) -> Result<Plan<'static>> {
    let mut scope = Scope::new(cwd.as_deref(), None, cx)?;
    project.iter().try_for_each(|it| scope.add("project", it))?;
    let (targets, nested) = match &scope.named[..] {
        [] => in_directory(&scope, &scope.directory, all, cx)?,
        [directory] if directory.absolute().is_dir() => in_directory(&scope, directory, all, cx)?,
        [file] if !all => (vec![of_config(file, cx)?], 0),
        _ => {
            return Err(
                Error::invalid("`project` names one config, or with `all` a directory")
                    .hint("give just that"),
            );
        }
    };
    let jobs = Jobs::new(&targets, cx, |tools, Target { package, paths }| {
        let config = paths.first().and_then(|it| it.file_name()?.to_str());
        if package.language == Language::JavaScript && config.is_none() {
            return Err(Error::not_found(format!("there is no `{TS_CONFIG}`"))
                .hint("name another config as `project`; `lint` checks plain JavaScript"));
        }
        TypeChecker::of(tools, config.unwrap_or(TS_CONFIG))?.check(tools, strict)
    })?;
    Ok(jobs
        .state(scope.plan(false), true, cx)
        .confirm_if(!cx.is_trusted())
        .then(async move |cx| {
            let outcomes = jobs.run(&cx).await?;
            if json {
                return Ok(diagnostics::as_json(outcomes, &cx));
            }
            let note = (nested > 0).then(|| {
                format!("nested packages with settings of their own: {nested}; `all` checks each")
            });
            Ok(
                jobs::report(outcomes, &WORDING, &cx, |it| diagnostics::section(it, &cx))
                    .with_note(note),
            )
        }))
}

/// The targets, and how many more `all` would give.
fn in_directory(
    scope: &Scope<'_>,
    directory: &ProjectPath,
    all: bool,
    cx: &Context,
) -> Result<(Vec<Target>, usize)> {
    let chosen = targets(scope, directory, all, cx)?;
    if chosen.is_empty() {
        return Err(scope::no_code(&format!("`{directory}`"), None));
    }
    let every = if all {
        0
    } else {
        targets(scope, directory, true, cx).map_or(0, |it| it.len())
    };
    let nested = every.saturating_sub(chosen.len());
    Ok((chosen, nested))
}

/// For TypeScript it is a config that makes a package, and not a manifest.
fn targets(
    scope: &Scope<'_>,
    directory: &ProjectPath,
    all: bool,
    cx: &Context,
) -> Result<Vec<Target>> {
    let root = &cx.workspace().root;
    let above = directory
        .absolute()
        .ancestors()
        .take_while(|it| it.starts_with(root));
    let mut configs = Vec::from_iter(above.map(|it| it.join(TS_CONFIG)).find(|it| it.is_file()));
    configs.extend(
        scope::own_files(directory, cx)?
            .into_iter()
            .filter(|it| it.ends_with(TS_CONFIG)),
    );
    configs.sort_by(|a, b| a.parent().cmp(&b.parent()));
    configs.dedup_by(|inner, outer| {
        inner == outer || !all && inner.starts_with(outer.with_file_name(""))
    });
    let others = scope.packages_at(directory, all)?.into_iter();
    let others = others.filter(|it| it.language != Language::JavaScript || configs.is_empty());
    let others = others.map(|package| Target {
        package,
        paths: Vec::new(),
    });
    Ok(configs
        .iter()
        .map(|it| with_config(it, Language::JavaScript, root))
        .chain(others)
        .collect())
}

fn of_config(file: &ProjectPath, cx: &Context) -> Result<Target> {
    let path = file.absolute();
    let is_manifest = |it: &Language| it.manifests().iter().any(|name| path.ends_with(name));
    let language = Language::ALL.into_iter().find(is_manifest);
    match language {
        Some(Language::JavaScript) if path.with_file_name(TS_CONFIG).is_file() => Ok(with_config(
            &path.with_file_name(TS_CONFIG),
            Language::JavaScript,
            &cx.workspace().root,
        )),
        Some(language) => Ok(Target {
            paths: Vec::new(),
            ..with_config(path, language, &cx.workspace().root)
        }),
        None if path.extension().is_some_and(|it| it == "json") => Ok(with_config(
            path,
            Language::JavaScript,
            &cx.workspace().root,
        )),
        None => Err(Error::invalid(format!(
            "`{file}` is neither a TypeScript config nor a manifest"
        ))
        .hint("types are checked a package at a time; name its directory")),
    }
}

fn with_config(config: &Path, language: Language, root: &Path) -> Target {
    Target {
        package: Package::at(config.parent().unwrap_or(root), language, root),
        paths: vec![config.into()],
    }
}
