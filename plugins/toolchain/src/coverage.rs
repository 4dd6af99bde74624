//! Coverage reports, as figures for each of the project's files.

mod formats;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use wstack_api::{Context, ProjectPath, Result, with_slashes};

use crate::report_file;

/// By the path from the project's root. Files that are not in the project are left out.
pub struct CoverageReport(pub BTreeMap<String, FileCoverage>);

/// Counted in lines; for Go, in statements.
pub struct FileCoverage {
    pub covered: u64,
    pub total: u64,
    /// `None` if the report is only a summary.
    pub lines_without_hits: Option<BTreeSet<u32>>,
}

impl CoverageReport {
    /// Reads lcov, Cobertura XML, Istanbul's JSON or its summary, or a Go cover profile. It blocks.
    pub fn read(file: &ProjectPath, cx: &Context) -> Result<Self> {
        let root = &cx.workspace().root;
        report_file::read(file, cx, |text| {
            let listed = formats::parse(text)?;
            let example = listed
                .files
                .keys()
                .next()
                .cloned()
                .ok_or("it lists no files")?;
            let around = file
                .absolute()
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(root));
            let sources = listed.sources.iter().map(|it| root.join(it));
            let bases = Vec::from_iter(sources.chain(around.chain([&**root]).map(PathBuf::from)));
            let mut files = BTreeMap::new();
            for (name, coverage) in listed.files {
                match locate(&name.replace('\\', "/"), &bases, cx) {
                    Some(Found::Exactly(path)) => _ = files.insert(path, coverage),
                    Some(Found::ByEnding(path)) => _ = files.entry(path).or_insert(coverage),
                    None => {}
                }
            }
            match files.is_empty() {
                true => Err(format!(
                    "none of its files, such as `{example}`, is in the project"
                )),
                false => Ok(Self(files)),
            }
        })
    }
}

enum Found {
    Exactly(String),
    ByEnding(String),
}

fn locate(name: &str, bases: &[PathBuf], cx: &Context) -> Option<Found> {
    let find = |name: &str| {
        let found = bases
            .iter()
            .map(|base| base.join(name))
            .find(|it| it.is_file())?;
        Some(cx.resolve(found))
    };
    if let Some(found) = find(name) {
        return found
            .is_in_project()
            .then(|| Found::Exactly(found.relative().into()));
    }
    // Go names files by their import path, and a report from a container or from CI has another
    // root.
    let is_absolute = Path::new(name).has_root() || name.get(1..3) == Some(":/");
    let is_foreign = is_absolute && !name.starts_with(&with_slashes(&cx.workspace().root));
    let endings = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
    let found = endings
        .filter(|_| is_foreign || name.ends_with(".go"))
        .find_map(find)?;
    found
        .is_in_project()
        .then(|| Found::ByEnding(found.relative().into()))
}
