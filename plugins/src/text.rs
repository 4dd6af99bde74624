//! Plugins that fill and link documents.

// The plugins, in the order in which their hooks run.
pub mod template_engine;
pub mod spec_linker;
