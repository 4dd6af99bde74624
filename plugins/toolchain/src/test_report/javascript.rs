//! Parses the JSON reports of vitest, jest and mocha.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wstack_api::with_slashes;

use crate::package::json_at;
use crate::parse::{self, items, number, text, values};
use crate::test_report::entry::{Coverage, Entry};

/// Reads vitest's output. It writes jest's report, which has no place for an error outside any
/// test, so those are read from what its other reporter prints.
pub(super) fn parse_vitest(stdout: &str, stderr: &str, base: &Path) -> Vec<Entry> {
    static STRAY_ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"⎯ (Uncaught Exception|Unhandled Rejection|Unhandled Error) ⎯+\n([^⎯]*)")
            .expect("a valid pattern")
    });
    let mut entries = parse_jest(stdout, base);
    for found in STRAY_ERROR.captures_iter(stderr) {
        let Thrown { message, detail } = Thrown::parse(found[2].trim(), base);
        entries.push(Entry::broken(&found[1].to_lowercase(), &message, &detail));
    }
    entries
}

/// Reads the output of `jest --json`.
pub(super) fn parse_jest(output: &str, base: &Path) -> Vec<Entry> {
    let report = find_report(output, r#"{"num"#);
    let mut entries = vec![
        Entry::Skipped(number(&report["numPendingTests"])),
        Entry::Skipped(number(&report["numTodoTests"])),
    ];
    for suite in items(&report["testResults"]) {
        entries.extend(parse_jest_suite(suite, base));
    }
    entries.extend(parse_istanbul(&report["coverageMap"], base));
    entries
}

fn parse_jest_suite(suite: &Value, base: &Path) -> Vec<Entry> {
    let file = relative(text(&suite["name"]), base);
    let mut entries = Vec::new();
    for test in items(&suite["assertionResults"]) {
        let name = text(&test["fullName"]);
        let errors = &test["failureMessages"];
        match text(&test["status"]) {
            "passed" => {
                let on_retry = number(&test["invocations"]) > 1 || !items(errors).is_empty();
                entries.push(Entry::passed(&file, name, on_retry));
            }
            "failed" => {
                let Thrown { message, detail } = Thrown::parse(text(&errors[0]), base);
                entries.push(Entry::failed(&file, name, &message, &detail));
            }
            _ => {}
        }
    }
    if suite["status"] == "failed" && !entries.iter().any(Entry::is_failure) {
        let Thrown { message, detail } = Thrown::parse(text(&suite["message"]), base);
        entries.push(Entry::broken(&format!("loading {file}"), &message, &detail));
    }
    entries
}

/// Reads the output of `mocha --reporter=json`.
pub(super) fn parse_mocha(output: &str, base: &Path) -> Vec<Entry> {
    let report = find_report(output, "{\n  \"stats\"");
    let mut entries = vec![Entry::Skipped(number(&report["stats"]["pending"]))];
    for test in items(&report["passes"]) {
        let file = relative(text(&test["file"]), base);
        let on_retry = number(&test["currentRetry"]) > 0;
        entries.push(Entry::passed(&file, text(&test["fullTitle"]), on_retry));
    }
    for test in items(&report["failures"]) {
        let file = relative(text(&test["file"]), base);
        let error = &test["err"];
        let stack = error["stack"].as_str().unwrap_or(text(&error["message"]));
        let Thrown { message, detail } = Thrown::parse(stack, base);
        entries.push(Entry::failed(
            &file,
            text(&test["fullTitle"]),
            &message,
            &detail,
        ));
    }
    entries
}

/// An error that JavaScript code has thrown.
struct Thrown {
    message: String,
    /// The message, and the first places of the stack that are in the project's own code.
    detail: String,
}

impl Thrown {
    fn parse(stack: &str, base: &Path) -> Self {
        static COLOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("a valid pattern"));
        const FOREIGN: [&str; 3] = ["node_modules", "node:", "(<anonymous>)"];
        let stack = COLOR.replace_all(stack, "");
        let mut parts = stack.split("\n    at ");
        let message = parts.next().unwrap_or_default().to_owned();
        let own_frames = parts.filter(|frame| !FOREIGN.iter().any(|sign| frame.contains(sign)));
        let mut detail = message.clone();
        for frame in own_frames.take(3) {
            detail.extend(["\nat ", frame]);
        }
        let prefix = format!("{}/", with_slashes(base));
        let detail = detail.replace("file://", "").replace(&prefix, "");
        Self { message, detail }
    }
}

/// Reads Istanbul's coverage of each file, and adds the total.
fn parse_istanbul(files: &Value, base: &Path) -> Vec<Entry> {
    let coverage = |name, covered: usize, all: usize| {
        let percent = 100.0 * covered as f64 / all as f64;
        Entry::Coverage(Coverage { name, percent })
    };
    let mut entries = Vec::new();
    let mut total_covered = 0;
    let mut total = 0;
    for (file, counts) in parse::entries(files) {
        let counts = counts.get("data").unwrap_or(counts);
        let Some(statements) = counts["s"].as_object() else {
            continue;
        };
        if statements.is_empty() {
            continue;
        }
        let covered = statements.values().filter(|runs| number(runs) > 0).count();
        total_covered += covered;
        total += statements.len();
        entries.push(coverage(
            Some(relative(file, base)),
            covered,
            statements.len(),
        ));
    }
    if total > 0 {
        entries.push(coverage(None, total_covered, total));
    }
    entries
}

/// Finds the report that begins with `start`. Tests print to standard output too, before the
/// report, and a config may send the report to a file instead.
fn find_report(output: &str, start: &str) -> Value {
    if let Some(position) = output.rfind(start)
        && let Some(report) = values(&output[position..]).next()
        && (report.get("testResults").is_some() || report.get("stats").is_some())
    {
        return report;
    }
    let mut lines = output.lines().rev();
    match lines.find_map(|line| line.strip_prefix("JSON report written to ")) {
        Some(file) => json_at(Path::new(file)),
        None => Value::Null,
    }
}

fn relative(file: &str, base: &Path) -> String {
    let file = Path::new(file);
    with_slashes(file.strip_prefix(base).unwrap_or(file))
}
