use std::io::Write;
use std::path::Path;

use wstack_api::{Error, Result};

use crate::parse::{self, items, number, text};
use crate::{Diagnostic, Language, Ran, Toolchain};

pub(crate) const BIOME_REPORT: [&str; 3] = [
    "--reporter=github",
    "--max-diagnostics=none",
    "--no-errors-on-unmatched",
];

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
    pub fn language(self) -> Language {
        match self {
            Self::Biome | Self::Eslint | Self::Tslint => Language::JavaScript,
            Self::Ruff => Language::Python,
            Self::Clippy => Language::Rust,
            Self::GoVet | Self::GolangciLint => Language::Go,
        }
    }
}

impl Language {
    /// Clippy and go vet compile the package, so they only see what is on disk.
    pub fn lints_unsaved_text(self) -> bool {
        matches!(self, Self::JavaScript | Self::Python)
    }
}

impl Toolchain<'_> {
    /// The linter that the project names, or the language's own. It need not be installed.
    pub fn linter(&self) -> Result<Linter> {
        let package = &self.package;
        match package.language {
            Language::JavaScript if package.uses_biome_as("linter") => Ok(Linter::Biome),
            Language::JavaScript if package.declares("eslint") => Ok(Linter::Eslint),
            Language::JavaScript => Err(package.lacks("linter", "linter", "biome or eslint")),
            Language::Python if package.declares("ruff") => Ok(Linter::Ruff),
            Language::Python => Err(package.lacks("linter", "linter", "ruff")),
            Language::Rust => Ok(Linter::Clippy),
            Language::Go => Ok(Linter::GoVet),
        }
    }

    /// The findings in `file`, if it held `source`. See [`Language::lints_unsaved_text`].
    pub async fn lint(&self, linter: Linter, file: &Path, source: &str) -> Result<Vec<Diagnostic>> {
        let name = &*file.to_string_lossy();
        let in_file =
            |found: Vec<Diagnostic>| found.into_iter().filter(|it| it.file == file).collect();
        match linter {
            Linter::Biome => self.biome_lint(file, source).await,
            Linter::Eslint => {
                let ran = self.eslint(name, source, &[]).await?;
                ran.findings(parse::eslint(&ran.stdout))
            }
            Linter::Ruff => {
                let ran = self
                    .ruff_check(name, source, &["--no-fix", "--output-format=json"])
                    .await?;
                ran.findings(parse::ruff(&ran.stdout))
            }
            Linter::Tslint | Linter::Clippy | Linter::GoVet | Linter::GolangciLint => self
                .perform(self.lint_files(Some(linter), &[file.into()], false)?)
                .await
                .map(in_file),
        }
    }

    /// `source` after the linter's safe fixes: those for `rules`, or all if there are none.
    /// The rule `format` stands for the formatter.
    pub async fn fix(
        &self,
        linter: Linter,
        file: &Path,
        source: &str,
        rules: &[String],
    ) -> Result<String> {
        let name = &*file.to_string_lossy();
        let stdin_path = format!("--stdin-file-path={name}");
        let fixed = match linter {
            Linter::Biome if rules.is_empty() => self
                .run(&["biome", "check", "--write", &stdin_path], Some(source))
                .await?
                .rewritten(source)?,
            Linter::Biome => {
                let only = rules
                    .iter()
                    .filter_map(|it| Some(format!("--only={}", it.strip_prefix("lint/")?)));
                let only: Vec<_> = only.collect();
                let mut words = vec!["biome", "lint", "--write", &stdin_path];
                words.extend(only.iter().map(String::as_str));
                if only.is_empty() {
                    source.into()
                } else {
                    self.run(&words, Some(source)).await?.rewritten(source)?
                }
            }
            Linter::Eslint if rules.is_empty() => {
                let report =
                    parse::json(&self.eslint(name, source, &["--fix-dry-run"]).await?.stdout);
                report[0]["output"].as_str().unwrap_or(source).into()
            }
            Linter::Eslint => {
                apply_eslint_fixes(&self.eslint(name, source, &[]).await?, source, rules)
            }
            Linter::Ruff => {
                let is_code = |it: &&str| {
                    it.chars()
                        .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit())
                };
                let codes: Vec<_> = rules.iter().map(String::as_str).filter(is_code).collect();
                let only = format!("--fixable={}", codes.join(","));
                let flags = if rules.is_empty() {
                    vec!["--fix-only"]
                } else {
                    vec!["--fix-only", &only]
                };
                match !rules.is_empty() && codes.is_empty() {
                    true => source.into(),
                    false => self
                        .ruff_check(name, source, &flags)
                        .await?
                        .rewritten(source)?,
                }
            }
            Linter::Tslint | Linter::Clippy | Linter::GoVet | Linter::GolangciLint => source.into(),
        };
        if rules.iter().any(|it| it == "format") {
            self.format(file, &fixed).await
        } else {
            Ok(fixed)
        }
    }

    /// Biome reports nothing about standard input. A copy beside the file falls under the same
    /// config.
    async fn biome_lint(&self, file: &Path, source: &str) -> Result<Vec<Diagnostic>> {
        let directory = file
            .ancestors()
            .skip(1)
            .find(|it| it.is_dir())
            .unwrap_or(&self.package.directory);
        let suffix = format!(".{}", file.file_name().unwrap_or_default().display());
        let cannot_copy = |cause| {
            Error::io(
                format!("put a copy for biome in `{}`", directory.display()),
                cause,
            )
        };
        self.require_trust("biome")?;
        let copy = tempfile::Builder::new()
            .prefix("wstack-")
            .suffix(&suffix)
            .tempfile_in(directory);
        let mut copy = copy.map_err(cannot_copy)?;
        copy.write_all(source.as_bytes()).map_err(cannot_copy)?;
        let name = copy.path().to_string_lossy();
        let words = [
            &[
                "biome",
                "lint",
                "--skip=style/useFilenamingConvention",
                &name,
            ][..],
            &BIOME_REPORT,
        ]
        .concat();
        let ran = self.run(&words, None).await?;
        let found = parse::biome(&ran.stdout, directory)
            .into_iter()
            .filter(|it| it.file.file_name() == copy.path().file_name());
        ran.findings(
            found
                .map(|it| Diagnostic {
                    file: file.into(),
                    ..it
                })
                .collect(),
        )
    }

    async fn eslint(&self, name: &str, source: &str, flags: &[&str]) -> Result<Ran> {
        self.run(
            &[
                &[
                    "eslint",
                    "--format=json",
                    "--stdin",
                    "--stdin-filename",
                    name,
                ],
                flags,
            ]
            .concat(),
            Some(source),
        )
        .await
    }

    async fn ruff_check(&self, name: &str, source: &str, flags: &[&str]) -> Result<Ran> {
        let words = [
            "ruff",
            "check",
            "--no-cache",
            "--force-exclude",
            "--stdin-filename",
            name,
        ];
        self.run(&[&words, flags].concat(), Some(source)).await
    }
}

/// ESLint cannot limit `--fix` to some rules, but it reports each fix, as a range of UTF-16 units.
fn apply_eslint_fixes(ran: &Ran, source: &str, rules: &[String]) -> String {
    let report = parse::json(&ran.stdout);
    let wanted = items(&report[0]["messages"])
        .iter()
        .filter(|it| rules.iter().any(|rule| it["ruleId"] == **rule));
    let body = source.trim_start_matches('\u{feff}');
    let mut units: Vec<_> = body.encode_utf16().collect();
    let mut untouched = units.len();
    for fix in wanted.filter_map(|it| it.get("fix")).rev() {
        let [start, end] = [0, 1].map(|index| number(&fix["range"][index]) as usize);
        if start <= end && end <= untouched {
            units.splice(start..end, text(&fix["text"]).encode_utf16());
            untouched = start;
        }
    }
    source[..source.len() - body.len()].to_owned() + &String::from_utf16_lossy(&units)
}
