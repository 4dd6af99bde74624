//! Linting files as they are on disk.

use std::path::PathBuf;

use wstack_api::{Error, Result};

use crate::parse::{self, items, text};
use crate::{Diagnostic, Invocation, Language, Linter, Severity, Task, Toolchain};

impl Toolchain<'_> {
    /// The findings in `paths`, or in the whole package, that are left after the safe fixes if
    /// `fix` is set.
    pub fn lint_files(
        &self,
        linter: Option<Linter>,
        paths: &[PathBuf],
        fix: bool,
    ) -> Result<Task<Vec<Diagnostic>>> {
        let linter = linter.map_or_else(|| self.linter_for_files(), Ok)?;
        let fixes_more = match linter.language() {
            Language::Rust => !paths.is_empty(),
            Language::Go => paths.iter().any(|it| it.is_file()),
            Language::JavaScript | Language::Python => false,
        };
        if fix && fixes_more {
            return Err(Error::invalid(
                "this linter fixes whole packages, so `fix` would change more than `files`",
            )
            .hint("leave out `files`, and name the package with `cwd`"));
        }
        let fixing = match linter == Linter::GoVet && fix {
            true => Some(
                self.command(&["go", "vet", "-fix"])?
                    .and(self.go_packages(paths)),
            ),
            false => None,
        };
        let base = if linter == Linter::Clippy {
            self.package.cargo_workspace()
        } else {
            &self.package.directory
        };
        let (base, wanted) = (base.to_owned(), paths.to_vec());
        let task = Task::new(self.lint_command(linter, paths, fix)?, move |ran| {
            let mut found = ran.findings(match linter {
                Linter::Biome => parse::biome(&ran.stdout, &base),
                Linter::Eslint => {
                    [parse::eslint(&ran.stdout), ignored_by_eslint(&ran.stdout)].concat()
                }
                Linter::Tslint => parse::tslint(&ran.stdout, &base),
                Linter::Ruff => parse::ruff(&ran.stdout),
                Linter::Clippy => parse::cargo(&ran.stdout, &base),
                Linter::GoVet => parse::go_vet(&format!("{}\n{}", ran.stdout, ran.stderr), &base),
                Linter::GolangciLint => parse::golangci(&ran.stdout, &base),
            })?;
            let is_wanted = |it: &Diagnostic| wanted.iter().any(|path| it.file.starts_with(path));
            found.retain(|it| wanted.is_empty() || is_wanted(it) || is_compile_error(it));
            Ok(found)
        });
        Ok(task.after(fixing))
    }

    /// Also those that cannot lint unsaved text, where the project names them.
    pub fn linter_for_files(&self) -> Result<Linter> {
        let declares = |tool| self.package.declares(tool);
        match self.package.language {
            Language::Go if declares("golangci-lint") => Ok(Linter::GolangciLint),
            Language::JavaScript
                if declares("tslint") && !declares("biome") && !declares("eslint") =>
            {
                Ok(Linter::Tslint)
            }
            _ => self.linter(),
        }
    }

    fn lint_command(&self, linter: Linter, paths: &[PathBuf], fix: bool) -> Result<Invocation> {
        let operands = self.operands(paths);
        let spans_crates = self.package.is_cargo_workspace()
            && (paths.is_empty() || paths.iter().any(|it| it.is_dir()));
        Ok(match linter {
            Linter::Biome => self
                .command(&[
                    "biome",
                    "lint",
                    "--reporter=github",
                    "--max-diagnostics=none",
                ])?
                .and_if(fix, "--write")
                .and(operands),
            Linter::Eslint => self
                .command(&["eslint", "--format=json"])?
                .and_if(fix, "--fix")
                .and(operands),
            Linter::Tslint => {
                let is_folder = |name: &str| self.package.directory.join(name).is_dir();
                let globs = operands.into_iter().map(|it| {
                    if is_folder(&it) {
                        it + "/**/*.{ts,tsx}"
                    } else {
                        it
                    }
                });
                self.command(&[
                    "tslint",
                    "--format",
                    "json",
                    "--exclude",
                    "**/node_modules/**",
                ])?
                .and_if(fix, "--fix")
                .and(globs)
            }
            Linter::Ruff => self
                .command(&["ruff", "check", "--no-cache", "--output-format=json"])?
                .and([if fix { "--fix" } else { "--no-fix" }])
                .and(operands),
            Linter::Clippy => self
                .command(&[
                    "cargo",
                    "clippy",
                    "--all-targets",
                    "--keep-going",
                    "--message-format=json",
                ])?
                .and_if(spans_crates, "--workspace")
                .and(
                    ["--fix", "--allow-dirty", "--allow-no-vcs"]
                        .into_iter()
                        .filter(|_| fix),
                ),
            Linter::GoVet => self
                .command(&["go", "vet", "-json"])?
                .and(self.go_packages(paths)),
            Linter::GolangciLint => {
                let report: &[&str] = match self.has_first_golangci_config() {
                    true => &["--out-format=json"],
                    false => &[
                        "--output.json.path=stdout",
                        "--show-stats=false",
                        "--path-mode=abs",
                    ],
                };
                self.command(&[
                    "golangci-lint",
                    "run",
                    "--max-issues-per-linter=0",
                    "--max-same-issues=0",
                ])?
                .and(report.iter().copied())
                .and_if(fix, "--fix")
                .and(self.go_packages(paths))
            }
        })
    }

    /// Version 2 has other options, and demands a `version` key.
    fn has_first_golangci_config(&self) -> bool {
        let names = [
            ".golangci.yml",
            ".golangci.yaml",
            ".golangci.toml",
            ".golangci.json",
        ];
        let mut configs = self
            .package
            .directories()
            .flat_map(|it| names.map(|name| it.join(name)));
        let states_version = |line: &str| {
            line.trim_start_matches([' ', '{', '"'])
                .starts_with("version")
        };
        configs
            .find_map(|it| wstack_text::read(it).ok())
            .is_some_and(|it| !it.lines().any(states_version))
    }
}

/// Such an error anywhere keeps the linter from the files that were asked for.
fn is_compile_error(found: &Diagnostic) -> bool {
    let is_from_rustc = found
        .code
        .strip_prefix('E')
        .is_some_and(|it| it.parse::<u32>().is_ok());
    found.severity == Severity::Error && (found.code.is_empty() || is_from_rustc)
}

/// A file that was named but is ignored must not pass for a clean one.
fn ignored_by_eslint(output: &str) -> Vec<Diagnostic> {
    let notice = |file: &serde_json::Value| {
        let message = items(&file["messages"])
            .iter()
            .find(|it| !it["line"].is_u64())?;
        Some(Diagnostic {
            file: text(&file["filePath"]).into(),
            line: 1,
            column: 1,
            severity: Severity::Warning,
            code: String::new(),
            message: text(&message["message"]).into(),
        })
    };
    items(&parse::json(output))
        .iter()
        .filter_map(notice)
        .collect()
}
