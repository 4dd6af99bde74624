//! What benchmark tools record, as times in nanoseconds.

mod criterion;
mod go;

use std::collections::BTreeMap;

use serde_json::Value;
use wstack_api::{Context, ProjectPath, Result};

use crate::parse::{items, text, values};
use crate::report_file;

const UNKNOWN: &str =
    "it holds no results of Criterion, `go test -bench`, pytest-benchmark or Vitest";

#[derive(Default)]
pub struct Benchmarks {
    pub timings: BTreeMap<String, Timing>,
    /// What the report names and has no time for, such as a benchmark that failed.
    pub unmeasured: Vec<String>,
    /// How many have each name.
    namesakes: BTreeMap<String, usize>,
}

/// Of one operation, in nanoseconds.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub mean: f64,
    /// `None` for a single sample.
    pub spread: Option<f64>,
}

impl Benchmarks {
    /// Reads a report, or Criterion's folder. It blocks.
    pub fn read(path: &ProjectPath, cx: &Context) -> Result<Self> {
        if let Some(found) = criterion::in_folder(path, cx)? {
            return Ok(found);
        }
        report_file::read(path, cx, |text| match parse(text)? {
            found if !found.timings.is_empty() => Ok(found),
            found if found.unmeasured.is_empty() => Err(UNKNOWN.into()),
            _ => Err("its benchmarks failed, or have no times".into()),
        })
    }

    fn add(&mut self, name: &str, timing: Option<Timing>) {
        let Some(timing) = timing.filter(|it| it.mean.is_finite() && it.mean > 0.0) else {
            return self.unmeasured.push(name.into());
        };
        let (mut unique, count) = (
            name.to_owned(),
            self.namesakes.entry(name.into()).or_insert(1),
        );
        while self.timings.contains_key(&unique) {
            *count += 1;
            unique = format!("{name} #{count}");
        }
        self.timings.insert(unique, timing);
    }
}

fn parse(content: &str) -> Result<Benchmarks, String> {
    if !content.starts_with('{') {
        return go::parse(content);
    }
    if values(content.lines().next().unwrap_or_default()).any(|it| it["Action"].is_string()) {
        return go::parse_events(content);
    }
    let (report, mut found) = (report_file::json::<Value>(content)?, Benchmarks::default());
    if report["mean"]["point_estimate"].is_number() {
        found.add("the benchmark", criterion::timing(&report));
    }
    for it in items(&report["benchmarks"])
        .iter()
        .filter(|it| it["stats"].is_object())
    {
        let name = it["fullname"].as_str().unwrap_or(text(&it["name"]));
        found.add(name, PYTEST.timing(&it["stats"]));
    }
    for group in items(&report["files"])
        .iter()
        .flat_map(|file| items(&file["groups"]))
    {
        for it in items(&group["benchmarks"]) {
            found.add(
                &format!("{} > {}", text(&group["fullName"]), text(&it["name"])),
                VITEST.timing(it),
            );
        }
    }
    Ok(found)
}

/// What a tool calls its statistics, beside `mean` and `min`.
struct Statistics {
    nanoseconds_a_unit: f64,
    operations_a_second: &'static str,
    deviation: &'static str,
    upper_quartile: &'static str,
    samples: &'static str,
}

const PYTEST: Statistics = Statistics {
    nanoseconds_a_unit: 1e9,
    operations_a_second: "ops",
    deviation: "stddev",
    upper_quartile: "q3",
    samples: "rounds",
};

const VITEST: Statistics = Statistics {
    nanoseconds_a_unit: 1e6,
    operations_a_second: "hz",
    deviation: "sd",
    upper_quartile: "p75",
    samples: "sampleCount",
};

impl Statistics {
    fn timing(&self, figures: &Value) -> Option<Timing> {
        let time = |key: &str| Some(figures[key].as_f64()? * self.nanoseconds_a_unit);
        let mean =
            time("mean").or_else(|| Some(1e9 / figures[self.operations_a_second].as_f64()?))?;
        let samples = figures[self.samples].as_f64();
        let spread = time(self.deviation)
            .filter(|_| samples != Some(1.0))
            .map(|deviation| {
                // These tools time single calls, so a few pauses can lift the deviation far above
                // the mean.
                let bulk = time(self.upper_quartile)
                    .zip(time("min"))
                    .map(|(upper, least)| upper - least);
                let margin = samples.map(|count| 2.0 * deviation / count.sqrt());
                bulk.zip(margin)
                    .map_or(deviation, |(bulk, margin)| deviation.min(bulk.max(margin)))
            });
        Some(Timing { mean, spread })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, cuts, each_mutant, many};

    const VITEST_REPORT: &str =
        r#"{"files":[{"groups":[{"fullName":"a","benchmarks":[{"name":"b","hz":2,"sd":1}]}]}]}"#;
    const WHOLE: [&str; 3] = [
        VITEST_REPORT,
        r#"{"benchmarks":[{"name":"a","stats":{"mean":0.5,"min":0.4,"q3":0.6,"stddev":0.1,"rounds":5}}]}"#,
        r#"{"mean":{"point_estimate":12.5},"std_dev":{"point_estimate":1}}"#,
    ];
    const GO: [&str; 2] = [
        "pkg: m\nBenchmarkA-8 \t100\t12.5 ns/op\nBenchmarkA-8\nsaid é\n10 3 ops/s\n--- FAIL: BenchmarkB\nPASS\n",
        r#"{"Action":"output","Package":"m","Output":"BenchmarkA-8 100 12.5 µs/op\n"}"#,
    ];

    #[test]
    fn every_time_can_be_divided_by() {
        for sample in WHOLE.into_iter().chain(GO) {
            assert_eq!(parse(sample).unwrap().timings.len(), 1, "{sample}");
            each_mutant(&[sample], |text| {
                assert!(
                    parse(text)
                        .unwrap_or_default()
                        .timings
                        .values()
                        .all(|it| it.mean.is_finite() && it.mean > 0.0)
                );
            });
        }
    }

    #[test]
    fn a_cut_report_has_no_times() {
        for text in WHOLE.into_iter().flat_map(cuts) {
            assert!(parse(text).unwrap_or_default().timings.is_empty(), "{text}");
        }
    }

    #[test]
    fn any_number_of_namesakes_are_kept_apart() {
        let namesakes = many(|_| r#"{"name":"b","hz":2},"#.into());
        let report = VITEST_REPORT.replace(r#"{"name""#, &(namesakes + r#"{"name""#));
        assert_eq!(parse(&report).unwrap().timings.len(), MANY + 1);
    }
}
