//! Finds a project's linter, formatter, type checker, test runner and package manager, runs them and reads what
//! they print.
//!
//! Programs come from the project or the session's `PATH`, and only a package manager may download anything. A
//! program that is missing, times out or prints nothing that can be read is an error, never an empty list.

mod advisory;
mod audit;
mod checkup;
mod diagnostic;
mod format;
mod git;
mod imports;
mod install;
mod inventory;
mod lint;
mod lint_files;
mod manager;
mod outdated;
mod package;
mod parse;
mod run;
mod task;
mod test_report;
mod testing;
mod types;

pub use self::advisory::{Advisory, Risk};
pub use self::checkup::on_path;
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
pub use self::run::{Ran, Toolchain};
pub use self::task::{Invocation, Task, as_shell_text};
pub use self::test_report::{Coverage, TestFailure, TestReport};
pub use self::testing::{TestRunner, TestSelection};
