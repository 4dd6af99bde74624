//! Lints and fixes a text that is about to be written to a file.

use std::io::Write;
use std::path::Path;

use wstack_api::{Error, Result};

use crate::diagnostic::Diagnostic;
use crate::format::Formatter;
use crate::lint::Linter;
use crate::parse::{self, items, number, text};
use crate::ran::Ran;
use crate::toolchain::Toolchain;

/// The options with which biome reports all that it finds, in the form that is parsed.
pub(crate) const BIOME_REPORT: [&str; 3] = [
    "--reporter=github",
    "--max-diagnostics=none",
    "--no-errors-on-unmatched",
];

/// Lints texts as if they were the content of one file.
pub struct TextLinter<'a> {
    /// The toolchain of the file's package.
    pub tools: &'a Toolchain<'a>,
    /// The linter to run.
    pub linter: Linter,
    /// The file, which need not exist. Its path decides which config applies.
    pub file: &'a Path,
}

impl TextLinter<'_> {
    /// Returns the findings that the file would have if it held `source`.
    ///
    /// A linter that cannot [lint unsaved text](crate::Language::lints_unsaved_text) is run on the
    /// file as it is on disk.
    pub async fn lint(&self, source: &str) -> Result<Vec<Diagnostic>> {
        match self.linter {
            Linter::Biome => self.lint_copy_with_biome(source).await,
            Linter::Eslint => {
                let ran = self.run_eslint(source, &[]).await?;
                ran.findings(parse::eslint(&ran.stdout))
            }
            Linter::Ruff => {
                let options = ["--no-fix", "--output-format=json"];
                let ran = self.run_ruff(source, &options).await?;
                ran.findings(parse::ruff(&ran.stdout))
            }
            Linter::Tslint | Linter::Clippy | Linter::GoVet | Linter::GolangciLint => {
                let paths = [self.file.into()];
                let task = self.linter.lint_files(self.tools, &paths, false)?;
                let mut found = self.tools.perform(task).await?;
                found.retain(|finding| finding.file == self.file);
                Ok(found)
            }
        }
    }

    /// Returns `source` after the linter's safe fixes for `rules`, or after all of them if there
    /// are no `rules`. The rule `format` stands for the formatter.
    pub async fn fix(&self, source: &str, rules: &[String]) -> Result<String> {
        let fixed = match self.linter {
            Linter::Biome => self.fix_with_biome(source, rules).await?,
            Linter::Eslint => self.fix_with_eslint(source, rules).await?,
            Linter::Ruff => self.fix_with_ruff(source, rules).await?,
            Linter::Tslint | Linter::Clippy | Linter::GoVet | Linter::GolangciLint => source.into(),
        };
        if !rules.iter().any(|rule| rule == "format") {
            return Ok(fixed);
        }
        let formatter = Formatter::of(&self.tools.package)?;
        formatter.format_text(self.tools, self.file, &fixed).await
    }

    /// Lints a copy beside the file, which falls under the same config. Biome reports nothing about
    /// standard input.
    async fn lint_copy_with_biome(&self, source: &str) -> Result<Vec<Diagnostic>> {
        let mut parents = self.file.ancestors().skip(1);
        let directory = parents
            .find(|parent| parent.is_dir())
            .unwrap_or(&self.tools.package.directory);
        let suffix = format!(".{}", self.file.file_name().unwrap_or_default().display());
        let cannot_copy = |cause| {
            let action = format!("put a copy for biome in `{}`", directory.display());
            Error::io(action, cause)
        };
        self.tools.require_trust("biome")?;
        let mut copy = tempfile::Builder::new()
            .prefix("wstack-")
            .suffix(&suffix)
            .tempfile_in(directory)
            .map_err(cannot_copy)?;
        copy.write_all(source.as_bytes()).map_err(cannot_copy)?;

        let name = copy.path().to_string_lossy();
        let mut words = vec![
            "biome",
            "lint",
            "--skip=style/useFilenamingConvention",
            &name,
        ];
        words.extend(BIOME_REPORT);
        let ran = self.tools.run(&words, None).await?;
        let mut found = parse::biome(&ran.stdout, directory);
        found.retain(|finding| finding.file.file_name() == copy.path().file_name());
        for finding in &mut found {
            finding.file = self.file.into();
        }
        ran.findings(found)
    }

    async fn fix_with_biome(&self, source: &str, rules: &[String]) -> Result<String> {
        let only: Vec<_> = rules
            .iter()
            .filter_map(|rule| rule.strip_prefix("lint/"))
            .map(|rule| format!("--only={rule}"))
            .collect();
        if !rules.is_empty() && only.is_empty() {
            return Ok(source.into());
        }
        let action = if rules.is_empty() { "check" } else { "lint" };
        let path = format!("--stdin-file-path={}", self.file.to_string_lossy());
        let mut words = vec!["biome", action, "--write", &path];
        words.extend(only.iter().map(String::as_str));
        let ran = self.tools.run(&words, Some(source)).await?;
        ran.rewritten(source)
    }

    async fn fix_with_eslint(&self, source: &str, rules: &[String]) -> Result<String> {
        if rules.is_empty() {
            let ran = self.run_eslint(source, &["--fix-dry-run"]).await?;
            let report = parse::json(&ran.stdout);
            return Ok(report[0]["output"].as_str().unwrap_or(source).into());
        }
        let ran = self.run_eslint(source, &[]).await?;
        Ok(apply_eslint_fixes(&ran.stdout, source, rules))
    }

    async fn fix_with_ruff(&self, source: &str, rules: &[String]) -> Result<String> {
        let codes: Vec<_> = rules
            .iter()
            .map(String::as_str)
            .filter(|rule| is_ruff_code(rule))
            .collect();
        if !rules.is_empty() && codes.is_empty() {
            return Ok(source.into());
        }
        let only = format!("--fixable={}", codes.join(","));
        let mut options = vec!["--fix-only"];
        if !rules.is_empty() {
            options.push(&only);
        }
        self.run_ruff(source, &options).await?.rewritten(source)
    }

    async fn run_eslint(&self, source: &str, options: &[&str]) -> Result<Ran> {
        let name = self.file.to_string_lossy();
        let mut words = vec!["eslint", "--format=json", "--stdin"];
        words.extend(["--stdin-filename", &name]);
        words.extend(options);
        self.tools.run(&words, Some(source)).await
    }

    async fn run_ruff(&self, source: &str, options: &[&str]) -> Result<Ran> {
        let name = self.file.to_string_lossy();
        let mut words = vec!["ruff", "check", "--no-cache", "--force-exclude"];
        words.extend(["--stdin-filename", &name]);
        words.extend(options);
        self.tools.run(&words, Some(source)).await
    }
}

fn is_ruff_code(rule: &str) -> bool {
    rule.chars()
        .all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit())
}

/// Applies the fixes for `rules` from ESLint's report. ESLint cannot limit `--fix` to some rules,
/// but it reports each fix, as a range of UTF-16 units.
fn apply_eslint_fixes(output: &str, source: &str, rules: &[String]) -> String {
    let report = parse::json(output);
    let fixes = items(&report[0]["messages"])
        .iter()
        .filter(|message| rules.iter().any(|rule| message["ruleId"] == **rule))
        .filter_map(|message| message.get("fix"));
    let body = source.trim_start_matches('\u{feff}');
    let byte_order_mark = &source[..source.len() - body.len()];
    let mut units: Vec<_> = body.encode_utf16().collect();
    let mut untouched = units.len();
    for fix in fixes.rev() {
        let start = number(&fix["range"][0]) as usize;
        let end = number(&fix["range"][1]) as usize;
        if start <= end && end <= untouched {
            units.splice(start..end, text(&fix["text"]).encode_utf16());
            untouched = start;
        }
    }
    format!("{byte_order_mark}{}", String::from_utf16_lossy(&units))
}
