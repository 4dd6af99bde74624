//! Points a worktree's variables at the worktree.
//!
//! A session inherits the variables of a shell in the main checkout. With those, its commands would
//! import the main checkout's sources, and install into its virtualenv.

use std::env::{join_paths, split_paths};
use std::path::{Component, Path, PathBuf};

use wstack_api::{Environment, follow_links, resolved};

use super::{Relocation, linked_worktrees};
use crate::base::rebuilt;

/// How the variables start that say where the user's own files and settings are. Git and wstack
/// obey those outside the sandbox, so they must not lead to where an agent writes.
const USERS_OWN: [&str; 7] = [
    "HOME",
    "USERPROFILE",
    "XDG_",
    "GIT_CONFIG",
    "BASH_ENV",
    "WRONGSTACK_",
    "WSTACK_",
];

/// A folder that Cargo can be told to build in.
struct CargoFolder {
    /// Its key under `build` in Cargo's config.
    key: &'static str,
    /// Its variables, the weightiest first.
    variables: &'static [&'static str],
}

const CARGO_FOLDERS: [CargoFolder; 2] = [
    CargoFolder {
        key: "target-dir",
        variables: &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"],
    },
    CargoFolder {
        key: "build-dir",
        variables: &["CARGO_BUILD_BUILD_DIR"],
    },
];

/// Returns the variables for work in the worktree at `root`, none of which leads to the sources of
/// the repository's other checkouts.
pub fn variables_for_worktree(env: Environment, root: &Path, main: &Path) -> Environment {
    let mut others = linked_worktrees(main);
    others.push(checkout_of(main));
    let relocation = Relocation::new(others, root);
    let mut variables = env.public().clone();
    for (name, value) in &mut variables {
        if !USERS_OWN.iter().any(|start| name.starts_with(start)) {
            *value = moved_value(name, value, &relocation);
        }
    }
    let env = env.with_public(variables.clone());

    for name in shared_cargo_folders(&env, root) {
        variables.insert(name.into(), root.join("target").to_string_lossy().into());
    }
    let mut python_path = Vec::from_iter(env.get("PYTHONPATH").into_iter().flat_map(split_paths));
    for folder in editable_sources(&env, root, &relocation) {
        if !python_path.contains(&folder) {
            python_path.push(folder);
        }
    }
    if !python_path.is_empty()
        && let Ok(joined) = join_paths(python_path)
    {
        variables.insert("PYTHONPATH".into(), joined.to_string_lossy().into());
    }
    env.with_public(variables)
}

/// Returns a variable for each folder outside `root` that Cargo would build in. In a folder that
/// checkouts share, Cargo takes one checkout's artefacts for another's.
pub fn shared_cargo_folders(env: &Environment, root: &Path) -> Vec<&'static str> {
    let users = match env.get("CARGO_HOME") {
        Some(folder) => Some(PathBuf::from(folder)),
        None => env.user_home().map(|home| home.join(".cargo")),
    };
    let mut configs = Vec::new();
    for folder in [root.join(".cargo")].into_iter().chain(users) {
        for file in ["config", "config.toml"] {
            let config = text_of(&folder.join(file)).parse::<toml::Table>();
            configs.push(CargoConfig {
                config: config.unwrap_or_default(),
                base: folder.parent().unwrap_or(&folder).into(),
            });
        }
    }
    let mut shared = Vec::new();
    for folder in &CARGO_FOLDERS {
        let by_variable = folder.variables.iter().find_map(|name| env.get(name));
        let by_config = || configs.iter().find_map(|config| config.folder(folder.key));
        let place = by_variable.map(|value| root.join(value)).or_else(by_config);
        let is_shared = |place: PathBuf| {
            let climbs = place.components().any(|part| part == Component::ParentDir);
            let is_per_workspace = place.to_string_lossy().contains("{workspace-");
            !is_per_workspace && (climbs || !place.starts_with(root))
        };
        if place.is_some_and(is_shared) {
            shared.push(folder.variables[0]);
        }
    }
    shared
}

/// Returns the folder of the main checkout's files. For a submodule, `main` is its git folder,
/// whose config names that folder.
fn checkout_of(main: &Path) -> PathBuf {
    if main.join(".git").exists() {
        return main.into();
    }
    let config = text_of(&main.join("config"));
    let mut lines = config.lines();
    let named = lines.find_map(|line| line.trim().strip_prefix("worktree = "));
    follow_links(&main.join(named.unwrap_or_default()))
}

/// One of Cargo's config files.
struct CargoConfig {
    config: toml::Table,
    /// What its relative paths start from.
    base: PathBuf,
}

impl CargoConfig {
    fn folder(&self, key: &str) -> Option<PathBuf> {
        let value = self.config.get("build")?.get(key)?.as_str()?;
        Some(self.base.join(value))
    }
}

/// Moves the paths in a value, which may be a list of them or any other text.
fn moved_value(name: &str, value: &str, relocation: &Relocation) -> String {
    let separator = if cfg!(windows) { ";" } else { ":" };
    let lists_sources = name.ends_with("PATH") && name != "PATH";
    let mut entries = Vec::new();
    for entry in value.split(separator) {
        let moved = relocation.text(entry);
        let stays = moved != entry && !lists_sources && is_only_there(entry, &moved);
        entries.push(if stays { entry.into() } else { moved });
    }
    entries.join(separator)
}

/// Whether a path leads to something of the person's that git does not bring and no tool makes,
/// such as a certificate or a toolchain.
fn is_only_there(old: &str, new: &str) -> bool {
    let old = Path::new(old);
    let new = Path::new(new);
    if !old.is_absolute() || !old.exists() || new.exists() {
        return false;
    }
    let missing = new.ancestors().take_while(|step| !step.exists()).count();
    let mut steps = old.ancestors().take(missing + 1);
    let is_rebuilt = |step: &Path| rebuilt::is_cache(step) || rebuilt::is_output(step);
    // A toolchain has a `bin` too, so that name alone says nothing.
    !steps.any(|step| is_rebuilt(step) && !step.ends_with("bin"))
}

/// Returns the worktree's counterparts of the folders that a Python outside it imports from another
/// checkout. `PYTHONPATH` comes before an editable install.
fn editable_sources(env: &Environment, root: &Path, relocation: &Relocation) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    match env.get("VIRTUAL_ENV") {
        Some(folder) => prefixes.push(PathBuf::from(folder)),
        None => {
            for folder in split_paths(env.get("PATH").unwrap_or_default()) {
                prefixes.extend(python_prefixes(&folder));
            }
            prefixes.extend(env.user_home().map(|home| home.join(".local")));
        }
    }
    prefixes.retain(|prefix| prefix.is_absolute() && !prefix.starts_with(root));
    prefixes.dedup();
    let mut sources = Vec::new();
    for file in prefixes.iter().flat_map(|prefix| import_files(prefix)) {
        let text = text_of(&file);
        if file.extension().is_some_and(|ending| ending == "pth") {
            sources.extend(
                text.lines()
                    .filter_map(|line| relocation.path(line.as_ref())),
            );
            continue;
        }
        // A finder of setuptools has a line like `MAPPING = {'package': '/its/folder'}`.
        let mappings = text.lines().filter(|line| line.starts_with("MAPPING"));
        for word in mappings.flat_map(|line| line.split('\'')) {
            let package = relocation.path(word.as_ref());
            sources.extend(package.and_then(|package| Some(package.parent()?.to_owned())));
        }
    }
    sources.retain(|folder| folder.starts_with(root));
    sources
}

/// Returns where the Pythons that a folder of the `PATH` starts are installed.
fn python_prefixes(folder: &Path) -> Vec<PathBuf> {
    let Some(parent) = folder.parent() else {
        return Vec::new();
    };
    if folder.ends_with("shims") {
        return paths_in(&parent.join("versions"));
    }
    vec![parent.into()]
}

/// Returns the files by which editable installs add to the imports of the Python at `prefix`.
fn import_files(prefix: &Path) -> Vec<PathBuf> {
    let mut folders = vec![prefix.join("Lib").join("site-packages")];
    for library in paths_in(&prefix.join("lib")) {
        if name_of(&library).starts_with("python") {
            folders.extend(["site-packages", "dist-packages"].map(|name| library.join(name)));
        }
    }
    let mut files = Vec::from_iter(folders.iter().flat_map(|folder| paths_in(folder)));
    files.retain(|file| {
        let name = name_of(file);
        name.ends_with(".pth") || name.starts_with("__editable__") && name.ends_with(".py")
    });
    files
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let entries = crate::base::storage::entries(folder);
    entries.map(|entry| entry.path()).collect()
}

fn name_of(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}

/// Returns a regular file's text, and an empty one for anything else.
fn text_of(file: &Path) -> String {
    if !file.is_file() {
        return String::new();
    }
    let bytes = resolved::read(&follow_links(file)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
