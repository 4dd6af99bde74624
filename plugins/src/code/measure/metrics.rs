use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::flow::{Function, Lines, Measures};
use wstack_analysis::{Facet, Files, Index, Source, extensions, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::{Context, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding, counted};

const RULE: &str = "complexity";
const FUNCTIONS_SHOWN: usize = 20;
/// A new function has nothing to be worse than, so it is mentioned only above McCabe's limit.
const HIGH_COMPLEXITY: u32 = 10;

pub struct CodeMetrics {
    index: Arc<Index>,
    selection: Selection,
    max_files: usize,
    reporter: Reporter,
}

/// Measures the size and complexity of code, and says when an edit makes a function more complex.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to measure.
    #[default(extensions())]
    extensions: Vec<String>,
    /// The most files to list. The totals and the ranking of functions still cover all.
    #[default(50)]
    max_files: usize,
}

impl Plugin for CodeMetrics {
    const NAME: &str = "code-metrics";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            index: host.project_shared(),
            selection: Selection::new(&config.extensions, &usual_excluded_folders()),
            max_files: config.max_files,
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Measure>()
            .status_tool("metrics_status");
    }
}

/// Counts code, comment and blank lines and functions, and ranks functions by cyclomatic complexity
/// and nesting.
#[derive(Deserialize, JsonSchema)]
struct Measure {
    /// A file or a folder. By default, the whole project.
    path: Option<String>,
}

impl Tool<Measure> for CodeMetrics {
    const NAME: &str = "measure_code_metrics";

    async fn prepare(&self, Measure { path }: Measure, cx: &Context) -> Result<Plan<'_>> {
        let (scope, max_files) = (Scope::new(path.as_deref(), cx)?, self.max_files);
        Ok(scope.plan().then(async move |cx| {
            let files = self
                .index
                .files::<Measures>(&cx, scope.filter(&self.selection))
                .await?;
            scope.expect_files(files.found.len(), &files.gaps)?;
            off_thread(move || {
                let gaps = report::gap_lines(&files.gaps, &cx);
                let parts = [
                    vec![totals(&files)],
                    ranking(&files, &cx),
                    sizes(&files, max_files, &cx),
                    gaps,
                ];
                Ok(parts.concat().join("\n").into())
            })
            .await
        }))
    }
}

fn size(
    Lines {
        code,
        comment,
        blank,
    }: Lines,
    functions: usize,
) -> String {
    format!(
        "{code} code, {comment} comment and {blank} blank lines, {}",
        counted(functions, "function")
    )
}

fn totals(files: &Files<Arc<Measures>>) -> String {
    let mut lines = Lines::default();
    files.iter().for_each(|(_, it)| lines += it.lines);
    let functions = files.iter().flat_map(|(_, it)| &it.functions);
    let (count, sum) = (
        functions.clone().count(),
        functions.map(|it| f64::from(it.complexity)).sum::<f64>(),
    );
    let mean = if count == 0 {
        String::new()
    } else {
        format!(" of mean complexity {:.1}", sum / count as f64)
    };
    format!(
        "{}: {}{mean}.",
        counted(files.found.len(), "file"),
        size(lines, count)
    )
}

fn ranking(files: &Files<Arc<Measures>>, cx: &Context) -> Vec<String> {
    let mut all: Vec<_> = files
        .iter()
        .flat_map(|(path, it)| it.functions.iter().map(move |it| (path, it)))
        .collect();
    all.sort_by_key(|(_, it)| Reverse((it.complexity, it.nesting)));
    let describe = |&(path, it): &(&Arc<str>, &Function)| {
        let Function {
            title,
            complexity,
            nesting,
            first_line,
            last_line,
            ..
        } = it;
        let message = format!(
            "{title} has complexity {complexity} and nesting {nesting}, in lines {first_line}-{last_line}"
        );
        Finding::new(path, *first_line, RULE, message)
    };
    let worst: Vec<_> = all.iter().take(FUNCTIONS_SHOWN).map(describe).collect();
    section(
        "Most complex functions",
        report::lines(&worst, FUNCTIONS_SHOWN, cx),
        all.len(),
    )
}

fn sizes(files: &Files<Arc<Measures>>, limit: usize, cx: &Context) -> Vec<String> {
    let mut all: Vec<_> = files.iter().collect();
    all.sort_by_key(|(_, it)| Reverse(it.lines.code));
    let describe = |&(path, it): &(&Arc<str>, &Arc<Measures>)| {
        let worst = it.functions.iter().map(|it| it.complexity).max();
        let worst = worst
            .map(|it| format!(", highest complexity {it}"))
            .unwrap_or_default();
        format!(
            "{}: {}{worst}",
            report::shown(path, cx),
            size(it.lines, it.functions.len())
        )
    };
    section(
        "Largest files",
        all.iter().take(limit).map(describe).collect(),
        all.len(),
    )
}

fn section(heading: &str, lines: Vec<String>, measured: usize) -> Vec<String> {
    let cut = if lines.len() < measured {
        format!(", {} of {measured} measured", lines.len())
    } else {
        String::new()
    };
    (measured > 0)
        .then(|| format!("{heading}{cut}:"))
        .into_iter()
        .chain(lines)
        .collect()
}

impl Hook<AfterTool> for CodeMetrics {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let changes = Change::made(call, cx, |it| {
            self.selection.admits(it) && Measures::wants(it)
        })
        .await?;
        let introduced = Introduced::comparing(changes, |before: Option<&Source>, after| {
            worsened(
                &after.path,
                &before.map(Measures::of).unwrap_or_default(),
                &Measures::of(after),
            )
        })
        .await?;
        let heading = "This change made functions more complex:";
        Ok(self
            .reporter
            .verdict(heading, &introduced, FUNCTIONS_SHOWN, Severity::Warn, cx))
    }
}

fn worsened(path: &str, before: &Measures, after: &Measures) -> Vec<Finding> {
    let mut by_title = BTreeMap::<&str, [Vec<&Function>; 2]>::new();
    for (side, measures) in [before, after].into_iter().enumerate() {
        measures
            .functions
            .iter()
            .for_each(|it| by_title.entry(&it.title).or_default()[side].push(it));
    }
    let (mut found, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for [mut old, mut new] in by_title.into_values() {
        // Closures share a title, so those with unchanged figures are paired first.
        new.retain(|it| {
            take(&mut old, |old| {
                (old.complexity, old.nesting) == (it.complexity, it.nesting)
            })
            .is_none()
        });
        if old.len() == new.len() {
            found.extend(
                old.into_iter()
                    .zip(new)
                    .filter_map(|(old, new)| Some((new, growth(old, new)?))),
            );
        } else {
            removed.extend(old);
            added.extend(new);
        }
    }
    for new in added
        .into_iter()
        .filter(|it| it.complexity > HIGH_COMPLEXITY)
    {
        let was_renamed = take(&mut removed, |old| old.complexity >= new.complexity).is_some();
        found.extend((!was_renamed).then(|| {
            (
                new,
                format!(
                    "new, with complexity {} and nesting {}",
                    new.complexity, new.nesting
                ),
            )
        }));
    }
    found.sort_by_key(|(it, _)| Reverse(it.complexity));
    found
        .into_iter()
        .map(|(it, how)| Finding::new(path, it.first_line, RULE, format!("{}: {how}", it.title)))
        .collect()
}

fn take<'a>(
    from: &mut Vec<&'a Function>,
    fits: impl Fn(&Function) -> bool,
) -> Option<&'a Function> {
    from.iter()
        .position(|it| fits(it))
        .map(|at| from.remove(at))
}

fn growth(old: &Function, new: &Function) -> Option<String> {
    let figures = [
        ("complexity", old.complexity, new.complexity),
        ("nesting", old.nesting, new.nesting),
    ];
    let grown = figures.iter().filter(|(_, old, new)| new > old);
    let grown: Vec<_> = grown
        .map(|(what, old, new)| format!("{what} rose from {old} to {new}"))
        .collect();
    (!grown.is_empty()).then(|| grown.join(", "))
}
