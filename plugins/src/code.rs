//! Code intelligence, on the syntax trees and the index of `wstack-analysis`.

pub mod changes;
pub mod scope;

mod authoring;
mod find;
mod interfaces;
mod measure;
mod scanners;
mod symbols;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    [
        find::all(),
        symbols::all(),
        measure::all(),
        interfaces::all(),
        scanners::all(),
        authoring::all(),
    ]
    .concat()
}
