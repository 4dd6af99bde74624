//! Plugins that watch what a project depends on.

mod installed;
mod version;
mod watch;

// The plugins, in the order in which their hooks run.
pub mod vulnerability_gate;
pub mod license_gate;
pub mod migration_planner;

use std::path::Path;
use std::time::Duration;

use wstack_api::hooks::AfterTool;
use wstack_api::protocol::text::keep_ends;
use wstack_api::{Context, Error, Verdict};
use wstack_toolchain::lockfile::Ecosystem;
use wstack_toolchain::{Language, Package, Toolchain};

use crate::outcome;

const MAX_LINES: usize = 20;

/// What a gate says of a call. A block takes the place of the call's output, so it repeats that.
fn verdict(blocks: bool, notes: Vec<String>, call: &AfterTool) -> Verdict<String> {
    if !blocks {
        return outcome::verdict(notes);
    }
    Verdict::Block(format!(
        "{}\nThe change has already been made. Remove or replace these packages, or ask the user.\n\
         The call's output:\n{}",
        notes.join("\n"),
        keep_ends(call.output.trim_end().into(), 8000)
    ))
}

fn not_checked(error: &Error) -> String {
    outcome::skipped(error).replacen("Skipped", "Not checked", 1)
}

/// The first few, with a count of the rest.
fn some_of(names: &[String]) -> String {
    match names.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

fn language(ecosystem: Ecosystem) -> Language {
    match ecosystem {
        Ecosystem::Npm => Language::JavaScript,
        Ecosystem::Python => Language::Python,
        Ecosystem::Cargo => Language::Rust,
        Ecosystem::Go => Language::Go,
    }
}

fn toolchain<'a>(
    ecosystem: Ecosystem,
    folder: &Path,
    timeout: Duration,
    cx: &'a Context,
) -> Toolchain<'a> {
    Toolchain::new(
        cx,
        Package::at(folder, language(ecosystem), &cx.workspace().root),
        timeout,
    )
}
