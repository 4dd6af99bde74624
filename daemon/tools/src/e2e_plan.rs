//! Finds a project's end-to-end suites by reading their files. Nothing of the project is run.

mod config;
mod specs;
mod suite;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_analysis::off_thread;
use wstack_api::{Context, Error, Output, Plan, ProjectPath, Result, Tool};

use self::suite::{Framework, Suite};
use crate::browser::Browser;
use crate::{input, walk};

const MAX_SUITES: usize = 20;

/// Finds the project's Playwright and Cypress end-to-end (e2e) tests: their configs, web servers,
/// spec files and the exact command that runs them. It reads files and runs nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct E2ePlan {
    /// The directory to look in; the session's by default.
    cwd: Option<String>,
    /// `all` by default.
    framework: Option<Wanted>,
    /// How many directories down to look for configs; 5 by default.
    #[schemars(range(max = 8))]
    max_depth: Option<usize>,
    /// With false, specs are only counted.
    include_specs: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Wanted {
    All,
    Playwright,
    Cypress,
}

impl Tool<E2ePlan> for Browser {
    const NAME: &str = "e2e_plan";
    const TAGS: &[&str] = &["test", "e2e", "playwright", "cypress"];

    async fn prepare(&self, plan: E2ePlan, cx: &Context) -> Result<Plan<'_>> {
        if let Some(depth @ 9..) = plan.max_depth {
            return Err(
                Error::invalid(format!("`maxDepth` is {depth}, and must be 0 to 8"))
                    .hint("start further down with `cwd`"),
            );
        }
        let directory = input::directory(plan.cwd.as_deref(), cx)?;
        Ok(Plan::read(&directory).then(|cx| off_thread(move || plan.run(&directory, &cx))))
    }
}

impl E2ePlan {
    fn run(&self, directory: &ProjectPath, cx: &Context) -> Result<Output> {
        let (frameworks, names): (&[_], _) = match self.framework.unwrap_or(Wanted::All) {
            Wanted::All => (
                &[Framework::Playwright, Framework::Cypress],
                "Playwright or Cypress",
            ),
            Wanted::Playwright => (&[Framework::Playwright], "Playwright"),
            Wanted::Cypress => (&[Framework::Cypress], "Cypress"),
        };
        let depth = self.max_depth.unwrap_or(5);
        let is_near = |file: &PathBuf| {
            file.components().count() <= directory.absolute().components().count() + depth + 1
        };
        let files: Vec<_> = walk::files(directory, None, cx)?.filter(is_near).collect();
        let found: Vec<_> = frameworks
            .iter()
            .flat_map(|framework| places(*framework, &files, cx))
            .collect();
        if found.is_empty() {
            return Ok(format!(
                "No {names} suite is in `{directory}` or within {depth} directories below it."
            )
            .into());
        }
        let list_specs = self.include_specs.unwrap_or(true);
        let described = found
            .iter()
            .take(MAX_SUITES)
            .map(|suite| suite.describe(list_specs, cx));
        let more = found.len().checked_sub(MAX_SUITES).filter(|more| *more > 0);
        Ok(
            Output::from(described.collect::<Result<Vec<_>>>()?.join("\n")).with_note(
                more.map(|more| {
                    format!("{more} more suites left out; narrow the search with `cwd`")
                }),
            ),
        )
    }
}

/// Returns a suite for each config, and for each package that depends on the framework and has no
/// config in or below it.
fn places(framework: Framework, files: &[PathBuf], cx: &Context) -> Vec<Suite> {
    let name = |file: &Path| {
        file.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let configs: BTreeSet<_> = files
        .iter()
        .filter(|file| framework.is_config(&name(file)) && cx.may_read(file))
        .collect();
    let packages = files
        .iter()
        .filter(|file| file.ends_with("package.json"))
        .filter_map(|file| file.parent());
    let bare = packages.filter(|package| {
        !configs.iter().any(|config| config.starts_with(package))
            && framework.is_used_by(package, cx)
    });
    let configured = configs.iter().filter_map(|config| {
        Some(Suite::read(
            framework,
            config.parent()?,
            Some(name(config)),
            cx,
        ))
    });
    configured
        .chain(bare.map(|package| Suite::read(framework, package, None, cx)))
        .collect()
}
