//! Chooses a package's linter, and lints files as they are on disk.

use std::path::{Path, PathBuf};

use wstack_api::{Error, Result};

use crate::diagnostic::{Diagnostic, Severity};
use crate::invocation::Invocation;
use crate::package::{Language, Package};
use crate::parse::{self, items, text};
use crate::ran::Ran;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// A linter that wstack can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linter {
    Biome,
    Eslint,
    Tslint,
    Ruff,
    Clippy,
    GoVet,
    GolangciLint,
}

impl Linter {
    /// Returns the linter that checks each edit: the one that the project names, or the language's
    /// own. It need not be installed.
    pub fn for_edits(package: &Package) -> Result<Self> {
        match package.language {
            Language::JavaScript if package.uses_biome_as("linter") => Ok(Self::Biome),
            Language::JavaScript if package.declares("eslint") => Ok(Self::Eslint),
            Language::JavaScript => Err(package.lacks("linter", "linter", "biome or eslint")),
            Language::Python if package.declares("ruff") => Ok(Self::Ruff),
            Language::Python => Err(package.lacks("linter", "linter", "ruff")),
            Language::Rust => Ok(Self::Clippy),
            Language::Go => Ok(Self::GoVet),
        }
    }

    /// Returns the linter for files on disk. Where the project names them, that can also be tslint
    /// or golangci-lint, which cannot lint unsaved text.
    pub fn for_files(package: &Package) -> Result<Self> {
        let declares = |tool| package.declares(tool);
        let has_only_tslint = || declares("tslint") && !declares("biome") && !declares("eslint");
        match package.language {
            Language::Go if declares("golangci-lint") => Ok(Self::GolangciLint),
            Language::JavaScript if has_only_tslint() => Ok(Self::Tslint),
            _ => Self::for_edits(package),
        }
    }

    /// Returns the language that it checks.
    pub fn language(self) -> Language {
        match self {
            Self::Biome | Self::Eslint | Self::Tslint => Language::JavaScript,
            Self::Ruff => Language::Python,
            Self::Clippy => Language::Rust,
            Self::GoVet | Self::GolangciLint => Language::Go,
        }
    }

    /// Returns the task that lints `paths`, or the whole package if there are none. With `fix`, it
    /// yields the findings that are left after the safe fixes.
    pub fn lint_files(
        self,
        tools: &Toolchain<'_>,
        paths: &[PathBuf],
        fix: bool,
    ) -> Result<Task<Vec<Diagnostic>>> {
        if fix && self.would_fix_beyond(paths) {
            let message =
                "this linter fixes whole packages, so `fix` would change more than `files`";
            let hint = "leave out `files`, and name the package with `cwd`";
            return Err(Error::invalid(message).hint(hint));
        }
        let package = &tools.package;
        let mut preparations = Vec::new();
        if fix && self == Self::GoVet {
            let command = tools.command(&["go", "vet", "-fix"])?;
            preparations.push(command.args(package.go_packages(paths)));
        }
        let base = match self {
            Self::Clippy => package.cargo_workspace().to_owned(),
            _ => package.directory.clone(),
        };
        let wanted = paths.to_vec();
        let task = Task::new(self.command(tools, paths, fix)?, move |ran| {
            let mut found = ran.findings(self.parse(&ran, &base))?;
            if !wanted.is_empty() {
                let is_wanted = |file: &Path| wanted.iter().any(|path| file.starts_with(path));
                found.retain(|finding| is_wanted(&finding.file) || is_compile_error(finding));
            }
            Ok(found)
        });
        Ok(task.after(preparations))
    }

    fn would_fix_beyond(self, paths: &[PathBuf]) -> bool {
        match self.language() {
            Language::Rust => !paths.is_empty(),
            Language::Go => paths.iter().any(|path| path.is_file()),
            Language::JavaScript | Language::Python => false,
        }
    }

    fn command(self, tools: &Toolchain<'_>, paths: &[PathBuf], fix: bool) -> Result<Invocation> {
        let package = &tools.package;
        let command = match self {
            Self::Biome => tools
                .command(&["biome", "lint"])?
                .args(["--reporter=github", "--max-diagnostics=none"])
                .arg_if(fix, "--write")
                .args(package.operands(paths)),
            Self::Eslint => tools
                .command(&["eslint", "--format=json"])?
                .arg_if(fix, "--fix")
                .args(package.operands(paths)),
            Self::Tslint => tools
                .command(&["tslint", "--format", "json"])?
                .args(["--exclude", "**/node_modules/**"])
                .arg_if(fix, "--fix")
                .args(tslint_globs(package, paths)),
            Self::Ruff => tools
                .command(&["ruff", "check", "--no-cache", "--output-format=json"])?
                .arg(if fix { "--fix" } else { "--no-fix" })
                .args(package.operands(paths)),
            Self::Clippy => {
                let names_folders = paths.is_empty() || paths.iter().any(|path| path.is_dir());
                tools
                    .command(&["cargo", "clippy"])?
                    .args(["--all-targets", "--keep-going", "--message-format=json"])
                    .arg_if(names_folders && package.is_cargo_workspace(), "--workspace")
                    .args_if(fix, &["--fix", "--allow-dirty", "--allow-no-vcs"])
            }
            Self::GoVet => tools
                .command(&["go", "vet", "-json"])?
                .args(package.go_packages(paths)),
            Self::GolangciLint => tools
                .command(&["golangci-lint", "run"])?
                .args(["--max-issues-per-linter=0", "--max-same-issues=0"])
                .args(golangci_report_options(package))
                .arg_if(fix, "--fix")
                .args(package.go_packages(paths)),
        };
        Ok(command)
    }

    fn parse(self, ran: &Ran, base: &Path) -> Vec<Diagnostic> {
        match self {
            Self::Biome => parse::biome(&ran.stdout, base),
            Self::Eslint => [parse::eslint(&ran.stdout), ignored_by_eslint(&ran.stdout)].concat(),
            Self::Tslint => parse::tslint(&ran.stdout, base),
            Self::Ruff => parse::ruff(&ran.stdout),
            Self::Clippy => parse::cargo(&ran.stdout, base),
            Self::GoVet => parse::go_vet(&format!("{}\n{}", ran.stdout, ran.stderr), base),
            Self::GolangciLint => parse::golangci(&ran.stdout, base),
        }
    }
}

/// Returns the operands for tslint, which takes globs in place of folders.
fn tslint_globs(package: &Package, paths: &[PathBuf]) -> Vec<String> {
    let mut operands = package.operands(paths);
    for operand in &mut operands {
        if package.directory.join(&operand).is_dir() {
            *operand += "/**/*.{ts,tsx}";
        }
    }
    operands
}

/// Returns the options that make golangci-lint print JSON. They changed with version 2, whose
/// config must have a `version` key.
fn golangci_report_options(package: &Package) -> Vec<&'static str> {
    let names = [
        ".golangci.yml",
        ".golangci.yaml",
        ".golangci.toml",
        ".golangci.json",
    ];
    let config = package
        .directories()
        .flat_map(|directory| names.map(|name| directory.join(name)))
        .find_map(|file| wstack_text::read(file).ok());
    let states_version = |line: &str| {
        let key = line.trim_start_matches([' ', '{', '"']);
        key.starts_with("version")
    };
    match config {
        Some(config) if !config.lines().any(states_version) => vec!["--out-format=json"],
        _ => vec![
            "--output.json.path=stdout",
            "--show-stats=false",
            "--path-mode=abs",
        ],
    }
}

/// Whether a finding is the compiler's error. One of those anywhere keeps the linter from the files
/// that were asked for.
fn is_compile_error(found: &Diagnostic) -> bool {
    let number = found.code.strip_prefix('E');
    let is_from_rustc = number.is_some_and(|number| number.parse::<u32>().is_ok());
    found.severity == Severity::Error && (found.code.is_empty() || is_from_rustc)
}

/// Returns a warning for each file that was named but is ignored, so that it cannot pass for a
/// clean one.
fn ignored_by_eslint(output: &str) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for file in items(&parse::json(output)) {
        let mut messages = items(&file["messages"]).iter();
        if let Some(notice) = messages.find(|message| !message["line"].is_u64()) {
            found.push(Diagnostic {
                file: text(&file["filePath"]).into(),
                line: 1,
                column: 1,
                severity: Severity::Warning,
                code: String::new(),
                message: text(&notice["message"]).into(),
            });
        }
    }
    found
}
