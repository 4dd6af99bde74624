//! Plugins that commit, version and describe the work.

mod changelog;
mod history;
mod notes;
mod steps;
mod text_file;

// The plugins, in the order in which their hooks run.
pub mod git_autocommit;
pub mod semver_bump;
pub mod changelog_writer;
pub mod release_notes;
pub mod pr_drafter;
