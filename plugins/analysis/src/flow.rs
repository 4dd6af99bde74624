pub trait Flow {}
