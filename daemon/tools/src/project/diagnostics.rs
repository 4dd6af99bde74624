//! Findings of linters and type checkers, as the model reads them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use wstack_api::{Context, Output};
use wstack_toolchain::{Diagnostic, Severity, clip};

use super::jobs::{Outcome, Section};
use crate::text::counted;

const MAX_JSON_ENTRIES: usize = 100;
/// With more findings than this, the commonest rules are named.
const MANY: usize = 20;

pub fn section(found: Vec<Diagnostic>, cx: &Context) -> Section {
    let number = |severity| found.iter().filter(|it| it.severity == severity).count();
    let kinds = [
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Info, "note"),
    ];
    let counts = kinds
        .iter()
        .filter(|it| number(it.0) > 0)
        .map(|it| counted(number(it.0), it.1));
    let mut summary = if found.is_empty() {
        "no problems".into()
    } else {
        Vec::from_iter(counts).join(", ")
    };
    let (failed, total, shown) = (number(Severity::Error) > 0, found.len(), visible(found, cx));
    if shown.len() > MANY {
        summary += &commonest_rules(&shown);
    }
    if shown.len() < total {
        summary += &format!(" [{} in files that a rule hides]", total - shown.len());
    }
    Section {
        summary,
        entries: shown.iter().map(|it| it.describe(cx.workspace())).collect(),
        failed,
    }
}

pub fn as_json(outcomes: Vec<Outcome<Vec<Diagnostic>>>, cx: &Context) -> Output {
    let (room, mut failed) = ((MAX_JSON_ENTRIES / outcomes.len().max(1)).max(1), false);
    let package = |Outcome {
                       label,
                       directory,
                       result,
                   }: Outcome<Vec<Diagnostic>>| {
        let found = match result {
            Ok(found) => found,
            Err(error) => {
                failed = true;
                return json!({ "checker": label, "directory": directory, "notChecked": error.to_string() });
            }
        };
        let (errors, total) = (
            found
                .iter()
                .filter(|it| it.severity == Severity::Error)
                .count(),
            found.len(),
        );
        failed |= errors > 0;
        let entry = |it: &Diagnostic| {
            let file = cx.resolve(&it.file).to_string();
            json!({ "file": file, "line": it.line, "column": it.column, "severity": it.severity.name(),
                    "code": it.code, "message": clip(&it.message) })
        };
        let entries: Vec<_> = visible(found, cx).iter().take(room).map(entry).collect();
        json!({ "checker": label, "directory": directory, "errors": errors, "leftOut": total - entries.len(),
                "diagnostics": entries })
    };
    let packages: Value = outcomes.into_iter().map(package).collect();
    Output::from(packages.to_string()).failed_if(failed)
}

/// Errors first. A message may quote its file, so those of files that may not be read are dropped.
fn visible(mut found: Vec<Diagnostic>, cx: &Context) -> Vec<Diagnostic> {
    found.retain(|it| {
        let file = cx.resolve(&it.file);
        !file.is_in_project() || cx.may_read(file.absolute())
    });
    // A note explains the error before it, and stays beside it.
    let places: HashSet<_> = found
        .iter()
        .filter(|it| it.severity == Severity::Error)
        .map(|it| (it.file.clone(), it.line))
        .collect();
    found.sort_by_cached_key(|it| {
        let is_note = it.severity == Severity::Info && places.contains(&(it.file.clone(), it.line));
        (
            Reverse(if is_note {
                Severity::Error
            } else {
                it.severity
            }),
            it.file.clone(),
            it.line,
            is_note,
        )
    });
    found
}

fn commonest_rules(found: &[Diagnostic]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    found
        .iter()
        .filter(|it| !it.code.is_empty())
        .for_each(|it| *counts.entry(&it.code).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, times)| Reverse(*times));
    let rules: Vec<_> = counts
        .iter()
        .take(3)
        .map(|(rule, times)| format!("{rule} ×{times}"))
        .collect();
    if rules.is_empty() {
        String::new()
    } else {
        format!("; most often {}", rules.join(", "))
    }
}
