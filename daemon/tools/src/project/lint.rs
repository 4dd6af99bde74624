use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Context, Plan, Presentation, Result, Tool};
use wstack_toolchain::{Language, Linter, Toolchain};

use super::changes::Watch;
use super::jobs::{self, Jobs, Wording};
use super::scope::Scope;
use super::{Project, diagnostics};
use crate::input::List;

const WORDING: Wording = Wording {
    not_done: "not checked",
    more: "name fewer `files` to see them",
};

/// Lints the project's code and lists each problem as `file:line:column: severity rule: message`.
/// Uses biome, eslint, ruff, clippy, golangci-lint or go vet, as each package asks.
#[derive(Deserialize, JsonSchema)]
pub struct Lint {
    /// Files, directories or globs. Every package by default.
    files: Option<List>,
    /// Apply the linter's safe fixes, and list what is left.
    #[serde(default)]
    fix: bool,
    /// Naming one leaves out the other languages.
    linter: Option<Choice>,
    /// Where to look for packages and `files`.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Choice {
    Auto,
    Biome,
    Eslint,
    Tslint,
    Ruff,
    Clippy,
    GolangciLint,
    GoVet,
}

impl Tool<Lint> for Project {
    const NAME: &str = "lint";
    const PRESENTATION: Presentation = Presentation::RUN;
    const TAGS: &[&str] = &["linter", "warnings", "static analysis"];

    async fn prepare(&self, input: Lint, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Lint {
        files,
        fix,
        linter,
        cwd,
    }: Lint,
    cx: &Context,
) -> Result<Plan<'static>> {
    let linter = linter.and_then(Choice::linter);
    let scope = Scope::new(cwd.as_deref(), files, cx)?;
    let mut targets = scope.targets(linter.map(Linter::language), Language::of)?;
    let choose = |tools: &Toolchain<'_>| match linter {
        Some(linter) => Ok(linter),
        None => Linter::for_files(&tools.package),
    };
    let passed_over = jobs::pass_over(&mut targets, cx, choose);
    let jobs = Jobs::new(&targets, cx, |tools, target| {
        choose(tools)?.lint_files(tools, &target.paths, fix)
    })?;
    Ok(jobs
        .state(scope.plan(fix), !fix, cx)
        .confirm_if(fix || !cx.is_trusted())
        .then(async move |cx| {
            let watch = match fix {
                true => Some(Watch::sources(targets, super::format::is_formattable, &cx).await?),
                false => None,
            };
            let output = jobs::report(jobs.run(&cx).await?, &WORDING, &cx, |it| {
                diagnostics::section(it, &cx)
            });
            let output = output.with_note(passed_over);
            match watch {
                Some(watch) => watch.report(output, &cx).await,
                None => Ok(output),
            }
        }))
}

impl Choice {
    fn linter(self) -> Option<Linter> {
        Some(match self {
            Self::Auto => return None,
            Self::Biome => Linter::Biome,
            Self::Eslint => Linter::Eslint,
            Self::Tslint => Linter::Tslint,
            Self::Ruff => Linter::Ruff,
            Self::Clippy => Linter::Clippy,
            Self::GolangciLint => Linter::GolangciLint,
            Self::GoVet => Linter::GoVet,
        })
    }
}
