//! Plugins that read what tests, benchmarks and schemas show of a change.
