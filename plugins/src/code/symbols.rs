//! The plugins that follow names to what they are bound to.

// The plugins, in the order in which their hooks run.
pub mod dead_code;
pub mod rename;
