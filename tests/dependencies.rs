//! Plugins that watch what a project depends on.
