//! Plugins that fill and link documents.
