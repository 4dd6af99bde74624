use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wstack_api::{Context, Error, ProjectPath, Result, replace_file};

use crate::{Invocation, Language, Package, Ran, Severity, Task, Toolchain, clip, parse};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formatter {
    Biome,
    Prettier,
    Ruff,
    Rustfmt,
    Gofmt,
}

impl Formatter {
    pub fn language(self) -> Language {
        match self {
            Self::Biome | Self::Prettier => Language::JavaScript,
            Self::Ruff => Language::Python,
            Self::Rustfmt => Language::Rust,
            Self::Gofmt => Language::Go,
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

impl<'a> Toolchain<'a> {
    /// `None` unless the project has a formatter that takes this file, which need not be source
    /// code.
    pub fn for_formatting(cx: &'a Context, file: &ProjectPath, timeout: Duration) -> Option<Self> {
        if let Some(tools) = Self::for_source(cx, file, timeout) {
            return tools.formatter().is_ok().then_some(tools);
        }
        let biome_too = match file
            .absolute()
            .extension()
            .filter(|_| file.is_in_project())?
            .to_str()?
        {
            "json" | "jsonc" | "css" => true,
            "md" | "yaml" | "yml" | "html" | "scss" | "less" | "vue" => false,
            _ => return None,
        };
        let package = Package::around(file.absolute(), Language::JavaScript, &cx.workspace().root);
        let tools = Self::new(cx, package, timeout);
        (tools.formatter().ok()? == Formatter::Prettier || biome_too).then_some(tools)
    }

    /// The formatter that the project names, or the language's own. It need not be installed.
    pub fn formatter(&self) -> Result<Formatter> {
        let package = &self.package;
        match package.language {
            Language::JavaScript if package.uses_biome_as("formatter") => Ok(Formatter::Biome),
            Language::JavaScript if package.declares("prettier") => Ok(Formatter::Prettier),
            Language::JavaScript => Err(package.lacks("formatter", "fixer", "biome or prettier")),
            Language::Python if package.formats_with_ruff() => Ok(Formatter::Ruff),
            Language::Python => Err(package.lacks("formatter", "fixer", "ruff")),
            Language::Rust => Ok(Formatter::Rustfmt),
            Language::Go => Ok(Formatter::Gofmt),
        }
    }

    pub async fn format(&self, file: &Path, source: &str) -> Result<String> {
        let name = &*file.to_string_lossy();
        let words: &[&str] = match self.formatter()? {
            Formatter::Biome => &["biome", "format", "--stdin-file-path", name],
            Formatter::Prettier => &["prettier", "--stdin-filepath", name],
            Formatter::Ruff => &[
                "ruff",
                "format",
                "--no-cache",
                "--force-exclude",
                "--stdin-filename",
                name,
            ],
            Formatter::Gofmt => &["gofmt"],
            Formatter::Rustfmt => {
                return self
                    .invoke(&self.rustfmt(file)?, Some(source.into()))
                    .await?
                    .rewritten(source);
            }
        };
        self.run(words, Some(source)).await?.rewritten(source)
    }

    /// Formats `paths` in place, or the whole package; for Rust and Go they must be files. With
    /// `check`, it changes nothing and yields the files that it would change.
    pub fn format_files(
        &self,
        formatter: Option<Formatter>,
        paths: &[PathBuf],
        check: bool,
    ) -> Result<Task<Vec<PathBuf>>> {
        let (formatter, whole) = (
            formatter.map_or_else(|| self.formatter(), Ok)?,
            paths.is_empty(),
        );
        let (words, operands): (&[&str], _) = match (formatter, check) {
            (Formatter::Rustfmt, _) if !whole => return self.rustfmt_each(paths, check),
            (Formatter::Rustfmt, true) => (&["cargo", "fmt", "--", "--check", "-l"], Vec::new()),
            (Formatter::Rustfmt, false) => (&["cargo", "fmt"], Vec::new()),
            (Formatter::Gofmt, false) if whole => (&["go", "fmt", "./..."], Vec::new()),
            (Formatter::Gofmt, true) => (&["gofmt", "-l"], self.operands(paths)),
            (Formatter::Gofmt, false) => (&["gofmt", "-w"], self.operands(paths)),
            (Formatter::Biome, true) => (
                &[
                    "biome",
                    "format",
                    "--reporter=github",
                    "--max-diagnostics=none",
                ],
                self.operands(paths),
            ),
            (Formatter::Biome, false) => (
                &["biome", "format", "--reporter=github", "--write"],
                self.operands(paths),
            ),
            (Formatter::Prettier, true) => {
                (&["prettier", "--list-different"], self.operands(paths))
            }
            (Formatter::Prettier, false) => (&["prettier", "--write"], self.operands(paths)),
            // Unlike that of `--check`, this output is the same in every release.
            (Formatter::Ruff, true) => (
                &["ruff", "format", "--no-cache", "--force-exclude", "--diff"],
                self.operands(paths),
            ),
            (Formatter::Ruff, false) => (
                &["ruff", "format", "--no-cache", "--force-exclude"],
                self.operands(paths),
            ),
        };
        let mut command = self.command(words)?.and(operands);
        if formatter == Formatter::Rustfmt && self.package.is_cargo_workspace() {
            command.words.insert(2, "--all".into());
        }
        let base = self.package.directory.clone();
        Ok(Task::new(command, move |ran| match formatter {
            Formatter::Biome => unformatted_for_biome(ran, &base),
            _ if check => unformatted(formatter, ran, &base, whole),
            _ => ran.succeeded().map(|_| Vec::new()),
        }))
    }

    /// Through standard input: given a path, rustfmt would also rewrite the file's modules.
    fn rustfmt(&self, file: &Path) -> Result<Invocation> {
        let edition = self
            .package
            .rust_edition()
            .map(|it| format!("--edition={it}"));
        // It looks for `rustfmt.toml` from where it starts.
        Ok(self
            .command(&["rustfmt"])?
            .and(edition)
            .within(file.parent().unwrap_or(file))
            .reading(file))
    }

    fn rustfmt_each(&self, files: &[PathBuf], check: bool) -> Result<Task<Vec<PathBuf>>> {
        let commands = files
            .iter()
            .map(|file| self.rustfmt(file))
            .collect::<Result<_>>()?;
        let files = files.to_vec();
        Ok(Task::of_several(commands, move |runs| {
            let mut changes = Vec::new();
            for (file, mut ran) in files.into_iter().zip(runs) {
                ran.stderr = ran.stderr.replace("<stdin>", &file.to_string_lossy());
                let source = std::fs::read_to_string(&file)
                    .map_err(|cause| Error::io(format!("read `{}`", file.display()), cause))?;
                changes.extend(
                    Some(ran.rewritten(&source)?)
                        .filter(|it| *it != source)
                        .map(|it| (file, it)),
                );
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
}

fn unformatted(formatter: Formatter, ran: Ran, base: &Path, whole: bool) -> Result<Vec<PathBuf>> {
    // gofmt also enters the folders that `go fmt ./...` leaves alone.
    let is_ours = |line: &&str| {
        formatter != Formatter::Gofmt
            || !whole
            || !line
                .split(['/', '\\'])
                .any(|name| ["vendor", "testdata", "node_modules"].contains(&name))
    };
    let names = ran
        .stdout
        .lines()
        .filter(is_ours)
        .filter_map(|line| match formatter {
            Formatter::Ruff => line
                .strip_prefix("+++ ")
                .map(|it| it.split(":cell ").next().unwrap_or(it)),
            _ => Some(line),
        });
    let mut files: Vec<_> = names
        .map(|name| base.join(name))
        .filter(|it| it.is_file())
        .collect();
    files.sort();
    files.dedup();
    let failed = match formatter {
        Formatter::Gofmt => ran.stderr.lines().any(|it| is_ours(&it)),
        Formatter::Rustfmt if ran.stderr.lines().any(|it| it.starts_with("error")) => true,
        _ => ran.status > 1 || ran.status == 1 && files.is_empty(),
    };
    if failed {
        Err(Ran {
            stdout: String::new(),
            ..ran
        }
        .failure())
    } else {
        Ok(files)
    }
}

fn unformatted_for_biome(ran: Ran, base: &Path) -> Result<Vec<PathBuf>> {
    let found = ran.findings(parse::biome(&ran.stdout, base))?;
    match found
        .iter()
        .find(|it| it.code != "format" && it.severity == Severity::Error)
    {
        Some(bad) => {
            let place = format!(
                "{}:{}:{}",
                bad.file.strip_prefix(base).unwrap_or(&bad.file).display(),
                bad.line,
                bad.column
            );
            Err(Error::failed(format!(
                "biome cannot format {place}: {}",
                clip(&bad.message)
            ))
            .hint("fix that first"))
        }
        None => Ok(found
            .into_iter()
            .filter(|it| it.code == "format")
            .map(|it| it.file)
            .collect()),
    }
}
