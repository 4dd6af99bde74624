//! What `go test -bench` prints: a line for each sample, such as
//! `BenchmarkAdd-8  1000  12.5 ns/op`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Benchmarks, Timing};
use crate::parse::text;
use crate::report_file::json;

/// With `-json`, which may split a line over several events.
pub fn parse_events(events: &str) -> Result<Benchmarks, String> {
    let mut printed = BTreeMap::<String, String>::new();
    for line in events.lines().filter(|it| it.starts_with('{')) {
        let event: Value = json(line)?;
        printed
            .entry(text(&event["Package"]).into())
            .or_default()
            .push_str(text(&event["Output"]));
    }
    parse(&String::from_iter(printed.into_values()))
}

pub fn parse(output: &str) -> Result<Benchmarks, String> {
    let (mut found, mut package) = (Benchmarks::default(), "");
    let mut samples = BTreeMap::<_, Vec<f64>>::new();
    // What a benchmark prints comes between its name and its figures.
    let mut awaited = None;
    for line in output.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let figures = match words[..] {
            ["pkg:", name] => {
                package = name;
                continue;
            }
            [.., "---", "FAIL:", name] | ["FAIL", name, ..] => {
                found.unmeasured.push(name.into());
                awaited = None;
                continue;
            }
            ["PASS" | "ok", ..] => {
                awaited = None;
                continue;
            }
            [name, ref figures @ ..] if name.starts_with("Benchmark") => {
                awaited = Some(name);
                figures
            }
            ref figures => figures,
        };
        if let Some((name, time)) = awaited.zip(nanoseconds(figures)) {
            samples.entry((package, name)).or_default().push(time);
            awaited = None;
        }
    }
    if awaited.is_some() && !samples.is_empty() {
        return Err("it is cut off".into());
    }
    // The number of processors differs between machines, and tells nothing apart if all have the
    // same.
    let first = samples.keys().next().and_then(|(_, name)| processors(name));
    let shared = first.filter(|_| samples.keys().all(|(_, name)| processors(name) == first));
    for ((package, name), times) in &samples {
        let name = &name[..name.len() - shared.map_or(0, str::len)];
        let name = if package.is_empty() {
            name.into()
        } else {
            format!("{package}.{name}")
        };
        found.add(&name, Some(timing(times)));
    }
    Ok(found)
}

/// `-8` for `BenchmarkAdd-8`.
fn processors(name: &str) -> Option<&str> {
    Some(&name[name.rfind('-')?..]).filter(|it| it[1..].parse::<u32>().is_ok())
}

/// A count of iterations, then values with their units. A rate counts only where there is no time.
fn nanoseconds(figures: &[&str]) -> Option<f64> {
    let (iterations, metrics) = figures.split_first()?;
    iterations.parse::<u64>().ok()?;
    let value = |units: &[&str]| {
        metrics
            .as_chunks()
            .0
            .iter()
            .find(|[_, unit]| units.contains(unit))?[0]
            .parse::<f64>()
            .ok()
    };
    let times = [
        ("ns/op", 1.0),
        ("us/op", 1e3),
        ("µs/op", 1e3),
        ("ms/op", 1e6),
        ("sec/op", 1e9),
    ];
    let time = times
        .iter()
        .find_map(|(unit, scale)| Some(value(&[unit])? * scale));
    time.or_else(|| Some(1e9 / value(&["ops/s", "ops/sec", "op/s"])?))
}

fn timing(samples: &[f64]) -> Timing {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|it| (it - mean).powi(2)).sum();
    Timing {
        mean,
        spread: (samples.len() > 1).then(|| (squares / (count - 1.0)).sqrt()),
    }
}
