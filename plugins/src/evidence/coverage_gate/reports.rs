//! Finding the coverage report.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use wstack_api::{Context, ProjectPath};
use wstack_toolchain::{Language, Package};

pub const USUAL_PATH: &str = "coverage/coverage-summary.json";
const OTHER_PATHS: [&str; 10] = [
    "coverage/lcov.info",
    "coverage/coverage-final.json",
    "coverage/cobertura-coverage.xml",
    "lcov.info",
    "coverage.lcov",
    "coverage.xml",
    "cobertura.xml",
    "coverage.out",
    "cover.out",
    "coverage.txt",
];
/// Reports that are written this close together come from one run.
const ONE_RUN: Duration = Duration::from_secs(2);

pub struct Report {
    pub path: ProjectPath,
    pub written: SystemTime,
}

/// In the project's root, the session's directory or the package of an edited file.
pub fn newest<'a>(
    configured: &str,
    edited: impl IntoIterator<Item = &'a String>,
    cx: &Context,
) -> Option<Report> {
    let root = &cx.workspace().root;
    let package = |path: &String| {
        Some(Package::find(&root.join(path), Language::of(path.as_ref())?, root)?.directory)
    };
    let folders = edited
        .into_iter()
        .filter_map(package)
        .chain([root.clone(), cx.workspace().cwd.clone()]);
    let others = if configured == USUAL_PATH {
        &OTHER_PATHS[..]
    } else {
        &[]
    };
    let mut found = Vec::new();
    for folder in BTreeSet::from_iter(folders) {
        for file in others.iter().chain([&configured]).map(|it| folder.join(it)) {
            // A summary has no lines, so a full report of the same run goes first.
            let lag = if file.ends_with(USUAL_PATH) {
                ONE_RUN
            } else {
                Duration::ZERO
            };
            found.extend(modified(&file).map(|written| (written.checked_sub(lag), written, file)));
        }
    }
    found.into_iter().max().map(|(_, written, file)| Report {
        path: cx.resolve(file),
        written,
    })
}

impl Report {
    pub fn is_newer_than<'a>(
        &self,
        edited: impl IntoIterator<Item = &'a String>,
        cx: &Context,
    ) -> bool {
        edited
            .into_iter()
            .filter_map(|it| modified(&cx.workspace().root.join(it)))
            .all(|it| it <= self.written)
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata()
        .ok()
        .filter(|it| it.is_file())?
        .modified()
        .ok()
}
