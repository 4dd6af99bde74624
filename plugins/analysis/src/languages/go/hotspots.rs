use super::Go;
use crate::hotspots::Hotspots;

impl Hotspots for Go {}
