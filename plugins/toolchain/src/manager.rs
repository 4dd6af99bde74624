//! Which package manager a package uses.

use std::path::PathBuf;

use wstack_api::{Error, Result};

use crate::package::{json_at, toml_at};
use crate::{Invocation, Language, Toolchain};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Npm,
    Pnpm,
    /// Version 1.
    Yarn,
    /// Version 2 and later, which share little with the first but the name.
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

const LOCKFILES: [(&str, Language, Manager); 8] = [
    ("pnpm-lock.yaml", Language::JavaScript, Manager::Pnpm),
    ("pnpm-workspace.yaml", Language::JavaScript, Manager::Pnpm),
    ("bun.lock", Language::JavaScript, Manager::Bun),
    ("bun.lockb", Language::JavaScript, Manager::Bun),
    ("yarn.lock", Language::JavaScript, Manager::Yarn),
    ("package-lock.json", Language::JavaScript, Manager::Npm),
    ("uv.lock", Language::Python, Manager::Uv),
    ("poetry.lock", Language::Python, Manager::Poetry),
];

impl Manager {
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

    /// For an input that this manager has no way to honour.
    pub(crate) fn lacks(self, input: &str, hint: &str) -> Error {
        Error::invalid(format!("{} cannot honour {input}", self.program())).hint(hint)
    }
}

impl Toolchain<'_> {
    /// The one that the nearest manifest or lockfile names; otherwise npm or pip.
    pub fn manager(&self) -> Manager {
        let language = self.package.language;
        let named = self.package.directories().find_map(|directory| {
            let locked = LOCKFILES
                .iter()
                .find(|it| it.1 == language && directory.join(it.0).is_file());
            let manager = match language {
                Language::JavaScript => {
                    let manifest = json_at(&directory.join("package.json"));
                    manifest["packageManager"]
                        .as_str()
                        .and_then(pinned_manager)
                        .or(locked.map(|it| it.2))
                }
                Language::Python => locked.map(|it| it.2).or_else(|| {
                    let has_table = |it: &Manager| {
                        toml_at(&directory.join("pyproject.toml"), &["tool", it.program()])
                            .is_some()
                    };
                    [Manager::Uv, Manager::Poetry].into_iter().find(has_table)
                }),
                Language::Rust => Some(Manager::Cargo),
                Language::Go => Some(Manager::Go),
            }?;
            let is_berry = manager == Manager::Yarn
                && (directory.join(".yarnrc.yml").is_file()
                    || wstack_text::read(directory.join("yarn.lock"))
                        .is_ok_and(|it| it.contains("\n__metadata:")));
            Some(if is_berry {
                Manager::YarnBerry
            } else {
                manager
            })
        });
        named.unwrap_or_else(|| {
            let config = self
                .python_environment()
                .and_then(|it| wstack_text::read(it.join("pyvenv.cfg")).ok());
            match language {
                Language::JavaScript => Manager::Npm,
                _ if config.is_some_and(|it| it.contains("\nuv = ")) => Manager::UvPip,
                _ => Manager::Pip,
            }
        })
    }

    /// Without a manifest, npm and its kin would work on one above the project.
    pub(crate) fn manager_of_manifest(&self) -> Result<Manager> {
        if self.package.language == Language::JavaScript
            && !self.package.directory.join("package.json").is_file()
        {
            return Err(Error::not_found("there is no `package.json`")
                .hint("write one first; `{}` is enough"));
        }
        Ok(self.manager())
    }

    /// The project's virtual environment, or else the one that is active in the session.
    pub(crate) fn python_environment(&self) -> Option<PathBuf> {
        let mut own = self
            .package
            .directories()
            .flat_map(|it| [it.join(".venv"), it.join("venv")]);
        let active = || {
            ["VIRTUAL_ENV", "CONDA_PREFIX"]
                .iter()
                .find_map(|name| self.cx.env().get(name))
        };
        own.find(|it| it.join("pyvenv.cfg").is_file())
            .or_else(|| self.environment.clone().or(active().map(PathBuf::from)))
    }

    /// `pip <action>` or `uv pip <action>`, aimed at the project's environment and never at the
    /// system's.
    pub(crate) fn pip(&self, manager: Manager, action: &str) -> Result<Invocation> {
        let environment = self.python_environment().ok_or_else(|| {
            Error::not_found("the project has no virtual environment, and none is active")
                .hint("make one with `python3 -m venv .venv`, then call `install`")
        })?;
        let python = environment.join(if cfg!(windows) {
            "Scripts/python.exe"
        } else {
            "bin/python"
        });
        Ok(match manager {
            Manager::Pip => self.command(&[&python.to_string_lossy(), "-m", "pip", action])?,
            _ => self
                .command(&["uv", "pip", action, "--python"])?
                .and(self.operands(&[python])),
        })
    }
}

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
