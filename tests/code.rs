//! The code intelligence plugins.

mod authoring;
mod find;
mod interfaces;
mod measure;
mod scanners;
mod symbols;

use crate::support::*;
