//! Finds the Python environment that a package is installed in.

use std::path::PathBuf;

use crate::toolchain::Toolchain;

/// A virtual environment, or one of conda's.
#[derive(Debug, Clone)]
pub struct PythonEnvironment {
    directory: PathBuf,
}

impl PythonEnvironment {
    /// Returns the environment in `directory`.
    pub(crate) fn at(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
        }
    }

    /// Finds the project's virtual environment, or else the one that is active in the session.
    pub fn find(tools: &Toolchain<'_>) -> Option<Self> {
        let own = tools
            .package
            .directories()
            .flat_map(|directory| [directory.join(".venv"), directory.join("venv")])
            .find(|directory| directory.join("pyvenv.cfg").is_file());
        if let Some(directory) = own {
            return Some(Self::at(directory));
        }
        let env = tools.cx().env();
        let active = env.get("VIRTUAL_ENV").or(env.get("CONDA_PREFIX"))?;
        Some(Self::at(active))
    }

    /// Returns the directory in which its packages are installed.
    pub fn site_packages(&self) -> Option<PathBuf> {
        let mut libraries = Vec::new();
        if let Ok(versions) = self.directory.join("lib").read_dir() {
            libraries.extend(versions.flatten().map(|version| version.path()));
        }
        libraries.push(self.directory.join("Lib"));
        libraries
            .into_iter()
            .map(|library| library.join("site-packages"))
            .find(|directory| directory.is_dir())
    }

    /// Returns the path of its `python`.
    pub(crate) fn interpreter(&self) -> PathBuf {
        if cfg!(windows) {
            self.directory.join("Scripts/python.exe")
        } else {
            self.directory.join("bin/python")
        }
    }

    /// Whether uv made it, in which case it has no pip.
    pub(crate) fn is_made_by_uv(&self) -> bool {
        let config = wstack_text::read(self.directory.join("pyvenv.cfg"));
        config.is_ok_and(|config| config.contains("\nuv = "))
    }
}
