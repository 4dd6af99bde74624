//! Finds out which package manager a package uses.

use std::path::Path;

use wstack_api::{Error, Result};

use crate::invocation::Invocation;
use crate::package::{Language, json_at, toml_at};
use crate::python::PythonEnvironment;
use crate::toolchain::Toolchain;

/// A package manager that wstack can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Npm,
    Pnpm,
    /// Version 1 of Yarn.
    Yarn,
    /// Version 2 and later of Yarn, which share little with the first but the name.
    YarnBerry,
    Bun,
    Pip,
    /// `uv pip`, for an environment that uv made and that therefore has no pip.
    UvPip,
    Uv,
    Poetry,
    Cargo,
    Go,
}

const JAVASCRIPT_LOCKFILES: &[(&str, Manager)] = &[
    ("pnpm-lock.yaml", Manager::Pnpm),
    ("pnpm-workspace.yaml", Manager::Pnpm),
    ("bun.lock", Manager::Bun),
    ("bun.lockb", Manager::Bun),
    ("yarn.lock", Manager::Yarn),
    ("package-lock.json", Manager::Npm),
];

const PYTHON_LOCKFILES: &[(&str, Manager)] =
    &[("uv.lock", Manager::Uv), ("poetry.lock", Manager::Poetry)];

impl Manager {
    /// Returns the manager that the nearest manifest or lockfile names, or else npm or pip.
    pub fn of(tools: &Toolchain<'_>) -> Self {
        let mut directories = tools.package.directories();
        match tools.package.language {
            Language::JavaScript => directories
                .find_map(javascript_manager)
                .unwrap_or(Self::Npm),
            Language::Python => {
                directories.find_map(python_manager).unwrap_or_else(
                    || match PythonEnvironment::find(tools) {
                        Some(environment) if environment.is_made_by_uv() => Self::UvPip,
                        _ => Self::Pip,
                    },
                )
            }
            Language::Rust => Self::Cargo,
            Language::Go => Self::Go,
        }
    }

    /// Returns the manager for work on the package's manifest. Fails if a JavaScript package has
    /// none, because its manager would then work on one above the project.
    pub(crate) fn for_manifest(tools: &Toolchain<'_>) -> Result<Self> {
        let package = &tools.package;
        if package.language == Language::JavaScript && !package.has_file("package.json") {
            return Err(Error::not_found("there is no `package.json`")
                .hint("write one first; `{}` is enough"));
        }
        Ok(Self::of(tools))
    }

    /// Returns the name of its program.
    pub fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn | Self::YarnBerry => "yarn",
            Self::Bun => "bun",
            Self::Pip => "pip",
            Self::UvPip | Self::Uv => "uv",
            Self::Poetry => "poetry",
            Self::Cargo => "cargo",
            Self::Go => "go",
        }
    }

    /// Returns the error for an input that this manager has no way to honour.
    pub(crate) fn cannot_honour(self, input: &str, hint: &str) -> Error {
        Error::invalid(format!("{} cannot honour {input}", self.program())).hint(hint)
    }

    /// Prepares `pip <action>` or `uv pip <action>`. It is aimed at the project's environment, and
    /// never at the system's.
    pub(crate) fn pip(self, tools: &Toolchain<'_>, action: &str) -> Result<Invocation> {
        let environment = PythonEnvironment::find(tools).ok_or_else(|| {
            Error::not_found("the project has no virtual environment, and none is active")
                .hint("make one with `python3 -m venv .venv`, then call `install`")
        })?;
        let python = environment.interpreter();
        if self == Self::Pip {
            return tools.command(&[&python.to_string_lossy(), "-m", "pip", action]);
        }
        tools.command(&[
            "uv",
            "pip",
            action,
            "--python",
            &tools.package.operand(&python),
        ])
    }
}

/// Returns the JavaScript manager that the files in a directory name.
pub(crate) fn javascript_manager(directory: &Path) -> Option<Manager> {
    let manifest = json_at(&directory.join("package.json"));
    let pinned = manifest["packageManager"].as_str().and_then(pinned_manager);
    match pinned.or_else(|| locked_manager(directory, JAVASCRIPT_LOCKFILES))? {
        Manager::Yarn if has_berry_files(directory) => Some(Manager::YarnBerry),
        manager => Some(manager),
    }
}

/// Reads the `packageManager` of a `package.json`, such as `pnpm@9.1.0`.
fn pinned_manager(pin: &str) -> Option<Manager> {
    match pin.split_once('@')? {
        ("npm", _) => Some(Manager::Npm),
        ("pnpm", _) => Some(Manager::Pnpm),
        ("bun", _) => Some(Manager::Bun),
        ("yarn", version) if version.starts_with("1.") => Some(Manager::Yarn),
        ("yarn", _) => Some(Manager::YarnBerry),
        _ => None,
    }
}

fn has_berry_files(directory: &Path) -> bool {
    directory.join(".yarnrc.yml").is_file()
        || wstack_text::read(directory.join("yarn.lock"))
            .is_ok_and(|lockfile| lockfile.contains("\n__metadata:"))
}

/// Returns the Python manager that the files in a directory name.
pub(crate) fn python_manager(directory: &Path) -> Option<Manager> {
    if let Some(manager) = locked_manager(directory, PYTHON_LOCKFILES) {
        return Some(manager);
    }
    let pyproject = directory.join("pyproject.toml");
    [Manager::Uv, Manager::Poetry]
        .into_iter()
        .find(|manager| toml_at(&pyproject, &["tool", manager.program()]).is_some())
}

fn locked_manager(directory: &Path, lockfiles: &[(&str, Manager)]) -> Option<Manager> {
    let (_, manager) = lockfiles
        .iter()
        .find(|(name, _)| directory.join(name).is_file())?;
    Some(*manager)
}
