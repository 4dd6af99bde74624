use std::path::{Path, PathBuf};

use wstack_api::{Error, Result};

use crate::package::json_at;
use crate::run::{name_of, words_of};
use crate::{Invocation, Language, Task, TestReport, Toolchain};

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
    /// Files and directories; for Go, a file stands for its package. All tests if there are none.
    pub paths: &'a [PathBuf],
    /// A regex for tests' names. Cargo and pytest take only plain names with `|` between them.
    pub pattern: Option<&'a str>,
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

    pub fn language(self) -> Language {
        match self {
            Self::Vitest | Self::Jest | Self::Mocha => Language::JavaScript,
            Self::Pytest => Language::Python,
            Self::Cargo => Language::Rust,
            Self::Go => Language::Go,
        }
    }

    pub(crate) fn command(self) -> &'static [&'static str] {
        match self {
            Self::Vitest => &["vitest", "run"],
            Self::Jest => &["jest"],
            Self::Mocha => &["mocha"],
            Self::Pytest => &["pytest"],
            Self::Cargo => &["cargo", "test"],
            Self::Go => &["go", "test"],
        }
    }

    pub(crate) fn named(word: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|it| it.command()[0] == name_of(word))
    }
}

impl Toolchain<'_> {
    /// Runs the tests in `file`; for Go, in its package. `command` replaces the runner's own, and
    /// if it is of no known runner, only its exit status counts.
    pub async fn test(
        &self,
        file: &Path,
        runner: Option<TestRunner>,
        command: Option<&str>,
    ) -> Result<TestReport> {
        let (start, runner) = match command {
            Some(command) => {
                let words = words_of(command)?;
                (
                    self.command(&words)?,
                    words.iter().find_map(|it| TestRunner::named(it)).or(runner),
                )
            }
            None => {
                let runner = runner.map_or_else(|| self.test_runner(), Ok)?;
                (self.command(runner.command())?, Some(runner))
            }
        };
        let selection = TestSelection {
            paths: &[file.into()],
            ..TestSelection::default()
        };
        let commands = match runner {
            Some(runner) => self.test_commands(start, runner, &selection)?,
            None => vec![start.and([file.to_string_lossy()])],
        };
        self.perform(self.testing(commands, runner)).await
    }

    /// Where a JavaScript package names no known runner, its `test` script runs.
    pub fn tests(
        &self,
        runner: Option<TestRunner>,
        selection: &TestSelection,
    ) -> Result<Task<TestReport>> {
        if runner.is_none() && self.has_only_a_test_script() {
            if !selection.paths.is_empty() || selection.pattern.is_some() || selection.coverage {
                return Err(Error::invalid("`files`, `grep` and `coverage` need vitest, jest or mocha, and this package has only a `test` script")
                    .hint("leave them out, or run the script with `bash`"));
            }
            let manager = self.manager().program();
            let script = self.command(&[manager, "run", "test"])?;
            return Ok(self
                .testing(vec![script], None)
                .labelled(&format!("{manager} run test")));
        }
        let runner = runner.map_or_else(|| self.test_runner(), Ok)?;
        if runner == TestRunner::Cargo
            && let Some(path) = selection
                .paths
                .iter()
                .find(|it| self.cargo_selection(it).is_empty())
        {
            return Err(Error::invalid(format!(
                "cargo cannot pick out the tests of `{}`",
                self.operands(std::slice::from_ref(path))[0]
            ))
            .hint("name a module under `src` or a file directly in `tests`, or use `grep`"));
        }
        let commands = self.test_commands(self.command(runner.command())?, runner, selection)?;
        Ok(self.testing(commands, Some(runner)))
    }

    fn testing(&self, commands: Vec<Invocation>, runner: Option<TestRunner>) -> Task<TestReport> {
        let base = self.package.directory.clone();
        Task::of_several(commands, move |runs| TestReport::read(runner, &runs, &base))
    }

    pub(crate) fn test_commands(
        &self,
        start: Invocation,
        runner: TestRunner,
        &TestSelection {
            paths,
            pattern,
            coverage,
        }: &TestSelection,
    ) -> Result<Vec<Invocation>> {
        let files = if paths.is_empty() {
            Vec::new()
        } else {
            self.operands(paths)
        };
        let matching = |option: &str| pattern.map(|pattern| format!("{option}={pattern}"));
        let measuring =
            |options: &'static [&str]| options.iter().copied().filter(move |_| coverage);
        let no_coverage = |runner: &str, other: &str| {
            Error::invalid(format!("{runner} cannot measure `coverage`"))
                .hint(format!("run `{other}` with `bash`"))
        };
        Ok(vec![match runner {
            TestRunner::Vitest => start
                // To vitest they are parts of a name, and `a.test.js` would also pick
                // `data.test.js`.
                .and(paths.iter().map(|it| it.to_string_lossy()))
                .and(["--reporter=json", "--reporter=dot"])
                .and(matching("--testNamePattern"))
                .and(measuring(&[
                    "--coverage.enabled",
                    "--coverage.reportOnFailure",
                ])),
            TestRunner::Jest => {
                let are_files = !paths.is_empty() && paths.iter().all(|it| it.is_file());
                start
                    .and(["--json"])
                    .and(matching("--testNamePattern"))
                    .and(measuring(&["--coverage"]))
                    .and_if(are_files, "--runTestsByPath")
                    .and(
                        files
                            .into_iter()
                            .map(|it| if are_files { it } else { regex::escape(&it) }),
                    )
            }
            TestRunner::Mocha if coverage => return Err(no_coverage("mocha", "c8 mocha")),
            TestRunner::Mocha => start
                .and(files)
                .and(["--reporter=json"])
                .and_if(paths.iter().any(|it| it.is_dir()), "--recursive")
                .and(matching("--grep")),
            TestRunner::Pytest => {
                let names = pattern
                    .map(|it| plain_names(it, "pytest", "_.-[]"))
                    .transpose()?;
                start
                    .and(files)
                    .and(["-rfEp", "--tb=short", "--color=no"])
                    .and(
                        names
                            .into_iter()
                            .flat_map(|it| ["-k".into(), it.join(" or ")]),
                    )
                    .and(measuring(&["--cov", "--cov-report=term"]))
            }
            TestRunner::Cargo if coverage => {
                return Err(no_coverage("cargo test", "cargo llvm-cov"));
            }
            TestRunner::Cargo => {
                return self.cargo_tests(start.and(["--no-fail-fast"]), paths, pattern);
            }
            TestRunner::Go => start
                .and(["-json"])
                .and(matching("-run"))
                .and(measuring(&["-cover"]))
                .and(self.go_packages(paths)),
        }])
    }

    fn cargo_tests(
        &self,
        start: Invocation,
        paths: &[PathBuf],
        pattern: Option<&str>,
    ) -> Result<Vec<Invocation>> {
        let names = pattern
            .map(|it| plain_names(it, "cargo test", "_:"))
            .transpose()?
            .unwrap_or_default();
        let named = |command: Invocation| {
            command
                .and_if(!names.is_empty(), "--")
                .and(names.iter().copied())
        };
        if paths.is_empty() {
            return Ok(vec![named(
                start.and_if(self.package.is_cargo_workspace(), "--workspace"),
            )]);
        }
        let selections: std::collections::BTreeSet<_> =
            paths.iter().map(|it| self.cargo_selection(it)).collect();
        if let Some(module) = selections
            .iter()
            .flatten()
            .find(|it| pattern.is_some() && it.ends_with("::"))
        {
            return Err(
                Error::invalid("cargo cannot narrow a module's tests with `grep`").hint(format!(
                    "leave out `files`, and start `grep` with `{module}`"
                )),
            );
        }
        Ok(selections
            .into_iter()
            .map(|selection| named(start.clone().and(selection)))
            .collect())
    }

    /// `--test api` for `tests/api.rs`, and the filter `net::tcp::` for `src/net/tcp.rs`.
    fn cargo_selection(&self, file: &Path) -> Vec<String> {
        let module = file
            .strip_prefix(&self.package.directory)
            .unwrap_or(file)
            .with_extension("");
        let names: Vec<_> = module.iter().filter_map(|it| it.to_str()).collect();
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

    pub(crate) fn has_only_a_test_script(&self) -> bool {
        let manifest = json_at(&self.package.directory.join("package.json"));
        let script = manifest["scripts"]["test"]
            .as_str()
            .filter(|it| !it.contains("no test specified"));
        self.package.language == Language::JavaScript
            && script.is_some()
            && !["vitest", "jest", "mocha"]
                .iter()
                .any(|it| self.package.declares(it))
    }

    pub(crate) fn test_runner(&self) -> Result<TestRunner> {
        Ok(match self.package.language {
            Language::JavaScript => match self.choose(&["vitest", "jest", "mocha"])? {
                "vitest" => TestRunner::Vitest,
                "jest" => TestRunner::Jest,
                _ => TestRunner::Mocha,
            },
            Language::Python => TestRunner::Pytest,
            Language::Rust => TestRunner::Cargo,
            Language::Go => TestRunner::Go,
        })
    }
}

/// The alternatives of a pattern such as `add|subtract`, for runners that know no regexes.
fn plain_names<'a>(pattern: &'a str, runner: &str, signs: &str) -> Result<Vec<&'a str>> {
    let is_plain = |name: &&str| {
        !name.is_empty()
            && !name.starts_with('-')
            && name
                .chars()
                .all(|it| it.is_alphanumeric() || signs.contains(it))
    };
    let names: Vec<_> = pattern.split('|').collect();
    if names.iter().all(is_plain) {
        return Ok(names);
    }
    Err(Error::invalid(format!("{runner} takes no regex as `grep`"))
        .hint("give part of a name, or several with `|` between them"))
}
