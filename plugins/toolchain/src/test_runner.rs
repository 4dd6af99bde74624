//! The test runners, and the arguments with which each runs a selection of tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wstack_api::{Error, Result};

use crate::invocation::{Invocation, program_name};
use crate::package::{Language, Package, json_at};
use crate::toolchain::Toolchain;

/// The JavaScript runners, in the order in which they are preferred.
pub(crate) const JAVASCRIPT_RUNNERS: [&str; 3] = ["vitest", "jest", "mocha"];

/// A test runner whose output wstack can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestRunner {
    Vitest,
    Jest,
    Mocha,
    Pytest,
    Cargo,
    Go,
}

/// Which of a package's tests run, and what is measured.
#[derive(Debug, Default)]
pub struct TestSelection<'a> {
    /// The files and directories whose tests run, or none for all tests. For Go, a file stands for
    /// its package.
    pub paths: &'a [PathBuf],
    /// A regex for tests' names. Cargo and pytest take only plain names with `|` between them.
    pub pattern: Option<&'a str>,
    /// Whether coverage is measured.
    pub coverage: bool,
}

impl TestRunner {
    const ALL: [Self; 6] = [
        Self::Vitest,
        Self::Jest,
        Self::Mocha,
        Self::Pytest,
        Self::Cargo,
        Self::Go,
    ];

    /// Returns the package's runner.
    pub(crate) fn of(tools: &Toolchain<'_>) -> Result<Self> {
        let runner = match tools.package.language {
            Language::JavaScript => match tools.choose(&JAVASCRIPT_RUNNERS)? {
                "vitest" => Self::Vitest,
                "jest" => Self::Jest,
                _ => Self::Mocha,
            },
            Language::Python => Self::Pytest,
            Language::Rust => Self::Cargo,
            Language::Go => Self::Go,
        };
        Ok(runner)
    }

    /// Returns the first runner whose program is among the words of a command.
    pub(crate) fn named_in(words: &[String]) -> Option<Self> {
        words.iter().find_map(|word| {
            let mut runners = Self::ALL.into_iter();
            runners.find(|runner| runner.words()[0] == program_name(word))
        })
    }

    /// Returns the language whose tests it runs.
    pub fn language(self) -> Language {
        match self {
            Self::Vitest | Self::Jest | Self::Mocha => Language::JavaScript,
            Self::Pytest => Language::Python,
            Self::Cargo => Language::Rust,
            Self::Go => Language::Go,
        }
    }

    /// Returns the usual command that starts it.
    pub(crate) fn words(self) -> &'static [&'static str] {
        match self {
            Self::Vitest => &["vitest", "run"],
            Self::Jest => &["jest"],
            Self::Mocha => &["mocha"],
            Self::Pytest => &["pytest"],
            Self::Cargo => &["cargo", "test"],
            Self::Go => &["go", "test"],
        }
    }

    /// Adds the arguments for `selection`, and for output that can be read, to the command `start`.
    /// Cargo may need several commands.
    pub(crate) fn commands(
        self,
        start: Invocation,
        package: &Package,
        selection: &TestSelection<'_>,
    ) -> Result<Vec<Invocation>> {
        let &TestSelection {
            paths,
            pattern,
            coverage,
        } = selection;
        let files = paths.iter().map(|path| package.operand(path));
        let pattern_as = |option: &str| pattern.map(|pattern| format!("{option}={pattern}"));
        let command = match self {
            Self::Vitest => start
                // vitest takes them for parts of a name, so the relative `a.test.js` would also
                // pick `data.test.js`.
                .args(paths.iter().map(|path| path.to_string_lossy()))
                .args(["--reporter=json", "--reporter=dot"])
                .args(pattern_as("--testNamePattern"))
                .args_if(
                    coverage,
                    &["--coverage.enabled", "--coverage.reportOnFailure"],
                ),
            Self::Jest => {
                let command = start
                    .arg("--json")
                    .args(pattern_as("--testNamePattern"))
                    .arg_if(coverage, "--coverage");
                if !paths.is_empty() && paths.iter().all(|path| path.is_file()) {
                    command.arg("--runTestsByPath").args(files)
                } else {
                    command.args(files.map(|file| regex::escape(&file)))
                }
            }
            Self::Mocha if coverage => return Err(no_coverage("mocha", "c8 mocha")),
            Self::Mocha => start
                .args(files)
                .arg("--reporter=json")
                .arg_if(paths.iter().any(|path| path.is_dir()), "--recursive")
                .args(pattern_as("--grep")),
            Self::Pytest => {
                let names = plain_names(pattern, "pytest", "_.-[]")?;
                start
                    .args(files)
                    .args(["-rfEp", "--tb=short", "--color=no"])
                    .args_if(!names.is_empty(), &["-k", &names.join(" or ")])
                    .args_if(coverage, &["--cov", "--cov-report=term"])
            }
            Self::Cargo if coverage => return Err(no_coverage("cargo test", "cargo llvm-cov")),
            Self::Cargo => return cargo_commands(start.arg("--no-fail-fast"), package, selection),
            Self::Go => start
                .arg("-json")
                .args(pattern_as("-run"))
                .arg_if(coverage, "-cover")
                .args(package.go_packages(paths)),
        };
        Ok(vec![command])
    }
}

/// Whether a JavaScript package has a `test` script, and names no runner that wstack knows.
pub(crate) fn has_only_a_test_script(package: &Package) -> bool {
    package.language == Language::JavaScript
        && has_test_script(package)
        && package.first_declared(&JAVASCRIPT_RUNNERS).is_none()
}

/// Whether a package has a `test` script other than the one that `npm init` writes.
pub(crate) fn has_test_script(package: &Package) -> bool {
    let manifest = json_at(&package.directory.join("package.json"));
    let script = manifest["scripts"]["test"].as_str();
    script.is_some_and(|script| !script.contains("no test specified"))
}

fn cargo_commands(
    start: Invocation,
    package: &Package,
    selection: &TestSelection<'_>,
) -> Result<Vec<Invocation>> {
    let names = plain_names(selection.pattern, "cargo test", "_:")?;
    let with_names = |command: Invocation| {
        let command = command.arg_if(!names.is_empty(), "--");
        command.args(names.iter().copied())
    };
    if selection.paths.is_empty() {
        let command = start.arg_if(package.is_cargo_workspace(), "--workspace");
        return Ok(vec![with_names(command)]);
    }
    let filters: BTreeSet<_> = selection
        .paths
        .iter()
        .map(|path| cargo_filter(package, path))
        .collect();
    if selection.pattern.is_some()
        && let Some(module) = filters.iter().flatten().find(|word| word.ends_with("::"))
    {
        let hint = format!("leave out `files`, and start `grep` with `{module}`");
        return Err(Error::invalid("cargo cannot narrow a module's tests with `grep`").hint(hint));
    }
    let commands = filters
        .into_iter()
        .map(|filter| with_names(start.clone().args(filter)));
    Ok(commands.collect())
}

/// Returns the arguments with which cargo picks out a file's tests, or none if it cannot. They are
/// `--test api` for `tests/api.rs`, and `net::tcp::` for `src/net/tcp.rs`.
pub(crate) fn cargo_filter(package: &Package, file: &Path) -> Vec<String> {
    let module = package.relative(file).with_extension("");
    let names: Vec<_> = module.iter().filter_map(|name| name.to_str()).collect();
    match names[..] {
        ["tests"] => vec!["--test".into(), "*".into()],
        ["tests", name] => vec!["--test".into(), name.into()],
        ["src"] => Vec::new(),
        ["src", "lib"] => vec!["--lib".into()],
        ["src", "main"] | ["src", "bin", ..] => vec!["--bins".into()],
        ["src", ref path @ .., "mod"] | ["src", ref path @ ..] => vec![path.join("::") + "::"],
        _ => Vec::new(),
    }
}

/// Splits a pattern such as `add|subtract` into its names, for a runner that knows no regexes. A
/// name may hold letters, digits and `punctuation`.
fn plain_names<'a>(
    pattern: Option<&'a str>,
    runner: &str,
    punctuation: &str,
) -> Result<Vec<&'a str>> {
    let Some(pattern) = pattern else {
        return Ok(Vec::new());
    };
    let is_allowed = |letter: char| letter.is_alphanumeric() || punctuation.contains(letter);
    let is_plain =
        |name: &str| !name.is_empty() && !name.starts_with('-') && name.chars().all(is_allowed);
    if !pattern.split('|').all(is_plain) {
        return Err(Error::invalid(format!("{runner} takes no regex as `grep`"))
            .hint("give part of a name, or several with `|` between them"));
    }
    Ok(pattern.split('|').collect())
}

fn no_coverage(runner: &str, alternative: &str) -> Error {
    Error::invalid(format!("{runner} cannot measure `coverage`"))
        .hint(format!("run `{alternative}` with `bash`"))
}
