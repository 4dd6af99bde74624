use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Error, Plan, Result, Tool};
use wstack_toolchain::{Advisory, Auditor, Risk};

use super::changes::Watch;
use super::jobs::{self, Jobs, Section, Wording};
use super::outdated::Names;
use super::scope::Scope;
use super::{ASKS_ONLY, Project};
use crate::input::List;
use crate::text::counted;

const WORDING: Wording = Wording {
    not_done: "not audited",
    more: "narrow the list with `level` or `packages`",
};

/// Lists the known security vulnerabilities (CVEs, advisories) of the project's dependencies,
/// gravest first. Uses the audit of npm, pnpm, yarn or bun, pip-audit, cargo audit or govulncheck.
#[derive(Deserialize, JsonSchema)]
pub struct Audit {
    /// The lowest severity to list. Advisories without a rating are always listed. Not with `fix`.
    level: Option<Level>,
    /// Have npm or pnpm upgrade what it can, and list what is left.
    #[serde(default)]
    fix: bool,
    /// List only the advisories of these packages. Not with `fix`.
    packages: Option<List>,
    /// Where to look for packages.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    Low,
    Moderate,
    High,
    Critical,
}

impl Tool<Audit> for Project {
    const NAME: &str = "audit";
    const ACCESS: Access = ASKS_ONLY;
    const TAGS: &[&str] = &["vulnerable", "security", "vulnerability", "dependency"];

    async fn prepare(&self, input: Audit, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Audit {
        level,
        fix,
        packages,
        cwd,
    }: Audit,
    cx: &Context,
) -> Result<Plan<'static>> {
    let names = Names::new(packages);
    if fix && (level.is_some() || !names.is_empty()) {
        return Err(Error::invalid(
            "`fix` upgrades all that it can, whatever `level` and `packages` say",
        )
        .hint("leave them out, or `install` the versions that you want"));
    }
    let lowest = level.map_or(Risk::Low, |level| match level {
        Level::Low => Risk::Low,
        Level::Moderate => Risk::Moderate,
        Level::High => Risk::High,
        Level::Critical => Risk::Critical,
    });
    let targets = Scope::new(cwd.as_deref(), None, cx)?.whole_packages()?;
    let jobs = Jobs::new(&targets, cx, |tools, _| Auditor::new(tools)?.audit(fix))?;
    Ok(jobs
        .state(Plan::new(), !fix, cx)
        .confirm_if(fix)
        .then(async move |cx| {
            let watch = Watch::dependencies(targets, &cx).await?;
            let output = jobs::report(jobs.run(&cx).await?, &WORDING, &cx, |it| {
                section(it, lowest, &names)
            });
            if fix {
                watch.report(output, &cx).await
            } else {
                Ok(output)
            }
        }))
}

fn section(mut found: Vec<Advisory>, lowest: Risk, names: &Names) -> Section {
    let total = found.len();
    found.retain(|it| it.risk.is_none_or(|risk| risk >= lowest) && names.admit(&it.package));
    let summary = match (total, total - found.len()) {
        (0, _) => "no known vulnerabilities".into(),
        (_, 0) => counted(total, "advisory"),
        (_, others) => {
            format!(
                "{}, and {others} outside `level` or `packages`",
                counted(found.len(), "advisory")
            )
        }
    };
    let describe = |Advisory {
                        package,
                        version,
                        id,
                        risk,
                        title,
                        remedy,
                        ..
                    }: &Advisory| {
        format!(
            "{} {package} {version}: {id}: {title} [{remedy}]",
            risk.map_or("unrated", Risk::name)
        )
    };
    Section {
        summary,
        entries: found.iter().map(describe).collect(),
        failed: !found.is_empty(),
    }
}
