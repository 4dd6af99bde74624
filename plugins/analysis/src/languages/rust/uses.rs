use super::Rust;
use crate::uses::Uses;

impl Uses for Rust {}
