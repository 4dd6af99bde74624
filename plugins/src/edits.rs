//! The write pipeline: what happens around each change to a file.

mod saved;

// The plugins, in the order in which their hooks run. Those that rewrite a file come before those
// that read the result.
pub mod lint_gate;
pub mod import_organizer;
pub mod format_on_save;
pub mod diff_summary;
pub mod config_validator;
pub mod type_gate;
pub mod test_runner_gate;
pub mod error_lens;
pub mod shell_check;
