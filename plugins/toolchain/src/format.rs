//! Chooses a package's formatter, and formats a text or files on disk.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use wstack_api::{Error, ProjectPath, Result, replace_file, resolved};

use crate::diagnostic::{Severity, clip};
use crate::invocation::Invocation;
use crate::package::{Language, Package};
use crate::parse;
use crate::ran::Ran;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// A formatter that wstack can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formatter {
    Biome,
    Prettier,
    Ruff,
    Rustfmt,
    Gofmt,
}

impl Formatter {
    /// Returns the formatter that the project names, or the language's own. It need not be
    /// installed.
    pub fn of(package: &Package) -> Result<Self> {
        match package.language {
            Language::JavaScript if package.uses_biome_as("formatter") => Ok(Self::Biome),
            Language::JavaScript if package.declares("prettier") => Ok(Self::Prettier),
            Language::JavaScript => Err(package.lacks("formatter", "fixer", "biome or prettier")),
            Language::Python if package.formats_with_ruff() => Ok(Self::Ruff),
            Language::Python => Err(package.lacks("formatter", "fixer", "ruff")),
            Language::Rust => Ok(Self::Rustfmt),
            Language::Go => Ok(Self::Gofmt),
        }
    }

    /// Returns the package whose formatter takes `file`, which need not be source code.
    pub fn package_for(file: &ProjectPath, root: &Path) -> Option<Package> {
        if let Some(package) = Package::of_source(file, root) {
            return Self::of(&package).is_ok().then_some(package);
        }
        if !file.is_in_project() {
            return None;
        }
        let suitable: &[Self] = match file.absolute().extension()?.to_str()? {
            "json" | "jsonc" | "css" => &[Self::Biome, Self::Prettier],
            "md" | "yaml" | "yml" | "html" | "scss" | "less" | "vue" => &[Self::Prettier],
            _ => return None,
        };
        let package = Package::around(file.absolute(), Language::JavaScript, root);
        let formatter = Self::of(&package).ok()?;
        suitable.contains(&formatter).then_some(package)
    }

    /// Returns the language of the packages that use it.
    pub fn language(self) -> Language {
        match self {
            Self::Biome | Self::Prettier => Language::JavaScript,
            Self::Ruff => Language::Python,
            Self::Rustfmt => Language::Rust,
            Self::Gofmt => Language::Go,
        }
    }

    /// Formats `source` as if it were the content of `file`.
    pub async fn format_text(
        self,
        tools: &Toolchain<'_>,
        file: &Path,
        source: &str,
    ) -> Result<String> {
        let name = &*file.to_string_lossy();
        let words: &[&str] = match self {
            Self::Biome => &["biome", "format", "--stdin-file-path", name],
            Self::Prettier => &["prettier", "--stdin-filepath", name],
            Self::Ruff => &[
                "ruff",
                "format",
                "--no-cache",
                "--force-exclude",
                "--stdin-filename",
                name,
            ],
            Self::Gofmt => &["gofmt"],
            Self::Rustfmt => {
                let command = rustfmt_filter(tools, file)?;
                let ran = tools.invoke(&command, Some(source.into())).await?;
                return ran.rewritten(source);
            }
        };
        tools.run(words, Some(source)).await?.rewritten(source)
    }

    /// Returns the task that formats `paths` in place, or the whole package if there are none. For
    /// Rust and Go the paths must be files.
    ///
    /// With `check`, the task changes nothing, and yields the files that it would change.
    pub fn format_files(
        self,
        tools: &Toolchain<'_>,
        paths: &[PathBuf],
        check: bool,
    ) -> Result<Task<Vec<PathBuf>>> {
        let is_whole_package = paths.is_empty();
        if self == Self::Rustfmt && !is_whole_package {
            return rustfmt_each(tools, paths, check);
        }
        let command = self.command(tools, paths, check)?;
        let base = tools.package.directory.clone();
        Ok(Task::new(command, move |ran| {
            if self == Self::Biome {
                unformatted_for_biome(&ran, &base)
            } else if check {
                self.unformatted(ran, &base, is_whole_package)
            } else {
                ran.succeeded()?;
                Ok(Vec::new())
            }
        }))
    }

    fn command(self, tools: &Toolchain<'_>, paths: &[PathBuf], check: bool) -> Result<Invocation> {
        let operands = tools.package.operands(paths);
        let command = match self {
            Self::Rustfmt => tools
                .command(&["cargo", "fmt"])?
                .arg_if(tools.package.is_cargo_workspace(), "--all")
                .args_if(check, &["--", "--check", "-l"]),
            Self::Gofmt if check => tools.command(&["gofmt", "-l"])?.args(operands),
            Self::Gofmt if paths.is_empty() => tools.command(&["go", "fmt", "./..."])?,
            Self::Gofmt => tools.command(&["gofmt", "-w"])?.args(operands),
            Self::Biome => tools
                .command(&["biome", "format", "--reporter=github"])?
                .arg(if check {
                    "--max-diagnostics=none"
                } else {
                    "--write"
                })
                .args(operands),
            Self::Prettier => tools
                .command(&["prettier"])?
                .arg(if check { "--list-different" } else { "--write" })
                .args(operands),
            Self::Ruff => tools
                .command(&["ruff", "format", "--no-cache", "--force-exclude"])?
                // Unlike that of `--check`, this output is the same in every release.
                .arg_if(check, "--diff")
                .args(operands),
        };
        Ok(command)
    }

    /// Reads which files a check has found unformatted.
    fn unformatted(
        self,
        mut ran: Ran,
        base: &Path,
        is_whole_package: bool,
    ) -> Result<Vec<PathBuf>> {
        // gofmt also enters the folders that `go fmt ./...` leaves alone.
        let is_relevant =
            |line: &str| !(self == Self::Gofmt && is_whole_package && names_vendored_file(line));
        let mut files: Vec<_> = ran
            .stdout
            .lines()
            .filter(|line| is_relevant(line))
            .filter_map(|line| self.file_named_by(line))
            .map(|name| base.join(name))
            .filter(|file| file.is_file())
            .collect();
        files.sort();
        files.dedup();
        let mut complaints = ran.stderr.lines();
        let has_failed = match self {
            Self::Gofmt => complaints.any(is_relevant),
            Self::Rustfmt if ran.stderr.lines().any(|line| line.starts_with("error")) => true,
            _ => ran.status > 1 || (ran.status == 1 && files.is_empty()),
        };
        if has_failed {
            ran.stdout.clear();
            return Err(ran.failure());
        }
        Ok(files)
    }

    /// Returns the file that a line of a check's output names. Ruff prints diffs, and the others
    /// print one name on each line.
    fn file_named_by(self, line: &str) -> Option<&str> {
        match self {
            Self::Ruff => line.strip_prefix("+++ ")?.split(":cell ").next(),
            _ => Some(line),
        }
    }
}

impl fmt::Display for Formatter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Biome => "biome",
            Self::Prettier => "prettier",
            Self::Ruff => "ruff",
            Self::Rustfmt => "rustfmt",
            Self::Gofmt => "gofmt",
        })
    }
}

fn names_vendored_file(line: &str) -> bool {
    line.split(['/', '\\'])
        .any(|name| ["vendor", "testdata", "node_modules"].contains(&name))
}

/// Prepares rustfmt to read a file from standard input. Given a path, it would also rewrite the
/// file's modules.
fn rustfmt_filter(tools: &Toolchain<'_>, file: &Path) -> Result<Invocation> {
    // rustfmt does not read `Cargo.toml`, and would take the code for the 2015 edition.
    let edition = tools.package.rust_edition();
    let command = tools
        .command(&["rustfmt"])?
        .args(edition.map(|edition| format!("--edition={edition}")))
        // It looks for `rustfmt.toml` from where it starts.
        .in_directory(file.parent().unwrap_or(file))
        .with_input(file);
    Ok(command)
}

/// Returns the task that filters each file through rustfmt. It writes none unless all succeed.
fn rustfmt_each(
    tools: &Toolchain<'_>,
    files: &[PathBuf],
    check: bool,
) -> Result<Task<Vec<PathBuf>>> {
    let commands = files
        .iter()
        .map(|file| rustfmt_filter(tools, file))
        .collect::<Result<_>>()?;
    let files = files.to_vec();
    Ok(Task::of_several(commands, move |runs| {
        let mut changes = Vec::new();
        for (file, mut ran) in files.into_iter().zip(runs) {
            ran.stderr = ran.stderr.replace("<stdin>", &file.to_string_lossy());
            let source = resolved::open(&file)
                .and_then(io::read_to_string)
                .map_err(|cause| Error::io(format!("read `{}`", file.display()), cause))?;
            let formatted = ran.rewritten(&source)?;
            if formatted != source {
                changes.push((file, formatted));
            }
        }
        if check {
            return Ok(changes.into_iter().map(|(file, _)| file).collect());
        }
        for (file, formatted) in changes {
            replace_file(&file, formatted.as_bytes(), 0o666)
                .map_err(|cause| Error::io(format!("write `{}`", file.display()), cause))?;
        }
        Ok(Vec::new())
    }))
}

fn unformatted_for_biome(ran: &Ran, base: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for finding in ran.findings(parse::biome(&ran.stdout, base))? {
        if finding.code == "format" {
            files.push(finding.file);
        } else if finding.severity == Severity::Error {
            let file = finding.file.strip_prefix(base).unwrap_or(&finding.file);
            let place = format!("{}:{}:{}", file.display(), finding.line, finding.column);
            let message = format!("biome cannot format {place}: {}", clip(&finding.message));
            return Err(Error::failed(message).hint("fix that first"));
        }
    }
    Ok(files)
}
