//! Sorts and prunes a file's imports.

use std::path::Path;

use wstack_api::Result;

use crate::diagnostic::Diagnostic;
use crate::format::Formatter;
use crate::invocation::{program_name, split_command};
use crate::lint_text::BIOME_REPORT;
use crate::package::Language;
use crate::parse;
use crate::toolchain::Toolchain;

const RUFF_COMMAND: &str = "ruff check --fix --select=I,F401 --no-cache --force-exclude";

/// The command that organizes a package's imports.
pub struct Organizer<'a> {
    tools: &'a Toolchain<'a>,
    words: Vec<String>,
}

/// The outcome of organizing a file's imports.
pub struct Organized {
    /// The name of the program that did it.
    pub program: String,
    /// Whether the same run formatted the file as the project's formatter would.
    pub formatted: bool,
    /// The findings that the program could not fix.
    pub remaining: Vec<Diagnostic>,
}

impl<'a> Organizer<'a> {
    /// Chooses the command for a package. `command` is for JavaScript, and so is `fallback`, which
    /// is chosen if `command` cannot run.
    ///
    /// Returns `None` if the project uses no such program, and for Rust and Go, whose formatters
    /// sort imports.
    pub fn choose(tools: &'a Toolchain<'a>, command: &str, fallback: &str) -> Result<Option<Self>> {
        let package = &tools.package;
        let mut candidates = Vec::new();
        match package.language {
            Language::JavaScript => {
                candidates.push(split_command(command)?);
                if !fallback.is_empty() {
                    candidates.push(split_command(fallback)?);
                }
                // The defaults must not restyle a project that has not chosen them.
                candidates.retain(|words| {
                    let is_default = matches!(words[0].as_str(), "biome" | "eslint");
                    !is_default || package.declares(&words[0])
                });
            }
            Language::Python if package.declares("ruff") => {
                candidates.push(split_command(RUFF_COMMAND)?);
            }
            _ => {}
        }
        // If none is installed the first is chosen, so that its absence is reported.
        let installed = candidates
            .iter()
            .find(|words| tools.find(&words[0]).is_ok());
        let chosen = installed.or(candidates.first()).cloned();
        Ok(chosen.map(|words| Self { tools, words }))
    }

    /// Returns the name of the program, if it is installed.
    pub fn program(&self) -> Result<String> {
        self.tools.find(&self.words[0])?;
        Ok(program_name(&self.words[0]).into())
    }

    /// Organizes the imports of `file`, in place.
    pub async fn organize(&self, file: &Path) -> Result<Organized> {
        let package = &self.tools.package;
        let program = program_name(&self.words[0]);
        let name = file.to_string_lossy();
        let mut words: Vec<_> = self.words.iter().map(String::as_str).collect();
        match program {
            "biome" => words.extend(BIOME_REPORT),
            "eslint" => words.push("--format=json"),
            "ruff" => words.push("--output-format=json"),
            _ => {}
        }
        words.push(&name);
        let ran = self.tools.run(&words, None).await?;
        let found = match program {
            "eslint" => parse::eslint(&ran.stdout),
            "ruff" => parse::ruff(&ran.stdout),
            _ => parse::any(&ran.stdout, &ran.stderr, &package.directory),
        };
        let remaining = ran.findings(found)?;
        let formatted = program == "biome"
            && words.contains(&"check")
            && words.contains(&"--write")
            && matches!(Formatter::of(package), Ok(Formatter::Biome));
        Ok(Organized {
            program: program.into(),
            formatted,
            remaining,
        })
    }
}
