//! Finds a project's linter, formatter, type checker, test runner and package manager, runs them
//! and reads what they print.
//!
//! Programs come from the project or the session's `PATH`, and only a package manager may download
//! anything. A program that is missing, times out or prints nothing that can be read is an error,
//! never an empty list.
//!
//! A [`Toolchain`] only finds and runs the programs of one [`Package`]. Each job is a part that
//! uses it, and that knows its programs' options and output:
//!
//! | Job | Part |
//! |---|---|
//! | Linting | [`Linter`], and [`TextLinter`] for text that is not yet on disk |
//! | Formatting | [`Formatter`], and [`Organizer`] for imports |
//! | Checking types | [`TypeChecker`] |
//! | Testing | [`Tests`], and [`Repeatable`] for the search for flaky ones |
//! | Dependencies | [`Installation`], [`Auditor`], [`Updates`] and [`Inventory`] |
//!
//! Where a tool must state its commands before they run, the part returns a [`Task`].

mod advisory;
mod audit;
mod benchmarks;
mod checkup;
mod coverage;
mod declared;
mod diagnostic;
mod format;
mod git;
mod imports;
mod install;
mod inventory;
mod invocation;
mod lint;
mod lint_text;
mod manager;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod outdated;
mod package;
mod parse;
mod python;
mod ran;
mod repeat;
mod report_file;
mod task;
mod test_command;
mod test_report;
mod test_runner;
mod testing;
mod toolchain;
mod type_check;

pub mod commits;
pub mod lockfile;
pub mod manifest;

pub use self::advisory::{Advisory, Risk};
pub use self::audit::Auditor;
pub use self::benchmarks::{Benchmarks, Timing};
pub use self::checkup::check_up;
pub use self::coverage::{CoverageReport, FileCoverage};
pub use self::diagnostic::{Diagnostic, Severity, clip, introduced};
pub use self::format::Formatter;
pub use self::git::Repository;
pub use self::imports::{Organized, Organizer};
pub use self::install::{Installation, Installed, Section};
pub use self::inventory::{Description, Inventory};
pub use self::invocation::{Invocation, as_shell_text};
pub use self::lint::Linter;
pub use self::lint_text::TextLinter;
pub use self::manager::Manager;
pub use self::outdated::{Outdated, Updates};
pub use self::package::{Language, Package};
pub use self::python::PythonEnvironment;
pub use self::ran::Ran;
pub use self::repeat::Repeatable;
pub use self::task::Task;
pub use self::test_command::test_command;
pub use self::test_report::entry::{Coverage, TestFailure};
pub use self::test_report::{Attempt, TestReport};
pub use self::test_runner::{TestRunner, TestSelection};
pub use self::testing::Tests;
pub use self::toolchain::{Toolchain, on_path};
pub use self::type_check::TypeChecker;
