use super::Rust;
use crate::hotspots::Hotspots;

impl Hotspots for Rust {}
