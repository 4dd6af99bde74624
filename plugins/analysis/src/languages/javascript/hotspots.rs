use super::JavaScript;
use crate::hotspots::Hotspots;

impl Hotspots for JavaScript {}
