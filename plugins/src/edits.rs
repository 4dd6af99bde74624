//! The write pipeline: what happens around each change to a file.

mod config_validator;
mod diff_summary;
mod error_lens;
mod format_on_save;
mod import_organizer;
mod lint_gate;
mod saved;
mod shell_check;
mod test_runner_gate;
mod type_gate;

use std::sync::Arc;

use wstack_api::PluginDefinition;

/// In hook order: those that rewrite a file come before those that read the result.
pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<lint_gate::LintGate>(),
        PluginDefinition::of::<import_organizer::ImportOrganizer>(),
        PluginDefinition::of::<format_on_save::FormatOnSave>(),
        PluginDefinition::of::<diff_summary::DiffSummary>(),
        PluginDefinition::of::<config_validator::ConfigValidator>(),
        PluginDefinition::of::<type_gate::TypeGate>(),
        PluginDefinition::of::<test_runner_gate::TestRunnerGate>(),
        PluginDefinition::of::<error_lens::ErrorLens>(),
        PluginDefinition::of::<shell_check::ShellCheck>(),
    ]
}
