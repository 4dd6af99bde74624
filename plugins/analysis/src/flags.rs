pub trait Flags {}
