use super::Python;
use crate::hotspots::Hotspots;

impl Hotspots for Python {}
