use super::Rust;
use crate::contracts::Contracts;

impl Contracts for Rust {}
