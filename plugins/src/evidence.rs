//! Plugins that read what tests, benchmarks and schemas show of a change.

// The plugins, in the order in which their hooks run.
pub mod schema_guard;
pub mod coverage_gate;
pub mod performance_gate;
pub mod flake_detector;
