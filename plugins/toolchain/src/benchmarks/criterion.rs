//! Criterion's folder, which has `<benchmark>/<run>/estimates.json` for the run `new` and each
//! saved one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wstack_api::{Context, Error, ProjectPath, Result};

use super::{Benchmarks, Timing};
use crate::report_file::{self, json};

/// A group, a function and a parameter.
const MAX_DEPTH: usize = 3;

/// `None` unless `path` is a folder, or the name of a saved run after one, as in
/// `target/criterion/main`.
pub fn in_folder(path: &ProjectPath, cx: &Context) -> Result<Option<Benchmarks>> {
    let whole = path.absolute();
    let runs = match (whole.parent(), whole.file_name()) {
        _ if whole.is_file() => return Ok(None),
        _ if whole.is_dir() => runs_named("new".as_ref(), whole, MAX_DEPTH),
        (Some(folder), Some(name)) if whole.extension().is_none_or(|it| it != "json") => {
            runs_named(name, folder, MAX_DEPTH)
        }
        _ => Vec::new(),
    };
    if runs.is_empty() && whole.is_dir() {
        return Err(
            Error::invalid(format!("`{path}` is a folder without results of Criterion"))
                .hint("name a report, or Criterion's own folder, such as `target/criterion`"),
        );
    }
    let mut found = Benchmarks::default();
    for run in &runs {
        let read = |name| report_file::read(&cx.resolve(run.join(name)), cx, json::<Value>);
        found.add(
            crate::parse::text(&read("benchmark.json")?["full_id"]),
            timing(&read("estimates.json")?),
        );
    }
    Ok((!runs.is_empty()).then_some(found))
}

fn runs_named(name: &OsStr, folder: &Path, depth: usize) -> Vec<PathBuf> {
    let run = folder.join(name);
    let mut runs = Vec::from_iter(run.join("benchmark.json").is_file().then_some(run));
    let entries = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take_while(|_| depth > 0);
    for inner in entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())) {
        runs.extend(runs_named(name, &inner.path(), depth - 1));
    }
    runs
}

pub fn timing(estimates: &Value) -> Option<Timing> {
    let estimate = |name: &str| estimates[name]["point_estimate"].as_f64();
    Some(Timing {
        mean: estimate("mean")?,
        spread: estimate("std_dev"),
    })
}
