//! The languages, and the part of a project that one manifest describes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wstack_api::{ProjectPath, with_slashes};

/// A language whose tools wstack can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    /// JavaScript and TypeScript.
    JavaScript,
    Python,
    Rust,
    Go,
}

impl Language {
    /// Every language.
    pub const ALL: [Self; 4] = [Self::JavaScript, Self::Python, Self::Rust, Self::Go];

    /// Returns the name that people know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::JavaScript => "JavaScript",
            Self::Python => "Python",
            Self::Rust => "Rust",
            Self::Go => "Go",
        }
    }

    /// Returns the language of a source file, by its extension.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::JavaScript),
            "py" | "pyi" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    /// Returns the names of the files that mark a package.
    pub fn manifests(self) -> &'static [&'static str] {
        match self {
            Self::JavaScript => &["package.json"],
            Self::Python => &["pyproject.toml", "setup.cfg", "setup.py"],
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
        }
    }

    /// Returns the name of a file that marks a package only if no manifest is above it. Tests and
    /// docs often have such a file of their own.
    pub fn lesser_manifest(self) -> Option<&'static str> {
        match self {
            Self::JavaScript => Some("tsconfig.json"),
            Self::Python => Some("requirements.txt"),
            Self::Rust | Self::Go => None,
        }
    }

    /// Whether its linters can check a text that is not on disk. Clippy and go vet cannot, because
    /// they compile the package.
    pub fn lints_unsaved_text(self) -> bool {
        matches!(self, Self::JavaScript | Self::Python)
    }
}

/// The part of a project that one manifest describes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    /// The language of its manifest.
    pub language: Language,
    /// The directory in which its programs start.
    pub directory: PathBuf,
    /// The project's root. Nothing above it is consulted.
    root: PathBuf,
}

impl Package {
    /// Returns the package in `directory`, whether or not that has a manifest.
    pub fn at(directory: &Path, language: Language, root: &Path) -> Self {
        Self {
            language,
            directory: directory.into(),
            root: root.into(),
        }
    }

    /// Finds the package of the nearest manifest in or above `path`.
    pub fn find(path: &Path, language: Language, root: &Path) -> Option<Self> {
        for directory in upwards(path, root) {
            let mut manifests = language.manifests().iter();
            if manifests.any(|name| directory.join(name).is_file()) {
                return Some(Self::at(directory, language, root));
            }
        }
        let lesser = language.lesser_manifest()?;
        let outermost = upwards(path, root)
            .filter(|directory| directory.join(lesser).is_file())
            .last()?;
        Some(Self::at(outermost, language, root))
    }

    /// Returns the package of the nearest manifest above `file`, or else the whole project.
    pub fn around(file: &Path, language: Language, root: &Path) -> Self {
        Self::find(file, language, root).unwrap_or_else(|| Self::at(root, language, root))
    }

    /// Returns the package around a file, if that is source code inside the project.
    pub(crate) fn of_source(file: &ProjectPath, root: &Path) -> Option<Self> {
        let language = Language::of(file.absolute())?;
        file.is_in_project()
            .then(|| Self::around(file.absolute(), language, root))
    }

    /// Returns what must be checked to see everything that a change to `file` can break, such as
    /// the Cargo workspace. For JavaScript that is the directory of the nearest `ts_config`, and
    /// `None` if there is none.
    pub fn type_scope(&self, file: &Path, ts_config: &str) -> Option<Self> {
        let directory = match self.language {
            Language::JavaScript => {
                upwards(file, &self.root).find(|directory| directory.join(ts_config).is_file())?
            }
            Language::Rust => self.cargo_workspace(),
            Language::Python | Language::Go => &self.directory,
        };
        Some(Self::at(directory, self.language, &self.root))
    }

    /// Returns the directories from the package's own up to the project's root.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        upwards(&self.directory, &self.root)
    }

    /// Whether the package's own directory has a file of this name.
    pub(crate) fn has_file(&self, name: &str) -> bool {
        self.directory.join(name).is_file()
    }

    /// Returns the directory of the crate's workspace, or its own if it is in none.
    pub(crate) fn cargo_workspace(&self) -> &Path {
        self.directories()
            .find(|directory| is_cargo_workspace(directory))
            .unwrap_or(&self.directory)
    }

    /// Whether the package's manifest describes a Cargo workspace.
    pub fn is_cargo_workspace(&self) -> bool {
        is_cargo_workspace(&self.directory)
    }

    /// Returns the crate's edition, or else its workspace's.
    pub(crate) fn rust_edition(&self) -> Option<String> {
        let edition = |directory: &Path, keys: &[&str]| {
            let value = toml_at(&directory.join("Cargo.toml"), keys)?;
            value.as_str().map(String::from)
        };
        edition(&self.directory, &["package", "edition"])
            .or_else(|| edition(self.cargo_workspace(), &["workspace", "package", "edition"]))
    }

    /// Returns `path` from the package's directory, or unchanged if it is outside.
    pub(crate) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.directory).unwrap_or(path)
    }

    /// Spells a path as an argument for a program that starts in the package's directory, so that
    /// it is not taken for an option.
    pub(crate) fn operand(&self, path: &Path) -> String {
        let name = with_slashes(self.relative(path));
        if name.starts_with(['-', '@', '!']) {
            return format!("./{name}");
        }
        name
    }

    /// Spells each path as an [operand](Self::operand), or returns `.` if there are none.
    pub(crate) fn operands(&self, paths: &[PathBuf]) -> Vec<String> {
        if paths.is_empty() {
            return vec![".".into()];
        }
        paths.iter().map(|path| self.operand(path)).collect()
    }

    /// Returns the patterns for the Go packages that hold `paths`, or for all if there are none.
    pub(crate) fn go_packages(&self, paths: &[PathBuf]) -> Vec<String> {
        if paths.is_empty() {
            return vec!["./...".into()];
        }
        let mut patterns = BTreeSet::new();
        for path in paths {
            let relative = Path::new(".").join(self.relative(path));
            let pattern = if path.is_dir() {
                relative.join("...")
            } else {
                relative.with_file_name("")
            };
            patterns.insert(with_slashes(&pattern));
        }
        patterns.into_iter().collect()
    }
}

fn is_cargo_workspace(directory: &Path) -> bool {
    toml_at(&directory.join("Cargo.toml"), &["workspace"]).is_some()
}

fn upwards<'a>(from: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    from.ancestors()
        .take_while(move |directory| directory.starts_with(root))
}

/// Reads a JSON file. One that is missing or broken reads as null, and the program that owns it
/// will say which it is.
pub(crate) fn json_at(file: &Path) -> Value {
    serde_json::from_str(&wstack_text::read(file).unwrap_or_default()).unwrap_or_default()
}

/// Reads the value at a path of keys in a TOML file.
pub(crate) fn toml_at(file: &Path, keys: &[&str]) -> Option<toml::Value> {
    let table = wstack_text::read(file).ok()?.parse().ok()?;
    let mut value = &toml::Value::Table(table);
    for key in keys {
        value = value.get(key)?;
    }
    Some(value.clone())
}
