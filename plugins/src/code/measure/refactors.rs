use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_analysis::flow::{Function, Mark, MarkKind, Measures};
use wstack_analysis::{Facet, Index, Source, extensions, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use crate::code::changes::{Change, Introduced, Reporter, Severity, newly};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding};

const LONG_FUNCTION: &str = "long-function";
const DEEP_NESTING: &str = "deep-nesting";
const MANY_PARAMETERS: &str = "many-parameters";

pub struct RefactorSuggester {
    index: Arc<Index>,
    selection: Selection,
    rules: Rules,
    max_suggestions: usize,
    reporter: Reporter,
}

/// Points at long functions, deep nesting, long parameter lists, magic numbers and leftover debug
/// output.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to look at.
    #[default(extensions())]
    extensions: Vec<String>,
    /// The most suggestions to list.
    #[default(20)]
    max_suggestions: usize,
    /// The most that a function may have. Each limit is at least 1.
    rules: Rules,
}

#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    /// Lines of code. Comments, blank lines and the insides of data literals do not count.
    #[default(Limit(50))]
    long_function_lines: Limit,
    /// Parameters that can be passed by position, without `self` or a receiver.
    #[default(Limit(5))]
    max_params: Limit,
    /// Branches and loops within one another.
    #[default(Limit(3))]
    max_nesting: Limit,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
struct Limit(u32);

impl TryFrom<u32> for Limit {
    type Error = &'static str;

    fn try_from(most: u32) -> Result<Self, Self::Error> {
        if most > 0 {
            Ok(Self(most))
        } else {
            Err("must be at least 1; a high limit turns a rule off")
        }
    }
}

impl Plugin for RefactorSuggester {
    const NAME: &str = "refactor-suggester";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            index: host.project_shared(),
            selection: Selection::new(&config.extensions, &usual_excluded_folders()),
            rules: config.rules,
            max_suggestions: config.max_suggestions,
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Suggest>()
            .status_tool("refactor_status");
    }
}

/// Suggests refactorings, the worst first: for long functions, deep nesting, long parameter lists,
/// magic numbers and leftover debug output.
#[derive(Deserialize, JsonSchema)]
struct Suggest {
    /// A file or a folder. By default, the whole project.
    path: Option<String>,
}

impl Tool<Suggest> for RefactorSuggester {
    const NAME: &str = "suggest_refactors";

    async fn prepare(&self, Suggest { path }: Suggest, cx: &Context) -> Result<Plan<'_>> {
        let (scope, rules, limit) = (
            Scope::new(path.as_deref(), cx)?,
            self.rules,
            self.max_suggestions,
        );
        Ok(scope.plan().then(async move |cx| {
            let files = self
                .index
                .files::<Measures>(&cx, scope.filter(&self.selection))
                .await?;
            scope.expect_files(files.found.len(), &files.gaps)?;
            off_thread(move || {
                let findings = worst_first(
                    files
                        .iter()
                        .flat_map(|(path, it)| rules.apply(path, it))
                        .collect(),
                );
                Ok(report::output(
                    &findings,
                    limit,
                    files.found.len(),
                    &files.gaps,
                    &cx,
                ))
            })
            .await
        }))
    }
}

impl Hook<AfterTool> for RefactorSuggester {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let changes = Change::made(call, cx, |it| {
            self.selection.admits(it) && Measures::wants(it)
        })
        .await?;
        let rules = self.rules;
        let check =
            move |source: &Source| worst_first(rules.apply(&source.path, &Measures::of(source)));
        let compare = move |before: Option<&Source>, after: &Source| {
            apart_from_renames(before.map(check).unwrap_or_default(), check(after))
        };
        let introduced = Introduced::comparing(changes, compare).await?;
        let heading = "This change brought in code that is worth cleaning up:";
        Ok(self.reporter.verdict(
            heading,
            &introduced,
            self.max_suggestions,
            Severity::Warn,
            cx,
        ))
    }
}

/// The new findings. A function's finding that takes the line of a vanished one is that one, under
/// another name.
fn apart_from_renames(before: Vec<Finding>, after: Vec<Finding>) -> Vec<Finding> {
    let mut vanished = newly(after.clone(), before.clone());
    vanished.retain(|it| [LONG_FUNCTION, DEEP_NESTING, MANY_PARAMETERS].contains(&it.rule));
    let mut new = newly(before, after);
    new.retain(|it| {
        !vanished
            .iter()
            .any(|old| (old.rule, old.line) == (it.rule, it.line))
    });
    new
}

struct Suggestion {
    finding: Finding,
    /// How many times the limit it is. Spots that have no limit get a figure that ranks them among
    /// those.
    weight: f64,
}

fn worst_first(mut all: Vec<Suggestion>) -> Vec<Finding> {
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    all.into_iter().map(|it| it.finding).collect()
}

impl Rules {
    fn apply(self, path: &str, measures: &Measures) -> Vec<Suggestion> {
        let functions = measures
            .functions
            .iter()
            .zip(self.lengths(&measures.functions));
        let mut numbers = HashSet::new();
        let is_first = |it: &&Mark| {
            it.kind != MarkKind::MagicNumber || numbers.insert((it.function, it.text.clone()))
        };
        (functions
            .filter(|(it, _)| !it.is_test)
            .flat_map(|(it, lines)| self.exceeded_by(path, it, lines)))
        .chain(
            measures
                .marks
                .iter()
                .filter(is_first)
                .map(|it| spot(path, it)),
        )
        .collect()
    }

    /// A closure's lines count for the function around it, unless it is too long by itself.
    fn lengths(self, functions: &[Function]) -> Vec<u32> {
        let mut lengths: Vec<_> = functions.iter().map(|it| it.own_lines).collect();
        for (at, function) in functions.iter().enumerate().rev() {
            if let Some(parent) = function
                .parent
                .filter(|_| !function.is_named && lengths[at] <= self.long_function_lines.0)
            {
                lengths[parent] += lengths[at] - 1;
            }
        }
        lengths
    }

    fn exceeded_by(self, path: &str, function: &Function, lines: u32) -> Vec<Suggestion> {
        let Function {
            title,
            first_line,
            last_line,
            nesting,
            deepest_line,
            ..
        } = function;
        let (mut found, parameters) = (Vec::new(), function.parameters.unwrap_or(0));
        let mut check = |rule, figure: u32, limit: u32, what: &str, advice: &dyn Fn() -> String| {
            if figure > limit {
                let message = format!(
                    "{title} (lines {first_line}-{last_line}) has {figure} {what}, over {limit}; {}",
                    advice()
                );
                let finding = Finding::new(path, *first_line, rule, message).about(&**title);
                found.push(Suggestion {
                    finding,
                    weight: f64::from(figure) / f64::from(limit),
                });
            }
        };
        // A flat switch is a table, which gains nothing from being split.
        let lines = if function.is_one_switch && *nesting == 1 {
            0
        } else {
            lines
        };
        check(
            LONG_FUNCTION,
            lines,
            self.long_function_lines.0,
            "lines of code",
            &|| match function.largest_part {
                Some((first, last)) => {
                    format!("extract a function, starting with lines {first}-{last}")
                }
                None => "split it into a function for each step".into(),
            },
        );
        check(
            DEEP_NESTING,
            *nesting,
            self.max_nesting.0,
            "levels of nesting",
            &|| {
                format!("return or continue early, or extract the block around line {deepest_line}")
            },
        );
        check(
            MANY_PARAMETERS,
            parameters,
            self.max_params.0,
            "parameters",
            &|| "pass those that belong together as one value with named fields".into(),
        );
        found
    }
}

fn spot(path: &str, mark: &Mark) -> Suggestion {
    let (text, code) = (&mark.text, headline(&mark.code, 80));
    let (rule, weight, message) = match mark.kind {
        MarkKind::Debugger => (
            "debug-output",
            2.0,
            format!("`{code}` is left from debugging; remove it"),
        ),
        MarkKind::Print => (
            "debug-output",
            1.0,
            format!("`{code}` looks left from debugging; remove it, or use a logger"),
        ),
        MarkKind::MagicNumber => (
            "magic-number",
            0.5,
            format!("{text} in `{code}` is unexplained; make it a named constant"),
        ),
    };
    let subject = if mark.kind == MarkKind::MagicNumber {
        text
    } else {
        &mark.code
    };
    Suggestion {
        finding: Finding::new(path, mark.line, rule, message).about(&**subject),
        weight,
    }
}
