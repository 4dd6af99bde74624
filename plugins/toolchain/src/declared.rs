//! Which tools a project has chosen. Being installed is no sign: a dependency may have brought the
//! program along.

use std::fs;
use std::path::Path;

use wstack_api::Error;

use crate::package::{Language, Package, json_at, toml_at};

impl Package {
    /// Whether a config file, a manifest or a pre-commit hook, here or further up, names this tool.
    pub fn declares(&self, tool: &str) -> bool {
        self.directories().any(|directory| {
            let is_in_manifest = match self.language {
                Language::Python => python_names(directory, tool),
                _ => javascript_names(directory, tool),
            };
            is_in_manifest || has_config(directory, tool) || is_pre_commit_hook(directory, tool)
        })
    }

    /// Returns the first of these tools that the project names.
    pub(crate) fn first_declared(&self, tools: &[&'static str]) -> Option<&'static str> {
        tools.iter().copied().find(|tool| self.declares(tool))
    }

    /// Whether biome is the project's, and its config has not switched off this part of it.
    pub(crate) fn uses_biome_as(&self, part: &str) -> bool {
        let mut configs = self
            .directories()
            .map(|directory| json_at(&directory.join("biome.json")));
        let config = configs.find(|config| !config.is_null()).unwrap_or_default();
        self.declares("biome") && config[part]["enabled"] != false
    }

    /// Whether ruff is the project's formatter. Many projects lint with ruff, and have another
    /// program format.
    pub(crate) fn formats_with_ruff(&self) -> bool {
        let is_configured = self.directories().any(|directory| {
            toml_at(
                &directory.join("pyproject.toml"),
                &["tool", "ruff", "format"],
            )
            .is_some()
                || toml_at(&directory.join("ruff.toml"), &["format"]).is_some()
                || toml_at(&directory.join(".ruff.toml"), &["format"]).is_some()
                || is_pre_commit_hook(directory, "ruff-format")
        });
        is_configured
            || self.declares("ruff")
                && self
                    .first_declared(&["black", "yapf", "autopep8"])
                    .is_none()
    }

    /// Returns the error for a job, such as `formatter`, for which the project has chosen no
    /// program that wstack runs.
    pub(crate) fn lacks(&self, job: &str, input: &str, tools: &str) -> Error {
        let language = self.language.name();
        Error::not_found(format!(
            "the project names no {job} for {language} that wstack runs"
        ))
        .hint(format!(
            "add {tools} to its manifest or configure it, or name one as `{input}` in a call"
        ))
    }
}

fn has_config(directory: &Path, tool: &str) -> bool {
    let name_starts: &[&str] = match tool {
        "biome" => &["biome.json", ".biome.json"],
        "eslint" => &["eslint.config.", ".eslintrc"],
        "tslint" => &["tslint.json"],
        "golangci-lint" => &[".golangci."],
        "prettier" => &["prettier.config.", ".prettierrc"],
        "vitest" => &["vitest.config."],
        "jest" => &["jest.config."],
        "mocha" => &[".mocharc"],
        "mypy" => &["mypy.ini", ".mypy.ini"],
        "pyright" => &["pyrightconfig.json"],
        "ruff" => &["ruff.toml", ".ruff.toml"],
        "yapf" => &[".style.yapf"],
        _ => return false,
    };
    names_in(directory).any(|name| name_starts.iter().any(|start| name.starts_with(start)))
}

fn javascript_names(directory: &Path, tool: &str) -> bool {
    let manifest = json_at(&directory.join("package.json"));
    let package = if tool == "biome" {
        "@biomejs/biome"
    } else {
        tool
    };
    let config_key = if tool == "eslint" {
        "eslintConfig"
    } else {
        tool
    };
    let is_dependency = ["dependencies", "devDependencies"]
        .iter()
        .any(|list| manifest[list].get(package).is_some());
    // A test script may wrap its runner in ways that only the script knows.
    let is_style_tool = ["biome", "eslint", "prettier"].contains(&tool);
    let scripts = manifest["scripts"]
        .as_object()
        .into_iter()
        .flat_map(|scripts| scripts.values());
    let mut words = scripts
        .filter_map(|script| script.as_str())
        .flat_map(str::split_whitespace);
    is_dependency
        || manifest.get(config_key).is_some()
        || is_style_tool && words.any(|word| word == tool)
}

fn python_names(directory: &Path, tool: &str) -> bool {
    let setup = wstack_text::read(directory.join("setup.cfg")).unwrap_or_default();
    if setup.lines().any(|line| line.trim() == format!("[{tool}]")) {
        return true;
    }
    if let Some(pyproject) = toml_at(&directory.join("pyproject.toml"), &[]) {
        let is_configured = pyproject
            .get("tool")
            .is_some_and(|tools| tools.get(tool).is_some());
        if is_configured || depends_on(&pyproject, tool, false) {
            return true;
        }
    }
    let mut lists =
        names_in(directory).filter(|name| name.contains("requirements") && name.ends_with(".txt"));
    lists.any(|name| {
        let requirements = wstack_text::read(directory.join(name)).unwrap_or_default();
        // A compiled list also has the dependencies of dependencies, and says for each what asked
        // for it.
        !requirements.contains("# via")
            && requirements.lines().any(|line| required_name(line) == tool)
    })
}

/// Looks through every list of dependencies in a `pyproject.toml`: the project's, its groups,
/// Poetry's and uv's.
fn depends_on(value: &toml::Value, tool: &str, is_in_list: bool) -> bool {
    match value {
        toml::Value::Array(items) if is_in_list => items
            .iter()
            .filter_map(toml::Value::as_str)
            .any(|item| required_name(item) == tool),
        toml::Value::Table(table) => table.iter().any(|(key, inner)| {
            is_in_list && key == tool
                || depends_on(inner, tool, is_in_list || key.contains("dependenc"))
        }),
        _ => false,
    }
}

/// Returns `ruff` for `ruff>=0.5`.
fn required_name(requirement: &str) -> &str {
    let ends_name = |letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter);
    requirement
        .trim()
        .split(ends_name)
        .next()
        .unwrap_or_default()
}

/// Whether a pre-commit hook runs the tool. A hook's id is its tool's name, perhaps with a
/// subcommand, as in `ruff-check`.
fn is_pre_commit_hook(directory: &Path, tool: &str) -> bool {
    let config = wstack_text::read(directory.join(".pre-commit-config.yaml")).unwrap_or_default();
    let mut ids = config
        .lines()
        .filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("id:"));
    ids.any(|id| {
        let rest = required_name(id).strip_prefix(tool);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    })
}

fn names_in(directory: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}
