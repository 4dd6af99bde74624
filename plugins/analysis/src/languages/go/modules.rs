use std::sync::Arc;

use super::Go;
use crate::modules::{Lookup, Module, Modules, Project, Target, folder_of, joined};

impl Modules for Go {
    fn is_manifest(&self, name: &str) -> bool {
        name == "go.mod"
    }

    fn resolve(&self, path: &str, _: &Module, lookup: &mut Lookup<'_>) -> Vec<Target> {
        let project = lookup.project;
        let within = |(folder, manifest): (&str, &str)| {
            let name = manifest
                .lines()
                .find_map(|line| line.strip_prefix("module"))?
                .split_whitespace()
                .next()?
                .trim_matches('"');
            let rest = path
                .strip_prefix(name)
                .filter(|it| it.is_empty() || it.starts_with('/'))?;
            Some((name.len(), joined(folder, rest)?))
        };
        let Some((_, folder)) = project.manifests_named("go.mod").filter_map(within).max() else {
            return Vec::new();
        };
        let is_importable = |path: &&Arc<str>| {
            !path.ends_with("_test.go") && package_of(path, project) != Some("main")
        };
        Vec::from_iter(
            files_in(&folder, project)
                .iter()
                .find(is_importable)
                .map(|it| Target::Module(Module::file(it))),
        )
    }

    fn files_of(&self, path: &Arc<str>, project: &Project) -> Vec<Arc<str>> {
        let mut files = files_in(folder_of(path), project);
        files.retain(|it| package_of(it, project) == package_of(path, project));
        files
    }
}

fn package_of<'a>(path: &str, project: &'a Project) -> Option<&'a str> {
    project.outlines.get(path)?.package.as_deref()
}

fn files_in(folder: &str, project: &Project) -> Vec<Arc<str>> {
    let start = if folder.is_empty() {
        String::new()
    } else {
        format!("{folder}/")
    };
    project
        .under(&start)
        .filter(|it| it.ends_with(".go") && folder_of(it) == folder)
        .cloned()
        .collect()
}
