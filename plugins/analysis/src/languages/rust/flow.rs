use super::Rust;
use crate::flow::Flow;

impl Flow for Rust {}
