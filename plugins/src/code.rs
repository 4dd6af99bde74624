//! Code intelligence, on the syntax trees and the index of `wstack-analysis`.

pub mod changes;
pub mod scope;

// The families of plugins, in the order in which their hooks run.
pub mod find;
pub mod symbols;
pub mod measure;
pub mod interfaces;
pub mod scanners;
pub mod authoring;
