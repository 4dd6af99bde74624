use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Context, Plan, Result, Tool};
use wstack_toolchain::{Outdated as Row, Updates};

use super::Project;
use super::jobs::{self, Jobs, Section, Wording};
use super::scope::Scope;
use crate::input::List;
use crate::text::counted;

const WORDING: Wording = Wording {
    not_done: "not checked",
    more: "name some with `check`",
};

/// Lists the project's dependencies that have newer versions to upgrade to: the current one, the
/// newest that the manifest allows (wanted), and the latest. Asks the package manager.
#[derive(Deserialize, JsonSchema)]
pub struct Outdated {
    /// `list` by default.
    format: Option<Layout>,
    /// Also list deprecated packages that are up to date. Only for npm, pnpm and go.
    #[serde(default)]
    include_deprecated: bool,
    /// List only these packages.
    check: Option<List>,
    /// Where to look for packages.
    cwd: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Layout {
    List,
    Table,
}

/// Names of packages, which registries compare without regard to case, `-`, `_` and `.`. None
/// stands for all.
pub struct Names(Vec<String>);

impl Names {
    pub fn new(names: Option<List>) -> Self {
        Self(
            List::entries(names)
                .iter()
                .map(|it| Self::normalised(it))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn admit(&self, name: &str) -> bool {
        self.is_empty() || self.0.contains(&Self::normalised(name))
    }

    fn normalised(name: &str) -> String {
        name.to_lowercase().replace(['_', '.'], "-")
    }
}

impl Tool<Outdated> for Project {
    const NAME: &str = "outdated";
    const TAGS: &[&str] = &["dependency", "update", "version"];

    async fn prepare(&self, input: Outdated, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Outdated {
        format,
        include_deprecated,
        check,
        cwd,
    }: Outdated,
    cx: &Context,
) -> Result<Plan<'static>> {
    let (targets, names) = (
        Scope::new(cwd.as_deref(), None, cx)?.whole_packages()?,
        Names::new(check),
    );
    let jobs = Jobs::new(&targets, cx, |tools, _| {
        Updates::task(tools, include_deprecated)
    })?;
    // A repository's config can have a package manager run its code, or send a token to a registry
    // of its choice.
    Ok(jobs
        .state(Plan::new(), true, cx)
        .confirm_if(!cx.is_trusted())
        .then(async move |cx| {
            Ok(jobs::report(jobs.run(&cx).await?, &WORDING, &cx, |it| {
                section(it, &names, format)
            }))
        }))
}

fn section(
    Updates {
        packages: mut rows,
        may_be_incomplete,
    }: Updates,
    names: &Names,
    layout: Option<Layout>,
) -> Section {
    let total = rows.len();
    rows.retain(|it| names.admit(&it.name));
    let summary = match (total, total - rows.len()) {
        (0, _) if may_be_incomplete => {
            "named no outdated package, which it also does when its registry fails".into()
        }
        (0, _) => "everything is up to date".into(),
        (_, 0) => format!("{} outdated", counted(total, "package")),
        (_, others) => format!(
            "{} outdated, and {others} outside `check`",
            counted(rows.len(), "package")
        ),
    };
    let entries = match layout {
        Some(Layout::Table) if !rows.is_empty() => table(&rows),
        _ => rows.iter().map(line).collect(),
    };
    Section {
        summary,
        entries,
        failed: false,
    }
}

fn line(row: &Row) -> String {
    let versions = [
        ("current", current(row)),
        ("wanted", &row.wanted),
        ("latest", &row.latest),
    ];
    let versions = versions
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(what, version)| format!("{what} {version}"));
    format!(
        "{}: {}{}",
        row.name,
        Vec::from_iter(versions).join(", "),
        remarks(row)
    )
}

fn table(rows: &[Row]) -> Vec<String> {
    let heading = (["package", "current", "wanted", "latest"], String::new());
    let cells = rows
        .iter()
        .map(|it| ([&it.name, current(it), &it.wanted, &it.latest], remarks(it)));
    let cells: Vec<_> = [heading].into_iter().chain(cells).collect();
    let widths =
        [0, 1, 2, 3].map(|column| cells.iter().map(|it| it.0[column].len()).max().unwrap_or(0));
    let line = |(cells, remarks): &([&str; 4], String)| {
        let padded = cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{:width$}", if cell.is_empty() { "-" } else { cell }));
        format!("{}{remarks}", Vec::from_iter(padded).join("  ").trim_end())
    };
    cells.iter().map(line).collect()
}

fn current(row: &Row) -> &str {
    if row.current.is_empty() {
        "missing"
    } else {
        &row.current
    }
}

fn remarks(row: &Row) -> String {
    let deprecated = row.deprecated.as_deref().map(|reason| match reason {
        "" => " [deprecated]".into(),
        reason => format!(" [deprecated: {reason}]"),
    });
    format!(
        "{}{}",
        if row.is_indirect { " [indirect]" } else { "" },
        deprecated.unwrap_or_default()
    )
}
