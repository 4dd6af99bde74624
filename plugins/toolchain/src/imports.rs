use std::path::Path;

use wstack_api::Result;

use crate::lint::BIOME_REPORT;
use crate::run::{name_of, words_of};
use crate::{Diagnostic, Formatter, Language, Toolchain, parse};

pub struct Organized {
    pub program: String,
    /// Whether the same run formatted the file as the project's formatter would.
    pub formatted: bool,
    pub remaining: Vec<Diagnostic>,
}

impl Toolchain<'_> {
    /// Sorts and prunes the imports of `file`, in place. The commands are for JavaScript;
    /// `fallback` runs if `command` cannot. `None` if the project has chosen neither, and for Rust
    /// and Go, whose formatters sort imports.
    pub async fn organize_imports(
        &self,
        file: &Path,
        command: &str,
        fallback: &str,
    ) -> Result<Option<Organized>> {
        let Some(words) = self.organizing(command, fallback)? else {
            return Ok(None);
        };
        let (name, base) = (file.to_string_lossy(), &self.package.directory);
        let mut words: Vec<_> = words.iter().map(String::as_str).collect();
        let program = name_of(words[0]);
        match program {
            "biome" => words.extend(BIOME_REPORT),
            "eslint" => words.push("--format=json"),
            "ruff" => words.push("--output-format=json"),
            _ => {}
        }
        words.push(&name);
        let ran = self.run(&words, None).await?;
        let remaining = ran.findings(match program {
            "eslint" => parse::eslint(&ran.stdout),
            "ruff" => parse::ruff(&ran.stdout),
            _ => parse::any(&ran.stdout, &ran.stderr, base),
        })?;
        let formatted = program == "biome"
            && ["check", "--write"].iter().all(|it| words.contains(it))
            && self.formatter().is_ok_and(|it| it == Formatter::Biome);
        Ok(Some(Organized {
            program: program.into(),
            formatted,
            remaining,
        }))
    }

    /// The program that [`organize_imports`](Self::organize_imports) would run.
    pub fn import_organizer(&self, command: &str, fallback: &str) -> Option<Result<String>> {
        let words = self.organizing(command, fallback).transpose()?;
        Some(words.and_then(|words| self.find(&words[0]).map(|_| name_of(&words[0]).into())))
    }

    fn organizing(&self, command: &str, fallback: &str) -> Result<Option<Vec<String>>> {
        match self.package.language {
            Language::JavaScript => self.usable_of(command, fallback),
            Language::Python if self.package.declares("ruff") => {
                words_of("ruff check --fix --select=I,F401 --no-cache --force-exclude").map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The first command that is installed, or else the first, so that its absence is reported.
    fn usable_of(&self, command: &str, fallback: &str) -> Result<Option<Vec<String>>> {
        let mut commands = vec![words_of(command)?];
        if !fallback.is_empty() {
            commands.push(words_of(fallback)?);
        }
        // These two are the defaults, and must not restyle a project that has not chosen them.
        commands.retain(|words| {
            !["biome", "eslint"].contains(&&*words[0]) || self.package.declares(&words[0])
        });
        let installed = commands.iter().find(|words| self.find(&words[0]).is_ok());
        Ok(installed.or(commands.first()).cloned())
    }
}
