pub trait Hotspots {}
