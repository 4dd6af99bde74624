use super::Rust;
use crate::authoring::Authoring;

impl Authoring for Rust {}
