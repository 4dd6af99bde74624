//! Hides the tokens that publish packages, in files whose other settings installs need.
//!
//! A credential stays if the user's own settings name its registry, as they do a company's mirror.
//! The token that `npm login` saves is for a registry that nothing names.

use std::path::Path;

use toml_edit::{DocumentMut, Item};
use url::Url;
use wstack_api::follow_links;
use wstack_sandbox::{Access, Layout};
use yaml_rust2::{Yaml, YamlEmitter};

use super::managers::{Assignment, Settings, is_registry_key, text_of, yaml_in};

/// The keys of npm's credentials, which may follow a registry's address and a colon.
const NPM_KEYS: [&str; 5] = ["_authToken", "_auth", "_password", "key", "otp"];
const YARN_KEYS: [&str; 2] = ["npmAuthToken", "npmAuthIdent"];
const BUN_KEYS: [&str; 2] = ["token", "password"];

/// Replaces each file that holds such a token. It reads them anew, since the user may sign in
/// while a turn runs.
pub fn hide(settings: Settings<'_>, layout: &mut Layout) {
    let mut replace = |file: &Path, text: Option<String>| {
        let Some(text) = text else { return };
        let file = follow_links(file);
        if *layout.access_to(&file) == Access::ReadOnly {
            layout.set(file, Access::Replaced(text));
        }
    };
    let mut files = settings.npm_files();
    // npm reads only the first of these, but the token in the other is as good.
    files.extend([settings.home.join(".npmrc"), settings.old_yarn_file()]);
    let texts = Vec::from_iter(files.iter().map(|file| text_of(file)));
    let named = Named::in_npm_settings(&texts, settings);
    for (file, text) in files.iter().zip(&texts) {
        replace(file, npm_without_tokens(text, &named));
    }
    let file = settings.yarn_file();
    replace(&file, yarn_without_tokens(&file));
    for file in settings.bun_files() {
        replace(&file, bun_without_tokens(&file));
    }
    for file in settings.cargo_files() {
        replace(&file, cargo_without_token(&file));
    }
}

/// Points npm and its kin at a copy of their replaced file, on a system that can only hide a file.
/// `folder` is the sandbox's own, in which programs cannot write.
pub fn point_to_copy(settings: Settings<'_>, folder: &Path, layout: &mut Layout) {
    let file = follow_links(&settings.named_or("NPM_CONFIG_USERCONFIG", ".npmrc"));
    let Access::Replaced(text) = layout.access_to(&file) else {
        return;
    };
    let copy = folder.join("npmrc");
    let write = || {
        wstack_protocol::create_private_dir(folder).ok()?;
        std::fs::write(&copy, text).ok()
    };
    if text_of(&copy) == *text || write().is_some() {
        for name in ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"] {
            layout.set_variable(name, copy.to_string_lossy());
        }
    }
}

/// The registries that the user's settings name.
#[derive(Default)]
struct Named {
    /// The host and port of each.
    hosts: Vec<String>,
    /// Whether the main registry is among them.
    has_main: bool,
}

impl Named {
    fn in_npm_settings(texts: &[String], settings: Settings<'_>) -> Self {
        let lines = texts.iter().flat_map(|text| text.lines());
        let variable = settings.variable("NPM_CONFIG_REGISTRY");
        let variable = variable.map(|value| Assignment {
            key: "registry",
            value,
        });
        let mut named = Self::default();
        for Assignment { key, value } in lines.filter_map(Assignment::of).chain(variable) {
            if is_registry_key(key) {
                named.hosts.extend(host_of(&settings.expand(value)));
                named.has_main |= key == "registry";
            }
        }
        named
    }

    fn has(&self, address: &str) -> bool {
        host_of(address).is_some_and(|host| self.hosts.contains(&host))
    }
}

/// Returns the host and port of an address, whose scheme may be left out as in `//host/path`.
fn host_of(address: &str) -> Option<String> {
    let (_, rest) = address.split_once("//")?;
    let url = Url::parse(&format!("https://{rest}")).ok()?;
    Some(format!(
        "{}:{}",
        url.host_str()?,
        url.port_or_known_default()?
    ))
}

/// Returns the file's text without its tokens, or `None` if it has none to hide.
fn npm_without_tokens(text: &str, named: &Named) -> Option<String> {
    let is_hidden = |line: &str| {
        // People keep a second token in a comment.
        let uncommented = line.trim_start_matches([' ', '\t', ';', '#']);
        let Some(Assignment { key, value }) = Assignment::of(uncommented) else {
            return false;
        };
        let is_for_named = match key.rsplit_once(':') {
            Some((registry, _)) => named.has(registry),
            None => named.has_main,
        };
        let key = key.rsplit(':').next().unwrap_or(key);
        let is_in_use = is_for_named && Assignment::of(line).is_some();
        NPM_KEYS.contains(&key) && !is_in_use && !is_variable(value)
    };
    if !text.lines().any(is_hidden) {
        return None;
    }
    let mut kept = String::new();
    for line in text.lines() {
        let note = "# The sandbox hides a credential here.";
        kept.push_str(if is_hidden(line) { note } else { line });
        kept.push('\n');
    }
    Some(kept)
}

/// Whether a value only names a variable, which commands get or not as the user has chosen.
fn is_variable(value: &str) -> bool {
    value.starts_with("${") && value.ends_with('}') && !value.contains('-')
}

/// Does as [`npm_without_tokens`] for the file of later Yarns.
fn yarn_without_tokens(file: &Path) -> Option<String> {
    let original = yaml_in(file);
    let server_of = |section: &Yaml| section["npmRegistryServer"].as_str().and_then(host_of);
    let main = server_of(&original);
    let scopes = original["npmScopes"].as_hash().into_iter();
    let of_scopes = scopes
        .flat_map(|scopes| scopes.values())
        .filter_map(server_of);
    let named = Named {
        has_main: main.is_some(),
        hosts: of_scopes.chain(main).collect(),
    };

    let mut config = original.clone();
    if !named.has_main {
        remove_yarn_tokens(&mut config);
    }
    for (group, sections) in config.as_mut_hash()? {
        for (name, section) in sections.as_mut_hash().into_iter().flatten() {
            let is_in_use = match group.as_str() {
                Some("npmScopes") => named.has_main || server_of(section).is_some(),
                Some("npmRegistries") => name.as_str().is_some_and(|name| named.has(name)),
                _ => true,
            };
            if !is_in_use {
                remove_yarn_tokens(section);
            }
        }
    }
    if config == original {
        return None;
    }
    let mut text = String::new();
    _ = YamlEmitter::new(&mut text).dump(&config);
    Some(text + "\n")
}

fn remove_yarn_tokens(section: &mut Yaml) {
    let Some(section) = section.as_mut_hash() else {
        return;
    };
    for key in YARN_KEYS {
        let key = Yaml::String(key.into());
        let value = section.get(&key).and_then(Yaml::as_str);
        if value.is_some_and(|value| !is_variable(value)) {
            section.remove(&key);
            // Yarn would otherwise refuse to install without the token.
            section.remove(&Yaml::String("npmAlwaysAuth".into()));
        }
    }
}

/// Does as [`npm_without_tokens`] for Bun's file, where a credential stands beside its address.
fn bun_without_tokens(file: &Path) -> Option<String> {
    let mut config: DocumentMut = text_of(file).parse().ok()?;
    let install = config.get_mut("install")?.as_table_like_mut()?;
    let has_address = |registry: &Item| registry.is_str() || registry.get("url").is_some();
    if install.get("registry").is_some_and(has_address) {
        return None;
    }
    let mut has_changed = false;
    let mut strip = |registry: &mut Item| {
        if !has_address(registry)
            && let Some(registry) = registry.as_table_like_mut()
        {
            for key in BUN_KEYS {
                has_changed |= registry.remove(key).is_some();
            }
        }
    };
    if let Some(registry) = install.get_mut("registry") {
        strip(registry);
    }
    if let Some(scopes) = install.get_mut("scopes").and_then(Item::as_table_like_mut) {
        for (_, registry) in scopes.iter_mut() {
            strip(registry);
        }
    }
    has_changed.then(|| config.to_string())
}

/// Does as [`npm_without_tokens`] for Cargo's file, where the default registry's token can stand.
fn cargo_without_token(file: &Path) -> Option<String> {
    let mut config: DocumentMut = text_of(file).parse().ok()?;
    let registry = config.get_mut("registry")?.as_table_like_mut()?;
    registry.remove("token")?;
    Some(config.to_string())
}
