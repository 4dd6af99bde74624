pub trait Contracts {}
