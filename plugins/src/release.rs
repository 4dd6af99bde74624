//! Plugins that commit, version and describe the work.

mod changelog;
mod history;
mod notes;
mod steps;
mod text_file;

mod changelog_writer;
mod git_autocommit;
mod pr_drafter;
mod release_notes;
mod semver_bump;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<git_autocommit::GitAutocommit>(),
        PluginDefinition::of::<semver_bump::SemverBump>(),
        PluginDefinition::of::<changelog_writer::ChangelogWriter>(),
        PluginDefinition::of::<release_notes::ReleaseNotes>(),
        PluginDefinition::of::<pr_drafter::PrDrafter>(),
    ]
}
