use super::Rust;
use crate::flags::Flags;

impl Flags for Rust {}
