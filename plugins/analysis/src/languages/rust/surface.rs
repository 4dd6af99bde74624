use super::Rust;
use crate::surface::Surface;

impl Surface for Rust {}
