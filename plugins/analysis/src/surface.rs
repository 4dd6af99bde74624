pub trait Surface {}
