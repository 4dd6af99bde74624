//! A run of tests that can be made again and again, each time afresh.

use std::path::PathBuf;

use wstack_api::shell::Script;
use wstack_api::{Error, Result, Workspace, blocking};

use crate::package::json_at;
use crate::run::{name_of, words_of};
use crate::{Invocation, Ran, TestReport, TestRunner, TestSelection, Toolchain, report_file};

const SHELL_SIGNS: [&str; 7] = ["&&", "||", "|", ";", ">", "<", "2>&1"];

pub struct Repeatable {
    commands: Vec<Invocation>,
    runner: Option<TestRunner>,
    /// The XML files that a command of no known runner names. One may be its report.
    xml_files: Vec<PathBuf>,
}

impl Repeatable {
    pub fn scripts(&self, workspace: &Workspace) -> Vec<Script> {
        self.commands
            .iter()
            .map(|it| it.script(workspace))
            .collect()
    }
}

impl Toolchain<'_> {
    /// Without a `command`, the package's own runner. Result caches and retries are turned off.
    pub fn repeatable(
        &self,
        command: Option<&str>,
        selection: &TestSelection,
    ) -> Result<Repeatable> {
        let mut words = match command {
            Some(command) => words_of(command)?,
            None if self.has_only_a_test_script() => [self.manager().program(), "run", "test"]
                .map(String::from)
                .into(),
            None => self
                .test_runner()?
                .command()
                .iter()
                .map(|it| (*it).into())
                .collect(),
        };
        if words[0].contains('=') || needs_shell(&words) {
            return Err(Error::invalid(
                "the command is one program with its arguments, and no shell reads it",
            )
            .hint("set variables with `env NAME=value …`, and put anything more in a script"));
        }
        let Some(runner) = runner_in(&words).or_else(|| self.runner_of_script(&mut words)) else {
            let named = words
                .iter()
                .filter_map(|it| it.rsplit('=').next())
                .filter(|it| it.ends_with(".xml"));
            let xml_files = named.map(|it| self.package.directory.join(it)).collect();
            let paths = (!selection.paths.is_empty()).then(|| self.operands(selection.paths));
            let command = self
                .command(&words)?
                .and(paths.into_iter().flatten())
                .and(selection.pattern);
            return Ok(Repeatable {
                commands: vec![command],
                runner: None,
                xml_files,
            });
        };
        let mut for_harness = Vec::new();
        if runner == TestRunner::Cargo {
            // Quiet output names no test, and what tests print would break up the lines that do.
            words.retain(|it| {
                !["-q", "--quiet", "--nocapture", "--no-fail-fast"].contains(&it.as_str())
            });
            if let Some(at) = words.iter().position(|it| it == "--") {
                for_harness = words.drain(at..).skip(1).collect();
            }
        }
        let names_packages = words
            .iter()
            .skip(1)
            .any(|it| !it.starts_with('-') && it.contains(['.', '/']));
        let mut commands = self.test_commands(self.command(&words)?, runner, selection)?;
        for Invocation { words: all, .. } in &mut commands {
            let mut added = all.split_off(words.len());
            // A command of the caller's has already said which packages it is about.
            added.retain(|it| command.is_none() || it != "--workspace");
            added.retain(|it| !(names_packages && selection.paths.is_empty() && it == "./..."));
            all.extend(
                added
                    .into_iter()
                    .chain(afresh(runner).iter().map(|it| (*it).into())),
            );
            if !for_harness.is_empty() && !all.iter().any(|it| it == "--") {
                all.push("--".into());
            }
            all.extend(for_harness.clone());
        }
        Ok(Repeatable {
            commands,
            runner: Some(runner),
            xml_files: Vec::new(),
        })
    }

    pub async fn run_once(&self, tests: &Repeatable) -> Result<TestReport> {
        let written = |file: &PathBuf| file.metadata().and_then(|it| it.modified()).ok();
        let (before, mut runs) = (
            Vec::from_iter(tests.xml_files.iter().map(written)),
            Vec::new(),
        );
        for command in &tests.commands {
            runs.push(self.invoke(command, None).await?);
        }
        let fresh = tests
            .xml_files
            .iter()
            .zip(before)
            .find(|(file, before)| written(file) > *before);
        let file = fresh.map(|(file, _)| self.cx.resolve(file));
        let (runner, base, cx) = (
            tests.runner,
            self.package.directory.clone(),
            self.cx.clone(),
        );
        blocking(move || {
            let junit = match file {
                Some(file) => Some(report_file::read(&file, &cx, TestReport::junit)?),
                None if runner.is_none() => printed_junit(&runs[0])?,
                None => None,
            };
            junit.map_or_else(
                || TestReport::read(runner, &runs, &base),
                |it| it.explaining(&runs[0]),
            )
        })
        .await
    }

    /// For `npm test` and its like. The words are made ready for arguments to the script.
    fn runner_of_script(&self, words: &mut Vec<String>) -> Option<TestRunner> {
        let manager = Some(name_of(&words[0])).filter(|it| ["npm", "pnpm", "yarn"].contains(it))?;
        let name = words[1..]
            .iter()
            .find(|it| *it != "run" && !it.starts_with('-'))?;
        let manifest = json_at(&self.package.directory.join("package.json"));
        let script = shlex::split(manifest["scripts"][name].as_str()?)?;
        let runner = runner_in(&script).filter(|_| !needs_shell(&script));
        if manager == "npm" && !words.iter().any(|it| it == "--") {
            words.push("--".into());
        }
        runner
    }
}

fn needs_shell(words: &[String]) -> bool {
    words.iter().any(|it| SHELL_SIGNS.contains(&it.as_str()))
}

fn runner_in(words: &[String]) -> Option<TestRunner> {
    let is_testing = |runner: &TestRunner| {
        !matches!(runner, TestRunner::Cargo | TestRunner::Go) || words.iter().any(|it| it == "test")
    };
    words
        .iter()
        .find_map(|it| TestRunner::named(it))
        .filter(is_testing)
}

/// A test can ask for retries itself, so the readers also record an attempt that failed.
fn afresh(runner: TestRunner) -> &'static [&'static str] {
    match runner {
        TestRunner::Vitest => &["--retry=0", "--no-cache"],
        TestRunner::Mocha => &["--retries=0"],
        TestRunner::Pytest => &["--cache-clear", "--maxfail=0", "-rfEpR"],
        TestRunner::Go => &["-count=1"],
        TestRunner::Jest | TestRunner::Cargo => &[],
    }
}

fn printed_junit(ran: &Ran) -> Result<Option<TestReport>> {
    let Some(start) = ran.stdout.find("<testsuite") else {
        return Ok(None);
    };
    let printed = &ran.stdout[start..];
    let end = printed
        .rfind("</testsuite")
        .and_then(|at| Some(at + printed[at..].find('>')? + 1));
    let report = TestReport::junit(&printed[..end.unwrap_or(printed.len())]);
    report.map(Some).map_err(|problem| {
        Error::failed(format!(
            "cannot use the report that `{}` printed: {problem}",
            ran.program
        ))
    })
}
