//! Works out how a person would run a project's tests, from its files alone.

use std::path::Path;

use crate::manager::{Manager, javascript_manager, python_manager};
use crate::package::{Language, Package};
use crate::test_runner::{JAVASCRIPT_RUNNERS, has_test_script};

/// Returns a shell command that runs the tests of each package in a project's root, or `None` if
/// the files there name no way to test.
pub fn test_command(root: &Path) -> Option<String> {
    let mut commands = Vec::new();
    for language in Language::ALL {
        let Some(package) = Package::find(root, language, root) else {
            continue;
        };
        commands.extend(match language {
            Language::JavaScript => javascript(&package),
            Language::Python => python(&package),
            Language::Rust if package.is_cargo_workspace() => Some("cargo test --workspace".into()),
            Language::Rust => Some("cargo test".into()),
            Language::Go => Some("go test ./...".into()),
        });
    }
    (!commands.is_empty()).then(|| commands.join(" && "))
}

fn javascript(package: &Package) -> Option<String> {
    if has_test_script(package) {
        let manager = javascript_manager(&package.directory).unwrap_or(Manager::Npm);
        return Some(format!("{} run test", manager.program()));
    }
    // `--no` keeps npx from downloading a runner that is not installed.
    match package.first_declared(&JAVASCRIPT_RUNNERS)? {
        "vitest" => Some("npx --no vitest run".into()),
        runner => Some(format!("npx --no {runner}")),
    }
}

fn python(package: &Package) -> Option<String> {
    let signs = ["tests", "test", "pytest.ini", "conftest.py"];
    let has_sign = signs
        .iter()
        .any(|name| package.directory.join(name).exists());
    if !has_sign && !package.declares("pytest") {
        return None;
    }
    if let Some(manager) = python_manager(&package.directory) {
        return Some(format!("{} run pytest", manager.program()));
    }
    // `-m` puts the checkout first on the path, before any installed copy of the project.
    let python = if cfg!(windows) { "python" } else { "python3" };
    Some(format!("{python} -m pytest"))
}
