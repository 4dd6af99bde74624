//! Where a package's public surface begins.

use std::collections::HashSet;
use std::sync::Arc;

use super::is_unpublished;
use crate::language_of;
use crate::modules::{Module, Project, folder_of, folders_around};

pub struct EntryPoint {
    /// It stays the same across a change.
    pub name: String,
    /// What consumers call the package.
    pub package: String,
    pub module: Module,
}

/// Which files are entry points, besides those that the manifests and each language's rules give.
#[derive(Clone)]
pub enum Entries {
    Also(Arc<dyn Fn(&str) -> bool + Send + Sync>),
    /// Only in a package that has none in that language.
    Otherwise(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl Entries {
    pub(super) fn in_project(&self, project: &Project, known: &[EntryPoint]) -> Vec<EntryPoint> {
        let (Self::Also(admits) | Self::Otherwise(admits)) = self;
        let homes = homes(project);
        let package = |path: &str| {
            (
                language_of(path).map(|it| it.name()),
                package_of(path, &homes).to_owned(),
            )
        };
        let served: HashSet<_> = known.iter().map(|it| package(&it.module.path)).collect();
        let is_wanted = |path: &str| match self {
            Self::Also(_) => true,
            Self::Otherwise(_) => !served.contains(&package(path)) && !is_unpublished(path),
        };
        let paths = project.under("").filter(|it| admits(it) && is_wanted(it));
        paths
            .map(|it| EntryPoint::file(&Module::file(it), ""))
            .collect()
    }
}

impl EntryPoint {
    /// Named without its extension, so that it may change its language.
    pub(crate) fn file(module: &Module, package: &str) -> Self {
        let name = module.path.rsplit_once('.').map_or("", |it| it.0).into();
        Self {
            name,
            package: package.into(),
            module: module.clone(),
        }
    }

    /// Which of those with its name it has become. Packages of two languages, or in two places, may
    /// share one.
    pub(super) fn successor<'a>(
        &self,
        namesakes: impl Iterator<Item = &'a Self> + Clone,
        old: &[Self],
    ) -> Option<&'a Module> {
        let language = |it: &Self| language_of(&it.module.path).map(|it| it.name());
        let is_new = |it: &&Self| {
            language(it) == language(self) && old.iter().all(|old| old.module != it.module)
        };
        let (mut same, mut moved) = (namesakes.clone(), namesakes);
        same.find(|it| it.module == self.module)
            .or_else(|| moved.find(is_new))
            .map(|it| &it.module)
    }
}

/// The folder of the nearest manifest.
pub(super) fn package_of<'a>(path: &'a str, homes: &HashSet<&str>) -> &'a str {
    folders_around(path)
        .find(|it| homes.contains(it))
        .unwrap_or_default()
}

pub(super) fn homes(project: &Project) -> HashSet<&str> {
    project
        .manifests
        .iter()
        .map(|(path, _)| folder_of(path))
        .collect()
}
