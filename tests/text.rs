//! Plugins that fill and link documents.

mod spec_linker;
mod template_engine;
