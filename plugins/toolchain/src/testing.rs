//! Runs a package's tests once.

use std::path::Path;

use wstack_api::{Error, Result};

use crate::invocation::{Invocation, split_command};
use crate::manager::Manager;
use crate::task::Task;
use crate::test_report::TestReport;
use crate::test_runner::{TestRunner, TestSelection, cargo_filter, has_only_a_test_script};
use crate::toolchain::Toolchain;

/// The tests of one package.
pub struct Tests<'a> {
    /// The package's toolchain.
    pub tools: &'a Toolchain<'a>,
    /// The runner to use in place of the package's own.
    pub runner: Option<TestRunner>,
}

impl Tests<'_> {
    /// Returns the task that runs a selection of the tests. If a JavaScript package names no known
    /// runner, the task runs its `test` script.
    pub fn selected(&self, selection: &TestSelection<'_>) -> Result<Task<TestReport>> {
        let package = &self.tools.package;
        if self.runner.is_none() && has_only_a_test_script(package) {
            return self.script(selection);
        }
        let runner = self.runner()?;
        let mut paths = selection.paths.iter();
        if runner == TestRunner::Cargo
            && let Some(path) = paths.find(|path| cargo_filter(package, path).is_empty())
        {
            let message = format!(
                "cargo cannot pick out the tests of `{}`",
                package.operand(path)
            );
            let hint = "name a module under `src` or a file directly in `tests`, or use `grep`";
            return Err(Error::invalid(message).hint(hint));
        }
        let start = self.tools.command(runner.words())?;
        let commands = runner.commands(start, package, selection)?;
        Ok(self.task(commands, Some(runner)))
    }

    /// Returns the task that runs the tests in `file`, or for Go those in its package.
    ///
    /// `command` replaces the runner's own. If its runner is not known, only its exit status
    /// counts.
    pub fn in_file(&self, file: &Path, command: Option<&str>) -> Result<Task<TestReport>> {
        let Some(command) = command else {
            let runner = self.runner()?;
            return self.in_file_with(runner, self.tools.command(runner.words())?, file);
        };
        let words = split_command(command)?;
        let start = self.tools.command(&words)?;
        match TestRunner::named_in(&words).or(self.runner) {
            Some(runner) => self.in_file_with(runner, start, file),
            None => Ok(self.task(vec![start.arg(&file.to_string_lossy())], None)),
        }
    }

    fn in_file_with(
        &self,
        runner: TestRunner,
        start: Invocation,
        file: &Path,
    ) -> Result<Task<TestReport>> {
        let selection = TestSelection {
            paths: &[file.into()],
            ..TestSelection::default()
        };
        let commands = runner.commands(start, &self.tools.package, &selection)?;
        Ok(self.task(commands, Some(runner)))
    }

    fn script(&self, selection: &TestSelection<'_>) -> Result<Task<TestReport>> {
        if !selection.paths.is_empty() || selection.pattern.is_some() || selection.coverage {
            let message = "`files`, `grep` and `coverage` need vitest, jest or mocha, and this \
                           package has only a `test` script";
            let hint = "leave them out, or run the script with `bash`";
            return Err(Error::invalid(message).hint(hint));
        }
        let words = [Manager::of(self.tools).program(), "run", "test"];
        let command = self.tools.command(&words)?;
        Ok(self.task(vec![command], None).labelled(&words.join(" ")))
    }

    fn runner(&self) -> Result<TestRunner> {
        match self.runner {
            Some(runner) => Ok(runner),
            None => TestRunner::of(self.tools),
        }
    }

    fn task(&self, commands: Vec<Invocation>, runner: Option<TestRunner>) -> Task<TestReport> {
        let base = self.tools.package.directory.clone();
        Task::of_several(commands, move |runs| TestReport::read(runner, &runs, &base))
    }
}
