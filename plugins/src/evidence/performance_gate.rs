use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::{
    Context, Counter, Effect, Error, ErrorKind, Host, Output, Plan, Plugin, ProjectPath, Registry,
    Result, Tool, blocking,
};
use wstack_toolchain::{Benchmarks, Timing};

use crate::outcome;
use crate::report::counted;

const MAX_SHOWN: usize = 25;

pub struct PerformanceGate {
    config: Config,
    comparisons: Counter,
    regressions: Counter,
}

/// Compares benchmark results with a baseline, and tells a slowdown from noise.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// By how many percent a benchmark's mean time may grow.
    #[default(10.0)]
    threshold_percent: f64,
}

impl Plugin for PerformanceGate {
    const NAME: &str = "performance-regression-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        if config.threshold_percent < 0.0 {
            return Err(Error::config("`thresholdPercent` is negative")
                .hint("give a percentage, such as 10"));
        }
        Ok(Self {
            config,
            comparisons: host.counter("comparisons"),
            regressions: host.counter("regressions"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Compare>();
    }
}

/// Says which benchmarks got slower, from results that are already on disk: Criterion's folder, the
/// output of `go test -bench`, `pytest --benchmark-json` or `vitest bench --outputJson`. A change
/// within the recorded spread is noise. It runs nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Compare {
    /// The new results; `bench-results.json` by default. For Criterion, `target/criterion`.
    results_path: Option<String>,
    /// The earlier results. For Criterion's `--save-baseline main`, `target/criterion/main`.
    /// Without it, benchmarks whose names end in `(old)` and `(new)` are paired.
    baseline_path: Option<String>,
    /// By how many percent a mean time may grow; the plugin's option by default.
    threshold_percent: Option<f64>,
}

impl Tool<Compare> for PerformanceGate {
    const NAME: &str = "perf_regression_status";
    const TAGS: &[&str] = &["benchmarks", "performance"];

    async fn prepare(&self, input: Compare, cx: &Context) -> Result<Plan<'_>> {
        let threshold = input
            .threshold_percent
            .unwrap_or(self.config.threshold_percent);
        if threshold < 0.0 {
            return Err(Error::invalid("`thresholdPercent` is negative")
                .hint("give a percentage, such as 10"));
        }
        let path =
            |given: Option<String>| given.filter(|it| !it.is_empty()).map(|it| cx.resolve(it));
        let results = path(input.results_path).unwrap_or_else(|| cx.resolve("bench-results.json"));
        let baseline = path(input.baseline_path);
        if baseline.as_ref() == Some(&results) {
            return Err(Error::invalid(format!(
                "`{results}` is both the results and the baseline"
            ))
            .hint("keep the results from before the change under another name"));
        }
        let plan = baseline.iter().fold(Plan::read(&results), |plan, it| {
            plan.and(Effect::Read(it.clone()))
        });
        Ok(plan.then(async move |cx| {
            let (mut passed, reader) = (String::new(), cx.clone());
            let check = async {
                let sides =
                    blocking(move || Sides::read(&results, baseline.as_ref(), &reader)).await?;
                let (text, slower) = sides.describe(threshold);
                self.comparisons.increment();
                self.regressions.add(slower as u64);
                passed.clone_from(&text);
                Ok((slower > 0).then_some(text))
            };
            Ok(Output::from(
                cx.verify(<Self as Plugin>::NAME, check)
                    .await?
                    .unwrap_or(passed),
            ))
        }))
    }
}

struct Sides {
    old: BTreeMap<String, Timing>,
    new: BTreeMap<String, Timing>,
    unmeasured: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Slower,
    /// Past the threshold, with no spread to hold it against.
    Unconfirmed,
    /// Past the threshold, and within the spread.
    Noisy,
    Faster,
    Same,
}

impl Sides {
    fn read(results: &ProjectPath, baseline: Option<&ProjectPath>, cx: &Context) -> Result<Self> {
        let read = |path| {
            Benchmarks::read(path, cx).map_err(|error| match error.kind {
                ErrorKind::NotFound => {
                    error.hint("run the benchmarks and save their results; this tool runs none")
                }
                _ => error,
            })
        };
        let Benchmarks {
            timings,
            unmeasured,
            ..
        } = read(results)?;
        let marked = |mark: &str| {
            let stem = |name: &str| {
                Some(
                    name.strip_suffix(mark)?
                        .trim_end_matches([' ', '_', '/', '>'])
                        .to_owned(),
                )
            };
            timings
                .iter()
                .filter_map(|(name, timing)| Some((stem(name)?, *timing)))
                .collect()
        };
        let sides = match baseline {
            Some(baseline) => Self {
                old: read(baseline)?.timings,
                new: timings,
                unmeasured,
            },
            None => Self {
                old: marked("(old)"),
                new: marked("(new)"),
                unmeasured,
            },
        };
        let example = |side: &BTreeMap<String, _>| side.keys().next().cloned().unwrap_or_default();
        match baseline {
            _ if sides.new.keys().any(|it| sides.old.contains_key(it)) => Ok(sides),
            Some(baseline) => Err(Error::invalid(format!(
                "`{results}` and `{baseline}` have no benchmark in common"
            ))
            .hint(format!(
                "their names are like `{}` and `{}`",
                example(&sides.new),
                example(&sides.old)
            ))),
            None => Err(Error::invalid(format!(
                "`{results}` has no pair of names that end in `(old)` and `(new)`"
            ))
            .hint("give the results from before the change as `baselinePath`")),
        }
    }

    /// The report, and how many got slower.
    fn describe(&self, threshold: f64) -> (String, usize) {
        let mut pairs = Vec::from_iter(
            self.new
                .iter()
                .filter_map(|(name, new)| Some((name, *self.old.get(name)?, *new))),
        );
        let size = |old: Timing, new: Timing| (new.mean / old.mean).ln().abs();
        pairs.sort_by(|a, b| size(b.1, b.2).total_cmp(&size(a.1, a.2)));
        let with = |change| {
            let chosen = pairs
                .iter()
                .filter(|(_, old, new)| Change::of(*old, *new, threshold) == change);
            Vec::from_iter(chosen.map(|(name, old, new)| {
                format!(
                    "  {name}: {} → {} ({:+.1}%)",
                    time(*old),
                    time(*new),
                    growth(*old, *new)
                )
            }))
        };
        let only = |side: &BTreeMap<String, _>, other: &BTreeMap<_, _>| {
            Vec::from_iter(
                side.keys()
                    .filter(|it| !other.contains_key(*it))
                    .map(|it| format!("  {it}")),
            )
        };
        let [slower, unconfirmed, noisy] =
            [Change::Slower, Change::Unconfirmed, Change::Noisy].map(with);
        let (count, unclear) = (slower.len(), unconfirmed.len() + noisy.len());
        let mut summary = format!(
            "{count} of {} slower by more than {threshold}%",
            counted(pairs.len(), "benchmark")
        );
        if unclear > 0 {
            summary += &format!(", and {unclear} unclear");
        }
        let sections = [
            ("Regressions:", slower),
            (
                "Unclear, since a single sample has no spread; record more, as with `-count=10`:",
                unconfirmed,
            ),
            ("Unclear, since the change is within the noise:", noisy),
            ("Faster:", with(Change::Faster)),
            (
                "Failed, or without a time:",
                self.unmeasured.iter().map(|it| format!("  {it}")).collect(),
            ),
            ("Only in the baseline:", only(&self.old, &self.new)),
            ("Only in the results:", only(&self.new, &self.old)),
        ];
        let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let text = sections.fold(summary + ".", |text, (heading, lines)| {
            text + "\n" + &outcome::list(heading, lines.into_iter(), MAX_SHOWN)
        });
        (text, count)
    }
}

impl Change {
    fn of(old: Timing, new: Timing, threshold: f64) -> Self {
        let noise = old.spread.unwrap_or(0.0) + new.spread.unwrap_or(0.0);
        let is_clear = (new.mean - old.mean).abs() > noise;
        // Rounding must not tip a growth of just the threshold.
        match (growth(old, new) * 1e6).round() / 1e6 {
            growth if growth < -threshold && is_clear => Self::Faster,
            growth if growth <= threshold => Self::Same,
            _ if !is_clear => Self::Noisy,
            _ if old.spread.is_none() || new.spread.is_none() => Self::Unconfirmed,
            _ => Self::Slower,
        }
    }
}

fn growth(old: Timing, new: Timing) -> f64 {
    100.0 * (new.mean - old.mean) / old.mean
}

/// Such as `130±2 µs`, to three figures.
fn time(Timing { mean, spread }: Timing) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units
        .into_iter()
        .find(|(scale, _)| mean >= *scale)
        .unwrap_or((1.0, "ns"));
    let decimals = [100.0, 10.0, 1.0]
        .iter()
        .take_while(|it| mean / scale < **it)
        .count();
    let spread = spread
        .map(|it| format!("±{:.decimals$}", it / scale))
        .unwrap_or_default();
    format!("{:.decimals$}{spread} {unit}", mean / scale)
}
