//! A run of tests that can be made again and again, each time afresh.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wstack_api::shell::Script;
use wstack_api::{Error, Result, Workspace, blocking};

use crate::invocation::{Invocation, program_name, split_command};
use crate::manager::Manager;
use crate::package::{Package, json_at};
use crate::ran::Ran;
use crate::report_file;
use crate::test_report::TestReport;
use crate::test_runner::{TestRunner, TestSelection, has_only_a_test_script};
use crate::toolchain::Toolchain;

const SHELL_OPERATORS: [&str; 7] = ["&&", "||", "|", ";", ">", "<", "2>&1"];

/// The commands for one run of some tests, with result caches and retries turned off.
pub struct Repeatable {
    commands: Vec<Invocation>,
    runner: Option<TestRunner>,
    /// The XML files that a command of no known runner names. One may be its report.
    xml_files: Vec<PathBuf>,
}

impl Repeatable {
    /// Prepares a selection of tests to be run by `command`, or else by the package's own runner.
    pub fn new(
        tools: &Toolchain<'_>,
        command: Option<&str>,
        selection: &TestSelection<'_>,
    ) -> Result<Self> {
        let package = &tools.package;
        let mut words = match command {
            Some(command) => split_command(command)?,
            None => usual_command(tools)?,
        };
        if words[0].contains('=') || needs_shell(&words) {
            let message = "the command is one program with its arguments, and no shell reads it";
            let hint = "set variables with `env NAME=value …`, and put anything more in a script";
            return Err(Error::invalid(message).hint(hint));
        }
        let Some(runner) = runner_in(&words).or_else(|| runner_of_script(package, &mut words))
        else {
            return Self::of_unknown_runner(tools, &words, selection);
        };
        let harness_args = match runner {
            TestRunner::Cargo => split_off_harness_args(&mut words),
            _ => Vec::new(),
        };
        let names_packages = words[1..]
            .iter()
            .any(|word| !word.starts_with('-') && word.contains(['.', '/']));
        // A command of the caller's has already said which packages it is about.
        let is_redundant = |word: &str| match word {
            "--workspace" => command.is_some(),
            "./..." => names_packages && selection.paths.is_empty(),
            _ => false,
        };
        let mut commands = runner.commands(tools.command(&words)?, package, selection)?;
        for command in &mut commands {
            let all = &mut command.words;
            let added = all.split_off(words.len());
            all.extend(added.into_iter().filter(|word| !is_redundant(word)));
            all.extend(to_strings(afresh_options(runner)));
            if !harness_args.is_empty() {
                end_options(all);
                all.extend_from_slice(&harness_args);
            }
        }
        Ok(Self {
            commands,
            runner: Some(runner),
            xml_files: Vec::new(),
        })
    }

    fn of_unknown_runner(
        tools: &Toolchain<'_>,
        words: &[String],
        selection: &TestSelection<'_>,
    ) -> Result<Self> {
        let package = &tools.package;
        let xml_files = words
            .iter()
            .filter_map(|word| word.rsplit('=').next())
            .filter(|value| value.ends_with(".xml"))
            .map(|name| package.directory.join(name))
            .collect();
        let command = tools
            .command(words)?
            .args(selection.paths.iter().map(|path| package.operand(path)))
            .args(selection.pattern);
        Ok(Self {
            commands: vec![command],
            runner: None,
            xml_files,
        })
    }

    /// Returns the scripts that rules and guards judge.
    pub fn scripts(&self, workspace: &Workspace) -> Vec<Script> {
        let commands = self.commands.iter();
        commands.map(|command| command.script(workspace)).collect()
    }

    /// Runs the tests, and reads the runner's output or a JUnit report that the run has made.
    pub async fn run_once(&self, tools: &Toolchain<'_>) -> Result<TestReport> {
        let times_before: Vec<_> = self.xml_files.iter().map(|file| modified(file)).collect();
        let mut runs = Vec::new();
        for command in &self.commands {
            runs.push(tools.invoke(command, None).await?);
        }
        let cx = tools.cx().clone();
        let written_report = self
            .xml_files
            .iter()
            .zip(times_before)
            .find(|(file, before)| modified(file) > *before)
            .map(|(file, _)| cx.resolve(file));
        let runner = self.runner;
        let base = tools.package.directory.clone();
        blocking(move || {
            let junit = match written_report {
                Some(file) => Some(report_file::read(&file, &cx, TestReport::from_junit)?),
                None if runner.is_none() => printed_junit(&runs[0])?,
                None => None,
            };
            match junit {
                Some(report) => report.check_against(&runs[0]),
                None => TestReport::read(runner, &runs, &base),
            }
        })
        .await
    }
}

fn usual_command(tools: &Toolchain<'_>) -> Result<Vec<String>> {
    if has_only_a_test_script(&tools.package) {
        return Ok(to_strings(&[Manager::of(tools).program(), "run", "test"]));
    }
    Ok(to_strings(TestRunner::of(tools)?.words()))
}

fn needs_shell(words: &[String]) -> bool {
    words
        .iter()
        .any(|word| SHELL_OPERATORS.contains(&word.as_str()))
}

/// Returns the runner that a command starts. Cargo and go count only if they are told to test.
fn runner_in(words: &[String]) -> Option<TestRunner> {
    match TestRunner::named_in(words)? {
        TestRunner::Cargo | TestRunner::Go if !words.iter().any(|word| word == "test") => None,
        runner => Some(runner),
    }
}

/// Returns the runner behind a command such as `npm test`, and makes the command ready to pass
/// arguments on to the script.
fn runner_of_script(package: &Package, words: &mut Vec<String>) -> Option<TestRunner> {
    let manager = program_name(&words[0]);
    if !["npm", "pnpm", "yarn"].contains(&manager) {
        return None;
    }
    let name = words[1..]
        .iter()
        .find(|word| *word != "run" && !word.starts_with('-'))?;
    let manifest = json_at(&package.directory.join("package.json"));
    let script = shlex::split(manifest["scripts"][name].as_str()?)?;
    if manager == "npm" {
        end_options(words);
    }
    if needs_shell(&script) {
        return None;
    }
    runner_in(&script)
}

/// Removes the arguments after `--` from a cargo command, and returns them.
fn split_off_harness_args(words: &mut Vec<String>) -> Vec<String> {
    // Quiet output names no test, and what tests print would break up the lines that do.
    let unwanted = ["-q", "--quiet", "--nocapture", "--no-fail-fast"];
    words.retain(|word| !unwanted.contains(&word.as_str()));
    match words.iter().position(|word| word == "--") {
        Some(separator) => words.drain(separator..).skip(1).collect(),
        None => Vec::new(),
    }
}

/// Appends `--` to a command that lacks it.
fn end_options(words: &mut Vec<String>) {
    if !words.iter().any(|word| word == "--") {
        words.push("--".into());
    }
}

/// Returns the options that turn off a runner's cache and retries. A test can still ask for retries
/// itself, so the parsers also record a first attempt that failed.
fn afresh_options(runner: TestRunner) -> &'static [&'static str] {
    match runner {
        TestRunner::Vitest => &["--retry=0", "--no-cache"],
        TestRunner::Mocha => &["--retries=0"],
        TestRunner::Pytest => &["--cache-clear", "--maxfail=0", "-rfEpR"],
        TestRunner::Go => &["-count=1"],
        TestRunner::Jest | TestRunner::Cargo => &[],
    }
}

/// Reads the JUnit report in a program's standard output, if there is one.
fn printed_junit(ran: &Ran) -> Result<Option<TestReport>> {
    let Some(start) = ran.stdout.find("<testsuite") else {
        return Ok(None);
    };
    let mut xml = &ran.stdout[start..];
    if let Some(last_tag) = xml.rfind("</testsuite")
        && let Some(length) = xml[last_tag..].find('>')
    {
        xml = &xml[..=last_tag + length];
    }
    let report = TestReport::from_junit(xml).map_err(|problem| {
        let program = &ran.program;
        Error::failed(format!(
            "cannot use the report that `{program}` printed: {problem}"
        ))
    })?;
    Ok(Some(report))
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}

fn to_strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}
