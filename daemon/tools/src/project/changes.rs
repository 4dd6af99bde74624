//! Which files a program changed, whatever it says itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wstack_api::{Context, Output, Result, Snapshot, blocking};

use super::scope::Target;
use crate::text::counted;
use crate::walk;

const MAX_NAMES: usize = 50;
const DEPENDENCY_FILES: [&str; 15] = [
    "package.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "pyproject.toml",
    "requirements.txt",
    "uv.lock",
    "poetry.lock",
    "Cargo.toml",
    "Cargo.lock",
    "go.mod",
    "go.sum",
];

/// Files with their digests from before a program ran.
pub struct Watch(BTreeMap<PathBuf, Option<String>>);

impl Watch {
    /// The files of the targets that `is_watched` picks.
    pub async fn sources(
        targets: Vec<Target>,
        is_watched: fn(&Path) -> bool,
        cx: &Context,
    ) -> Result<Self> {
        let cx = cx.clone();
        blocking(move || {
            let mut files = Vec::new();
            for Target { package, paths } in targets {
                for path in if paths.is_empty() {
                    vec![package.directory]
                } else {
                    paths
                } {
                    files.extend(
                        walk::files(&cx.resolve(path), None, &cx)?.filter(|it| is_watched(it)),
                    );
                }
            }
            Ok(Self::of(files, &cx))
        })
        .await
    }

    /// Manifests and lockfiles, also those of a workspace above the target.
    pub async fn dependencies(targets: Vec<Target>, cx: &Context) -> Result<Self> {
        let directories = targets.iter().flat_map(|it| it.package.directories());
        let (files, cx) = (
            directories
                .flat_map(|it| DEPENDENCY_FILES.map(|name| it.join(name)))
                .collect(),
            cx.clone(),
        );
        blocking(move || Ok(Self::of(files, &cx))).await
    }

    fn of(files: Vec<PathBuf>, cx: &Context) -> Self {
        Self(
            files
                .into_iter()
                .map(|file| (file.clone(), snapshot(&file, cx).and_then(|it| it.digest())))
                .collect(),
        )
    }

    /// Adds a line that names the changed files. One that the model knew before may be edited
    /// without a new read.
    pub async fn report(self, mut output: Output, cx: &Context) -> Result<Output> {
        let cx = cx.clone();
        blocking(move || {
            let mut changed = Vec::new();
            for (file, before) in self.0 {
                let Some(now) = snapshot(&file, &cx).filter(|it| it.digest() != before) else {
                    continue;
                };
                if before.is_some() && cx.last_seen(&now.path) == before {
                    output = output.having_seen(&now);
                }
                changed.push(now.path.to_string());
            }
            let (total, rest) = (
                counted(changed.len(), "file"),
                changed.len().saturating_sub(MAX_NAMES),
            );
            changed.truncate(MAX_NAMES);
            output.text += &match (changed.is_empty(), rest) {
                (true, _) => "\nNo file changed.".into(),
                (_, 0) => format!("\nChanged {total}: {}", changed.join(", ")),
                _ => format!(
                    "\nChanged {total}: {} [and {rest} more; `diff` shows all]",
                    changed.join(", ")
                ),
            };
            Ok(output)
        })
        .await
    }
}

fn snapshot(file: &Path, cx: &Context) -> Option<Snapshot> {
    Snapshot::take(cx.resolve(file)).ok()
}
