use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wstack_api::with_slashes;

use super::{Coverage, TestReport};
use crate::package::json_at;
use crate::parse::{entries, items, number, text, values};

impl TestReport {
    /// It writes jest's report, which has no place for an error outside any test. Its other
    /// reporter prints those.
    pub(super) fn vitest(&mut self, ran: &crate::Ran, base: &Path) {
        static STRAY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"⎯ (Uncaught Exception|Unhandled Rejection|Unhandled Error) ⎯+\n([^⎯]*)")
                .expect("a valid pattern")
        });
        self.jest(&ran.stdout, base);
        for found in STRAY.captures_iter(&ran.stderr) {
            self.threw(None, &found[1].to_lowercase(), found[2].trim(), base);
        }
    }
    pub(super) fn jest(&mut self, output: &str, base: &Path) {
        let report = report_in(output, r#"{"num"#);
        self.skip(number(&report["numPendingTests"]));
        self.skip(number(&report["numTodoTests"]));
        for suite in items(&report["testResults"]) {
            let (so_far, file) = (self.failures.len(), relative(text(&suite["name"]), base));
            for test in items(&suite["assertionResults"]) {
                let name = text(&test["fullName"]);
                match text(&test["status"]) {
                    "passed" => {
                        let retries = number(&test["invocations"]) > 1
                            || !items(&test["failureMessages"]).is_empty();
                        self.pass_after(retries, &file, name);
                    }
                    "failed" => {
                        self.threw(Some(&file), name, text(&test["failureMessages"][0]), base)
                    }
                    _ => {}
                }
            }
            if suite["status"] == "failed" && self.failures.len() == so_far {
                self.threw(
                    None,
                    &format!("loading {file}"),
                    text(&suite["message"]),
                    base,
                );
            }
        }
        self.istanbul(&report["coverageMap"], base);
    }

    pub(super) fn mocha(&mut self, output: &str, base: &Path) {
        let report = report_in(output, "{\n  \"stats\"");
        self.skip(number(&report["stats"]["pending"]));
        for test in items(&report["passes"]) {
            let (file, name) = (
                relative(text(&test["file"]), base),
                text(&test["fullTitle"]),
            );
            self.pass_after(number(&test["currentRetry"]) > 0, &file, name);
        }
        for test in items(&report["failures"]) {
            let error = &test["err"];
            self.threw(
                Some(&relative(text(&test["file"]), base)),
                text(&test["fullTitle"]),
                error["stack"].as_str().unwrap_or(text(&error["message"])),
                base,
            );
        }
    }

    /// Of the stack, only the first places in the project's own code are kept.
    fn threw(&mut self, suite: Option<&str>, name: &str, error: &str, base: &Path) {
        static COLOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("a valid pattern"));
        let (error, prefix) = (
            COLOR.replace_all(error, ""),
            format!("{}/", with_slashes(base)),
        );
        let mut parts = error.split("\n    at ");
        let message = parts.next().unwrap_or_default();
        let own = parts
            .filter(|it| {
                !["node_modules", "node:", "(<anonymous>)"]
                    .iter()
                    .any(|foreign| it.contains(foreign))
            })
            .take(3);
        let detail = own.fold(message.to_owned(), |detail, frame| detail + "\nat " + frame);
        self.fail(
            suite,
            name,
            message,
            &detail.replace("file://", "").replace(&prefix, ""),
        );
    }

    fn istanbul(&mut self, files: &Value, base: &Path) {
        let (mut all_run, mut all) = (0, 0);
        for (file, counts) in entries(files) {
            let statements = counts.get("data").unwrap_or(counts)["s"].as_object();
            let Some(statements) = statements.filter(|it| !it.is_empty()) else {
                continue;
            };
            let run = statements
                .values()
                .filter(|count| number(count) > 0)
                .count();
            (all_run, all) = (all_run + run, all + statements.len());
            let percent = 100.0 * run as f64 / statements.len() as f64;
            self.coverage.push(Coverage {
                name: Some(relative(file, base)),
                percent,
            });
        }
        self.coverage.extend((all > 0).then(|| Coverage {
            name: None,
            percent: 100.0 * all_run as f64 / all as f64,
        }));
    }
}

/// Tests print to standard output too, before the report. A config may send it to a file instead.
fn report_in(output: &str, start: &str) -> Value {
    let printed = output
        .rfind(start)
        .and_then(|at| values(&output[at..]).next());
    let printed = printed.filter(|it| it.get("testResults").or(it.get("stats")).is_some());
    let file = || {
        output
            .lines()
            .rev()
            .find_map(|it| it.strip_prefix("JSON report written to "))
    };
    printed
        .or_else(|| file().map(|it| json_at(it.as_ref())))
        .unwrap_or_default()
}

fn relative(file: &str, base: &Path) -> String {
    with_slashes(Path::new(file).strip_prefix(base).unwrap_or(file.as_ref()))
}
