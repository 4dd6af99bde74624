//! Finds a project's linter, formatter, type checker, test runner and package manager, runs them
//! and reads what they print.
//!
//! Programs come from the project or the session's `PATH`, and only a package manager may download
//! anything. A program that is missing, times out or prints nothing that can be read is an error,
//! never an empty list.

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
mod lint;
mod lint_files;
mod manager;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod outdated;
mod package;
mod parse;
mod repeat;
mod report_file;
mod run;
mod task;
mod test_report;
mod testing;
mod types;

pub mod commits;
pub mod lockfile;
pub mod manifest;

pub use self::advisory::{Advisory, Risk};
pub use self::benchmarks::{Benchmarks, Timing};
pub use self::checkup::on_path;
pub use self::coverage::{CoverageReport, FileCoverage};
pub use self::diagnostic::{Diagnostic, Severity, clip, introduced};
pub use self::format::Formatter;
pub use self::git::Repository;
pub use self::imports::Organized;
pub use self::install::{Installation, Installed, Section};
pub use self::inventory::Description;
pub use self::lint::Linter;
pub use self::manager::Manager;
pub use self::outdated::{Outdated, Updates};
pub use self::package::{Language, Package};
pub use self::repeat::Repeatable;
pub use self::run::{Ran, Toolchain};
pub use self::task::{Invocation, Task, as_shell_text};
pub use self::test_report::{Attempt, Coverage, TestFailure, TestReport};
pub use self::testing::{TestRunner, TestSelection};
