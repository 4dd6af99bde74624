//! Plugins that read what tests, benchmarks and schemas show of a change.

mod coverage_gate;
mod flake_detector;
mod performance_gate;
mod schema_guard;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<schema_guard::SchemaGuard>(),
        PluginDefinition::of::<coverage_gate::CoverageGate>(),
        PluginDefinition::of::<performance_gate::PerformanceGate>(),
        PluginDefinition::of::<flake_detector::FlakeDetector>(),
    ]
}
