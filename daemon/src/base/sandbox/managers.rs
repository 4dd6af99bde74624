//! Finds and reads the user's own settings for package managers. A project's are never read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use wstack_api::Environment;
use yaml_rust2::Yaml;

/// The user's settings, as a command with this environment would find them.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    env: &'a Environment,
    /// The user's home directory.
    pub home: &'a Path,
}

impl<'a> Settings<'a> {
    /// Returns `None` if the environment names no home directory.
    pub fn of(env: &'a Environment) -> Option<Self> {
        let home = env.user_home()?;
        Some(Self { env, home })
    }

    /// Returns the variables that commands get.
    pub fn variables(&self) -> impl Iterator<Item = (&'a String, &'a String)> + use<'a> {
        self.env.for_commands()
    }

    /// Returns the value of a variable that commands get. npm and its kin ignore a name's case.
    pub fn variable(&self, name: &str) -> Option<&'a str> {
        let mut variables = self.env.for_commands();
        let (_, value) = variables.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// Returns a program on the `PATH`.
    pub fn installed(&self, program: &str) -> Option<PathBuf> {
        let folders = std::env::split_paths(self.env.get("PATH")?);
        let mut candidates = folders.map(|folder| folder.join(program));
        candidates.find(|path| path.is_file())
    }

    /// Returns the path that a setting names, unless it depends on the working directory.
    pub fn path(&self, value: &str) -> Option<PathBuf> {
        let path = match value.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => PathBuf::from(value),
        };
        path.is_absolute().then_some(path)
    }

    /// Returns the path that a variable names.
    pub fn named(&self, variable: &str) -> Option<PathBuf> {
        self.path(self.variable(variable)?)
    }

    /// Returns the path that a variable names, or else the usual one in the home directory.
    pub fn named_or(&self, variable: &str, usual: &str) -> PathBuf {
        let named = self.named(variable);
        named.unwrap_or_else(|| self.home.join(usual))
    }

    /// Replaces each `${NAME}` in a setting with the variable's value.
    pub fn expand(&self, value: &str) -> String {
        let mut expanded = value.to_owned();
        if value.contains("${") {
            for (name, value) in self.env.for_commands() {
                expanded = expanded.replace(&format!("${{{name}}}"), value);
            }
        }
        expanded
    }

    /// Returns the files in npm's format that npm, pnpm, Yarn and Bun read, the weightiest first.
    pub fn npm_files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.named_or("NPM_CONFIG_USERCONFIG", ".npmrc")];
        files.push(self.config_home().join(".npmrc"));
        for folder in [self.config_home(), self.home.join("Library/Preferences")] {
            files.push(folder.join("pnpm/rc"));
            files.push(folder.join("pnpm/auth.ini"));
        }
        files.extend(self.named("NPM_CONFIG_GLOBALCONFIG"));
        files
    }

    /// Returns the files in which later pnpms keep what is not about a registry.
    pub fn pnpm_files(&self) -> Vec<PathBuf> {
        let folders = [self.config_home(), self.home.join("Library/Preferences")];
        folders.map(|folder| folder.join("pnpm/config.yaml")).into()
    }

    /// Returns the file of Yarn 1.
    pub fn old_yarn_file(&self) -> PathBuf {
        self.home.join(".yarnrc")
    }

    /// Returns the file of later Yarns.
    pub fn yarn_file(&self) -> PathBuf {
        self.home.join(".yarnrc.yml")
    }

    /// Returns Bun's files.
    pub fn bun_files(&self) -> Vec<PathBuf> {
        let folders = [&self.config_home(), self.home];
        folders.map(|folder| folder.join(".bunfig.toml")).into()
    }

    /// Returns pip's files, the weightiest first.
    pub fn pip_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.named("PIP_CONFIG_FILE"));
        files.extend([
            self.config_home().join("pip/pip.conf"),
            self.home.join("Library/Application Support/pip/pip.conf"),
            self.home.join(".pip/pip.conf"),
            "/etc/pip.conf".into(),
            "/etc/xdg/pip/pip.conf".into(),
        ]);
        files
    }

    /// Returns uv's files, the weightiest first.
    pub fn uv_files(&self) -> Vec<PathBuf> {
        if let Some(only) = self.named("UV_CONFIG_FILE") {
            return vec![only];
        }
        let mut files = vec![self.config_home().join("uv/uv.toml")];
        if self.variable("UV_NO_SYSTEM_CONFIG").is_none() {
            files.extend(["/etc/xdg/uv/uv.toml".into(), "/etc/uv/uv.toml".into()]);
        }
        files
    }

    /// Returns Cargo's own folder.
    pub fn cargo_home(&self) -> PathBuf {
        self.named_or("CARGO_HOME", ".cargo")
    }

    /// Returns Cargo's files, the weightiest first.
    pub fn cargo_files(&self) -> Vec<PathBuf> {
        let names = ["config", "config.toml"];
        names.map(|name| self.cargo_home().join(name)).into()
    }

    /// Returns the file that `go env -w` writes.
    pub fn go_file(&self) -> PathBuf {
        let folder = if cfg!(target_os = "macos") {
            self.home.join("Library/Application Support")
        } else {
            self.config_home()
        };
        let named = self.named("GOENV");
        named.unwrap_or_else(|| folder.join("go/env"))
    }

    fn config_home(&self) -> PathBuf {
        self.named_or("XDG_CONFIG_HOME", ".config")
    }
}

/// Returns a file's text, which is empty for anything but a regular file that can be read.
pub fn text_of(file: &Path) -> String {
    if !file.is_file() {
        return String::new();
    }
    let bytes = fs::read(file).unwrap_or_default();
    // npm also ends a line at a lone carriage return.
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    text.replace('\r', "\n")
}

/// One `key = value` line, as npm, pip and Go write them.
pub struct Assignment<'a> {
    /// What stands before the sign.
    pub key: &'a str,
    /// What stands after it, without quotes.
    pub value: &'a str,
}

impl<'a> Assignment<'a> {
    /// Returns `None` for a comment, a heading or an empty line. Yarn 1 writes a space for the
    /// sign, and pip also takes a colon and a space.
    pub fn of(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let (key, rest) = line.split_at(line.find(['=', ' ', '\t'])?);
        let key = key.trim_end_matches(':');
        let rest = rest.trim_start();
        let value = rest.strip_prefix('=').unwrap_or(rest);
        let unquoted = |text: &'a str| text.trim().trim_matches(['"', '\'']);
        let assignment = Self {
            key: unquoted(key),
            value: unquoted(value),
        };
        (!assignment.key.starts_with([';', '#'])).then_some(assignment)
    }
}

/// Returns what a file of assignments sets. The last line for a key counts.
pub fn assignments_in(file: &Path) -> BTreeMap<String, String> {
    let text = text_of(file);
    let lines = text.lines().filter_map(Assignment::of);
    lines
        .map(|line| (line.key.into(), line.value.into()))
        .collect()
}

/// Returns what a TOML file holds, which is nothing if it is not valid.
pub fn toml_in(file: &Path) -> serde_json::Value {
    toml::from_str(&text_of(file)).unwrap_or_default()
}

/// Returns what a YAML file holds, which is nothing if it is not valid.
pub fn yaml_in(file: &Path) -> Yaml {
    let documents = wstack_text::yaml::load(&text_of(file)).unwrap_or_default();
    documents.into_iter().next().unwrap_or(Yaml::Null)
}

/// Whether a key of npm's names the main registry or a scope's.
pub fn is_registry_key(key: &str) -> bool {
    key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))
}
