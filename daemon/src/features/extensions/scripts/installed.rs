//! The plugins under `<home>/plugins`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use wstack_api::{Error, Label, PluginDefinition, Result, blocking, lock};
use wstack_core::process::Processes;
use wstack_protocol::{Home, ScriptInfo, Timestamp};

use super::manifest::{self, Manifest};
use super::package::Package;
use super::{Limits, Script, engine};
use crate::base::config::InstalledPlugins;
use crate::base::storage::{self, document};
use crate::features::extensions::{payloads, shell_hooks};

/// No module starts with a dot, so a plugin cannot bring this file along.
const RECEIPT: &str = ".installed.json";

/// What was noted when a plugin was added.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    added_at: Option<Timestamp>,
    /// The code is read from here. The manifest never is, since an agent may be able to edit it.
    linked_to: Option<PathBuf>,
}

/// The script plugins that the user has added.
pub struct Installed {
    folder: PathBuf,
    launcher: Arc<Launcher>,
    known: Mutex<HashMap<String, Entry>>,
}

#[derive(Clone)]
struct Entry {
    added_at: Option<Timestamp>,
    package: Arc<Package>,
    definition: Arc<PluginDefinition>,
}

/// What all script plugins need from the daemon.
pub struct Launcher {
    /// The program that runs a script.
    pub program: PathBuf,
    /// What starts it.
    pub processes: Processes,
    first_party: Vec<Arc<PluginDefinition>>,
    reserved: OnceLock<HashSet<String>>,
}

impl Launcher {
    /// Returns whether a name belongs to wstack. A disabled plugin's tools count too, and so do
    /// plugins' own names, since rules use those.
    pub fn is_reserved(&self, name: &str) -> bool {
        let reserved = self.reserved.get_or_init(|| {
            let mut names = HashSet::new();
            for plugin in &self.first_party {
                names.insert(plugin.name().to_owned());
                names.extend(plugin.tools().map(|tool| tool.name.clone()));
            }
            names
        });
        let name = name.to_lowercase();
        reserved.contains(&name)
            || name == shell_hooks::NAME
            || name.starts_with(wstack_mcp::TOOL_PREFIX)
    }
}

impl Installed {
    /// Creates the handle. The program that runs scripts is looked for beside `daemon`, the
    /// daemon's own.
    pub fn new(
        home: &Home,
        daemon: Option<&Path>,
        processes: Processes,
        first_party: Vec<Arc<PluginDefinition>>,
    ) -> Self {
        let name = format!("wstack-script{}", std::env::consts::EXE_SUFFIX);
        let program = daemon.map_or_else(
            || PathBuf::from(&name),
            |daemon| daemon.with_file_name(&name),
        );
        let launcher = Arc::new(Launcher {
            program,
            processes,
            first_party,
            reserved: OnceLock::new(),
        });
        Self {
            folder: home.path().join("plugins"),
            launcher,
            known: Mutex::default(),
        }
    }

    /// Describes an installed plugin for a client.
    pub fn info(&self, name: &str) -> Option<ScriptInfo> {
        lock(&self.known)
            .get(name)
            .map(|entry| entry.package.info())
    }

    /// Reads a plugin anew. If it does not compile, the one that is running stays. Returns a
    /// warning, if any.
    pub async fn reload(&self, name: &str, limits: Limits) -> Result<Option<String>> {
        let entry = self.read(name);
        let package = entry.package.clone();
        engine::check(&self.launcher, &package, limits)
            .await
            .map_err(|error| {
                Error::new(
                    error.kind,
                    format!("{name} was not reloaded: {}", error.message),
                )
                .hint("correct it and reload again")
            })?;
        lock(&self.known).insert(name.into(), entry);
        let is_outdated = Manifest::read(&package.folder)
            .is_ok_and(|found| package.manifest().is_ok_and(|own| own.text != found.text));
        Ok(is_outdated.then(|| {
            format!(
                "{name}'s manifest has changed, which applies after `wstack plugins add --link {}`",
                package.folder.display()
            )
        }))
    }

    /// Reads and compiles a plugin that is not installed. None of it runs.
    pub async fn examine(&self, folder: &Path, limits: Limits) -> Result<Arc<Package>> {
        let manifest = Manifest::read(folder)?;
        self.check_name(&manifest.name)?;
        let package = Arc::new(Package::new(
            &manifest.name.clone(),
            wstack_api::follow_links(folder),
            Ok(manifest),
        ));
        engine::check(&self.launcher, &package, limits)
            .await
            .map(|()| package)
    }

    /// Replaces any plugin of that name, keeping its place in the order.
    pub async fn install(&self, package: Arc<Package>, is_linked: bool) -> Result<()> {
        let name = package.name.clone();
        let target = self.folder.join(&name);
        blocking(move || {
            let earlier: Receipt = document::read(&target.join(RECEIPT))
                .ok()
                .flatten()
                .unwrap_or_default();
            let mut receipt = Receipt {
                added_at: earlier.added_at.or_else(|| Some(Timestamp::now())),
                linked_to: None,
            };
            if wstack_api::follow_links(&target) == package.folder {
                return document::write(
                    &target.join(RECEIPT),
                    &Receipt {
                        linked_to: earlier.linked_to,
                        ..receipt
                    },
                );
            }
            receipt.linked_to = is_linked.then(|| package.folder.clone());
            replace_folder(&target, |fresh| {
                let code = package.code()?;
                if !is_linked {
                    for (name, text) in &code.files {
                        document::replace(&fresh.join(name), text.as_bytes())?;
                    }
                }
                document::replace(
                    &fresh.join(manifest::FILE),
                    package.manifest()?.text.as_bytes(),
                )?;
                document::write(&fresh.join(RECEIPT), &receipt)
            })
        })
        .await?;
        lock(&self.known).remove(&name);
        Ok(())
    }

    /// Removes a plugin. Its stored state stays, as does a folder that it was linked to. May block.
    pub fn remove(&self, name: &str) -> Result<()> {
        let folder = self.folder.join(name);
        fs::remove_dir_all(&folder)
            .map_err(|cause| Error::io(format!("remove `{}`", folder.display()), cause))
    }

    fn check_name(&self, name: &str) -> Result<()> {
        if !wstack_protocol::is_plugin_name(name) || self.launcher.is_reserved(name) {
            return Err(Error::invalid(format!(
                "the name `{name}` belongs to one of wstack's own plugins or tools"
            ))
            .hint("choose another in plugin.json"));
        }
        Ok(())
    }

    fn read(&self, name: &str) -> Entry {
        static REVISIONS: AtomicU64 = AtomicU64::new(0);

        let home = self.folder.join(name);
        let (receipt, manifest) = match document::read::<Receipt>(&home.join(RECEIPT)) {
            Ok(receipt) => (receipt.unwrap_or_default(), Manifest::read(&home)),
            Err(error) => (Receipt::default(), Err(error)),
        };
        let package = Arc::new(Package::new(
            name,
            receipt
                .linked_to
                .unwrap_or_else(|| wstack_api::follow_links(&home)),
            manifest,
        ));
        let mut label = Label::new(
            name,
            package
                .manifest()
                .map_or("", |manifest| &manifest.description),
        );
        label.is_third_party = true;
        label.revision = REVISIONS.fetch_add(1, Ordering::Relaxed);
        let launcher = self.launcher.clone();
        let code = package.clone();
        let start = move |options: &_, host: &_| {
            Ok(Script::new(code.clone(), launcher.clone(), options, host))
        };
        let definition = PluginDefinition::dynamic(label, payloads::hook_everywhere, start);
        Entry {
            added_at: receipt.added_at,
            package,
            definition,
        }
    }
}

impl InstalledPlugins for Installed {
    fn definitions(&self) -> Vec<Arc<PluginDefinition>> {
        let names: Vec<_> = storage::entries(&self.folder)
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| {
                self.check_name(name).is_ok()
                    && self.folder.join(name).join(manifest::FILE).exists()
            })
            .collect();
        let mut known = lock(&self.known);
        known.retain(|name, _| names.contains(name));
        for name in names {
            known.entry(name).or_insert_with_key(|name| self.read(name));
        }
        let mut entries: Vec<_> = known.iter().collect();
        entries.sort_by_key(|(name, entry)| (entry.added_at, *name));
        entries
            .into_iter()
            .map(|(_, entry)| entry.definition.clone())
            .collect()
    }
}

/// Replaces a folder with one that `fill` writes. The old folder stays if the new one cannot be
/// written.
fn replace_folder(target: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = target.parent().unwrap_or(target);
    let cannot = |cause| Error::io(format!("write `{}`", target.display()), cause);
    storage::create_directory(parent)?;
    let scratch = tempfile::Builder::new()
        .prefix(".adding-")
        .tempdir_in(parent)
        .map_err(cannot)?;
    let [fresh, old] = ["new", "old"].map(|name| scratch.path().join(name));
    fill(&fresh)?;
    if target.symlink_metadata().is_ok() {
        fs::rename(target, &old).map_err(cannot)?;
    }
    fs::rename(&fresh, target)
        .inspect_err(|_| _ = fs::rename(&old, target))
        .map_err(cannot)?;
    storage::sync_parent(target)
}
