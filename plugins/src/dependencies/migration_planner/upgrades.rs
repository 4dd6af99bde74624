//! Notices that a direct dependency has gone up by more than a patch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use semver::Version;
use wstack_api::hooks::AfterTool;
use wstack_api::{Context, Effects, ProjectPath, Result, blocking, lock};
use wstack_toolchain::lockfile::FORMATS;
use wstack_toolchain::manifest;

use crate::dependencies::installed::text_of_judged;
use crate::dependencies::version;
use crate::dependencies::watch::{Watch, file_name};

type Requirements = BTreeMap<String, String>;

#[derive(Default)]
pub struct Upgrades {
    watch: Watch,
    /// What the files asked for before the call that changes them.
    manifests: Mutex<BTreeMap<PathBuf, Requirements>>,
    /// The install that follows an edit is the same upgrade.
    told: Mutex<BTreeSet<(String, u64, u64)>>,
}

impl Upgrades {
    pub async fn before(&self, effects: &Effects, cx: &Context) -> Result<()> {
        for path in manifests(effects, cx) {
            let asked = requirements(path).await?;
            lock(&self.manifests).insert(path.absolute().into(), asked);
        }
        self.watch.before(effects, cx).await
    }

    /// Such as `express 4.18.2 → 5.0.0`, each once in a session.
    pub async fn after(&self, call: &AfterTool, cx: &Context) -> Result<Vec<String>> {
        let changes = self.watch.after(call, cx).await?.changes;
        let mut pairs = Vec::from_iter(
            changes
                .iter()
                .map(|it| (it.before.direct_versions(), it.after.direct_versions())),
        );
        for path in manifests(&call.effects, cx) {
            let before = lock(&self.manifests)
                .remove(path.absolute())
                .unwrap_or_default();
            pairs.push((before, requirements(path).await?));
        }
        let mut found = Vec::new();
        for (before, after) in &pairs {
            found.extend(
                after
                    .iter()
                    .filter_map(|(name, to)| self.describe(name, before.get(name)?, to)),
            );
        }
        Ok(found)
    }

    pub fn forget(&self) {
        self.watch.forget();
    }

    fn describe(&self, name: &str, from: &str, to: &str) -> Option<String> {
        let (from, to) = (version::lowest(from)?, version::lowest(to)?);
        let line = |it: Version| (it.major, it.minor);
        let (old, new) = (line(version::parse(from)?), line(version::parse(to)?));
        (new > old && lock(&self.told).insert((name.into(), new.0, new.1)))
            .then(|| format!("{name} {from} → {to}"))
    }
}

fn manifests<'a>(effects: &'a Effects, cx: &Context) -> Vec<&'a ProjectPath> {
    let is_known = |name: &str| {
        manifest::ecosystem_of(name).is_some() || FORMATS.iter().any(|it| it.file == name)
    };
    effects
        .written_paths()
        .filter(|it| is_known(file_name(it)) && cx.may_read(it.absolute()))
        .collect()
}

/// Nothing for a file that is missing or broken, of which other plugins tell.
async fn requirements(path: &ProjectPath) -> Result<Requirements> {
    let path = path.clone();
    blocking(move || {
        let text = text_of_judged(&path).unwrap_or_default();
        Ok(manifest::requirements(file_name(&path), &text).unwrap_or_default())
    })
    .await
}
