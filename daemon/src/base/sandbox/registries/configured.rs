//! Reads the registries that a manager cannot be asked for from its variables and files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{AgentsReach, is_on_loopback, origin_of};
use crate::base::sandbox::managers::{
    Settings, assignments_in, is_registry_key, text_of, toml_in, yaml_in,
};
use crate::base::storage;

/// The variables that hold one address, or several with spaces between them.
const VARIABLES: [&str; 9] = [
    "NPM_CONFIG_REGISTRY",
    "BUN_CONFIG_REGISTRY",
    "COREPACK_NPM_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
];

/// Returns the addresses that the user has given npm, Yarn, Bun, uv and Cargo. May block.
pub fn addresses(settings: Settings<'_>, reach: &AgentsReach) -> Vec<String> {
    let mut found = in_variables(settings);
    let mut read = |files: Vec<PathBuf>, addresses_in: fn(&Path) -> Vec<String>| {
        for file in files {
            if file.exists() && !reach.covers(&file) {
                found.extend(addresses_in(&file));
            }
        }
    };
    read(settings.npm_files(), of_npm);
    read(vec![settings.yarn_file()], of_yarn);
    read(settings.bun_files(), of_bun);
    read(settings.uv_files(), of_uv);
    read(settings.cargo_files(), of_cargo);
    let indexes = settings.cargo_home().join("registry/index");
    read(vec![indexes], in_cargos_cache);
    Vec::from_iter(found.iter().map(|address| settings.expand(address)))
}

/// Whether the user has told uv to use another index in place of its own default.
pub fn replaces_uv_default(settings: Settings<'_>) -> bool {
    let replaces = |file: &PathBuf| {
        let config = toml_in(file);
        config["index-url"].is_string() || parts(&config["index"]).any(is_default_index)
    };
    settings.variable("UV_DEFAULT_INDEX").is_some()
        || settings.variable("UV_INDEX_URL").is_some()
        || settings.uv_files().iter().any(replaces)
}

fn is_default_index(index: &Value) -> bool {
    index["default"] == true
}

fn in_variables(settings: Settings<'_>) -> Vec<String> {
    let mut values = Vec::from_iter(VARIABLES.iter().filter_map(|name| settings.variable(name)));
    for (name, value) in settings.variables() {
        if name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX") {
            values.push(value);
        }
    }
    let words = values.iter().flat_map(|value| value.split_whitespace());
    Vec::from_iter(words.map(|word| without_name(word).to_owned()))
}

/// Returns the address in `name=address`, which is how uv's variables name an index.
fn without_name(word: &str) -> &str {
    match word.split_once('=') {
        Some((name, address)) if !name.contains(':') => address,
        _ => word,
    }
}

/// Reads what npm leaves out of its answer, which is any registry with a password in its address.
fn of_npm(file: &Path) -> Vec<String> {
    let mut assignments = assignments_in(file);
    assignments.retain(|key, _| is_registry_key(key));
    assignments.into_values().collect()
}

fn of_yarn(file: &Path) -> Vec<String> {
    let config = yaml_in(file);
    let mut sections = vec![&config];
    if let Some(scopes) = config["npmScopes"].as_hash() {
        sections.extend(scopes.values());
    }
    let servers = sections
        .into_iter()
        .filter_map(|section| section["npmRegistryServer"].as_str());
    servers.map(str::to_owned).collect()
}

fn of_bun(file: &Path) -> Vec<String> {
    let install = &toml_in(file)["install"];
    let registries = parts(&install["scopes"]).chain([&install["registry"]]);
    registries.filter_map(address_of).collect()
}

fn of_uv(file: &Path) -> Vec<String> {
    let config = toml_in(file);
    let mut indexes = Vec::from_iter(parts(&config["index"]));
    for section in [&config, &config["pip"]] {
        indexes.push(&section["index-url"]);
        indexes.extend(parts(&section["extra-index-url"]));
        indexes.extend(parts(&section["find-links"]));
    }
    indexes.into_iter().filter_map(address_of).collect()
}

fn of_cargo(file: &Path) -> Vec<String> {
    let config = toml_in(file);
    let named = parts(&config["registries"]).map(|registry| &registry["index"]);
    let sources = parts(&config["source"]).map(|source| &source["registry"]);
    named.chain(sources).filter_map(address_of).collect()
}

/// Returns the hosts of the sparse indexes that Cargo has used, and those of their downloads.
///
/// A git index is left out, since its host serves everybody's repositories. So is one on the
/// loopback, whose port may belong to something else by now.
fn in_cargos_cache(indexes: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in storage::entries(indexes) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let config = text_of(&entry.path().join("config.json"));
        if let Some((host, _hash)) = name.rsplit_once('-')
            && let Ok(config) = serde_json::from_str::<Value>(&config)
            && !entry.path().join(".git").exists()
        {
            found.push(format!("https://{host}"));
            found.extend(address_of(&config["dl"]));
        }
    }
    found.retain(|address| origin_of(address).is_some_and(|origin| !is_on_loopback(&origin)));
    found
}

/// Returns the items of a list, or the values of a table.
fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(
        value
            .as_object()
            .into_iter()
            .flat_map(|table| table.values()),
    )
}

/// Returns the address of a registry that is given as a text, or as a table with a `url`.
fn address_of(registry: &Value) -> Option<String> {
    let address = registry.as_str().or(registry["url"].as_str())?;
    Some(address.into())
}
