//! What a project's manifests say about its tools.

use std::path::{Path, PathBuf};

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    /// TypeScript too.
    JavaScript,
    Python,
    Rust,
    Go,
}

impl Language {
    pub const ALL: [Self; 4] = [Self::JavaScript, Self::Python, Self::Rust, Self::Go];

    pub fn name(self) -> &'static str {
        match self {
            Self::JavaScript => "JavaScript",
            Self::Python => "Python",
            Self::Rust => "Rust",
            Self::Go => "Go",
        }
    }

    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::JavaScript),
            "py" | "pyi" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    pub fn manifests(self) -> &'static [&'static str] {
        match self {
            Self::JavaScript => &["package.json"],
            Self::Python => &["pyproject.toml", "setup.cfg", "setup.py"],
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
        }
    }

    /// Marks a package only where no manifest is above it, since tests and docs often have their
    /// own.
    pub fn lesser_manifest(self) -> Option<&'static str> {
        match self {
            Self::JavaScript => Some("tsconfig.json"),
            Self::Python => Some("requirements.txt"),
            Self::Rust | Self::Go => None,
        }
    }
}

/// The part of a project that one manifest describes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    pub language: Language,
    /// Where programs start.
    pub directory: PathBuf,
    /// The project's root. Nothing above it is consulted.
    root: PathBuf,
}

impl Package {
    /// The nearest manifest above `file`, or else the whole project.
    pub fn around(file: &Path, language: Language, root: &Path) -> Self {
        Self::find(file, language, root).unwrap_or_else(|| Self::at(root, language, root))
    }

    /// The nearest manifest in or above `path`.
    pub fn find(path: &Path, language: Language, root: &Path) -> Option<Self> {
        let has_manifest = |it: &&Path| {
            language
                .manifests()
                .iter()
                .any(|name| it.join(name).is_file())
        };
        let has_lesser = |it: &&Path| {
            language
                .lesser_manifest()
                .is_some_and(|name| it.join(name).is_file())
        };
        let directory = upwards(path, root).find(has_manifest);
        Some(Self::at(
            directory.or_else(|| upwards(path, root).filter(has_lesser).last())?,
            language,
            root,
        ))
    }

    pub fn at(directory: &Path, language: Language, root: &Path) -> Self {
        Self {
            language,
            directory: directory.into(),
            root: root.into(),
        }
    }

    /// What must be checked to see everything that a change to `file` can break: the nearest
    /// `ts_config` or the Cargo workspace. `None` for JavaScript or TypeScript without a
    /// `ts_config`.
    pub fn type_scope(&self, file: &Path, ts_config: &str) -> Option<Self> {
        let directory = match self.language {
            Language::JavaScript => {
                upwards(file, &self.root).find(|it| it.join(ts_config).is_file())?
            }
            Language::Rust => self.cargo_workspace(),
            Language::Python | Language::Go => &self.directory,
        };
        Some(Self {
            directory: directory.into(),
            ..self.clone()
        })
    }

    /// From the package up to the project's root.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        upwards(&self.directory, &self.root)
    }

    pub(crate) fn cargo_workspace(&self) -> &Path {
        let is_workspace = |it: &&Path| toml_at(&it.join("Cargo.toml"), &["workspace"]).is_some();
        self.directories()
            .find(is_workspace)
            .unwrap_or(&self.directory)
    }

    /// Whether other crates belong to the workspace that this manifest describes.
    pub fn is_cargo_workspace(&self) -> bool {
        toml_at(&self.directory.join("Cargo.toml"), &["workspace"]).is_some()
    }

    /// rustfmt does not read `Cargo.toml`, and would take the code for the 2015 edition.
    pub(crate) fn rust_edition(&self) -> Option<String> {
        let edition = |directory: &Path, keys: &[&str]| {
            Some(
                toml_at(&directory.join("Cargo.toml"), keys)?
                    .as_str()?
                    .to_owned(),
            )
        };
        edition(&self.directory, &["package", "edition"])
            .or_else(|| edition(self.cargo_workspace(), &["workspace", "package", "edition"]))
    }
}

fn upwards<'a>(from: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    from.ancestors().take_while(move |it| it.starts_with(root))
}

/// Null if the file is missing or broken; the program that owns it says which.
pub(crate) fn json_at(file: &Path) -> Value {
    serde_json::from_str(&wstack_text::read(file).unwrap_or_default()).unwrap_or_default()
}

pub(crate) fn toml_at(file: &Path, keys: &[&str]) -> Option<toml::Value> {
    let document = toml::Value::Table(wstack_text::read(file).ok()?.parse().ok()?);
    keys.iter()
        .try_fold(&document, |value, key| value.get(key))
        .cloned()
}
