//! One Playwright or Cypress suite, as its config and its package describe it.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Result, open_regular};

use super::config::Setting;
use super::specs;
use crate::walk;

const MAX_FILE_BYTES: u64 = 256 << 10;
/// How many items of each list in a config are looked at.
pub const MAX_ENTRIES: usize = 20;
/// The endings of configs and of Playwright's specs, which may also end in `x`.
pub const SCRIPT_ENDINGS: &[&str] = &["ts", "js", "mts", "mjs", "cts", "cjs"];
const LOCKFILES: &[(&str, &str)] = &[
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
];

/// A framework for end-to-end tests.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Framework {
    Playwright,
    Cypress,
}

impl Framework {
    fn program(self) -> &'static str {
        match self {
            Self::Playwright => "playwright",
            Self::Cypress => "cypress",
        }
    }

    /// Returns whether a file has the name of a config, such as `playwright.smoke.config.ts`.
    pub fn is_config(self, name: &str) -> bool {
        let is_script = name
            .rsplit_once(".config.")
            .is_some_and(|(_, ending)| SCRIPT_ENDINGS.contains(&ending));
        name.starts_with(self.program()) && (is_script || name == "cypress.json")
    }

    /// Returns whether the package in this folder depends on the framework.
    pub fn is_used_by(self, package: &Path, cx: &Context) -> bool {
        let name = match self {
            Self::Playwright => "@playwright/test",
            Self::Cypress => "cypress",
        };
        let manifest = manifest(package, cx);
        ["dependencies", "devDependencies"]
            .iter()
            .any(|section| manifest[section].get(name).is_some())
    }
}

/// The tests that one config, or one package without a config, stands for.
pub struct Suite {
    pub framework: Framework,
    pub directory: PathBuf,
    pub config_name: Option<String>,
    pub config: Setting,
}

impl Suite {
    /// Reads the suite in a folder. It parses, so call it within `off_thread`.
    pub fn read(
        framework: Framework,
        directory: &Path,
        config_name: Option<String>,
        cx: &Context,
    ) -> Self {
        let config = config_name
            .as_ref()
            .map(|name| Setting::exported_by(name, &read(&directory.join(name), cx)));
        Self {
            framework,
            directory: directory.into(),
            config_name,
            config: config.unwrap_or(Setting::Missing),
        }
    }

    /// Returns what the model is told about the suite.
    pub fn describe(&self, list_specs: bool, cx: &Context) -> Result<String> {
        let config = self
            .config_name
            .as_ref()
            .map(|name| walk::shown(&self.directory.join(name), cx));
        let mut lines = vec![
            format!(
                "{:?}: {}",
                self.framework,
                config.as_deref().unwrap_or("no config file")
            ),
            format!("cwd: {}", walk::shown(&self.directory, cx)),
            format!("argv: {}", Value::from(self.argv(cx))),
        ];
        lines.extend(self.settings());
        lines.extend(self.scripts(cx));
        lines.extend(specs::describe(self, list_specs, cx)?);
        Ok(lines.join("\n  ") + "\n")
    }

    /// Returns the command that runs the suite. It never downloads a missing framework.
    fn argv(&self, cx: &Context) -> Vec<&str> {
        let manager = self.upwards(cx).find_map(|directory| {
            let named = manifest(directory, cx)["packageManager"]
                .as_str()
                .map(String::from);
            let locked = || {
                LOCKFILES
                    .iter()
                    .find(|(file, _)| directory.join(file).is_file())
                    .map(|(_, manager)| (*manager).into())
            };
            named.or_else(locked)
        });
        let mut argv = match manager.as_deref().and_then(|named| named.split('@').next()) {
            Some("pnpm") => vec!["pnpm", "exec"],
            Some("yarn") => vec!["yarn", "run"],
            Some("bun") => vec!["bun", "run"],
            _ => vec!["npx", "--no-install"],
        };
        let (command, flag) = if self.framework == Framework::Cypress {
            ("run", "--config-file")
        } else {
            ("test", "--config")
        };
        argv.extend([self.framework.program(), command]);
        argv.extend(self.has_only_components().then_some("--component"));
        argv.extend(self.config_name.iter().flat_map(|name| [flag, name]));
        argv
    }

    /// Returns whether a Cypress config sets up component tests and no end-to-end ones.
    pub fn has_only_components(&self) -> bool {
        *self.config.get("e2e") == Setting::Missing
            && *self.config.get("component") != Setting::Missing
    }

    fn settings(&self) -> Vec<String> {
        let config = &self.config;
        let base = config
            .get("use")
            .get("baseURL")
            .or(config.get("e2e").get("baseUrl"))
            .or(config.get("baseUrl"));
        let mut lines = Vec::from_iter(base.items().first().map(|url| format!("base URL: {url}")));
        for server in config.get("webServer").items().iter().take(MAX_ENTRIES) {
            let details = ["url", "port", "cwd"].map(|key| {
                server
                    .get(key)
                    .items()
                    .first()
                    .map(|value| format!(", {key} {value}"))
            });
            let details: String = details.into_iter().flatten().collect();
            lines.push(format!(
                "web server, which the run starts: {}{details}",
                server.get("command").or(server)
            ));
        }
        if self.framework == Framework::Cypress && *base != Setting::Missing {
            lines.push("web server: start it first; Cypress does not".into());
        }
        let projects = config.get("projects").items().iter().take(MAX_ENTRIES);
        let projects: Vec<_> = projects
            .map(|project| project.get("name").or(project).to_string())
            .collect();
        lines.extend((!projects.is_empty()).then(|| format!("projects: {}", projects.join(", "))));
        lines
    }

    /// Returns the package's scripts that run the suite, and for Cypress those that may start its
    /// server.
    fn scripts(&self, cx: &Context) -> Vec<String> {
        let manifest = self
            .upwards(cx)
            .map(|directory| manifest(directory, cx))
            .find(Value::is_object)
            .unwrap_or_default();
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        let scripts =
            scripts.filter_map(|(name, command)| Some((name.as_str(), command.as_str()?)));
        let relevant = scripts.filter(|(name, command)| {
            command.contains(self.framework.program())
                || self.framework == Framework::Cypress
                    && ["dev", "start", "serve", "preview"].contains(name)
        });
        relevant
            .take(MAX_ENTRIES)
            .map(|(name, command)| format!("script {name}: {}", headline(command, 200)))
            .collect()
    }

    fn upwards(&self, cx: &Context) -> impl Iterator<Item = &Path> {
        let root = cx.workspace().root.clone();
        self.directory
            .ancestors()
            .take_while(move |directory| directory.starts_with(&root))
    }
}

fn manifest(directory: &Path, cx: &Context) -> Value {
    serde_json::from_str(&read(&directory.join("package.json"), cx)).unwrap_or_default()
}

/// Returns a file's text. It is empty if the file is missing, denied or behind a link that leaves
/// the project.
fn read(file: &Path, cx: &Context) -> String {
    let path = cx.resolve(file);
    let mut bytes = Vec::new();
    if cx.may_read(path.absolute())
        && let Ok(file) = open_regular(&path)
    {
        _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    }
    wstack_text::decode(&bytes).text
}
