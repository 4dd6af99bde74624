//! Tells whether a project has the programs for a job, without running any.

use std::collections::BTreeSet;
use std::time::Duration;

use wstack_api::{Context, Result, Workspace};

use crate::package::{Language, Package};
use crate::toolchain::Toolchain;

/// Asks `program` for the name of the program that would do a job in each nearby package, and
/// returns the different answers. `program` returns `None` for a package that has no such job.
pub fn check_up(
    cx: &Context,
    program: impl Fn(&Toolchain<'_>) -> Option<Result<String>>,
) -> Vec<Result<String>> {
    let mut answers = Vec::new();
    for package in nearby_packages(cx.workspace()) {
        let language = package.language.name();
        let tools = Toolchain::new(cx, package, Duration::ZERO);
        let Some(found) = program(&tools) else {
            continue;
        };
        let answer = found.and_then(|name| {
            tools.require_trust(&name)?;
            Ok(format!("{name} for {language}"))
        });
        if !answers.contains(&answer) {
            answers.push(answer);
        }
    }
    answers
}

/// Finds the packages at the project's root, in a folder of the root, and around the session.
fn nearby_packages(workspace: &Workspace) -> BTreeSet<Package> {
    let root = &workspace.root;
    let mut places = vec![root.clone(), workspace.cwd.clone()];
    if let Ok(entries) = root.read_dir() {
        places.extend(entries.flatten().map(|entry| entry.path()));
    }
    let mut packages = BTreeSet::new();
    for place in &places {
        for language in Language::ALL {
            packages.extend(Package::find(place, language, root));
        }
    }
    packages
}
